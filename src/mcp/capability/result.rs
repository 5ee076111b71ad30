//! What a tool's answer does to the run's value.

use std::collections::HashSet;

use serde_json::value::RawValue;

use super::McpTool;
use super::crashes::Sdk;
use super::json::{self, Members};
use super::line::Answer;
use super::schema::Schemas;
use crate::format::record::Value;
use crate::run::{Call, CallError, Output};

/// The code of a call that failed in the tool or its server.
const TOOL_ERROR: &str = "TOOL_ERROR";
/// The key for a result that has no members of its own.
pub(super) const RESULT: &str = "result";
/// The key for text beside a structured result.
const RESULT_TEXT: &str = "result_text";
/// The key for the blocks that are not plain text.
const RESULT_CONTENT: &str = "result_content";

/// The parts of a complete result.
struct Parts<'a> {
    is_error: bool,
    structured: Option<&'a RawValue>,
    /// The text of each text block and each embedded resource that has one.
    texts: Vec<String>,
    /// Every content block except those of plain text.
    blocks: Vec<&'a RawValue>,
}

impl McpTool {
    pub(super) fn output(
        &self,
        call: &Call,
        schemas: &Schemas,
        answer: &Answer,
        sdk: Sdk,
    ) -> Result<Output, CallError> {
        let name = &self.name;
        let result = match answer {
            Answer::Result(result) => result,
            Answer::Error(error) if error.is_refusal() => {
                return Err(CallError::new(TOOL_ERROR, format!("the tool `{name}` did not run: {error}")));
            }
            Answer::Error(error) => {
                let message = format!("the tool `{name}` may have run, and its server gave {error}");
                return Err(CallError::unusable(TOOL_ERROR, message));
            }
        };
        let unusable = |why: String| {
            let message =
                format!("the tool `{name}` gave a result that cannot be used, as {why}: {:.4000}", result.get());
            CallError::unusable(TOOL_ERROR, message)
        };
        let parts = Parts::of(result).map_err(unusable)?;
        if parts.is_error {
            let complaint = parts.complaint();
            return Err(if sdk.leaves_outcome_open(&complaint, name) {
                CallError::unusable(
                    TOOL_ERROR,
                    format!("the tool `{name}` may have run, and its server said: {complaint}"),
                )
            } else {
                CallError::new(TOOL_ERROR, format!("the tool `{name}` failed: {complaint}"))
            });
        }
        schemas.check_result(parts.structured).map_err(unusable)?;
        let mut value = without_stale_keys(call, schemas);
        let written = parts.write_over(&mut value).map_err(unusable)?;
        // A later call learns from this call's record which keys this call wrote. A record lists only changes, so the
        // keys are restated in case their texts did not change.
        let earlier = call.own_earlier_output();
        let restated = written.iter_shared().filter(|(key, _)| earlier.get(key).is_none());
        Ok(Output { value, restated: restated.map(|(key, text)| (key.clone(), text.clone())).collect() })
    }
}

/// The call's input, without the keys that a later step could mistake for a part of this call's result.
fn without_stale_keys(call: &Call, schemas: &Schemas) -> Value {
    let (mut value, earlier) = (call.input().clone(), call.own_earlier_output());
    let declared = schemas.result_keys().map(String::as_str);
    for key in earlier.iter().map(|(key, _)| key).chain(declared).chain([RESULT_TEXT, RESULT_CONTENT]) {
        value.remove(key);
    }
    value
}

impl<'a> Parts<'a> {
    fn of(result: &'a RawValue) -> Result<Self, String> {
        let result = Members::of(result).ok_or("it is not an object")?;
        if result.get("resultType").is_some_and(|kind| json::as_text(kind) != "complete") {
            return Err("it is not complete, and romdb can neither give more input nor follow a task".into());
        }
        let is_error = result.get("isError").map_or(Some(false), json::read).ok_or("its isError is not a boolean")?;
        // A structured result may be `null`, which `get` passes over.
        let structured = result.0.iter().rfind(|(key, _)| key == "structuredContent").map(|(_, json)| *json);
        let content: Vec<&RawValue> = match result.get("content") {
            Some(content) => json::read(content).ok_or("its content is not a list")?,
            None if is_error || structured.is_some() => Vec::new(),
            None => return Err("it has no content".into()),
        };
        let mut parts = Self { is_error, structured, texts: Vec::new(), blocks: Vec::new() };
        for block in content {
            parts.add(block);
        }
        Ok(parts)
    }

    fn add(&mut self, block: &'a RawValue) {
        let Some(members) = Members::of(block) else { return self.blocks.push(block) };
        match (members.read::<String>("type").as_deref(), members.read("text")) {
            (Some("text"), Some(text)) => return self.texts.push(text),
            (Some("resource"), _) => {
                if let Some(text) = members.read::<Members<'_>>("resource").and_then(|resource| resource.read("text")) {
                    self.texts.push(text);
                }
            }
            _ => {}
        }
        self.blocks.push(block);
    }

    /// All that a failed tool said.
    fn complaint(mut self) -> String {
        if let Some(structured) = self.structured.filter(|json| !json::is_null(json) && !self.texts_repeat(json)) {
            self.texts.push(json::compact(structured));
        }
        self.texts.extend(self.blocks.into_iter().map(json::compact));
        self.texts.join("\n")
    }

    /// Writes the result over `value`, and returns the members that were written.
    fn write_over(&self, value: &mut Value) -> Result<Value, String> {
        let mut entries: Vec<(String, Option<String>)> = Vec::new();
        let structured = self.structured.filter(|json| !json::is_null(json));
        match structured.map(|json| Members::of(json).ok_or(json)) {
            Some(Ok(Members(members))) => {
                let entry =
                    |(key, json): (String, &RawValue)| (key, (!json::is_null(json)).then(|| json::as_text(json)));
                entries.extend(members.into_iter().map(entry));
            }
            Some(Err(other)) => entries.push((RESULT.into(), Some(json::as_text(other)))),
            None => entries.push((RESULT.into(), Some(self.texts.join("\n")))),
        }
        if structured.is_some_and(|json| !self.texts_repeat(json)) {
            entries.push((RESULT_TEXT.into(), Some(self.texts.join("\n"))));
        }
        if !self.blocks.is_empty() {
            let blocks: Vec<_> = self.blocks.iter().copied().map(json::compact).collect();
            entries.push((RESULT_CONTENT.into(), Some(format!("[{}]", blocks.join(",")))));
        }

        let (mut keys, mut written) = (HashSet::new(), Value::new());
        for (key, text) in &entries {
            match text {
                _ if !keys.insert(key) => return Err(format!("it gives `{key:.80}` twice")),
                Some(_) if key.trim().is_empty() => return Err("it has a blank key".into()),
                Some(text) => written.insert(key.as_str(), text.as_str()),
                None => _ = value.remove(key),
            }
        }
        value.overwrite(&written);
        value.check_size("the value with it").map(|()| written).map_err(|error| error.message().to_owned())
    }

    /// Whether the texts only repeat `structured`. The protocol asks servers to repeat a structured result as text.
    fn texts_repeat(&self, structured: &RawValue) -> bool {
        let says = |text: &str, json: &RawValue| {
            let meant = json::as_text(json);
            text == meant || serde_json::from_str(text).is_ok_and(|written| json::compact(written) == meant)
        };
        let repeats = |json: &RawValue| match &self.texts[..] {
            [] => true,
            [text] if text.is_empty() || says(text, json) => true,
            texts => json::read::<Vec<&RawValue>>(json).is_some_and(|items| {
                items.len() == texts.len() && texts.iter().zip(items).all(|(text, item)| says(text, item))
            }),
        };
        // Python's SDK wraps a result that is not an object as `{"result": ...}`. For a list, it sends one text block
        // for each item.
        repeats(structured) || Members::of(structured).and_then(|object| object.get(RESULT)).is_some_and(repeats)
    }
}
