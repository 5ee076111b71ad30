//! Storing the *source* of a conversation, which is its bytes as they were in the file, in a stream.
//!
//! # Terms
//!
//! - A *piece* of a source becomes one event. It is a line of a transcript, or up to 64 MiB of any other source.
//! - A *form* is the list of events that held the source at one time. The *present form* ends in the stream's last
//!   event. A file that was changed in the middle shares its beginning with the earlier form, and the leaf of its first
//!   other event gives that event's `line`.
//! - A line is *withheld* if it may be one that was erased. An empty event, a *gap*, keeps its place.
//!
//! | File | Job |
//! |---|---|
//! | [`source`] | Holds a source, and cuts it into pieces |
//! | [`names`] | Names the stream of a conversation |
//! | [`forms`] | Reads what a stream has |
//! | [`matching`] | Finds which pieces a stream has, and which are withheld |
//! | [`planner`] | Turns that into the events to append |
//! | [`saving`] | Commits histories with their originals |
//!
//! # Invariants
//!
//! - An append is accepted only if the stream's events and erasures are still those that it was planned from.
//! - A withheld line is in no new event and in no new history.

mod forms;
mod matching;
mod names;
mod planner;
mod saving;
mod source;

pub(super) use forms::Forms;
pub(super) use names::{Named, stream_of_id, stream_of_unknown};
pub(super) use planner::{Planner, Reuse, is_stale, too_contended};
pub(super) use saving::{Imported, Origin, save_all, save_lines};
pub(super) use source::{Encoding, Shape, Source, Spool, not_a_transcript};
