//! Codex's session logs, which it calls *rollouts*.
//!
//! A rollout records a *thread*, which is one conversation. After a header, it has two main kinds of lines:
//!
//! - An *item* is what the model saw or produced: a message, reasoning, a call or a result. It is in the line's
//!   `payload`, or in older files it is the line itself.
//! - An *event* is what the user's screen showed. Most events repeat an item, and some undo turns.
//!
//! Each text is shown once. An event's text is written when it comes, and is withdrawn if an item has the same text.

mod events;
mod lineage;
mod tool_ends;

use std::borrow::Cow;
use std::ops::Range;
use std::path::PathBuf;

use self::tool_ends::ToolEnds;
use super::account::Account;
use super::conversation::Conversation;
use super::json::Json;
use super::object::Object;
use super::roles::{self, SYSTEM, USER};
use super::session::Session;
use super::transcript::trimmed;
use super::writer::Writer;
use super::written::Written;
use super::{Fingerprint, Format, Found, RelatedFiles, blocks, bookkeeping, fingerprint, responses};
use crate::base::error::Result;
use crate::base::time::Timestamp;
use crate::format::history::codex_parent;

/// The beginnings of user messages that are really context which Codex added.
const INJECTED: [&str; 8] = [
    "<environment_context>",
    "<user_instructions>",
    "<turn_aborted>",
    "# AGENTS.md instructions",
    "<environments_instructions>",
    "<subagent_notification>",
    "<recommended_plugins>",
    "<skill>",
];

/// Tags that divide an answer's item into parts. Events have those parts as separate texts.
const TAGS: [&str; 3] = ["<proposed_plan>", "</proposed_plan>", "<oai-mem-citation>"];

pub(super) struct Codex<'a> {
    out: Writer<'a>,
    state: State,
    related: &'a dyn RelatedFiles,
    has_header: bool,
    /// The later rollout of the same thread, which the import reads instead.
    superseded_by: Option<PathBuf>,
    /// What went wrong in the rollouts that this one continues.
    damage: Vec<Found>,
}

#[derive(Default)]
struct State {
    /// The conversation's id, title and other properties. Its transcript is added at the end.
    properties: Conversation,
    turns: Vec<TurnStart>,
    /// The texts that items and instructions have already shown.
    said: Written,
    /// The records that show events. Those whose text is in `said` are withdrawn at the end.
    echoes: Vec<Echo>,
    tool_ends: ToolEnds,
}

/// The state just before a prompt of the user's, which a rollback of that turn restores.
struct TurnStart {
    /// How many records the transcript had.
    records: usize,
    /// How many texts [`State::said`] had.
    said: usize,
}

/// The records that show an event's text, which an item may have too.
struct Echo {
    records: Range<usize>,
    text: Fingerprint,
}

/// Whether this is the header of a rollout in Codex's older format, whose header has no `type`.
pub(super) fn is_header(line: &Object<'_>) -> bool {
    line.has_key("id") && line.has_key("timestamp") && !line.has_key("type")
}

impl<'a> Codex<'a> {
    pub(super) fn new(account: &'a Account, related: &'a dyn RelatedFiles) -> Self {
        let (out, state) = (Writer::new(account), State::default());
        Self { out, state, related, has_header: false, superseded_by: None, damage: Vec::new() }
    }

    /// Takes what the file's own header says of the thread, and reads the rollouts that it continues.
    fn start(&mut self, header: &Object<'_>) -> Result<()> {
        self.has_header = true;
        let parent = codex_parent(|way, key| match way {
            [] => header.text(key),
            [first, rest @ ..] => rest.iter().fold(header.peek_child(first), |it, next| it.peek_child(next)).text(key),
        });
        let properties = &mut self.state.properties;
        (properties.id, properties.parent_id) = (header.text("id").map(Cow::into_owned), parent.map(Cow::into_owned));
        properties.started_at = header.time("timestamp");
        self.superseded_by = properties.id.as_deref().and_then(|thread| lineage::successor(self.related, thread));
        if self.superseded_by.is_some() { Ok(()) } else { self.read_lineage(header) }
    }

    fn add_line(&mut self, line: Object<'_>) -> Result<()> {
        self.out.read(line, |out, line| self.state.read_line(out, line));
        self.out.transcript.check_size()
    }
}

impl<'a> Session<'a> for Codex<'a> {
    fn add(&mut self, line: Object<'_>) -> Result<()> {
        if !self.has_header && line.peek_text("type") == "session_meta" {
            self.start(&line.peek_child("payload"))?;
        } else if !self.has_header && is_header(&line) {
            self.start(&line)?;
        }
        if self.superseded_by.is_some() {
            line.skip_all();
            return Ok(());
        }
        self.add_line(line)
    }

    fn writer(&mut self) -> &mut Writer<'a> {
        &mut self.out
    }

    fn finish(self: Box<Self>) -> Vec<Found> {
        let Self { out, state, superseded_by, damage: mut found, .. } = *self;
        if let Some(by) = superseded_by {
            return vec![Found::Superseded { by, thread: state.properties }];
        }
        let mut transcript = out.finish();
        for echo in state.echoes.into_iter().filter(|echo| state.said.contains(echo.text)) {
            transcript.withdraw(echo.records);
        }
        let read = Ok(Conversation { transcript, ..state.properties });
        found.push(Found::Conversation { label: None, format: Format::Codex, read });
        found
    }
}

impl State {
    fn read_line(&mut self, out: &mut Writer<'_>, line: &Object<'_>) {
        let (kind, time) = (line.peek_text("type"), line.time("timestamp"));
        let Some(payload) = line.read("payload", Json::object) else {
            return if kind.is_empty() { self.read_header(out, line, time) } else { self.read_item(out, line, time) };
        };
        match &*kind {
            "session_meta" => self.read_header(out, &payload, time),
            "response_item" => self.read_item(out, &payload, time),
            "event_msg" => self.read_event(out, &payload, time),
            "turn_context" => {
                let mode = payload.child("collaboration_mode");
                let settings = mode.child("settings");
                self.show_once(out, "context", time, &payload.text_or_empty("user_instructions"));
                for holder in [&payload, &settings] {
                    self.show_once(out, "context", time, &holder.text_or_empty("developer_instructions"));
                }
                for it in [&payload, &mode, &settings] {
                    it.skip(bookkeeping::CODEX_SETTINGS);
                }
                payload.skip_flags();
            }
            "realtime_item" => read_speech(out, &payload, time),
            "compacted" => {
                self.show_once(out, "summary", time, &payload.text_or_empty("message"));
                // The history that the model continues with after compaction: mostly earlier messages, and a summary.
                for item in payload.children("replacement_history") {
                    for block in item.children("content") {
                        self.show_once(out, "summary", time, &block.text_or_empty("text"));
                    }
                    item.skip(&["role"]);
                }
            }
            "inter_agent_communication" => {
                let label =
                    format!("from: {}, to: {}", payload.text_or_empty("author"), payload.text_or_empty("recipient"));
                out.system(&label, time, |out| blocks::content(out, payload.get("content")));
                payload.skip_flags();
            }
            _ => {
                payload.skip_all();
                if !bookkeeping::CODEX_LINES.contains(&&*kind) {
                    out.not_shown("line", &kind);
                }
            }
        }
    }

    fn read_header(&mut self, out: &mut Writer<'_>, header: &Object<'_>, time: Option<Timestamp>) {
        header.skip(&["history_base", "parent_thread_id"]);
        for key in ["instructions", "base_instructions"] {
            let text = header.text(key).unwrap_or_else(|| header.child(key).text_or_empty("text"));
            self.show_once(out, "", time, &text);
        }
        if let Some(tools) = header.get("dynamic_tools").filter(|tools| self.said.insert(fingerprint(tools.source()))) {
            out.system("tools", time, |out| out.value(Some(tools)));
        }
    }

    /// Shows a text unless it was shown before. Codex repeats some texts, such as its instructions, in every turn.
    fn show_once(&mut self, out: &mut Writer<'_>, label: &str, time: Option<Timestamp>, text: &str) {
        if self.said.insert(fingerprint(trimmed(text))) {
            out.system(label, time, |out| out.text(text));
        }
    }

    fn read_item(&mut self, out: &mut Writer<'_>, item: &Object<'_>, time: Option<Timestamp>) {
        let kind = item.peek_text("type");
        let said_before = self.said.count();
        if matches!(&*kind, "message" | "reasoning") {
            self.remember(item);
        }
        if kind == "web_search_call"
            && let Some(action) = item.peek("action")
        {
            self.said.insert(fingerprint(action.source()));
        }
        if responses::is_result(&kind) {
            return self.tool_ends.read_output(out, item, time);
        }
        if kind != "message" {
            return responses::read_item(out, item, time, false);
        }
        let role = roles::named(&item.text_or_empty("role"));
        let (start, is_from_user, mut is_prompt) = (out.position(), role == USER, false);
        out.begin(role, time);
        for block in item.get("content").into_iter().flat_map(Json::items) {
            let text = if is_from_user { text_of(block) } else { Cow::default() };
            let write = |out: &mut Writer<'_>| blocks::content(out, Some(block));
            if INJECTED.iter().any(|opening| trimmed(&text).starts_with(opening)) {
                out.extra(|out| out.in_own_record(SYSTEM, |out| out.labelled("context", write)));
            } else {
                is_prompt = is_from_user;
                write(out);
            }
        }
        if is_prompt && out.position() > start {
            self.turns.push(TurnStart { records: start, said: said_before });
        }
    }

    /// Adds an item's texts to `said`, both one by one and joined, since an event may have them either way.
    fn remember(&mut self, item: &Object<'_>) {
        let mut joined = String::new();
        for text in ["summary", "content"].iter().filter_map(|key| item.peek(key)).flat_map(Json::items).map(text_of) {
            self.said.insert(fingerprint(trimmed(&text)));
            // Events have an answer without these tags, and have a proposed plan as a text of its own.
            if TAGS.iter().any(|tag| text.contains(tag)) {
                let parts =
                    TAGS.iter().fold(vec![&*text], |parts, tag| parts.iter().flat_map(|it| it.split(tag)).collect());
                for part in parts {
                    self.said.insert(fingerprint(trimmed(part)));
                }
            }
            joined.push_str(&text);
        }
        self.said.insert(fingerprint(trimmed(&joined)));
    }

    /// Undoes the last `count` turns, or all of them if there are fewer.
    fn roll_back(&mut self, out: &mut Writer<'_>, count: u64) {
        let Some(start) = (0..count).map_while(|_| self.turns.pop()).last() else { return };
        out.transcript.truncate(start.records);
        self.echoes.truncate(self.echoes.partition_point(|echo| echo.records.start < start.records));
        // A prompt's event may come before its item, and so before the turn's start. Such an event is withdrawn now,
        // while `said` still has the item's text.
        while let Some(echo) = self.echoes.pop_if(|echo| {
            self.said.contains(echo.text) && echo.records.clone().all(|record| out.transcript.role(record) == USER)
        }) {
            out.transcript.withdraw(echo.records);
        }
        self.said.truncate(start.said);
        out.end();
        out.close_markers();
        self.tool_ends = ToolEnds::default();
        self.properties.other_branches += 1;
    }
}

/// Adds what was said aloud in a voice session.
fn read_speech(out: &mut Writer<'_>, item: &Object<'_>, time: Option<Timestamp>) {
    let frame = item.child("channels").read("voice_transcript", Json::object);
    let speech = frame.as_ref().unwrap_or(item);
    if let Some(text) = speech.text("text") {
        out.begin(roles::named(&speech.text_or_empty("role")), time);
        out.extra(|out| out.labelled("spoken", |out| out.text(&text)));
    }
}

/// The text of a block, which stays unread.
fn text_of(block: Json<'_>) -> Cow<'_, str> {
    block.text().unwrap_or_else(|| block.peek().members().text_or_empty("text"))
}
