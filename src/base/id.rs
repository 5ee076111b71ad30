//! The names of ROMs and runs.

use std::fmt;
use std::str::FromStr;

use crate::base::digest::Digest;
use crate::base::error::{Error, ErrorCause, Result};
use crate::base::limits;
use crate::base::stream_id::StreamId;
use crate::base::text::as_string;

/// What a ROM holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum RomKind {
    /// A plan in the JSON DSL: `dsl://NS/NAME`.
    Plan,
    /// A replay dump: `dump://NS/NAME`.
    Dump,
    /// A chat history: `history://NS/NAME`.
    History,
    /// Any bytes: `material://NS/NAME`. The name may be a path, such as `2026/a/b.txt`.
    Material,
}

impl RomKind {
    /// Every kind, in the order of their paths.
    pub(crate) const ALL: &[Self] = &[Self::Plan, Self::Dump, Self::History, Self::Material];

    /// What comes before `://` in an id, and after `rom/` in a path.
    pub fn scheme(self) -> &'static str {
        match self {
            Self::Plan => "dsl",
            Self::Dump => "dump",
            Self::History => "history",
            Self::Material => "material",
        }
    }

    /// The most bytes that a ROM of this kind may hold.
    pub fn max_bytes(self) -> usize {
        match self {
            Self::Plan => limits::PLAN_BYTES,
            Self::Dump => limits::DUMP_BYTES,
            _ => limits::ROM_BYTES,
        }
    }

    pub(crate) fn from_scheme(scheme: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|kind| kind.scheme() == scheme)
    }

    pub(crate) fn extension(self) -> &'static str {
        match self {
            Self::Plan => ".json",
            Self::Dump | Self::History => ".md",
            Self::Material => "",
        }
    }

    /// Gives `error` the code that AIKernel uses for this kind of ROM, if AIKernel has one.
    ///
    /// The code applies to a bad name, a wrong expected hash and a conflict.
    pub(crate) fn with_aikernel_code(self, error: Error) -> Error {
        match self {
            Self::Plan => error.with_code("DSL_ROM_ERROR"),
            Self::History => error.with_code("HISTORY_ROM_ERROR"),
            Self::Dump | Self::Material => error,
        }
    }
}

impl fmt::Display for RomKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(if *self == Self::Plan { "plan" } else { self.scheme() })
    }
}

/// A ROM's write-once name, such as `dsl://agent/plan1`. It also parses from its path.
///
/// ```
/// let id: romdb::RomId = "dsl://agent/plan1".parse()?;
/// assert_eq!(id.path(), "rom/dsl/agent/plan1.json");
/// assert_eq!(id.path().parse::<romdb::RomId>()?, id);
///
/// let nested: romdb::RomId = "material://docs/2026/a b.txt".parse()?;
/// assert_eq!((nested.namespace(), nested.name()), ("docs", "2026/a b.txt"));
/// # Ok::<(), romdb::Error>(())
/// ```
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RomId {
    text: String,
    kind: RomKind,
    /// Where in `text` the slash between the namespace and the name is.
    slash: usize,
}

impl RomId {
    /// Makes an id, normalising both parts as AIKernel does.
    ///
    /// Only a material's name may have several segments. Such a name is kept exactly, with its spaces and backslashes.
    ///
    /// # Errors
    /// *Invalid* for a control character, for a segment that is empty, `.` or `..`, and for several segments in any
    /// other part. *Limit* past [`limits::NAME_BYTES`], or for a material's name past [`limits::SEGMENT_CHARS`] or
    /// [`limits::MATERIAL_NAME_BYTES`].
    pub fn new(kind: RomKind, namespace: &str, name: &str) -> Result<Self> {
        let namespace = normalize_part("namespace", namespace).map_err(|error| kind.with_aikernel_code(error))?;
        let name = match kind {
            RomKind::Material => material_name(name)?,
            _ => normalize_part("name", name).map_err(|error| kind.with_aikernel_code(error))?,
        };
        let text = [kind.scheme(), "://", namespace, "/", name].concat();
        Ok(Self { slash: text.len() - name.len() - 1, text, kind })
    }

    /// What the ROM holds.
    pub fn kind(&self) -> RomKind {
        self.kind
    }

    /// The part before the first slash.
    pub fn namespace(&self) -> &str {
        &self.text[self.kind.scheme().len() + 3..self.slash]
    }

    /// The part after the first slash.
    pub fn name(&self) -> &str {
        &self.text[self.slash + 1..]
    }

    /// The id as text.
    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// Fails unless the id is of `kind`.
    pub(crate) fn require_kind(&self, kind: RomKind) -> Result<()> {
        if self.kind == kind {
            return Ok(());
        }
        Err(kind.with_aikernel_code(Error::invalid(format!(
            "{self} is not a {kind}'s id, which begins with {}://",
            kind.scheme()
        ))))
    }

    /// Where AIKernel keeps this ROM, such as `rom/dsl/agent/plan1.json`.
    pub fn path(&self) -> String {
        self.path_pieces().concat()
    }

    /// The [path](Self::path) in pieces, for a caller that has its own buffer.
    pub(crate) fn path_pieces(&self) -> [&str; 4] {
        let scheme = self.kind.scheme();
        ["rom/", scheme, &self.text[scheme.len() + ":/".len()..], self.kind.extension()]
    }
}

/// Checks a namespace, or a name of one segment. As AIKernel does, it drops white space, slashes and `.` segments around
/// the text.
pub(super) fn normalize_part<'a>(what: &str, text: &'a str) -> Result<&'a str> {
    if is_plain(text) {
        return Ok(text);
    }
    let part = only_piece(what, text)?;
    limits::check(format_args!("the {what}"), part.len(), limits::NAME_BYTES)?;
    Ok(part)
}

/// Checks a material's name. A name in which AIKernel finds one piece is normalised as any other name is. A longer name
/// is kept exactly.
pub(super) fn material_name(text: &str) -> Result<&str> {
    // An empty segment is not plain, so a name that passes here has nothing to drop.
    if text.len() <= limits::NAME_BYTES && text.split('/').all(is_plain) {
        return Ok(text);
    }
    let name = if pieces(text).nth(1).is_some() { text } else { only_piece("name", text)? };
    limits::check("the name", name.len(), limits::MATERIAL_NAME_BYTES)?;
    if name.split('/').any(|segment| segment.chars().count() > limits::SEGMENT_CHARS) {
        let limit = limits::SEGMENT_CHARS;
        return Err(Error::limit(format!("a segment of the name is longer than the limit of {limit} characters")));
    }
    let fault = if name.contains(char::is_control) {
        "has a control character"
    } else if name.split('/').any(str::is_empty) {
        "has an empty segment"
    } else if name.split('/').any(|segment| segment == ".") {
        "has the segment `.`"
    } else if pieces(name).any(|piece| piece == "..") {
        // Windows also climbs out of a folder at `\..\`, so no name may have that either.
        "has the segment `..`"
    } else {
        return Ok(name);
    };
    Err(Error::invalid(format!("the name `{text:.80}` {fault}"))
        .with_help("a material's id looks like material://NAMESPACE/NAME or material://NAMESPACE/FOLDER/NAME"))
}

/// Whether `segment` needs no closer look. Nearly every segment is like this, and a verification reads millions.
fn is_plain(segment: &str) -> bool {
    let is_plain = |byte: u8| byte.is_ascii_graphic() & (byte != b'/') & (byte != b'\\');
    !matches!(segment, "" | "." | "..")
        && segment.len() <= limits::NAME_BYTES
        && segment.bytes().fold(true, |all, byte| all & is_plain(byte))
}

/// What AIKernel takes for the segments of `text`: it splits at either slash, trims, and drops what is empty or `.`.
fn pieces(text: &str) -> impl Iterator<Item = &str> {
    text.split(['/', '\\']).map(str::trim).filter(|piece| !matches!(*piece, "" | "."))
}

/// The one [piece](pieces) that `text` must have.
fn only_piece<'a>(what: &str, text: &'a str) -> Result<&'a str> {
    let mut pieces = pieces(text);
    let fault = match (pieces.next(), pieces.next()) {
        (None, _) => "is empty",
        (Some(".."), _) => "is `..`",
        (Some(_), Some(_)) => "has more than one path segment",
        (Some(piece), None) if piece.contains(char::is_control) => "has a control character",
        (Some(piece), None) => return Ok(piece),
    };
    Err(Error::invalid(format!("the {what} `{text:.80}` {fault}")).with_help("an id looks like dsl://NAMESPACE/NAME"))
}

impl FromStr for RomId {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        if text.starts_with(StreamId::PREFIX) {
            let message = format!("`{text:.80}` is a stream's id, and not a ROM's");
            return Err(Error::invalid(message).with_cause(ErrorCause::StreamGivenAsRom));
        }
        let parts = match text.strip_prefix("rom/") {
            Some(path) => path.split_once('/').and_then(|(scheme, rest)| {
                let kind = RomKind::from_scheme(scheme)?;
                Some((kind, rest.strip_suffix(kind.extension())?))
            }),
            None => text
                .split_once(':')
                .and_then(|(scheme, rest)| Some((RomKind::from_scheme(scheme)?, rest.strip_prefix("//")?))),
        };
        let (kind, rest) = parts.ok_or_else(|| {
            Error::invalid(format!("`{text:.80}` is not a ROM id"))
                .with_help("write dsl://, history://, material:// or dump://, and then NAMESPACE/NAME")
        })?;
        let (namespace, name) = rest.split_once('/').unwrap_or((rest, ""));
        Self::new(kind, namespace, name)
    }
}

impl fmt::Display for RomId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.text)
    }
}

impl AsRef<str> for RomId {
    fn as_ref(&self) -> &str {
        self.as_str()
    }
}

as_string!(RomId);

/// A way to ask for a ROM: by its id or path, or by the digest of its bytes.
#[derive(Clone, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum RomRef {
    /// The ROM with this name.
    Id(RomId),
    /// The first ROM saved with these bytes.
    Digest(Digest),
}

impl From<RomId> for RomRef {
    fn from(id: RomId) -> Self {
        Self::Id(id)
    }
}

impl From<&RomId> for RomRef {
    fn from(id: &RomId) -> Self {
        Self::Id(id.clone())
    }
}

impl From<Digest> for RomRef {
    fn from(digest: Digest) -> Self {
        Self::Digest(digest)
    }
}

impl From<&RomRef> for RomRef {
    fn from(rom: &RomRef) -> Self {
        rom.clone()
    }
}

impl FromStr for RomRef {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text.parse() {
            Ok(digest) => Ok(Self::Digest(digest)),
            Err(error) if text.starts_with("sha256:") => Err(error),
            Err(_) => text.parse().map(Self::Id),
        }
    }
}

impl fmt::Display for RomRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Id(id) => id.fmt(f),
            Self::Digest(digest) => digest.fmt(f),
        }
    }
}

as_string!(RomRef);

/// A run's write-once name: a letter or digit, then letters, digits, `.`, `_` and `-`.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RunId(String);

impl RunId {
    /// A new id that sorts by the second in which it was made, such as `20260604-093000-5f3a9c0e21`.
    pub(crate) fn generate() -> Result<Self> {
        let mut time = crate::base::time::Timestamp::now().stamp();
        time.truncate(19);
        let time = time.replace(['-', ':'], "").replace('T', "-");
        Ok(Self(format!("{time}-{}", const_hex::encode(crate::base::random::bytes::<5>()?))))
    }

    /// The id as text.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for RunId {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        limits::check("the run id", text.len(), limits::NAME_BYTES)?;
        let starts_well = text.starts_with(|first: char| first.is_ascii_alphanumeric());
        if starts_well && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte)) {
            return Ok(Self(text.to_owned()));
        }
        Err(Error::invalid(format!("`{text}` is not a run id"))
            .with_help("use a letter or digit, then letters, digits, `.`, `_` and `-`"))
    }
}

impl fmt::Display for RunId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

impl AsRef<str> for RunId {
    fn as_ref(&self) -> &str {
        self.as_str()
    }
}

as_string!(RunId);
