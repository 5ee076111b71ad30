//! Randomness for keys, salts and names.

use crate::base::error::{Error, Result};

/// Bytes from the operating system's random source.
pub(crate) fn bytes<const N: usize>() -> Result<[u8; N]> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes)
        .map_err(|error| Error::io("the system gave no random bytes", std::io::Error::other(error.to_string())))?;
    Ok(bytes)
}
