//! How a large ROM is cut into *chunks*, each of which can be checked alone.
//!
//! A chunk is one MiB, and the last one may be shorter. A chunk's *state* is SHA-256's inner state after all bytes up to
//! the chunk's end. The last chunk's state is the ROM's digest. So hashing one chunk leads from the state before it to
//! its own, and checking every chunk hashes no byte twice.
//!
//! The ROM's leaf vouches for the states. They are hashed in *groups*, and the leaf has the hash of those hashes, so a
//! reader needs only one group of them.

use std::ops::Range;

use crate::base::digest::{Digest, Midstate};

pub(crate) const CHUNK_BYTES: u64 = 1 << 20;
/// How many states are hashed together.
pub(crate) const GROUP_CHUNKS: u64 = 1024;

/// How many chunks a ROM of `size` bytes has.
pub(crate) fn chunk_count(size: u64) -> u64 {
    size.div_ceil(CHUNK_BYTES)
}

/// The bytes of chunk `number` in a ROM of `size` bytes.
pub(crate) fn chunk_range(number: u64, size: u64) -> Range<u64> {
    (number * CHUNK_BYTES).min(size)..((number + 1) * CHUNK_BYTES).min(size)
}

/// The state of chunk `number` in a ROM of `size` bytes, given the chunk's `bytes` and the state `before` it.
pub(crate) fn state_after(before: Digest, bytes: &[u8], number: u64, size: u64) -> Digest {
    let before = Midstate::from(before);
    if number + 1 == chunk_count(size) { before.finish(bytes, size) } else { before.after(bytes).into() }
}

/// The state before the first chunk.
pub(crate) fn first_state() -> Digest {
    Midstate::START.into()
}

/// The SHA-256 of some states or hashes, joined.
pub(crate) fn hash_of_list<'d>(list: impl IntoIterator<Item = &'d Digest>) -> Digest {
    Digest::of(Vec::from_iter(list.into_iter().map(|digest| *digest.as_bytes())).as_flattened())
}

/// The hash of each group of `states`.
pub(crate) fn group_hashes(states: &[Digest]) -> Vec<Digest> {
    states.chunks(GROUP_CHUNKS as usize).map(hash_of_list).collect()
}

/// Hashes a ROM whose size need not be known, one chunk after another.
#[derive(Default)]
pub(crate) struct Chain {
    /// The states of the full chunks so far.
    states: Vec<Digest>,
}

impl Chain {
    /// Adds a chunk of a whole MiB.
    pub(crate) fn push(&mut self, chunk: &[u8]) {
        debug_assert_eq!(chunk.len() as u64, CHUNK_BYTES);
        self.states.push(self.newest().after(chunk).into());
    }

    /// Ends the ROM with `rest`, which is less than a MiB and may be empty.
    pub(crate) fn finish(mut self, rest: &[u8]) -> Hashed {
        let size = self.states.len() as u64 * CHUNK_BYTES + rest.len() as u64;
        let digest = self.newest().finish(rest, size);
        self.states.truncate(chunk_count(size).saturating_sub(1) as usize);
        self.states.push(digest);
        Hashed { digest, size, states: self.states }
    }

    fn newest(&self) -> Midstate {
        self.states.last().map_or(Midstate::START, |state| (*state).into())
    }
}

/// A large ROM's digest, its size, and the state of each chunk.
pub(crate) struct Hashed {
    pub(crate) digest: Digest,
    pub(crate) size: u64,
    pub(crate) states: Vec<Digest>,
}

impl Hashed {
    pub(crate) fn of(bytes: &[u8]) -> Self {
        let (mut chain, mut chunks) = (Chain::default(), bytes.chunks_exact(CHUNK_BYTES as usize));
        for chunk in &mut chunks {
            chain.push(chunk);
        }
        chain.finish(chunks.remainder())
    }

    /// The value of the leaf's member `states`.
    pub(crate) fn hash_of_states(&self) -> Digest {
        hash_of_list(&group_hashes(&self.states))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_chunk_leads_from_the_state_before_it_to_its_own_and_the_last_to_the_digest() {
        let mut bytes = vec![0; 3 << 20];
        fastrand::Rng::with_seed(1).fill(&mut bytes);
        for size in [1, (2 << 20) - 1, 2 << 20, (2 << 20) + 1, 3 << 20] {
            let (hashed, mut state) = (Hashed::of(&bytes[..size as usize]), first_state());
            assert_eq!((hashed.size, hashed.states.len() as u64), (size, chunk_count(size)));
            for (number, expected) in (0..).zip(&hashed.states) {
                let Range { start, end } = chunk_range(number, size);
                state = state_after(state, &bytes[start as usize..end as usize], number, size);
                assert_eq!(state, *expected);
            }
            assert_eq!([state, hashed.digest], [Digest::of(&bytes[..size as usize]); 2]);
        }
    }
}
