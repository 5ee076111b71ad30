//! Streams: logs of events, to which an agent appends whatever happens.
//!
//! Each event has a leaf of its own. Its content is its bytes and then a random salt, so no two events share content.
//!
//! Invariants:
//! - A stream's events are numbered from 0 with no gap, and a number is never used again, even after an erasure.
//! - An event is erased only together with, or after, every event that *repeats* it. `repeats.rs` finds those.

mod append;
mod copies;
mod events;
mod listing;
mod originals;
mod repeats;

pub use append::Appended;
pub(crate) use append::{NewAppend, NewEvent};
pub(crate) use copies::ErasedEvents;
pub use events::{Event, Events};
pub use listing::{StreamInfo, Streams};
pub(crate) use originals::NewOriginal;
pub use originals::Original;
#[cfg(any(feature = "server", feature = "mcp"))]
pub(crate) use originals::no_original;
pub(super) use repeats::Repeated;

use crate::base::error::{Error, ErrorCause};
use crate::base::stream_id::StreamId;

pub(crate) fn no_such_stream(stream: &StreamId) -> Error {
    Error::not_found(format!("there is no stream {stream}")).with_cause(ErrorCause::StreamNotFound)
}
