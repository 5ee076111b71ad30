//! Making an approved call: the capability that forwards it, and waits for the server's answer.
//!
//! A server may answer with a question, and the client then sends the call anew with its input. Those rounds are one
//! call under one approval, so the run's driver forwards each of them.

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};

use super::arguments::Arguments;
use super::arguments::members;
use super::events::Event;
use super::flights::{News, Outcome, SentCall, Stage};
use super::message::ToolCall;
use super::refusal::Refusal;
use super::relay::Relay;
use crate::base::digest::Digest;
use crate::base::error::{Error, Result};
use crate::base::sync::Mutex;
use crate::format::record::{Gate, Patch, Value};
use crate::mcp::json;
use crate::run::{Call, CallError, Capability, Run};

/// How long a server may still answer a call that the client has cancelled. After that the call is in doubt.
const AFTER_CANCELLATION: Duration = Duration::from_secs(2);
/// How long a client may take over the input that a server asks for.
const INPUT_PATIENCE: Duration = Duration::from_secs(15 * 60);
const TICK: Duration = Duration::from_millis(50);

/// A call that the server has not seen, and the line that holds it.
pub(super) struct Held {
    pub(super) call: ToolCall,
    pub(super) line: Vec<u8>,
}

/// An approved call whose driver waits for the client's input.
pub(super) struct Question {
    /// The `requestState` that the client is to send back.
    state: Option<String>,
    driver: Sender<Held>,
}

/// What the thread of a call shares with the capability that it drives.
pub(super) struct Errand {
    relay: Arc<Relay>,
    tool: String,
    /// The arguments that the request has.
    arguments: Value,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The request that still needs an answer, if there is one. Its line is empty once it is forwarded.
    request: Option<Held>,
    was_forwarded: bool,
    /// Whether the client cancelled the request after it was forwarded.
    was_cancelled: bool,
    /// See [`News::Answered`].
    receipt: Option<Sender<()>>,
}

impl Errand {
    pub(super) fn new(relay: &Arc<Relay>, held: Held, arguments: &Arguments) -> Self {
        let (relay, tool, arguments) = (relay.clone(), held.call.tool.clone(), arguments.value.clone());
        Self { relay, tool, arguments, state: Mutex::new(State { request: Some(held), ..State::default() }) }
    }

    pub(super) fn tool(&self) -> &str {
        &self.tool
    }

    pub(super) fn was_forwarded(&self) -> bool {
        self.state.lock().was_forwarded
    }

    /// Whether the client has cancelled the request while it is held.
    pub(super) fn is_cancelled(&self) -> bool {
        let state = self.state.lock();
        let request = state.request.as_ref();
        request.is_some_and(|held| self.relay.flights.lock().get(&held.call.id).is_some_and(|it| it.is_cancelled))
    }

    /// Commits an event about the request.
    pub(super) fn record(&self, event: impl FnOnce(&ToolCall) -> Event<'_>) -> Result<()> {
        let state = self.state.lock();
        state.request.as_ref().map_or(Ok(()), |held| self.relay.recorder.commit([event(&held.call)]).map(drop))
    }

    /// Answers the request in the server's place, unless it is answered or cancelled.
    pub(super) fn refuse(&self, refusal: &Refusal, gate: Option<&Gate>) {
        let (relay, mut state) = (&self.relay, self.state.lock());
        match state.request.take() {
            None => {}
            Some(Held { line, .. }) if line.is_empty() && state.was_cancelled => {}
            Some(Held { call, line }) if line.is_empty() => relay.to_client.send(refusal.tool_error(&call)),
            Some(Held { call, .. }) => {
                let flight = relay.flights.lock().remove(&call.id);
                match flight.is_some_and(|flight| flight.is_cancelled) {
                    true => relay.recorder.note(Event::of_call("cancelled", &call).gate(gate)),
                    false => relay.refuse_call(&call, refusal, gate),
                }
            }
        }
    }

    /// Lets the server's answer go on to the client.
    pub(super) fn finish(&self) {
        self.state.lock().receipt = None;
    }

    /// What to tell the agent about an error of the archive.
    pub(super) fn trouble(&self, error: &Error) -> Refusal {
        tracing::error!(%error, "cannot record a call that needs approval");
        match self.was_forwarded() {
            true => Refusal::new("IN_DOUBT", format!("the call may have been made, but its run failed: {error}")),
            false => Refusal::not_recorded(error),
        }
    }

    /// What to tell the agent if `run` has forwarded the call, and the latest round still has no answer.
    pub(super) fn unanswered(&self, run: &Run) -> Refusal {
        match run.call_in_doubt() {
            Some(_) => Self::in_doubt(run),
            None => Refusal::new("FAILED", format!("run {} failed: {}", run.id(), run.message().unwrap_or_default())),
        }
    }

    pub(super) fn in_doubt(run: &Run) -> Refusal {
        let (id, reason) = (run.id(), run.message().filter(|it| !it.trim().is_empty()).unwrap_or("no answer came"));
        let gate = run.decisions().last().map_or(String::new(), |it| format!(" at the gate {}", it.gate));
        let next = match run.status().is_finished() {
            true => "Its run was cancelled, so calling again asks for a new approval.".to_owned(),
            false => format!("A person must find out, and settle the run {id}."),
        };
        let doubt = format!("This call was approved{gate}, and may or may not have taken effect ({reason:.2000})");
        Refusal::new("IN_DOUBT", format!("the call is in doubt, and is not made again. {doubt}. {next}"))
    }

    /// Hands the request to the driver that waits for it, if it brings the input that an approved call asked for.
    /// Any other request with the same identity shows that the input will not come, and ends that driver's wait.
    pub(super) fn answers_question(&self, identity: Digest) -> bool {
        let (mut state, mut questions) = (self.state.lock(), self.relay.questions.lock());
        let Some(question) = questions.remove(&identity) else { return false };
        let answers = |held: &mut Held| {
            let given = held.call.other("requestState").map(json::compact);
            given == question.state && (given.is_some() || held.call.other("inputResponses").is_some())
        };
        let Some(held) = state.request.take_if(answers) else { return false };
        state.request = question.driver.send(held).err().map(|unsent| unsent.0);
        state.request.is_none()
    }

    /// The capability that forwards the request.
    pub(super) fn capability(self: &Arc<Self>, identity: Digest) -> Capability {
        let errand = self.clone();
        Capability::new(move |call| errand.make(call, identity))
    }

    fn make(&self, call: &Call, identity: Digest) -> Result<Value, CallError> {
        // The line cannot be changed, and what was approved is no longer what the line asks for.
        if *call.input() != self.arguments {
            let Patch { set, unset } = self.arguments.diff(call.input());
            let changes = members(&set).chain(unset.iter().map(|key| format!("no {key}"))).collect::<Vec<_>>();
            let message = format!("the approver changed the arguments, and wants {}", changes.join(", "));
            return Err(CallError::new("ARGUMENTS_CHANGED", message));
        }
        let stream = self.relay.recorder.stream.as_str();
        loop {
            match self.await_answer(&self.forward(call)?)? {
                Outcome::Returned(event) => return Ok([("stream", stream), ("event", &event.to_string())].into()),
                Outcome::Failed(event) => {
                    let message = format!("the server answered with an error, which is event {event} of {stream}");
                    return Err(CallError::new("TOOL_ERROR", message));
                }
                Outcome::Unknown(reason) => return Err(CallError::unknown(reason)),
                Outcome::NeedsInput(state) => self.await_input(identity, state)?,
            }
        }
    }

    /// Commits the request to the stream, and then sends it.
    fn forward(&self, of_run: &Call) -> Result<Receiver<News>, CallError> {
        let (relay, state) = (&self.relay, &mut *self.state.lock());
        let Some(Held { call, line }) = state.request.as_mut().filter(|held| !held.line.is_empty()) else {
            return Err(CallError::unknown("the request was forwarded already"));
        };
        let event = relay.recorder.commit([Event::of_call("call", call).run(of_run.run())]);
        let event = event.map_err(|error| CallError::new("NOT_RECORDED", error.to_string()))?;

        let mut flights = relay.flights.lock();
        if flights.is_closed || relay.to_server.is_closed() {
            return Err(CallError::new("SERVER_GONE", "the server stopped before the call was forwarded"));
        }
        let Some(flight) = flights.get(&call.id).filter(|flight| !flight.is_cancelled) else {
            return Err(CallError::new("CALL_CANCELLED", "the client cancelled the call before it was forwarded"));
        };
        let (driver, news) = mpsc::channel();
        flight.stage = Stage::Sent(SentCall { tool: self.tool.clone(), event, driver: Some(driver) });
        relay.to_server.send(std::mem::take(line));
        state.was_forwarded = true;
        Ok(news)
    }

    fn await_answer(&self, news: &Receiver<News>) -> Result<Outcome, CallError> {
        let mut heard = news.recv().map_err(|_| CallError::unknown("no answer from the server reached the proxy"))?;
        if let News::Cancelled = heard {
            self.state.lock().was_cancelled = true;
            heard = news.recv_timeout(AFTER_CANCELLATION).unwrap_or(News::Cancelled);
        }
        let News::Answered { outcome, receipt } = heard else {
            return Err(CallError::unknown("the client cancelled the call, and the server did not answer"));
        };
        let mut state = self.state.lock();
        (state.request, state.receipt) = (None, Some(receipt));
        Ok(outcome)
    }

    /// Lets the server's question go to the client, and waits for the request that answers it.
    fn await_input(&self, identity: Digest, state: Option<String>) -> Result<(), CallError> {
        let (relay, (driver, requests), began) = (&self.relay, mpsc::channel(), Instant::now());
        relay.questions.lock().insert(identity, Question { state, driver });
        self.finish();
        let request = loop {
            match requests.recv_timeout(TICK) {
                Err(RecvTimeoutError::Timeout) if relay.is_ending() || began.elapsed() >= INPUT_PATIENCE => {
                    // Requests are handed over under this lock, so none can arrive after the next look.
                    relay.questions.lock().remove(&identity);
                    break requests.try_recv().ok();
                }
                Err(RecvTimeoutError::Timeout) => {}
                received => break received.ok(),
            }
        };
        let no_input = || CallError::new("INPUT_NOT_GIVEN", "the server asked for input, and the client gave none");
        let mut state = self.state.lock();
        (state.request, state.was_cancelled) = (Some(request.ok_or_else(no_input)?), false);
        Ok(())
    }
}
