//! ChatGPT's export: each conversation is a `mapping` of nodes that holds every edit and regenerated answer.

use std::borrow::Cow;
use std::collections::HashSet;

use super::account::Account;
use super::branches::{self, Node, Order};
use super::citations::{Citations, References};
use super::conversation::Conversation;
use super::json::Json;
use super::object::Object;
use super::roles::{self, ASSISTANT, SYSTEM, TOOL};
use super::transcript::trimmed;
use super::writer::{Outcome, Writer};
use super::{bookkeeping, copies};
use crate::base::error::{Error, Result};
use crate::format::history::with_lf_only;

/// The content types of custom instructions and memories.
const CONTEXT_TYPES: [&str; 2] = ["user_editable_context", "model_editable_context"];
/// The keys that hold text in those content types, and in others that have more than one text.
const OTHER_TEXTS: [&str; 9] = [
    "user_profile",
    "user_instructions",
    "model_set_context",
    "repo_summary",
    "structured_context",
    "name",
    "summary",
    "result",
    "content",
];
const NODE_KEYS: [&str; 4] = ["id", "parent", "children", "message"];

pub(super) fn read(conversation: &Object<'_>, account: &Account) -> Result<Conversation> {
    let mapping = conversation.read("mapping", |mapping| mapping.is_object().then_some(mapping));
    let mapping = mapping.ok_or_else(|| Error::invalid("it has no `mapping` of messages"))?;
    let properties = Conversation {
        id: conversation.first_text(&["conversation_id", "id"]).map(Cow::into_owned),
        title: conversation.text("title").map(Cow::into_owned),
        started_at: conversation.time("create_time"),
        ..Conversation::default()
    };
    let current = conversation.text("current_node");
    let mut out = Writer::new(account);
    conversation.skip_flags();
    conversation.report_unread();
    out.end();

    let (nodes, sources): (Vec<_>, Vec<_>) = mapping.entries().filter(|(_, it)| !it.is_null()).map(node).unzip();
    let time = |node: &Node<'_>| {
        let source = node.source.members();
        source.peek("create_time").or_else(|| source.peek_child("message").peek("create_time"))?.timestamp()
    };
    let visible = branches::visible(&nodes, Order::Arbitrary, current.as_deref(), &time);
    for index in visible.nodes {
        out.read(nodes[index].source.accounted(account).members(), |out, source| match sources[index] {
            NodeSource::Message => read_message(out, source),
            NodeSource::WholeNode => {
                source.skip(&["parent"]);
                read_message(out, &source.child("message"));
            }
        });
    }
    Ok(Conversation { transcript: out.finish(), other_branches: visible.other_branches, ..properties })
}

/// Which JSON a [`Node`] keeps as its source.
enum NodeSource {
    /// Only the `message`, because the node has just the usual keys. This saves parsing the node a second time.
    Message,
    /// The whole node, so that its unusual keys get a marker.
    WholeNode,
}

fn node<'a>((id, whole): (Cow<'a, str>, Json<'a>)) -> (Node<'a>, NodeSource) {
    let node = whole.peek().members();
    let (source, kept) = if !whole.is_object() || node.has_other_keys(&NODE_KEYS) {
        (whole.peek(), NodeSource::WholeNode)
    } else {
        (node.peek("message").unwrap_or(Json::new("null", None)), NodeSource::Message)
    };
    (Node { id: Some(id), parent: node.name("parent"), source, is_from_user: false }, kept)
}

fn read_message(out: &mut Writer<'_>, source: &Object<'_>) {
    if !source.has_other_keys(&[]) {
        return;
    }
    let (author, content, metadata) = (source.child("author"), source.child("content"), source.child("metadata"));
    let kind = content.text_or_empty("content_type");
    let is_context = CONTEXT_TYPES.contains(&&*kind);
    let role = if is_context { SYSTEM } else { roles::named(&author.text_or_empty("role")) };
    author.skip(&["role"]);
    let (is_tool, name) = (role == TOOL, author.text_or_empty("name"));
    let tool = source.text("recipient").filter(|name| name != "all" && role == ASSISTANT);
    // What a person types stays as it is, whatever characters it holds.
    let has_marks = role == ASSISTANT || is_tool;
    out.begin(role, source.time("create_time"));

    let write = |out: &mut Writer<'_>| read_body(out, &content, &metadata, tool.as_deref(), has_marks);
    let is_hidden = metadata.is_true("is_visually_hidden_from_conversation") || kind == "reasoning_recap";
    let write = |out: &mut Writer<'_>| match (is_context, is_hidden) {
        (false, false) => write(out),
        _ => out.extra(|out| out.labelled(if is_context { "context" } else { "hidden" }, write)),
    };
    if is_tool {
        let run = metadata.peek_child("aggregate_result");
        let has_failed = kind == "system_error"
            || run.peek_text("status").starts_with("failed")
            || metadata.peek_text("status") == "failed";
        out.tool_result(Outcome { tool: &name, call_id: "", has_failed }, write);
    } else {
        let label = if name.is_empty() { String::new() } else { format!("from: {name}") };
        out.labelled(&label, write);
    }
    metadata.skip_flags();
}

/// Adds a message's content, attachments and citations. If the message is addressed to `tool`, its text is that call's
/// arguments. `has_marks` is whether marks of references in the text are resolved.
fn read_body(out: &mut Writer<'_>, content: &Object<'_>, metadata: &Object<'_>, tool: Option<&str>, has_marks: bool) {
    out.labelled("quote", |out| out.value(metadata.get("targeted_reply")));
    let (mut arguments, mut references) = (String::new(), References::new(metadata));
    let image_ids = read_content(out, content, &mut |out, text| match tool {
        Some(_) if trimmed(text).is_empty() => {}
        Some(_) => arguments.extend([if arguments.is_empty() { "" } else { "\n\n" }, trimmed(text)]),
        None => match has_marks.then(|| references.resolve(text)).flatten() {
            Some(resolved) => {
                out.instead_of(with_lf_only(trimmed(text)).into_owned().into(), |out| out.text(&resolved))
            }
            None => out.text(text),
        },
    });
    if let Some(tool) = tool.filter(|_| !arguments.is_empty()) {
        out.tool_call_from_text(tool, "", &with_lf_only(&arguments));
    }
    if content.has_other_keys(&["content_type", "parts"]) {
        for key in OTHER_TEXTS {
            out.value(content.unread(key));
        }
    }

    if let Some(run) = metadata.read("aggregate_result", Json::object) {
        read_run(out, &run);
    }
    for attachment in metadata.children("attachments") {
        // An uploaded image is listed both as a part and as an attachment.
        if !attachment.text("id").is_some_and(|id| image_ids.contains(&*id)) {
            out.attachment(&attachment.text_or_empty("name"), "");
        }
        attachment.skip_all();
    }

    let mut citations = Citations::default();
    if let Some(url) = content.text("url") {
        out.tagged("source", &format!("{} {url}", content.text_or_empty("title")), "");
        content.skip(&["domain", "tether_id"]);
    }
    for key in ["content_references", "citations", "search_result_groups"] {
        citations.add(out, metadata, key);
    }
    let pages = metadata.child("_cite_metadata");
    citations.add(out, &pages, "metadata_list");
    pages.skip(bookkeeping::CITATION);
    references.write_unused(out);
    for query in metadata.children("search_queries") {
        out.tagged("search", &query.text_or_empty("q"), "");
    }
    let queries = metadata.child("search_model_queries").get("queries");
    for query in queries.into_iter().flat_map(Json::items) {
        out.labelled("search", |out| out.value(Some(query)));
    }
    metadata.read("user_context_message_data", |copy| copies::is_in(out.message_text(), copy).then_some(()));
    if out.depth == 0 {
        read_report(out, &metadata.child("chatgpt_sdk"));
    }
}

/// Adds the report of ChatGPT's deep research. The report is a message inside a widget's state, which may itself be
/// JSON in a string.
fn read_report(out: &mut Writer<'_>, widget: &Object<'_>) {
    let Some(state) = widget.peek("widget_state") else { return };
    let text = state.text();
    let state = text.as_deref().map_or(Some(state), Json::parse);
    let Some(state) = state.filter(|state| state.members().peek("report_message").is_some()) else { return };
    widget.skip(&["widget_state"]);
    let state = state.accounted(out.account).members();
    let report = state.child("report_message");
    report.skip(&["author", "create_time"]);
    out.depth += 1;
    out.extra(|out| {
        out.in_own_record(ASSISTANT, |out| {
            read_body(out, &report.child("content"), &report.child("metadata"), None, true)
        });
    });
    out.depth -= 1;
}

/// Adds what the record of a code run has beyond the message's own text: images, errors and further output.
fn read_run(out: &mut Writer<'_>, run: &Object<'_>) {
    /// Each comparison searches the message's text, so the outputs after this many are simply shown.
    const COMPARISONS: usize = 64;
    let mut compared = 0;
    let mut show_if_new = |out: &mut Writer<'_>, output: Option<Json<'_>>| {
        compared += 1;
        out.value(output.filter(|it| compared > COMPARISONS || !copies::is_in(out.message_text(), *it)));
    };
    for entry in run.children("messages") {
        if let Some(url) = entry.text("image_url") {
            out.image(&url);
        }
        show_if_new(out, entry.get("text"));
        entry.skip(bookkeeping::CHATGPT_RUN);
    }
    for key in ["final_expression_output", "in_kernel_exception"] {
        show_if_new(out, run.get(key));
    }
    run.skip(bookkeeping::CHATGPT_RUN);
}

/// Adds the content's pieces, and returns the ids of its images. Each text is passed to `say` instead of being written.
fn read_content(
    out: &mut Writer<'_>,
    content: &Object<'_>,
    say: &mut dyn FnMut(&mut Writer<'_>, &str),
) -> HashSet<String> {
    let mut image_ids = HashSet::new();
    for thought in content.children("thoughts") {
        let (summary, text) = (thought.text_or_empty("summary"), thought.text_or_empty("content"));
        let reasoning = [trimmed(&summary), trimmed(&text)].join("\n");
        out.reasoning(&reasoning);
        thought.read("chunks", |copy| copies::is_in(&reasoning, copy).then_some(()));
    }
    for part in content.get("parts").into_iter().flat_map(Json::items) {
        match part.text() {
            Some(text) => say(out, &text),
            None => {
                if let Some(id) = read_part(out, &part.members(), say) {
                    image_ids.insert(id);
                }
            }
        }
    }
    if content.peek("parts").or(content.peek("thoughts")).is_none() {
        say(out, &content.first_text(&["text", "result", "content"]).unwrap_or_default());
    } else {
        out.value(content.get("text"));
    }
    image_ids
}

/// Adds a part that is an object, and returns its id if it is an image.
fn read_part(out: &mut Writer<'_>, part: &Object<'_>, say: &mut dyn FnMut(&mut Writer<'_>, &str)) -> Option<String> {
    let (pointer, kind) = (part.peek_text("asset_pointer"), part.text_or_empty("content_type"));
    match &*kind {
        "image_asset_pointer" => {
            out.image(&pointer);
            let prompt = part.peek_child("metadata").peek_child("dalle").peek("prompt");
            out.labelled("image prompt", |out| out.value(prompt));
        }
        "audio_asset_pointer" => out.attachment(&pointer, ""),
        "real_time_user_audio_video_asset_pointer" => {
            out.attachment(&part.peek_child("audio_asset_pointer").peek_text("asset_pointer"), "");
        }
        _ => match part.text("text") {
            Some(text) => {
                say(out, &text);
                part.skip(&["direction", "decoding_id"]);
                return None;
            }
            None if part.has_other_keys(&[]) => out.not_shown("block", &kind),
            None => {}
        },
    }
    // The other keys describe the file, which is counted.
    part.skip_all();
    pointer.split_once("://").filter(|_| kind == "image_asset_pointer").map(|(_, id)| id.to_owned())
}
