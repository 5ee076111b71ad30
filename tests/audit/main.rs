//! Verification, trust, proofs, erasure and upkeep.

#![cfg(feature = "cli")]

#[path = "../common/mod.rs"]
mod common;
mod forger;
mod site;

mod bench;
mod codecs;
mod damage;
mod digest_lists;
mod erasure;
mod erasure_names;
mod erasure_versions;
mod files;
mod findings;
mod inventories;
mod keys;
mod layout;
mod lookups;
mod prefix_proofs;
mod proofs;
mod readers;
mod repair;
mod since;
mod tampering;
mod upkeep;
