//! The files of AIKernel's scraper: JSON records, a Markdown transcript, or a `.rom` file. A `.rom` file looks like a
//! signed history, but its hash is computed differently.

use super::account::Account;
use super::conversation::Conversation;
use super::object::Object;
use super::writer::Writer;
use super::{blocks, roles};
use crate::base::digest::Digest;
use crate::base::error::{Error, ErrorCause, Result};
use crate::base::time::{TICKS_PER_SECOND, Timestamp};
use crate::format::history::{FrontMatter, Heading, History, without_crlf};

const TRANSCRIPT_TITLE: &str = "# Chat History";
const ROM_TITLE: &str = "# ROM:ChatHistory";
/// What the scraper writes in its front matter.
const FRONT_KEYS: [&str; 7] =
    ["rom_id", "entity_type", "version", "source_kind", "generated_at", "security", "signature"];
/// The largest text that is hashed again for each offset from UTC. See [`local_times`].
const RETRY_BYTES: usize = 16 << 20;

/// Reads `{"Role", "Content", "Timestamp"}`.
pub(super) fn read_message(out: &mut Writer<'_>, source: &Object<'_>) {
    if source.has_key("Role") || source.has_key("Content") {
        out.begin(roles::named(&source.text_or_empty("Role")), source.time("Timestamp"));
        blocks::content(out, source.get("Content"));
    }
}

/// Reads either Markdown form, or gives `None` if the text is neither.
pub(super) fn read_markdown(raw: &str) -> Option<Result<Conversation>> {
    let (text, account) = (without_crlf(raw), Account::new(&[]));
    if !text.starts_with("---") {
        let heading = match text.lines().next()?.trim_end() {
            TRANSCRIPT_TITLE => Heading::TRANSCRIPT,
            ROM_TITLE => Heading::ROM,
            _ => return None,
        };
        return Some(read_turns(&text, &heading, &account));
    }
    text.lines().any(|line| line.trim_end() == ROM_TITLE).then(|| {
        let (front, body) = FrontMatter::split(&text)?;
        check_hash(&front, raw, body)?;
        let keys = FrontMatter::fields_of(text.as_bytes())?.into_keys();
        for key in keys.filter(|key| !FRONT_KEYS.contains(&key.as_str())) {
            account.note(&key);
        }
        read_turns(body, &Heading::ROM, &account)
    })
}

/// Checks the hash in a `.rom` file's front matter. `raw` is the file's text, and `body` is what follows the front
/// matter, with LF line ends.
fn check_hash(front: &FrontMatter, raw: &str, body: &str) -> Result<()> {
    let generated_at = front.field("generated_at").unwrap_or_default();
    // On Windows, the scraper hashes the text with its CRLFs. A file that gained CRLFs later, as from Git, was hashed
    // without them. So both forms are tried.
    let body_lines = memchr::memchr_iter(b'\n', body.as_bytes()).count();
    let raw_body = memchr::memrchr_iter(b'\n', raw.as_bytes()).nth(body_lines).map_or(raw, |at| &raw[at + 1..]);
    let fits = |time: &str| {
        let head = format!("{}\n{time}\n", front.id);
        let mut bodies = std::iter::once(body).chain((raw_body.len() != body.len()).then_some(raw_body));
        bodies.any(|body| Digest::of_parts(&[head.as_bytes(), body.as_bytes()]).to_string() == front.hash)
    };
    if fits(generated_at) || body.len() <= RETRY_BYTES && local_times(generated_at).any(|time| fits(&time)) {
        return Ok(());
    }
    if let Ok(id) = front.id.parse()
        && History::from_markdown(&id, raw).is_ok()
    {
        return Err(Error::invalid("it is a signed HistoryROM, not the scraper's .rom file")
            .with_cause(ErrorCause::SignedHistory(id)));
    }
    Err(Error::invalid("its text does not match the scraper's hash in its front matter").with_help(
        "it was changed after it was written, or the scraper was given a time that it did not store; \
         to import it all the same, remove the front matter",
    ))
}

/// The time `utc` as written in every time zone. The scraper hashes its time with the offset that it was given, but
/// stores the time in UTC, so each offset must be tried.
fn local_times(utc: &str) -> impl Iterator<Item = String> {
    let instant = utc.parse::<Timestamp>().ok();
    (-12 * 60..=14 * 60_i64).step_by(15).filter_map(move |minutes| {
        let clock = instant?.saturating_add_ticks((minutes * 60 * TICKS_PER_SECOND).into()).stamp();
        let (sign, size) = (if minutes < 0 { '-' } else { '+' }, minutes.abs());
        Some(format!("{}{sign}{:02}:{:02}", clock.strip_suffix("+00:00")?, size / 60, size % 60))
    })
}

fn read_turns(text: &str, heading: &Heading, account: &Account) -> Result<Conversation> {
    let turns = heading.split(text);
    if turns.is_empty() && text.trim().contains('\n') {
        return Err(Error::invalid("it has text, but no heading of a first turn with its role and time")
            .with_help("a heading's lines must be exactly as the scraper wrote them, with no space at their ends"));
    }
    let mut out = Writer::new(account);
    out.end();
    // Any text between the title and the first heading becomes a `system` record.
    let first_role = turns.first().map_or(0, |turn| turn.role.as_ptr().addr() - text.as_ptr().addr());
    let before = text[..first_role].rsplit_once("\n\n## Turn").and_then(|(before, _)| before.trim().split_once('\n'));
    out.system("", None, |out| out.text(before.map_or("", |(_, preface)| preface)));
    for turn in turns {
        out.begin(roles::named(turn.role.trim()), Some(turn.timestamp));
        out.text(turn.content);
    }
    Ok(Conversation { transcript: out.finish(), ..Conversation::default() })
}
