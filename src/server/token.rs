//! Bearer tokens.

use std::fmt;

use crate::base::digest::Digest;
use crate::base::error::Result;
use crate::base::random;

/// A new bearer token of 256 random bits. A server is given only its [`hash`](Self::hash).
#[derive(Clone)]
pub struct Token(String);

impl Token {
    /// Makes a token.
    ///
    /// # Errors
    /// *I/O* if the system gives no random bytes.
    pub fn generate() -> Result<Self> {
        Ok(Self(format!("romdb_{}", const_hex::encode(random::bytes::<32>()?))))
    }

    /// The secret, which a client sends as `Authorization: Bearer SECRET`.
    pub fn secret(&self) -> &str {
        &self.0
    }

    /// The SHA-256 of the secret: the `token_hash` of `romdb.toml`.
    pub fn hash(&self) -> Digest {
        Digest::of(&self.0)
    }
}

impl fmt::Debug for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Token").field("hash", &self.hash()).finish_non_exhaustive()
    }
}
