//! Verification, and the upkeep that depends on it: erasure, compaction and backups.

mod erase;
mod upkeep;
pub(crate) mod verify;

pub use erase::{EraseChoice, EraseOptions, EraseReport, EraseTarget, HardLinks};
pub use upkeep::Compaction;
pub use verify::{Changes, Finding, VerifyOptions, VerifyReport};
