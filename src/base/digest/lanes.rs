//! Hashing many messages side by side.

use std::ops::Range;

use super::Digest;
use super::kernel::{Block, INITIAL_STATE, Kernel, Kernels, SINGLE, State};

/// A queue of messages, each arriving in pieces.
pub(crate) trait Messages {
    /// The next unread bytes of the current message: empty at its end, and `None` when no message is left.
    fn piece(&mut self) -> Option<&[u8]>;

    /// The last piece again, which nothing has been consumed of since. It is asked for far more often than a new one.
    fn same_piece(&mut self) -> &[u8] {
        self.piece().unwrap_or_default()
    }

    /// Marks the first `bytes` of the piece as read.
    fn consume(&mut self, bytes: usize);

    /// Takes the current message's digest and moves to the next message.
    fn finish(&mut self, digest: Digest);
}

/// A queue of messages, seen as one stream of whole, padded blocks.
struct Lane<'a, M> {
    messages: &'a mut M,
    state: State,
    /// The bytes taken so far from the current message.
    length: u64,
    /// Where a block that spans pieces is put together, and a message's end is padded.
    buffer: [Block; 2],
    /// The blocks that come next, in `buffer` if `is_buffered` and otherwise in the current piece.
    ready: Range<usize>,
    is_buffered: bool,
    is_padded: bool,
}

impl<'a, M: Messages> Lane<'a, M> {
    fn new(messages: &'a mut M) -> Self {
        let (state, buffer) = (INITIAL_STATE, [[0; 64]; 2]);
        Self { messages, state, length: 0, buffer, ready: 0..0, is_buffered: true, is_padded: false }
    }

    /// Makes sure that a block is next. False when no message is left.
    fn reach_block(&mut self) -> bool {
        while self.ready.is_empty() {
            let Some(piece) = self.messages.piece() else { return false };
            let filled = (self.length % 64) as usize;
            self.is_buffered = filled > 0 || piece.len() < 64;
            if piece.is_empty() {
                self.pad(filled);
            } else if !self.is_buffered {
                self.ready = 0..piece.len() / 64;
            } else {
                let taken = piece.len().min(64 - filled);
                self.buffer[0][filled..filled + taken].copy_from_slice(&piece[..taken]);
                self.ready = 0..(filled + taken) / 64;
                self.take(taken);
            }
        }
        true
    }

    fn pad(&mut self, filled: usize) {
        let blocks = if filled < 56 { 1 } else { 2 };
        let bytes = self.buffer.as_flattened_mut();
        bytes[filled..].fill(0);
        bytes[filled] = 0x80;
        bytes[blocks * 64 - 8..][..8].copy_from_slice(&(self.length * 8).to_be_bytes());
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

    /// Moves past `count` of [`blocks`](Self::blocks), which have led to `state`.
    fn advance(&mut self, count: usize, state: State) {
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

/// Hashes the first `N` lanes together, dropping each that ends, until too few are left for the kernel.
fn run<M: Messages, const N: usize>(lanes: &mut Vec<Lane<'_, M>>, kernel: Kernel<N>) {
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
        // An idle lane repeats the first one's work.
        (kernel.compress)(&mut states, std::array::from_fn(|at| &blocks[if at < busy { at } else { 0 }][..count]));
        lanes[..busy].iter_mut().zip(states).for_each(|(lane, state)| lane.advance(count, state));
    }
}

fn hash_with<M: Messages>(kernels: Kernels, queues: &mut [M]) {
    let mut lanes = queues.iter_mut().map(Lane::new).collect();
    kernels.sixteen.into_iter().for_each(|kernel| run(&mut lanes, kernel));
    kernels.two.into_iter().for_each(|kernel| run(&mut lanes, kernel));
    run(&mut lanes, SINGLE);
}

/// Hashes every message of every queue. It is fastest when [`split_for_lanes`] has made the queues.
pub(crate) fn hash_lanes(queues: &mut [impl Messages]) {
    // Without optimisation every intrinsic is a function call, and the kernels are far slower than `sha2`.
    hash_with(if cfg!(debug_assertions) { Kernels::default() } else { Kernels::detect() }, queues);
}

/// Cuts `items` into a run for each of the processor's lanes, with about as many bytes in each. None is empty.
pub(crate) fn split_for_lanes<T>(items: &[T], size: impl Fn(&T) -> u64) -> Vec<&[T]> {
    let mut runs = vec![items];
    for _ in 0..Kernels::detect().width().ilog2() {
        runs = runs.into_iter().flat_map(|run| <[_; 2]>::from(split_evenly(run, &size))).collect();
    }
    runs.retain(|run| !run.is_empty());
    runs
}

/// Cuts `items` in two where the sums of their sizes are nearest to equal.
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

struct InMemory<'a> {
    messages: &'a [&'a [u8]],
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
    let runs = split_for_lanes(messages, |message| message.len() as u64);
    let mut queues: Vec<_> = runs.into_iter().map(InMemory::new).collect();
    hash_lanes(&mut queues);
    queues.into_iter().flat_map(|queue| queue.digests).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Hands messages over in pieces of random length.
    struct Chopped<'a> {
        whole: InMemory<'a>,
        random: fastrand::Rng,
        piece: usize,
    }

    impl Messages for Chopped<'_> {
        fn piece(&mut self) -> Option<&[u8]> {
            self.whole.piece().map(|rest| &rest[..rest.len().min(self.piece)])
        }

        fn consume(&mut self, bytes: usize) {
            self.whole.consume(bytes);
            self.piece = if bytes < self.piece { self.piece - bytes } else { self.random.usize(1..400) };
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

    fn by_sha2<const N: usize>(fewest: usize) -> Option<Kernel<N>> {
        let compress = |states: &mut [State; N], blocks: [&[Block]; N]| {
            states.iter_mut().zip(blocks).for_each(|(state, blocks)| sha2::block_api::compress256(state, blocks));
        };
        Some(Kernel { compress, fewest })
    }

    /// Each of this processor's kernels alone, both, neither, and the widths of any other processor.
    fn choices() -> [Kernels; 5] {
        let real = Kernels::detect();
        let any = Kernels { sixteen: by_sha2(10), two: by_sha2(2) };
        [real, Kernels { two: None, ..real }, Kernels { sixteen: None, ..real }, Kernels::default(), any]
    }

    #[test]
    fn every_pairing_of_lengths_matches_sha2() {
        let (bytes, kernels) = (noise(400), Kernels { sixteen: None, ..Kernels::detect() });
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
        let bytes = noise(400);
        for shift in 0..200 {
            let messages: Vec<_> = (0..16).map(|lane| &bytes[lane..][..(shift + lane * 13) % 200]).collect();
            let mut queues: Vec<_> = messages.chunks(1).map(InMemory::new).collect();
            hash_with(Kernels::detect(), &mut queues);
            assert_eq!(queues.iter().map(|queue| queue.digests[0]).collect::<Vec<_>>(), one_by_one(&messages));
        }
    }

    #[test]
    fn any_number_of_queues_in_ragged_pieces_matches_sha2() {
        let (bytes, mut random) = (noise(1500), fastrand::Rng::with_seed(2));
        for (kernels, count) in choices().into_iter().flat_map(|kernels| (0..20).map(move |count| (kernels, count))) {
            let messages: Vec<_> =
                (0..count * 3).map(|_| &bytes[random.usize(..500)..random.usize(500..1500)]).collect();
            let chop = |messages| Chopped { whole: InMemory::new(messages), random: random.fork(), piece: 1 };
            let mut queues: Vec<_> = messages.chunks(3).map(chop).collect();
            hash_with(kernels, &mut queues);
            let digests: Vec<_> = queues.into_iter().flat_map(|queue| queue.whole.digests).collect();
            assert_eq!(digests, one_by_one(&messages), "{count} queues");
        }
    }

    #[test]
    fn threads_keep_the_order() {
        let bytes = noise(1 << 20);
        let messages: Vec<&[u8]> = (0..5).map(|start| &bytes[start..]).collect();
        assert_eq!(hash_all(&messages, 3), one_by_one(&messages));
    }
}
