//! Reading and writing gate requests and decisions as files. Both directions have the same size limit, so every file
//! that is written can be read back.

use std::io::{self, BufWriter, Write};

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::format::later_format;
use crate::base::digest::{Digest, Hashing};
use crate::base::error::{Error, ErrorCause, Result};
use crate::base::{limits, text};

/// Reads a document, which messages call `what`. A fault in the document is reported with `cause`.
pub(super) fn read<T: DeserializeOwned>(what: &str, cause: ErrorCause, json: &[u8]) -> Result<T> {
    let json = limits::check(what, json.len(), limits::GATE_JSON_BYTES).and_then(|()| text::decode("the file", json));
    let json = json.map_err(|error| error.with_cause(cause.clone()))?;
    serde_json::from_str(&json).map_err(|error| {
        later_format("the file", json.as_bytes())
            .unwrap_or_else(|| Error::invalid(format!("not {what}: {:.200}", error.to_string())).with_cause(cause))
    })
}

pub(super) fn write(what: &str, document: &impl Serialize) -> Result<Vec<u8>> {
    let mut json = serde_json::to_vec_pretty(document).map_err(|error| unwritable(error.into()))?;
    json.push(b'\n');
    limits::check(what, json.len(), limits::GATE_JSON_BYTES).map(|()| json)
}

/// The digest of a document's canonical JSON. The JSON is hashed piece by piece, and is never held whole.
pub(super) fn digest(document: &impl Serialize) -> Result<Digest> {
    let mut hasher = Hashing::default();
    let mut writer = BufWriter::new(&mut hasher);
    serde_json::to_writer(&mut writer, document)
        .map_err(io::Error::from)
        .and_then(|()| writer.flush())
        .map_err(unwritable)?;
    drop(writer);
    Ok(hasher.finish())
}

/// Every document has a JSON form and is written to memory, so only a bug can make writing fail.
fn unwritable(error: io::Error) -> Error {
    Error::internal("cannot write JSON").with_source(error)
}
