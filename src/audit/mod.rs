//! Verification, and the upkeep that depends on it: erasure, compaction and backups.

mod erase;
mod upkeep;
pub(crate) mod verify;

pub use erase::{EraseOptions, EraseReport, EraseTarget};
pub use upkeep::Compaction;
pub use verify::{Changes, Finding, VerifyOptions, VerifyReport};
