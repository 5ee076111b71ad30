//! Chooses the kernels that this processor can run. A kernel is SHA-256's compression function for several messages.

pub(super) type State = [u32; 8];
pub(super) type Block = [u8; 64];

pub(super) const INITIAL_STATE: State = root_fractions(2);
#[cfg(target_arch = "x86_64")]
pub(super) const ROUND_CONSTANTS: [u32; 64] = root_fractions(3);

/// Derives SHA-256's constants (FIPS 180-4 §4.2.2, §5.3.3).
///
/// Each is the first 32 bits of the fractional part of a prime's square root (`degree` 2) or cube root (`degree` 3).
const fn root_fractions<const N: usize>(degree: u32) -> [u32; N] {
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

/// Advances the states of `N` messages at once. Every message must supply the same number of blocks.
#[derive(Clone, Copy)]
pub(super) struct Kernel<const N: usize> {
    pub(super) compress: fn(&mut [State; N], [&[Block]; N]),
    /// With fewer messages than this, a narrower kernel is faster.
    pub(super) fewest: usize,
}

/// The kernel that every processor has: one message, hashed by the `sha2` crate.
pub(super) const SINGLE: Kernel<1> =
    Kernel { compress: |[state], [blocks]| sha2::block_api::compress256(state, blocks), fewest: 1 };

/// The vector kernels that a processor has, named by how many messages each takes.
#[derive(Clone, Copy, Default)]
pub(super) struct Kernels {
    pub(super) sixteen: Option<Kernel<16>>,
    pub(super) two: Option<Kernel<2>>,
}

impl Kernels {
    #[cfg(target_arch = "x86_64")]
    #[expect(unsafe_code, reason = "a function with target features can only be called unsafely")]
    pub(super) fn detect() -> Self {
        use std::arch::is_x86_feature_detected as has;
        let two = (has!("sha") && has!("ssse3") && has!("sse4.1")).then_some(Kernel {
            // SAFETY: the function needs only SHA-NI, SSSE3 and SSE4.1. This kernel exists only if they were detected.
            compress: |states, blocks| unsafe { super::sha_ni::compress(states, blocks) },
            fewest: 2,
        });
        let sixteen = (has!("avx512f") && has!("avx512bw")).then_some(Kernel {
            // SAFETY: the function needs only AVX-512F and AVX-512BW. This kernel exists only if they were detected.
            compress: |states, blocks| unsafe { super::avx512::compress(states, blocks) },
            fewest: if two.is_some() { 10 } else { 2 },
        });
        Self { sixteen, two }
    }

    #[cfg(not(target_arch = "x86_64"))]
    pub(super) fn detect() -> Self {
        Self::default()
    }

    /// How many messages the widest kernel takes.
    pub(super) fn width(self) -> usize {
        self.sixteen.map(|_| 16).or(self.two.map(|_| 2)).unwrap_or(1)
    }
}

/// A test cannot skip itself once it runs, so these tests are ignored, and fail on a processor that lacks their
/// instructions. `.ci/checks/kernels` runs each one that can run, and names the others.
#[cfg(all(test, target_arch = "x86_64"))]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;
    use crate::base::digest::lanes::tests::repeatable;

    fn assert_matches_sha2<const N: usize>(kernel: Option<Kernel<N>>) {
        let kernel = kernel.expect("this processor lacks the kernel's instructions");
        let blocks = (0..4_usize).prop_flat_map(|count| vec(vec(any::<Block>(), count), N));
        proptest!(repeatable(), |(states in any::<[State; N]>(), blocks in blocks)| {
            let (mut actual, mut expected) = (states, states);
            (kernel.compress)(&mut actual, std::array::from_fn(|lane| &*blocks[lane]));
            for (state, blocks) in expected.iter_mut().zip(&blocks) {
                sha2::block_api::compress256(state, blocks);
            }
            prop_assert_eq!(actual, expected);
        });
    }

    #[test]
    #[ignore = "needs a processor with SHA-NI; `.ci/run kernels` runs it on one"]
    fn the_sha_ni_kernel_matches_sha2() {
        assert_matches_sha2(Kernels::detect().two);
    }

    #[test]
    #[ignore = "needs a processor with AVX-512; `.ci/run kernels` runs it on one"]
    fn the_avx512_kernel_matches_sha2() {
        assert_matches_sha2(Kernels::detect().sixteen);
    }
}
