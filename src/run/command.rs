//! Programs as capabilities and probes: one JSON request on stdin, one JSON reply on stdout.

use std::borrow::Cow;
use std::io::{BufWriter, Write};
use std::sync::Weak;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::ser::SerializeMap;
use serde::{Deserialize, Serialize, Serializer};
use serde_json::value::RawValue;

use super::capability::CAPABILITY_FAILED;
use super::process::{Exited, Program};
use super::{Call, CallError, Material};
use crate::base::id::RunId;
use crate::base::{limits, text};
use crate::format::record::{Environment, Value};
use crate::machine::RUNTIME_ERROR;

/// What a program reads on stdin.
#[derive(Serialize)]
struct Request<'a> {
    capability: &'a str,
    run: &'a RunId,
    call: String,
    input: &'a Value,
    args: &'a Value,
    environment: &'a Environment,
    prompt: Option<&'a str>,
    materials: Vec<MaterialContent<'a>>,
}

/// A material with its bytes as `text`, or as `base64` if they are not UTF-8.
pub(crate) struct MaterialContent<'a>(pub(crate) &'a Material);

impl Serialize for MaterialContent<'_> {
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

/// What a program prints on stdout.
#[derive(Deserialize)]
struct Response<'a> {
    #[serde(borrow)]
    output: Option<&'a RawValue>,
    #[serde(borrow)]
    error: Option<&'a RawValue>,
}

/// The `error` in a program's response.
#[derive(Deserialize)]
struct Complaint<'a> {
    #[serde(borrow)]
    code: Option<&'a RawValue>,
    #[serde(borrow)]
    message: Option<&'a RawValue>,
}

impl Complaint<'_> {
    /// Reads an `error`, which is an object or else a string. A string is the error's message, and must not be empty.
    fn read(error: &RawValue) -> Option<CallError> {
        // A member that is not a string, such as an HTTP status, becomes its JSON text.
        let text = |json: &RawValue| serde_json::from_str(json.get()).unwrap_or_else(|_| json.get().to_owned());
        let Complaint { code, message } = match error.get().as_bytes() {
            [b'{', ..] => serde_json::from_str(error.get()).ok()?,
            [b'"', _, _, ..] => Complaint { code: None, message: Some(error) },
            _ => return None,
        };
        Some(CallError::new(code.map(text).unwrap_or_default(), message.map(text).unwrap_or_default()))
    }
}

impl Program {
    /// Makes a call. With a `stdout_key`, the program is *plain*: it does not answer in JSON, and what it prints goes
    /// under that key of the value.
    pub(crate) fn call(&self, call: &Call, stdout_key: Option<&str>) -> Result<Value, CallError> {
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
                materials: owned.materials().iter().map(MaterialContent).collect(),
            };
            let mut stdin = BufWriter::with_capacity(64 << 10, stdin);
            serde_json::to_writer(&mut stdin, &request)?;
            stdin.write_all(b"\n")?;
            stdin.flush()
        })?;
        match stdout_key {
            Some(key) => Ok(call.input().with(key, self.printed(&exited)?)),
            None => self.reply(&exited),
        }
    }

    /// Runs a provider's probe, and gives what it printed.
    pub(crate) fn probe(&self) -> Result<String, CallError> {
        Ok(self.printed(&self.run(&Weak::new(), limits::NOTE_BYTES, |_| Ok(()))?)?.trim().to_owned())
    }

    /// The text that a plain program printed. The program's exit status says whether it failed.
    fn printed<'a>(&self, exited: &'a Exited) -> Result<Cow<'a, str>, CallError> {
        let (name, stderr) = (&self.name, &exited.stderr);
        match exited.code {
            Some(0) => self.decode(exited).map_err(|message| CallError::unusable(CAPABILITY_FAILED, message)),
            Some(code) => Err(CallError::failed(format!("`{name}` exited with status {code}{stderr}"))),
            None => Err(CallError::unknown(format!(
                "the exit status of `{name}` was lost, as happens in a host that ignores SIGCHLD{stderr}"
            ))),
        }
    }

    fn decode<'a>(&self, exited: &'a Exited) -> Result<Cow<'a, str>, String> {
        let decoded = text::decode(&format!("the output of `{}`", self.name), &exited.stdout);
        decoded.map_err(|error| format!("{}{}", error.message(), exited.stderr))
    }

    /// The answer of a program that speaks JSON. Such a program has failed only if it prints an error, because it may
    /// crash after it has acted.
    fn reply(&self, exited: &Exited) -> Result<Value, CallError> {
        let (name, stderr) = (&self.name, &exited.stderr);
        let printed = self.decode(exited);
        let printed = printed.as_deref().map(str::trim).map_err(String::clone);
        let answer = printed.and_then(|printed| {
            Answer::read(printed).map_err(|what| {
                let wanted = r#"one JSON object, {"output": {...}} or {"error": {...}}"#;
                format!(
                    "`{name}` printed {what}, but must print {wanted}, unless its configuration has `stdout`{stderr}"
                )
            })
        });
        match (answer, exited.code) {
            (Ok(Answer::Error(error)), _) => Err(error),
            (_, Some(code)) if code != 0 => {
                Err(CallError::crashed(format!("`{name}` exited with status {code}{stderr}")))
            }
            (Ok(Answer::Output(output)), _) => Value::new()
                .with_json(output.get().as_bytes())
                .map_err(|error| CallError::unusable(RUNTIME_ERROR, format!("the output of `{name}` is {error}"))),
            (Err(message), _) => Err(CallError::crashed(message)),
        }
    }
}

enum Answer<'a> {
    Output(&'a RawValue),
    Error(CallError),
}

impl<'a> Answer<'a> {
    /// Reads what a program printed. The error describes the printed text, for a message.
    fn read(printed: &'a str) -> Result<Self, String> {
        let shown = || format!("{:?}", printed.chars().take(120).collect::<String>());
        match serde_json::from_str(printed) {
            _ if printed.is_empty() => Err("nothing".into()),
            // serde would also read a struct from an array.
            Ok(_) if !printed.starts_with('{') => Err(shown()),
            Ok(Response { error: Some(error), .. }) => Complaint::read(error).map(Self::Error).ok_or_else(shown),
            Ok(Response { output, .. }) => output.map(Self::Output).ok_or_else(shown),
            Err(error) => Err(format!("{} ({:.200})", shown(), error.to_string())),
        }
    }
}
