//! SHA-256's compression function on sixteen messages at once, one in each 32-bit lane of the AVX-512 registers.

use std::arch::x86_64::{
    __m512i, _MM_HINT_T0, _mm_prefetch, _mm256_extract_epi32, _mm512_add_epi32, _mm512_castsi512_si256,
    _mm512_set1_epi32, _mm512_set4_epi32, _mm512_setr_epi32, _mm512_setr_epi64, _mm512_setzero_si512,
    _mm512_shuffle_epi8, _mm512_shuffle_i32x4, _mm512_ternarylogic_epi32, _mm512_unpackhi_epi32, _mm512_unpackhi_epi64,
    _mm512_unpacklo_epi32, _mm512_unpacklo_epi64,
};

use super::kernel::{Block, ROUND_CONSTANTS, State};

// Functions of three bits, each as the truth table that `_mm512_ternarylogic_epi32` takes.
const XOR: i32 = 0x96;
const CHOOSE: i32 = 0xCA;
const MAJORITY: i32 = 0xE8;

#[target_feature(enable = "avx512f,avx512bw")]
pub(super) fn compress(states: &mut [State; 16], blocks: [&[Block]; 16]) {
    let mut rows = [_mm512_setzero_si512(); 16];
    for (row, state) in rows.iter_mut().zip(&*states) {
        let [a, b, c, d, e, f, g, h] = state.map(u32::cast_signed);
        *row = _mm512_setr_epi32(a, b, c, d, e, f, g, h, 0, 0, 0, 0, 0, 0, 0, 0);
    }
    let [a, b, c, d, e, f, g, h, ..] = transpose(rows);
    let mut sums = [a, b, c, d, e, f, g, h];
    for at in 0..blocks[0].len() {
        for (row, blocks) in rows.iter_mut().zip(&blocks) {
            *row = load(&blocks[at]);
            // The processor's own prefetcher does not keep up with sixteen streams of memory.
            _mm_prefetch::<_MM_HINT_T0>(blocks.as_ptr().wrapping_add(at + 2).cast());
        }
        let (mut words, mut variables) = (transpose(rows), sums);
        macro_rules! rounds {
            ($($round:literal)*) => { $(round::<$round>(&mut variables, &mut words);)* };
        }
        rounds!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30 31);
        rounds!(32 33 34 35 36 37 38 39 40 41 42 43 44 45 46 47 48 49 50 51 52 53 54 55 56 57 58 59 60 61 62 63);
        for (sum, variable) in sums.iter_mut().zip(variables) {
            *sum = _mm512_add_epi32(*sum, variable);
        }
    }
    rows[..8].copy_from_slice(&sums);
    for (state, row) in states.iter_mut().zip(transpose(rows)) {
        macro_rules! extract {
            ($($word:literal)*) => {
                [$(_mm256_extract_epi32::<$word>(_mm512_castsi512_si256(row)).cast_unsigned()),*]
            };
        }
        *state = extract!(0 1 2 3 4 5 6 7);
    }
}

/// One round of FIPS 180-4 §6.2.2. `words` holds the last sixteen words of the message schedule.
#[inline]
#[target_feature(enable = "avx512f")]
fn round<const ROUND: usize>(variables: &mut [__m512i; 8], words: &mut [__m512i; 16]) {
    use std::arch::x86_64::{_mm512_add_epi32 as add, _mm512_ror_epi32 as rotate, _mm512_srli_epi32 as shift};
    let xor = |x, y, z| _mm512_ternarylogic_epi32::<XOR>(x, y, z);
    if ROUND >= 16 {
        let (old, recent) = (words[(ROUND + 1) % 16], words[(ROUND + 14) % 16]);
        let old = xor(rotate::<7>(old), rotate::<18>(old), shift::<3>(old));
        let recent = xor(rotate::<17>(recent), rotate::<19>(recent), shift::<10>(recent));
        words[ROUND % 16] = add(add(words[ROUND % 16], old), add(words[(ROUND + 9) % 16], recent));
    }
    let [a, b, c, d, e, f, g, h] = *variables;
    let input = add(h, add(words[ROUND % 16], _mm512_set1_epi32(ROUND_CONSTANTS[ROUND].cast_signed())));
    let of_e = add(xor(rotate::<6>(e), rotate::<11>(e), rotate::<25>(e)), _mm512_ternarylogic_epi32::<CHOOSE>(e, f, g));
    let of_a =
        add(xor(rotate::<2>(a), rotate::<13>(a), rotate::<22>(a)), _mm512_ternarylogic_epi32::<MAJORITY>(a, b, c));
    let carried = add(input, of_e);
    *variables = [add(carried, of_a), a, b, c, add(d, carried), e, f, g];
}

/// The block as sixteen big-endian words.
#[inline]
#[target_feature(enable = "avx512f,avx512bw")]
fn load(block: &Block) -> __m512i {
    let (eighths, _) = block.as_chunks::<8>();
    let at = |eighth: usize| i64::from_le_bytes(eighths[eighth]);
    let swap = _mm512_set4_epi32(0x0c0d_0e0f, 0x0809_0a0b, 0x0405_0607, 0x0001_0203);
    _mm512_shuffle_epi8(_mm512_setr_epi64(at(0), at(1), at(2), at(3), at(4), at(5), at(6), at(7)), swap)
}

/// Makes word `j` of row `i` into word `i` of row `j`.
///
/// The first loop transposes the words within each 4 × 4 square. The second loop transposes the squares.
#[inline]
#[target_feature(enable = "avx512f")]
fn transpose(mut rows: [__m512i; 16]) -> [__m512i; 16] {
    for four in rows.as_chunks_mut::<4>().0 {
        let [a, b, c, d] = *four;
        let (low_ab, high_ab) = (_mm512_unpacklo_epi32(a, b), _mm512_unpackhi_epi32(a, b));
        let (low_cd, high_cd) = (_mm512_unpacklo_epi32(c, d), _mm512_unpackhi_epi32(c, d));
        (four[0], four[1]) = (_mm512_unpacklo_epi64(low_ab, low_cd), _mm512_unpackhi_epi64(low_ab, low_cd));
        (four[2], four[3]) = (_mm512_unpacklo_epi64(high_ab, high_cd), _mm512_unpackhi_epi64(high_ab, high_cd));
    }
    let (even, odd) = (|x, y| _mm512_shuffle_i32x4::<0x88>(x, y), |x, y| _mm512_shuffle_i32x4::<0xDD>(x, y));
    for at in 0..4 {
        let [a, b, c, d] = [rows[at], rows[at + 4], rows[at + 8], rows[at + 12]];
        let (even_ab, odd_ab, even_cd, odd_cd) = (even(a, b), odd(a, b), even(c, d), odd(c, d));
        (rows[at], rows[at + 8]) = (even(even_ab, even_cd), odd(even_ab, even_cd));
        (rows[at + 4], rows[at + 12]) = (even(odd_ab, odd_cd), odd(odd_ab, odd_cd));
    }
    rows
}
