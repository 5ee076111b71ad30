//! Chat histories in AIKernel's HistoryROM Markdown, and the rules that tell which histories are one conversation.
//!
//! A *history* is YAML *front matter* followed by a *body* of *turns*, one for each message. The front matter embeds
//! the *ROM hash*, which covers most of the front matter and the body. A history with that hash is called *signed*,
//! although no key is involved. A [`History`] always matches its ROM hash, and romdb writes the same bytes and computes
//! the same hash as AIKernel.
//!
//! A conversation can be saved many times as it grows. Each of its histories is a *version*, and `conversation` has the
//! rules for recognising versions. Erasing a conversation leaves *bars* in the ledger, which keep its versions from
//! being saved again. Bars and the names of imported histories are stored hashes, so what they hash can never change.

mod agents;
mod bar;
mod body;
mod canonical;
mod conversation;
mod document;
mod front_matter;
mod identity;
mod names;
mod options;
mod prefixes;
mod read;
mod records;
mod remains;
mod turn;
mod write;
mod yaml;

pub(crate) use agents::{CLAUDE_CODE, CODEX, codex_parent};
pub(crate) use bar::Bar;
pub(crate) use body::Heading;
pub(crate) use conversation::{Conversation, Mark, Reach};
pub use document::History;
pub(crate) use front_matter::FrontMatter;
pub(crate) use identity::{Identity, PARENT_KEY};
pub(crate) use names::{BEFORE_HASH, imported_name, is_stream_name_by_content, series_of, stream_name_by_content};
pub use options::HistoryOptions;
pub(crate) use prefixes::{PLAIN_KEY, ShortHash, each_beginning, plain_messages};
pub(crate) use remains::Remains;
pub use turn::Turn;
pub(crate) use turn::{EachTurn, TurnText, with_lf_only, without_crlf};

use crate::base::error::{Error, Result};
use crate::base::id::{RomId, RomKind};

const SOURCE_KIND: &str = "chat_history";
const RECORDS_ERROR: &str = "CHAT_HISTORY_ROM_ERROR";

fn require_history(id: &RomId) -> Result<()> {
    if id.kind() == RomKind::History { Ok(()) } else { Err(refused(format!("{id} is not a history:// id"))) }
}

/// The error for Markdown or an id that AIKernel would not save.
fn refused(message: impl Into<String>) -> Error {
    RomKind::History.with_aikernel_code(Error::invalid(message))
}

/// The error for records or options that AIKernel would not write as a history.
fn bad_records(message: impl Into<String>) -> Error {
    Error::invalid(message).with_code(RECORDS_ERROR)
}
