//! The pages and files that an answer cites, which each producer describes in its own way.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet, VecDeque};

use super::json::Json;
use super::object::Object;
use super::writer::Writer;
use super::{Fingerprint, bookkeeping, fingerprint};

/// Keys under which a citation holds further citations.
const NESTED: [&str; 11] = [
    "items",
    "sources",
    "entries",
    "fallback_items",
    "supporting_websites",
    "metadata",
    "details",
    "url_citation",
    "organic",
    "topStories",
    "references",
];
/// How deeply citations may be nested.
const LEVELS: usize = 6;

/// The private-use characters that begin, divide and end a *mark*. ChatGPT puts a mark in its text where it displays a
/// reference.
const REFERENCE: [char; 3] = ['\u{e200}', '\u{e202}', '\u{e201}'];
/// The private-use characters that only delimit the words that a reference supports. They are removed.
const SPANS: [char; 3] = ['\u{e203}', '\u{e204}', '\u{e206}'];

/// The sources of one message or block, each written once.
#[derive(Default)]
pub(super) struct Citations {
    written: HashSet<Fingerprint>,
    depth: usize,
}

impl Citations {
    /// Adds the citation, or the list of them, under `key`.
    pub(super) fn add(&mut self, out: &mut Writer<'_>, holder: &Object<'_>, key: &str) {
        let is_setting = |value: Json<'_>| value.is_object() && value.peek().members().has_key("enabled");
        let is_citations = |value: &Json<'_>| self.depth < LEVELS && value.is_collection() && !is_setting(*value);
        let Some(citations) = holder.read(key, |value| Some(value).filter(is_citations)) else { return };
        self.depth += 1;
        for citation in citations.items() {
            match citation.text() {
                Some(url) => self.write(out, &url, ""),
                None => self.source(out, &citation.members()),
            }
        }
        self.depth -= 1;
    }

    /// Adds one source, and the sources nested in it.
    pub(super) fn source(&mut self, out: &mut Writer<'_>, source: &Object<'_>) {
        let title = source.first_text(&["title", "document_title", "filename", "name"]).unwrap_or_default();
        let place = source.first_text(&["url", "uri", "link", "source", "file_id"]).unwrap_or_default();
        let quote = source.first_text(&["cited_text", "snippet", "text"]).unwrap_or_default();
        self.write(out, format!("{title} {place}").trim(), &quote);
        for key in NESTED {
            self.add(out, source, key);
        }
        if let Some(words) = source.read("alt", |alt| alt.text()).filter(|alt| !is_in_place(source) && !alt.is_empty())
        {
            self.write(out, "", &words);
        }
        source.skip(bookkeeping::CITATION);
        source.skip_flags();
    }

    fn write(&mut self, out: &mut Writer<'_>, name: &str, quote: &str) {
        let is_blank = name.is_empty() && quote.trim().is_empty();
        if !is_blank && self.written.insert(fingerprint(name) ^ fingerprint(quote).rotate_left(1)) {
            out.tagged("source", name, quote);
        }
    }
}

/// Whether a reference's `alt` takes the place of a mark in the text.
fn is_in_place(reference: &Object<'_>) -> bool {
    reference.peek_text("matched_text").starts_with(REFERENCE[0])
}

/// The words that ChatGPT displays for each mark in a message's text. A mark that occurs several times has its words in
/// order.
#[derive(Default)]
pub(super) struct References<'a>(HashMap<Cow<'a, str>, VecDeque<Cow<'a, str>>>);

impl<'a> References<'a> {
    pub(super) fn new(metadata: &Object<'a>) -> Self {
        let mut references = Self::default();
        let all = metadata.peek("content_references").into_iter().flat_map(Json::items).map(Json::members);
        for reference in all.filter(is_in_place) {
            references.0.entry(reference.peek_text("matched_text")).or_default().push_back(reference.peek_text("alt"));
        }
        references
    }

    /// Replaces each mark in `text` with its words. A mark that has no words is spelt out, as in `[cite:
    /// turn0search1]`. Gives `None` if nothing changes.
    pub(super) fn resolve(&mut self, text: &str) -> Option<String> {
        // In UTF-8, all the private-use characters in question begin with this byte.
        memchr::memchr(0xEE, text.as_bytes())?;
        let [opening, divider, closing] = REFERENCE;
        let mut resolved = String::with_capacity(text.len());
        for stretch in text.split_inclusive(closing) {
            let Some(start) = stretch.rfind(opening).filter(|_| stretch.ends_with(closing)) else {
                resolved.push_str(stretch);
                continue;
            };
            let (before, mark) = stretch.split_at(start);
            resolved.push_str(before);
            match self.0.get_mut(mark).and_then(VecDeque::pop_front).filter(|words| !words.is_empty()) {
                Some(words) => resolved.push_str(&words),
                None => {
                    let inside = mark.trim_matches([opening, closing]).replacen(divider, ": ", 1);
                    resolved.extend(["[", &inside.replace(divider, ", "), "]"]);
                }
            }
        }
        resolved.retain(|c| !SPANS.contains(&c) && !REFERENCE.contains(&c));
        (resolved != text).then_some(resolved)
    }

    /// Adds the words whose marks the text did not have.
    pub(super) fn write_unused(self, out: &mut Writer<'_>) {
        let mut unused: Vec<_> = self.0.into_values().flatten().filter(|words| !words.trim().is_empty()).collect();
        unused.sort_unstable();
        for words in &unused {
            out.tagged("source", "", words);
        }
    }
}
