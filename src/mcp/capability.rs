//! MCP tools as capabilities. A server starts with a run's first call to it and stops when the run does.

use std::collections::HashMap;
use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use rmcp::model::{
    CallToolRequestParams, CallToolResult, ClientCapabilities, ClientConfig, Implementation, JsonObject,
};
use rmcp::service::RunningService;
use rmcp::transport::async_rw::AsyncRwTransport;
use rmcp::{RoleClient, ServiceError, ServiceExt};
use serde_json::Value as Json;
use tokio::io::{AsyncRead, ReadBuf};
use tokio::process::{ChildStdin, ChildStdout};
use tokio::runtime::Runtime;
use tokio::time::timeout;

use crate::error::Result;
use crate::limits;
use crate::record::Value;
use crate::run::{Call, CallError, Capability, McpTool, Process, Program, wait_until};
use crate::sync::lock;

/// The code of a call that the tool, or its server, refused.
const TOOL_ERROR: &str = "TOOL_ERROR";
/// How long a server gets to exit by itself once its stdin is closed.
const FAREWELL: Duration = Duration::from_secs(2);

impl Capability {
    pub(crate) fn mcp(tool: McpTool) -> Self {
        Self::new(move |call| tool.call(call))
    }
}

impl McpTool {
    fn call(&self, call: &Call) -> Result<Value, CallError> {
        let workspace = call.workspace.upgrade().ok_or_else(|| CallError::failed("the run has stopped"))?;
        let Program { name, args, folder, .. } = &self.server;
        let key = format!("mcp {:?}", (folder, name, args));
        let kept = lock(&workspace.sessions).remove(&key).and_then(|kept| kept.downcast::<Session>().ok());
        let mut session = match kept.filter(|session| !session.client.is_transport_closed()) {
            Some(session) => session,
            None => Box::new(Session::start(&self.server, call)?),
        };
        let result = self.arguments(call, &session).and_then(|arguments| session.call(self, arguments));
        lock(&workspace.sessions).insert(key, session);
        self.output(call.input(), result?)
    }

    /// The plan's args, then the mapped parts of the value, then the call id, each typed by the tool's schema.
    fn arguments(&self, call: &Call, session: &Session) -> Result<JsonObject, CallError> {
        let (tool, server) = (&self.name, &self.server.name);
        let schema = session.schemas.get(tool).ok_or_else(|| {
            let mut known: Vec<_> = session.schemas.keys().map(String::as_str).collect();
            known.sort_unstable();
            CallError::failed(format!(
                "the MCP server `{server}` has no tool `{tool}`; it has {:.400}",
                known.join(", ")
            ))
        })?;
        let mut texts = call.args().clone();
        for (argument, key) in &self.from_value {
            let is_required = schema["required"].as_array().is_some_and(|names| names.iter().any(|it| it == argument));
            match call.input().shared(key) {
                Some(text) => texts.insert(argument.as_str(), text.clone()),
                None if is_required && texts.get(argument).is_none() => {
                    return Err(CallError::failed(format!(
                        "`{tool}` needs `{argument}`, and the value has no `{key}`"
                    )));
                }
                None => {}
            }
        }
        self.call_id.iter().for_each(|argument| texts.insert(argument.as_str(), call.id()));
        let argument = |(name, text): (&str, &str)| match typed(text, &schema["properties"][name], schema) {
            Ok(value) => Ok((name.to_owned(), value)),
            Err(types) => {
                Err(CallError::failed(format!("`{tool}` takes `{name}` as {types}, and `{text:.80}` is not that")))
            }
        };
        texts.iter().map(argument).collect()
    }

    fn output(&self, input: &Value, result: CallToolResult) -> Result<Value, CallError> {
        let texts: Vec<_> = result.content.iter().filter_map(|block| Some(block.as_text()?.text.as_str())).collect();
        if result.is_error == Some(true) {
            return Err(CallError::new(TOOL_ERROR, format!("the tool `{}` failed: {}", self.name, texts.join("\n"))));
        }
        let text = |value: Json| if let Json::String(text) = value { text } else { value.to_string() };
        Ok(match result.structured_content {
            Some(Json::Object(members)) => {
                let members = members.into_iter().filter(|(_, value)| !value.is_null());
                input.with_all(&members.map(|(key, value)| (key, text(value))).collect())
            }
            None | Some(Json::Null) => input.with("result", texts.join("\n")),
            Some(other) => input.with("result", text(other)),
        })
    }
}

/// A running server. Fields drop in order: the connection closes, the runtime lets go of the pipes, the server exits.
struct Session {
    client: RunningService<RoleClient, ClientConfig>,
    runtime: Runtime,
    server: Server,
    /// Each tool's input schema.
    schemas: HashMap<String, Json>,
    printed: Printed,
}

/// The bytes that a server has printed since it was started or last called.
#[derive(Clone, Default)]
struct Printed(Arc<AtomicUsize>);

impl Printed {
    fn check(&self) -> Result<()> {
        limits::check("its output", self.0.load(Ordering::Relaxed), limits::VALUE_BYTES)
    }
}

/// A server's stdout, which breaks off past the limit. rmcp would skip a flood and wait for the timeout.
struct Metered(ChildStdout, Printed);

impl AsyncRead for Metered {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        self.1.check().map_err(io::Error::other)?;
        let before = bytes.filled().len();
        ready!(Pin::new(&mut self.0).poll_read(context, bytes))?;
        self.1.0.fetch_add(bytes.filled().len() - before, Ordering::Relaxed);
        Poll::Ready(Ok(()))
    }
}

struct Server(Process);

impl Drop for Server {
    fn drop(&mut self) {
        wait_until(FAREWELL, || self.0.has_exited());
    }
}

impl Session {
    /// No tool has been called yet, so any trouble here is a plain failure.
    fn start(program: &Program, call: &Call) -> Result<Self, CallError> {
        // A worker of its own answers the server's pings while other capabilities are being called.
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
        let (mut process, stdin, stdout) = program.spawn(&call.workspace)?;
        let printed = Printed::default();
        let connect = async {
            let stdout = Metered(ChildStdout::from_std(stdout)?, printed.clone());
            let transport = AsyncRwTransport::new(stdout, ChildStdin::from_std(stdin)?);
            let romdb = Implementation::new("romdb", env!("CARGO_PKG_VERSION"));
            let config = ClientConfig::new(ClientCapabilities::default(), romdb);
            let client = config.serve(transport.with_max_line_length(usize::MAX)).await?;
            let tools = client.list_all_tools().await?;
            Ok::<_, CallError>((client, tools))
        };
        let trouble = match runtime.block_on(async { timeout(program.timeout, connect).await }) {
            Ok(Ok((client, tools))) => {
                let schema =
                    |tool: rmcp::model::Tool| (tool.name.into(), Arc::unwrap_or_clone(tool.input_schema).into());
                return Ok(Self {
                    client,
                    runtime,
                    server: Server(process),
                    schemas: tools.into_iter().map(schema).collect(),
                    printed,
                });
            }
            Ok(Err(error)) => printed.check().map_or_else(|flood| flood.to_string(), |()| error.to_string()),
            Err(_) => format!("no answer within {:?}", program.timeout),
        };
        Err(CallError::failed(format!("the MCP server `{}` did not start: {trouble}{}", program.name, process.kill())))
    }

    fn call(&mut self, tool: &McpTool, arguments: JsonObject) -> Result<CallToolResult, CallError> {
        let request = CallToolRequestParams::new(tool.name.clone()).with_arguments(arguments);
        let (name, patience) = (&tool.name, tool.server.timeout);
        self.printed.0.store(0, Ordering::Relaxed);
        let trouble =
            match self.runtime.block_on(async { timeout(patience, self.client.peer().call_tool(request)).await }) {
                Ok(Ok(result)) => return Ok(result),
                Ok(Err(ServiceError::McpError(error))) => {
                    return Err(CallError::new(TOOL_ERROR, format!("the tool `{name}` failed: {}", error.message)));
                }
                Ok(Err(error)) => format!("gave no result ({error})"),
                Err(_) => format!("timed out after {patience:?}"),
            };
        let stderr = self.server.0.kill();
        let trouble = self.printed.check().map_or_else(|flood| format!("gave no result, as {flood}"), |()| trouble);
        Err(CallError::unknown(format!("the tool `{name}` {trouble}, and its server was stopped{stderr}")))
    }
}

/// `text` as the JSON that `schema` asks for: a string wherever one is allowed. The error names the allowed types.
fn typed<'a>(text: &str, schema: &'a Json, root: &'a Json) -> Result<Json, String> {
    /// Bounds the work on a schema whose references form a cycle.
    const MOST_SCHEMAS: usize = 256;

    let (mut types, mut queue) = (Vec::new(), vec![schema]);
    for position in 0..MOST_SCHEMAS {
        let Some(&schema) = queue.get(position) else { break };
        let list = |keyword: &str| schema[keyword].as_array().into_iter().flatten();
        types.extend(list("type").chain([&schema["type"]]).filter_map(Json::as_str));
        types.extend(list("enum").chain(schema.get("const")).map(|value| -> &str { type_of(value) }));
        queue.extend(["anyOf", "oneOf", "allOf"].into_iter().flat_map(list).take(MOST_SCHEMAS));
        queue.extend(schema["$ref"].as_str().and_then(|target| root.pointer(target.strip_prefix('#')?)));
    }
    if types.is_empty() || types.contains(&"string") {
        return Ok(text.into());
    }
    let fits = |value: &Json| types.contains(&type_of(value)) || (value.is_number() && types.contains(&"number"));
    serde_json::from_str(text).ok().filter(fits).ok_or_else(|| {
        types.sort_unstable();
        types.dedup();
        types.join(" or ")
    })
}

fn type_of(value: &Json) -> &'static str {
    match value {
        Json::Null => "null",
        Json::Bool(_) => "boolean",
        Json::Number(number) if number.as_f64().is_some_and(|number| number.fract() == 0.0) => "integer",
        Json::Number(_) => "number",
        Json::String(_) => "string",
        Json::Array(_) => "array",
        Json::Object(_) => "object",
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn texts_take_the_type_that_the_schema_asks_for() {
        let root = json!({"$defs": {"Level": {"enum": [1, 2]}, "Cycle": {"$ref": "#/$defs/Cycle"}}});
        let cases = [
            ("7", json!({"type": "string"}), Ok(json!("7"))),
            ("7", json!({"type": "integer"}), Ok(json!(7))),
            ("7", json!({"type": "number"}), Ok(json!(7))),
            ("7", Json::Null, Ok(json!("7"))),
            ("7", json!({"$ref": "#/$defs/Cycle"}), Ok(json!("7"))),
            ("2", json!({"$ref": "#/$defs/Level"}), Ok(json!(2))),
            ("null", json!({"type": ["string", "null"]}), Ok(json!("null"))),
            ("[1]", json!({"anyOf": [{"type": "array"}, {"type": "null"}]}), Ok(json!([1]))),
            ("7.5", json!({"type": "integer"}), Err("integer".to_owned())),
            ("yes", json!({"type": ["null", "boolean"]}), Err("boolean or null".to_owned())),
        ];
        for (text, schema, expected) in cases {
            assert_eq!(typed(text, &schema, &root), expected, "{text} under {schema}");
        }
    }
}
