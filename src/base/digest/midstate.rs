//! SHA-256 stopped in the middle of a message, so that a part of a long message can be hashed alone.

use super::Digest;
use super::kernel::{Block, INITIAL_STATE, Kernel, Kernels, SINGLE, State};

/// SHA-256's inner state after some whole blocks of a message. A block has 64 bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Midstate(State);

impl Midstate {
    /// The state before the first block.
    pub(crate) const START: Self = Self(INITIAL_STATE);
    /// How many messages [`advance_all`](Self::advance_all) needs to reach its full speed on any processor.
    pub(crate) const LANES: usize = 16;

    /// The state after `blocks` too. They must be whole blocks.
    pub(crate) fn after(mut self, blocks: &[u8]) -> Self {
        sha2::block_api::compress256(&mut self.0, whole_blocks(blocks));
        self
    }

    /// The digest of the message that ends with `rest`, and has `length` bytes in all.
    pub(crate) fn finish(self, rest: &[u8], length: u64) -> Digest {
        let (blocks, tail) = rest.split_at(rest.len() / 64 * 64);
        // The padding of FIPS 180-4 §5.1.1.
        let mut padded = [tail, &[0x80]].concat();
        padded.resize((padded.len() + 8).next_multiple_of(64) - 8, 0);
        padded.extend(length.wrapping_mul(8).to_be_bytes());
        self.after(blocks).after(&padded).into()
    }

    /// As [`after`](Self::after) for each state and its message, side by side. The messages must be equally long.
    pub(crate) fn advance_all(states: &mut [Self], messages: &[&[u8]]) {
        debug_assert_eq!(states.len(), messages.len());
        let (Kernels { sixteen, two }, mut done) = (Kernels::detect(), 0);
        done += sixteen.map_or(0, |kernel| advance_by(kernel, states, messages));
        done += two.map_or(0, |kernel| advance_by(kernel, &mut states[done..], &messages[done..]));
        advance_by(SINGLE, &mut states[done..], &messages[done..]);
    }
}

/// Advances states from the front for as long as enough are left for `kernel`, and tells how many that was.
fn advance_by<const N: usize>(kernel: Kernel<N>, states: &mut [Midstate], messages: &[&[u8]]) -> usize {
    let mut done = 0;
    for (states, messages) in states.chunks_mut(N).zip(messages.chunks(N)).filter(|(it, _)| it.len() >= kernel.fewest) {
        // The kernel always takes `N` messages. Spare places repeat the last one, and their results are dropped.
        let lane = |at: usize| at.min(messages.len() - 1);
        let mut advanced = std::array::from_fn(|at| states[lane(at)].0);
        (kernel.compress)(&mut advanced, std::array::from_fn(|at| whole_blocks(messages[lane(at)])));
        for (state, advanced) in states.iter_mut().zip(advanced) {
            state.0 = advanced;
        }
        done += states.len();
    }
    done
}

fn whole_blocks(bytes: &[u8]) -> &[Block] {
    debug_assert!(bytes.len().is_multiple_of(64), "only the end of a message may be a part of a block");
    bytes.as_chunks().0
}

/// A state is written as a digest is: eight words, each with its highest byte first.
impl From<Midstate> for Digest {
    fn from(Midstate(words): Midstate) -> Self {
        Self(std::array::from_fn(|at| words[at / 4].to_be_bytes()[at % 4]))
    }
}

impl From<Digest> for Midstate {
    fn from(Digest(bytes): Digest) -> Self {
        Self(std::array::from_fn(|at| u32::from_be_bytes(bytes.as_chunks().0[at])))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn noise(length: usize) -> Vec<u8> {
        let mut bytes = vec![0; length];
        fastrand::Rng::with_seed(1).fill(&mut bytes);
        bytes
    }

    #[test]
    fn a_message_that_is_resumed_from_a_written_state_has_its_digest() {
        let bytes = noise(400);
        for length in 128..bytes.len() {
            let written = Digest::from(Midstate::START.after(&bytes[..128]));
            assert_eq!(
                Midstate::from(written).finish(&bytes[128..length], length as u64),
                Digest::of(&bytes[..length])
            );
        }
    }

    #[test]
    fn any_number_of_states_advance_together_as_they_do_alone() {
        let bytes = noise(400);
        for count in 0..40 {
            let messages = Vec::from_iter((0..count).map(|at| &bytes[at..][..192]));
            let mut states = Vec::from_iter((0..count).map(|at| Midstate::START.after(&bytes[2 * at..][..64])));
            let expected = Vec::from_iter(states.iter().zip(&messages).map(|(state, message)| state.after(message)));
            Midstate::advance_all(&mut states, &messages);
            assert_eq!(states, expected);
        }
    }
}
