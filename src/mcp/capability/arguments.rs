//! A tool's arguments: texts from the plan and the value, typed by the tool's input schema.

use std::collections::BTreeMap;

use serde_json::value::{RawValue, to_raw_value};

use super::schema::Schemas;
use super::{McpTool, json};
use crate::run::{Call, CallError};

pub(super) type Arguments = BTreeMap<String, Box<RawValue>>;

impl McpTool {
    /// The tool's arguments: the plan's args, then the members that `from_value` maps, then the call id. A later source
    /// replaces an earlier one.
    pub(super) fn arguments(&self, call: &Call, schemas: &Schemas) -> Result<Arguments, CallError> {
        let (tool, mut texts) = (&self.name, call.args().clone());
        for (argument, key) in &self.from_value {
            match call.input().shared(key) {
                Some(text) => texts.insert(argument.as_str(), text.clone()),
                None if texts.get(argument).is_none() && schemas.requires(argument) => {
                    return Err(CallError::failed(format!(
                        "`{tool}` needs `{argument}`, and the value has no `{key}`"
                    )));
                }
                None => {}
            }
        }
        if let Some(argument) = &self.call_id {
            texts.insert(argument.as_str(), call.id());
        }
        let argument = |(name, text): (&str, &str)| {
            let types = schemas.types_of(name);
            typed(text, &types).map(|json| (name.to_owned(), json)).ok_or_else(|| {
                let types = types.join(" or ");
                CallError::failed(format!("`{tool}` takes `{name}` as {types}, and `{text:.80}` is not that"))
            })
        };
        texts.iter().map(argument).collect()
    }
}

/// `text` as JSON of one of `types`, or `None` if it fits none. The text stays a string wherever a string is allowed.
fn typed(text: &str, types: &[&str]) -> Option<Box<RawValue>> {
    if types.is_empty() || types.contains(&"string") {
        return to_raw_value(text).ok();
    }
    let json: &RawValue = serde_json::from_str(text).ok()?;
    let found = json::type_of(json.get());
    let fits = types.contains(&found) || (found == "integer" && types.contains(&"number"));
    fits.then(|| RawValue::from_string(json::compact(json)).ok())?
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn texts_take_the_type_that_the_schema_asks_for() {
        let definitions = json!({"Level": {"enum": [1, 2]}, "Cycle": {"$ref": "#/$defs/Cycle"}});
        let cases = [
            ("7", json!({"type": "string"}), Some(r#""7""#)),
            ("7", json!({"type": "integer"}), Some("7")),
            (" 7 ", json!({"type": "number"}), Some("7")),
            ("7", json!({}), Some(r#""7""#)),
            ("7", json!({"$ref": "#/$defs/Cycle"}), Some(r#""7""#)),
            ("2", json!({"$ref": "#/$defs/Level"}), Some("2")),
            ("null", json!({"type": ["string", "null"]}), Some(r#""null""#)),
            ("[\n1.0]", json!({"anyOf": [{"type": "array"}, {"type": "null"}]}), Some("[1.0]")),
            ("7.5", json!({"type": "integer"}), None),
            ("yes", json!({"type": ["null", "boolean"]}), None),
        ];
        for (text, schema, expected) in cases {
            let entry = json!({"inputSchema": {"properties": {"a": schema}, "$defs": definitions}});
            let schemas = Schemas::of(to_raw_value(&entry).unwrap()).unwrap();
            let json = typed(text, &schemas.types_of("a"));
            assert_eq!(json.as_deref().map(RawValue::get), expected, "{text} under {schema}");
        }
    }
}
