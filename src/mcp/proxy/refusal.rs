//! The answers that the proxy gives in the server's place.

use serde_json::json;

use super::message::{Id, ToolCall};
use crate::base::error::Error;

const PARSE_ERROR: i64 = -32700;
const INVALID_REQUEST: i64 = -32600;
const INTERNAL_ERROR: i64 = -32603;

/// Why a request gets no answer from the server.
#[derive(Clone, Debug)]
pub(super) struct Refusal {
    /// The reason in one word, for the stream.
    pub(super) code: &'static str,
    /// The reason for the agent.
    pub(super) message: String,
    rpc_code: i64,
}

impl Refusal {
    pub(super) fn new(code: &'static str, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), rpc_code: INTERNAL_ERROR }
    }

    pub(super) fn unreadable(message: impl Into<String>) -> Self {
        Self { rpc_code: PARSE_ERROR, ..Self::new("UNREADABLE", message) }
    }

    pub(super) fn invalid(message: impl Into<String>) -> Self {
        Self { rpc_code: INVALID_REQUEST, ..Self::new("INVALID_REQUEST", message) }
    }

    pub(super) fn not_recorded(error: &Error) -> Self {
        Self::new("NOT_RECORDED", format!("the call was not made, because it cannot be recorded: {error}"))
    }

    pub(super) fn server_gone() -> Self {
        Self::new("SERVER_GONE", "the request was not forwarded, because the server has stopped")
    }

    /// A line that answers each of `ids` with a JSON-RPC error. With no ids, it has one error whose id is null.
    pub(super) fn errors(&self, ids: &[Id], is_batch: bool) -> Vec<u8> {
        let error = json!({"code": self.rpc_code, "message": self.text()});
        let answer = |id: &str| format!(r#"{{"jsonrpc":"2.0","id":{id},"error":{error}}}"#);
        let answers: Vec<_> = ids.iter().map(|id| answer(id.0.get())).collect();
        let line = match (answers.is_empty(), is_batch) {
            (true, _) => answer("null"),
            (false, true) => format!("[{}]", answers.join(",")),
            (false, false) => answers.join("\n"),
        };
        (line + "\n").into_bytes()
    }

    /// A line that answers `call` with a tool error, which a client shows to its model.
    pub(super) fn tool_error(&self, call: &ToolCall) -> Vec<u8> {
        // A client that asks for a task accepts only a task or a JSON-RPC error.
        if call.other("task").is_some() {
            return self.errors(std::slice::from_ref(&call.id), false);
        }
        // Revision 2026-07-28 requires `resultType`, and the earlier ones allow any further member.
        let result =
            json!({"content": [{"type": "text", "text": self.text()}], "isError": true, "resultType": "complete"});
        format!("{{\"jsonrpc\":\"2.0\",\"id\":{},\"result\":{result}}}\n", call.id.0.get()).into_bytes()
    }

    fn text(&self) -> String {
        format!("romdb: {}", self.message)
    }
}
