//! Verification, and the upkeep that depends on it: erasure, compaction and backups.
//!
//! Each of those three makes a copy of the archive. The archive is verified before it is copied, and the copy is verified
//! before it gets its name. So upkeep never hides a fault, and never replaces a good file with a bad one.

mod api;
mod erase;
mod upkeep;
mod verify;

pub use erase::{EraseChoice, EraseOptions, EraseReport, EraseTarget, HardLinks};
pub use upkeep::Compaction;
#[cfg(feature = "s3")]
pub(crate) use upkeep::copy_verified;
pub use verify::{Changes, VerifyOptions, VerifyReport};
