//! Chat exports: recognising a file's format, and reading it one conversation at a time.

mod account;
mod blocks;
#[rustfmt::skip]
mod bookkeeping;
mod branches;
mod chatgpt;
mod citations;
mod claude_ai;
mod claude_code;
mod codex;
mod conversation;
mod copies;
mod file;
mod formats;
mod gemini;
mod google_parts;
mod json;
mod layout;
mod librechat;
mod object;
mod openai;
mod related;
mod responses;
mod roles;
mod scraper;
mod session;
mod sharegpt;
mod stream;
mod times;
mod transcript;
mod writer;
mod written;

pub(crate) use conversation::Conversation;
pub(crate) use file::read;
pub(crate) use formats::Format;
pub(crate) use related::{NoRelatedFiles, RelatedFile, RelatedFiles};

use self::json::Json;
use self::object::Object;
use crate::base::error::{Error, ErrorCause, Result};

/// What reading a file turns up, in the file's order.
#[expect(clippy::large_enum_variant, reason = "nearly every one is a conversation, and is passed on at once")]
pub(crate) enum Found {
    /// `label` tells it from the others in its file, and is `None` if it is the whole file.
    Conversation { label: Option<String>, format: Format, read: Result<Conversation> },
    /// The last line, which has this number, was cut off in mid-write and is left out.
    InterruptedLine(usize),
    /// A part of the file, such as `line 3`, cannot be read. The rest is not affected.
    Damaged { part: String, error: Error },
    /// The file has these keys outside its conversations, so that no history can hold their markers.
    NotShown { keys: Vec<String> },
    /// The file is an earlier part of a conversation that the import reads from the file `by`.
    Superseded { by: std::path::PathBuf },
}

pub(crate) fn unknown_format(cause: impl std::fmt::Display) -> Error {
    let known = "ChatGPT, Claude.ai, OpenAI-style messages and items, ShareGPT, Claude Code, Codex, Gemini CLI, \
                 LibreChat, AIKernel's scraper";
    Error::invalid(format!("not in a known format ({known}): {cause}")).with_cause(ErrorCause::UnknownFormat)
}

/// A hash that stands in for an id or a text, to save memory.
type Fingerprint = u128;

fn fingerprint(text: &str) -> Fingerprint {
    xxhash_rust::xxh3::xxh3_128(text.as_bytes())
}

/// The list of messages that a conversation must have under `key`.
fn message_list<'a>(conversation: &Object<'a>, key: &str) -> Result<Json<'a>> {
    let list = conversation.list(key).ok_or_else(|| Error::invalid(format!("it has no list of `{key}`")))?;
    if list.items().any(Json::is_object) || list.items().all(Json::is_null) {
        return Ok(list);
    }
    Err(Error::invalid(format!("an item of its `{key}` is not an object")))
}
