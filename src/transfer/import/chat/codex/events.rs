//! The events of a rollout. Most repeat an item for the screen, and are shown only where the file has no such item.

use super::tool_ends::{TOOL_ENDS, write_members};
use super::{Echo, State};
use crate::base::time::Timestamp;
use crate::transfer::import::chat::json::Json;
use crate::transfer::import::chat::object::Object;
use crate::transfer::import::chat::roles::{ASSISTANT, Role, USER};
use crate::transfer::import::chat::transcript::trimmed;
use crate::transfer::import::chat::writer::Writer;
use crate::transfer::import::chat::{bookkeeping, fingerprint};

/// The keys of a search event that has only the query, and no results.
const BARE_SEARCH: [&str; 5] = ["type", "id", "call_id", "query", "action"];

impl State {
    pub(super) fn read_event(&mut self, out: &mut Writer<'_>, event: &Object<'_>, time: Option<Timestamp>) {
        let kind = event.text_or_empty("type");
        let mut echo = |role: Role, label: &str, key: &str| self.echo(out, role, label, time, event.get(key));
        match &*kind {
            "user_message" => {
                echo(USER, "", "message");
                // The item has the images too.
                event.skip(&["images", "local_images", "text_elements", "kind"]);
            }
            "agent_message" => echo(ASSISTANT, "", "message"),
            "agent_reasoning" | "agent_reasoning_raw_content" => echo(ASSISTANT, "reasoning", "text"),
            "UserMessage" => echo(USER, "", "content"),
            "AgentMessage" => echo(ASSISTANT, "", "content"),
            "Reasoning" => {
                echo(ASSISTANT, "reasoning", "summary_text");
                echo(ASSISTANT, "reasoning", "raw_content");
            }
            "Plan" => echo(ASSISTANT, "plan", "text"),
            "task_complete" | "turn_complete" => {
                let text = event.text_or_empty("last_agent_message");
                if self.echoes.last().is_none_or(|last| last.text != fingerprint(trimmed(&text))) {
                    self.echo(out, ASSISTANT, "", time, event.peek("last_agent_message"));
                }
            }
            "item_completed" if out.depth == 0 => {
                out.depth += 1;
                self.read_event(out, &event.child("item"), time);
                out.depth -= 1;
            }
            "thread_rolled_back" => {
                let turns = event.read("num_turns", Json::count);
                self.roll_back(out, turns.unwrap_or(0));
            }
            "thread_name_updated" => self.properties.retitle(out, event.text("thread_name").as_deref(), time),
            "error" => out.system("error", time, |out| out.value(event.get("message"))),
            "turn_aborted" => out.system("turn aborted", time, |out| out.value(event.get("reason"))),
            "thread_goal_updated" => self.show_once(out, "goal", time, &event.child("goal").text_or_empty("objective")),
            "entered_review_mode" | "exited_review_mode" | "EnteredReviewMode" | "ExitedReviewMode" => {
                out.system(&kind, time, |out| write_members(out, event))
            }
            _ if TOOL_ENDS.contains(&&*kind) => {
                // A search's item comes later and has no id, so it is matched by its `action`. An event with no results
                // only repeats that item.
                let search = event.peek("action").filter(|_| !event.has_other_keys(&BARE_SEARCH));
                let start = out.position();
                self.tool_ends.read_event(out, event, &kind, time);
                if let Some(action) = search {
                    self.echoes.push(Echo { records: start..out.position(), text: fingerprint(action.source()) });
                }
            }
            _ => {
                event.skip_all();
                if !bookkeeping::CODEX_LINES.contains(&&*kind) {
                    out.not_shown("event", &kind);
                }
            }
        }
    }

    /// Shows each of an event's texts in a record of its own, which is withdrawn if an item has the same text.
    fn echo(
        &mut self,
        out: &mut Writer<'_>,
        role: Role,
        label: &str,
        time: Option<Timestamp>,
        texts: Option<Json<'_>>,
    ) {
        for block in texts.into_iter().flat_map(Json::items) {
            let text = block.text().unwrap_or_else(|| {
                let block = block.members();
                block.skip(&["text_elements", "image_url", "path"]);
                block.text_or_empty("text")
            });
            let hash = fingerprint(trimmed(&text));
            // Any pending marker is written first, so that it is not withdrawn with the text.
            out.end();
            if !trimmed(&text).is_empty() && !self.said.contains(hash) {
                let start = out.position();
                out.begin(role.clone(), time);
                out.extra(|out| out.labelled(label, |out| out.text(&text)));
                out.end();
                self.echoes.push(Echo { records: start..out.position(), text: hash });
            }
        }
    }
}
