//! The small types and helpers that every layer shares: digests, ids, keys, time, errors, limits and safe file writes.
//!
//! Nothing here knows what an archive, a plan or a run is. A value of one of these types is always valid, because each
//! is checked when it is parsed.

pub(crate) mod age;
pub(crate) mod digest;
pub(crate) mod error;
pub(crate) mod files;
pub(crate) mod fork;
pub(crate) mod id;
pub(crate) mod key;
pub(crate) mod label;
pub mod limits;
pub(crate) mod prefix;
pub(crate) mod random;
pub(crate) mod ranges;
pub(crate) mod status;
pub(crate) mod stream_id;
pub(crate) mod sync;
pub(crate) mod text;
pub(crate) mod threads;
pub(crate) mod time;
pub(crate) mod user_key;
