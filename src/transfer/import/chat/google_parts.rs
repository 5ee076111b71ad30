//! The parts of Google's messages. A part has no `type`: the name of its key, such as `functionCall`, says what it is.

use super::blocks::content;
use super::json::Json;
use super::object::Object;
use super::writer::{Outcome, Writer};

/// Adds a part that is not a text. Returns false if the object is not a known part.
pub(super) fn read(out: &mut Writer<'_>, part: &Object<'_>) -> bool {
    let child = |keys: [&str; 2]| keys.iter().find_map(|key| part.read(key, Json::object));
    if let Some(call) = child(["functionCall", "function_call"]) {
        out.tool_call(&call.text_or_empty("name"), &call.text_or_empty("id"), call.get("args"));
    } else if let Some(answer) = child(["functionResponse", "function_response"]) {
        let has_failed = answer.peek_child("response").peek("error").is_some();
        let outcome = Outcome { tool: &answer.text_or_empty("name"), call_id: &answer.text_or_empty("id"), has_failed };
        out.tool_result(outcome, |out| function_response(out, &answer));
    } else if let Some(data) = child(["inlineData", "inline_data"]).or_else(|| child(["fileData", "file_data"])) {
        data.skip(&["data"]);
        let media_type = data.first_text(&["mimeType", "mime_type"]).unwrap_or_default();
        let name = data.first_text(&["fileUri", "file_uri"]).unwrap_or_else(|| format!("data:{media_type}").into());
        if media_type.starts_with("image/") { out.image(&name) } else { out.attachment(&name, "") }
    } else if let Some(code) = part.get("executableCode") {
        out.tool_call("code_execution", "", Some(code));
    } else if let Some(result) = part.read("codeExecutionResult", Json::object) {
        let has_failed = result.text("outcome").is_some_and(|outcome| outcome != "OUTCOME_OK");
        let outcome = Outcome { tool: "code_execution", call_id: "", has_failed };
        out.tool_result(outcome, |out| out.value(result.get("output")));
    } else {
        return false;
    }
    true
}

/// Adds the content of a `functionResponse`.
pub(super) fn function_response(out: &mut Writer<'_>, answer: &Object<'_>) {
    let response = answer.get("response");
    let fields = response.map(|it| it.peek().members()).unwrap_or_default();
    let only = ["output", "error"].into_iter().find(|key| !fields.has_other_keys(&[key]) && fields.has_key(key));
    out.value(only.map_or(response, |key| fields.get(key)));
    content(out, answer.get("parts"));
}
