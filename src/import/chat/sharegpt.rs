//! ShareGPT: `conversations` is the list of one conversation's turns, each `{from, value}`.

use std::borrow::Cow;

use super::conversation::Conversation;
use super::json::{Json, Object};
use super::message::{Message, Role};
use crate::error::Result;

pub(super) fn read(conversation: &Object<'_>) -> Result<Conversation> {
    let mut system = Message::default();
    system.text(&conversation.text_or_empty("system"));
    let mut records = system.records(Ok(Role::System), None)?;

    let mut images = conversation.list("images").unwrap_or_default();
    for turn in super::objects(conversation, "conversations")? {
        let from = turn.text("from");
        let role = Role::parse(from.as_deref());
        // An object with no sender may keep its text anywhere, so it cannot pass for an empty turn.
        let Some(from) = from else { return role.map(|_| Conversation::default()) };
        let mut message = Message::default();
        let value = from.eq_ignore_ascii_case("function_call").then(|| turn.text_or_empty("value"));
        match value.as_deref().and_then(calls) {
            Some(calls) => {
                calls
                    .iter()
                    .try_for_each(|call| message.tool_call(&call.text_or_empty("name"), call.get("arguments")))?;
            }
            None => message.content(turn.get("value"))?,
        }
        if matches!(role, Ok(Role::User)) {
            images.drain(..).for_each(|image| message.image(&image.text().unwrap_or_default()));
        }
        records.extend(message.records(role, None)?);
    }
    let id = conversation.get("id").and_then(Json::name).map(Cow::into_owned);
    Ok(Conversation { id, records, ..Conversation::default() })
}

/// The calls in a value that is `{name, arguments}` or a list of those.
fn calls(value: &str) -> Option<Vec<Object<'_>>> {
    let value = Json::parse(value)?;
    let calls = value.list().unwrap_or_else(|| vec![value]).into_iter();
    let calls: Vec<_> =
        calls.map(|call| call.object().filter(|call| call.text("name").is_some())).collect::<Option<_>>()?;
    (!calls.is_empty()).then_some(calls)
}
