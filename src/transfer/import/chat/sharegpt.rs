//! ShareGPT: `conversations` is the list of one conversation's turns, each `{from, value}`.

use std::borrow::Cow;

use super::account::Account;
use super::conversation::Conversation;
use super::json::Json;
use super::object::Object;
use super::roles::{self, SYSTEM, TOOL, USER};
use super::writer::{Outcome, Writer};
use super::{blocks, openai};
use crate::base::error::{Error, Result};

pub(super) fn read(conversation: &Object<'_>, account: &Account) -> Result<Conversation> {
    let turns = super::message_list(conversation, "conversations")?;
    if !turns.is_empty() && !turns.items().any(|turn| turn.peek().members().has_key("from")) {
        return Err(Error::invalid("a message has no role"));
    }
    let id = conversation.name("id").map(Cow::into_owned);
    let mut out = Writer::new(account);
    out.begin(SYSTEM, None);
    out.text(&conversation.text_or_empty("system"));
    openai::read_setup(&mut out, conversation);
    out.system("title", None, |out| out.value(conversation.get("title")));
    let has_prompt = || turns.items().any(|turn| sender(&turn.peek().members()) == USER);
    let mut images = conversation.read("images", |images| (images.is_list() && has_prompt()).then_some(images));
    let answers = openai::answers(conversation);
    conversation.report_unread();
    out.end();

    for turn in turns.items() {
        out.read(turn.members(), |out, turn| {
            read_turn(out, turn);
            for image in images.take_if(|_| sender(turn) == USER).into_iter().flat_map(Json::items) {
                out.image(&image.text().unwrap_or_default());
            }
        });
    }
    openai::write_answers(&mut out, answers, read_turn);
    Ok(Conversation { id, transcript: out.finish(), ..Conversation::default() })
}

fn sender(turn: &Object<'_>) -> roles::Role {
    roles::named(&turn.text_or_empty("from"))
}

fn read_turn(out: &mut Writer<'_>, turn: &Object<'_>) {
    if !turn.has_key("from") {
        return openai::read_message(out, turn);
    }
    out.begin(sender(turn), None);
    let is_call = turn.peek_text("from").eq_ignore_ascii_case("function_call");
    let text = is_call.then(|| turn.peek_text("value"));
    let value = turn.get("value");
    match text.as_deref().and_then(Json::parse).filter(|calls| are_calls(*calls)) {
        Some(calls) => {
            for call in calls.accounted(out.account).items().map(Json::members) {
                out.tool_call(&call.text_or_empty("name"), &call.text_or_empty("id"), call.get("arguments"));
            }
        }
        None if sender(turn) == TOOL => {
            let (tool, call_id) = (turn.text_or_empty("name"), turn.text_or_empty("tool_call_id"));
            let outcome = Outcome { tool: &tool, call_id: &call_id, has_failed: blocks::has_failed(turn) };
            out.tool_result(outcome, |out| blocks::output(out, value));
        }
        None => blocks::content(out, value),
    }
    out.extra(|out| openai::read_calls(out, turn));
}

/// Whether a value is `{name, arguments}` or a list of those.
fn are_calls(value: Json<'_>) -> bool {
    !value.is_empty() && value.items().all(|call| call.members().text("name").is_some())
}
