//! The one error type.
//!
//! An error's *kind* is the sort of failure, and its *cause* is the particular reason. Code matches on those, and never
//! on a message. Advice names no command or flag, because it must suit any host.

mod cause;

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

pub use cause::ErrorCause;

/// A result whose error is romdb's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What kind of thing went wrong, and so what a caller can do about it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ErrorKind {
    /// The input breaks a rule. Nothing was stored.
    Invalid,
    /// The input contradicts what is already stored.
    Conflict,
    /// Nothing has that name.
    NotFound,
    /// The name is known, but its content was erased.
    Erased,
    /// Bytes do not match the hash or signature that covers them.
    Corrupt,
    /// A key is missing, unknown, revoked or lacks the role.
    Untrusted,
    /// Two histories that should be one differ: a replay and its record, or two copies of an archive.
    Diverged,
    /// Another process holds a lock. Trying again may succeed.
    Busy,
    /// The input is past a stated limit.
    Limit,
    /// A later version of romdb wrote the data.
    UnsupportedVersion,
    /// The operating system or a remote store reported a failure, or the operation was [stopped](ErrorCause::Stopped).
    Io,
    /// romdb has a bug. It says nothing about the input or the archive.
    Internal,
}

impl ErrorKind {
    /// The kind's stable name, such as `not_found`.
    pub fn as_str(self) -> &'static str {
        self.names().0
    }

    fn names(self) -> (&'static str, &'static str) {
        match self {
            Self::Invalid => ("invalid", "INVALID"),
            Self::Conflict => ("conflict", "CONFLICT"),
            Self::NotFound => ("not_found", "NOT_FOUND"),
            Self::Erased => ("erased", "ERASED"),
            Self::Corrupt => ("corrupt", "CORRUPT"),
            Self::Untrusted => ("untrusted", "UNTRUSTED"),
            Self::Diverged => ("diverged", "DIVERGED"),
            Self::Busy => ("busy", "BUSY"),
            Self::Limit => ("limit", "LIMIT_EXCEEDED"),
            Self::UnsupportedVersion => ("unsupported_version", "UNSUPPORTED_VERSION"),
            Self::Io => ("io", "IO_ERROR"),
            Self::Internal => ("internal", "INTERNAL_ERROR"),
        }
    }
}

impl fmt::Display for ErrorKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

/// A place in a text that an error or a warning is about.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
#[non_exhaustive]
pub struct Location {
    /// The line, from 1.
    pub line: usize,
    /// The character in the line, from 1.
    pub column: usize,
    /// The JSON path, such as `$.steps[2].name`, where the text is JSON.
    pub path: Option<String>,
}

impl Location {
    /// The place of the byte at `offset`.
    pub(crate) fn at(text: &str, offset: usize, path: Option<String>) -> Self {
        let before = &text[..text.floor_char_boundary(offset)];
        let line_start = before.rfind('\n').map_or(0, |at| at + 1);
        let line = memchr::memchr_iter(b'\n', before.as_bytes()).count() + 1;
        Self { line, column: before[line_start..].chars().count() + 1, path }
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "line {}, column {}", self.line, self.column)?;
        match &self.path {
            Some(path) => write!(f, " ({path})"),
            None => Ok(()),
        }
    }
}

/// Any failure in romdb.
///
/// Match on [`kind`](Self::kind), [`known_cause`](Self::known_cause) or [`code`](Self::code), which are stable. The
/// message is for people and may change. It can quote stored text, so escape it before it reaches a terminal.
///
/// ```
/// let error = romdb::Plan::parse(r#"{"type": "Pipline"}"#).unwrap_err();
/// assert_eq!((error.kind(), error.code()), (romdb::ErrorKind::Invalid, "INVALID_DSL"));
/// assert_eq!(error.location().map(|place| place.line), Some(1));
/// # Ok::<(), romdb::Error>(())
/// ```
#[derive(Clone)]
pub struct Error(Box<Details>);

#[derive(Clone, Debug)]
struct Details {
    kind: ErrorKind,
    code: Cow<'static, str>,
    message: String,
    cause: Option<ErrorCause>,
    /// Takes the place of the general advice for the cause.
    help: Option<String>,
    location: Option<Location>,
    source: Option<Arc<dyn std::error::Error + Send + Sync>>,
}

macro_rules! constructors {
    ($($name:ident => $kind:ident),*) => {$(
        pub(crate) fn $name(message: impl Into<String>) -> Self {
            Self::new(ErrorKind::$kind, message)
        }
    )*};
}

impl Error {
    /// Makes an error, for a host's own [`Signer`](crate::Signer) or callback to return.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        let code = kind.names().1.into();
        Self(Box::new(Details {
            kind,
            code,
            message: message.into(),
            cause: None,
            help: None,
            location: None,
            source: None,
        }))
    }

    constructors!(
        invalid => Invalid, conflict => Conflict, not_found => NotFound, erased => Erased, corrupt => Corrupt,
        untrusted => Untrusted, diverged => Diverged, busy => Busy, limit => Limit, unsupported => UnsupportedVersion
    );

    /// An I/O failure while doing `what`, such as "cannot read plan.json". A missing file is *not found*.
    pub fn io(what: impl Into<String>, source: std::io::Error) -> Self {
        let error = match source.kind() {
            std::io::ErrorKind::NotFound => Self::not_found(what).with_cause(ErrorCause::FileNotFound),
            _ => Self::new(ErrorKind::Io, what),
        };
        error.with_source(source)
    }

    /// A bug in romdb: something happened that the code rules out, whatever the input or the stored bytes.
    pub(crate) fn internal(what: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Internal, format!("romdb has a bug: {what}"))
            .with_help("please report it, with this message and what you were doing")
    }

    /// Sets the [cause](Self::known_cause), and the code that goes with it.
    #[must_use]
    pub fn with_cause(mut self, cause: ErrorCause) -> Self {
        if let Some(code) = cause.code() {
            self.0.code = code.into();
        }
        self.0.cause = Some(cause);
        self
    }

    /// Takes over the cause and the advice of `original`, which this error restates.
    pub(crate) fn restating(mut self, original: &Self) -> Self {
        self.0.cause.clone_from(&original.0.cause);
        self.0.help.clone_from(&original.0.help);
        self
    }

    /// Whether the failure says nothing about the data that was being read: an I/O error, a missing file, a held lock,
    /// an inherited handle or a bug.
    pub(crate) fn is_incidental(&self) -> bool {
        matches!(self.kind(), ErrorKind::Io | ErrorKind::Busy | ErrorKind::Internal)
            || matches!(self.known_cause(), Some(ErrorCause::FileNotFound | ErrorCause::InheritedHandle))
    }

    pub(crate) fn has_cause(&self, cause: &ErrorCause) -> bool {
        self.known_cause() == Some(cause)
    }

    /// Adds advice on what to do next.
    #[must_use]
    pub fn with_help(mut self, help: impl Into<String>) -> Self {
        self.0.help = Some(help.into());
        self
    }

    /// Replaces romdb's general advice for the [cause](Self::known_cause) with the host's own wording. Advice that was
    /// given through [`with_help`](Self::with_help) is more particular, so it stays.
    #[must_use]
    pub fn with_default_help(mut self, help: impl Into<String>) -> Self {
        self.0.help.get_or_insert_with(|| help.into());
        self
    }

    /// Adds the underlying error.
    #[must_use]
    pub fn with_source(mut self, source: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Self {
        self.0.source = Some(source.into().into());
        self
    }

    /// Puts `context` and a colon before the message.
    #[must_use]
    pub fn with_context(mut self, context: impl fmt::Display) -> Self {
        self.0.message = format!("{context}: {}", self.0.message);
        self
    }

    /// Replaces the kind's own code.
    #[must_use]
    pub fn with_code(mut self, code: impl Into<Cow<'static, str>>) -> Self {
        self.0.code = code.into();
        self
    }

    pub(crate) fn with_location(mut self, location: Location) -> Self {
        self.0.location = Some(location);
        self
    }

    /// The kind of failure.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The particular reason for the failure, where romdb knows one.
    pub fn known_cause(&self) -> Option<&ErrorCause> {
        self.0.cause.as_ref()
    }

    /// A stable code such as `INVALID_DSL`: AIKernel's where it has one.
    pub fn code(&self) -> &str {
        &self.0.code
    }

    /// What went wrong, without the location or the causes.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// What to do next, where romdb can tell.
    pub fn help(&self) -> Option<&str> {
        self.0.help.as_deref().or_else(|| self.known_cause()?.help())
    }

    /// Where in the input the fault is.
    pub fn location(&self) -> Option<&Location> {
        self.0.location.as_ref()
    }
}

/// The message and the location. The alternate form, `{:#}`, adds the chain of causes.
impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)?;
        if let Some(location) = &self.0.location {
            write!(f, " at {location}")?;
        }
        if f.alternate() {
            std::iter::successors(std::error::Error::source(self), |cause| cause.source())
                .try_for_each(|cause| write!(f, ": {cause}"))?;
        }
        Ok(())
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{self:#} ({}, {})", self.0.kind, self.0.code)
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.0.source.as_deref().map(|source| source as _)
    }
}

/// What was read, or `None` if the data itself is the obstacle: it is absent, erased, damaged or signed by a stolen key.
/// An [incidental](Error::is_incidental) error stays one.
pub(crate) fn if_readable<T>(read: Result<T>) -> Result<Option<T>> {
    match read {
        Err(error) if error.is_incidental() => Err(error),
        read => Ok(read.ok()),
    }
}

/// The text that a caught panic was raised with.
pub(crate) fn panic_message(panic: &(dyn std::any::Any + Send)) -> &str {
    let formatted = panic.downcast_ref::<String>().map(String::as_str);
    formatted.or_else(|| panic.downcast_ref::<&str>().copied()).unwrap_or("a panic with no message")
}
