//! Limits on the values, events, decisions and histories in a request. They keep its memory in proportion to its size.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::value::RawValue;
use wip_interface::{CodecError, TypeDeclaration, TypeExpr, WipType};

use super::raw_json::{Members, count_members, is_string, items_of, unquote};
use crate::base::error::{Error, Result};
use crate::base::limits;
use crate::format::record::Decision;

/// The most keys in a run's value that comes in a request. Each key costs some hundred bytes, however short it is.
const MOST_KEYS: usize = 10_000;
/// The most events in one append. Each costs a leaf, however short it is.
const MOST_EVENTS: usize = 10_000;

/// What a string among an append's events stands for.
#[derive(Clone, Copy)]
pub enum EventEncoding {
    Text,
    Base64,
}

/// An argument of WIP's type `json`. The client sends an object or an array, or a string that holds one. Either way,
/// the operation gets its text.
pub struct ValueText(String);

impl ValueText {
    /// Reads the text with `parse`, and names the `argument` in any error.
    pub fn read<T>(self, argument: &str, parse: impl FnOnce(&[u8]) -> Result<T>) -> Result<T> {
        let json = without_byte_order_mark(&self.0);
        require_few_keys(json).and_then(|()| parse(json)).map_err(|error| error.with_context(argument))
    }

    /// Reads the text as an array of events, and gives the bytes of each.
    pub fn events(self, encoding: EventEncoding) -> Result<Vec<Vec<u8>>> {
        let items = items_of("`events`", without_byte_order_mark(&self.0), MOST_EVENTS)?;
        if items.is_empty() {
            return Err(Error::invalid("`events` is empty").with_help("give at least one event"));
        }
        let bytes_of = |item: &RawValue| {
            let text = || unquote(item);
            match encoding {
                EventEncoding::Text if !is_string(item) => Ok(item.get().into()),
                EventEncoding::Text => text().map(String::into_bytes).ok_or("has half of a surrogate pair"),
                EventEncoding::Base64 => is_string(item)
                    .then(|| BASE64_STANDARD.decode(text()?).ok())
                    .flatten()
                    .ok_or("is not a string of standard base64, with its padding"),
            }
        };
        let event = |(at, item)| bytes_of(item).map_err(|fault| Error::invalid(format!("`events[{at}]` {fault}")));
        items.into_iter().enumerate().map(event).collect()
    }
}

impl From<String> for ValueText {
    fn from(json: String) -> Self {
        Self(json)
    }
}

impl WipType for ValueText {
    fn type_expr() -> TypeExpr {
        TypeExpr::Json
    }

    fn collect_declarations(_: &mut Vec<TypeDeclaration>) {}

    fn encode(self) -> Result<wip_protocol::Value, CodecError> {
        self.0.encode()
    }

    fn decode(value: wip_protocol::Value) -> Result<Self, CodecError> {
        String::decode(value).map(Self)
    }
}

/// Reads a decision, of which only the `input` may be large.
pub fn decision(text: String) -> Result<Decision> {
    let json = without_byte_order_mark(&text);
    let check = || {
        let mut decision = Members::of("the decision", json)?;
        if let Some(details) = decision.remove("details") {
            let mut details = Members::of("its `details`", details.get().as_bytes())?;
            if let Some(input) = details.remove("input") {
                require_few_keys(input.get().as_bytes())?;
            }
            details.to_small_json("the decision, apart from its input,")?;
        }
        decision.to_small_json("the decision, apart from its input,").map(drop)
    };
    check().map_err(|error| error.with_context("not a decision that can be submitted"))?;
    Decision::from_json(json)
}

/// Refuses signed Markdown whose front matter is long. A YAML parser takes up to 200 times the size of its text.
pub fn require_short_front_matter(history: &str) -> Result<()> {
    let markdown = without_byte_order_mark(history);
    let Some(head) = markdown.get(..limits::NOTE_BYTES).filter(|head| head.starts_with(b"---")) else { return Ok(()) };
    // The opening `---` and its line end are not front matter, so the search for the closing fence begins after them.
    if ["\n---\n", "\n---\r\n"].iter().any(|fence| memchr::memmem::find(&head[5..], fence.as_bytes()).is_some()) {
        return Ok(());
    }
    Err(Error::limit(format!("the front matter does not end within the limit of {} bytes", limits::NOTE_BYTES))
        .with_help("ask the server's operator to save a history with a longer one"))
}

/// The text of a file can begin with a byte order mark.
fn without_byte_order_mark(text: &str) -> &[u8] {
    text.strip_prefix('\u{feff}').unwrap_or(text).as_bytes()
}

fn require_few_keys(json: &[u8]) -> Result<()> {
    if count_members("the value", json)? <= MOST_KEYS {
        return Ok(());
    }
    Err(Error::limit(format!("the value is past the limit of {MOST_KEYS} keys"))
        .with_help("put them in an object under one key, which is kept as its JSON text"))
}
