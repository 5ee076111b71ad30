//! What every later release owes to files and programs made with an earlier one.
//!
//! `tests/data/format-1` and `tests/data/format-2` stand for the archives, bundles, proofs and remotes that users have.
//! They are never written again: a new format gets a folder of its own beside them.

#![cfg(feature = "cli")]

#[path = "../common/mod.rs"]
mod common;
#[path = "../audit/entries.rs"]
mod entries;
#[path = "../audit/layout.rs"]
#[allow(dead_code, reason = "these tests read archives, and forge none")]
mod layout;

mod answers;
mod format_1;
mod format_2;
mod release;
