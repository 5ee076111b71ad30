//! The text that a model gets for an operation's outcome. A long text is cut off, so that it cannot flood the model's
//! context.

use serde_json::value::RawValue;
use wip_protocol::{UNION_CASE_FIELD, UNION_VALUE_FIELD};

use super::session::{ToolError, outcome_unknown};
use crate::worldspace::{Members, is_string};

/// The most text that one call puts into a model's context.
const RESULT_BYTES: usize = 100_000;

/// The result or the error in the body of a call's answer.
pub(super) fn text(body: &[u8]) -> Result<String, ToolError> {
    let outcome = || {
        let result = Members::of("the answer", body).ok()?.get("result")?;
        let outcome = Members::of("the result", result.get().as_bytes()).ok()?;
        Some((outcome.get(UNION_CASE_FIELD)?.get(), value_text(outcome.get(UNION_VALUE_FIELD)?)?))
    };
    match outcome() {
        Some(("\"ok\"", result)) => Ok(result),
        Some(("\"error\"", problem)) => Err(problem),
        _ => Err(outcome_unknown("the result is not one of romdb's".into())),
    }
}

fn value_text(value: &RawValue) -> Option<String> {
    let json = value.get();
    if is_string(value) {
        return serde_json::from_str::<String>(json).ok().map(|text| bounded([&*text]));
    }
    let members = (json.len() > RESULT_BYTES).then(|| Members::of("the result", json.as_bytes()).ok()).flatten();
    let Some(members) = members else { return Some(bounded([json])) };
    // The longest member comes last, so that a run's `status` and a page's `next` are not what is cut off.
    let mut members: Vec<_> =
        members.iter().map(|(key, value)| (serde_json::Value::from(key).to_string(), value.get())).collect();
    members.sort_by_key(|(_, value)| value.len());
    let pieces = members
        .iter()
        .enumerate()
        .flat_map(|(index, (key, value))| [if index == 0 { "{" } else { "," }, key, ":", value]);
    Some(bounded(pieces.chain(["}"])))
}

/// Joins the pieces, up to [`RESULT_BYTES`]. A note at the end says if anything was cut off.
fn bounded<'a>(pieces: impl IntoIterator<Item = &'a str>) -> String {
    let (mut text, mut length) = (String::new(), 0);
    for piece in pieces {
        text += &piece[..piece.floor_char_boundary(RESULT_BYTES.saturating_sub(length))];
        length += piece.len();
    }
    if length > RESULT_BYTES {
        text += &format!("\n[cut off: the result has {length} bytes; ask for less, with `limit` or `length`]");
    }
    text
}
