//! `check-proof` for the proof of an event.

use std::path::Path;

use romdb::{Error, ErrorCause, ErrorKind, EventProof, EventRange, Result, limits};
use serde_json::json;

use super::proofs::{as_of, trust};
use crate::context::Context;
use crate::input::Input;
use crate::output::{actor, size, style, time};

/// Checks that `file` has exactly the bytes of the event that `proof` is of.
pub fn check(context: &Context, proof: &EventProof, file: Option<&Path>) -> Result<()> {
    let file = file.ok_or_else(|| {
        Error::new(ErrorKind::Invalid, "this is the proof of an event, and needs the event's bytes").with_help(EXACT)
    })?;
    let (out, trust) = (&context.out, trust(context, proof.checkpoint().origin())?);
    let event = proof.check(&trust, &Input::read(file, limits::EVENT_BYTES)?.bytes).map_err(|error| {
        if error.known_cause() == Some(&ErrorCause::OtherBytes) { error.with_help(EXACT) } else { error }
    })?;
    if out.is_json() {
        let mut json = json!(event);
        (json["ok"], json["content_checked"]) = (true.into(), true.into());
        return out.json(&json);
    }
    out.line(
        style::good("proved ") + style::plain(EventRange::new(&event.stream, event.seq..event.seq.saturating_add(1))),
    )?;
    let saved = format!("{} by {}", time(event.saved_at), actor(&event.saved_by, &event.key_name));
    let fields = [("size", size(event.size).into()), ("saved", saved.into()), ("key", style::plain(event.key))];
    out.fields(fields.into_iter().chain(as_of(&event.as_of)))
}

const EXACT: &str =
    "every byte counts, the line end too; `romdb events STREAM --from N --count 1 --raw` prints them exactly";
