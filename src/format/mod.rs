//! The formats that romdb stores, hashes and signs, and the rules for checking them.
//!
//! Nothing here does I/O: each module turns bytes into values and back. The bytes come from outside, so bad bytes give
//! an error and never a panic. What a release has hashed or signed keeps its exact bytes in every later release.

pub(crate) mod chunks;
pub(crate) mod condition;
pub(crate) mod dump;
pub(crate) mod history;
pub(crate) mod leaf;
pub(crate) mod plan;
pub(crate) mod proof;
pub(crate) mod record;
pub(crate) mod tlog;
pub(crate) mod trace;
pub(crate) mod trust;
