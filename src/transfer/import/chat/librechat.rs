//! LibreChat's JSON export: one conversation, with its messages in a list or nested under `children`.

use std::borrow::Cow;

use super::account::Account;
use super::branches::{self, Node, Order};
use super::citations::Citations;
use super::conversation::Conversation;
use super::json::Json;
use super::object::Object;
use super::roles::{ASSISTANT, USER};
use super::writer::{Outcome, Writer};
use super::{blocks, bookkeeping, copies};
use crate::base::error::{Error, Result};
use crate::base::time::Timestamp;

const LISTS: [&str; 2] = ["messagesTree", "messages"];
/// How the JSON text of a failed tool's output begins.
const FAILURES: [&str; 2] = ["\"Error processing tool", "\"Error: tool call failed"];
const SUBAGENT_LEVELS: usize = 8;
/// Subagents are read only if the conversation's id is at most this long, because each subagent's id includes it.
const ID_BYTES: usize = 512;

pub(super) fn recognises(object: &Object<'_>) -> bool {
    let mut firsts = LISTS.iter().filter_map(|key| object.peek_first(key));
    firsts.any(|first| {
        !first.has_key("role")
            && (first.has_key("isCreatedByUser") || first.has_key("messageId") && first.has_key("sender"))
    })
}

pub(super) fn read(conversation: &Object<'_>, account: &Account) -> Result<Conversation> {
    let list = LISTS.iter().find_map(|key| conversation.list(key));
    let list = list.ok_or_else(|| Error::invalid("it has no list of `messages`"))?.peek();
    let properties = Conversation {
        id: conversation.text("conversationId").map(Cow::into_owned),
        title: conversation.text("title").map(Cow::into_owned),
        started_at: conversation.time("createdAt"),
        ..Conversation::default()
    };
    let mut out = Writer::new(account);
    let options = conversation.child("options");
    for key in ["promptPrefix", "instructions", "system"] {
        out.system("", None, |out| out.value(options.get(key)));
    }
    out.system("tools", None, |out| out.value(options.get("tools")));
    options.read("title", |title| (title.text().as_deref() == properties.title.as_deref()).then_some(()));
    options.skip_flags();
    drop(options);
    conversation.report_unread();
    out.end();

    // Flattening copies the messages, so it is done only if they are nested.
    let is_nested = list.items().any(|message| message.members().has_key("children"));
    let unnested = if is_nested { list.flattened("children") } else { Vec::new() };
    let nodes: Vec<_> = match is_nested {
        true => unnested.iter().map(|message| node(Json::new(message, None))).collect(),
        false => list.items().map(node).collect(),
    };
    let visible = branches::visible(&nodes, Order::Listed, None, &|node| node.source.members().time("createdAt"));
    let mut agent = Agent { id: properties.id.as_deref(), time: None, depth: 0, subagents: Vec::new() };
    for index in visible.nodes {
        out.read(nodes[index].source.accounted(account).members(), |out, source| agent.read_message(out, source));
    }
    let subagents = agent.subagents;
    Ok(Conversation { transcript: out.finish(), other_branches: visible.other_branches, subagents, ..properties })
}

fn node(source: Json<'_>) -> Node<'_> {
    let message = source.members();
    Node {
        id: message.name("messageId"),
        parent: message.name("parentMessageId"),
        source,
        is_from_user: is_from_user(&message),
    }
}

fn is_from_user(message: &Object<'_>) -> bool {
    message.read("isCreatedByUser", Json::flag).unwrap_or_else(|| message.peek_text("sender") == "User")
}

/// Adds the passages of earlier answers that the user replies to.
fn write_quotes(out: &mut Writer<'_>, source: &Object<'_>) {
    for quote in source.get("quotes").into_iter().flat_map(Json::items) {
        out.labelled("quote", |out| out.value(Some(quote)));
    }
}

/// The conversation's own agent, or a subagent that one of its tool calls ran.
struct Agent<'i> {
    /// The id of its conversation.
    id: Option<&'i str>,
    /// The time of the message that is being read.
    time: Option<Timestamp>,
    /// How deeply the agent is nested. The conversation's own agent has depth 0.
    depth: usize,
    /// The conversations of its subagents, and of theirs.
    subagents: Vec<Conversation>,
}

impl Agent<'_> {
    fn read_message(&mut self, out: &mut Writer<'_>, source: &Object<'_>) {
        self.time = source.time("createdAt");
        out.begin(if is_from_user(source) { USER } else { ASSISTANT }, self.time);
        for flag in ["error", "unfinished"] {
            if source.is_true(flag) {
                out.tagged(flag, "", "");
            }
        }
        write_quotes(out, source);
        self.read_parts(out, source.get("content"));
        // Where there are parts, `text` usually repeats them.
        let has_parts = source.peek("content").is_some_and(|parts| !parts.is_empty());
        let text = source.get("text").filter(|text| !(has_parts && copies::is_in(out.message_text(), *text)));
        blocks::content(out, text);
        for file in source.children("files").chain(source.children("attachments")) {
            Citations::default().add(out, &file, "web_search");
            file.skip(&["toolCallId"]);
            let Some(name) = file.first_text(&["filename", "filepath", "file_id"]) else { continue };
            match file.text("text") {
                None if file.peek_text("type").starts_with("image/") => out.image(&name),
                text => out.attachment(&name, &text.unwrap_or_default()),
            }
            // The other keys describe the file, which is counted.
            file.skip_all();
        }
        out.labelled("feedback", |out| out.value(source.get("feedback")));
        source.skip_flags();
    }

    fn read_parts(&mut self, out: &mut Writer<'_>, parts: Option<Json<'_>>) {
        for whole in parts.into_iter().flat_map(Json::items) {
            let Some(part) = whole.object() else {
                blocks::content(out, Some(whole));
                continue;
            };
            let text = |key| part.text(key).unwrap_or_else(|| part.child(key).text_or_empty("value"));
            match &*part.peek_text("type") {
                "think" => out.reasoning(&text("think")),
                "error" => out.tagged("error", "", &[text("error"), text("text")].join("\n")),
                "summary" => out.labelled("summary", |out| blocks::content(out, part.get("content"))),
                "activity_label" => out.tagged("activity", "", &text("activity_label")),
                // The user typed this while the agent worked.
                "steer" => out.in_own_record(USER, |out| {
                    write_quotes(out, &part);
                    out.text(&text("steer"));
                }),
                "tool_call" => self.read_call(out, &part.child("tool_call")),
                _ => blocks::block(out, &part, whole),
            }
        }
    }

    fn read_call(&mut self, out: &mut Writer<'_>, call: &Object<'_>) {
        let (id, kind) = (call.text_or_empty("id"), call.text_or_empty("type"));
        // A call of OpenAI's Assistants API has its details under a key that is named after its type.
        let details = call.read(&kind, Json::object);
        let call = details.as_ref().unwrap_or(call);
        let tool = call.text("name").unwrap_or(kind);
        out.tool_call(&tool, &id, call.first(&["args", "arguments", "input"]));
        let output = call.first(&["output", "outputs"]);
        let has_failed = matches!(&*call.text_or_empty("runStepStatus"), "failed" | "cancelled")
            || output.is_some_and(|output| FAILURES.iter().any(|opening| output.source().starts_with(opening)));
        if output.is_some() || has_failed {
            out.tool_result(Outcome { tool: &tool, call_id: &id, has_failed }, |out| blocks::output(out, output));
        }
        // A subagent that is left unread here gets a marker, as any other key does.
        let may_have_subagents = self.depth < SUBAGENT_LEVELS && self.id.is_some_and(|id| id.len() <= ID_BYTES);
        let is_readable = |parts: &Json<'_>| may_have_subagents && parts.is_list() && !parts.is_empty();
        if let Some(parts) = call.read("subagent_content", |parts| Some(parts).filter(is_readable)) {
            self.read_subagent(&id, parts);
        }
    }

    fn read_subagent(&mut self, call_id: &str, parts: Json<'_>) {
        // The subagent gets an account of its own, because the parent's may hold notes that are not yet written.
        let account = Account::new(bookkeeping::LIBRECHAT);
        let mut out = Writer::new(&account);
        let parent_id = self.id.map(str::to_owned);
        let id = parent_id.as_ref().map(|parent| format!("{parent}/{call_id}"));
        let mut agent = Agent { id: id.as_deref(), time: self.time, depth: self.depth + 1, subagents: Vec::new() };
        out.begin(ASSISTANT, self.time);
        agent.read_parts(&mut out, Some(parts.accounted(&account)));
        let below = agent.subagents;
        self.subagents.push(Conversation { id, parent_id, transcript: out.finish(), ..Conversation::default() });
        self.subagents.extend(below);
    }
}
