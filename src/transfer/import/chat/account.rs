//! The *account*: a running list of what a source has and its history does not show.
//!
//! When an [`Object`](super::object::Object) is dropped, it notes here each key that was never read. The
//! [`Writer`](super::writer::Writer) turns the notes into a marker and a count as soon as it can. A format's reader
//! therefore cannot lose a key by overlooking it: whatever the reader does not ask for is reported.

use std::cell::RefCell;

use super::bookkeeping;
use super::json::Json;
use super::transcript::one_line;

/// The most different names in one marker. Further things are only counted.
const NAMES: usize = 24;
/// A name in a marker is cut to this length.
const NAME_BYTES: usize = 64;
/// A text with more words than this is never bookkeeping. A spelt-out time zone has about this many.
const BOOKKEEPING_WORDS: usize = 8;

pub(super) struct Account {
    /// The format's own bookkeeping keys.
    bookkeeping: &'static [&'static str],
    notes: RefCell<Notes>,
}

#[derive(Default)]
struct Notes {
    /// Each name, with how many times it was noted.
    named: Vec<(String, u32)>,
    /// How many things were noted, with those that have no place in `named`.
    total: u32,
}

impl Account {
    pub(super) fn new(bookkeeping: &'static [&'static str]) -> Self {
        Self { bookkeeping, notes: RefCell::default() }
    }

    /// Whether an unread key needs no marker. A text of many words always needs one, whatever its key.
    pub(super) fn is_bookkeeping(&self, key: &str, value: Json<'_>) -> bool {
        let is_listed = bookkeeping::COMMON.contains(&key) || self.bookkeeping.contains(&key);
        let mut spaces = memchr::memchr_iter(b' ', value.source().as_bytes());
        is_listed && !(value.is_text() && spaces.nth(BOOKKEEPING_WORDS - 1).is_some())
    }

    /// Notes one thing that is not shown.
    pub(super) fn note(&self, name: &str) {
        let name = one_line(&name[..name.floor_char_boundary(NAME_BYTES)]);
        let Notes { named, total } = &mut *self.notes.borrow_mut();
        *total += 1;
        if let Some((_, times)) = named.iter_mut().find(|(known, _)| *known == name) {
            *times += 1;
        } else if named.len() < NAMES {
            named.push((name.into_owned(), 1));
        }
    }

    pub(super) fn has_notes(&self) -> bool {
        self.notes.borrow().total > 0
    }

    /// Appends one marker for the notes so far, and clears them. Returns how many things were noted.
    pub(super) fn write_marker(&self, text: &mut String) -> u32 {
        let Notes { named, total } = &mut *self.notes.borrow_mut();
        let unnamed = *total - named.iter().map(|(_, times)| times).sum::<u32>();
        let mut digits = itoa::Buffer::new();
        text.push_str("[not shown: ");
        for (index, (name, times)) in named.drain(..).enumerate() {
            text.extend([if index == 0 { "" } else { ", " }, &name]);
            if times > 1 {
                text.extend([" ×", digits.format(times)]);
            }
        }
        if unnamed > 0 {
            text.extend([", and ", digits.format(unnamed), " more"]);
        }
        text.push(']');
        std::mem::take(total)
    }
}
