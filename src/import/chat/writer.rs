//! What every format's messages become: pieces, joined into records, with markers for all that was not read.

use std::borrow::Cow;
use std::collections::HashMap;

use super::account::Account;
use super::json::{Json, write_quoted};
use super::object::Object;
use super::transcript::{Kind, Record, Transcript, one_line, trimmed};
use super::{Fingerprint, fingerprint};
use crate::history::with_lf_only;
use crate::time::Timestamp;

/// The most of a role, or of a tool's name in a result's label. Each is written again and again.
const NAME_BYTES: usize = 128;

pub(super) type Role = Cow<'static, str>;
pub(super) const USER: Role = Cow::Borrowed("user");
pub(super) const ASSISTANT: Role = Cow::Borrowed("assistant");
pub(super) const SYSTEM: Role = Cow::Borrowed("system");
pub(super) const TOOL: Role = Cow::Borrowed("tool");

/// The usual name of a role. One that is not known keeps its own.
pub(super) fn role(name: &str) -> Role {
    let is = |names: &[&str]| names.iter().any(|known| known.eq_ignore_ascii_case(name));
    if is(&["user", "human"]) {
        USER
    } else if is(&["assistant", "gpt", "chatgpt", "bing", "bard", "model", "function_call"]) {
        ASSISTANT
    } else if is(&["system", "developer"]) {
        SYSTEM
    } else if is(&["tool", "function", "observation"]) {
        TOOL
    } else {
        let name = one_line(shortened(name));
        if name.trim().is_empty() { "unknown".into() } else { name.trim().to_owned().into() }
    }
}

/// What a source says of a tool result, apart from its content. An empty text is not known.
#[derive(Clone, Copy, Default)]
pub(super) struct Outcome<'a> {
    pub(super) tool: &'a str,
    pub(super) call_id: &'a str,
    pub(super) has_failed: bool,
}

/// Writes a transcript, one message after another.
pub(super) struct Writer<'a> {
    pub(super) account: &'a Account,
    pub(super) transcript: Transcript,
    /// The tool of each call, by the call's id.
    tools: HashMap<Fingerprint, Box<str>>,
    /// `None` between messages.
    role: Option<Role>,
    time: Option<Timestamp>,
    /// The first record of the message.
    first_record: usize,
    /// The kind of record that the next piece starts. With none, it joins the last record.
    next_record: Option<Kind>,
    /// What comes between the last piece and the next.
    separator: &'static str,
    /// A line to put before the next piece.
    label: Option<String>,
    is_extra: bool,
    /// Whether the account holds a whole block, whose marker must come before the next piece.
    has_block_noted: bool,
    /// Whether markers outside a message may join a last record of such markers.
    may_join_markers: bool,
    /// Values that the writer is inside of.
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

    /// How many records there are.
    pub(super) fn position(&self) -> usize {
        self.transcript.records.len()
    }

    /// Starts a message. One that gets no piece leaves no record.
    pub(super) fn begin(&mut self, role: Role, time: Option<Timestamp>) {
        (self.role, self.time, self.first_record) = (Some(role), time, self.position());
        self.next_record = Some(Kind::Opening);
    }

    /// Ends a message or a line, with a marker for all that its objects left unread. They must have been dropped.
    pub(super) fn end(&mut self) {
        self.write_marker();
        (self.role, self.time, self.first_record) = (None, None, self.position());
        self.next_record = Some(Kind::Opening);
    }

    /// Reads one message or line, and ends it.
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

    /// Keeps later markers out of the records so far, which may be withdrawn without them.
    pub(super) fn seal(&mut self) {
        self.may_join_markers = false;
    }

    /// Leaves what `write` adds out of the [plain view](Transcript::plain).
    pub(super) fn extra(&mut self, write: impl FnOnce(&mut Self)) {
        let outer = std::mem::replace(&mut self.is_extra, true);
        write(self);
        self.is_extra = outer;
    }

    /// Adds a call that the plain view has only as a call with no name and no arguments.
    pub(super) fn plainly_unnamed(&mut self, write_call: impl FnOnce(&mut Self)) {
        self.extra(write_call);
        if !self.is_extra {
            self.transcript.mark_unnamed_call();
        }
    }

    /// Puts the line `[label]` before what `write` adds, if it adds anything. An empty label is none.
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
    pub(super) fn apart(&mut self, role: Role, write: impl FnOnce(&mut Self)) {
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

    /// Notes a whole block or line, of a kind such as `block` and a type, as not shown.
    pub(super) fn not_shown(&mut self, kind: &str, name: &str) {
        self.account.note(format!("{kind} {}", shortened(name)).trim_end());
        self.has_block_noted = true;
    }

    /// What the message has so far.
    pub(super) fn message_text(&self) -> &str {
        self.transcript.text_from(self.first_record.min(self.position()))
    }

    pub(super) fn text(&mut self, text: &str) {
        let text = with_lf_only(trimmed(text));
        if !text.is_empty() {
            self.piece(&[&text]);
        }
    }

    pub(super) fn reasoning(&mut self, text: &str) {
        let text = with_lf_only(trimmed(text));
        if !text.is_empty() {
            self.piece(&["[reasoning]\n", &text]);
        }
    }

    /// An extra piece `[kind: name]`, with any text on the lines below.
    pub(super) fn tagged(&mut self, kind: &str, name: &str, text: &str) {
        let (name, text) = (one_line(trimmed(name)), with_lf_only(trimmed(text)));
        let (colon, end) = (if name.is_empty() { "" } else { ": " }, if text.is_empty() { "]" } else { "]\n" });
        self.extra(|out| out.piece(&["[", kind, colon, &name, end, &text]));
    }

    /// An extra piece: a string as its text, and any other value as one line of JSON.
    pub(super) fn value(&mut self, value: Option<Json<'_>>) {
        let Some(value) = value.filter(|value| !value.is_empty()) else { return };
        self.extra(|out| match value.text() {
            Some(text) => out.text(&text),
            None => {
                let start = out.start_piece();
                out.write_compact(value);
                out.end_piece(start);
            }
        });
    }

    /// Inline data is not copied: only its media type stays.
    pub(super) fn image(&mut self, reference: &str) {
        self.piece(&["[image: ", or_unnamed(without_data(reference)), "]"]);
        self.count_file();
    }

    pub(super) fn attachment(&mut self, name: &str, extracted: &str) {
        let text = with_lf_only(trimmed(extracted));
        self.piece(&["[attachment: ", or_unnamed(name), if text.is_empty() { "]" } else { "]\n" }, &text]);
        self.count_file();
    }

    pub(super) fn tool_call(&mut self, tool: &str, id: &str, arguments: Option<Json<'_>>) {
        match arguments.map(|arguments| (arguments, arguments.text())) {
            Some((_, Some(text))) => self.tool_call_from_text(tool, id, &text),
            Some((arguments, None)) => self.call(tool, id, |out| out.write_compact(arguments)),
            None => self.call(tool, id, |out| out.transcript.text.push_str("{}")),
        }
    }

    pub(super) fn tool_call_from_text(&mut self, tool: &str, id: &str, arguments: &str) {
        self.call(tool, id, |out| {
            let (line, parsed) = (&mut out.transcript.text, Json::parse(arguments).filter(|it| it.is_collection()));
            if parsed.is_none_or(|parsed| parsed.write_compact(line).is_err()) {
                write_quoted(line, arguments);
            }
        });
    }

    pub(super) fn is_in_result(&self) -> bool {
        self.role.as_ref() == Some(&TOOL)
    }

    pub(super) fn has_call(&self, id: &str) -> bool {
        self.tools.contains_key(&fingerprint(id))
    }

    /// Writes a `tool` record, even if `write` adds nothing to it.
    pub(super) fn tool_result(&mut self, outcome: Outcome<'_>, write: impl FnOnce(&mut Self)) {
        let Outcome { tool, call_id, has_failed } = outcome;
        let tool = if tool.is_empty() { self.tools.get(&fingerprint(call_id)).map_or("", |it| it) } else { tool };
        let id = if call_id.is_empty() { String::new() } else { format!("call id: {call_id}") };
        let facts = [tool, &id, if has_failed { "failed" } else { "" }];
        let facts = facts.into_iter().filter(|fact| !fact.is_empty()).collect::<Vec<_>>().join(", ");
        self.apart(TOOL, |out| {
            let start = out.position();
            if !facts.is_empty() {
                // A result's own label is always its first line.
                let label = out.label.take();
                out.tagged("tool result", &facts, "");
                (out.separator, out.label) = ("\n", label);
            }
            write(out);
            if out.position() == start {
                out.tagged("tool result", "", "");
            }
        });
    }

    fn call(&mut self, tool: &str, id: &str, write_arguments: impl FnOnce(&mut Self)) {
        let start = self.start_piece();
        self.transcript.text.extend(["[tool call: ", &with_lf_only(or_unnamed(tool)), "]\n"]);
        write_arguments(self);
        if !id.is_empty() {
            let id_start = self.transcript.text.len();
            self.transcript.text.extend(["\n[call id: ", &one_line(id), "]"]);
            if !self.is_extra {
                self.transcript.mark_extra(id_start);
            }
            self.tools.insert(fingerprint(id), shortened(tool).into());
        }
        self.end_piece(start);
    }

    fn write_compact(&mut self, value: Json<'_>) {
        if value.write_compact(&mut self.transcript.text).is_err() {
            self.transcript.text.push('…');
            self.account.note("value of too many levels");
        }
    }

    fn piece(&mut self, parts: &[&str]) {
        let start = self.start_piece();
        parts.iter().for_each(|part| self.transcript.text.push_str(&with_lf_only(part)));
        self.end_piece(start);
    }

    /// Gives where the piece begins, with its separator.
    fn start_piece(&mut self) -> usize {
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
        start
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

    /// Makes the next piece start a record.
    fn split(&mut self) {
        let is_opening = !self.is_extra || self.next_record == Some(Kind::Opening);
        self.next_record = Some(if is_opening { Kind::Opening } else { Kind::Continuing });
    }

    fn has_record(&self) -> bool {
        self.position() > self.first_record
    }

    /// Unread keys wait for the message's first piece, so that they make no record by themselves.
    fn write_marker_in_place(&mut self) {
        if self.has_record() || self.has_block_noted {
            self.write_marker();
        }
    }

    fn write_marker(&mut self) {
        let is_of_block = std::mem::take(&mut self.has_block_noted);
        if !self.account.has_notes() {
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

/// A reference, or only the media type if it is inline data.
pub(super) fn without_data(reference: &str) -> &str {
    let is_inline = reference.get(..5).is_some_and(|scheme| scheme.eq_ignore_ascii_case("data:"));
    let end = if is_inline { reference.find([';', ',']) } else { None };
    &reference[..end.unwrap_or(reference.len())]
}

fn shortened(name: &str) -> &str {
    &name[..name.floor_char_boundary(NAME_BYTES)]
}

fn or_unnamed(name: &str) -> &str {
    if name.is_empty() { "unnamed" } else { name }
}
