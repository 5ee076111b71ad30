//! Moving ROMs into and out of an archive in bulk, and comparing and searching them.
//!
//! - [`import`] saves the conversations of a chat export, the files of a folder or a `rom/` tree, or the ROMs of another
//!   archive.
//! - [`export`] writes ROMs out as a folder, or as a `rom/` tree, which is the layout of files that AIKernel reads.
//! - [`diff`] compares prefixes, folders and archives.
//! - [`search`] finds the lines of ROMs that match a pattern.
//! - [`proofs`] holds a file or a folder to a proof.
//! - [`folder`] lists and reads a folder's files, for all of these.
//! - [`api`] has the public methods, which only delegate.
//!
//! Each works through one item at a time. An item that fails is reported, and the work goes on with the next.

mod api;
mod diff;
mod export;
pub(crate) mod folder;
mod import;
mod lines;
mod proofs;
mod search;
mod search_all;

pub use diff::{Diff, DiffEvent, Difference, PathChange};
pub use export::{ExportEvent, ExportSummary};
#[cfg(any(test, fuzzing))]
pub(crate) use import::parse_chats;
pub use import::{Captured, Dropped, ImportEvent, ImportOptions, ImportSource, ImportSummary};
#[cfg(any(feature = "server", feature = "mcp"))]
pub(crate) use lines::Lines;
pub use proofs::FolderComparison;
pub use search::{Search, SearchHit};
pub use search_all::AnyHit;
#[cfg(any(feature = "server", feature = "mcp"))]
pub(crate) use search_all::first_hit_in_event;
