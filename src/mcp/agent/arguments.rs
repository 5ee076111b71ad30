//! Fitting a model's arguments to an operation's parameters, with every text and document kept as it was written.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::Value as Json;
use serde_json::value::RawValue;
use wip_protocol::{OperationDeclaration, TypeExpr, Value};

use super::session::ToolError;
use crate::worldspace::{Members, from_json, is_string, require_small, write_json};

/// The `length` that `read` and `events` are given if the agent gives none, so that large content comes in parts.
const READ_BYTES: i64 = 32_000;

/// The arguments of one call.
#[derive(Default)]
pub(super) struct Arguments<'a> {
    /// The arguments for `wip-http` to check and encode. It copies an argument several times, so each text is an empty
    /// string here, and its content is in `texts`.
    pub(super) outline: BTreeMap<String, Value>,
    texts: BTreeMap<String, Argument<'a>>,
}

#[derive(Clone, Copy, Serialize)]
#[serde(untagged)]
enum Argument<'a> {
    AsItIs(&'a RawValue),
    /// JSON that is sent inside a string, so that no parser on the way changes its spelling.
    Quoted(&'a str),
}

impl<'a> Arguments<'a> {
    /// Checks the `given` arguments against the operation's parameters. A `null` counts as a missing argument. Where a
    /// string is due, a JSON object or array is accepted and sent as its text.
    pub(super) fn fit(operation: &OperationDeclaration, given: &Members<'a>) -> Result<Self, ToolError> {
        let wrong = |what: String| {
            let parameters =
                operation.parameters.iter().map(|it| format!("{}{}", it.name, if it.required { "" } else { "?" }));
            format!("{what}; the operation is {}({})", operation.name, parameters.collect::<Vec<_>>().join(", "))
        };
        let mut arguments = Self::default();
        for (name, json) in given.iter().filter(|(_, json)| json.get() != "null") {
            let parameter = operation.parameters.iter().find(|parameter| parameter.name == name);
            let parameter = parameter.ok_or_else(|| wrong(format!("unknown argument `{name:.80}`")))?;
            arguments.add(name, &parameter.r#type, json).map_err(wrong)?;
        }
        let is_missing = |name: &String| !arguments.outline.contains_key(name);
        if let Some(missing) = operation.parameters.iter().find(|it| it.required && is_missing(&it.name)) {
            return Err(wrong(format!("the argument `{}` is missing", missing.name)));
        }
        if matches!(operation.name.as_str(), "read" | "events") {
            arguments.outline.entry("length".into()).or_insert(Value::Integer(READ_BYTES));
        }
        Ok(arguments)
    }

    fn add(&mut self, name: &str, kind: &TypeExpr, json: &'a RawValue) -> Result<(), ToolError> {
        let text = match kind {
            TypeExpr::String | TypeExpr::Json if is_string(json) => Argument::AsItIs(json),
            TypeExpr::String if !json.get().starts_with(['{', '[']) => {
                return Err(format!("`{name}` must be a string"));
            }
            TypeExpr::String | TypeExpr::Json => Argument::Quoted(json.get()),
            _ => {
                self.outline.insert(name.into(), small_value(name, kind, json)?);
                return Ok(());
            }
        };
        self.outline.insert(name.into(), Value::String(String::new()));
        self.texts.insert(name.into(), text);
        Ok(())
    }

    /// Puts the texts into `body`, which is a request that was encoded from the outline.
    pub(super) fn fill(&self, body: &[u8]) -> Result<Vec<u8>, ToolError> {
        #[derive(Serialize)]
        struct Request<'a> {
            #[serde(flatten)]
            rest: Members<'a>,
            arguments: BTreeMap<&'a str, Argument<'a>>,
        }

        let mut rest = Members::of("the request", body).map_err(|error| error.to_string())?;
        let outline = rest.remove("arguments").map_or("{}", RawValue::get);
        let outline = Members::of("`arguments`", outline.as_bytes()).map_err(|error| error.to_string())?;
        let arguments =
            outline.iter().map(|(name, json)| (name, *self.texts.get(name).unwrap_or(&Argument::AsItIs(json))));
        // No limit is needed here. The agent's line was limited, and a server behind a URL applies its own limit.
        write_json("the request", &Request { rest, arguments: arguments.collect() }, usize::MAX)
            .map_err(|error| error.to_string())
    }
}

fn small_value(name: &str, kind: &TypeExpr, json: &RawValue) -> Result<Value, ToolError> {
    require_small(&format!("`{name}`"), json.get().as_bytes()).map_err(|error| error.to_string())?;
    let json: Json = serde_json::from_str(json.get()).map_err(|error| format!("`{name}` cannot be read: {error}"))?;
    match kind {
        TypeExpr::Integer if !json.is_u64() => Err(format!("`{name}` must be a whole number")),
        TypeExpr::Boolean if !json.is_boolean() => Err(format!("`{name}` must be a boolean")),
        TypeExpr::List { .. } if !json.is_array() => Err(format!("`{name}` must be a list")),
        _ => Ok(from_json(json)),
    }
}
