//! The archive: write-once ROMs, runs' segments and keys, over a signed ledger.

mod batch;
mod commit;
mod erasures;
mod expected;
mod histories;
mod keys;
mod leaves;
mod ledger;
mod links;
mod list;
mod mirrors;
mod options;
mod plans;
mod proofs;
mod read;
mod reader;
mod rewrite;
mod rom;
mod segments;
mod stats;
pub(crate) mod store;
mod writer;

pub use batch::Batch;
pub(crate) use batch::NewRom;
pub(crate) use commit::Change;
pub(crate) use erasures::ArchiveBars;
pub use leaves::{Leaves, LedgerLeaf};
pub(crate) use ledger::{Head, Ledger};
pub use list::Roms;
#[cfg(feature = "s3")]
pub(crate) use mirrors::Mirror;
pub use options::OpenOptions;
pub(crate) use reader::Identity;
pub use reader::Reader;
pub use rom::{Rom, RomInfo, Saved};
pub(crate) use segments::{NewSegment, no_such_run};
pub use stats::{Stats, Usage};
pub use writer::Archive;
