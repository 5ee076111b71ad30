//! What the proxy records in its stream. Each event is one line of JSON, in which the parties' own JSON stays as written.

use serde::{Serialize, Serializer};
use serde_json::value::RawValue;

use super::message::{Id, ToolCall};
use super::refusal::Refusal;
use crate::archive::Archive;
use crate::base::error::{Error, Result};
use crate::base::id::RunId;
use crate::base::stream_id::StreamId;
use crate::format::record::Gate;
use crate::mcp::json::Members;
use crate::run::Program;

/// One event. The members that say most come first, and those that an event lacks are left out.
#[derive(Default, Serialize)]
pub(super) struct Event<'a> {
    event: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    tool: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    task: Option<&'a RawValue>,
    #[serde(flatten)]
    body: Pairs<'a, &'a RawValue>,
    #[serde(flatten)]
    notes: Pairs<'a, serde_json::Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<&'a RawValue>,
    #[serde(skip_serializing_if = "Option::is_none")]
    session: Option<u64>,
    #[serde(skip_serializing_if = "Pairs::is_empty")]
    params: Pairs<'a, &'a RawValue>,
}

/// Members that keep their order.
struct Pairs<'a, T>(Vec<(&'a str, T)>);

impl<T> Pairs<'_, T> {
    fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl<T> Default for Pairs<'_, T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T: Serialize> Serialize for Pairs<'_, T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(key, value)| (key, value)))
    }
}

impl<'a> Event<'a> {
    pub(super) fn new(event: &'static str) -> Self {
        Self { event, ..Self::default() }
    }

    /// An event that holds the whole of a call.
    pub(super) fn of_call(event: &'static str, call: &'a ToolCall) -> Self {
        let body = Pairs(call.arguments.iter().map(|arguments| ("arguments", &**arguments)).collect());
        let params = Pairs(call.others.iter().map(|(key, value)| (key.as_str(), &**value)).collect());
        Self { tool: Some(&call.tool), body, id: Some(&call.id.0), params, ..Self::new(event) }
    }

    /// An event about the call that event number `call` recorded.
    pub(super) fn after_call(event: &'static str, tool: &'a str, id: &'a Id, call: u64) -> Self {
        Self { tool: Some(tool), id: Some(&id.0), ..Self::new(event) }.note("call", call)
    }

    pub(super) fn of_task(task: Option<&'a Id>) -> Self {
        Self { task: task.map(|id| &*id.0), ..Self::new("task") }
    }

    /// Adds the `result` or the `error` of a response.
    pub(super) fn answer(mut self, response: &'a Members<'a>) -> Self {
        let answers = response.0.iter().filter(|(key, _)| key == "result" || key == "error");
        self.body.0.extend(answers.map(|(key, value)| (key.as_str(), *value)));
        self
    }

    /// Adds a line that is not JSON. Escapes can make a text six times as long, so a long line is cut.
    pub(super) fn line(self, line: &[u8]) -> Self {
        let kept = &line[..line.len().min(super::LINE_BYTES / 6)];
        self.note("text", String::from_utf8_lossy(kept)).note_if("cut", (kept.len() < line.len()).then_some(true))
    }

    pub(super) fn reason(self, refusal: &Refusal) -> Self {
        self.note("code", refusal.code).note("message", refusal.message.as_str())
    }

    pub(super) fn gate(self, gate: Option<&Gate>) -> Self {
        self.note_if("gate", gate.map(Gate::to_string))
    }

    pub(super) fn run(self, run: &RunId) -> Self {
        self.note("run", run.as_str())
    }

    fn note(mut self, key: &'static str, value: impl Into<serde_json::Value>) -> Self {
        self.notes.0.push((key, value.into()));
        self
    }

    fn note_if(self, key: &'static str, value: Option<impl Into<serde_json::Value>>) -> Self {
        value.into_iter().fold(self, |event, value| event.note(key, value))
    }
}

/// Appends the events of one session. Several proxies may share a stream.
pub(super) struct Recorder {
    archive: Archive,
    pub(super) stream: StreamId,
    /// The number of the session's `started` event.
    session: Option<u64>,
}

impl Recorder {
    /// Records the start of a session with `server`.
    pub(super) fn start(archive: &Archive, stream: StreamId, server: &Program) -> Result<Self> {
        let recorder = Self { archive: archive.clone(), stream, session: None };
        let command: Vec<_> = [&server.name].into_iter().chain(&server.args).map(String::as_str).collect();
        let started = Event::new("started").note("command", command).note("folder", server.folder.to_string_lossy());
        Ok(Self { session: Some(recorder.commit([started])?), ..recorder })
    }

    /// Commits all of `events` or none. Returns the number of the first.
    pub(super) fn commit<'a>(&self, events: impl IntoIterator<Item = Event<'a>>) -> Result<u64> {
        let line = |event| {
            let mut line = serde_json::to_vec(&Event { session: self.session, ..event }).map_err(Error::internal)?;
            line.push(b'\n');
            Ok(line)
        };
        let lines = events.into_iter().map(line).collect::<Result<Vec<_>>>()?;
        Ok(self.archive.append_all(&self.stream, lines)?.first)
    }

    /// Commits an event on which nothing waits to be forwarded, so that a failure is only logged.
    pub(super) fn note(&self, event: Event<'_>) {
        let name = event.event;
        if let Err(error) = self.commit([event]) {
            tracing::error!(event = name, %error, "cannot record an event");
        }
    }
}
