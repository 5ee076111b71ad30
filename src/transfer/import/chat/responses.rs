//! The items of OpenAI's Responses API that are not messages: reasoning, tool calls and their results. Codex writes
//! such items too.

use std::borrow::Cow;

use super::blocks::{self, has_failed, is_failing_code, qualified};
use super::json::Json;
use super::object::Object;
use super::roles::{ASSISTANT, SYSTEM, TOOL};
use super::writer::{Outcome, Writer};
use crate::base::time::Timestamp;

/// Keys that hold a call's arguments, in one kind of call or another.
const ARGUMENTS: [&str; 8] =
    ["arguments", "input", "action", "actions", "operation", "code", "queries", "revised_prompt"];
/// Keys that hold what a tool returned.
const RESULTS: [&str; 5] = ["output", "outputs", "results", "tools", "error"];

/// Whether an object is a call, a result or reasoning. These items have no role.
pub(super) fn is_item(object: &Object<'_>) -> bool {
    let kind = object.peek_text("type");
    let has = |key| object.has_key(key);
    let is_of_a_tool = is_call(&kind) || is_result(&kind);
    (is_of_a_tool
        && (has("call_id") || has("id"))
        && (ARGUMENTS.iter().chain(&RESULTS).any(|key| has(key)) || has("status")))
        || (kind == "reasoning" && has("summary"))
}

fn is_call(kind: &str) -> bool {
    kind.ends_with("_call") || kind == "mcp_approval_request"
}

/// The id that ties a call and its result together.
pub(super) fn call_id<'a>(item: &Object<'a>) -> Cow<'a, str> {
    item.first_text(&["call_id", "id"]).unwrap_or_default()
}

pub(super) fn is_result(kind: &str) -> bool {
    kind.ends_with("_call_output") || kind == "tool_search_output"
}

/// Adds one item. `is_known_failure` is whether another part of the source says that the item's call failed.
pub(super) fn read_item(out: &mut Writer<'_>, item: &Object<'_>, time: Option<Timestamp>, is_known_failure: bool) {
    let kind = item.text_or_empty("type");
    match &*kind {
        "reasoning" => {
            out.begin(ASSISTANT, time);
            for entry in ["summary", "content"].iter().filter_map(|key| item.get(key)).flat_map(Json::items) {
                out.reasoning(&entry.text().unwrap_or_else(|| entry.members().text_or_empty("text")));
            }
        }
        "agent_message" => {
            out.begin(ASSISTANT, time);
            let label = format!("from: {}, to: {}", item.text_or_empty("author"), item.text_or_empty("recipient"));
            out.extra(|out| out.labelled(&label, |out| blocks::content(out, item.get("content"))));
        }
        "mcp_list_tools" | "additional_tools" => {
            out.begin(SYSTEM, time);
            let label = qualified(item.text("server_label"), Some("tools".into()));
            out.extra(|out| out.labelled(&label, |out| out.value(item.get("tools"))));
        }
        "mcp_approval_response" => {
            out.begin(super::roles::USER, time);
            let verdict = if item.is_true("approve") { "approved" } else { "refused" };
            out.tagged(verdict, &item.text_or_empty("approval_request_id"), &item.text_or_empty("reason"));
        }
        _ if is_call(&kind) => read_call(out, item, &kind, time),
        _ if is_result(&kind) => {
            out.begin(TOOL, time);
            let call_id = call_id(item);
            let has_failed = has_failed(item) | is_known_failure | item.peek("output").is_some_and(reports_failure);
            let outcome = Outcome { tool: &item.text_or_empty("name"), call_id: &call_id, has_failed };
            out.tool_result(outcome, |out| read_results(out, item));
        }
        _ => {
            item.skip_all();
            out.not_shown("item", &kind);
        }
    }
}

fn read_call(out: &mut Writer<'_>, item: &Object<'_>, kind: &str, time: Option<Timestamp>) {
    out.begin(ASSISTANT, time);
    let name = item.text("name").unwrap_or(kind.trim_end_matches("_call").into());
    let tool = qualified(item.first_text(&["server_label", "namespace"]), Some(name));
    let id = call_id(item);
    out.tool_call(&tool, &id, item.first(&ARGUMENTS));

    // A tool that runs on the server has its result in the same item.
    let has_image = kind == "image_generation_call" && item.text("result").is_some();
    let has_failed = has_failed(item) || item.peek("error").is_some_and(|error| !error.is_empty());
    if has_failed || has_image || RESULTS.iter().any(|key| item.peek(key).is_some()) {
        out.tool_result(Outcome { tool: &tool, call_id: &id, has_failed }, |out| {
            read_results(out, item);
            if has_image {
                out.image("data:image");
            }
        });
    }
}

fn read_results(out: &mut Writer<'_>, item: &Object<'_>) {
    match item.get("output") {
        Some(output) if output.is_object() && output.peek().members().peek_text("type") == "computer_screenshot" => {
            out.image(&output.members().first_text(&["image_url", "file_id"]).unwrap_or_default());
        }
        output => blocks::output(out, output),
    }
    for key in RESULTS {
        out.value(item.unread(key));
    }
}

/// Whether an output has an exit code other than 0, in one of the forms that Codex and the shell tool give it.
fn reports_failure(output: Json<'_>) -> bool {
    let is_failure = |fields: Object<'_>| {
        let code = fields.peek_child("metadata").peek("exit_code");
        is_failing_code(code) || fields.read("success", Json::flag) == Some(false)
    };
    if output.is_list() {
        // A shell's output has an entry for each command. Codex puts its header in the first of several blocks.
        return output.items().enumerate().any(|(index, entry)| {
            let (entry, is_first) = (entry.members(), index == 0);
            let outcome = entry.peek_child("outcome");
            outcome.peek_text("type") == "timeout"
                || is_failing_code(outcome.peek("exit_code"))
                || entry.peek("text").is_some_and(|text| is_first && text.is_text() && reports_failure(text))
        });
    }
    let Some(text) = output.text() else { return is_failure(output.members()) };
    if text.starts_with("{\"output\":") {
        return Json::parse(&text).is_some_and(|fields| is_failure(fields.members()));
    }
    // Only the header before the line `Output:` is searched. The program's own output follows it, and may say anything.
    let Some((header, _)) = text.split_once("\nOutput:") else { return false };
    let starts_as_header = ["Exit code: ", "Chunk ID: ", "Wall time: "].iter().any(|start| header.starts_with(start));
    let code = |line: &str| {
        line.strip_prefix("Exit code: ").or(line.strip_prefix("Process exited with code "))?.parse::<i64>().ok()
    };
    starts_as_header && header.lines().filter_map(code).any(|code| code != 0)
}
