//! A conversation's records, all in one text, so that a short message costs little more than its bytes.

use std::borrow::Cow;
use std::ops::Range;

use crate::base::error::Result;
use crate::base::limits;
use crate::base::time::Timestamp;

/// The least that a history adds to a record: its heading and its time.
const HEADING_BYTES: usize = 60;

#[derive(Default)]
pub(super) struct Transcript {
    /// Each record's role and then its content.
    pub(super) text: String,
    pub(super) records: Vec<Record>,
    /// The parts of the text, in order, that are not in the [plain view](Self::plain).
    extras: Vec<Range<u32>>,
    /// Pieces that the plain view has in the place of an extra, in order, each with the end of that extra.
    stand_ins: Vec<(u32, Cow<'static, str>)>,
}

#[derive(Clone, Copy)]
pub(super) struct Record {
    /// Where it ends in the text. It begins where the one before it ends.
    pub(super) end: u32,
    pub(super) role_bytes: u8,
    pub(super) kind: Kind,
    /// Whether it is on another branch, or repeats another record.
    pub(super) is_withdrawn: bool,
    pub(super) has_time: bool,
    pub(super) time: Timestamp,
    /// Images and attachments that the content only names.
    pub(super) files: u32,
    /// The things that its markers stand for.
    pub(super) not_shown: u32,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    /// It begins a message or a tool result.
    Opening,
    /// In the plain view it is part of the record before it.
    Continuing,
    /// It holds only markers of things outside any message.
    Markers,
}

impl Record {
    pub(super) fn time(&self) -> Option<Timestamp> {
        self.has_time.then_some(self.time)
    }
}

impl Transcript {
    /// Refuses a conversation that no history can hold.
    pub(super) fn check_size(&self) -> Result<()> {
        limits::check("the conversation", self.size(), limits::ROM_BYTES)
    }

    /// Whether it is past the size of any history. The writer stops there, which keeps each offset within 32 bits.
    pub(super) fn is_too_large(&self) -> bool {
        self.size() > limits::ROM_BYTES
    }

    /// Appends text with each CRLF and each CR as an LF.
    pub(super) fn push_with_lf_only(&mut self, mut text: &str) {
        while let Some(at) = memchr::memchr(b'\r', text.as_bytes()) {
            let (line, rest) = (&text[..at], &text[at + 1..]);
            self.text.extend([line, "\n"]);
            text = rest.strip_prefix('\n').unwrap_or(rest);
        }
        self.text.push_str(text);
    }

    /// About the size of its history.
    pub(super) fn size(&self) -> usize {
        self.text.len() + HEADING_BYTES * self.records.len()
    }

    /// The records that are not withdrawn, with their numbers.
    pub(super) fn kept(&self) -> impl Iterator<Item = (usize, &Record)> + Clone {
        self.records.iter().enumerate().filter(|(_, record)| !record.is_withdrawn)
    }

    pub(super) fn role(&self, record: usize) -> &str {
        &self.text[self.start(record)..self.content_range(record).start]
    }

    pub(super) fn content(&self, record: usize) -> &str {
        &self.text[self.content_range(record)]
    }

    /// The roles and contents of this record and all later ones.
    pub(super) fn text_from(&self, record: usize) -> &str {
        &self.text[self.start(record)..]
    }

    pub(super) fn withdraw(&mut self, records: Range<usize>) {
        for record in &mut self.records[records] {
            record.is_withdrawn = true;
        }
    }

    /// Keeps the first `records`.
    pub(super) fn truncate(&mut self, records: usize) {
        self.records.truncate(records);
        let end = self.start(self.records.len());
        self.text.truncate(end);
        self.extras.truncate(self.extras.partition_point(|extra| (extra.start as usize) < end));
        self.stand_ins.truncate(self.stand_ins.partition_point(|(place, _)| *place as usize <= end));
    }

    /// Leaves the text from `start` to its present end out of the plain view.
    pub(super) fn mark_extra(&mut self, start: usize) {
        let (start, end) = (start as u32, self.text.len() as u32);
        match self.extras.last_mut() {
            Some(last) if last.end >= start => *last = last.start.min(start)..end,
            _ => self.extras.push(start..end),
        }
    }

    /// Gives the plain view `piece` in the place of the extra that was just written.
    pub(super) fn add_stand_in(&mut self, piece: Cow<'static, str>) {
        self.stand_ins.push((self.text.len() as u32, piece));
    }

    pub(super) fn has_extras(&self) -> bool {
        !self.extras.is_empty()
    }

    /// The plain view: roles and contents without markers, labels and other extras, as romdb 0.1 stored them.
    ///
    /// Archives hold bars on those messages, and histories of them, so the view of a given source must never change.
    pub(super) fn plain(&self) -> impl Iterator<Item = (usize, Cow<'_, str>)> {
        let mut records = self.kept().peekable();
        std::iter::from_fn(move || {
            let mut joined: Option<(usize, Cow<'_, str>)> = None;
            while let Some((number, _)) = records.next_if(|(_, it)| joined.is_none() || it.kind == Kind::Continuing) {
                let content = self.plain_content(number);
                match &mut joined {
                    _ if content.is_empty() => {}
                    Some((_, earlier)) => earlier.to_mut().extend(["\n\n", &content]),
                    None => joined = Some((number, content)),
                }
            }
            joined
        })
    }

    pub(super) fn first_plain_record(&self) -> Option<&Record> {
        self.kept().find(|(number, _)| !self.plain_content(*number).is_empty()).map(|(_, record)| record)
    }

    fn plain_content(&self, record: usize) -> Cow<'_, str> {
        let Range { mut start, end } = self.content_range(record);
        let first = self.extras.partition_point(|extra| extra.end as usize <= start);
        let extras = self.extras[first..].iter().map(|extra| extra.start as usize..extra.end as usize);
        let mut content = Cow::Borrowed("");
        for extra in extras.take_while(|extra| extra.start < end).chain(std::iter::once(end..end)) {
            let up_to = |place: usize| self.stand_ins.partition_point(|(end, _)| *end as usize <= place);
            let stand_ins = self.stand_ins[up_to(extra.start)..up_to(extra.end)].iter();
            let stand_ins = stand_ins.flat_map(|(_, piece)| ["\n\n", piece]);
            for part in std::iter::once(&self.text[start..extra.start.max(start)]).chain(stand_ins) {
                if content.is_empty() {
                    content = part.trim_start_matches('\n').into();
                } else if !part.is_empty() {
                    content.to_mut().push_str(part);
                }
            }
            start = extra.end.min(end);
        }
        content
    }

    fn start(&self, record: usize) -> usize {
        record.checked_sub(1).map_or(0, |previous| self.records[previous].end as usize)
    }

    fn content_range(&self, record: usize) -> Range<usize> {
        let Record { role_bytes, end, .. } = self.records[record];
        self.start(record) + usize::from(role_bytes)..end as usize
    }
}

/// Removes spaces, tabs and line ends, and no other white space, from both ends.
pub(super) fn trimmed(text: &str) -> &str {
    text.trim_matches([' ', '\t', '\n', '\r'])
}

/// A name from the source, made unable to leave the line on which it is written.
pub(super) fn one_line(name: &str) -> Cow<'_, str> {
    let breaks_line = |c: char| c.is_control() || matches!(c, '\u{2028}' | '\u{2029}');
    if name.contains(breaks_line) { name.replace(breaks_line, " ").into() } else { name.into() }
}
