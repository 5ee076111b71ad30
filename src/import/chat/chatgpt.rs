//! ChatGPT's export: each conversation is a `mapping` of nodes that holds every edit and regenerated answer.

use std::borrow::Cow;
use std::collections::HashSet;

use super::branches::{Branches, cycle};
use super::conversation::Conversation;
use super::json::{Json, Object};
use super::message::{Message, Record, Role, trimmed};
use crate::error::{Error, Result};

const HIDDEN_TYPES: [&str; 3] = ["user_editable_context", "model_editable_context", "reasoning_recap"];

struct Node<'a> {
    id: Cow<'a, str>,
    parent: Option<Cow<'a, str>>,
    message: Option<Json<'a>>,
}

pub(super) fn read(conversation: &Object<'_>) -> Result<Conversation> {
    let mapping = conversation.get("mapping").and_then(Json::object);
    let nodes = mapping.ok_or_else(|| Error::invalid("it has no `mapping` of messages"))?.into_members();
    let nodes = nodes.map(|(id, node)| {
        let node = node.members();
        Node { id, parent: node.text("parent"), message: node.get("message") }
    });
    let nodes: Vec<_> = nodes.collect();
    let branches = Branches::new(nodes.iter().map(|node| (Some(&*node.id), node.parent.as_deref())));
    let leaves = branches.tips(|_| true);
    let path = match branches.find(conversation.text("current_node")) {
        Some(current) => branches.path_to(current)?,
        None if nodes.is_empty() => Vec::new(),
        None => branches.path_to(newest(&nodes, &leaves)?)?,
    };

    let mut records = Vec::new();
    for message in path.iter().filter_map(|&node| nodes[node].message) {
        records.extend(read_message(&message.members())?);
    }
    Ok(Conversation {
        id: conversation.first_text(&["conversation_id", "id"]).map(Cow::into_owned),
        title: conversation.text("title").map(Cow::into_owned),
        started_at: conversation.get("create_time").map(Json::timestamp).transpose()?,
        records,
        other_branches: leaves.iter().filter(|&leaf| Some(leaf) != path.last()).count() as u64,
    })
}

fn newest(nodes: &[Node<'_>], leaves: &[usize]) -> Result<usize> {
    let mut newest = None;
    for &leaf in leaves {
        let time = nodes[leaf].message.and_then(|message| message.members().get("create_time"));
        newest = newest.max(Some((time.map(Json::timestamp).transpose()?, &nodes[leaf].id, leaf)));
    }
    newest.map(|(.., leaf)| leaf).ok_or_else(cycle)
}

fn read_message(source: &Object<'_>) -> Result<Vec<Record>> {
    let (content, metadata) = (source.child("content"), source.child("metadata"));
    if metadata.is_true("is_visually_hidden_from_conversation")
        || HIDDEN_TYPES.contains(&&*content.text_or_empty("content_type"))
    {
        return Ok(Vec::new());
    }
    let mut message = Message::default();
    let image_ids = read_content(&content, &mut message);
    let role = Role::parse(source.child("author").text("role"));
    if let (Ok(Role::Assistant), Some(tool)) = (&role, source.text("recipient").filter(|name| name != "all")) {
        message.address_to(&tool);
    }
    for url in metadata.child("aggregate_result").children("messages").filter_map(|entry| entry.text("image_url")) {
        message.image(&url);
    }
    for attachment in metadata.children("attachments") {
        // An uploaded image is listed both as a part and as an attachment.
        if !attachment.text("id").is_some_and(|id| image_ids.contains(&*id)) {
            message.attachment(&attachment.text_or_empty("name"), "");
        }
    }
    message.records(role, source.get("create_time"))
}

/// Adds the content's pieces and returns the ids of its images.
fn read_content(content: &Object<'_>, message: &mut Message) -> HashSet<String> {
    let mut image_ids = HashSet::new();
    if let Some(thoughts) = content.list("thoughts") {
        for thought in thoughts.into_iter().map(Json::members) {
            let (summary, text) = (thought.text_or_empty("summary"), thought.text_or_empty("content"));
            message.reasoning(&[trimmed(&summary), trimmed(&text)].join("\n"));
        }
    } else if let Some(parts) = content.list("parts") {
        for part in parts {
            match part.text() {
                Some(text) => message.text(&text),
                None => image_ids.extend(read_part(&part.members(), message)),
            }
        }
    } else {
        message.text(&content.first_text(&["text", "result", "content"]).unwrap_or_default());
    }
    image_ids
}

/// Adds a part that is an object, and returns its id if it is an image.
fn read_part(part: &Object<'_>, message: &mut Message) -> Option<String> {
    let pointer = part.text_or_empty("asset_pointer");
    match &*part.text_or_empty("content_type") {
        "image_asset_pointer" => {
            message.image(&pointer);
            return pointer.split_once("://").map(|(_, id)| id.to_owned());
        }
        "audio_asset_pointer" => message.attachment(&pointer, ""),
        "real_time_user_audio_video_asset_pointer" => {
            message.attachment(&part.child("audio_asset_pointer").text_or_empty("asset_pointer"), "");
        }
        _ => message.text(&part.text_or_empty("text")),
    }
    None
}
