//! Reading chat exports: recognising a file's format, and turning the file into conversations, one at a time.
//!
//! # How a file is read
//!
//! [`stream`] and [`layout`] cut a file into JSON objects. [`formats`] recognises the format from an object, and
//! [`mod@file`] passes the objects to that format's *reader*, such as [`chatgpt`] or [`codex`]. A reader takes what it
//! knows from each [`Object`], and gives it to a [`Writer`](writer::Writer). The writer builds the
//! [`Transcript`](transcript::Transcript) of a [`Conversation`].
//!
//! # Terms
//!
//! - A *record* is a role, a content and a time. Each becomes one turn of the history.
//! - A *piece* is one text, file or tool call within a record.
//! - Something in the source is *shown* if the history has it.
//! - A *marker*, such as `[not shown: todos]`, stands in for something that is not shown.
//! - *Bookkeeping* is what needs no marker, because nobody said it: ids, clocks, counters and settings.
//! - The *plain form* of a conversation is what romdb 0.1 stored of it. An *extra* is anything that this version adds.
//! - A *session* is a file whose objects together make one conversation.
//!
//! # Invariants
//!
//! - Nothing is lost in silence. Each line, block and key is shown, is counted, or is bookkeeping. See [`account`].
//! - The same source always gives the same bytes, because a history's name ends in their hash.
//! - The plain form of a given source never changes, because archives hold erasures that were made from it.
//! - No input causes a panic or unbounded recursion.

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
mod recording;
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
use super::original::{Shape, Spool};
use crate::base::error::{Error, ErrorCause, Result};

/// One result of reading a file. Results come in the file's order.
pub(crate) enum Found {
    /// The bytes, as they are in the file, from which the conversations up to the next source were read.
    Source(Spool, Shape),
    /// A conversation, or the reason why it cannot be read. `label` tells it from the others in its file, and is `None`
    /// if the conversation is the whole file.
    Conversation { label: Option<String>, format: Format, read: Result<Conversation> },
    /// The last line, which has this number, was cut off in mid-write and is left out.
    InterruptedLine(usize),
    /// A part of the file, such as `line 3`, cannot be read. The rest is not affected.
    Damaged { part: String, error: Error },
    /// The file has these keys outside all of its conversations. No history can hold their markers, so they are
    /// reported.
    NotShown { keys: Vec<String> },
    /// The file is an earlier part of a conversation that the import reads from the file `by`. `thread` has its
    /// ids, and no message.
    Superseded { by: std::path::PathBuf, thread: Conversation },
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
