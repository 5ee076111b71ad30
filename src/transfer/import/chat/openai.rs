//! Messages as the model APIs take them: `{role, content}` or `{role, parts}`, in a request or on their own.

use std::borrow::Cow;

use super::account::Account;
use super::citations::Citations;
use super::conversation::Conversation;
use super::json::Json;
use super::object::Object;
use super::roles::{self, ASSISTANT, TOOL};
use super::writer::{Outcome, Writer};
use super::{blocks, copies, responses};
use crate::base::error::{Error, Result};
use crate::base::time::Timestamp;

/// The keys under which a request or a response lists messages.
const LISTS: [&str; 6] = ["messages", "contents", "conversations", "history", "input", "output"];
const SYSTEM_PROMPTS: [&str; 5] =
    ["system", "system_prompt", "instructions", "systemInstruction", "system_instruction"];
/// The keys under which a log, a batch or a data set has a request.
const REQUESTS: [&str; 3] = ["request", "body", "input"];
/// Pairs of keys: the one under which a response lists its alternative answers, and the one under which each answer has
/// its message.
const CHOICES: [(&str, &str); 2] = [("choices", "message"), ("candidates", "content")];
/// The keys under which a data set has answers that follow its messages.
const ANSWERS: [&str; 6] = ["chosen", "rejected", "preferred_output", "non_preferred_output", "completion", "response"];
/// What the plain form has for a call that is not under `function`. romdb 0.1 did not read such a call's name or
/// arguments.
const UNNAMED_CALL: &str = "[tool call: unnamed]\n{}";

/// Whether an object is a request, a response, or a log's entry that holds one, rather than a single message.
pub(super) fn lists_messages(object: &Object<'_>) -> bool {
    let holds_exchange = || REQUESTS.iter().chain(&["response"]).any(|key| is_exchange(&body(object.peek_child(key))));
    !object.has_key("role") && !responses::is_item(object) && (is_exchange(object) || holds_exchange())
}

/// Whether an object is a request or a response.
fn is_exchange(object: &Object<'_>) -> bool {
    let has_choice =
        |(list, key): &(&str, &str)| object.peek_first(list).is_some_and(|it| is_message(&it.peek_child(key)));
    let has_prompt = object.has_key("model") && object.peek("input").is_some_and(Json::is_text);
    has_prompt
        || CHOICES.iter().any(has_choice)
        || LISTS.iter().filter_map(|key| object.peek_first(key)).any(|first| is_message(&first))
}

fn is_message(object: &Object<'_>) -> bool {
    object.has_key("role") || object.has_key("parts") || responses::is_item(object)
}

/// The request or response itself. A log may wrap it in a `body`, beside its status or address.
fn body(logged: Object<'_>) -> Object<'_> {
    logged.read("body", Json::object).unwrap_or(logged)
}

/// Takes the request or the response that a log's entry has under `key`.
fn logged<'a>(entry: &Object<'a>, key: &str) -> Option<Object<'a>> {
    is_exchange(&body(entry.peek_child(key))).then(|| body(entry.child(key)))
}

pub(super) fn read(conversation: &Object<'_>, account: &Account) -> Result<Conversation> {
    let properties = Conversation {
        id: conversation.name("id").map(Cow::into_owned),
        title: conversation.text("title").map(Cow::into_owned),
        started_at: time(conversation),
        ..Conversation::default()
    };
    let request = REQUESTS.iter().find_map(|key| logged(conversation, key));
    let (response, answers) = (logged(conversation, "response"), answers(conversation));
    let mut out = Writer::new(account);
    if (request.is_none() && response.is_none()) || is_exchange(conversation) {
        read_exchange(&mut out, conversation)?;
    }
    conversation.report_unread();
    for exchange in request.iter().chain(&response) {
        let mut outcome = Ok(());
        out.extra(|out| outcome = read_exchange(out, exchange));
        outcome?;
    }
    write_answers(&mut out, answers, read_message);
    Ok(Conversation { transcript: out.finish(), ..properties })
}

/// Adds a request, a response, or one object that is both.
fn read_exchange(out: &mut Writer<'_>, exchange: &Object<'_>) -> Result<()> {
    let main = LISTS.iter().find(|key| exchange.peek(key).is_some_and(Json::is_list)).unwrap_or(&LISTS[0]);
    let needs_no_list = !exchange.has_key(main) && (exchange.has_key("choices") || is_exchange(exchange));
    let messages = if needs_no_list { Json::new("[]", None) } else { super::message_list(exchange, main)? };
    if !messages.is_empty() && !messages.items().any(|message| is_message(&message.peek().members())) {
        return Err(Error::invalid("a message has no role"));
    }
    read_setup(out, exchange);
    let prompt = exchange.text("input");
    let later = LISTS.iter().filter(|key| *key != main).filter_map(|key| exchange.list(key)).collect::<Vec<_>>();
    let choices = CHOICES.map(|(list, key)| exchange.list(list).zip(Some(key)));
    exchange.report_unread();
    out.end();

    out.begin(roles::USER, None);
    out.extra(|out| out.text(&prompt.unwrap_or_default()));
    out.end();
    read_messages(out, messages);
    out.extra(|out| {
        for list in later {
            read_messages(out, list);
        }
        for (list, key) in choices.into_iter().flatten() {
            let has_several = list.items().nth(1).is_some();
            for (choice, number) in list.items().zip(1..) {
                let label = if has_several { format!("choice {number}") } else { String::new() };
                out.read(choice.members(), |out, it| out.labelled(&label, |out| read_message(out, &it.child(key))));
            }
        }
    });
    Ok(())
}

fn read_messages(out: &mut Writer<'_>, list: Json<'_>) {
    for message in list.items() {
        out.read(message.members(), read_message);
    }
}

/// Adds the system prompt and the tools' definitions that a conversation has beside its messages.
pub(super) fn read_setup(out: &mut Writer<'_>, conversation: &Object<'_>) {
    for key in SYSTEM_PROMPTS {
        out.system("", None, |out| match conversation.unread(key) {
            Some(prompt) if prompt.is_object() && prompt.peek().members().has_key("parts") => {
                let prompt = prompt.members();
                prompt.skip(&["role"]);
                blocks::content(out, prompt.get("parts"));
            }
            prompt => blocks::content(out, prompt),
        });
    }
    for key in ["tools", "functions"] {
        out.system("tools", None, |out| out.value(conversation.get(key)));
    }
}

/// Takes the answers that a data set has apart from its messages, each with its key.
pub(super) fn answers<'a>(conversation: &Object<'a>) -> Vec<(&'static str, Json<'a>)> {
    ANSWERS.into_iter().filter_map(|key| Some((key, conversation.unread(key)?))).collect()
}

/// Adds the [`answers`], each labelled with its key. An answer is a text, a message or a list of messages.
pub(super) fn write_answers(
    out: &mut Writer<'_>,
    answers: Vec<(&str, Json<'_>)>,
    read_message: fn(&mut Writer<'_>, &Object<'_>),
) {
    for (key, answer) in answers.into_iter().flat_map(|(key, answers)| answers.items().map(move |it| (key, it))) {
        out.extra(|out| {
            out.labelled(key, |out| match answer.object() {
                Some(message) => read_message(out, &message),
                None => {
                    out.begin(ASSISTANT, None);
                    out.value(Some(answer));
                }
            });
        });
        out.end();
    }
}

/// Adds a message, or an item of the Responses API.
pub(super) fn read_message(out: &mut Writer<'_>, source: &Object<'_>) {
    let kind = source.peek_text("type");
    let has_content = ["content", "parts", "text", "value"].iter().any(|key| source.has_key(key));
    if source.peek("role").is_none() && (responses::is_item(source) || !kind.is_empty() && !has_content) {
        return responses::read_item(out, source, time(source), false);
    }
    if source.peek("role").is_none() && !has_content {
        // The object is not a message, so it gives only a marker for its keys.
        return;
    }
    // Google's messages are the user's unless they say otherwise.
    let is_users_by_default = kind.is_empty() && source.has_key("parts") && !source.has_key("content");
    let role = roles::named(&source.text("role").unwrap_or(if is_users_by_default { "user".into() } else { kind }));
    let name = source.text_or_empty("name");
    out.begin(role.clone(), time(source));
    if role == TOOL {
        let call_id = source.first_text(&["tool_call_id", "call_id"]).unwrap_or_default();
        let outcome = Outcome { tool: &name, call_id: &call_id, has_failed: blocks::has_failed(source) };
        let is_result =
            |block: Object<'_>| block.peek_text("type").ends_with("result") || block.has_key("functionResponse");
        let holds_results = ["content", "parts"].iter().filter_map(|key| source.peek_first(key)).any(is_result);
        if holds_results && name.is_empty() && call_id.is_empty() && !outcome.has_failed {
            read_body(out, source, blocks::content);
        } else {
            out.tool_result(outcome, |out| read_body(out, source, blocks::output));
        }
    } else {
        out.labelled(&if name.is_empty() { String::new() } else { format!("from: {name}") }, |out| {
            read_body(out, source, blocks::content);
        });
    }
}

fn read_body(out: &mut Writer<'_>, source: &Object<'_>, read_content: fn(&mut Writer<'_>, Option<Json<'_>>)) {
    let reasoning = source.text_or_empty("reasoning_content");
    out.reasoning(&reasoning);
    for other in ["reasoning", "thinking"].iter().filter_map(|key| source.text(key)).filter(|it| *it != reasoning) {
        out.extra(|out| out.reasoning(&other));
    }
    read_content(out, source.get("content"));
    for key in ["parts", "text", "value"] {
        // Some clients keep the text in `content` too.
        let value = source.get(key).filter(|it| !(source.has_key("content") && copies::is_in(out.message_text(), *it)));
        out.extra(|out| blocks::content(out, value));
    }
    out.text(&source.text_or_empty("refusal"));
    read_calls(out, source);
    if let Some(audio) = source.read("audio", Json::object) {
        audio.skip(&["data", "expires_at"]);
        out.extra(|out| out.attachment("audio", &audio.text_or_empty("transcript")));
    }
    let mut citations = Citations::default();
    for key in ["annotations", "citations"] {
        citations.add(out, source, key);
    }
}

/// Adds the calls that a message has beside its content.
pub(super) fn read_calls(out: &mut Writer<'_>, source: &Object<'_>) {
    for call in source.children("tool_calls") {
        let id = call.text_or_empty("id");
        if let Some(function) = call.read("function", Json::object) {
            out.tool_call(&function.text_or_empty("name"), &id, function.get("arguments"));
        } else {
            // A custom tool, or a call with no wrapping.
            let custom = call.read("custom", Json::object);
            let call = custom.as_ref().unwrap_or(&call);
            let arguments = call.first(&["input", "arguments", "args"]);
            out.instead_of(UNNAMED_CALL.into(), |out| out.tool_call(&call.text_or_empty("name"), &id, arguments));
        }
    }
    if let Some(function) = source.read("function_call", Json::object) {
        out.tool_call(&function.text_or_empty("name"), "", function.get("arguments"));
    }
}

fn time(source: &Object<'_>) -> Option<Timestamp> {
    source.time("timestamp").or_else(|| source.time("created_at"))
}
