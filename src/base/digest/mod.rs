//! SHA-256 digests.
//!
//! [`Digest::of`] hashes one message with the `sha2` crate. Many messages are hashed faster side by side: each takes a
//! *lane*, and a *kernel* advances several lanes at once with the processor's vector instructions.
//!
//! Every kernel gives the same digests as `sha2`, and runs only on a processor that has its instructions. The two calls
//! to kernels in `kernel.rs` are the only `unsafe` code here.

#[cfg(target_arch = "x86_64")]
mod avx512;
mod kernel;
mod lanes;
mod midstate;
#[cfg(target_arch = "x86_64")]
mod sha_ni;

use std::fmt;
use std::str::FromStr;

use sha2::{Digest as _, Sha256};

use crate::base::error::{Error, Result};
pub(crate) use lanes::{Messages, hash_all, hash_lanes, split_for_lanes};
pub(crate) use midstate::Midstate;

/// A SHA-256 hash, written `sha256:HEX`. It parses in any letter case, with or without the prefix.
///
/// ```
/// let digest = romdb::Digest::of(b"abc");
/// assert!(digest.to_string().starts_with("sha256:ba7816bf"));
/// assert_eq!(digest.to_hex().to_uppercase().parse::<romdb::Digest>()?, digest);
/// # Ok::<(), romdb::Error>(())
/// ```
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Digest([u8; 32]);

/// A writer that hashes what it is given.
#[derive(Default)]
pub(crate) struct Hashing(Sha256);

impl Hashing {
    pub(crate) fn finish(self) -> Digest {
        Digest(self.0.finalize().into())
    }
}

impl std::io::Write for Hashing {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.0.update(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

impl Digest {
    /// Hashes `bytes`.
    pub fn of(bytes: impl AsRef<[u8]>) -> Self {
        Self(Sha256::digest(bytes).into())
    }

    /// Hashes all that `reader` gives.
    pub(crate) fn of_reader(reader: impl std::io::Read) -> std::io::Result<Self> {
        let mut hashing = Hashing::default();
        std::io::copy(&mut std::io::BufReader::with_capacity(256 << 10, reader), &mut hashing)?;
        Ok(hashing.finish())
    }

    /// Hashes the concatenation of `parts`.
    pub(crate) fn of_parts(parts: &[&[u8]]) -> Self {
        let mut hasher = Sha256::new();
        for part in parts {
            hasher.update(part);
        }
        Self(hasher.finalize().into())
    }

    /// Wraps a hash that is already computed.
    pub const fn from_bytes(bytes: [u8; 32]) -> Self {
        Self(bytes)
    }

    /// The 32 bytes.
    pub fn as_bytes(&self) -> &[u8; 32] {
        &self.0
    }

    /// Lowercase hex with no prefix.
    pub fn to_hex(&self) -> String {
        self.hex().iter().map(|&digit| char::from(digit)).collect()
    }

    /// Lowercase hex with no prefix, without allocating.
    pub(crate) fn hex(&self) -> [u8; 64] {
        let mut digits = const_hex::Buffer::<32>::new();
        digits.format(&self.0);
        *digits.as_byte_array()
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("sha256:")?;
        f.write_str(const_hex::Buffer::<32>::new().format(&self.0))
    }
}

impl FromStr for Digest {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let text = text.trim();
        let digits = match text.split_at_checked(7) {
            Some((prefix, digits)) if prefix.eq_ignore_ascii_case("sha256:") => digits,
            _ => text,
        };
        const_hex::decode_to_array(digits).map(Self).map_err(|_| {
            Error::invalid(format!("`{text:.80}` is not a SHA-256 hash"))
                .with_help("give 64 hex digits, with or without `sha256:`")
        })
    }
}

crate::base::text::as_string!(Digest);
