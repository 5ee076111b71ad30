//! The index: tables that say where to look in the log. It holds no content, and can be made again from the log.
//!
//! The rows of older frames are in a redb database, whose pages lie in *extents* of the log. The rows of *recent* frames
//! are in memory, and every handle makes them for itself. To *fold* is to move the recent rows into the database.
//!
//! redb never touches the file. It reads [`Pages`], which are checked and never change, and a fold writes its changes to
//! other pages. So redb only ever sees a database that was closed properly, and a killed fold has changed nothing.

mod block;
mod check;
mod digests;
mod fold;
mod folded;
mod insert;
mod lookups;
mod merged;
#[cfg(any(feature = "server", feature = "mcp"))]
mod ordered;
mod overlay;
mod pages;
mod recent;
mod retention;
mod rows;
mod streams;
mod table;
#[cfg(test)]
mod tests;

pub(crate) use check::{Index, IndexCheck, IndexFault, IndexSums};
pub(super) use fold::Fold;
pub(super) use folded::Folded;
pub(crate) use lookups::{NameRow, Sifted};
pub(super) use merged::Pair;
#[cfg(any(feature = "server", feature = "mcp"))]
pub(crate) use ordered::Series;
pub(super) use overlay::{Base, Overlay};
pub(super) use pages::{Link, Pages};
pub(super) use recent::{NewRows, Recent};
pub(super) use rows::{IndexRows, leaf_named_by, owner, replay_key, stage_rows};
pub(super) use table::{EVERY_KEY, Table};
