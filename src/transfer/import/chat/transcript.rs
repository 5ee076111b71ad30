//! The records of a conversation. They share one string, so that a short message takes little more memory than its
//! text.

use std::borrow::Cow;
use std::ops::Range;

use crate::base::error::Result;
use crate::base::limits;
use crate::base::time::Timestamp;

/// The fewest bytes that a history adds to each record, for its heading and its time.
const HEADING_BYTES: usize = 60;

#[derive(Default)]
pub(super) struct Transcript {
    /// The role and then the content of each record, with nothing between them.
    pub(super) text: String,
    pub(super) records: Vec<Record>,
    /// The ranges of `text` that are extras, in order. The [plain form](Self::plain) leaves them out.
    extras: Vec<Range<u32>>,
    /// Pieces that the plain form has in place of an extra, in order. Each comes with the offset at which that extra
    /// ends.
    stand_ins: Vec<(u32, Cow<'static, str>)>,
}

#[derive(Clone, Copy)]
pub(super) struct Record {
    /// Where the record ends in [`Transcript::text`]. It begins where the previous record ends.
    pub(super) end: u32,
    pub(super) role_bytes: u8,
    pub(super) kind: Kind,
    /// Whether the record is *withdrawn*: left out of the history, because it turned out to be on another branch or to
    /// repeat another record.
    pub(super) is_withdrawn: bool,
    pub(super) has_time: bool,
    pub(super) time: Timestamp,
    /// How many images and attachments the content only names.
    pub(super) files: u32,
    /// How many things its markers stand for.
    pub(super) not_shown: u32,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    /// It begins a message or a tool result.
    Opening,
    /// An extra split it from the previous record. In the plain form, the two are one record.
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

    /// Whether the transcript is larger than any history may be. The writer then stops, which keeps each offset within
    /// 32 bits.
    pub(super) fn is_too_large(&self) -> bool {
        self.size() > limits::ROM_BYTES
    }

    /// Appends `text`, with each CRLF and each lone CR changed to LF.
    pub(super) fn push_with_lf_only(&mut self, mut text: &str) {
        while let Some(at) = memchr::memchr(b'\r', text.as_bytes()) {
            let (line, rest) = (&text[..at], &text[at + 1..]);
            self.text.extend([line, "\n"]);
            text = rest.strip_prefix('\n').unwrap_or(rest);
        }
        self.text.push_str(text);
    }

    /// Roughly the size of the history that the transcript becomes.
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

    /// Removes every record after the first `records`.
    pub(super) fn truncate(&mut self, records: usize) {
        self.records.truncate(records);
        let end = self.start(self.records.len());
        self.text.truncate(end);
        self.extras.truncate(self.extras.partition_point(|extra| (extra.start as usize) < end));
        self.stand_ins.truncate(self.stand_ins.partition_point(|(place, _)| *place as usize <= end));
    }

    /// Marks the text from `start` to its current end as an extra.
    pub(super) fn mark_extra(&mut self, start: usize) {
        let (start, end) = (start as u32, self.text.len() as u32);
        match self.extras.last_mut() {
            Some(last) if last.end >= start => *last = last.start.min(start)..end,
            _ => self.extras.push(start..end),
        }
    }

    /// Gives the plain form `piece` in place of the extra that was just written.
    pub(super) fn add_stand_in(&mut self, piece: Cow<'static, str>) {
        self.stand_ins.push((self.text.len() as u32, piece));
    }

    pub(super) fn has_extras(&self) -> bool {
        !self.extras.is_empty()
    }

    /// The *plain form*: the records without markers, labels and other extras, as romdb 0.1 stored them. Gives the
    /// number and the content of each.
    ///
    /// Archives hold histories in this form, and erasures that were made from them. So the plain form of a given source
    /// must never change.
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

    /// A record's content without its extras, and with their stand-ins.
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

/// Replaces control characters and line separators with spaces, so that a name from the source stays on one line.
pub(super) fn one_line(name: &str) -> Cow<'_, str> {
    let breaks_line = |c: char| c.is_control() || matches!(c, '\u{2028}' | '\u{2029}');
    if name.contains(breaks_line) { name.replace(breaks_line, " ").into() } else { name.into() }
}
