//! Building a transcript from what a format's reader finds.
//!
//! This file joins pieces into records and places the markers. [`pieces`] has the text of each kind of piece.
//!
//! - A message is written between [`begin`](Writer::begin) and [`end`](Writer::end). It gets a record only once it has
//!   a piece or a marker.
//! - Labels and markers are always extras, so they never change the [plain form](Transcript::plain).

mod pieces;

use std::borrow::Cow;
use std::collections::HashMap;

pub(super) use self::pieces::{Outcome, without_data};
use super::Fingerprint;
use super::account::Account;
use super::object::Object;
use super::roles::{Role, SYSTEM, shortened};
use super::transcript::{Kind, Record, Transcript, one_line};
use crate::base::time::Timestamp;

/// Writes a transcript, one message after another.
pub(super) struct Writer<'a> {
    pub(super) account: &'a Account,
    pub(super) transcript: Transcript,
    /// The name of each call's tool, by the call's id, for results that do not name their tool.
    tools: HashMap<Fingerprint, Box<str>>,
    /// The role of the current message, or `None` between messages.
    role: Option<Role>,
    time: Option<Timestamp>,
    /// The number of the current message's first record.
    first_record: usize,
    /// The kind of record that the next piece starts. If it is `None`, the piece joins the last record.
    next_record: Option<Kind>,
    /// What comes between the last piece and the next.
    separator: &'static str,
    /// A line to put before the next piece.
    label: Option<String>,
    /// Whether what is being written is an extra.
    is_extra: bool,
    /// Whether the account has a note of a whole block or line. Its marker takes the block's place, before the next
    /// piece.
    has_block_noted: bool,
    /// Whether markers outside any message may be added to the last record, if that record has only such markers.
    may_join_markers: bool,
    /// How deeply the readers have recursed into nested values. They use it to bound their recursion.
    pub(super) depth: usize,
}

impl<'a> Writer<'a> {
    pub(super) fn new(account: &'a Account) -> Self {
        Self {
            account,
            transcript: Transcript::default(),
            tools: HashMap::new(),
            role: None,
            time: None,
            first_record: 0,
            next_record: Some(Kind::Opening),
            separator: "",
            label: None,
            is_extra: false,
            has_block_noted: false,
            may_join_markers: false,
            depth: 0,
        }
    }

    pub(super) fn finish(mut self) -> Transcript {
        self.end();
        self.transcript.text.shrink_to_fit();
        self.transcript.records.shrink_to_fit();
        self.transcript
    }

    /// How many records there are, which is also the number of the next record.
    pub(super) fn position(&self) -> usize {
        self.transcript.records.len()
    }

    /// Starts a message. One that gets no piece leaves no record.
    pub(super) fn begin(&mut self, role: Role, time: Option<Timestamp>) {
        (self.role, self.time, self.first_record) = (Some(role), time, self.position());
        self.next_record = Some(Kind::Opening);
    }

    /// Ends a message or a line, with a marker for the keys that were left unread. Its objects must have been dropped
    /// already, because that is when they note those keys.
    pub(super) fn end(&mut self) {
        self.write_marker();
        (self.role, self.time, self.first_record) = (None, None, self.position());
        self.next_record = Some(Kind::Opening);
    }

    /// Calls `read` on one message or line, drops the object, and then [ends](Self::end) the message.
    pub(super) fn read<T>(&mut self, source: Object<'_>, read: impl FnOnce(&mut Self, &Object<'_>) -> T) -> T {
        let result = read(self, &source);
        drop(source);
        self.end();
        result
    }

    /// Writes an extra `system` message, such as a prompt that a source keeps beside its messages.
    pub(super) fn system(&mut self, label: &str, time: Option<Timestamp>, write: impl FnOnce(&mut Self)) {
        self.begin(SYSTEM, time);
        self.extra(|out| out.labelled(label, write));
        if self.has_record() {
            self.write_marker();
        }
        (self.role, self.next_record, self.first_record) = (None, Some(Kind::Opening), self.position());
    }

    /// Makes later markers start a new record. The records so far may be withdrawn, and must not take those markers
    /// along.
    pub(super) fn close_markers(&mut self) {
        self.may_join_markers = false;
    }

    /// Makes what `write` adds an extra, which the [plain form](Transcript::plain) leaves out.
    pub(super) fn extra(&mut self, write: impl FnOnce(&mut Self)) {
        let outer = std::mem::replace(&mut self.is_extra, true);
        write(self);
        self.is_extra = outer;
    }

    /// Makes what `write` adds an extra, and gives the plain form the piece `plain` in its place.
    pub(super) fn instead_of(&mut self, plain: Cow<'static, str>, write: impl FnOnce(&mut Self)) {
        let start = self.offset();
        self.extra(write);
        if !self.is_extra && self.offset() > start {
            self.transcript.add_stand_in(plain);
        }
    }

    /// Puts the line `[label]` before what `write` adds, if it adds anything. An empty label gives no line.
    pub(super) fn labelled(&mut self, label: &str, write: impl FnOnce(&mut Self)) {
        if label.is_empty() {
            return write(self);
        }
        let (outer, written) = (self.label.take(), self.transcript.text.len());
        self.label = Some(format!("{}[{}]\n", outer.as_deref().unwrap_or_default(), one_line(label)));
        write(self);
        self.label = outer.filter(|_| self.transcript.text.len() == written);
    }

    /// Gives what `write` adds a record of its own, in the middle of a message.
    pub(super) fn in_own_record(&mut self, role: Role, write: impl FnOnce(&mut Self)) {
        self.write_marker_in_place();
        let outer = self.role.replace(role);
        self.split();
        write(self);
        if self.has_block_noted {
            self.write_marker();
        }
        self.split();
        self.role = outer;
    }

    /// Notes a whole block or line as not shown. `kind` is a word such as `block`, and `name` is its type in the
    /// source.
    pub(super) fn not_shown(&mut self, kind: &str, name: &str) {
        self.account.note(format!("{kind} {}", shortened(name)).trim_end());
        self.has_block_noted = true;
    }

    /// The text of the current message so far.
    pub(super) fn message_text(&self) -> &str {
        self.transcript.text_from(self.first_record.min(self.position()))
    }

    /// How many bytes were written so far, for a later call of [`text_since`](Self::text_since).
    pub(super) fn offset(&self) -> usize {
        self.transcript.text.len()
    }

    pub(super) fn text_since(&self, offset: usize) -> &str {
        &self.transcript.text[offset..]
    }

    fn piece(&mut self, parts: &[&str]) {
        let Some(start) = self.start_piece() else { return };
        for part in parts {
            self.transcript.push_with_lf_only(part);
        }
        self.end_piece(start);
    }

    /// Starts a piece: writes any pending marker, the separator and the label. Returns the offset of the separator, or
    /// `None` if the transcript is already too large to take more.
    fn start_piece(&mut self) -> Option<usize> {
        if self.transcript.is_too_large() {
            return None;
        }
        self.write_marker_in_place();
        if let Some(kind) = self.next_record.take() {
            self.start_record(kind);
        }
        let start = self.transcript.text.len();
        self.transcript.text.push_str(self.separator);
        if let Some(label) = self.label.take() {
            let label_start = self.transcript.text.len();
            self.transcript.text.push_str(&label);
            self.transcript.mark_extra(label_start);
        }
        Some(start)
    }

    fn end_piece(&mut self, start: usize) {
        if self.is_extra {
            self.transcript.mark_extra(start);
        }
        self.separator = "\n\n";
        let end = self.transcript.text.len() as u32;
        self.update_record(|record| record.end = end);
    }

    fn start_record(&mut self, kind: Kind) {
        let role = self.role.as_deref().unwrap_or("system");
        debug_assert!(u8::try_from(role.len()).is_ok(), "`roles::named` shortens every role");
        self.transcript.text.push_str(role);
        self.transcript.records.push(Record {
            end: self.transcript.text.len() as u32,
            role_bytes: role.len() as u8,
            kind,
            is_withdrawn: false,
            has_time: self.time.is_some(),
            time: self.time.unwrap_or(Timestamp::UNIX_EPOCH),
            files: 0,
            not_shown: 0,
        });
        (self.separator, self.may_join_markers) = ("", kind == Kind::Markers);
    }

    /// Makes the next piece start a record. If an extra causes the split, the plain form joins the records again.
    fn split(&mut self) {
        let is_opening = !self.is_extra || self.next_record == Some(Kind::Opening);
        self.next_record = Some(if is_opening { Kind::Opening } else { Kind::Continuing });
    }

    /// Whether the current message has a record yet.
    fn has_record(&self) -> bool {
        self.position() > self.first_record
    }

    /// Writes any pending marker before the next piece. A marker of unread keys waits for the message's first piece, so
    /// that the marker does not make a record by itself.
    fn write_marker_in_place(&mut self) {
        if self.has_record() || self.has_block_noted {
            self.write_marker();
        }
    }

    /// Writes the marker for the account's notes, if there are any.
    fn write_marker(&mut self) {
        let is_of_block = std::mem::take(&mut self.has_block_noted);
        if !self.account.has_notes() || self.transcript.is_too_large() {
            return;
        }
        let last_is_markers = self.transcript.records.last().is_some_and(|last| last.kind == Kind::Markers);
        if self.role.is_none() && !self.has_record() {
            if self.may_join_markers && last_is_markers {
                self.separator = "\n";
            } else {
                self.start_record(Kind::Markers);
            }
        } else if (is_of_block || !self.has_record())
            && let Some(kind) = self.next_record.take()
        {
            self.start_record(kind);
        }
        let start = self.transcript.text.len();
        self.transcript.text.push_str(self.separator);
        let count = self.account.write_marker(&mut self.transcript.text);
        self.update_record(|record| record.not_shown = record.not_shown.saturating_add(count));
        self.extra(|out| out.end_piece(start));
    }

    fn count_file(&mut self) {
        self.update_record(|record| record.files += 1);
    }

    fn update_record(&mut self, update: impl FnOnce(&mut Record)) {
        if let Some(record) = self.transcript.records.last_mut() {
            update(record);
        }
    }
}
