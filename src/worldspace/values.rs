//! The values that operations share: outcomes, problems and plain JSON.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value as JsonValue;
use wip_interface::{CodecError, OperationResult, TypeDeclaration, TypeExpr, UnionCase, WipType};
use wip_protocol::{MAX_SAFE_INTEGER, UNION_CASE_FIELD, UNION_VALUE_FIELD, Value};

use crate::base::error::{Error, ErrorCause, ErrorKind, Result};

/// All that a client is told about a bug in romdb.
pub(crate) const BUG_MESSAGE: &str = "the server has a bug; its log has the cause";

/// What every operation returns: the union of `ok` and `error`. WIP hides the text of a failed operation from the
/// client, so romdb's errors travel as successful results of the case `error`.
pub struct Outcome<T>(Result<T>);

/// Runs an operation's body, and wraps its value or its error as an [`Outcome`].
pub fn attempt<T>(body: impl FnOnce() -> Result<T>) -> OperationResult<Outcome<T>> {
    Ok(Outcome(body()))
}

#[cfg(feature = "server")]
impl<T> Outcome<T> {
    pub fn into_result(self) -> Result<T> {
        self.0
    }
}

impl<T: WipType> WipType for Outcome<T> {
    fn type_expr() -> TypeExpr {
        let case = |name: &str, payload| UnionCase { name: name.into(), documentation: None, payload: Some(payload) };
        TypeExpr::Union { cases: vec![case("ok", T::type_expr()), case("error", Problem::type_expr())] }
    }

    fn collect_declarations(declarations: &mut Vec<TypeDeclaration>) {
        T::collect_declarations(declarations);
        Problem::collect_declarations(declarations);
    }

    fn encode(self) -> Result<Value, CodecError> {
        let (case, value) = match self.0 {
            Ok(value) => ("ok", value.encode()?),
            Err(error) => ("error", Problem::of(&error).encode()?),
        };
        let case = Value::String(case.into());
        Ok(Value::Record(BTreeMap::from([(UNION_CASE_FIELD.into(), case), (UNION_VALUE_FIELD.into(), value)])))
    }

    fn decode(_: Value) -> Result<Self, CodecError> {
        Err(CodecError::new("an outcome is never an argument"))
    }
}

/// Why an operation failed, and where in the given text.
#[derive(WipType)]
struct Problem {
    kind: String,
    code: String,
    message: String,
    help: Option<String>,
    line: Option<usize>,
    column: Option<usize>,
    path: Option<String>,
    /// If an append expected another number: the one that the stream's next event gets.
    next: Option<u64>,
}

/// What a client may be told of `error`.
pub(super) fn for_client(error: Error) -> Error {
    // A file that the server cannot find is the server's failure. To a client, *not found* is about the archive.
    if error.has_cause(&ErrorCause::FileNotFound) {
        return for_client(Error::new(ErrorKind::Io, format!("{error:#}")));
    }
    // An I/O error names the server's files, and a bug's message can quote a panic. Only the log gets those.
    let stand_in = match error.kind() {
        ErrorKind::Io => "the server could not use its archive; its log has the cause",
        ErrorKind::Internal => BUG_MESSAGE,
        _ => return error,
    };
    tracing::error!(?error, "an operation failed");
    Error::new(error.kind(), stand_in).with_code(error.code().to_owned())
}

impl Problem {
    fn of(error: &Error) -> Self {
        let error = for_client(error.clone());
        let (kind, code) = (error.kind().to_string(), error.code().to_owned());
        let location = error.location();
        Self {
            kind,
            code,
            message: error.message().into(),
            help: error.help().map(str::to_owned),
            line: location.map(|location| location.line),
            column: location.map(|location| location.column),
            path: location.and_then(|location| location.path.clone()),
            next: if let Some(ErrorCause::NextEvent(next)) = error.known_cause() { Some(*next) } else { None },
        }
    }
}

/// Any JSON value, as WIP's type `json`.
pub struct Json(Value);

impl Json {
    pub fn of(value: &impl serde::Serialize) -> Result<Self> {
        let json = serde_json::to_value(value).map_err(|error| Error::invalid("cannot write JSON").with_source(error));
        json.map(|json| Self(from_json(json)))
    }

    #[cfg(feature = "server")]
    pub fn into_json(self) -> JsonValue {
        to_json(self.0)
    }
}

impl WipType for Json {
    fn type_expr() -> TypeExpr {
        TypeExpr::Json
    }

    fn collect_declarations(_: &mut Vec<TypeDeclaration>) {}

    fn encode(self) -> Result<Value, CodecError> {
        Ok(self.0)
    }

    fn decode(value: Value) -> Result<Self, CodecError> {
        Ok(Self(value))
    }
}

pub(crate) fn from_json(json: JsonValue) -> Value {
    match json {
        JsonValue::Null => Value::Unit,
        JsonValue::Bool(value) => Value::Boolean(value),
        JsonValue::Number(number) => match number.as_i64() {
            Some(integer) if integer.unsigned_abs() <= MAX_SAFE_INTEGER.unsigned_abs() => Value::Integer(integer),
            _ => number.as_f64().map_or(Value::Unit, Value::Number),
        },
        JsonValue::String(text) => Value::String(text),
        JsonValue::Array(items) => Value::List(items.into_iter().map(from_json).collect()),
        JsonValue::Object(members) => {
            Value::Record(members.into_iter().map(|(name, value)| (name, from_json(value))).collect())
        }
    }
}

/// Converts a value to its JSON on the wire, where bytes are base64. Strings are moved, not copied.
pub(super) fn to_json(value: Value) -> JsonValue {
    match value {
        Value::Unit => JsonValue::Null,
        Value::Boolean(value) => value.into(),
        Value::Integer(value) => value.into(),
        Value::Number(value) => value.into(),
        Value::String(text) => text.into(),
        Value::Bytes(bytes) => BASE64_STANDARD.encode(bytes).into(),
        Value::List(items) => items.into_iter().map(to_json).collect(),
        Value::Record(members) => members.into_iter().map(|(name, value)| (name, to_json(value))).collect(),
    }
}
