//! Reading one file: finding its format, and passing its objects to that format's reader.

use std::io::Read;
use std::ops::Range;

use super::account::Account;
use super::formats::{Grouping, recognise, start_session};
use super::layout::{self, Item, Items};
use super::object::Object;
use super::recording::Recording;
use super::stream::Stream;
use super::{Conversation, Format, Found, RelatedFiles, codex, scraper, session, unknown_format};
use crate::base::error::{Error, ErrorCause, ErrorKind, Result};
use crate::transfer::import::original::{Shape, Spool};
use crate::transfer::import::stop::{ReadError, Stopped};

/// The most objects, and the most bytes, that may come before the first object that shows the format.
const PREAMBLE_OBJECTS: usize = 10_000;
const PREAMBLE_BYTES: usize = 64 << 20;

/// Reads one file, and passes each result to `found`. A fault means that the rest of the file cannot be read.
pub(crate) fn read(
    reader: impl Read,
    related: &dyn RelatedFiles,
    found: &mut dyn FnMut(Found) -> Result<(), Stopped>,
) -> Result<(), ReadError> {
    let recording = &Recording::default();
    let mut stream = Stream::recorded(reader, recording.clone());
    let first = stream.peek()?;
    refuse_other_encodings(stream.held())?;
    match first {
        Some(b'{') => read_objects(Items::new(stream)?, recording, related, found),
        Some(_) if !is_scrapers(stream.held()) && layout::has_damaged_beginning(&mut stream)? => {
            read_objects(Items::lines(stream), recording, related, found)
        }
        Some(b'[') => read_objects(Items::new(stream)?, recording, related, found),
        Some(b'#' | b'-') => {
            stream.peek()?;
            let text = str::from_utf8(stream.rest()?).map_err(|_| unknown_format("it is not valid UTF-8"))?;
            let other =
                "the scraper's Markdown has the line `# Chat History` or `# ROM:ChatHistory`, ended by LF or CRLF";
            let read = scraper::read_markdown(text).ok_or_else(|| unknown_format(other))?;
            drop(stream);
            found(Found::Source(recording.whole(), Shape::Whole))?;
            Ok(found(Found::Conversation { label: None, format: Format::Scraper, read })?)
        }
        Some(first) => Err(unknown_format(format_args!(
            "it is not JSON, a zip or the scraper's Markdown, as it begins with `{}`",
            [first].escape_ascii()
        ))
        .into()),
        None => Err(unknown_format("it is empty").into()),
    }
}

/// Refuses a file that is gzip, or UTF-16 with no byte order mark, with a message that says so. Such a file would
/// otherwise be reported as many damaged lines.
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

/// Whether a file begins like the Markdown of AIKernel's scraper. Its messages may be lines of JSON, so it could be
/// mistaken for JSON Lines with a damaged beginning.
fn is_scrapers(head: &[u8]) -> bool {
    ["---\n", "---\r", "# Chat History", "# ROM:"].iter().any(|start| head.starts_with(start.as_bytes()))
}

fn broken_json(fault: Error) -> Error {
    unknown_format("it does not parse").with_cause(ErrorCause::BrokenJson).with_source(fault)
}

/// A copy of an object of the *preamble*: the objects that come before the first one that shows the format. They are
/// read once the format is known.
struct HeldItem {
    bytes: Vec<u8>,
    line: usize,
    /// Where its source is in the file.
    places: Range<u64>,
}

fn read_objects(
    mut items: Items<impl Read>,
    recording: &Recording,
    related: &dyn RelatedFiles,
    found: &mut dyn FnMut(Found) -> Result<(), Stopped>,
) -> Result<(), ReadError> {
    let mut preamble = Vec::new();
    match find_format(&mut items, &mut preamble)? {
        Some((format, Grouping::OneEach(read))) => read_each(&mut items, recording, preamble, format, read, found)?,
        Some((format, Grouping::AllInOne)) => read_session(&mut items, recording, preamble, format, related, found)?,
        None => return Ok(()),
    }
    if !items.wrapper_keys.is_empty() {
        found(Found::NotShown { keys: std::mem::take(&mut items.wrapper_keys) })?;
    }
    if let Some(line) = items.interrupted_line {
        found(Found::InterruptedLine(line))?;
    }
    Ok(())
}

/// Reads a file in which each object is a conversation.
fn read_each(
    items: &mut Items<impl Read>,
    recording: &Recording,
    preamble: Vec<HeldItem>,
    format: Format,
    read: fn(&Object<'_>, &Account) -> Result<Conversation>,
    found: &mut dyn FnMut(Found) -> Result<(), Stopped>,
) -> Result<(), ReadError> {
    let mut number = 0;
    let mut convert = |item: Item<'_>| {
        number += 1;
        let account = Account::new(format.bookkeeping());
        let object = item.object(Some(&account));
        (label(number, object.as_ref().ok()), object.and_then(|object| read(&object, &account)))
    };
    let mut report = |(label, mut read): (String, Result<Conversation>), source: Spool| {
        found(Found::Source(source, Shape::Whole))?;
        let subagents = read.as_mut().map(|it| std::mem::take(&mut it.subagents)).unwrap_or_default();
        found(Found::Conversation { label: Some(label.clone()), format, read })?;
        for (subagent, number) in subagents.into_iter().zip(1..) {
            let label = Some(format!("{label}: subagent {number}"));
            found(Found::Conversation { label, format, read: Ok(subagent) })?;
        }
        Ok::<(), Stopped>(())
    };
    for HeldItem { bytes, line, places } in preamble {
        report(convert(Item { bytes: &bytes, line }), recording.slice(places))?;
    }
    while let Some(item) = items.next()? {
        let conversation = convert(item);
        let source = recording.slice(items.places_of_last()?);
        recording.keep_slices();
        items.forget_last();
        report(conversation, source)?;
    }
    Ok(())
}

/// Reads a file that is one conversation. A line that cannot be read is reported, and leaves a marker.
fn read_session(
    items: &mut Items<impl Read>,
    recording: &Recording,
    preamble: Vec<HeldItem>,
    format: Format,
    related: &dyn RelatedFiles,
    found: &mut dyn FnMut(Found) -> Result<(), Stopped>,
) -> Result<(), ReadError> {
    let account = Account::new(format.bookkeeping());
    recording.keep_whole();
    let mut session = start_session(format, &account, related);
    // Damaged lines in a row share one marker.
    let mut has_damage = false;
    let mut add = |item: Item<'_>| -> Result<(), ReadError> {
        match item.object(Some(&account)) {
            Ok(object) => {
                if std::mem::take(&mut has_damage) {
                    session.writer().end();
                }
                Ok(session.add(object)?)
            }
            Err(error) => {
                has_damage = true;
                session.writer().not_shown(session::DAMAGED_LINE, "");
                Ok(found(Found::Damaged { part: format!("line {}", item.line), error })?)
            }
        }
    };
    let add_all = || {
        for HeldItem { bytes, line, .. } in preamble {
            add(Item { bytes: &bytes, line })?;
        }
        while let Some(item) = items.next()? {
            add(item)?;
            items.forget_last();
        }
        Ok(())
    };
    match add_all() {
        Ok(()) => {
            session.writer().end();
            found(Found::Source(recording.whole(), if items.is_lines() { Shape::Lines } else { Shape::Whole }))?;
            for result in session.finish() {
                found(result)?;
            }
        }
        Err(ReadError::Fault(error)) => found(Found::Conversation { label: None, format, read: Err(error) })?,
        Err(ReadError::Stopped) => return Err(ReadError::Stopped),
    }
    Ok(())
}

/// Reads objects into `preamble` until one shows the format, and puts that object back. Gives `None` for an empty list.
fn find_format(items: &mut Items<impl Read>, preamble: &mut Vec<HeldItem>) -> Result<Option<(Format, Grouping)>> {
    let (mut after_header, mut held_bytes, mut fault) = (false, 0, None);
    let may_have_objects = !items.is_broken_document();
    while may_have_objects && preamble.len() < PREAMBLE_OBJECTS && held_bytes < PREAMBLE_BYTES {
        let item = match items.next() {
            Ok(Some(item)) => item,
            Ok(None) => break,
            Err(error) if error.kind() == ErrorKind::Invalid => return Err(broken_json(error)),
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
        held_bytes += item.bytes.len();
        let (bytes, line) = (item.bytes.to_vec(), item.line);
        preamble.push(HeldItem { bytes, line, places: items.places_of_last()? });
    }
    let only_line = items.interrupted_line.filter(|_| preamble.is_empty());
    let only_line = only_line.map(|line| Error::invalid(format!("line {line} is cut short")));
    match items.document_fault.take().or(fault).or(only_line) {
        Some(fault) => Err(broken_json(fault)),
        None if preamble.is_empty() => Ok(None),
        None => Err(unknown_format("its JSON holds no messages")),
    }
}

/// A conversation's name in reports, such as `conversation 3 (id "Title")`.
fn label(number: usize, conversation: Option<&Object<'_>>) -> String {
    let name =
        |keys: &[&str]| keys.iter().find_map(|key| conversation?.peek(key)?.name()).filter(|name| !name.is_empty());
    match (name(&["conversation_id", "id", "uuid", "conversationId"]), name(&["title", "name"])) {
        (Some(id), Some(title)) => format!("conversation {number} ({id:.80} \"{title:.80}\")"),
        (Some(name), None) | (None, Some(name)) => format!("conversation {number} ({name:.80})"),
        (None, None) => format!("conversation {number}"),
    }
}
