//! From the client to the server: recording each tool call, and holding back those that need approval.

use std::collections::HashMap;
use std::io::BufRead;
use std::sync::Arc;

use super::events::Event;
use super::flights::{News, SentCall, Stage};
use super::forwarding::Held;
use super::gated;
use super::message::{self, Id, Line, Message, ToolCall};
use super::refusal::Refusal;
use super::relay::Relay;
use crate::mcp::framing::{self, Frame};

/// Relays the client's lines until they end.
pub(super) fn relay_all(relay: &Arc<Relay>, mut client: impl BufRead) {
    loop {
        match framing::read(&mut client, super::LINE_BYTES) {
            Ok(Some(Frame::Whole(bytes))) => match message::read(&bytes) {
                Ok(line) => relay_line(relay, line, bytes),
                Err(refusal) => refuse_line(relay, &bytes, &refusal),
            },
            Ok(Some(Frame::TooLong { ends, fault })) => refuse_line(relay, &ends, &Refusal::invalid(fault.message())),
            Ok(None) => return,
            Err(error) => return tracing::error!(%error, "cannot read from the client"),
        }
        relay.to_server.wait_for_room();
    }
}

fn relay_line(relay: &Arc<Relay>, mut line: Line, bytes: Vec<u8>) {
    for message in &line.messages {
        if let Message::Cancellation(id) = message {
            cancel(relay, id);
        }
    }
    if reuses_an_id(relay, &line) {
        let refusal = Refusal::invalid("a tool call shares its `id` with another request that has no answer yet");
        return refuse_line(relay, &bytes, &refusal);
    }
    if let (false, [Message::Call(call)]) = (line.is_batch, &line.messages[..]) {
        match relay.guards.ruling(call) {
            Ok(None) => {}
            Ok(Some(ruling)) => {
                if let Some(Message::Call(call)) = line.messages.pop() {
                    gated::hold(relay, Held { call, line: bytes }, ruling);
                }
                return;
            }
            Err(refusal) => return refuse_call(relay, call, &refusal),
        }
    } else if calls(&line).any(|call| !matches!(relay.guards.ruling(call), Ok(None))) {
        // Holding the batch would hold up its other messages, and taking the call out would change the line.
        let refusal = Refusal::invalid("the batch was not forwarded: send a call that needs approval by itself");
        return refuse_line(relay, &bytes, &refusal);
    }
    forward(relay, &line, bytes);
}

fn calls(line: &Line) -> impl Iterator<Item = &ToolCall> {
    line.messages.iter().filter_map(|message| if let Message::Call(call) = message { Some(call) } else { None })
}

/// Whether the answer to some tool call could no longer be told from the answer to another request.
fn reuses_an_id(relay: &Relay, line: &Line) -> bool {
    let (mut flights, mut in_line) = (relay.flights.lock(), HashMap::new());
    line.messages.iter().any(|message| {
        let (Some(id), is_call) = (message.id(), matches!(message, Message::Call(_))) else { return false };
        in_line.insert(id.key(), is_call).is_some_and(|was_call| was_call || is_call)
            || if is_call { flights.get(id).is_some() } else { flights.has_call(id) }
    })
}

/// Commits the line's tool calls, and then forwards the line.
fn forward(relay: &Relay, line: &Line, bytes: Vec<u8>) {
    let has_request = line.messages.iter().any(|message| message.id().is_some());
    if has_request && !relay.has_server() {
        return refuse_line(relay, &bytes, &Refusal::server_gone());
    }
    let events: Vec<_> = calls(line).map(|call| Event::of_call("call", call)).collect();
    let recorded = if events.is_empty() { Ok(0) } else { relay.recorder.commit(events) };
    let mut event = match (recorded, &line.messages[..]) {
        (Ok(first), _) => first,
        (Err(error), [Message::Call(call)]) if !line.is_batch => {
            return refuse_call(relay, call, &Refusal::not_recorded(&error));
        }
        (Err(error), _) => return refuse_line(relay, &bytes, &Refusal::not_recorded(&error)),
    };

    let mut flights = relay.flights.lock();
    if has_request && flights.is_closed {
        drop(flights);
        return refuse_line(relay, &bytes, &Refusal::server_gone());
    }
    for message in &line.messages {
        match message {
            Message::Call(call) => {
                flights.add(&call.id, Stage::Sent(SentCall { tool: call.tool.clone(), event, driver: None }));
                event += 1;
            }
            Message::Request { id, interest } => {
                flights.add(id, Stage::Passed { interest: interest.clone(), count: 1 })
            }
            Message::Cancellation(_) | Message::Other => {}
        }
    }
    relay.to_server.send(bytes);
}

/// Marks a request as cancelled. The thread of a held call sees the mark, and records the cancellation itself.
fn cancel(relay: &Relay, id: &Id) {
    let mut flights = relay.flights.lock();
    let Some(flight) = flights.get(id).filter(|flight| !flight.is_cancelled) else { return };
    flight.is_cancelled = true;
    let Stage::Sent(call) = &flight.stage else { return };
    if let Some(driver) = &call.driver {
        _ = driver.send(News::Cancelled);
    }
    let (tool, event) = (call.tool.clone(), call.event);
    drop(flights);
    relay.recorder.note(Event::after_call("cancelled", &tool, id, event));
}

fn refuse_call(relay: &Relay, call: &ToolCall, refusal: &Refusal) {
    relay.refuse_call(call, refusal, None);
    relay.to_client.wait_for_room();
}

/// Records a line that is not forwarded, and answers its requests.
fn refuse_line(relay: &Relay, bytes: &[u8], refusal: &Refusal) {
    tracing::warn!(reason = ?refusal.message, "refused a line from the client");
    relay.recorder.note(Event::new("refused").reason(refusal).line(bytes));
    let (mut ids, is_batch) = message::request_ids(bytes);
    // An error under the id of another request would pass for the answer to that request.
    ids.retain(|id| relay.flights.lock().get(id).is_none());
    relay.to_client.send(refusal.errors(&ids, is_batch));
    relay.to_client.wait_for_room();
}
