//! Codex's rollout files: items, each in a `payload` or bare after a header, and events that may undo them.

use std::borrow::Cow;

use super::Session;
use super::conversation::{Budget, Conversation};
use super::json::{Json, Object};
use super::message::{Message, Role};
use crate::error::{Error, Result};

/// How the context that Codex injects as user messages begins.
const INJECTED: &[&str] =
    &["<environment_context>", "<user_instructions>", "<turn_aborted>", "# AGENTS.md instructions"];

#[derive(Default)]
pub(super) struct Codex {
    conversation: Conversation,
    has_header: bool,
    /// Where the user's records are.
    prompts: Vec<usize>,
    budget: Budget,
}

/// Whether this is the first line of an older file.
pub(super) fn is_header(line: &Object<'_>) -> bool {
    line.has_key("id") && line.has_key("timestamp") && !line.has_key("type")
}

impl Session for Codex {
    fn add(&mut self, line: &Object<'_>) -> Result<()> {
        let Some(payload) = line.get("payload").map(Json::members) else {
            return if is_header(line) { self.header(line) } else { self.item(line, line.get("timestamp")) };
        };
        match &*line.text_or_empty("type") {
            "session_meta" => self.header(&payload),
            "response_item" => self.item(&payload, line.get("timestamp")),
            "event_msg" if payload.text_or_empty("type") == "thread_rolled_back" => {
                let turns = payload.get("num_turns").map_or(Some(0), Json::count);
                self.roll_back(turns.ok_or_else(|| Error::invalid("`num_turns` is not a count"))?);
                Ok(())
            }
            _ => Ok(()),
        }
    }

    fn finish(self: Box<Self>) -> Result<Conversation> {
        Ok(self.conversation)
    }
}

impl Codex {
    fn header(&mut self, header: &Object<'_>) -> Result<()> {
        if !std::mem::replace(&mut self.has_header, true) {
            self.conversation.id = header.text("id").map(Cow::into_owned);
            self.conversation.started_at = header.get("timestamp").map(Json::timestamp).transpose()?;
        }
        Ok(())
    }

    fn item(&mut self, item: &Object<'_>, time: Option<Json<'_>>) -> Result<()> {
        let mut message = Message::default();
        let mut role = Ok(Role::Assistant);
        match &*item.text_or_empty("type") {
            "message" => {
                role = Role::parse(item.text("role"));
                message = Message::hiding(if matches!(role, Ok(Role::User)) { INJECTED } else { &[] });
                message.content(item.get("content"))?;
            }
            "reasoning" => {
                let entries = item.children("summary").chain(item.children("content"));
                entries.for_each(|entry| message.reasoning(&entry.text_or_empty("text")));
            }
            "function_call" => message.tool_call(&item.text_or_empty("name"), item.get("arguments"))?,
            "custom_tool_call" => message.tool_call(&item.text_or_empty("name"), item.get("input"))?,
            "local_shell_call" => message.tool_call("local_shell", item.get("action"))?,
            "web_search_call" => message.tool_call("web_search", item.get("action"))?,
            "function_call_output" | "custom_tool_call_output" => {
                role = Ok(Role::Tool);
                message.content(item.get("output"))?;
            }
            _ => {}
        }
        let records = message.records(role, time)?;
        self.budget.spend(&records)?;
        for record in records {
            if record.role == Role::User {
                self.prompts.push(self.conversation.records.len());
            }
            self.conversation.records.push(record);
        }
        Ok(())
    }

    fn roll_back(&mut self, turns: u64) {
        if let Some(first_undone) = (0..turns).map_while(|_| self.prompts.pop()).last() {
            self.conversation.records.truncate(first_undone);
            self.conversation.other_branches += 1;
        }
    }
}
