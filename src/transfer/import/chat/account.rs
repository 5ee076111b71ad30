//! The account of what a source has and its history does not show.
//!
//! An [`Object`](super::object::Object) notes here each key that was never read, when it is dropped. The
//! [`Writer`](super::writer::Writer) turns the notes into a marker and a count at the next chance. A reader therefore
//! has nothing to remember: whatever it does not ask for is reported.

use std::cell::RefCell;

use super::bookkeeping;
use super::json::Json;
use super::transcript::one_line;

/// A marker names this many different things, and only counts the rest.
const NAMES: usize = 24;
const NAME_BYTES: usize = 64;
/// The most words in a text that passes for bookkeeping. A spelt-out time zone has about this many.
const BOOKKEEPING_WORDS: usize = 8;

pub(super) struct Account {
    /// The format's own bookkeeping keys.
    bookkeeping: &'static [&'static str],
    notes: RefCell<Notes>,
}

#[derive(Default)]
struct Notes {
    /// Each name, with the times that it was noted.
    named: Vec<(String, u32)>,
    total: u32,
}

impl Account {
    pub(super) fn new(bookkeeping: &'static [&'static str]) -> Self {
        Self { bookkeeping, notes: RefCell::default() }
    }

    /// Whether a key that was not read needs no marker. A sentence is never bookkeeping, whatever its key.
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

    /// Appends the marker of the notes so far, forgets them, and gives their number.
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
