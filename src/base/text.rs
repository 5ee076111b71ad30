//! Text at romdb's edges: reading and decoding a small file, and giving a type its form as a string.

use std::borrow::Cow;
use std::io::Read;
use std::path::Path;

use crate::base::error::{Error, Result};
use crate::base::limits;

/// Decodes UTF-8, or UTF-16 that has a byte order mark, and drops any mark. `what` names the bytes in an error.
///
/// This is how romdb reads every text that people save, such as a plan or a proof.
///
/// ```
/// assert_eq!(romdb::decode_text("note.txt", b"\xff\xfeh\0i\0")?, "hi");
/// assert!(romdb::decode_text("note.txt", b"caf\xe9").is_err());
/// # Ok::<(), romdb::Error>(())
/// ```
///
/// # Errors
/// *Invalid* if the bytes are neither.
pub fn decode<'a>(what: &str, bytes: &'a [u8]) -> Result<Cow<'a, str>> {
    match encoding_rs::UTF_8.decode(bytes) {
        (text, _, false) => Ok(text),
        (_, encoding, true) => {
            Err(Error::invalid(format!("{what} is not valid {}", encoding.name())).with_help("save it as UTF-8"))
        }
    }
}

/// Reads a whole file of at most `limit` bytes. A larger file is refused without being read to its end.
pub(crate) fn read_file(path: &Path, limit: usize) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    std::fs::File::open(path)
        .and_then(|file| {
            bytes.reserve_exact(file.metadata()?.len().min(limit as u64 + 1) as usize);
            file.take(limit as u64 + 1).read_to_end(&mut bytes)
        })
        .map_err(|error| Error::io(format!("cannot read {}", path.display()), error))?;
    limits::check(path.display(), bytes.len(), limit)?;
    Ok(bytes)
}

/// Implements `Serialize`, `Deserialize` and `Debug` through a type's `Display` and `FromStr`.
macro_rules! as_string {
    ($type:ty) => {
        impl serde::Serialize for $type {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> serde::Deserialize<'de> for $type {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> std::result::Result<Self, D::Error> {
                serde_with::As::<serde_with::DisplayFromStr>::deserialize(deserializer)
            }
        }

        impl std::fmt::Debug for $type {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                std::fmt::Display::fmt(self, f)
            }
        }
    };
}
pub(crate) use as_string;
