//! SHA-256's compression function on several messages at once, in the ways that this processor has.

pub(super) type State = [u32; 8];
pub(super) type Block = [u8; 64];

pub(super) const INITIAL_STATE: State = root_fractions(2);
#[cfg(target_arch = "x86_64")]
pub(super) const ROUND_CONSTANTS: [u32; 64] = root_fractions(3);

/// The first 32 bits of the fractional parts of the square or cube roots of the first primes (FIPS 180-4 §4.2.2, §5.3.3).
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

/// Compresses the blocks of `N` messages, which are equal in number.
#[derive(Clone, Copy)]
pub(super) struct Kernel<const N: usize> {
    pub(super) compress: fn(&mut [State; N], [&[Block]; N]),
    /// With fewer messages than this, a narrower kernel is faster.
    pub(super) fewest: usize,
}

pub(super) const SINGLE: Kernel<1> =
    Kernel { compress: |[state], [blocks]| sha2::block_api::compress256(state, blocks), fewest: 1 };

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
            // SAFETY: the function requires only the processor features, and this kernel exists only if it has them.
            compress: |states, blocks| unsafe { super::sha_ni::compress(states, blocks) },
            fewest: 2,
        });
        let sixteen = (has!("avx512f") && has!("avx512bw")).then_some(Kernel {
            // SAFETY: as above.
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
