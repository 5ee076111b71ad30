//! Verification, trust, proofs, erasure and upkeep.

#![cfg(feature = "cli")]

#[path = "../common/mod.rs"]
mod common;
mod entries;
mod forged_rows;
mod forger;
mod site;
#[path = "../common/states.rs"]
mod states;
mod stream_site;

mod bench;
mod codecs;
mod damage;
mod digest_lists;
mod erasure;
mod erasure_names;
mod erasure_versions;
mod files;
mod findings;
mod forged_erasures;
mod forged_events;
mod inventories;
mod keys;
mod layout;
mod lookups;
mod prefix_proofs;
mod proofs;
mod readers;
mod repair;
mod repair_streams;
mod since;
mod stopping;
mod tampering;
mod upkeep;
