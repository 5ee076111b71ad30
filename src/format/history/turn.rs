//! One message of a history.

use std::borrow::Cow;

use crate::base::error::Result;
use crate::base::time::Timestamp;

/// One message of a chat history: AIKernel's chat record. It serialises as `{role, content, timestamp}`.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
#[doc(alias = "record")]
pub struct Turn {
    role: String,
    content: String,
    timestamp: Timestamp,
}

impl Turn {
    /// Makes a turn as a history keeps it: both texts are trimmed, and the content's CRLFs and CRs become LFs.
    pub fn new(role: impl Into<String>, content: impl Into<String>, timestamp: Timestamp) -> Self {
        let mut content = content.into();
        if let Cow::Owned(changed) = with_lf_only(&content) {
            content = changed;
        }
        Self { role: trimmed(role.into()), content: trimmed(content), timestamp }
    }

    /// Who spoke, such as `user` or `assistant`.
    pub fn role(&self) -> &str {
        &self.role
    }

    /// What was said. It may be empty.
    pub fn content(&self) -> &str {
        &self.content
    }

    /// When it was said.
    pub fn timestamp(&self) -> Timestamp {
        self.timestamp
    }

    pub(crate) fn text(&self) -> TurnText<'_> {
        TurnText { role: &self.role, content: &self.content, timestamp: self.timestamp }
    }
}

/// A turn whose role and content are borrowed, usually from a history's text.
#[derive(Clone, Copy)]
pub(crate) struct TurnText<'a> {
    pub(crate) role: &'a str,
    pub(crate) content: &'a str,
    pub(crate) timestamp: Timestamp,
}

impl TurnText<'_> {
    /// The turn without the white space that a history does not keep.
    pub(crate) fn trimmed(self) -> Self {
        Self { role: self.role.trim(), content: self.content.trim(), ..self }
    }
}

/// A function that gives each turn of a conversation to a visitor. It can be called again for another pass, so the
/// turns need not all be in memory.
pub(crate) type EachTurn<'a> = &'a dyn Fn(&mut dyn FnMut(TurnText<'_>)) -> Result<()>;

fn trimmed(mut text: String) -> String {
    text.truncate(text.trim_end().len());
    text.drain(..text.len() - text.trim_start().len());
    text
}

/// Turns each CRLF into LF.
pub(crate) fn without_crlf(text: &str) -> Cow<'_, str> {
    if has_cr(text) { text.replace("\r\n", "\n").into() } else { text.into() }
}

/// Turns each CRLF, and then each CR, into LF.
pub(crate) fn with_lf_only(text: &str) -> Cow<'_, str> {
    if has_cr(text) { text.replace("\r\n", "\n").replace('\r', "\n").into() } else { text.into() }
}

fn has_cr(text: &str) -> bool {
    memchr::memchr(b'\r', text.as_bytes()).is_some()
}
