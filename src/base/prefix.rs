//! The start that the ids of a folder's ROMs share.

use std::fmt;
use std::str::FromStr;

use crate::base::error::{Error, ErrorCause, Result};
use crate::base::id::{RomId, RomKind};
use crate::base::stream_id::StreamId;
use crate::base::text::as_string;

/// The start of an id, up to and including a slash, such as `material://docs/2026/`. It names the ROMs whose ids begin
/// with it, as a folder names its files. It also parses from the start of a path.
///
/// A prefix may end at the kind (`material://`), at the namespace (`dsl://agent/`), or at any slash in a material's
/// name.
///
/// ```
/// let prefix: romdb::RomPrefix = "material://docs/2026/".parse()?;
/// let id = prefix.join("a/b.txt")?;
/// assert_eq!(id.as_str(), "material://docs/2026/a/b.txt");
/// assert_eq!(prefix.strip(&id), Some("a/b.txt"));
/// assert!(prefix.join("../b.txt").is_err());
/// # Ok::<(), romdb::Error>(())
/// ```
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RomPrefix {
    text: String,
    kind: RomKind,
}

impl RomPrefix {
    /// What the ROMs under the prefix hold.
    pub fn kind(&self) -> RomKind {
        self.kind
    }

    /// The namespace, unless the prefix ends at the kind.
    pub fn namespace(&self) -> Option<&str> {
        let (_, rest) = self.text.split_once("://")?;
        rest.split_once('/').map(|(namespace, _)| namespace)
    }

    /// The prefix as text, which [`Reader::list`](crate::Reader::list) takes.
    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// The id that is this prefix followed by `path`, which has `/` between its segments.
    ///
    /// # Errors
    /// Those of [`RomId::new`], and *invalid* if the id would not keep `path` exactly. That happens directly under a
    /// namespace, where a name loses the white space and backslashes around it.
    pub fn join(&self, path: &str) -> Result<RomId> {
        let id: RomId = [&self.text, path].concat().parse().map_err(|error: Error| error.with_help("rename it"))?;
        if self.strip(&id) == Some(path) {
            return Ok(id);
        }
        Err(Error::invalid(format!("the name `{path:.80}` cannot be kept under {self}, where it would mean {id}"))
            .with_help("rename it, or use a prefix with one more segment"))
    }

    /// What follows the prefix in `id`, or `None` if `id` does not begin with the prefix.
    ///
    /// A listing gives materials in the byte order of these paths. Other kinds are listed as if each name had its
    /// file's extension.
    pub fn strip<'a>(&self, id: &'a RomId) -> Option<&'a str> {
        id.as_str().strip_prefix(&self.text)
    }

    /// Where the file of `id` is in a folder that stands for the prefix. Only a material's file has no extension added.
    pub(crate) fn file_path(&self, id: &RomId) -> Option<String> {
        Some([self.strip(id)?, id.kind().extension()].concat())
    }

    /// Checks that a folder's files can be [saved](crate::Archive::save_folder) under the prefix.
    ///
    /// # Errors
    /// *Invalid* unless the prefix is of materials and has a namespace.
    pub fn check_for_files(&self) -> Result<()> {
        if self.kind == RomKind::Material && self.namespace().is_some() {
            return Ok(());
        }
        Err(Error::invalid(format!("a folder cannot be saved under {self}"))
            .with_help("files are materials, so use a prefix such as material://NAMESPACE/"))
    }
}

impl FromStr for RomPrefix {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        if text.starts_with(StreamId::PREFIX) {
            let message = format!("`{text:.80}` names streams, and not ROMs");
            return Err(Error::invalid(message).with_cause(ErrorCause::StreamGivenAsRom));
        }
        let malformed = || {
            Error::invalid(format!("`{text:.80}` is not a prefix"))
                .with_help("a prefix is the start of an id and ends in a slash, as material://NAMESPACE/FOLDER/ does")
        };
        let parts = text.strip_prefix("rom/").map_or_else(|| text.split_once("://"), |path| path.split_once('/'));
        let (scheme, rest) = parts.filter(|_| text.ends_with('/')).ok_or_else(malformed)?;
        let kind = RomKind::from_scheme(scheme).ok_or_else(malformed)?;
        let Some((namespace, folders)) = rest.split_once('/') else {
            return Ok(Self { text: format!("{scheme}://"), kind });
        };
        if kind != RomKind::Material && !folders.is_empty() {
            return Err(malformed().with_help("only a material's name may have several segments"));
        }
        // A prefix is valid if a name can follow it and be kept exactly.
        let name = format!("{folders}x");
        let id = RomId::new(kind, namespace, &name).map_err(|error| error.with_context(format_args!("{text:.80}")))?;
        if id.name() != name {
            return Err(malformed().with_help("no segment may be empty, blank or `.`"));
        }
        Ok(Self { text: format!("{scheme}://{}/{folders}", id.namespace()), kind })
    }
}

impl fmt::Display for RomPrefix {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.text)
    }
}

impl AsRef<str> for RomPrefix {
    fn as_ref(&self) -> &str {
        self.as_str()
    }
}

as_string!(RomPrefix);
