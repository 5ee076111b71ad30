//! Verification, and the upkeep that depends on it: erasure, compaction, backups and repair.
//!
//! The last three make a copy of the archive, and the copy is verified before it gets its name. So upkeep never replaces
//! a good file with a bad one. Only a repair takes an archive that does not verify, and it reports the faults it mends.
//!
//! An auditor's other tools are here too: `inventory` writes and reads lists of digests, and `bench` measures.

mod api;
mod bench;
mod erase;
mod inventory;
mod repair;
mod upkeep;
mod verify;

pub use bench::{BenchOptions, BenchReport};
pub use erase::{EraseChoice, EraseOptions, EraseReport, EraseTarget, HardLinks, Leftover};
pub use inventory::{Inventory, InventoryFormat, parse_digest_list};
pub use repair::RepairReport;
#[cfg(feature = "s3")]
pub(crate) use repair::open_for_repair;
pub use upkeep::Compaction;
pub use verify::{Changes, VerifyOptions, VerifyReport};
