//! Keys and texts held in one buffer, so that many short ones take little more memory than they do as JSON.

use std::cmp::Ordering;
use std::fmt;

/// A call's args, sorted by UTF-16 code unit and with no repeated key.
///
/// The args are packed into one string. Each is written as the length of its key, a space, the length of its text, a
/// space, the key and the text. So the arg `mode` with the text `summary` is `4 7 modesummary`.
#[derive(Clone, Default, PartialEq, Eq)]
pub(crate) struct Args(Box<str>);

impl Args {
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        let mut rest = &*self.0;
        std::iter::from_fn(move || {
            let (key_length, after) = rest.split_once(' ')?;
            let (text_length, after) = after.split_once(' ')?;
            let (key, after) = after.split_at(key_length.parse().ok()?);
            let (text, after) = after.split_at(text_length.parse().ok()?);
            rest = after;
            Some((key, text))
        })
    }
}

impl fmt::Debug for Args {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.iter()).finish()
    }
}

/// The members of one JSON object, gathered while it is read.
#[derive(Default)]
pub(super) struct Pairs {
    buffer: String,
    spans: Vec<Span>,
}

/// Where one member is. Offsets fit in 32 bits, since a plan has at most 16 MiB.
struct Span {
    /// Where in the buffer the key begins, the text begins, and the text ends.
    key: u32,
    text: u32,
    end: u32,
    /// Where in the plan the key is.
    at: u32,
}

impl Span {
    fn key<'a>(&self, buffer: &'a str) -> &'a str {
        &buffer[self.key as usize..self.text as usize]
    }
}

/// A key that one object has twice.
pub(super) struct RepeatedKey<'a> {
    pub(super) key: &'a str,
    /// Where in the plan its second use is.
    pub(super) at: usize,
}

impl Pairs {
    pub(super) fn push(&mut self, key: &str, text: &str, at: usize) {
        let start = self.buffer.len();
        self.buffer.extend([key, text]);
        let [key, text, end, at] = [start, start + key.len(), self.buffer.len(), at].map(|offset| offset as u32);
        self.spans.push(Span { key, text, end, at });
    }

    pub(super) fn len(&self) -> usize {
        self.spans.len()
    }

    /// Makes room for `count` more members, whose keys and texts have up to `bytes` in all.
    pub(super) fn reserve(&mut self, count: usize, bytes: usize) {
        self.spans.reserve_exact(count);
        self.buffer.reserve_exact(bytes);
    }

    pub(super) fn keys(&self) -> impl Iterator<Item = &str> {
        self.spans.iter().map(|span| span.key(&self.buffer))
    }

    /// Sorts the members by key, and returns the first repeated key if there is one.
    pub(super) fn sort(&mut self) -> Option<RepeatedKey<'_>> {
        let buffer = &self.buffer;
        self.spans.sort_unstable_by(|left, right| {
            utf16_order(left.key(buffer), right.key(buffer)).then(left.at.cmp(&right.at))
        });
        let [_, second] = self.spans.array_windows().find(|[first, second]| first.key(buffer) == second.key(buffer))?;
        Some(RepeatedKey { key: second.key(buffer), at: second.at as usize })
    }

    /// Packs the members as args. They must have been sorted, and have no repeated key.
    pub(super) fn into_args(self) -> Args {
        debug_assert!(self.spans.is_sorted_by(|a, b| utf16_order(a.key(&self.buffer), b.key(&self.buffer)).is_lt()));
        let mut packed = String::with_capacity(self.buffer.len() + 4 * self.spans.len());
        let (mut key_digits, mut text_digits) = (itoa::Buffer::new(), itoa::Buffer::new());
        for Span { key, text, end, .. } in self.spans {
            let both = &self.buffer[key as usize..end as usize];
            packed.extend([key_digits.format(text - key), " ", text_digits.format(end - text), " ", both]);
        }
        Args(packed.into())
    }
}

/// AIKernel orders keys by UTF-16 code unit, which differs from `str`'s order above U+FFFF.
fn utf16_order(left: &str, right: &str) -> Ordering {
    if left.is_ascii() { left.cmp(right) } else { left.encode_utf16().cmp(right.encode_utf16()) }
}
