//! Claude.ai's export: each conversation has a flat list of `chat_messages`, which may hold several branches.

use std::borrow::Cow;
use std::collections::HashSet;

use super::branches::Branches;
use super::conversation::Conversation;
use super::json::{Json, Object};
use super::message::{Message, Record, Role};
use crate::error::{Error, Result};

const IMAGE_EXTENSIONS: [&str; 5] = ["png", "jpg", "jpeg", "gif", "webp"];

pub(super) fn read(conversation: &Object<'_>) -> Result<Conversation> {
    let messages = super::objects(conversation, "chat_messages")?;
    let links: Vec<_> = messages.iter().map(|it| (it.text("uuid"), it.text("parent_message_uuid"))).collect();
    let (path, other_branches) = if links.iter().all(|(_, parent)| parent.is_none()) {
        ((0..messages.len()).collect(), 0)
    } else {
        let branches = Branches::new(links.iter().map(|(id, parent)| (id.as_deref(), parent.as_deref())));
        let tip =
            branches.find(conversation.text("current_leaf_message_uuid")).map_or_else(|| newest(&messages), Ok)?;
        (branches.path_to(tip)?, branches.tips(|_| true).into_iter().filter(|&leaf| leaf != tip).count())
    };

    let mut records = Vec::new();
    for index in path {
        records.extend(read_message(&messages[index])?);
    }
    Ok(Conversation {
        id: conversation.text("uuid").map(Cow::into_owned),
        title: conversation.text("name").map(Cow::into_owned),
        started_at: conversation.get("created_at").map(Json::timestamp).transpose()?,
        records,
        other_branches: other_branches as u64,
    })
}

/// Of messages that share the latest time, the last.
fn newest(messages: &[Object<'_>]) -> Result<usize> {
    let mut newest = None;
    for (index, message) in messages.iter().enumerate() {
        newest = newest.max(Some((message.get("created_at").map(Json::timestamp).transpose()?, index)));
    }
    newest.map(|(_, index)| index).ok_or_else(|| Error::invalid("it has no message"))
}

fn read_message(source: &Object<'_>) -> Result<Vec<Record>> {
    let mut message = Message::default();
    // Where there are blocks, `text` is a lossy rendering of them.
    let has_blocks = source.list("content").is_some_and(|blocks| !blocks.is_empty());
    message.content(source.get(if has_blocks { "content" } else { "text" }))?;
    let mut attached = HashSet::new();
    for attachment in source.children("attachments") {
        let name = attachment.text_or_empty("file_name");
        message.attachment(&name, &attachment.text_or_empty("extracted_content"));
        attached.insert(name);
    }
    for name in source.children("files").map(|file| file.text_or_empty("file_name")) {
        let extension = name.rsplit_once('.').map_or("", |(_, extension)| extension);
        if attached.contains(&name) {
            continue;
        } else if IMAGE_EXTENSIONS.iter().any(|known| known.eq_ignore_ascii_case(extension)) {
            message.image(&name);
        } else {
            message.attachment(&name, "");
        }
    }
    message.records(Role::parse(source.text("sender")), source.get("created_at"))
}
