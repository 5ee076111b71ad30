//! *Relays*: copies of a subagent's messages in the `progress` lines of its parent's session.
//!
//! They often include only the tool calls. So they make a history only if the import does not have the subagent's own
//! lines.

use std::collections::HashMap;

use super::thread::Thread;
use crate::transfer::import::chat::account::Account;
use crate::transfer::import::chat::json::Json;
use crate::transfer::import::chat::object::Object;
use crate::transfer::import::chat::roles::USER;
use crate::transfer::import::chat::{Fingerprint, copies, fingerprint};

#[derive(Default)]
pub(super) struct Relays<'a> {
    threads: Vec<Relayed<'a>>,
    by_agent: HashMap<Fingerprint, usize>,
}

/// What was relayed of one subagent.
struct Relayed<'a> {
    thread: Thread<'a>,
    /// The prompt that its most recent line repeated.
    known_prompt: Fingerprint,
}

impl<'a> Relays<'a> {
    /// Reads the `data` of a relaying line, and returns by how many bytes the subagent's history has grown.
    pub(super) fn add(&mut self, account: &'a Account, line: &Object<'_>) -> usize {
        let data = line.child("data");
        let agent = data.name("agentId").unwrap_or_else(|| line.text_or_empty("parentToolUseID"));
        let number = *self.by_agent.entry(fingerprint(&agent)).or_insert_with(|| {
            self.threads.push(Relayed { thread: Thread::new(account, Some(agent.into_owned())), known_prompt: 0 });
            self.threads.len() - 1
        });
        let Relayed { thread, known_prompt } = &mut self.threads[number];
        let before = thread.size();

        // Every line may repeat the subagent's prompt, so only a new prompt is written. It is not written if the
        // relayed message has it too, as the first message usually does.
        let prompt = data.text_or_empty("prompt");
        if !prompt.is_empty() && std::mem::replace(known_prompt, fingerprint(&prompt)) != fingerprint(&prompt) {
            let content = data.peek_child("message").peek_child("message").peek("content");
            let first_block = content.and_then(|content| content.items().next());
            let first_text = first_block.map(|it| it.text().unwrap_or_else(|| it.members().peek_text("text")));
            if !first_text.is_some_and(|text| copies::has_text(&text, &prompt)) {
                thread.out.begin(USER, line.peek("timestamp").and_then(Json::timestamp));
                thread.out.text(&prompt);
                thread.out.end();
            }
        }
        if let Some(message) = data.read("message", Json::object) {
            thread.add(message);
        }
        thread.size().saturating_sub(before)
    }

    pub(super) fn finish(self) -> impl Iterator<Item = Thread<'a>> {
        self.threads.into_iter().map(|relayed| relayed.thread)
    }
}
