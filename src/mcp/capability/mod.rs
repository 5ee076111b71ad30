//! MCP tools as capabilities. An MCP server starts with a run's first call to it, and stops when the run stops.
//!
//! romdb has its own client, and does not use rmcp's. That client reads every message into `serde_json::Value`, which
//! rounds numbers. It also drops the lines that it cannot parse.
//!
//! Trouble before the request is sent makes the call fail. Once the request is sent, the tool may have acted. Trouble
//! then leaves the call's outcome unknown, unless the server says that the call failed.
//!
//! The layers, lowest first: `line` finds messages in the server's output, `connection` matches answers to requests,
//! and `session` speaks MCP. `arguments` and `result` translate between a run's value and a tool's JSON.

mod arguments;
mod connection;
mod crashes;
mod first_release;
pub(super) mod line;
mod result;
mod schema;
mod session;

use std::collections::BTreeMap;
use std::sync::Arc;

use super::json;
use crate::run::{Call, CallError, Capability, Output, Program};
use connection::Deadline;
use schema::Schemas;
use session::Session;

/// A tool of an MCP server, and where the tool's arguments come from.
pub(crate) struct McpTool {
    pub(crate) server: Program,
    pub(crate) name: String,
    /// For each argument, the key of the run's value that supplies it.
    pub(crate) from_value: BTreeMap<String, String>,
    /// The argument that receives the call id.
    pub(crate) call_id: Option<String>,
}

impl McpTool {
    pub(crate) fn into_capability(self) -> Capability {
        let (server, tool) = (self.server.clone(), self.name.clone());
        Capability::with_output(move |call| self.call(call)).served_by(&server, Some(tool))
    }

    fn call(&self, call: &Call) -> Result<Output, CallError> {
        let workspace = call.workspace.upgrade().ok_or_else(|| CallError::failed("the run has stopped"))?;
        let Program { name, args, folder, .. } = &self.server;
        let key = format!("mcp {:?}", (folder, name, args));
        let sessions = workspace.sessions.get().map_err(|error| CallError::failed(error.message()))?;
        let kept = sessions.lock().remove(&key).and_then(|kept| kept.downcast::<Session>().ok());
        let (mut session, schemas) = self.find(kept, call)?;
        let answer = self.arguments(call, &schemas).and_then(|arguments| session.call(self, call, &arguments));
        let sdk = session.sdk;
        sessions.lock().insert(key, session);
        let answer = answer?;
        match first_release::replayed(call, &answer) {
            Some(value) => Ok(value.into()),
            None => self.output(call, &schemas, &answer, sdk),
        }
    }

    /// A session with a running server, and the tool's current schemas. The `kept` session is used unless its server
    /// has exited.
    fn find(&self, kept: Option<Box<Session>>, call: &Call) -> Result<(Box<Session>, Arc<Schemas>), CallError> {
        let deadline = Deadline::after(self.server.timeout);
        if let Some(mut session) = kept {
            let found = session.schemas(self, deadline);
            if session.is_open() || deadline.has_passed() {
                return Ok((session, found?));
            }
        }
        let deadline = Deadline::after(self.server.timeout);
        let mut session = Box::new(Session::start(&self.server, call, deadline)?);
        let schemas = session.schemas(self, deadline)?;
        Ok((session, schemas))
    }
}
