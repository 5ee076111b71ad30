//! The client's requests that have no answer yet, by id.

use std::collections::HashMap;
use std::sync::mpsc::Sender;

use super::message::{Id, Interest};

/// A request that has no answer yet.
pub(super) struct Flight {
    pub(super) id: Id,
    pub(super) stage: Stage,
    /// Whether the client has cancelled the request. A forwarded request may be answered all the same.
    pub(super) is_cancelled: bool,
}

pub(super) enum Stage {
    /// A request that is no tool call. A client may send several under one id, and `count` of them are unanswered.
    Passed { interest: Interest, count: usize },
    /// A tool call that waits at a gate. The server has not seen it.
    Held,
    /// A tool call that was recorded and forwarded.
    Sent(SentCall),
}

pub(super) struct SentCall {
    pub(super) tool: String,
    /// The number of the event that recorded the call.
    pub(super) event: u64,
    /// For an approved call, the way to the driver of its run.
    pub(super) driver: Option<Sender<News>>,
}

/// What a driver hears about the call that it forwarded. If the channel closes instead, no answer will come.
pub(super) enum News {
    Cancelled,
    /// The server has answered. The client gets the answer once `receipt` is dropped, so the run is committed first.
    Answered {
        outcome: Outcome,
        receipt: Sender<()>,
    },
}

/// How the server answered a call.
pub(super) enum Outcome {
    /// With a result, which the event of this number holds.
    Returned(u64),
    /// With an error or a tool error, which the event of this number holds.
    Failed(u64),
    /// With a question. The client is to call again with its answers and this `requestState`.
    NeedsInput(Option<String>),
    /// With something that the proxy cannot read or cannot record.
    Unknown(String),
}

#[derive(Default)]
pub(super) struct Flights {
    by_key: HashMap<String, Flight>,
    /// Whether the server has stopped, so that nothing more is forwarded.
    pub(super) is_closed: bool,
}

impl Flights {
    pub(super) fn get(&mut self, id: &Id) -> Option<&mut Flight> {
        self.by_key.get_mut(&id.key())
    }

    pub(super) fn has_call(&self, id: &Id) -> bool {
        self.by_key.get(&id.key()).is_some_and(|flight| !matches!(flight.stage, Stage::Passed { .. }))
    }

    pub(super) fn has_held_call(&self) -> bool {
        self.by_key.values().any(|flight| matches!(flight.stage, Stage::Held))
    }

    pub(super) fn add(&mut self, id: &Id, stage: Stage) {
        match self.get(id) {
            Some(Flight { stage: Stage::Passed { count, interest }, .. }) => {
                *count += 1;
                if let (Interest::Nothing, Stage::Passed { interest: new, .. }) = (&interest, stage) {
                    *interest = new;
                }
            }
            _ => drop(self.by_key.insert(id.key(), Flight { id: id.clone(), stage, is_cancelled: false })),
        }
    }

    pub(super) fn remove(&mut self, id: &Id) -> Option<Flight> {
        self.by_key.remove(&id.key())
    }

    /// Takes the forwarded request that a response answers. If no request has the very `id`, one whose id resembles
    /// `text` is taken, since a lenient client would take that one too.
    pub(super) fn take_answered(&mut self, id: Option<&Id>, text: &str) -> Option<Flight> {
        let is_forwarded = |flight: &Flight| !matches!(flight.stage, Stage::Held);
        let exact = id.map(Id::key).filter(|key| self.by_key.get(key).is_some_and(is_forwarded));
        let key = exact.or_else(|| {
            let mut flights = self.by_key.iter();
            flights.find(|(_, flight)| is_forwarded(flight) && flight.id.resembles(text)).map(|(key, _)| key.clone())
        })?;
        match self.by_key.get_mut(&key)? {
            Flight { id, stage: Stage::Passed { interest, count: count @ 2.. }, is_cancelled } => {
                *count -= 1;
                let stage = Stage::Passed { interest: interest.clone(), count: 1 };
                Some(Flight { id: id.clone(), stage, is_cancelled: *is_cancelled })
            }
            _ => self.by_key.remove(&key),
        }
    }

    /// Forwards nothing more, and takes every request that was forwarded.
    pub(super) fn close(&mut self) -> Vec<Flight> {
        self.is_closed = true;
        self.by_key.extract_if(|_, flight| !matches!(flight.stage, Stage::Held)).map(|(_, flight)| flight).collect()
    }
}
