//! Decoding the body of a call, so that its large arguments (its *documents*) reach the operation exactly as written.

use std::collections::BTreeMap;

use serde_json::value::RawValue;
use wip_http::{CallOperationMetadata, CodecError};
use wip_protocol::{InterfaceDescriptor, Value};

use super::raw_json::{Members, is_string, unquote};
use super::state::wire_limits;
use crate::base::error::{Error, Result};

/// The arguments that may be large, and are strings.
const TEXTS: [&str; 4] = ["plan", "content", "decision", "prompt"];
/// The arguments that may be large, and are either JSON or a string that holds it.
const VALUES: [&str; 3] = ["input", "result", "events"];

/// A call's body, in two parts.
pub(super) struct CallBody {
    /// The body with an empty string in place of each document, for `wip-http` to check and decode.
    outline: Box<RawValue>,
    /// The text of each large argument, by name.
    documents: Vec<(&'static str, String)>,
}

impl CallBody {
    pub(super) fn read(body: &[u8]) -> Result<Self> {
        let (mut request, mut documents) = (Members::of("the request", body)?, Vec::new());
        let outlined;
        if let Some(arguments) = request.get("arguments") {
            let mut arguments = Members::of("`arguments`", arguments.get().as_bytes())?;
            #[expect(clippy::expect_used, reason = "the text is a constant")]
            let empty = RawValue::from_string("\"\"".into()).expect("an empty string is JSON");
            for name in TEXTS.into_iter().chain(VALUES) {
                let text = match arguments.get(name) {
                    Some(string) if is_string(string) => unquote(string).ok_or_else(|| {
                        Error::invalid(format!("`{name}` has half of a surrogate pair, which is not a character"))
                    })?,
                    Some(value) if VALUES.contains(&name) => value.get().to_owned(),
                    _ => continue,
                };
                documents.push((name, text));
                arguments.set(name, &empty);
            }
            outlined = arguments.to_small_json("`arguments`, apart from a value or a document in a string,")?;
            request.set("arguments", &outlined);
        }
        Ok(Self { outline: request.to_small_json("the request, apart from its documents,")?, documents })
    }

    /// Which operation is called, and on which object.
    pub(super) fn metadata(&self) -> Result<CallOperationMetadata, CodecError> {
        wip_http::decode_call_operation_metadata(self.outline.get().as_bytes(), wire_limits())
    }

    /// The arguments, checked against the operation's parameters.
    pub(super) fn into_arguments(self, interface: &InterfaceDescriptor) -> Result<BTreeMap<String, Value>, CodecError> {
        let outline = self.outline.get().as_bytes();
        let mut arguments = wip_http::decode_call_operation_request(outline, interface, wire_limits())?.arguments;
        arguments.extend(self.documents.into_iter().map(|(name, text)| (name.to_owned(), Value::String(text))));
        Ok(arguments)
    }
}
