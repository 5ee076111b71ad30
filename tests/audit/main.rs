//! Verification, trust, proofs, erasure and upkeep.

#![cfg(feature = "cli")]

#[path = "../common/mod.rs"]
mod common;
mod forger;
mod site;

mod damage;
mod erasure;
mod erasure_versions;
mod files;
mod findings;
mod keys;
mod layout;
mod proofs;
mod readers;
mod repair;
mod since;
mod tampering;
mod upkeep;
