//! From the server to the client: recording each result before it is returned, and noting which tools there are.

use std::io::BufRead;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc;

use serde_json::value::RawValue;

use super::events::Event;
use super::flights::{Flight, News, Outcome, SentCall, Stage};
use super::message::{self, Id, Interest};
use super::refusal::Refusal;
use super::relay::Relay;
use crate::mcp::capability::line::{self, Message};
use crate::mcp::framing::{self, Frame};
use crate::mcp::json::{self, Members};

/// A response, and the request that it answers.
struct Answered<'a> {
    flight: Flight,
    /// `None` if the line is not JSON.
    response: Option<&'a Members<'a>>,
}

/// Relays the server's lines until they end. `progress` goes up before and after each line, so it is even while this
/// thread waits for the server.
pub(super) fn relay_all(relay: &Relay, mut server: impl BufRead, progress: &AtomicU64) {
    loop {
        let frame = match framing::read(&mut server, super::LINE_BYTES) {
            Ok(Some(frame)) => frame,
            Ok(None) => return,
            Err(error) => return tracing::error!(%error, "cannot read from the server"),
        };
        progress.fetch_add(1, Ordering::SeqCst);
        match frame {
            Frame::Whole(bytes) => relay_line(relay, bytes),
            Frame::TooLong { ends, fault } => drop_line(relay, &ends, fault.message()),
        }
        relay.to_client.wait_for_room();
        progress.fetch_add(1, Ordering::SeqCst);
    }
}

fn relay_line(relay: &Relay, bytes: Vec<u8>) {
    let is_recorded = match message::split(&bytes) {
        Ok((objects, is_batch)) => {
            let answered = objects.iter().filter(|object| object.get("method").is_none()).filter_map(|response| {
                let id = response.get("id")?;
                let flight = relay.flights.lock().take_answered(Id::of(id).as_ref(), &json::as_text(id))?;
                Some(Answered { flight, response: Some(response) })
            });
            record(relay, &answered.collect::<Vec<_>>(), &bytes, is_batch)
        }
        Err(_) => record_unreadable(relay, &bytes),
    };
    if is_recorded {
        relay.to_client.send(bytes);
    }
}

/// Records a line that is not JSON, if a lenient client could find a response in it. Python writes and reads `NaN`, for
/// one. Any other such line is taken for the server's log. Returns whether the line may go to the client.
fn record_unreadable(relay: &Relay, bytes: &[u8]) -> bool {
    let responses = line::messages(bytes).into_iter();
    let responses: Vec<_> =
        responses.filter_map(|it| if let Message::Response(response) = it { Some(response) } else { None }).collect();
    if responses.is_empty() {
        return true;
    }
    let id = responses.iter().find(|response| response.is_alone).and_then(|response| {
        response.id.clone().or_else(|| framing::id_at_an_end::<Box<RawValue>>(bytes).map(|id| json::as_text(&id)))
    });
    let flight = id.and_then(|id| relay.flights.lock().take_answered(None, &id));
    match flight {
        Some(flight) => record(relay, &[Answered { flight, response: None }], bytes, false),
        None => {
            let recorded = relay.recorder.commit([Event::new("unreadable").line(bytes)]);
            recorded.inspect_err(|error| tracing::error!(%error, "dropped a line that cannot be recorded")).is_ok()
        }
    }
}

/// Commits the results in a line. Returns whether the line may go to the client. If not, its requests get errors.
fn record(relay: &Relay, answers: &[Answered<'_>], bytes: &[u8], is_batch: bool) -> bool {
    for answered in answers {
        if let (Stage::Passed { interest: Interest::ToolNames, .. }, Some(result)) =
            (&answered.flight.stage, answered.result())
        {
            note_tools(relay, &result);
        }
    }
    let (recorded, events): (Vec<_>, Vec<_>) = answers.iter().filter_map(|it| Some((it, it.event(bytes)?))).unzip();
    if events.is_empty() {
        return true;
    }
    match relay.recorder.commit(events) {
        Ok(first) => {
            for (answered, event) in recorded.into_iter().zip(first..) {
                tell_driver(&answered.flight, || answered.outcome(event));
            }
            true
        }
        Err(error) => {
            tracing::error!(%error, "cannot record a result, so it is not returned");
            let message =
                format!("the call was made, but its result is withheld because it cannot be recorded: {error}");
            for answered in answers {
                tell_driver(&answered.flight, || Outcome::Unknown(message.clone()));
            }
            let ids: Vec<_> = answers.iter().map(|answered| answered.flight.id.clone()).collect();
            relay.to_client.send(Refusal::new("NOT_RECORDED", message).errors(&ids, is_batch));
            false
        }
    }
}

impl<'a> Answered<'a> {
    fn result(&self) -> Option<Members<'a>> {
        Members::of(self.response?.get("result")?)
    }

    /// The event that records this response, if it may hold a tool's result.
    fn event(&self, bytes: &[u8]) -> Option<Event<'_>> {
        let event = match &self.flight.stage {
            Stage::Sent(call) => Event::after_call("result", &call.tool, &self.flight.id, call.event),
            Stage::Passed { interest: Interest::Task(task), .. } if !self.is_task_at_work() => {
                Event::of_task(task.as_ref())
            }
            _ => return None,
        };
        Some(match self.response {
            Some(response) => event.answer(response),
            None => event.line(bytes),
        })
    }

    /// Whether this only says that a task goes on. A client may ask that many times.
    fn is_task_at_work(&self) -> bool {
        self.result().is_some_and(|result| {
            result.read::<String>("status").is_some_and(|status| status == "working")
                && ["content", "result"].iter().all(|key| result.get(key).is_none())
        })
    }

    /// What this response to a tool call comes to. The event with the number `event` holds it.
    fn outcome(&self, event: u64) -> Outcome {
        let Some(response) = self.response else {
            return Outcome::Unknown(format!("the server's answer, in event {event}, is not JSON"));
        };
        match self.result() {
            Some(result) if result.read::<String>("resultType").is_some_and(|it| it == "input_required") => {
                Outcome::NeedsInput(result.get("requestState").map(json::compact))
            }
            Some(result) if response.get("error").is_none() && result.read("isError") != Some(true) => {
                Outcome::Returned(event)
            }
            _ => Outcome::Failed(event),
        }
    }
}

/// Hands the outcome of an approved call to its driver, and waits until the run has it.
fn tell_driver(flight: &Flight, outcome: impl FnOnce() -> Outcome) {
    if let Stage::Sent(SentCall { driver: Some(driver), .. }) = &flight.stage {
        let (receipt, committed) = mpsc::channel();
        _ = driver.send(News::Answered { outcome: outcome(), receipt });
        _ = committed.recv();
    }
}

fn note_tools(relay: &Relay, page: &Members<'_>) {
    let Some(tools) = page.read::<Vec<&RawValue>>("tools") else { return };
    let names = tools.into_iter().filter_map(|tool| Members::of(tool)?.read("name"));
    let is_last_page = page.read::<String>("nextCursor").is_none_or(|cursor| cursor.is_empty());
    relay.guards.note_listed(names, is_last_page);
}

/// Deals with a line that is too long to keep, of which only the `ends` are left.
fn drop_line(relay: &Relay, ends: &[u8], fault: &str) {
    tracing::warn!(fault, "dropped a line from the server");
    let is_request = memchr::memmem::find(ends, b"\"method\"").is_some_and(|at| at < 64);
    let id = framing::id_at_an_end::<Box<RawValue>>(ends).filter(|_| !is_request);
    let flight = id.and_then(|id| relay.flights.lock().take_answered(Id::of(&id).as_ref(), &json::as_text(&id)));
    let refusal = Refusal::new("TOO_LONG", format!("the server answered, but {fault}"));
    match flight {
        Some(flight) => relay.lose(flight, &refusal),
        None => relay.recorder.note(Event::new("unreadable").reason(&refusal)),
    }
}
