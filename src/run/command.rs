//! Programs as capabilities and probes: one JSON request on stdin, one JSON reply on stdout.

use std::io::{BufWriter, Write};
use std::sync::Weak;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::ser::SerializeMap;
use serde::{Deserialize, Serialize, Serializer};
use serde_json::value::RawValue;

use super::capability::CAPABILITY_FAILED;
use super::process::{Exited, Program};
use super::{Call, CallError, Material};
use crate::id::RunId;
use crate::machine::RUNTIME_ERROR;
use crate::record::{Environment, Value};
use crate::{limits, text};

#[derive(Serialize)]
struct Request<'a> {
    capability: &'a str,
    run: &'a RunId,
    call: String,
    input: &'a Value,
    args: &'a Value,
    environment: &'a Environment,
    prompt: Option<&'a str>,
    materials: Vec<Content<'a>>,
}

/// A material with its bytes as `text`, or as `base64` if they are not UTF-8.
struct Content<'a>(&'a Material);

impl Serialize for Content<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(Some(3))?;
        map.serialize_entry("id", self.0.id())?;
        map.serialize_entry("digest", &self.0.digest())?;
        match str::from_utf8(self.0.bytes()) {
            Ok(text) => map.serialize_entry("text", text)?,
            Err(_) => map.serialize_entry("base64", &BASE64_STANDARD.encode(self.0.bytes()))?,
        }
        map.end()
    }
}

#[derive(Deserialize)]
struct Response<'a> {
    #[serde(borrow)]
    output: Option<&'a RawValue>,
    error: Option<Complaint>,
}

#[derive(Deserialize)]
struct Complaint {
    code: Option<Box<RawValue>>,
    #[serde(default)]
    message: String,
}

impl Complaint {
    fn into_error(self) -> CallError {
        // A code that is not a string, such as an HTTP status, is its JSON text.
        let code = self.code.map(|code| serde_json::from_str(code.get()).unwrap_or_else(|_| code.get().to_owned()));
        CallError::new(code.as_deref().unwrap_or(CAPABILITY_FAILED), self.message)
    }
}

impl Program {
    /// Makes a call. With `stdout_key` the program is a plain one, whose output goes under that key.
    pub(super) fn call(&self, call: &Call, stdout_key: Option<&str>) -> Result<Value, CallError> {
        let owned = call.clone();
        let exited = self.run(&call.workspace, limits::VALUE_BYTES, move |stdin| {
            let request = Request {
                capability: owned.capability(),
                run: owned.run(),
                call: owned.id(),
                input: owned.input(),
                args: owned.args(),
                environment: owned.environment(),
                prompt: owned.prompt(),
                materials: owned.materials().iter().map(Content).collect(),
            };
            let mut stdin = BufWriter::with_capacity(64 << 10, stdin);
            serde_json::to_writer(&mut stdin, &request)?;
            stdin.write_all(b"\n")?;
            stdin.flush()
        })?;
        let printed = self.printed(&exited)?;
        match stdout_key {
            Some(key) => Ok(call.input().with(key, printed)),
            None => self.reply(&printed, &exited.stderr),
        }
    }

    /// Runs a provider's probe, and gives what it printed.
    pub(super) fn probe(&self) -> Result<String, CallError> {
        Ok(self.printed(&self.run(&Weak::new(), limits::NOTE_BYTES, |_| Ok(()))?)?.trim().to_owned())
    }

    /// The text on stdout of a program that succeeded.
    fn printed<'a>(&self, exited: &'a Exited) -> Result<std::borrow::Cow<'a, str>, CallError> {
        let Exited { status, stdout, stderr } = exited;
        let name = &self.name;
        match status.code().filter(|code| *code != 0) {
            Some(code) => {
                let said = serde_json::from_slice::<Response<'_>>(stdout).ok().and_then(|response| response.error);
                let said = said.map_or(String::new(), |complaint| format!(" ({:.400})", complaint.message));
                Err(CallError::failed(format!("`{name}` exited with status {code}{said}{stderr}")))
            }
            None => Ok(text::decode(&format!("the output of `{name}`"), stdout)?),
        }
    }

    fn reply(&self, printed: &str, stderr: &str) -> Result<Value, CallError> {
        let name = &self.name;
        let wrong = |what: String| {
            let wanted = r#"one JSON object, {"output": {...}} or {"error": {...}}"#;
            let unless = "unless its configuration has `stdout`";
            CallError::failed(format!("`{name}` printed {what}, but must print {wanted}, {unless}{stderr}"))
        };
        let shown = || format!("{:?}", printed.trim().chars().take(120).collect::<String>());
        match serde_json::from_str(printed) {
            _ if printed.trim().is_empty() => Err(wrong("nothing".into())),
            // serde would also read a struct from an array.
            Ok(_) if !printed.trim_start().starts_with('{') => Err(wrong(shown())),
            Ok(Response { error: Some(complaint), .. }) => Err(complaint.into_error()),
            Ok(Response { output: Some(output), .. }) => Value::from_json(output.get().as_bytes())
                .map_err(|error| CallError::new(RUNTIME_ERROR, format!("the output of `{name}` is {error}"))),
            Ok(_) => Err(wrong(shown())),
            Err(error) => Err(wrong(format!("{} ({:.200})", shown(), error.to_string()))),
        }
    }
}
