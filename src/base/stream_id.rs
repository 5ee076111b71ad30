//! The names of streams, and the id that can name a ROM, a run or a stream.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use crate::base::error::{Error, ErrorCause, Result};
use crate::base::id::{RomId, RunId, material_name, normalize_part};
use crate::base::text::as_string;

/// A stream's name, such as `stream://support/ticket-17`. The name may have several segments, as a material's may.
///
/// ```
/// let id: romdb::StreamId = "stream://support/2026/ticket-17".parse()?;
/// assert_eq!((id.namespace(), id.name()), ("support", "2026/ticket-17"));
/// assert!("stream://support/".parse::<romdb::StreamId>().is_err());
/// # Ok::<(), romdb::Error>(())
/// ```
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct StreamId(Arc<str>);

const HELP: &str = "a stream's id looks like stream://NAMESPACE/NAME";

impl StreamId {
    /// What every stream's id begins with.
    pub const PREFIX: &str = "stream://";

    /// Makes an id, by the rules that [`RomId::new`] has for a material.
    ///
    /// # Errors
    /// As `RomId::new`, and *invalid* for a name that ends in a slash, since that is how a prefix is written.
    pub fn new(namespace: &str, name: &str) -> Result<Self> {
        let advised = |error: Error| error.with_help(HELP);
        let namespace = normalize_part("namespace", namespace).map_err(advised)?;
        if name.is_empty() || name.ends_with('/') {
            let message = format!("`{}{namespace}/{name:.80}` is a prefix, and not one stream", Self::PREFIX);
            return Err(advised(Error::invalid(message)));
        }
        Ok(Self([Self::PREFIX, namespace, "/", material_name(name).map_err(advised)?].concat().into()))
    }

    /// The part before the first slash.
    pub fn namespace(&self) -> &str {
        self.parts().0
    }

    /// The part after the first slash.
    pub fn name(&self) -> &str {
        self.parts().1
    }

    /// The id as text.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    fn parts(&self) -> (&str, &str) {
        self.0[Self::PREFIX.len()..].split_once('/').unwrap_or_default()
    }
}

impl FromStr for StreamId {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let rest = text.strip_prefix(Self::PREFIX);
        let rest = rest.ok_or_else(|| match text.parse::<RomId>() {
            Ok(rom) => Error::invalid(format!("`{rom:.80}` is a ROM's id, and not a stream's"))
                .with_cause(ErrorCause::RomGivenAsStream),
            Err(_) => Error::invalid(format!("`{text:.80}` is not a stream's id")).with_help(HELP),
        })?;
        let (namespace, name) = rest.split_once('/').unwrap_or((rest, ""));
        Self::new(namespace, name)
    }
}

impl fmt::Display for StreamId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

impl AsRef<str> for StreamId {
    fn as_ref(&self) -> &str {
        self.as_str()
    }
}

as_string!(StreamId);

/// The id of anything that can have a label or a hold. It parses from any of the three kinds.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum AnyId {
    /// A ROM's name.
    Rom(RomId),
    /// A run.
    Run(RunId),
    /// A stream, with all the events that it has or will have.
    Stream(StreamId),
}

impl AnyId {
    /// The id as text.
    pub fn as_str(&self) -> &str {
        match self {
            Self::Rom(id) => id.as_str(),
            Self::Run(id) => id.as_str(),
            Self::Stream(id) => id.as_str(),
        }
    }
}

macro_rules! any_id_from {
    ($($type:ty => $variant:ident),*) => {$(
        impl From<$type> for AnyId {
            fn from(id: $type) -> Self {
                Self::$variant(id)
            }
        }

        impl From<&$type> for AnyId {
            fn from(id: &$type) -> Self {
                Self::$variant(id.clone())
            }
        }
    )*};
}

any_id_from!(RomId => Rom, RunId => Run, StreamId => Stream);

impl From<&AnyId> for AnyId {
    fn from(id: &AnyId) -> Self {
        id.clone()
    }
}

impl FromStr for AnyId {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        if text.starts_with("stream:") {
            text.parse().map(Self::Stream)
        } else if text.contains([':', '/']) {
            text.parse().map(Self::Rom)
        } else {
            text.parse().map(Self::Run)
        }
    }
}

impl fmt::Display for AnyId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

as_string!(AnyId);
