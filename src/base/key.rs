//! Ed25519 keys: secret keys, public keys, and verifier keys, which join a public key to an archive's name.

use std::fmt;
use std::io::Write;
use std::path::Path;
use std::str::FromStr;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use ed25519_dalek::pkcs8::spki::der::pem::LineEnding;
use ed25519_dalek::pkcs8::{DecodePrivateKey, EncodePrivateKey, KeypairBytes};
use ed25519_dalek::{Signature, SigningKey, VerifyingKey};

use crate::base::digest::Digest;
use crate::base::error::{Error, ErrorCause, Result};
use crate::base::files::{Audience, DraftFile};
use crate::base::{limits, text};

/// The byte that marks a key as Ed25519 in C2SP's signed-note format, which checkpoints and verifier keys use.
const ED25519: u8 = 1;

/// Makes Ed25519 signatures. Implement it to keep the secret in a hardware security module or a key service.
///
/// ```
/// # let folder = tempfile::tempdir().unwrap();
/// # let path = folder.path().join("agent.romdb");
/// use romdb::{Archive, Key, PublicKey, Result, Signer};
///
/// /// Stands for the client of a key service.
/// struct Service(Key);
///
/// impl Signer for Service {
///     fn public_key(&self) -> PublicKey {
///         self.0.public_key()
///     }
///
///     fn sign(&self, message: &[u8]) -> Result<[u8; 64]> {
///         self.0.sign(message)
///     }
/// }
///
/// let signer: Box<dyn Signer> = Box::new(Service(Key::generate()?));
/// assert!(Archive::create(&path, signer)?.verify()?.is_ok());
/// # Ok::<(), romdb::Error>(())
/// ```
pub trait Signer: Send + Sync + 'static {
    /// The key under which the signatures verify.
    fn public_key(&self) -> PublicKey;

    /// Signs `message` with pure Ed25519 (RFC 8032).
    ///
    /// # Errors
    /// Any error stops the write that needed the signature, and nothing is stored.
    fn sign(&self, message: &[u8]) -> Result<[u8; 64]>;
}

impl<S: Signer + ?Sized> Signer for Box<S> {
    fn public_key(&self) -> PublicKey {
        S::public_key(self)
    }

    fn sign(&self, message: &[u8]) -> Result<[u8; 64]> {
        S::sign(self, message)
    }
}

impl<S: Signer + ?Sized> Signer for Arc<S> {
    fn public_key(&self) -> PublicKey {
        S::public_key(self)
    }

    fn sign(&self, message: &[u8]) -> Result<[u8; 64]> {
        S::sign(self, message)
    }
}

/// A secret key held in memory. Its file is in PKCS#8 PEM form, which OpenSSL also reads and writes.
///
/// ```
/// # let folder = tempfile::tempdir().unwrap();
/// # let path = folder.path().join("host.pem");
/// let key = romdb::Key::generate()?;
/// key.save(&path)?;
/// assert_eq!(romdb::Key::load(&path)?.public_key(), key.public_key());
/// # Ok::<(), romdb::Error>(())
/// ```
#[derive(Clone)]
pub struct Key(Arc<SigningKey>);

impl Key {
    /// Makes a key from the operating system's random source.
    ///
    /// # Errors
    /// *I/O* if the system gives no random bytes.
    pub fn generate() -> Result<Self> {
        Ok(Self::from_seed(&crate::base::random::bytes()?))
    }

    /// The key with this 32-byte RFC 8032 secret.
    pub fn from_seed(seed: &[u8; 32]) -> Self {
        Self(Arc::new(SigningKey::from_bytes(seed)))
    }

    /// Reads a key from PEM text.
    ///
    /// # Errors
    /// *Invalid* unless the text is an unencrypted PKCS#8 Ed25519 key.
    pub fn from_pem(pem: &str) -> Result<Self> {
        let pem = pem.trim().lines().map(str::trim).collect::<Vec<_>>().join("\n");
        let key = SigningKey::from_pkcs8_pem(&pem).map_err(|_| {
            Error::invalid("not an unencrypted Ed25519 secret key in PKCS#8 PEM form")
                .with_cause(ErrorCause::MalformedSecretKey)
        })?;
        Ok(Self(Arc::new(key)))
    }

    /// Reads a key from a PEM file.
    ///
    /// # Errors
    /// *Not found* or *I/O* if the file cannot be read; otherwise as [`from_pem`](Self::from_pem).
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let bytes = text::read_file(path, limits::NOTE_BYTES)?;
        text::decode("the key file", &bytes)
            .and_then(|pem| Self::from_pem(&pem))
            .map_err(|error| error.with_context(path.display()))
    }

    /// Writes the key durably to a new file that only its owner can read.
    ///
    /// # Errors
    /// *Conflict* if the file exists: a key is never overwritten.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        // OpenSSL 3.0 rejects the PKCS#8 form that also holds the public key.
        let pem = KeypairBytes { secret_key: self.0.to_bytes(), public_key: None }
            .to_pkcs8_pem(LineEnding::LF)
            .map_err(|error| Error::internal(format_args!("cannot encode the key: {error}")))?;
        let mut file = DraftFile::new(path.as_ref(), Audience::Owner)?;
        file.write_all(pem.as_bytes()).map_err(|error| file.failed(error))?;
        file.persist()
    }

    /// The public half.
    pub fn public_key(&self) -> PublicKey {
        PublicKey(self.0.verifying_key().to_bytes())
    }
}

impl Signer for Key {
    fn public_key(&self) -> PublicKey {
        Key::public_key(self)
    }

    fn sign(&self, message: &[u8]) -> Result<[u8; 64]> {
        Ok(ed25519_dalek::Signer::sign(&*self.0, message).to_bytes())
    }
}

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Key").field(&self.public_key()).finish()
    }
}

/// An Ed25519 public key, written as one word: `ed25519:HEX`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PublicKey([u8; 32]);

impl PublicKey {
    /// Wraps the 32 bytes of an RFC 8032 public key.
    pub const fn from_bytes(bytes: [u8; 32]) -> Self {
        Self(bytes)
    }

    /// The 32 bytes.
    pub fn as_bytes(&self) -> &[u8; 32] {
        &self.0
    }

    /// Whether any signature can verify under this key: the bytes are a point on the curve, and not a weak one.
    pub(crate) fn is_usable(&self) -> bool {
        VerifyingKey::from_bytes(&self.0).is_ok_and(|key| !key.is_weak())
    }

    /// Checks a signature by the strict rules, which refuse weak keys and malleable signatures.
    pub(crate) fn verifies(&self, message: &[u8], signature: &[u8; 64]) -> bool {
        VerifyingKey::from_bytes(&self.0)
            .is_ok_and(|key| key.verify_strict(message, &Signature::from_bytes(signature)).is_ok())
    }
}

impl fmt::Display for PublicKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "ed25519:{}", const_hex::encode(self.0))
    }
}

impl FromStr for PublicKey {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let bytes = text.trim().strip_prefix("ed25519:").and_then(|digits| const_hex::decode_to_array(digits).ok());
        bytes.map(Self).ok_or_else(|| {
            Error::invalid("a public key is `ed25519:` and 64 hex digits, with nothing before or after")
                .with_cause(ErrorCause::MalformedPublicKey)
        })
    }
}

text::as_string!(PublicKey);

/// All that an outsider needs to check an archive: its origin and its public root key.
///
/// The *origin* is the archive's name. The *root key* created the archive, and decides which other keys may sign.
///
/// A verifier key is written `ORIGIN+KEY_ID+BASE64`, as [C2SP's signed notes](https://c2sp.org/signed-note) define.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct VerifierKey {
    origin: String,
    key: PublicKey,
}

impl VerifierKey {
    /// The verifier key of the archive named `origin` whose root is `key`.
    ///
    /// # Errors
    /// *Invalid* if the origin is empty or has white space, a control character or `+`; *limit* past 240 bytes.
    pub fn new(origin: &str, key: PublicKey) -> Result<Self> {
        limits::check("the origin", origin.len(), limits::NAME_BYTES)?;
        if origin.is_empty() || origin.contains(|c: char| c.is_whitespace() || c.is_control() || c == '+') {
            return Err(Error::invalid(format!("`{origin}` cannot be an origin"))
                .with_help("use one word without `+`, such as example.com/agents"));
        }
        Ok(Self { origin: origin.to_owned(), key })
    }

    /// The archive's name, which is the first line of its checkpoints.
    pub fn origin(&self) -> &str {
        &self.origin
    }

    /// The archive's root key.
    pub fn public_key(&self) -> PublicKey {
        self.key
    }
}

/// The four bytes that precede a signature in a signed note, to tell which key made it.
pub(crate) fn key_id(origin: &str, key: &PublicKey) -> [u8; 4] {
    let [a, b, c, d, ..] = *Digest::of_parts(&[origin.as_bytes(), &[b'\n', ED25519], &key.0]).as_bytes();
    [a, b, c, d]
}

impl fmt::Display for VerifierKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let key = BASE64_STANDARD.encode([&[ED25519][..], &self.key.0].concat());
        write!(f, "{}+{}+{key}", self.origin, const_hex::encode(key_id(&self.origin, &self.key)))
    }
}

impl FromStr for VerifierKey {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let invalid = |why: &str| {
            Error::invalid(format!("not a verifier key: {why}")).with_cause(ErrorCause::MalformedVerifierKey)
        };
        let [origin, id, key] = text.trim().splitn(3, '+').collect::<Vec<_>>()[..] else {
            return Err(invalid("it is not of the form ORIGIN+KEY_ID+BASE64"));
        };
        let key = match BASE64_STANDARD.decode(key).ok().and_then(|bytes| <[u8; 33]>::try_from(bytes).ok()) {
            Some([ED25519, key @ ..]) => PublicKey(key),
            _ => return Err(invalid("its last part is not an Ed25519 key in base64")),
        };
        if const_hex::decode_to_array(id) != Ok(key_id(origin, &key)) {
            return Err(invalid("its key id does not match its origin and key"));
        }
        Self::new(origin, key)
    }
}

text::as_string!(VerifierKey);
