//! What a line of a server's stdout holds: JSON-RPC messages, log text, or both.

use std::fmt;

use serde::Deserializer as _;
use serde::de::{IgnoredAny, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::json::{self, Members};

/// The error codes with which a server refuses a request before any tool runs: the request cannot be parsed, is not
/// valid, or names no known method. Any other code may come after the tool has run, even "invalid params".
pub(super) const REFUSALS: [i64; 3] = [-32700, -32600, -32601];

/// A message from the server.
pub(in crate::mcp) enum Message {
    Request { id: Box<RawValue>, method: String },
    Notification { method: String },
    Response(Response),
}

/// An answer to a request, or what looks like a damaged one.
pub(in crate::mcp) struct Response {
    /// `None` if the server does not say which request it answers, or that part cannot be read.
    pub(in crate::mcp) id: Option<String>,
    /// The answer, or why it cannot be read.
    pub(super) answer: Result<Answer, String>,
    /// Whether the response's line holds nothing else. A response among other text may be a copy in the server's log.
    pub(in crate::mcp) is_alone: bool,
}

pub(in crate::mcp) enum Answer {
    Result(Box<RawValue>),
    Error(RpcError),
}

/// The `error` of a JSON-RPC response.
pub(in crate::mcp) struct RpcError(Box<RawValue>);

impl RpcError {
    pub(super) fn is_refusal(&self) -> bool {
        Members::of(&self.0).and_then(|error| error.read("code")).is_some_and(|code| REFUSALS.contains(&code))
    }
}

impl fmt::Display for RpcError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let error = Members::of(&self.0);
        let [code, message, data] = ["code", "message", "data"].map(|key| error.as_ref()?.get(key).map(json::as_text));
        let (Some(code), Some(message)) = (code, message) else { return write!(f, "error {:.2000}", self.0.get()) };
        write!(f, "error {code:.20}, {message:.2000}")?;
        data.map_or(Ok(()), |data| write!(f, " ({data:.2000})"))
    }
}

/// The members of an object that tell what kind of message it is, as far as the object could be read.
#[derive(Default)]
struct Envelope<'a> {
    has_version: bool,
    id: Option<&'a RawValue>,
    method: Option<String>,
    /// Whether a `result` or an `error` began, even if it could not be read.
    began_result: bool,
    began_error: bool,
    answers: Vec<Answer>,
}

impl<'de> Visitor<'de> for &mut Envelope<'de> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        while let Some(key) = map.next_key::<String>()? {
            self.has_version |= key == "jsonrpc";
            self.began_result |= key == "result";
            self.began_error |= key == "error";
            match (key.as_str(), map.next_value::<Option<&RawValue>>()?) {
                ("id", id) => self.id = id,
                ("method", method) => self.method = method.map(json::as_text),
                ("result", Some(result)) => self.answers.push(Answer::Result(result.to_owned())),
                ("error", Some(error)) => self.answers.push(Answer::Error(RpcError(error.to_owned()))),
                _ => {}
            }
        }
        Ok(())
    }
}

impl Envelope<'_> {
    /// The message that a complete object stands for. `None` if the object seems to be a line of the server's log in
    /// JSON.
    fn message(mut self, text: &str, is_alone: bool) -> Option<Message> {
        match (self.method.take(), self.id) {
            // A request among log text is more likely a copy of romdb's own request. A ping cannot be such a copy,
            // because romdb never sends one.
            (Some(method), Some(_)) if !is_alone && method != "ping" => None,
            (Some(method), Some(id)) => Some(Message::Request { id: id.to_owned(), method }),
            (Some(method), None) => Some(Message::Notification { method }),
            (None, _) if !(self.began_result || self.began_error || (self.has_version && is_alone)) => None,
            (None, None) if !self.has_version => None,
            (None, _) => {
                let answer = self.answers.pop().filter(|_| self.answers.is_empty());
                let answer = answer.ok_or_else(|| format!("it must have one result or one error: {text:.2000}"));
                Some(self.response(answer, is_alone))
            }
        }
    }

    /// Whether an object that is not JSON to its end was meant as a response.
    fn is_damaged_response(&self, text: &str, begins_line: bool) -> bool {
        let began_answer = (self.began_result || self.began_error) && text.contains("\"jsonrpc\"");
        self.method.is_none() && (began_answer || (begins_line && (self.has_version || self.began_result)))
    }

    fn response(&self, answer: Result<Answer, String>, is_alone: bool) -> Message {
        Message::Response(Response { id: self.id.map(json::as_text), answer, is_alone })
    }
}

/// The messages in a line. Servers log to stdout by mistake, and do not always end their log lines. A line may
/// therefore hold no message, or messages with other text around them.
pub(in crate::mcp) fn messages(line: &[u8]) -> Vec<Message> {
    let line = String::from_utf8_lossy(line);
    let line = json::mend_surrogates(line.trim_start_matches('\u{feff}').trim());
    let (mut messages, mut rest) = (Vec::new(), &*line);
    while let Some(start) = object_start(rest) {
        rest = &rest[start..];
        let (mut envelope, begins_line) = (Envelope::default(), rest.len() == line.len());
        if let Err(fault) = serde_json::Deserializer::from_str(rest).deserialize_map(&mut envelope) {
            if envelope.is_damaged_response(rest, begins_line) {
                messages.push(envelope.response(Err(format!("it is not JSON ({fault}): {rest:.2000}")), begins_line));
            }
            break;
        }
        let mut values = serde_json::Deserializer::from_str(rest).into_iter::<IgnoredAny>();
        let (text, after) = rest.split_at(values.next().map_or(rest.len(), |_| values.byte_offset().max(1)));
        messages.extend(envelope.message(text, begins_line && after.is_empty()));
        rest = after;
    }
    messages
}

/// Where the first object with a member begins.
fn object_start(text: &str) -> Option<usize> {
    text.match_indices('{').map(|(at, _)| at).find(|at| text[at + 1..].trim_start().starts_with('"'))
}
