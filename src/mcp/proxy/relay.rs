//! What the threads of one session share.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use super::approvals::Approvals;
use super::events::{Event, Recorder};
use super::flights::{Flight, Flights, Stage};
use super::forwarding::Question;
use super::guards::Guards;
use super::message::ToolCall;
use super::outlet::Outlet;
use super::refusal::Refusal;
use crate::base::digest::Digest;
use crate::base::sync::Mutex;
use crate::format::record::Gate;

pub(super) struct Relay {
    pub(super) to_client: Outlet,
    pub(super) to_server: Outlet,
    pub(super) recorder: Recorder,
    pub(super) guards: Guards,
    pub(super) approvals: Approvals,
    /// How long a call waits at a gate.
    pub(super) wait: Duration,
    /// A request is queued for the server under this lock, so that its cancellation cannot overtake it.
    pub(super) flights: Mutex<Flights>,
    /// The approved calls that have asked the client for input, by the digest that identifies each call.
    pub(super) questions: Mutex<HashMap<Digest, Question>>,
    /// How many threads are at work on calls that need approval.
    pub(super) gated_calls: AtomicUsize,
    /// Whether the client has gone, or the proxy is stopping.
    pub(super) is_ending: AtomicBool,
}

impl Relay {
    pub(super) fn end(&self) {
        self.is_ending.store(true, Ordering::SeqCst);
    }

    pub(super) fn is_ending(&self) -> bool {
        self.is_ending.load(Ordering::SeqCst)
    }

    /// Whether a request can still reach the server.
    pub(super) fn has_server(&self) -> bool {
        !self.to_server.is_closed() && !self.flights.lock().is_closed
    }

    /// Records that `call` is not made, and tells the agent why.
    pub(super) fn refuse_call(&self, call: &ToolCall, refusal: &Refusal, gate: Option<&Gate>) {
        self.recorder.note(Event::of_call("refused", call).reason(refusal).gate(gate));
        self.to_client.send(refusal.tool_error(call));
    }

    /// Records that a forwarded request gets no answer, and tells the client unless it has cancelled the request.
    pub(super) fn lose(&self, flight: Flight, refusal: &Refusal) {
        if let Stage::Sent(call) = &flight.stage {
            self.recorder.note(Event::after_call("lost", &call.tool, &flight.id, call.event).reason(refusal));
            // The driver of an approved call answers, once the run is in doubt.
            if call.driver.is_some() {
                return;
            }
        }
        if !flight.is_cancelled {
            self.to_client.send(refusal.errors(&[flight.id], false));
        }
    }
}
