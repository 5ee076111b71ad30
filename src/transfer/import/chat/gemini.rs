//! Gemini CLI's sessions: one object with `messages`, or lines that add, repeat, patch and rewind them.
//!
//! The CLI writes a message again whenever the message grows, and it rewrites old messages to shorten the model's
//! context. A history has each text, call and result once, where it first appears. A rewrite therefore removes nothing.

use std::borrow::Cow;
use std::collections::HashMap;

use super::account::Account;
use super::conversation::Conversation;
use super::json::Json;
use super::object::Object;
use super::roles::{self, ASSISTANT, Role, SYSTEM, USER};
use super::session::Session;
use super::writer::{Outcome, Writer};
use super::written::Written;
use super::{Fingerprint, Format, Found, RelatedFiles, blocks, bookkeeping, copies, fingerprint, google_parts};
use crate::base::error::Result;

pub(super) struct Gemini<'a> {
    out: Writer<'a>,
    state: State,
    /// The name of the file's folder, which for a subagent is the id of its parent.
    folder: Option<String>,
}

#[derive(Default)]
struct State {
    properties: Conversation,
    is_subagent: bool,
    /// The messages so far, in the order of their first appearance.
    messages: Vec<Start>,
    /// Whether each of those messages is the user's.
    is_from_user: HashMap<Fingerprint, bool>,
    /// The texts, calls and results that are already shown.
    written: Written,
}

/// The state just before a message, which a rewind to that message restores.
struct Start {
    id: Fingerprint,
    /// How many records the transcript had.
    records: u32,
    /// How many things [`State::written`] had.
    written: u32,
}

pub(super) fn recognises(object: &Object<'_>) -> bool {
    let has = |key| object.has_key(key);
    let is_header = has("sessionId") && (has("projectHash") || has("startTime"));
    let is_message = has("id") && has("content") && matches!(&*object.peek_text("type"), "user" | "gemini");
    !has("role") && (is_message || is_header && object.peek_first("messages").is_none_or(|it| !it.has_key("role")))
}

impl<'a> Gemini<'a> {
    pub(super) fn new(account: &'a Account, related: &dyn RelatedFiles) -> Self {
        let folder = related.folder_name().filter(|name| name != "chats");
        Self { out: Writer::new(account), state: State::default(), folder }
    }
}

impl<'a> Session<'a> for Gemini<'a> {
    fn add(&mut self, line: Object<'_>) -> Result<()> {
        self.out.read(line, |out, line| self.state.read_line(out, line));
        self.out.transcript.check_size()
    }

    fn writer(&mut self) -> &mut Writer<'a> {
        &mut self.out
    }

    fn finish(self: Box<Self>) -> Vec<Found> {
        let Self { out, state, folder } = *self;
        let parent_id = folder.filter(|_| state.is_subagent);
        let conversation = Conversation { transcript: out.finish(), parent_id, ..state.properties };
        vec![Found::Conversation { label: None, format: Format::Gemini, read: Ok(conversation) }]
    }
}

impl State {
    fn read_line(&mut self, out: &mut Writer<'_>, line: &Object<'_>) {
        if let Some(id) = line.text("$rewindTo") {
            self.rewind(out, &id);
        } else if let Some(patch) = line.read("$patch", Json::object) {
            self.read_message(out, &patch);
            for update in patch.children("updates") {
                out.read(update, |out, it| self.read_message(out, it));
            }
        } else if let Some(changes) = line.read("$set", Json::object) {
            self.read_header(out, &changes);
        } else if line.has_key("id") || line.has_key("content") {
            self.read_message(out, line);
        } else {
            self.read_header(out, line);
        }
    }

    fn read_header(&mut self, out: &mut Writer<'_>, header: &Object<'_>) {
        // A session that is resumed may get another id. It keeps its first.
        let id = header.text("sessionId").map(Cow::into_owned);
        self.properties.id = self.properties.id.take().or(id);
        self.properties.started_at = self.properties.started_at.or(header.time("startTime"));
        self.is_subagent |= header.text_or_empty("kind") == "subagent";
        self.properties.retitle(out, header.text("summary").as_deref(), None);
        let messages = header.list("messages");
        header.report_unread();
        out.end();
        for message in messages.into_iter().flat_map(Json::items) {
            out.read(message.members(), |out, message| self.read_message(out, message));
        }
    }

    /// Removes the message `id` and all later messages.
    fn rewind(&mut self, out: &mut Writer<'_>, id: &str) {
        let id = fingerprint(id);
        if !self.is_from_user.contains_key(&id) {
            return out.not_shown("rewind to an unknown message", "");
        }
        while let Some(undone) = self.messages.pop() {
            self.is_from_user.remove(&undone.id);
            out.transcript.truncate(undone.records as usize);
            self.written.truncate(undone.written as usize);
            if undone.id == id {
                break;
            }
        }
        out.close_markers();
        self.properties.other_branches += 1;
    }

    /// Reads a message, or a later appearance of one. Of a later appearance, only what is new is written.
    fn read_message(&mut self, out: &mut Writer<'_>, source: &Object<'_>) {
        let (id, kind) = (source.name("id").map(|id| fingerprint(&id)), source.text_or_empty("type"));
        let known = id.and_then(|id| self.is_from_user.get(&id)).copied();
        let (role, label): (Role, &str) = match &*kind {
            "gemini" => (ASSISTANT, ""),
            "info" | "warning" | "error" => (SYSTEM, &kind),
            "" => (if known == Some(true) { USER } else { ASSISTANT }, ""),
            other => (roles::named(other), ""),
        };
        if let (Some(id), None) = (id, known) {
            self.messages.push(Start { id, records: out.position() as u32, written: self.written.count() as u32 });
            self.is_from_user.insert(id, role == USER);
        }
        out.begin(role, source.time("timestamp"));
        let appearance = Appearance { message: id.unwrap_or_default(), is_first: known.is_none() };

        for thought in source.children("thoughts") {
            let text = [thought.text_or_empty("subject"), thought.text_or_empty("description")].join("\n");
            if self.is_new(appearance, &text) {
                out.reasoning(&text);
            }
        }
        let label = if appearance.is_first { label } else { "revised" };
        out.labelled(label, |out| self.read_parts(out, appearance, source.get("content")));
        let typed = source
            .get("displayContent")
            .filter(|typed| !appearance.is_first || !copies::is_in(out.message_text(), *typed));
        out.labelled("as displayed", |out| self.read_parts(out, appearance, typed));
        for call in source.children("toolCalls") {
            self.read_call(out, appearance, &call);
        }
    }

    fn read_parts(&mut self, out: &mut Writer<'_>, appearance: Appearance, parts: Option<Json<'_>>) {
        for part in parts.into_iter().flat_map(Json::items) {
            let fields = part.peek().members();
            let (call, answer) = (fields.peek_child("functionCall"), fields.peek_child("functionResponse"));
            let is_new = if let Some(id) = call.text("id") {
                self.is_new_for_call(&id, "call", call.get("args"))
            } else if let Some(id) = answer.text("id") {
                self.is_new_for_call(&id, "result", answer.get("response"))
            } else {
                let text = part.text().or_else(|| fields.text("text").filter(|_| !fields.has_other_keys(&["text"])));
                self.is_new(appearance, &text.unwrap_or(part.source().into()))
            };
            // A repeat of a call or a result may have keys that the original lacked.
            let has_more = [&call, &answer].iter().any(|it| it.has_other_keys(&["id", "name", "args", "response"]))
                || (call.has_key("id") || answer.has_key("id"))
                    && fields.has_other_keys(&["functionCall", "functionResponse", "thoughtSignature"]);
            if (has_more && self.is_new(appearance, part.source())) || is_new {
                blocks::content(out, Some(part));
            }
        }
    }

    fn read_call(&mut self, out: &mut Writer<'_>, appearance: Appearance, call: &Object<'_>) {
        let (tool, id, arguments) = (call.text_or_empty("name"), call.text_or_empty("id"), call.get("args"));
        call.skip(bookkeeping::GEMINI_CALL);
        let is_patch = tool.is_empty() && arguments.is_none() && !appearance.is_first;
        if !is_patch && (self.is_new_for_call(&id, "call", arguments) || appearance.is_first) {
            out.tool_call(&tool, &id, arguments);
        }
        let (result, display) = (call.get("result"), call.get("resultDisplay").filter(|it| !it.is_empty()));
        let first = result.and_then(|result| result.peek().items().next()).map(Json::members).unwrap_or_default();
        let response = first.peek_child("functionResponse").peek("response");
        let has_failed = blocks::has_failed(call) || response.is_some_and(|it| it.members().has_key("error"));
        let has_ended = result.is_some() || display.is_some() || has_failed || call.peek_text("status") == "success";
        if !has_ended {
            return;
        }
        // A later message repeats just the response, as one of its parts. So the response is remembered on its own, as
        // well as the whole result.
        let is_new_response = self.is_new_for_call(&id, "result", response.or(result));
        let is_new_result = self.is_new_for_call(&id, "whole result", result) && result.is_some();
        let is_new_display = self.is_new_for_call(&id, "display", display) && display.is_some();
        let label = if self.is_new_for_call(&id, "end", None) || appearance.is_first { "" } else { "revised" };
        if is_new_response || is_new_result || is_new_display || appearance.is_first {
            out.tool_result(Outcome { tool: &tool, call_id: &id, has_failed }, |out| {
                out.labelled(label, |out| write_result(out, result, display))
            });
        }
    }

    /// Remembers `text` for this message, and returns whether to show it. A first appearance shows every text, and a
    /// later one only new texts.
    fn is_new(&mut self, appearance: Appearance, text: &str) -> bool {
        self.written.insert(appearance.message.rotate_left(1) ^ fingerprint(text.trim())) || appearance.is_first
    }

    /// Remembers `value` for the call `id`, and returns whether it is new. `side` says what the value is, such as the
    /// call's arguments or its result.
    fn is_new_for_call(&mut self, id: &str, side: &str, value: Option<Json<'_>>) -> bool {
        let value = fingerprint(value.map_or("{}", Json::source));
        self.written.insert(fingerprint(id).rotate_left(2) ^ fingerprint(side).rotate_left(1) ^ value)
    }
}

/// `result` is what the model was given, and `display` is what the user saw.
fn write_result(out: &mut Writer<'_>, result: Option<Json<'_>>, display: Option<Json<'_>>) {
    let start = out.offset();
    for part in result.into_iter().flat_map(Json::items) {
        if part.peek().members().has_key("functionResponse") {
            let part = part.members();
            let answer = part.child("functionResponse");
            answer.skip(&["name"]);
            google_parts::function_response(out, &answer);
        } else {
            blocks::content(out, Some(part));
        }
    }
    match display.filter(|display| !copies::is_in(out.text_since(start), *display)) {
        Some(text) if text.is_text() => out.labelled("as displayed", |out| out.value(Some(text))),
        Some(_) => out.account.note("resultDisplay"),
        None => {}
    }
}

/// One appearance of a message in the file.
#[derive(Clone, Copy)]
struct Appearance {
    message: Fingerprint,
    is_first: bool,
}
