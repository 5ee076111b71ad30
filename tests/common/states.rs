//! The versions of a state that grows, and reading a whole stream.

#![allow(dead_code, reason = "each test binary uses its own share")]

use romdb::{Reader, Result, StreamId};

const FIRST_BYTES: usize = 3000;
const ADDED_BYTES: usize = 200;

pub fn stream(id: &str) -> StreamId {
    id.parse().unwrap()
}

/// The version before, and a little more. The bytes are random, so only a prefix can make them smaller.
pub fn state(version: usize) -> Vec<u8> {
    let mut bytes = vec![0; FIRST_BYTES + version * ADDED_BYTES];
    fastrand::Rng::with_seed(19).fill(&mut bytes);
    bytes
}

/// Some bytes that this version is the first to have. A file has them unchanged, however it stores the version.
pub fn news_in(version: usize) -> Vec<u8> {
    state(version)[FIRST_BYTES + version * ADDED_BYTES - 100..][..24].to_vec()
}

/// The bytes of each event of the stream `id`, or `None` for one that is erased.
pub fn events_of(reader: &Reader, id: &str) -> Result<Vec<Option<Vec<u8>>>> {
    reader.events(&stream(id)).map(|event| Ok(event?.into_bytes())).collect()
}

/// What [`events_of`] gives for the first `count` versions.
pub fn states(count: usize) -> Vec<Option<Vec<u8>>> {
    (0..count).map(|version| Some(state(version))).collect()
}
