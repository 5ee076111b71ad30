//! The events of a rollout. Most repeat an item for the screen, and are shown only where the file has no such item.

use super::State;
use crate::import::chat::json::Json;
use crate::import::chat::object::Object;
use crate::import::chat::transcript::trimmed;
use crate::import::chat::writer::{ASSISTANT, Outcome, Role, TOOL, USER, Writer};
use crate::import::chat::{blocks, bookkeeping, fingerprint};
use crate::time::Timestamp;

/// The events, and the completed items, that tell how a tool ended.
const TOOL_ENDS: [&str; 10] = [
    "exec_command_end",
    "patch_apply_end",
    "mcp_tool_call_end",
    "web_search_end",
    "dynamic_tool_call_response",
    "CommandExecution",
    "FileChange",
    "McpToolCall",
    "WebSearch",
    "DynamicToolCall",
];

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
            "Reasoning" => ["summary_text", "raw_content"].iter().for_each(|key| echo(ASSISTANT, "reasoning", key)),
            "Plan" => echo(ASSISTANT, "plan", "text"),
            "task_complete" | "turn_complete" => {
                let text = event.text_or_empty("last_agent_message");
                if self.echoes.last().is_none_or(|(_, last)| *last != fingerprint(trimmed(&text))) {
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
            "thread_name_updated" => {
                if let Some(title) = event.text("thread_name")
                    && let Some(earlier) = self.about.title.replace(title.to_string()).filter(|it| *it != title)
                {
                    out.system("earlier title", time, |out| out.text(&earlier));
                }
            }
            "error" => out.system("error", time, |out| out.value(event.get("message"))),
            "turn_aborted" => out.system("turn aborted", time, |out| out.value(event.get("reason"))),
            "entered_review_mode" | "exited_review_mode" => out.system(&kind, time, |out| write_members(out, event)),
            _ if TOOL_ENDS.contains(&&*kind) => self.read_tool_end(out, event, &kind, time),
            _ => {
                event.skip_all();
                if !bookkeeping::CODEX_LINES.contains(&&*kind) {
                    out.not_shown("event", &kind);
                }
            }
        }
    }

    /// Shows each text in a record of its own, which is withdrawn if an item has that text.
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
            // A marker must not be withdrawn with the text.
            out.end();
            if !trimmed(&text).is_empty() && !self.said.contains(&hash) {
                let start = out.position();
                out.begin(role.clone(), time);
                out.extra(|out| out.labelled(label, |out| out.text(&text)));
                out.end();
                self.echoes.push((start..out.position(), hash));
            }
        }
    }

    /// For a call that the model made, an item has the output. Any other, such as one from a script, is only here.
    fn read_tool_end(&mut self, out: &mut Writer<'_>, event: &Object<'_>, kind: &str, time: Option<Timestamp>) {
        let call_id = event.first_text(&["call_id", "id"]).unwrap_or_default();
        let result = event.peek_child("result");
        let has_failed = blocks::has_failed(event)
            || event.peek("exit_code").is_some_and(|code| code.count() != Some(0))
            || result.has_key("Err")
            || blocks::has_failed(&result.peek_child("Ok"));
        if !out.has_call(&call_id) {
            out.begin(TOOL, time);
            let outcome = Outcome { tool: kind.trim_end_matches("_end"), call_id: &call_id, has_failed };
            out.extra(|out| out.tool_result(outcome, |out| write_members(out, event)));
        } else if has_failed {
            self.failures.insert(fingerprint(&call_id));
        }
        event.skip_all();
    }
}

/// Shows each unread key with its value.
fn write_members(out: &mut Writer<'_>, event: &Object<'_>) {
    event.skip(bookkeeping::COMMON);
    event.skip(bookkeeping::CODEX);
    for (key, value) in event.take_unread() {
        out.labelled(key, |out| out.value(Some(value)));
    }
}
