//! One message of a history.

use std::borrow::Cow;

use crate::time::Timestamp;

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
}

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
