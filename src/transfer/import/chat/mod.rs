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

use std::io::Read;

pub(crate) use conversation::Conversation;
pub(crate) use formats::Format;
pub(crate) use related::{NoRelatedFiles, RelatedFile, RelatedFiles};

use self::account::Account;
use self::formats::{Grouping, recognise, start_session};
use self::json::Json;
use self::layout::{Item, Items};
use self::object::Object;
use self::stream::Stream;
use crate::base::error::{Error, ErrorCause, Result};

/// How many objects, and how many bytes of them, may come before the first one that shows the format.
const PREAMBLE: (usize, usize) = (10_000, 64 << 20);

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

/// Reads one file. An error is the one that `found` returned, or means that the rest of the file cannot be read.
pub(crate) fn read(
    reader: impl Read,
    related: &dyn RelatedFiles,
    found: &mut dyn FnMut(Found) -> Result<()>,
) -> Result<()> {
    let mut stream = Stream::new(reader);
    let first = stream.peek()?;
    refuse_other_encodings(stream.held())?;
    match first {
        Some(b'{') => read_objects(Items::new(stream)?, related, found),
        Some(_) if !is_scrapers(stream.held()) && layout::has_damaged_beginning(&mut stream)? => {
            read_objects(Items::lines(stream), related, found)
        }
        Some(b'[') => read_objects(Items::new(stream)?, related, found),
        Some(b'#' | b'-') => {
            stream.peek()?;
            let text = str::from_utf8(stream.rest()?).map_err(|_| unknown_format("it is not valid UTF-8"))?;
            let other =
                "the scraper's Markdown has the line `# Chat History` or `# ROM:ChatHistory`, ended by LF or CRLF";
            let read = scraper::read_markdown(text).ok_or_else(|| unknown_format(other))?;
            drop(stream);
            found(Found::Conversation { label: None, format: Format::Scraper, read })
        }
        Some(first) => Err(unknown_format(format_args!(
            "it is not JSON, a zip or the scraper's Markdown, as it begins with `{}`",
            [first].escape_ascii()
        ))),
        None => Err(unknown_format("it is empty")),
    }
}

/// Names the cause for the files that would otherwise read as a run of damaged lines.
fn refuse_other_encodings(head: &[u8]) -> Result<()> {
    match head {
        [0x1f, 0x8b, ..] => {
            Err(unknown_format("it is compressed with gzip").with_help("unpack it with `gunzip` first"))
        }
        [b'{' | b'[', 0, 1..=255, 0, ..] | [0, b'{' | b'[', 0, 1..=255, ..] => {
            Err(unknown_format("it is UTF-16 with no byte order mark").with_help("save the file as UTF-8"))
        }
        _ => Ok(()),
    }
}

/// Whether a file begins as the scraper's Markdown does, whose messages may be lines of JSON.
fn is_scrapers(head: &[u8]) -> bool {
    ["---\n", "---\r", "# Chat History", "# ROM:"].iter().any(|start| head.starts_with(start.as_bytes()))
}

pub(crate) fn unknown_format(cause: impl std::fmt::Display) -> Error {
    let known = "ChatGPT, Claude.ai, OpenAI-style messages and items, ShareGPT, Claude Code, Codex, Gemini CLI, \
                 LibreChat, AIKernel's scraper";
    Error::invalid(format!("not in a known format ({known}): {cause}")).with_cause(ErrorCause::UnknownFormat)
}

fn broken_json(fault: Error) -> Error {
    unknown_format("it does not parse").with_cause(ErrorCause::BrokenJson).with_source(fault)
}

/// A hash that stands in for an id or a text, to save memory.
type Fingerprint = u128;

fn fingerprint(text: &str) -> Fingerprint {
    xxhash_rust::xxh3::xxh3_128(text.as_bytes())
}

/// The objects that come before the one that shows the format, each with its line.
type Preamble = Vec<(Vec<u8>, usize)>;

fn read_objects(
    mut items: Items<impl Read>,
    related: &dyn RelatedFiles,
    found: &mut dyn FnMut(Found) -> Result<()>,
) -> Result<()> {
    let mut preamble = Vec::new();
    match find_format(&mut items, &mut preamble)? {
        Some((format, Grouping::OneEach(read))) => read_each(&mut items, preamble, format, read, found)?,
        Some((format, Grouping::AllInOne)) => read_session(&mut items, preamble, format, related, found)?,
        None => return Ok(()),
    }
    if !items.wrapper_keys.is_empty() {
        found(Found::NotShown { keys: std::mem::take(&mut items.wrapper_keys) })?;
    }
    items.interrupted_line.map_or(Ok(()), |line| found(Found::InterruptedLine(line)))
}

/// Reads a file in which each object is a conversation.
fn read_each(
    items: &mut Items<impl Read>,
    preamble: Preamble,
    format: Format,
    read: fn(&Object<'_>, &Account) -> Result<Conversation>,
    found: &mut dyn FnMut(Found) -> Result<()>,
) -> Result<()> {
    let mut number = 0;
    let mut convert = |item: Item<'_>| {
        number += 1;
        let account = Account::new(format.bookkeeping());
        let object = item.object(Some(&account));
        (label(number, object.as_ref().ok()), object.and_then(|object| read(&object, &account)))
    };
    let mut report = |(label, mut read): (String, Result<Conversation>)| {
        let subagents = read.as_mut().map(|it| std::mem::take(&mut it.subagents)).unwrap_or_default();
        found(Found::Conversation { label: Some(label.clone()), format, read })?;
        subagents.into_iter().zip(1..).try_for_each(|(subagent, number)| {
            found(Found::Conversation {
                label: Some(format!("{label}: subagent {number}")),
                format,
                read: Ok(subagent),
            })
        })
    };
    preamble.into_iter().try_for_each(|(bytes, line)| report(convert(Item { bytes: &bytes, line })))?;
    while let Some(item) = items.next()? {
        let conversation = convert(item);
        items.forget_last();
        report(conversation)?;
    }
    Ok(())
}

/// Reads a file that is one conversation. A line that cannot be read is reported, and leaves a marker.
fn read_session(
    items: &mut Items<impl Read>,
    preamble: Preamble,
    format: Format,
    related: &dyn RelatedFiles,
    found: &mut dyn FnMut(Found) -> Result<()>,
) -> Result<()> {
    let account = Account::new(format.bookkeeping());
    let mut session = start_session(format, &account, related);
    // The error with which `found` stops the import, as against one that only ends this conversation.
    let mut stop = None;
    // Damaged lines in a row share one marker.
    let mut has_damage = false;
    let mut add = |item: Item<'_>| match item.object(Some(&account)) {
        Ok(object) => {
            if std::mem::take(&mut has_damage) {
                session.writer().end();
            }
            session.add(object)
        }
        Err(error) => {
            has_damage = true;
            session.writer().not_shown(session::DAMAGED_LINE, "");
            found(Found::Damaged { part: format!("line {}", item.line), error })
                .inspect_err(|it| stop = Some(it.clone()))
        }
    };
    let add_all = || {
        preamble.into_iter().try_for_each(|(bytes, line)| add(Item { bytes: &bytes, line }))?;
        while let Some(item) = items.next()? {
            add(item)?;
            items.forget_last();
        }
        Ok(())
    };
    match (add_all(), stop) {
        (_, Some(error)) => Err(error),
        (Ok(()), None) => {
            session.writer().end();
            session.finish().into_iter().try_for_each(found)
        }
        (Err(error), None) => found(Found::Conversation { label: None, format, read: Err(error) }),
    }
}

/// Reads objects into `preamble` until one shows the format, and puts that one back. `None` for an empty list.
fn find_format(items: &mut Items<impl Read>, preamble: &mut Preamble) -> Result<Option<(Format, Grouping)>> {
    let (mut after_header, mut held_bytes, mut fault) = (false, 0, None);
    let may_have_objects = !items.is_broken_document();
    while may_have_objects && preamble.len() < PREAMBLE.0 && held_bytes < PREAMBLE.1 {
        let item = match items.next() {
            Ok(Some(item)) => item,
            Ok(None) => break,
            Err(error) if error.kind() == crate::ErrorKind::Invalid => return Err(broken_json(error)),
            Err(error) => return Err(error),
        };
        let known = item.object(None).map(|object| {
            let known = recognise(&object, after_header);
            after_header |= preamble.is_empty() && codex::is_header(&object);
            known
        });
        match known {
            Ok(Some(known)) => {
                items.put_back();
                return Ok(Some(known));
            }
            Ok(None) => {}
            Err(error) => fault = fault.or(Some(error)),
        }
        preamble.push((item.bytes.to_vec(), item.line));
        held_bytes += item.bytes.len();
    }
    let only_line = items.interrupted_line.filter(|_| preamble.is_empty());
    let only_line = only_line.map(|line| Error::invalid(format!("line {line} is cut short")));
    match items.document_fault.take().or(fault).or(only_line) {
        Some(fault) => Err(broken_json(fault)),
        None if preamble.is_empty() => Ok(None),
        None => Err(unknown_format("its JSON holds no messages")),
    }
}

/// Such as `conversation 3 (id "Title")`.
fn label(number: usize, conversation: Option<&Object<'_>>) -> String {
    let name =
        |keys: &[&str]| keys.iter().find_map(|key| conversation?.peek(key)?.name()).filter(|name| !name.is_empty());
    match (name(&["conversation_id", "id", "uuid", "conversationId"]), name(&["title", "name"])) {
        (Some(id), Some(title)) => format!("conversation {number} ({id:.80} \"{title:.80}\")"),
        (Some(name), None) | (None, Some(name)) => format!("conversation {number} ({name:.80})"),
        (None, None) => format!("conversation {number}"),
    }
}

/// The list of messages that a conversation must have under `key`.
fn message_list<'a>(conversation: &Object<'a>, key: &str) -> Result<Json<'a>> {
    let list = conversation.list(key).ok_or_else(|| Error::invalid(format!("it has no list of `{key}`")))?;
    if list.items().any(Json::is_object) || list.items().all(Json::is_null) {
        return Ok(list);
    }
    Err(Error::invalid(format!("an item of its `{key}` is not an object")))
}
