//! SHA-256's compression function on two messages at once, with the processor's SHA instructions (SHA-NI).
//!
//! Each round's instruction waits for the result of the round before. With one message, the processor's SHA unit is
//! therefore idle about half the time. A second, independent message uses that idle time.

use std::arch::x86_64::{
    __m128i, _mm_add_epi32, _mm_alignr_epi8, _mm_extract_epi32, _mm_set_epi32, _mm_set_epi64x, _mm_sha256msg1_epu32,
    _mm_sha256msg2_epu32, _mm_sha256rnds2_epu32, _mm_shuffle_epi8, _mm_shuffle_epi32,
};

use super::kernel::{Block, ROUND_CONSTANTS, State};

/// One message's working variables and the last sixteen words of its message schedule (FIPS 180-4 §6.2.2).
struct Registers {
    abef: __m128i,
    cdgh: __m128i,
    words: [__m128i; 4],
}

#[target_feature(enable = "sha,ssse3,sse4.1")]
pub(super) fn compress([state_a, state_b]: &mut [State; 2], [blocks_a, blocks_b]: [&[Block]; 2]) {
    let (mut a, mut b) = (pack(state_a), pack(state_b));
    for (block_a, block_b) in blocks_a.iter().zip(blocks_b) {
        let mut lane_a = Registers { abef: a[0], cdgh: a[1], words: load(block_a) };
        let mut lane_b = Registers { abef: b[0], cdgh: b[1], words: load(block_b) };
        macro_rules! rounds {
            ($($group:literal)*) => {$(
                four_rounds::<$group>(&mut lane_a);
                four_rounds::<$group>(&mut lane_b);
            )*};
        }
        rounds!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15);
        a = [_mm_add_epi32(a[0], lane_a.abef), _mm_add_epi32(a[1], lane_a.cdgh)];
        b = [_mm_add_epi32(b[0], lane_b.abef), _mm_add_epi32(b[1], lane_b.cdgh)];
    }
    (*state_a, *state_b) = (unpack(a), unpack(b));
}

#[inline]
#[target_feature(enable = "sha,ssse3,sse4.1")]
fn four_rounds<const GROUP: usize>(lane: &mut Registers) {
    let words = &mut lane.words;
    if GROUP >= 4 {
        let (oldest, older) = (words[GROUP % 4], words[(GROUP + 1) % 4]);
        let (newer, newest) = (words[(GROUP + 2) % 4], words[(GROUP + 3) % 4]);
        let partial = _mm_add_epi32(_mm_sha256msg1_epu32(oldest, older), _mm_alignr_epi8::<4>(newest, newer));
        words[GROUP % 4] = _mm_sha256msg2_epu32(partial, newest);
    }
    let constant = |word: usize| ROUND_CONSTANTS[GROUP * 4 + word].cast_signed();
    let input = _mm_add_epi32(words[GROUP % 4], _mm_set_epi32(constant(3), constant(2), constant(1), constant(0)));
    lane.cdgh = _mm_sha256rnds2_epu32(lane.cdgh, lane.abef, input);
    lane.abef = _mm_sha256rnds2_epu32(lane.abef, lane.cdgh, _mm_shuffle_epi32::<0x0E>(input));
}

/// The block as sixteen big-endian words.
#[inline]
#[target_feature(enable = "ssse3")]
fn load(block: &Block) -> [__m128i; 4] {
    let swap = _mm_set_epi64x(0x0c0d_0e0f_0809_0a0b, 0x0405_0607_0001_0203);
    let (halves, _) = block.as_chunks::<8>();
    let quarter = |at: usize| {
        _mm_shuffle_epi8(_mm_set_epi64x(i64::from_le_bytes(halves[at + 1]), i64::from_le_bytes(halves[at])), swap)
    };
    [quarter(0), quarter(2), quarter(4), quarter(6)]
}

/// Arranges a state as the SHA instructions take it: the variables a, b, e and f, and then c, d, g and h.
#[inline]
#[target_feature(enable = "sse4.1")]
fn pack(state: &State) -> [__m128i; 2] {
    let [a, b, c, d, e, f, g, h] = state.map(u32::cast_signed);
    [_mm_set_epi32(a, b, e, f), _mm_set_epi32(c, d, g, h)]
}

#[inline]
#[target_feature(enable = "sse4.1")]
fn unpack([abef, cdgh]: [__m128i; 2]) -> State {
    let words = |of: __m128i| {
        [_mm_extract_epi32::<3>(of), _mm_extract_epi32::<2>(of), _mm_extract_epi32::<1>(of), _mm_extract_epi32::<0>(of)]
    };
    let ([a, b, e, f], [c, d, g, h]) = (words(abef), words(cdgh));
    [a, b, c, d, e, f, g, h].map(i32::cast_unsigned)
}
