//! How a tool ended, which a rollout may say twice: in an event for the screen, and in an item for the model.
//!
//! The item is shown as the result. The event only adds whether the tool failed, and is shown if the item never comes.

use std::collections::HashMap;
use std::ops::Range;

use crate::base::time::Timestamp;
use crate::transfer::import::chat::json::Json;
use crate::transfer::import::chat::object::Object;
use crate::transfer::import::chat::roles::TOOL;
use crate::transfer::import::chat::writer::{Outcome, Writer};
use crate::transfer::import::chat::{Fingerprint, blocks, bookkeeping, copies, fingerprint, responses};

/// The events, and the completed items, that tell how a tool ended.
pub(super) const TOOL_ENDS: [&str; 10] = [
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
/// The keys of those events that hold the tool's output, with the fullest first.
const OUTPUTS: [&str; 8] =
    ["aggregated_output", "stdout", "stderr", "formatted_output", "result", "results", "content_items", "error"];

/// Matches the events and the items that end the same call. Either may come first.
#[derive(Default)]
pub(super) struct ToolEnds {
    /// The events that wait for their item, by the id of the call.
    events: HashMap<Fingerprint, Event>,
    /// The record of each item that came before its event, by the id of the call.
    items: HashMap<Fingerprint, usize>,
}

struct Event {
    records: Range<usize>,
    /// The JSON text of each of its outputs.
    outputs: Vec<Box<str>>,
    has_failed: bool,
}

impl ToolEnds {
    pub(super) fn read_event(&mut self, out: &mut Writer<'_>, event: &Object<'_>, kind: &str, time: Option<Timestamp>) {
        let (call_id, has_failed) = (responses::call_id(event), has_failed(event));
        out.begin(TOOL, time);
        if !out.has_call(&call_id) {
            // No item has this call, because a script or the user ran the tool. The event must show the call as well as
            // the result.
            let outcome = Outcome { tool: kind.trim_end_matches("_end"), call_id: &call_id, has_failed };
            return out.extra(|out| out.tool_result(outcome, |out| write_members(out, event)));
        }
        event.skip(bookkeeping::CODEX_CALL);
        let outputs: Vec<_> = OUTPUTS.iter().filter_map(|key| event.get(key)).filter(|it| !it.is_empty()).collect();
        let call = fingerprint(&call_id);
        // The item comes before the event if the program was still running when the model got its output.
        let item = self.items.remove(&call).map(|record| out.transcript.content(record));
        let has_item = item.is_some();
        if let Some(item) = item
            && outputs.iter().all(|output| copies::is_in(item, *output))
            && (!has_failed || item.lines().next().is_some_and(|label| label.ends_with("failed]")))
        {
            return out.end();
        }
        let start = out.position();
        out.extra(|out| {
            out.tool_result(Outcome { tool: "", call_id: &call_id, has_failed }, |out| {
                let start = out.offset();
                for output in &outputs {
                    out.value(Some(*output).filter(|output| !copies::is_in(out.text_since(start), *output)));
                }
            });
        });
        // The marker of the event's other keys gets a record of its own, which stays when the item comes.
        out.end();
        if !has_item {
            let outputs = outputs.iter().map(|output| output.source().into()).collect();
            self.events.insert(call, Event { records: start..out.position(), outputs, has_failed });
        }
    }

    /// Adds an item that is a tool's output. It takes the place of the call's event.
    pub(super) fn read_output(&mut self, out: &mut Writer<'_>, item: &Object<'_>, time: Option<Timestamp>) {
        let (call, start) = (fingerprint(&responses::call_id(item)), out.position());
        let event = self.events.remove(&call);
        responses::read_item(out, item, time, event.as_ref().is_some_and(|event| event.has_failed));
        let Some(event) = event else {
            if out.position() > start {
                self.items.insert(call, start);
            }
            return;
        };
        out.transcript.withdraw(event.records);
        if !event.outputs.iter().all(|output| copies::is_in(out.message_text(), Json::new(output, None))) {
            out.account.note("output as displayed");
        }
    }
}

fn has_failed(event: &Object<'_>) -> bool {
    let result = event.peek_child("result");
    blocks::has_failed(event)
        || blocks::is_failing_code(event.peek("exit_code"))
        || result.has_key("Err")
        || blocks::has_failed(&result)
        || blocks::has_failed(&result.peek_child("Ok"))
}

/// Shows each unread key with its value.
pub(super) fn write_members(out: &mut Writer<'_>, event: &Object<'_>) {
    let account = out.account;
    let whole_output = event.peek_text("aggregated_output");
    for (key, value) in event.take_unread().filter(|(key, value)| !account.is_bookkeeping(key, *value)) {
        if !(matches!(key, "stdout" | "stderr" | "formatted_output") && copies::is_in(&whole_output, value)) {
            out.labelled(key, |out| out.value(Some(value)));
        }
    }
}
