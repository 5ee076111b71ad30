//! Claude.ai's export: each conversation has a flat list of `chat_messages`, which may hold several branches.

use std::borrow::Cow;
use std::collections::HashSet;

use super::account::Account;
use super::branches::{self, Node, Order};
use super::conversation::Conversation;
use super::json::Json;
use super::object::Object;
use super::roles::{self, USER};
use super::writer::Writer;
use super::{blocks, copies};
use crate::base::error::Result;

const IMAGE_EXTENSIONS: [&str; 5] = ["png", "jpg", "jpeg", "gif", "webp"];

pub(super) fn read(conversation: &Object<'_>, account: &Account) -> Result<Conversation> {
    let messages = super::message_list(conversation, "chat_messages")?;
    let mut properties = Conversation {
        id: conversation.text("uuid").map(Cow::into_owned),
        title: conversation.text("name").map(Cow::into_owned),
        started_at: conversation.time("created_at"),
        ..Conversation::default()
    };
    let current = conversation.text("current_leaf_message_uuid");
    let mut out = Writer::new(account);
    out.system("summary", None, |out| out.value(conversation.get("summary")));
    conversation.skip_flags();
    conversation.report_unread();
    out.end();

    let mut read = |message: Json<'_>| out.read(message.members(), read_message);
    if messages.items().any(|message| message.peek().members().peek("parent_message_uuid").is_some()) {
        let nodes: Vec<_> = messages.items().filter(|message| !message.is_empty()).map(node).collect();
        let time = |node: &Node<'_>| node.source.peek().members().time("created_at");
        let visible = branches::visible(&nodes, Order::Listed, current.as_deref(), &time);
        for index in visible.nodes {
            read(nodes[index].source);
        }
        properties.other_branches = visible.other_branches;
    } else {
        for message in messages.items() {
            read(message);
        }
    }
    Ok(Conversation { transcript: out.finish(), ..properties })
}

fn node(source: Json<'_>) -> Node<'_> {
    let message = source.peek().members();
    let is_from_user = roles::named(&message.text_or_empty("sender")) == USER;
    Node { id: message.name("uuid"), parent: message.name("parent_message_uuid"), source, is_from_user }
}

fn read_message(out: &mut Writer<'_>, source: &Object<'_>) {
    source.skip(&["parent_message_uuid"]);
    out.begin(roles::named(&source.text_or_empty("sender")), source.time("created_at"));
    let content = source.get("content").filter(|content| !content.is_empty());
    let text = source.get("text");
    match content {
        Some(content) if content.is_list() => {
            blocks::content(out, Some(content));
            // Where there are blocks, `text` is usually a rendering of them, so it is shown only if it adds something.
            out.value(text.filter(|text| !copies::is_in(out.message_text(), *text)));
        }
        _ => {
            blocks::content(out, text);
            out.extra(|out| blocks::content(out, content));
        }
    }
    let mut attached = HashSet::new();
    for attachment in source.children("attachments") {
        let name = attachment.text_or_empty("file_name");
        out.attachment(&name, &attachment.text_or_empty("extracted_content"));
        attached.insert(name);
    }
    for file in source.children("files") {
        let name = file.text_or_empty("file_name");
        let extension = name.rsplit_once('.').map_or("", |(_, extension)| extension);
        if attached.contains(&name) {
            continue;
        } else if IMAGE_EXTENSIONS.iter().any(|known| known.eq_ignore_ascii_case(extension)) {
            out.image(&name);
        } else {
            out.attachment(&name, "");
        }
    }
}
