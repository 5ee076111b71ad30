//! Chat exports: recognising a file's format, and reading it one conversation at a time.

mod branches;
mod chatgpt;
mod claude_ai;
mod claude_code;
mod codex;
mod conversation;
mod json;
mod layout;
mod message;
mod neighbours;
mod openai;
mod scraper;
mod sharegpt;
mod stream;

use std::io::Read;

pub(crate) use conversation::Conversation;
pub(crate) use neighbours::{Alone, Neighbour, Neighbours};

use self::conversation::Budget;
use self::json::{Json, Object};
use self::layout::{Item, Items};
use self::message::Record;
use self::stream::Stream;
use crate::error::{Error, Result};

/// The code of the error for a file in no known format.
pub(crate) const UNKNOWN_FORMAT: &str = "UNKNOWN_FORMAT";
/// How many objects, and how many bytes of them, may come before the first one that shows the format.
const PREAMBLE: (usize, usize) = (10_000, 64 << 20);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Format {
    ChatGpt,
    ClaudeAi,
    OpenAi,
    ShareGpt,
    ClaudeCode,
    Codex,
    Scraper,
}

impl Format {
    /// A history's `source`. Ids are made from it, so it must never change.
    fn name(self) -> &'static str {
        match self {
            Self::ChatGpt => "chatgpt",
            Self::ClaudeAi => "claude-ai",
            Self::OpenAi => "openai-messages",
            Self::ShareGpt => "sharegpt",
            Self::ClaudeCode => "claude-code",
            Self::Codex => "codex",
            Self::Scraper => "aikernel-scraper",
        }
    }
}

/// What reading a file turns up, in the file's order.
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

/// Reads one file. An error is the one that `found` returned, or means that the rest of the file cannot be read.
pub(crate) fn read(reader: impl Read, _: &dyn Neighbours, found: &mut dyn FnMut(Found) -> Result<()>) -> Result<()> {
    let mut stream = Stream::new(reader);
    match stream.peek()? {
        Some(b'[' | b'{') => read_objects(Items::new(stream)?, found),
        Some(b'#' | b'-') => {
            let text = str::from_utf8(stream.rest()?).map_err(|_| unknown_format("it is not valid UTF-8"))?;
            let other =
                "the scraper's Markdown has the line `# Chat History` or `# ROM:ChatHistory`, ended by LF or CRLF";
            let read = scraper::read_markdown(text).ok_or_else(|| unknown_format(other))?;
            found(Found::Conversation { label: None, format: Format::Scraper, read })
        }
        Some(first) => Err(unknown_format(format_args!(
            "it is not JSON, a zip or the scraper's Markdown, as it begins with `{}`",
            [first].escape_ascii()
        ))),
        None => Err(unknown_format("it is empty")),
    }
}

pub(crate) fn unknown_format(cause: impl std::fmt::Display) -> Error {
    let known = "ChatGPT, Claude.ai, OpenAI-style messages, ShareGPT, Claude Code, Codex, AIKernel's scraper";
    Error::invalid(format!("not in a known format ({known}): {cause}"))
        .with_code(UNKNOWN_FORMAT)
        .with_help("`import` also takes a folder that holds `rom/`, and another archive")
}

fn broken_json(fault: Error) -> Error {
    unknown_format("it does not parse").with_source(fault)
}

/// Whether a file's format is unknown because it is JSON that does not parse.
pub(crate) fn is_broken_json(error: &Error) -> bool {
    error.code() == UNKNOWN_FORMAT && std::error::Error::source(error).is_some()
}

/// A conversation that is a whole file of objects.
trait Session {
    fn add(&mut self, object: &Object<'_>) -> Result<()>;
    fn finish(self: Box<Self>) -> Result<Conversation>;
}

/// A file in which each object is one message.
struct Messages {
    read: fn(&Object<'_>) -> Result<Vec<Record>>,
    records: Vec<Record>,
    budget: Budget,
}

impl Session for Messages {
    fn add(&mut self, object: &Object<'_>) -> Result<()> {
        let records = (self.read)(object)?;
        self.budget.spend(&records)?;
        self.records.extend(records);
        Ok(())
    }

    fn finish(self: Box<Self>) -> Result<Conversation> {
        Ok(Conversation { records: self.records, ..Conversation::default() })
    }
}

/// How a file's objects make conversations.
enum Grouping {
    OneEach(fn(&Object<'_>) -> Result<Conversation>),
    AllInOne(Box<dyn Session>),
}

fn recognise(object: &Object<'_>, after_header: bool) -> Option<(Format, Grouping)> {
    let has = |key| object.get(key).is_some();
    let messages =
        |read| Grouping::AllInOne(Box::new(Messages { read, records: Vec::new(), budget: Budget::default() }));
    Some(if has("mapping") {
        (Format::ChatGpt, Grouping::OneEach(chatgpt::read))
    } else if has("chat_messages") {
        (Format::ClaudeAi, Grouping::OneEach(claude_ai::read))
    } else if object.list("messages").is_some() {
        (Format::OpenAi, Grouping::OneEach(openai::read))
    } else if object
        .list("conversations")
        .is_some_and(|turns| turns.first().is_none_or(|turn| turn.members().has_key("from")))
    {
        (Format::ShareGpt, Grouping::OneEach(sharegpt::read))
    } else if claude_code::recognises(object) {
        (Format::ClaudeCode, Grouping::AllInOne(Box::<claude_code::ClaudeCode>::default()))
    } else if (has("type") && has("payload")) || (after_header && (has("type") || has("record_type"))) {
        (Format::Codex, Grouping::AllInOne(Box::<codex::Codex>::default()))
    } else if has("role") {
        (Format::OpenAi, messages(openai::read_message))
    } else if has("Role") {
        (Format::Scraper, messages(scraper::read_message))
    } else {
        return None;
    })
}

fn read_objects(mut items: Items<impl Read>, found: &mut dyn FnMut(Found) -> Result<()>) -> Result<()> {
    let mut held = Vec::new();
    let Some((format, grouping)) = find_format(&mut items, &mut held)? else { return Ok(()) };
    let mut each = |visit: &mut dyn FnMut(Item<'_>) -> Result<()>| {
        std::mem::take(&mut held).into_iter().try_for_each(|(bytes, line)| visit(Item { bytes: &bytes, line }))?;
        while let Some(item) = items.next()? {
            visit(item)?;
        }
        Ok(())
    };
    match grouping {
        Grouping::OneEach(read) => {
            let mut number = 0;
            each(&mut |item| {
                number += 1;
                let object = item.object();
                let label = Some(label(number, object.as_ref().ok()));
                found(Found::Conversation { label, format, read: object.and_then(|object| read(&object)) })
            })?;
        }
        Grouping::AllInOne(mut session) => {
            let added = each(&mut |item| {
                session.add(&item.object()?).map_err(|error| error.with_context(format_args!("line {}", item.line)))
            });
            found(Found::Conversation { label: None, format, read: added.and_then(|()| session.finish()) })?;
        }
    }
    items.interrupted_line.map_or(Ok(()), |line| found(Found::InterruptedLine(line)))
}

/// Reads objects into `held`, each with its line, until one shows the format. `None` for an empty list.
fn find_format(items: &mut Items<impl Read>, held: &mut Vec<(Vec<u8>, usize)>) -> Result<Option<(Format, Grouping)>> {
    let (mut after_header, mut held_bytes, mut fault) = (false, 0, None);
    while held.len() < PREAMBLE.0 && held_bytes < PREAMBLE.1 {
        let item = match items.next() {
            Ok(Some(item)) => item,
            Ok(None) => break,
            Err(error) if error.kind() == crate::ErrorKind::Invalid => return Err(broken_json(error)),
            Err(error) => return Err(error),
        };
        held.push((item.bytes.to_vec(), item.line));
        held_bytes += item.bytes.len();
        match item.object() {
            Ok(object) => {
                if let Some(known) = recognise(&object, after_header) {
                    return Ok(Some(known));
                }
                after_header |= held.len() == 1 && codex::is_header(&object);
            }
            Err(error) => fault = fault.or(Some(error)),
        }
    }
    let only_line = items.interrupted_line.filter(|_| held.is_empty());
    let only_line = only_line.map(|line| Error::invalid(format!("line {line} goes on after its first object")));
    match items.document_fault.take().or(fault).or(only_line) {
        Some(fault) => Err(broken_json(fault)),
        None if held.is_empty() => Ok(None),
        None => Err(unknown_format("its JSON holds no messages")),
    }
}

/// Such as `conversation 3 (id "Title")`.
fn label(number: usize, conversation: Option<&Object<'_>>) -> String {
    let name =
        |keys: &[&str]| keys.iter().find_map(|key| conversation?.get(key)?.name()).filter(|name| !name.is_empty());
    match (name(&["conversation_id", "id", "uuid"]), name(&["title", "name"])) {
        (Some(id), Some(title)) => format!("conversation {number} ({id:.80} \"{title:.80}\")"),
        (Some(name), None) | (None, Some(name)) => format!("conversation {number} ({name:.80})"),
        (None, None) => format!("conversation {number}"),
    }
}

/// The messages that a conversation must list under `key`.
fn objects<'a>(conversation: &Object<'a>, key: &str) -> Result<Vec<Object<'a>>> {
    let list = conversation.list(key).ok_or_else(|| Error::invalid(format!("it has no list of `{key}`")))?;
    let objects = list.into_iter().filter(|item| !item.is_null()).map(Json::object).collect::<Option<_>>();
    objects.ok_or_else(|| Error::invalid(format!("an item of its `{key}` is not an object")))
}
