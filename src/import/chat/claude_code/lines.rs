//! What each type of line in a Claude Code session shows.

use super::rewinds::Part;
use crate::import::chat::json::Json;
use crate::import::chat::object::Object;
use crate::import::chat::writer::{self, SYSTEM, USER, Writer};
use crate::import::chat::{blocks, bookkeeping, copies};

pub(super) fn read(out: &mut Writer<'_>, line: &Object<'_>) -> Part {
    let kind = line.text_or_empty("type");
    match &*kind {
        "user" | "assistant" => return read_message(out, line, &kind),
        "attachment" => return read_attachment(out, line),
        "system" => {
            let label = line.text_or_empty("subtype");
            out.system(&label, line.time("timestamp"), |out| blocks::content(out, line.get("content")));
        }
        "progress" if bookkeeping::CLAUDE_CODE_PROGRESS.contains(&&*line.peek_child("data").peek_text("type")) => {
            line.skip(&["data"]);
        }
        _ if bookkeeping::CLAUDE_CODE_LINES.contains(&&*kind) => line.skip_all(),
        _ if line.peek_child("message").has_key("content") => return read_message(out, line, &kind),
        _ if kind.is_empty() => {}
        _ => {
            line.skip_all();
            out.not_shown("line", &kind);
        }
    }
    Part::Other
}

fn read_message(out: &mut Writer<'_>, line: &Object<'_>, kind: &str) -> Part {
    let message = line.child("message");
    let content = message.get("content").or_else(|| line.read("message", |text| text.is_text().then_some(text)));
    let role = writer::role(&message.text("role").unwrap_or(kind.into()));
    let (is_meta, is_summary) = (line.is_true("isMeta"), line.is_true("isCompactSummary"));
    let is_prompt = role == USER && !is_summary;
    out.begin(if is_meta || is_summary { SYSTEM } else { role }, line.time("timestamp"));
    let start = out.position();
    if is_meta {
        out.extra(|out| out.labelled("context", |out| blocks::content(out, content)));
    } else {
        let label = if line.is_true("isApiErrorMessage") { "error" } else { "" };
        out.labelled(label, |out| blocks::content(out, content));
    }
    line.read("toolUseResult", |copy| copies::is_shown(out, copy).then_some(()));
    let has_results = || (start..out.position()).any(|record| out.transcript.role(record) == "tool");
    match (is_meta, is_prompt && !has_results()) {
        (true, _) => Part::Other,
        (false, true) => Part::Prompt,
        (false, false) => Part::Message,
    }
}

/// An attachment is a prompt that was typed while the agent worked, or context that the program gave the model.
fn read_attachment(out: &mut Writer<'_>, line: &Object<'_>) -> Part {
    let (attachment, time) = (line.child("attachment"), line.time("timestamp"));
    let kind = attachment.text_or_empty("type");
    if kind == "queued_command" {
        let is_typed = attachment.text_or_empty("commandMode") != "task-notification" && !attachment.is_true("isMeta");
        out.begin(if is_typed { USER } else { SYSTEM }, time);
        out.extra(|out| blocks::content(out, attachment.get("prompt")));
        return Part::Message;
    }
    let start = out.position();
    out.system(&format!("context: {kind}"), time, |out| {
        let texts = ["content", "text", "prompt", "planContent", "snippet"]
            .iter()
            .filter_map(|key| attachment.read(key, |value| value.items().all(Json::is_text).then_some(value)));
        texts.for_each(|text| blocks::content(out, Some(text)));
    });
    if out.position() == start {
        attachment.skip_all();
        out.not_shown("attachment", &kind);
    }
    Part::Other
}
