//! What AIKernel's scraper writes: JSON records, a Markdown transcript, or a `.rom` that only looks like a HistoryROM.

use super::conversation::Conversation;
use super::json::Object;
use super::message::{Message, Record, Role};
use crate::digest::Digest;
use crate::error::{Error, Result};
use crate::history::{FrontMatter, Heading, History, without_crlf};

const TRANSCRIPT_TITLE: &str = "# Chat History";
const ROM_TITLE: &str = "# ROM:ChatHistory";

/// Reads `{"Role", "Content", "Timestamp"}`.
pub(super) fn read_message(source: &Object<'_>) -> Result<Vec<Record>> {
    let role = Role::parse(source.text("Role"))?;
    let mut message = Message::default();
    message.content(source.get("Content"))?;
    message.records(Ok(role), source.get("Timestamp"))
}

/// Reads either Markdown form, or gives `None` if the text is neither.
pub(super) fn read_markdown(raw: &str) -> Option<Result<Conversation>> {
    let text = without_crlf(raw);
    if !text.starts_with("---") {
        let heading = match text.lines().next()?.trim_end() {
            TRANSCRIPT_TITLE => Heading::TRANSCRIPT,
            ROM_TITLE => Heading::ROM,
            _ => return None,
        };
        return Some(read_turns(&text, &heading));
    }
    text.lines().any(|line| line.trim_end() == ROM_TITLE).then(|| {
        let (front, body) = FrontMatter::split(&text)?;
        check_hash(&front, raw, body)?;
        read_turns(body, &Heading::ROM)
    })
}

fn check_hash(front: &FrontMatter, raw: &str, body: &str) -> Result<()> {
    let head = format!("{}\n{}\n", front.id, front.field("generated_at").unwrap_or_default());
    // On Windows the scraper hashes its CRLFs. A file that gained them later, as from Git, was hashed without.
    let body_lines = memchr::memchr_iter(b'\n', body.as_bytes()).count();
    let raw_body = memchr::memrchr_iter(b'\n', raw.as_bytes()).nth(body_lines).map_or(raw, |at| &raw[at + 1..]);
    if [raw_body, body]
        .iter()
        .any(|body| Digest::of_parts(&[head.as_bytes(), body.as_bytes()]).to_string() == front.hash)
    {
        return Ok(());
    }
    if front.id.parse().is_ok_and(|id| History::from_markdown(&id, raw).is_ok()) {
        return Err(Error::invalid("it is a signed HistoryROM, not the scraper's .rom file")
            .with_help(format!("save it as it is with `romdb put`, under its id, {}", front.id)));
    }
    Err(Error::corrupt("its text does not match the scraper's hash in its front matter")
        .with_help("it was changed after it was written; to import it all the same, remove the front matter"))
}

fn read_turns(text: &str, heading: &Heading) -> Result<Conversation> {
    let turns = heading.split(text);
    if turns.is_empty() && text.trim().contains('\n') {
        return Err(Error::invalid("it has text, but no heading of a first turn with its role and time")
            .with_help("a heading's lines must be exactly as the scraper wrote them, with no space at their ends"));
    }
    let mut records = Vec::new();
    for turn in turns {
        let mut message = Message::default();
        message.text(turn.content);
        let untimed = message.records(Role::parse(Some(turn.role.trim())), None)?;
        records.extend(untimed.into_iter().map(|record| Record { time: Some(turn.timestamp), ..record }));
    }
    Ok(Conversation { records, ..Conversation::default() })
}
