//! A message's content: a string, or a list of blocks as Anthropic, OpenAI, Google and their imitators write them.

use std::borrow::Cow;

use super::citations::Citations;
use super::json::Json;
use super::object::Object;
use super::writer::{Outcome, Writer, without_data};
use super::{copies, google_parts};

/// How deeply blocks may be nested.
const LEVELS: usize = 16;

/// Adds content that is a string, a block or a list of those.
pub(super) fn content(out: &mut Writer<'_>, content: Option<Json<'_>>) {
    let Some(content) = content else { return };
    if out.depth == LEVELS {
        return out.not_shown("content of too many levels", "");
    }
    out.depth += 1;
    for item in content.items() {
        if let Some(text) = item.text() {
            out.text(&text);
        } else if let Some(object) = item.object() {
            block(out, &object, item);
        } else {
            out.value(Some(item));
        }
    }
    out.depth -= 1;
}

/// Adds what a tool returned. A list or object that holds no blocks is shown as JSON.
pub(super) fn output(out: &mut Writer<'_>, output: Option<Json<'_>>) {
    let is_block = |item: Json<'_>| {
        let object = item.peek().members();
        item.is_text()
            || object.peek("type").is_some_and(Json::is_text)
            || object.peek("text").is_some_and(Json::is_text)
    };
    match output {
        Some(data) if data.is_collection() && !data.items().any(is_block) => out.value(output),
        _ => content(out, output),
    }
}

/// Whether an object says that a call has failed.
pub(super) fn has_failed(result: &Object<'_>) -> bool {
    let is_failure = |status: &str| matches!(status, "failed" | "error" | "cancelled" | "declined" | "incomplete");
    // `|` does not short-circuit, so every flag is marked as read.
    result.is_true("is_error")
        | result.is_true("isError")
        | (result.read("success", Json::flag) == Some(false))
        | is_failure(&result.peek_text("status"))
}

/// Whether there is an exit code, and it is not 0.
pub(super) fn is_failing_code(code: Option<Json<'_>>) -> bool {
    code.is_some_and(|code| code.count() != Some(0))
}

/// Adds one block. `whole` is the same block as JSON, for when it is shown as it is.
pub(super) fn block(out: &mut Writer<'_>, block: &Object<'_>, whole: Json<'_>) {
    let (kind, start) = (block.text_or_empty("type"), out.offset());
    match &*kind {
        "thinking" => {
            out.reasoning(&block.text_or_empty("thinking"));
            out.extra(|out| {
                out.reasoning(&block.text_or_empty("text"));
                for it in block.children("summaries") {
                    out.reasoning(&it.text_or_empty("summary"));
                }
            });
        }
        "tool_use" => out.tool_call(&block.text_or_empty("name"), &block.text_or_empty("id"), block.get("input")),
        "tool_result" => result(out, block),
        "image" | "image_url" | "input_image" => image(out, block),
        "file" => file(out, block, &block.child("file")),
        "document" => document(out, block),
        "input_audio" => {
            block.child("input_audio").skip(&["data", "format"]);
            block.skip(&["audio_url"]);
            out.attachment("", "");
        }
        _ => {
            if let Some(text) = block.first_text(&["text", "transcript", "refusal"]) {
                out.labelled(if block.is_true("thought") || kind == "reasoning" { "reasoning" } else { "" }, |out| {
                    out.text(&text)
                });
                out.extra(|out| web_page(out, block));
            } else {
                out.extra(|out| other_block(out, block, &kind, whole));
            }
        }
    }
    let mut citations = Citations::default();
    citations.add(out, block, "citations");
    citations.add(out, block, "annotations");
    block.read("display_content", |copy| copies::is_in(out.text_since(start), copy).then_some(()));
    if matches!(&*kind, "tool_use" | "tool_result") {
        out.labelled("note", |out| out.value(block.get("message")));
    }
}

/// Adds a block that has no text of its own.
fn other_block(out: &mut Writer<'_>, block: &Object<'_>, kind: &str, whole: Json<'_>) {
    match kind {
        "server_tool_use" | "mcp_tool_use" | "tool-call" => {
            let tool = qualified(block.text("server_name"), block.first_text(&["name", "toolName"]));
            let id = block.first_text(&["toolCallId", "id"]).unwrap_or_default();
            out.tool_call(&tool, &id, block.first(&["input", "args"]));
        }
        _ if kind.ends_with("_tool_result") || kind == "tool-result" => result(out, block),
        "tool-invocation" => call_with_result(out, &block.child("toolInvocation"), ""),
        _ if block.has_key("toolCallId") => call_with_result(out, block, kind.trim_start_matches("tool-")),
        "tool_reference" => {
            out.tagged("tool reference", &block.first_text(&["tool_name", "name"]).unwrap_or_default(), "")
        }
        "tool_search_tool_search_result" => content(out, block.get("tool_references")),
        "web_search_result" | "web_fetch_result" | "search_result" | "resource_link" => {
            Citations::default().source(out, block);
            content(out, block.get("content"));
        }
        "input_file" | "image_file" | "container_upload" => file(out, block, &block.child("image_file")),
        "compaction" => out.labelled("summary", |out| content(out, block.get("content"))),
        "token_budget" | "step-start" => {}
        "" if google_parts::read(out, block) => {}
        "" | "text" | "input_text" | "output_text" => {
            // The Assistants API has `text: {value, annotations}`.
            let inner = block.child("text");
            out.text(&inner.text_or_empty("value"));
            Citations::default().add(out, &inner, "annotations");
            content(out, block.first(&["value", "content"]));
        }
        // An unknown block in a result is what the tool returned, such as a program's output, so it is shown as JSON. A
        // block with a `data` string is not, because that holds encoded bytes.
        _ if out.is_in_result() && !block.peek("data").is_some_and(Json::is_text) => {
            block.skip_all();
            out.value(Some(whole));
        }
        _ => {
            block.skip_all();
            out.not_shown("block", kind);
        }
    }
}

/// Adds a part of the Vercel AI SDK's messages, which holds a call and, once the tool has ended, its result.
fn call_with_result(out: &mut Writer<'_>, part: &Object<'_>, tool_of_type: &str) {
    let (tool, call_id) = (part.text("toolName").unwrap_or(tool_of_type.into()), part.text_or_empty("toolCallId"));
    out.tool_call(&tool, &call_id, part.first(&["input", "args"]));
    let has_failed = matches!(&*part.text_or_empty("state"), "output-error" | "output-denied");
    let returned = part.first(&["output", "result", "errorText"]);
    if has_failed || returned.is_some() {
        out.tool_result(Outcome { tool: &tool, call_id: &call_id, has_failed }, |out| output(out, returned));
    }
}

/// Adds a block that is a tool's result.
fn result(out: &mut Writer<'_>, block: &Object<'_>) {
    let returned = block.first(&["content", "output", "result"]);
    // A tool that ran on the provider's server reports a failure inside its result.
    let inner = returned.filter(|it| it.is_object()).map(|it| it.peek().members()).unwrap_or_default();
    let kind = inner.peek_text("type");
    let exited_badly = is_failing_code(inner.peek("return_code"));
    let outcome = Outcome {
        tool: &block.first_text(&["name", "toolName"]).unwrap_or_default(),
        call_id: &block.first_text(&["tool_use_id", "toolCallId"]).unwrap_or_default(),
        has_failed: has_failed(block) || exited_badly || kind.ends_with("_error") || kind.starts_with("error-"),
    };
    out.tool_result(outcome, |out| output(out, returned));
}

/// Adds the page that a text comes from, as in the results of Claude.ai's searches.
fn web_page(out: &mut Writer<'_>, block: &Object<'_>) {
    if let Some(url) = block.text("url") {
        out.tagged("source", &format!("{} {url}", block.text_or_empty("title")), "");
    }
}

fn image(out: &mut Writer<'_>, block: &Object<'_>) {
    if block.peek_text("type") == "image" {
        let source = block.child("source");
        source.skip(&["data"]);
        let inline = || format!("data:{}", source.text_or_empty("media_type")).into();
        out.image(&source.text("url").unwrap_or_else(inline));
    } else {
        let inner = block.child("image_url");
        out.image(&block.text("image_url").unwrap_or_else(|| inner.text_or_empty("url")));
        // This is the resolution at which the model sees the image.
        for it in [block, &inner] {
            it.skip(&["detail"]);
        }
    }
}

/// Adds a file that `inner`, or else the block itself, describes.
fn file(out: &mut Writer<'_>, block: &Object<'_>, inner: &Object<'_>) {
    let keys = ["filename", "file_id", "file_url"];
    let is_outer = block.peek_text("type") != "file";
    let name = inner.first_text(&keys).or_else(|| block.first_text(&keys).filter(|_| is_outer));
    out.attachment(without_data(&name.unwrap_or_default()), "");
    if !is_outer && let Some(name) = block.first_text(&keys) {
        out.tagged("name", &name, "");
    }
    for it in [block, inner] {
        it.skip(&["file_data", "file_id"]);
    }
}

fn document(out: &mut Writer<'_>, block: &Object<'_>) {
    let source = block.child("source");
    let data = source.get("data").filter(|_| source.peek_text("type") == "text");
    out.attachment(&block.text_or_empty("title"), &data.and_then(Json::text).unwrap_or_default());
    web_page(out, &source);
    out.extra(|out| content(out, source.get("content")));
    out.labelled("context", |out| out.value(block.get("context")));
    // In a document, `citations` may be the setting `{"enabled": ...}`, which is bookkeeping.
    block.read("citations", |setting| setting.peek().object().filter(|it| !it.has_other_keys(&["enabled"])));
}

/// A tool's name as `group.tool`, where the group is its server or namespace.
pub(super) fn qualified<'a>(group: Option<Cow<'_, str>>, tool: Option<Cow<'a, str>>) -> Cow<'a, str> {
    let tool = tool.unwrap_or_default();
    match group.filter(|group| !group.is_empty()) {
        Some(group) => format!("{group}.{tool}").into(),
        None => tool,
    }
}
