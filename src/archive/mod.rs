//! The archive: write-once ROMs, streams, the records of runs, and keys, over a signed ledger.
//!
//! The *ledger* is the list of everything that was ever written. Each entry is a *leaf* of a Merkle tree. A *commit* is
//! some leaves, a `commit` leaf, and a signature over the whole tree so far. A leaf for a ROM, an event or a run's records
//! gives the digest of its *content*, which is stored beside the ledger and can be erased.
//!
//! | Part | Job |
//! |---|---|
//! | `store` | The file. It is private, so nothing outside this folder can depend on the file's format |
//! | `head`, `ledger` | Trace what the store returns to a trusted signature |
//! | `commit`, `writer` | Judge changes, sign them, and share one commit among threads |
//! | `writing` | What every change goes through: the upgrade, the write lock, and finishing erasures |
//! | `saving`, `rom_reader` | Save and read ROMs of any size, as streams |
//! | `streams` | Append, read and list events |
//! | `retention` | Labels and holds, and judging an erasure by them |
//! | `candidates`, `census`, `rom_map` | For the server: find what a listing by age or label must read, and keep running counts |
//! | `copy`, `follow` | Append leaves that are already signed, from this archive or from a mirror |
//! | `rebuild`, `salvage` | Make a damaged archive whole, or read what is left of it |
//! | `check` | Verify everything that is stored |
//! | The other files | The public methods of [`Reader`] and [`Archive`], by topic |
//!
//! Invariants:
//! - The ledger only grows, and a handle refuses a file that does not extend the newest tree it has seen.
//! - A name is written once. Only an *endorsement*, which is the same bytes under a trusted key, takes a name over.
//! - An index only says where to look. The leaf that it leads to is checked to be the one that was asked for.
//! - A leaf lacks its content only if a key with the role `erase` has signed an erasure for that content.

mod batch;
#[cfg(any(feature = "server", feature = "mcp"))]
mod candidates;
#[cfg(any(feature = "server", feature = "mcp"))]
mod census;
pub(crate) mod check;
mod commit;
pub(crate) mod copy;
#[cfg(feature = "s3")]
mod entry;
mod erasures;
mod expected;
mod filter;
#[cfg(feature = "s3")]
pub(crate) mod follow;
mod head;
mod histories;
mod keys;
mod leaves;
mod ledger;
mod links;
mod list;
mod lookup;
mod mirrors;
mod options;
mod plans;
mod proofs;
mod read;
mod reader;
pub(crate) mod rebuild;
mod records;
mod retention;
mod rom;
#[cfg(any(feature = "server", feature = "mcp"))]
mod rom_map;
mod rom_reader;
mod run_locks;
mod salvage;
mod saving;
mod segments;
mod stats;
mod store;
mod streams;
mod upgrade;
mod writer;
mod writing;

pub(crate) use batch::NewRom;
pub use batch::{Batch, BatchReceipt};
#[cfg(any(feature = "server", feature = "mcp"))]
pub(crate) use candidates::{RunEnd, Walked, path_prefix};
#[cfg(any(feature = "server", feature = "mcp"))]
pub(crate) use census::{Census, Growth, Timeline};
pub(crate) use commit::Change;
#[cfg(feature = "s3")]
pub(crate) use entry::Holding;
pub(crate) use erasures::ArchiveBars;
pub use filter::Filter;
pub use leaves::{Leaves, LedgerLeaf};
pub(crate) use ledger::Ledger;
pub use list::Roms;
#[cfg(any(feature = "server", feature = "mcp"))]
pub(crate) use list::each_namespace;
pub use lookup::{Lookup, Presence};
#[cfg(feature = "s3")]
pub(crate) use mirrors::Mirror;
pub use options::OpenOptions;
#[cfg(feature = "s3")]
pub(crate) use reader::Identity;
pub use reader::Reader;
pub use retention::Hold;
pub(crate) use retention::{Holds, check_reason};
pub use rom::{Rom, RomInfo, Saved};
pub use rom_reader::RomReader;
pub use saving::Saving;
pub(crate) use segments::{NewSegment, no_such_run};
pub use stats::{Stats, Usage};
#[cfg(any(feature = "server", feature = "mcp"))]
pub(crate) use store::Series;
pub(crate) use store::{RunClaim, RunLocks};
#[cfg(any(feature = "server", feature = "mcp"))]
pub(crate) use streams::no_original;
pub use streams::{Appended, Event, Events, Original, StreamInfo, Streams};
pub(crate) use streams::{ErasedEvents, NewAppend, NewEvent, NewOriginal, no_such_stream};
pub use writer::Archive;
