//! What each type of line in a Claude Code session shows.

use super::rewinds::LineKind;
use crate::transfer::import::chat::json::Json;
use crate::transfer::import::chat::object::Object;
use crate::transfer::import::chat::roles::{self, SYSTEM, TOOL, USER};
use crate::transfer::import::chat::writer::Writer;
use crate::transfer::import::chat::{blocks, bookkeeping, copies};

/// The beginnings of user messages that Claude Code itself writes in the middle of a turn. They are not prompts, so
/// they never show a rewind.
const NOTICES: [&str; 2] = ["[Request interrupted by user", "<task-notification>"];
/// The beginnings of user messages that record a command which Claude Code carries out without the model.
const COMMANDS: [&str; 2] = ["<command-name>", "<local-command-"];

/// Whether a line [relays](super::relays) a message of a running subagent.
pub(super) fn is_relay(line: &Object<'_>) -> bool {
    line.peek_text("type") == "progress" && line.peek_child("data").peek_text("type") == "agent_progress"
}

/// Writes what a line shows, and returns its kind.
pub(super) fn read(out: &mut Writer<'_>, line: &Object<'_>) -> LineKind {
    let kind = line.text_or_empty("type");
    match &*kind {
        "user" | "assistant" => return read_message(out, line, &kind),
        "attachment" => return read_attachment(out, line),
        "system" => {
            let label = line.text_or_empty("subtype");
            out.system(&label, line.time("timestamp"), |out| {
                blocks::content(out, line.get("content"));
                for key in ["error", "hookErrors", "stopReason"] {
                    out.value(line.get(key));
                }
            });
        }
        "pr-link" | "agent-name" | "tag" => out.system(&kind, line.time("timestamp"), |out| {
            for key in ["prUrl", "agentName", "tag"] {
                out.value(line.get(key));
            }
        }),
        "progress" if bookkeeping::CLAUDE_CODE_PROGRESS.contains(&&*line.peek_child("data").peek_text("type")) => {
            line.skip(&["data"]);
        }
        // A subagent's thread has taken the message that this line relays.
        "progress" if is_relay(line) => {}
        _ if bookkeeping::CLAUDE_CODE_LINES.contains(&&*kind) => {}
        _ if line.peek_child("message").has_key("content") => return read_message(out, line, &kind),
        _ if kind.is_empty() => {}
        _ => {
            line.skip_all();
            out.not_shown("line", &kind);
        }
    }
    LineKind::Other
}

fn read_message(out: &mut Writer<'_>, line: &Object<'_>, kind: &str) -> LineKind {
    let message = line.child("message");
    let content = message.get("content").or_else(|| line.read("message", |text| text.is_text().then_some(text)));
    let role = roles::named(&message.text("role").unwrap_or(kind.into()));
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
    for key in ["toolUseResult", "tool_use_result"] {
        // `annotations` holds the notes that the user wrote beside the answers to the model's questions.
        let notes = line.peek_child(key).peek("annotations").filter(|it| !copies::is_in(out.message_text(), *it));
        if notes.is_some() {
            out.extra(|out| out.in_own_record(USER, |out| out.labelled("notes", |out| out.value(notes))));
        }
        line.read(key, |copy| copies::is_in(out.message_text(), copy).then_some(()));
    }
    let transcript = &out.transcript;
    let is_typed = |record| {
        transcript.role(record) != TOOL && !NOTICES.iter().any(|notice| transcript.content(record).starts_with(notice))
    };
    let is_call = |block: Json<'_>| block.peek().members().peek_text("type") == "tool_use";
    if is_meta {
        LineKind::Other
    } else if is_prompt && start < out.position() && COMMANDS.iter().any(|it| transcript.content(start).starts_with(it))
    {
        LineKind::Command
    } else if is_prompt && (start..out.position()).all(is_typed) {
        LineKind::Prompt
    } else if kind == "assistant" && content.is_some_and(|content| content.items().any(is_call)) {
        LineKind::Call
    } else {
        LineKind::Message
    }
}

/// An attachment is a prompt that was typed while the agent worked, or context that the program gave the model.
fn read_attachment(out: &mut Writer<'_>, line: &Object<'_>) -> LineKind {
    let (attachment, time) = (line.child("attachment"), line.time("timestamp"));
    let kind = attachment.text_or_empty("type");
    if kind == "queued_command" {
        let is_typed = attachment.text_or_empty("commandMode") != "task-notification" && !attachment.is_true("isMeta");
        out.begin(if is_typed { USER } else { SYSTEM }, time);
        out.extra(|out| blocks::content(out, attachment.get("prompt")));
        return LineKind::Message;
    }
    let start = out.position();
    let file_or_hook = attachment.peek_text("filename") + attachment.peek_text("hookName");
    out.system(format!("context: {kind} {file_or_hook}").trim_end(), time, |out| {
        let texts = ["content", "text", "prompt", "planContent", "snippet"]
            .iter()
            .filter_map(|key| attachment.read(key, |value| value.items().all(Json::is_text).then_some(value)));
        for text in texts {
            blocks::content(out, Some(text));
        }
        // A file that the user mentioned.
        if attachment.peek_child("content").peek_child("file").has_key("content") {
            let file = attachment.child("content").child("file");
            out.value(file.get("content"));
            file.skip(bookkeeping::CLAUDE_CODE_ATTACHMENT);
        }
        for key in ["blockingError", "stdout", "stderr"] {
            out.value(attachment.get(key).filter(|text| !copies::is_in(out.message_text(), *text)));
        }
        attachment.skip(&["filename", "hookName"]);
        attachment.skip(bookkeeping::CLAUDE_CODE_ATTACHMENT);
    });
    if out.position() == start {
        attachment.skip_all();
        out.not_shown("attachment", &kind);
    }
    LineKind::Other
}
