//! OpenAI-style messages: `{role, content}`, under `messages` or on their own.

use std::borrow::Cow;

use super::conversation::Conversation;
use super::json::{Json, Object};
use super::message::{Message, Record, Role};
use crate::error::Result;

/// Reads an object with `messages`.
pub(super) fn read(conversation: &Object<'_>) -> Result<Conversation> {
    let mut records = Vec::new();
    for message in super::objects(conversation, "messages")? {
        records.extend(read_message(&message)?);
    }
    Ok(Conversation {
        id: conversation.get("id").and_then(Json::name).map(Cow::into_owned),
        title: conversation.text("title").map(Cow::into_owned),
        started_at: time(conversation).map(Json::timestamp).transpose()?,
        records,
        other_branches: 0,
    })
}

pub(super) fn read_message(source: &Object<'_>) -> Result<Vec<Record>> {
    let role = Role::parse(source.text("role"));
    // An object with no role may keep its text anywhere, so it cannot pass for an empty message.
    if source.get("role").is_none() {
        return role.map(|_| Vec::new());
    }
    let mut message = Message::default();
    message.reasoning(&source.text_or_empty("reasoning_content"));
    message.content(source.get("content"))?;
    message.text(&source.text_or_empty("refusal"));
    let calls = source.children("tool_calls").map(|call| call.child("function"));
    for function in calls.chain(source.get("function_call").and_then(Json::object)) {
        message.tool_call(&function.text_or_empty("name"), function.get("arguments"))?;
    }
    message.records(role, time(source))
}

fn time<'a>(source: &Object<'a>) -> Option<Json<'a>> {
    source.get("timestamp").or_else(|| source.get("created_at"))
}
