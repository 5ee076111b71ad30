//! Replaying the calls that romdb 0.1.0 recorded.
//!
//! That release kept less of an answer: it rounded numbers, and ignored nulls and all content except text. A replay of
//! its runs compares only what it kept. No new record is made this way.

use serde_json::Value as Json;

use super::json;
use super::line::Answer;
use super::result::RESULT;
use crate::format::record::Value;
use crate::run::Call;

/// The call's recorded output, if this is a replay of a 0.1.0 run and that release would have recorded the same output
/// for `answer`.
pub(super) fn replayed(call: &Call, answer: &Answer) -> Option<Value> {
    let (Some(Ok(recorded)), Answer::Result(result), true) = (&call.recorded, answer, call.is_from_first_release())
    else {
        return None;
    };
    output(call.input(), &json::read(result)?).filter(|output| call.input().diff(output) == *recorded)
}

/// The value that romdb 0.1.0 made of a tool's result.
fn output(input: &Value, result: &Json) -> Option<Value> {
    if !result.is_object() || result["isError"] == true {
        return None;
    }
    let text = |value: &Json| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    Some(match &result["structuredContent"] {
        Json::Object(members) => {
            let members = members.iter().filter(|(_, value)| !value.is_null());
            input.with_all(&members.map(|(key, value)| (key.as_str(), text(value))).collect())
        }
        Json::Null => {
            let blocks = result["content"].as_array().into_iter().flatten().filter(|block| block["type"] == "text");
            input.with(RESULT, blocks.map(|block| text(&block["text"])).collect::<Vec<_>>().join("\n"))
        }
        other => input.with(RESULT, text(other)),
    })
}
