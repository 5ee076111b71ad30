//! MCP over a connection: agreeing on a revision, finding a tool, and calling it.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::fmt::Display;
use std::sync::Arc;

use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value as Json, json};

use super::McpTool;
use super::arguments::Arguments;
use super::connection::{Connection, Deadline, Silence};
use super::crashes::Sdk;
use super::json::{self, Members};
use super::line::Answer;
use super::schema::Schemas;
use crate::base::id::RunId;
use crate::format::record::Environment;
use crate::run::{Call, CallError, MaterialContent, Program};

/// The revisions that begin with `initialize`, newest first.
const WITH_HANDSHAKE: [&str; 4] = ["2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"];
/// The revision that has no `initialize`. Each request's `_meta` carries what `initialize` would have said.
const STATELESS: &str = "2026-07-28";
/// The most pages of a list of tools that are read, in case the server's cursors never end.
const MOST_PAGES: usize = 10_000;

/// A connection to a server, after both sides have agreed on a revision of the protocol.
pub(super) struct Session {
    connection: Connection,
    /// What the revision wants in every request's `_meta`.
    meta: Map<String, Json>,
    /// Whether to look a tool up before every call. A server's notice of a change may arrive too late for the next
    /// call, and a stateless server sends no such notice unless asked.
    tools_may_change: bool,
    /// The schemas of the tools that the run has called.
    known: HashMap<String, Arc<Schemas>>,
    pub(super) sdk: Sdk,
}

impl Session {
    pub(super) fn start(program: &Program, call: &Call, deadline: Deadline) -> Result<Self, CallError> {
        let connection = Connection::open(program, call)?;
        let mut session =
            Self { connection, meta: Map::new(), tools_may_change: false, known: HashMap::new(), sdk: Sdk::default() };
        // `initialize` goes first, because some older servers crash on any other first request.
        let hello = json!({"protocolVersion": WITH_HANDSHAKE[0], "capabilities": {}, "clientInfo": client_info()});
        let agreed = match session.connection.request("initialize", &hello, deadline) {
            Ok(Answer::Result(result)) => session.accept(&result),
            Ok(Answer::Error(refusal)) => session
                .discover(program, call, deadline)
                .map_err(|why| format!("`initialize` got {refusal}; `server/discover`: {why}")),
            Err(silence) => Err(silence.to_string()),
        };
        match agreed {
            Ok(()) => Ok(session),
            Err(why) => Err(session.give_up(program, format_args!("did not start: {why}"))),
        }
    }

    /// Completes the handshake, given the result of `initialize`.
    fn accept(&mut self, result: &RawValue) -> Result<(), String> {
        let result: Json = json::read(result).unwrap_or_default();
        self.tools_may_change = result["capabilities"]["tools"]["listChanged"] == true;
        self.sdk = Sdk::of_version(result["serverInfo"]["version"].as_str().unwrap_or_default());
        match result["protocolVersion"].as_str() {
            Some(STATELESS) => self.become_stateless(),
            Some(revision) if WITH_HANDSHAKE.contains(&revision) => {}
            _ => return Err(unknown_revision(&result["protocolVersion"])),
        }
        self.connection.notify("notifications/initialized", json!({})).map_err(|silence| silence.to_string())
    }

    /// Begins without a handshake, with a server that has refused one.
    fn discover(&mut self, program: &Program, call: &Call, deadline: Deadline) -> Result<(), String> {
        self.become_stateless();
        let params = json!({"_meta": self.meta});
        let mut answer = self.connection.request("server/discover", &params, deadline);
        // A server may exit once it has refused a client.
        if matches!(answer, Err(Silence::Closed)) {
            self.connection.stop();
            self.connection = Connection::open(program, call).map_err(|error| error.to_string())?;
            answer = self.connection.request("server/discover", &params, deadline);
        }
        let result: Json = json::read(&result_of(answer)?).unwrap_or_default();
        match &result["supportedVersions"] {
            Json::Array(revisions) if revisions.iter().any(|revision| revision == STATELESS) => Ok(()),
            others => Err(unknown_revision(others)),
        }
    }

    fn become_stateless(&mut self) {
        let meta =
            [("protocolVersion", json!(STATELESS)), ("clientInfo", client_info()), ("clientCapabilities", json!({}))];
        self.meta = meta.into_iter().map(|(key, value)| (format!("io.modelcontextprotocol/{key}"), value)).collect();
        self.tools_may_change = true;
    }

    /// Stops the server, and returns a plain failure. This is only for trouble before a tool was asked to act.
    fn give_up(&mut self, program: &Program, trouble: impl Display) -> CallError {
        CallError::failed(format!("the MCP server `{}` {trouble}{}", program.name, self.connection.stop()))
    }

    pub(super) fn is_open(&mut self) -> bool {
        self.connection.is_open()
    }

    /// The schemas that the server gives the tool now.
    pub(super) fn schemas(&mut self, tool: &McpTool, deadline: Deadline) -> Result<Arc<Schemas>, CallError> {
        if self.connection.take_tools_changed() {
            self.known.clear();
        }
        let known = self.known.get(&tool.name).cloned();
        if let Some(schemas) = known.clone().filter(|_| !self.tools_may_change) {
            return Ok(schemas);
        }
        let entry = self.look_up(tool, deadline)?;
        let schemas = match known.filter(|known| known.come_from(&entry)) {
            Some(unchanged) => unchanged,
            None => Arc::new(
                Schemas::of(entry)
                    .map_err(|why| CallError::failed(format!("the tool `{}` was not called, as {why}", tool.name)))?,
            ),
        };
        self.known.insert(tool.name.clone(), schemas.clone());
        Ok(schemas)
    }

    /// The tool's entry in the server's list of tools. Pages after that entry are not read.
    fn look_up(&mut self, tool: &McpTool, deadline: Deadline) -> Result<Box<RawValue>, CallError> {
        let (mut names, mut cursors, mut cursor) = (BTreeSet::new(), HashSet::new(), None);
        let lacks = |names: BTreeSet<String>, place: &str| {
            let (server, wanted, names) = (&tool.server.name, &tool.name, Vec::from_iter(names).join(", "));
            CallError::failed(format!("the MCP server `{server}` has no tool `{wanted}`{place}; it has {names:.400}"))
        };
        self.connection.allow_output();
        for _ in 0..MOST_PAGES {
            let page = self.page(cursor.as_deref(), deadline);
            let page = page.map_err(|why| self.give_up(&tool.server, format_args!("did not list its tools: {why}")))?;
            let (page, names_before) = (Members::of(&page).unwrap_or(Members(Vec::new())), names.len());
            for entry in page.read::<Vec<&RawValue>>("tools").unwrap_or_default() {
                match Members::of(entry).and_then(|entry| entry.read::<String>("name")) {
                    Some(name) if name == tool.name => return Ok(entry.to_owned()),
                    Some(name) => _ = names.insert(name),
                    None => {}
                }
            }
            // A cursor that comes again is followed only while it brings new tools.
            match page.get("nextCursor") {
                Some(next) if cursors.insert(next.get().to_owned()) || names.len() > names_before => {
                    cursor = Some(next.to_owned());
                }
                _ => return Err(lacks(names, "")),
            }
        }
        Err(lacks(names, &format!(" in the first {MOST_PAGES} pages of its list")))
    }

    fn page(&mut self, cursor: Option<&RawValue>, deadline: Deadline) -> Result<Box<RawValue>, String> {
        #[derive(Serialize)]
        struct Params<'a> {
            #[serde(skip_serializing_if = "Option::is_none")]
            cursor: Option<&'a RawValue>,
            #[serde(rename = "_meta", skip_serializing_if = "Map::is_empty")]
            meta: &'a Map<String, Json>,
        }

        result_of(self.connection.request("tools/list", &Params { cursor, meta: &self.meta }, deadline))
    }

    /// Calls the tool. If no answer comes, the outcome is unknown, and the server is stopped so that it cannot act
    /// later.
    pub(super) fn call(&mut self, tool: &McpTool, call: &Call, arguments: &Arguments) -> Result<Answer, CallError> {
        #[derive(Serialize)]
        struct Params<'a> {
            name: &'a str,
            arguments: &'a Arguments,
            #[serde(rename = "_meta")]
            meta: CallMeta<'a>,
        }

        let (name, patience) = (&tool.name, tool.server.timeout);
        let params = Params { name, arguments, meta: CallMeta::of(call, &self.meta) };
        self.connection.allow_output();
        let trouble = match self.connection.request("tools/call", &params, Deadline::after(patience)) {
            Ok(answer) => return Ok(answer),
            Err(Silence::TimedOut(_)) => format!("timed out after {patience:?}"),
            Err(silence) => format!("gave no result ({silence})"),
        };
        let stderr = self.connection.stop();
        Err(CallError::unknown(format!("the tool `{name}` {trouble}, and its server was stopped{stderr}")))
    }
}

/// A call's `_meta`. It gives the tool every condition that the run's dump will say the tool worked under.
#[derive(Serialize)]
struct CallMeta<'a> {
    #[serde(flatten)]
    protocol: &'a Map<String, Json>,
    #[serde(rename = "romdb/capability")]
    capability: &'a str,
    #[serde(rename = "romdb/run")]
    run: &'a RunId,
    #[serde(rename = "romdb/call")]
    call: String,
    #[serde(rename = "romdb/environment")]
    environment: &'a Environment,
    #[serde(rename = "romdb/prompt")]
    prompt: Option<&'a str>,
    #[serde(rename = "romdb/materials")]
    materials: Vec<MaterialContent<'a>>,
}

impl<'a> CallMeta<'a> {
    fn of(call: &'a Call, protocol: &'a Map<String, Json>) -> Self {
        Self {
            protocol,
            capability: call.capability(),
            run: call.run(),
            call: call.id(),
            environment: call.environment(),
            prompt: call.prompt(),
            materials: call.materials().iter().map(MaterialContent).collect(),
        }
    }
}

/// The result of a request that changes nothing, or why there is none.
fn result_of(answer: Result<Answer, Silence>) -> Result<Box<RawValue>, String> {
    match answer {
        Ok(Answer::Result(result)) => Ok(result),
        Ok(Answer::Error(error)) => Err(error.to_string()),
        Err(silence) => Err(silence.to_string()),
    }
}

fn client_info() -> Json {
    json!({"name": "romdb", "version": env!("CARGO_PKG_VERSION")})
}

fn unknown_revision(offered: &Json) -> String {
    let (offered, known) = (offered.to_string(), WITH_HANDSHAKE.join(", "));
    format!("it offers the revision {offered:.200}, and romdb speaks {STATELESS}, {known}")
}
