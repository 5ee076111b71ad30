//! The formats, and how an object of a file shows which one it is in.

use super::account::Account;
use super::conversation::Conversation;
use super::json::Json;
use super::object::Object;
use super::session::{Messages, Session};
use super::writer::Writer;
use super::{
    RelatedFiles, bookkeeping, chatgpt, claude_ai, claude_code, codex, gemini, librechat, openai, responses, scraper,
    sharegpt,
};
use crate::base::error::Result;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Format {
    ChatGpt,
    ClaudeAi,
    OpenAi,
    ShareGpt,
    ClaudeCode,
    Codex,
    Gemini,
    LibreChat,
    Scraper,
}

impl Format {
    /// The `source` in a history's front matter. Histories' ids depend on it, so it must never change.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::ChatGpt => "chatgpt",
            Self::ClaudeAi => "claude-ai",
            Self::OpenAi => "openai-messages",
            Self::ShareGpt => "sharegpt",
            Self::ClaudeCode => crate::format::history::CLAUDE_CODE,
            Self::Codex => crate::format::history::CODEX,
            Self::Gemini => "gemini-cli",
            Self::LibreChat => "librechat",
            Self::Scraper => "aikernel-scraper",
        }
    }

    pub(super) fn bookkeeping(self) -> &'static [&'static str] {
        match self {
            Self::ChatGpt => bookkeeping::CHATGPT,
            Self::ClaudeAi => bookkeeping::CLAUDE_AI,
            Self::OpenAi => bookkeeping::OPENAI,
            Self::ShareGpt => bookkeeping::SHAREGPT,
            Self::ClaudeCode => bookkeeping::CLAUDE_CODE,
            Self::Codex => bookkeeping::CODEX,
            Self::Gemini => bookkeeping::GEMINI,
            Self::LibreChat => bookkeeping::LIBRECHAT,
            Self::Scraper => &[],
        }
    }
}

/// How a file's objects make conversations.
#[derive(Clone, Copy)]
pub(super) enum Grouping {
    /// Each object is a conversation, which this function reads.
    OneEach(fn(&Object<'_>, &Account) -> Result<Conversation>),
    /// The objects are the lines of one conversation.
    AllInOne,
}

/// The format that an object shows, if any. `after_header` is whether the file's first line is the header of an older
/// Codex rollout.
pub(super) fn recognise(object: &Object<'_>, after_header: bool) -> Option<(Format, Grouping)> {
    let has = |key| object.peek(key).is_some();
    let has_list = |key| object.peek(key).is_some_and(Json::is_list);
    Some(if has("mapping") {
        (Format::ChatGpt, Grouping::OneEach(chatgpt::read))
    } else if has("chat_messages") {
        (Format::ClaudeAi, Grouping::OneEach(claude_ai::read))
    } else if librechat::recognises(object) {
        (Format::LibreChat, Grouping::OneEach(librechat::read))
    } else if gemini::recognises(object) {
        (Format::Gemini, Grouping::AllInOne)
    } else if has_list("messages") {
        (Format::OpenAi, Grouping::OneEach(openai::read))
    } else if has_list("conversations") && object.peek_first("conversations").is_none_or(|turn| turn.has_key("from")) {
        (Format::ShareGpt, Grouping::OneEach(sharegpt::read))
    } else if claude_code::recognises(object) {
        (Format::ClaudeCode, Grouping::AllInOne)
    } else if (has("type") && (has("payload") || after_header)) || object.peek_text("record_type") == "state" {
        (Format::Codex, Grouping::AllInOne)
    } else if has("role") || responses::is_item(object) {
        (Format::OpenAi, Grouping::AllInOne)
    } else if openai::lists_messages(object) {
        (Format::OpenAi, Grouping::OneEach(openai::read))
    } else if has("Role") {
        (Format::Scraper, Grouping::AllInOne)
    } else {
        return None;
    })
}

/// The reader of a file that is one conversation.
pub(super) fn start_session<'a>(
    format: Format,
    account: &'a Account,
    related: &'a dyn RelatedFiles,
) -> Box<dyn Session<'a> + 'a> {
    match format {
        Format::ClaudeCode => Box::new(claude_code::ClaudeCode::new(account, related)),
        Format::Codex => Box::new(codex::Codex::new(account, related)),
        Format::Gemini => Box::new(gemini::Gemini::new(account, related)),
        Format::Scraper => Box::new(Messages { format, read: scraper::read_message, out: Writer::new(account) }),
        _ => Box::new(Messages { format, read: openai::read_message, out: Writer::new(account) }),
    }
}
