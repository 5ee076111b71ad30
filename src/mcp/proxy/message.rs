//! Reading a line from the client so strictly that no server can find another tool call in it than the proxy does.
//!
//! Readers of JSON disagree on repeated keys, on the case of keys, on what ends a line and on what is JSON at all. A
//! line whose tool calls depend on any of that is refused.

use serde_json::value::RawValue;

use super::refusal::Refusal;
use crate::mcp::framing::{BYTE_ORDER_MARK, END_BYTES};
use crate::mcp::json::{self, Members};

const CALL: &str = "tools/call";
/// The longest name of a tool. The protocol asks for at most 128 characters.
const NAME_BYTES: usize = 1024;

/// The id of a request, as it was written.
#[derive(Clone, Debug)]
pub(super) struct Id(pub(super) Box<RawValue>);

impl Id {
    /// `None` unless `json` is a short string or number.
    pub(super) fn of(json: &RawValue) -> Option<Self> {
        let is_id = matches!(json::type_of(json.get()), "string" | "integer" | "number");
        (is_id && json.get().len() <= END_BYTES).then(|| Self(json.to_owned()))
    }

    /// A text that is equal for two spellings of one id, such as `7` and `7.0`. A server may answer with either.
    pub(super) fn key(&self) -> String {
        /// Up to here a float holds every whole number.
        const EXACT: f64 = (1u64 << 53) as f64;

        match self.0.get().parse::<f64>() {
            // Adding zero turns -0 into 0.
            Ok(number) if number.abs() < EXACT => (number + 0.0).to_string(),
            _ => json::compact(&self.0),
        }
    }

    /// Whether a careless server could answer this id with `text`: a number in quotes or without them, or rounded.
    pub(super) fn resembles(&self, text: &str) -> bool {
        let own = json::as_text(&self.0);
        own == text || own.parse::<f64>().is_ok_and(|number| text.parse() == Ok(number))
    }
}

/// A `tools/call` request.
pub(super) struct ToolCall {
    pub(super) id: Id,
    pub(super) tool: String,
    /// `None` if they are absent or null.
    pub(super) arguments: Option<Box<RawValue>>,
    /// The other members of `params`, such as `_meta`, as written.
    pub(super) others: Vec<(String, Box<RawValue>)>,
}

impl ToolCall {
    pub(super) fn other(&self, key: &str) -> Option<&RawValue> {
        let member = self.others.iter().rfind(|(name, _)| name == key);
        member.map(|(_, value)| &**value).filter(|value| !json::is_null(value))
    }
}

/// A message from the client.
pub(super) enum Message {
    Call(ToolCall),
    /// Any other request.
    Request {
        id: Id,
        interest: Interest,
    },
    /// The cancellation of the request with this id.
    Cancellation(Id),
    /// Any other notification, or the answer to a request from the server.
    Other,
}

/// What the proxy wants from the answer to a request that is no tool call.
#[derive(Clone)]
pub(super) enum Interest {
    Nothing,
    ToolNames,
    /// The answer may hold the result of a call that the server ran as the task with this id.
    Task(Option<Id>),
}

impl Message {
    /// The id that the sender expects an answer to.
    pub(super) fn id(&self) -> Option<&Id> {
        match self {
            Self::Call(ToolCall { id, .. }) | Self::Request { id, .. } => Some(id),
            Self::Cancellation(_) | Self::Other => None,
        }
    }
}

/// The messages of one line.
pub(super) struct Line {
    pub(super) messages: Vec<Message>,
    /// Whether they are a JSON-RPC batch, which is answered with an array.
    pub(super) is_batch: bool,
}

/// The JSON values that a line holds, and whether they are in an array. A blank line holds none.
pub(super) fn split(line: &[u8]) -> Result<(Vec<Members<'_>>, bool), String> {
    let line = line.strip_prefix(BYTE_ORDER_MARK).unwrap_or(line);
    let text = str::from_utf8(line).map_err(|_| "the line is not UTF-8".to_owned())?;
    let unreadable = |error: serde_json::Error| {
        format!("the line is not one JSON object, or one array of them: {:.200}", error.to_string())
    };
    match text.trim_ascii_start().bytes().next() {
        None => Ok((Vec::new(), false)),
        Some(b'[') => Ok((serde_json::from_str(text).map_err(unreadable)?, true)),
        Some(_) => Ok((vec![serde_json::from_str(text).map_err(unreadable)?], false)),
    }
}

pub(super) fn read(line: &[u8]) -> Result<Line, Refusal> {
    // To JSON a carriage return is white space, but Python's text streams end a line there.
    if memchr::memchr(b'\r', line.trim_ascii_end()).is_some() {
        return Err(Refusal::unreadable("the line has a carriage return before its end"));
    }
    let (objects, is_batch) = split(line).map_err(Refusal::unreadable)?;
    Ok(Line { messages: objects.iter().map(message).collect::<Result<_, _>>()?, is_batch })
}

/// The ids of the requests in a line that is refused, as far as they can be told, and whether they are in a batch.
pub(super) fn request_ids(line: &[u8]) -> (Vec<Id>, bool) {
    let Ok((objects, is_batch)) = split(line) else {
        let has_method = memchr::memmem::find(line, b"\"method\"").is_some();
        let id = crate::mcp::framing::id_at_an_end(line).filter(|_| has_method);
        return (id.map(Id).into_iter().collect(), false);
    };
    let requests = objects.iter().filter(|object| object.0.iter().any(|(key, _)| fold(key) == "method"));
    (requests.filter_map(|object| Id::of(object.get("id")?)).collect(), is_batch)
}

fn message(object: &Members<'_>) -> Result<Message, Refusal> {
    let Some(method) = only(object, "method")? else { return Ok(Message::Other) };
    let method: String = json::read(method).ok_or_else(|| Refusal::invalid("`method` must be a string of Unicode"))?;
    let (id, params) = (only(object, "id")?, only(object, "params")?);
    let id = id.map(|id| Id::of(id).ok_or_else(|| Refusal::invalid("`id` must be a short string or number")));
    let id = id.transpose()?;
    if method == CALL {
        let id = id.ok_or_else(|| Refusal::invalid("a tool call needs an `id`, or its result cannot be recorded"))?;
        return call(id, params).map(Message::Call);
    }
    if fold(&method) == fold(CALL) {
        return Err(Refusal::invalid(format!("the method {method:.80?} could be taken for \"{CALL}\"")));
    }
    let named_id = |key| Id::of(Members::of(params?)?.get(key)?);
    Ok(match (id, method.as_str()) {
        (Some(id), "tools/list") => Message::Request { id, interest: Interest::ToolNames },
        (Some(id), "tasks/result" | "tasks/get") => {
            Message::Request { id, interest: Interest::Task(named_id("taskId")) }
        }
        (Some(id), _) => Message::Request { id, interest: Interest::Nothing },
        (None, "notifications/cancelled") => named_id("requestId").map_or(Message::Other, Message::Cancellation),
        (None, _) => Message::Other,
    })
}

fn call(id: Id, params: Option<&RawValue>) -> Result<ToolCall, Refusal> {
    let params = params.and_then(Members::of).ok_or_else(|| Refusal::invalid("`params` must be an object"))?;
    let tool = only(&params, "name")?.and_then(json::read::<String>).filter(|name| name.len() <= NAME_BYTES);
    let tool = tool.ok_or_else(|| Refusal::invalid("the tool's `name` must be a short string of Unicode"))?;
    let arguments = only(&params, "arguments")?.map(RawValue::to_owned);
    let others = params.0.into_iter().filter(|(key, _)| key != "name" && key != "arguments");
    Ok(ToolCall { id, tool, arguments, others: others.map(|(key, value)| (key, value.to_owned())).collect() })
}

/// The member `key`, unless it is null. It is refused if a reader could take another member for it.
fn only<'a>(object: &Members<'a>, key: &str) -> Result<Option<&'a RawValue>, Refusal> {
    let mut alike = object.0.iter().filter(|(name, _)| fold(name) == key);
    match (alike.next(), alike.next()) {
        (None, _) => Ok(None),
        (Some((name, value)), None) if name == key => Ok(Some(*value).filter(|value| !json::is_null(value))),
        _ => Err(Refusal::invalid(format!("the key `{key}` is repeated, or spelt in another way"))),
    }
}

/// What is left of a name for the most lenient reader. Go ignores case, also outside ASCII, and can ignore `_` and `-`.
/// C stops at a zero byte.
pub(super) fn fold(name: &str) -> String {
    let letters = name.chars().take_while(|letter| *letter != '\0').flat_map(char::to_uppercase);
    letters.flat_map(char::to_lowercase).filter(|letter| letter.is_alphanumeric()).collect()
}
