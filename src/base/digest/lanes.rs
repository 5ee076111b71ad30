//! Hashing many messages side by side.
//!
//! The caller divides its messages into queues. Each queue becomes a *lane*, which yields the 64-byte blocks of its
//! messages one after another. The widest kernel advances the lanes together, and narrower kernels finish the last few.

use std::ops::Range;

use super::Digest;
use super::kernel::{Block, INITIAL_STATE, Kernel, Kernels, SINGLE, State};

/// A queue of messages, each arriving in pieces.
pub(crate) trait Messages {
    /// The next unread bytes of the current message: empty at its end, and `None` when no message is left.
    fn piece(&mut self) -> Option<&[u8]>;

    /// The piece that [`piece`](Self::piece) last returned. Nothing has been consumed since that call.
    ///
    /// This method is called far more often than `piece`, so a queue can override it with a cheaper look-up.
    fn same_piece(&mut self) -> &[u8] {
        self.piece().unwrap_or_default()
    }

    /// Marks the first `bytes` of the piece as read.
    fn consume(&mut self, bytes: usize);

    /// Takes the current message's digest and moves to the next message.
    fn finish(&mut self, digest: Digest);
}

/// Shorter pieces are copied together. A short message and its padding then take one call of a kernel, and not two.
const GATHERED_BYTES: usize = 1024;

/// A queue of messages, seen as one stream of whole, padded blocks.
struct Lane<'a, M> {
    messages: &'a mut M,
    state: State,
    /// The bytes taken so far from the current message.
    length: u64,
    /// Room to gather short pieces, and to pad the end of a message.
    buffer: [Block; GATHERED_BYTES / 64 + 1],
    /// The blocks to hash next: a range of `buffer` if `is_buffered`, and otherwise of the current piece.
    ready: Range<usize>,
    is_buffered: bool,
    /// Whether `buffer` holds the last blocks of the current message.
    is_padded: bool,
}

impl<'a, M: Messages> Lane<'a, M> {
    fn new(messages: &'a mut M) -> Self {
        let (state, buffer) = (INITIAL_STATE, [[0; 64]; _]);
        Self { messages, state, length: 0, buffer, ready: 0..0, is_buffered: true, is_padded: false }
    }

    /// Reads on until at least one block is ready. Returns false when no message is left.
    fn reach_block(&mut self) -> bool {
        let mut filled = 0;
        while self.ready.is_empty() {
            let Some(piece) = self.messages.piece() else { return false };
            self.is_buffered = filled > 0 || piece.len() < GATHERED_BYTES;
            if piece.is_empty() {
                self.pad(filled);
            } else if !self.is_buffered {
                self.ready = 0..piece.len() / 64;
            } else {
                let taken = piece.len().min(GATHERED_BYTES - filled);
                self.buffer.as_flattened_mut()[filled..filled + taken].copy_from_slice(&piece[..taken]);
                filled += taken;
                self.ready = 0..if filled == GATHERED_BYTES { filled / 64 } else { 0 };
                self.take(taken);
            }
        }
        true
    }

    /// Ends the message as FIPS 180-4 §5.1.1 requires. The buffer already holds the message's last `filled` bytes.
    fn pad(&mut self, filled: usize) {
        let blocks = (filled + 1 + 8).div_ceil(64);
        let bytes = &mut self.buffer.as_flattened_mut()[..blocks * 64];
        bytes[filled..].fill(0);
        bytes[filled] = 0x80;
        bytes[blocks * 64 - 8..].copy_from_slice(&(self.length * 8).to_be_bytes());
        (self.ready, self.is_padded) = (0..blocks, true);
    }

    fn take(&mut self, bytes: usize) {
        self.length += bytes as u64;
        self.messages.consume(bytes);
    }

    fn blocks(&mut self) -> &[Block] {
        let blocks = match self.is_buffered {
            true => &self.buffer,
            false => self.messages.same_piece().as_chunks().0,
        };
        &blocks[self.ready.clone()]
    }

    /// Moves past the first `count` ready blocks. `state` is the result of hashing them.
    #[inline(always)] // It runs for every lane after every call of a kernel.
    fn advance(&mut self, count: usize, state: State) {
        debug_assert!(count <= self.ready.len(), "a kernel hashes only blocks that are ready");
        self.state = state;
        self.ready.start += count;
        if !self.ready.is_empty() {
            return;
        }
        if !self.is_buffered {
            self.take(self.ready.end * 64);
        } else if self.is_padded {
            let mut digest = [0; 32];
            digest.copy_from_slice(state.map(u32::to_be_bytes).as_flattened());
            self.messages.finish(Digest(digest));
            (self.state, self.length, self.is_padded) = (INITIAL_STATE, 0, false);
        }
    }
}

/// Hashes up to `N` lanes at a time, and removes each lane that ends. Stops when too few lanes are left for `kernel`.
fn hash_together<M: Messages, const N: usize>(lanes: &mut Vec<Lane<'_, M>>, kernel: Kernel<N>) {
    loop {
        let mut busy = 0;
        while let Some(lane) = lanes.get_mut(busy).filter(|_| busy < N) {
            if lane.reach_block() { busy += 1 } else { _ = lanes.swap_remove(busy) }
        }
        if busy < kernel.fewest {
            return;
        }
        let (mut states, mut blocks, mut count) = ([INITIAL_STATE; N], [&[][..]; N], usize::MAX);
        for (at, lane) in lanes[..busy].iter_mut().enumerate() {
            states[at] = lane.state;
            blocks[at] = lane.blocks();
            count = count.min(blocks[at].len());
        }
        // The kernel always takes `N` messages. Spare places repeat the first lane, and their results are dropped.
        (kernel.compress)(&mut states, std::array::from_fn(|at| &blocks[if at < busy { at } else { 0 }][..count]));
        for (lane, state) in lanes[..busy].iter_mut().zip(states) {
            lane.advance(count, state);
        }
    }
}

fn hash_with<M: Messages>(kernels: Kernels, queues: &mut [M]) {
    let mut lanes = queues.iter_mut().map(Lane::new).collect();
    if let Some(kernel) = kernels.sixteen {
        hash_together(&mut lanes, kernel);
    }
    if let Some(kernel) = kernels.two {
        hash_together(&mut lanes, kernel);
    }
    hash_together(&mut lanes, SINGLE);
    debug_assert!(lanes.is_empty(), "the single kernel finishes every lane");
}

/// Hashes every message of every queue. It is fastest when [`split_for_lanes`] has made the queues.
pub(crate) fn hash_lanes(queues: &mut [impl Messages]) {
    // The kernels are slow without optimisation, but debug builds use them too, so that tests run what users run.
    hash_with(Kernels::detect(), queues);
}

/// Cuts `items` into at most one group for each lane of the widest kernel.
///
/// The groups keep the items' order, and hold about the same number of bytes. No group is empty.
pub(crate) fn split_for_lanes<T>(items: &[T], size: impl Fn(&T) -> u64) -> Vec<&[T]> {
    let mut groups = vec![items];
    for _ in 0..Kernels::detect().width().ilog2() {
        groups = groups.into_iter().flat_map(|group| <[_; 2]>::from(split_evenly(group, &size))).collect();
    }
    groups.retain(|group| !group.is_empty());
    groups
}

/// Cuts `items` into two parts whose total sizes are as near to equal as possible.
fn split_evenly<T>(items: &[T], size: impl Fn(&T) -> u64) -> (&[T], &[T]) {
    let total: u128 = items.iter().map(|item| u128::from(size(item))).sum();
    let mut before = 0;
    let at = items.iter().position(|item| {
        let size = u128::from(size(item));
        before += size;
        2 * before - size >= total
    });
    items.split_at(at.unwrap_or(items.len()))
}

/// A queue of messages that are whole in memory.
struct InMemory<'a> {
    messages: &'a [&'a [u8]],
    /// How many bytes of the current message have been consumed.
    read: usize,
    digests: Vec<Digest>,
}

impl<'a> InMemory<'a> {
    fn new(messages: &'a [&'a [u8]]) -> Self {
        Self { messages, read: 0, digests: Vec::with_capacity(messages.len()) }
    }
}

impl Messages for InMemory<'_> {
    fn piece(&mut self) -> Option<&[u8]> {
        self.messages.get(self.digests.len()).map(|message| &message[self.read..])
    }

    fn consume(&mut self, bytes: usize) {
        self.read += bytes;
    }

    fn finish(&mut self, digest: Digest) {
        self.digests.push(digest);
        self.read = 0;
    }
}

/// The digest of each message, computed on up to `threads` threads.
pub(crate) fn hash_all(messages: &[&[u8]], threads: usize) -> Vec<Digest> {
    // Below this, starting a thread costs more than it saves.
    const BYTES_WORTH_A_THREAD: usize = 1 << 20;
    let (front, back) = split_evenly(messages, |message| message.len() as u64);
    if threads > 1 && back.iter().map(|message| message.len()).sum::<usize>() > BYTES_WORTH_A_THREAD {
        return std::thread::scope(|scope| {
            let helper = scope.spawn(|| hash_all(back, threads / 2));
            let mut digests = hash_all(front, threads - threads / 2);
            digests.extend(helper.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
            digests
        });
    }
    let groups = split_for_lanes(messages, |message| message.len() as u64);
    let mut queues: Vec<_> = groups.into_iter().map(InMemory::new).collect();
    hash_lanes(&mut queues);
    queues.into_iter().flat_map(|queue| queue.digests).collect()
}

/// These tests are about the lanes, and pass on any processor. Each kernel's own test is in `kernel.rs`.
#[cfg(test)]
pub(super) mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// The same few cases in every run, and no file of past failures.
    pub(in crate::base::digest) fn repeatable() -> ProptestConfig {
        ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() }
    }

    /// Hands messages over in pieces of the given lengths.
    struct Chopped<'a> {
        whole: InMemory<'a>,
        lengths: std::iter::Cycle<std::slice::Iter<'a, usize>>,
        /// The bytes left in the current piece.
        piece: usize,
    }

    impl Messages for Chopped<'_> {
        fn piece(&mut self) -> Option<&[u8]> {
            self.whole.piece().map(|rest| &rest[..rest.len().min(self.piece)])
        }

        fn consume(&mut self, bytes: usize) {
            self.whole.consume(bytes);
            self.piece = if bytes < self.piece { self.piece - bytes } else { *self.lengths.next().unwrap() };
        }

        fn finish(&mut self, digest: Digest) {
            self.whole.finish(digest);
        }
    }

    fn noise(length: usize) -> Vec<u8> {
        let mut bytes = vec![0; length];
        fastrand::Rng::with_seed(1).fill(&mut bytes);
        bytes
    }

    fn one_by_one(messages: &[&[u8]]) -> Vec<Digest> {
        messages.iter().map(Digest::of).collect()
    }

    /// A stand-in for a kernel of `N` lanes, which runs on any processor.
    fn by_sha2<const N: usize>(fewest: usize) -> Option<Kernel<N>> {
        let compress = |states: &mut [State; N], blocks: [&[Block]; N]| {
            for (state, blocks) in states.iter_mut().zip(blocks) {
                sha2::block_api::compress256(state, blocks);
            }
        };
        Some(Kernel { compress, fewest })
    }

    /// This processor's kernels together and each alone, no vector kernel, and stand-ins for both widths.
    fn choices() -> [Kernels; 5] {
        let real = Kernels::detect();
        let any = Kernels { sixteen: by_sha2(10), two: by_sha2(2) };
        [real, Kernels { two: None, ..real }, Kernels { sixteen: None, ..real }, Kernels::default(), any]
    }

    #[test]
    fn every_pairing_of_lengths_matches_sha2() {
        let (bytes, kernels) = (noise(400), Kernels { sixteen: None, two: Kernels::detect().two.or(by_sha2(2)) });
        for first in 0..200 {
            for second in 0..200 {
                let pair = [&bytes[..first], &bytes[200..200 + second]];
                let mut queues = [&pair[..1], &pair[1..]].map(InMemory::new);
                hash_with(kernels, &mut queues);
                assert_eq!(queues.map(|queue| queue.digests[0]), pair.map(Digest::of), "lengths {first}, {second}");
            }
        }
    }

    #[test]
    fn every_length_in_every_lane_matches_sha2() {
        let (bytes, kernels) = (noise(400), Kernels::detect());
        let kernels = Kernels { sixteen: kernels.sixteen.or(by_sha2(10)), ..kernels };
        for shift in 0..200 {
            let messages: Vec<_> = (0..16).map(|lane| &bytes[lane..][..(shift + lane * 13) % 200]).collect();
            let mut queues: Vec<_> = messages.chunks(1).map(InMemory::new).collect();
            hash_with(kernels, &mut queues);
            assert_eq!(queues.iter().map(|queue| queue.digests[0]).collect::<Vec<_>>(), one_by_one(&messages));
        }
    }

    #[test]
    fn lengths_around_what_is_gathered_match_sha2() {
        let bytes = noise(GATHERED_BYTES + 130);
        let messages: Vec<_> = (GATHERED_BYTES - 130..bytes.len()).map(|length| &bytes[..length]).collect();
        assert_eq!(hash_all(&messages, 1), one_by_one(&messages));
    }

    #[test]
    fn any_number_of_queues_in_ragged_pieces_matches_sha2() {
        let bytes = noise(5000);
        // A queue is the spans of `bytes` that are its three messages, and the lengths of its pieces.
        let queue = (vec((0..500_usize, 500..5000_usize), 3), vec(prop_oneof![1..400_usize, 900..2000_usize], 1..20));
        for count in 0..20 {
            proptest!(ProptestConfig { cases: 3, ..repeatable() }, |(queues in vec(&queue, count))| {
                let spans = queues.iter().flat_map(|(spans, _)| spans);
                let messages: Vec<_> = spans.map(|&(start, end)| &bytes[start..end]).collect();
                for kernels in choices() {
                    let mut chopped = Vec::new();
                    for (messages, (_, lengths)) in messages.chunks(3).zip(&queues) {
                        let (whole, lengths) = (InMemory::new(messages), lengths.iter().cycle());
                        chopped.push(Chopped { whole, lengths, piece: 1 });
                    }
                    hash_with(kernels, &mut chopped);
                    let digests: Vec<_> = chopped.into_iter().flat_map(|queue| queue.whole.digests).collect();
                    prop_assert_eq!(digests, one_by_one(&messages));
                }
            });
        }
    }

    #[test]
    fn threads_keep_the_order() {
        let bytes = noise(1 << 20);
        let messages: Vec<&[u8]> = (0..5).map(|start| &bytes[start..]).collect();
        assert_eq!(hash_all(&messages, 3), one_by_one(&messages));
    }
}
