//! MCP's stdio transport: one JSON-RPC message a line.
//!
//! This replaces rmcp's reader, for two reasons. That reader parses each line into a tree, which changes the spelling
//! of a tool's arguments. It also skips a line that does not parse, so the client waits for ever. This reader keeps the
//! arguments as text, and answers every bad request.

use std::future::Future;
use std::io::{self, BufRead};
use std::ops::Range;
use std::pin::Pin;
use std::sync::Arc;

use rmcp::model::{ClientJsonRpcMessage, RequestId, ServerJsonRpcMessage};
use rmcp::transport::Transport;
use rmcp::transport::async_rw::AsyncRwTransport;
use rmcp::{ErrorData, RoleServer};
use serde::de::IgnoredAny;
use tokio::sync::mpsc;

use crate::base::error::{Error, Result};
use crate::base::limits;
use crate::mcp::framing::{self, BYTE_ORDER_MARK, END_BYTES, Frame, id_at_an_end};
use crate::worldspace::Members;

/// The `arguments` of a `tools/call`, as the client wrote them. They travel in the request's extensions.
#[derive(Clone)]
pub(super) struct ToolArguments {
    line: Arc<Vec<u8>>,
    range: Range<usize>,
}

impl ToolArguments {
    pub(super) fn json(&self) -> &[u8] {
        &self.line[self.range.clone()]
    }
}

enum Line {
    Message(ClientJsonRpcMessage),
    /// A line that cannot be read, and the reply to it.
    Refused(ServerJsonRpcMessage),
    /// A blank line, or a notification that cannot be read. JSON-RPC forbids a reply to a notification.
    Ignored,
}

pub(super) struct Stdio {
    lines: mpsc::Receiver<Line>,
    writer: AsyncRwTransport<RoleServer, tokio::io::Empty, tokio::io::Stdout>,
    /// The reply to a bad line, while it is being written. rmcp may cancel `receive` halfway, so the write is kept here
    /// for the next call to finish.
    refusal: Option<Pin<Box<dyn Future<Output = io::Result<()>> + Send>>>,
}

impl Stdio {
    /// Begins to read stdin. A read cannot be cancelled, so it is done on a thread that is never joined.
    pub(super) fn open() -> Result<Self> {
        let (sender, lines) = mpsc::channel(1);
        let read = move || loop {
            match read_line(&mut io::stdin().lock()) {
                Ok(Some(line)) => {
                    if sender.blocking_send(line).is_err() {
                        return;
                    }
                }
                Ok(None) => return,
                Err(error) => return tracing::error!(%error, "cannot read stdin"),
            }
        };
        let thread = std::thread::Builder::new().name("romdb-stdin".into()).spawn(read);
        thread.map_err(|error| Error::io("cannot start a thread", error))?;
        Ok(Self { lines, writer: AsyncRwTransport::new(tokio::io::empty(), tokio::io::stdout()), refusal: None })
    }
}

impl Transport<RoleServer> for Stdio {
    type Error = io::Error;

    fn send(&mut self, message: ServerJsonRpcMessage) -> impl Future<Output = io::Result<()>> + Send + 'static {
        self.writer.send(message)
    }

    async fn receive(&mut self) -> Option<ClientJsonRpcMessage> {
        loop {
            if let Some(refusal) = &mut self.refusal {
                let written = refusal.await;
                self.refusal = None;
                written.ok()?;
            }
            match self.lines.recv().await? {
                Line::Message(message) => return Some(message),
                Line::Refused(reply) => self.refusal = Some(Box::pin(self.writer.send(reply))),
                Line::Ignored => {}
            }
        }
    }

    async fn close(&mut self) -> io::Result<()> {
        // An unfinished reply holds the writer's lock.
        self.refusal = None;
        self.writer.close().await
    }
}

/// The next line, or `None` at the end of the input.
fn read_line(input: &mut impl BufRead) -> io::Result<Option<Line>> {
    Ok(framing::read(input, limits::REQUEST_BYTES)?.map(|frame| match frame {
        Frame::Whole(line) => parse(line),
        Frame::TooLong { ends, fault } => {
            refuse(ErrorData::invalid_request(fault.message().to_owned(), None), id_at_an_end(&ends))
        }
    }))
}

fn parse(line: Vec<u8>) -> Line {
    let json = line.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&line);
    if json.trim_ascii().is_empty() {
        return Line::Ignored;
    }
    let members = match Members::of("the line", json) {
        Ok(members) => members,
        Err(error) => {
            let is_json = str::from_utf8(json).is_ok_and(|json| serde_json::from_str::<IgnoredAny>(json).is_ok());
            let message = error.message().to_owned();
            let error =
                if is_json { ErrorData::invalid_request(message, None) } else { ErrorData::parse_error(message, None) };
            return refuse(error, id_at_an_end(json));
        }
    };
    let (id, has_method) = (members.get("id"), members.get("method").is_some());
    let fault = match decode(members) {
        Ok(Decoded { message: ClientJsonRpcMessage::Notification(_), .. }) if id.is_some() => {
            Error::invalid("the request's `id` must be a string or a whole number, and its `params` an object")
        }
        Ok(Decoded { mut message, arguments }) => {
            if let Some(arguments) = arguments {
                let start = arguments.as_ptr().addr() - line.as_ptr().addr();
                let range = start..start + arguments.len();
                debug_assert!(range.end <= line.len(), "the arguments are a slice of the line");
                message.insert_extension(ToolArguments { line: Arc::new(line), range });
            }
            return Line::Message(message);
        }
        Err(error) if id.is_none() && has_method => {
            tracing::warn!(%error, "a notification cannot be read");
            return Line::Ignored;
        }
        Err(error) => error,
    };
    let id = id.filter(|id| has_method && id.get().len() <= END_BYTES);
    let id = id.and_then(|id| serde_json::from_str(id.get()).ok());
    refuse(ErrorData::invalid_request(fault.message().to_owned(), None), id)
}

struct Decoded<'a> {
    /// The message, without a tool's arguments.
    message: ClientJsonRpcMessage,
    /// A tool's arguments, as a slice of the line.
    arguments: Option<&'a str>,
}

fn decode(mut members: Members<'_>) -> Result<Decoded<'_>> {
    let what = "the message, apart from a tool's arguments,";
    let method = members.get("method").and_then(|method| serde_json::from_str::<String>(method.get()).ok());
    let (mut arguments, mut params_left) = (None, None);
    if let (Some("tools/call"), Some(params)) = (method.as_deref(), members.get("params")) {
        let mut params = Members::of("`params`", params.get().as_bytes())?;
        arguments = params.remove("arguments").map(|json| json.get()).filter(|json| *json != "null");
        params_left = Some(params.to_small_json(what)?);
        members.remove("params");
    }
    let mut members: Members<'_> = members;
    if let Some(params) = &params_left {
        members.set("params", params);
    }
    let message = serde_json::from_str(members.to_small_json(what)?.get())
        .map_err(|error| Error::invalid(format!("this is not a JSON-RPC 2.0 message: {:.300}", error.to_string())))?;
    Ok(Decoded { message, arguments })
}

fn refuse(error: ErrorData, id: Option<RequestId>) -> Line {
    Line::Refused(ServerJsonRpcMessage::error(error, id))
}
