//! Hashing many messages, two at a time.

use sha2::block_api::compress256;

use super::Digest;

pub(super) type State = [u32; 8];
pub(super) type Block = [u8; 64];

const INITIAL_STATE: State = root_fractions(2);

/// The first 32 bits of the fractional parts of the square or cube roots of the first primes (FIPS 180-4 §4.2.2, §5.3.3).
pub(super) const fn root_fractions<const N: usize>(degree: u32) -> [u32; N] {
    let mut fractions = [0; N];
    let (mut found, mut candidate) = (0, 2_u128);
    while found < N {
        let mut divisor = 2;
        while candidate % divisor != 0 {
            divisor += 1;
        }
        if divisor == candidate {
            let (mut root, mut bit) = (0_u128, 1 << 35);
            while bit > 0 {
                if (root | bit).pow(degree) <= candidate << (32 * degree) {
                    root |= bit;
                }
                bit >>= 1;
            }
            fractions[found] = root as u32;
            found += 1;
        }
        candidate += 1;
    }
    fractions
}

/// A queue of messages, each arriving in pieces.
pub(crate) trait Messages {
    /// The next unread bytes of the current message: empty at its end, and `None` when no message is left.
    fn piece(&mut self) -> Option<&[u8]>;

    /// Marks the first `bytes` of the piece as read.
    fn consume(&mut self, bytes: usize);

    /// Takes the current message's digest and moves to the next message.
    fn finish(&mut self, digest: Digest);
}

struct Lane<'a, M> {
    messages: &'a mut M,
    state: State,
    partial: Block,
    length: u64,
}

impl<'a, M: Messages> Lane<'a, M> {
    fn new(messages: &'a mut M) -> Self {
        Self { messages, state: INITIAL_STATE, partial: [0; 64], length: 0 }
    }

    /// Works through partial blocks and message ends until whole blocks are next. False when no message is left.
    fn reach_whole_blocks(&mut self) -> bool {
        while let Some(piece) = self.messages.piece() {
            let filled = (self.length % 64) as usize;
            if piece.is_empty() {
                self.pad_and_finish(filled);
            } else if filled == 0 && piece.len() >= 64 {
                return true;
            } else {
                let taken = piece.len().min(64 - filled);
                self.partial[filled..filled + taken].copy_from_slice(&piece[..taken]);
                if filled + taken == 64 {
                    compress256(&mut self.state, &[self.partial]);
                }
                self.advance(taken);
            }
        }
        false
    }

    fn pad_and_finish(&mut self, filled: usize) {
        let mut tail = [[0; 64]; 2];
        tail[0][..filled].copy_from_slice(&self.partial[..filled]);
        tail[0][filled] = 0x80;
        let last = usize::from(filled >= 56);
        tail[last][56..].copy_from_slice(&(self.length * 8).to_be_bytes());
        compress256(&mut self.state, &tail[..=last]);
        let mut digest = [0; 32];
        digest.as_chunks_mut().0.iter_mut().zip(self.state).for_each(|(bytes, word)| *bytes = word.to_be_bytes());
        self.messages.finish(Digest(digest));
        (self.state, self.length) = (INITIAL_STATE, 0);
    }

    fn advance(&mut self, bytes: usize) {
        self.length += bytes as u64;
        self.messages.consume(bytes);
    }

    fn finish_alone(&mut self) {
        while self.reach_whole_blocks() {
            let blocks = whole_blocks(self.messages);
            compress256(&mut self.state, blocks);
            let bytes = blocks.len() * 64;
            self.advance(bytes);
        }
    }
}

fn whole_blocks(messages: &mut impl Messages) -> &[Block] {
    messages.piece().unwrap_or_default().as_chunks().0
}

/// Hashes every message of both queues. It is fastest when they hold about as many bytes.
pub(crate) fn hash_lanes<M: Messages>(first: &mut M, second: &mut M) {
    let (mut a, mut b) = (Lane::new(first), Lane::new(second));
    #[cfg(target_arch = "x86_64")]
    while a.reach_whole_blocks() && b.reach_whole_blocks() {
        let (blocks_a, blocks_b) = (whole_blocks(a.messages), whole_blocks(b.messages));
        let count = blocks_a.len().min(blocks_b.len());
        if !super::sha_ni::compress_both([&mut a.state, &mut b.state], [&blocks_a[..count], &blocks_b[..count]]) {
            break;
        }
        a.advance(count * 64);
        b.advance(count * 64);
    }
    a.finish_alone();
    b.finish_alone();
}

/// Cuts `items` in two where the sums of their sizes are nearest to equal.
pub(crate) fn split_evenly<T>(items: &[T], size: impl Fn(&T) -> u64) -> (&[T], &[T]) {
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
    let [mut a, mut b] = [front, back].map(|messages| InMemory { messages, read: 0, digests: Vec::new() });
    hash_lanes(&mut a, &mut b);
    a.digests.append(&mut b.digests);
    a.digests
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

    #[test]
    fn every_pairing_of_lengths_matches_sha2() {
        let bytes = noise(400);
        for first in 0..200 {
            for second in 0..200 {
                let pair = [&bytes[..first], &bytes[200..200 + second]];
                assert_eq!(hash_all(&pair, 1), one_by_one(&pair), "lengths {first} and {second}");
            }
        }
    }

    #[test]
    fn messages_in_ragged_pieces_match_sha2() {
        let (bytes, mut random) = (noise(5000), fastrand::Rng::with_seed(2));
        let messages: Vec<&[u8]> = (0..400).map(|_| &bytes[random.usize(..1000)..random.usize(1000..5000)]).collect();
        let [mut a, mut b] = [&messages[..150], &messages[150..]].map(|messages| Chopped {
            whole: InMemory { messages, read: 0, digests: Vec::new() },
            random: random.fork(),
            piece: 1,
        });
        hash_lanes(&mut a, &mut b);
        assert_eq!([a.whole.digests, b.whole.digests].concat(), one_by_one(&messages));
    }

    #[test]
    fn threads_keep_the_order() {
        let bytes = noise(1 << 20);
        let messages: Vec<&[u8]> = (0..5).map(|start| &bytes[start..]).collect();
        assert_eq!(hash_all(&messages, 3), one_by_one(&messages));
    }
}
