//! LibreChat's JSON export: one conversation, with its messages in a list or nested under `children`.

use std::borrow::Cow;

use super::account::Account;
use super::branches::{self, Node, Order};
use super::conversation::Conversation;
use super::json::Json;
use super::object::Object;
use super::writer::{ASSISTANT, Outcome, USER, Writer};
use super::{blocks, copies};
use crate::error::{Error, Result};

const LISTS: [&str; 2] = ["messagesTree", "messages"];

pub(super) fn recognises(object: &Object<'_>) -> bool {
    let mut firsts = LISTS.iter().filter_map(|key| object.peek_first(key));
    firsts.any(|first| {
        !first.has_key("role")
            && (first.has_key("isCreatedByUser") || first.has_key("messageId") && first.has_key("sender"))
    })
}

pub(super) fn read(conversation: &Object<'_>, account: &Account) -> Result<Conversation> {
    let list = LISTS.iter().find_map(|key| conversation.list(key));
    let messages = list.ok_or_else(|| Error::invalid("it has no list of `messages`"))?.flattened("children");
    let about = Conversation {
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
    options.read("title", |title| (title.text().as_deref() == about.title.as_deref()).then_some(()));
    options.skip_flags();
    drop(options);
    conversation.settle();
    out.end();

    let nodes: Vec<_> = messages.iter().map(|message| node(Json::new(message, None))).collect();
    let visible = branches::visible(&nodes, Order::Listed, None, &|node| node.source.members().time("createdAt"));
    for index in visible.nodes {
        out.read(nodes[index].source.accounted(account).members(), read_message);
    }
    Ok(Conversation { transcript: out.finish(), other_branches: visible.other_branches, ..about })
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

fn read_message(out: &mut Writer<'_>, source: &Object<'_>) {
    out.begin(if is_from_user(source) { USER } else { ASSISTANT }, source.time("createdAt"));
    for flag in ["error", "unfinished"] {
        if source.is_true(flag) {
            out.tagged(flag, "", "");
        }
    }
    for part in source.get("content").into_iter().flat_map(Json::items) {
        match part.object() {
            Some(object) => read_part(out, &object, part),
            None => blocks::content(out, Some(part)),
        }
    }
    let has_parts = source.peek("content").is_some_and(|parts| !parts.is_empty());
    blocks::content(out, source.get("text").filter(|text| !(has_parts && copies::is_shown(out, *text))));
    for file in source.children("files").chain(source.children("attachments")) {
        let Some(name) = file.first_text(&["filename", "filepath", "file_id"]) else { continue };
        match file.text("text") {
            None if file.peek_text("type").starts_with("image/") => out.image(&name),
            text => out.attachment(&name, &text.unwrap_or_default()),
        }
        file.skip_all();
    }
}

fn read_part(out: &mut Writer<'_>, part: &Object<'_>, whole: Json<'_>) {
    let text = |key| part.text(key).unwrap_or_else(|| part.child(key).text_or_empty("value"));
    match &*part.peek_text("type") {
        "think" => out.reasoning(&text("think")),
        "error" => out.tagged("error", "", &[text("error"), text("text")].join("\n")),
        "summary" => out.labelled("summary", |out| blocks::content(out, part.get("content"))),
        "tool_call" => {
            let call = part.child("tool_call");
            let (id, kind) = (call.text_or_empty("id"), call.text_or_empty("type"));
            // An assistant's call has its details under the name of its type.
            let details = call.read(&kind, Json::object);
            let call = details.as_ref().unwrap_or(&call);
            let tool = call.text("name").unwrap_or(kind);
            out.tool_call(&tool, &id, ["args", "arguments", "input"].iter().find_map(|key| call.get(key)));
            if let Some(output) = call.get("output").or_else(|| call.get("outputs")) {
                let has_failed = output.source().starts_with("\"Error processing tool");
                out.tool_result(Outcome { tool: &tool, call_id: &id, has_failed }, |out| {
                    blocks::output(out, Some(output))
                });
            }
        }
        _ => blocks::block(out, part, whole),
    }
}
