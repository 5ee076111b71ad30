//! The events of a run, as watchers and timelines see them, and their JSON.

use std::time::Duration;

use serde::ser::SerializeMap;
use serde::{Serialize, Serializer};

use super::Call;
use crate::base::id::RunId;
use crate::base::time::Timestamp;
use crate::format::record::{CapabilityChange, Decision, Effect, Failure, Millis, ServedBy, Value};

/// Something that happened in a run, seen live by [`Host::watch`] or later by [`Reader::timeline`].
///
/// It serializes as one object, which has the members of its [`event`](Self::event) beside the other fields.
///
/// [`Host::watch`]: super::Host::watch
/// [`Reader::timeline`]: crate::Reader::timeline
#[derive(Clone, Copy, Debug, Serialize)]
#[non_exhaustive]
pub struct Progress<'a> {
    /// The run.
    pub run: &'a RunId,
    /// When the event happened. In a timeline, this is when its record was committed.
    pub time: Timestamp,
    /// Who drove, decided or cancelled: a subject, or else the name of a key.
    pub by: &'a str,
    /// The name of the key that signed for [`by`](Self::by).
    pub signed_by: &'a str,
    /// The log entries so far, those of called plans included.
    pub steps: u64,
    /// What happened.
    #[serde(flatten)]
    pub event: RunEvent<'a>,
}

/// What a [`Progress`] reports.
///
/// It serializes as an object. The member `event` is the variant's name in snake case, such as `in_doubt`, and the
/// variant's fields follow. A `call` has `capability`, `number`, `id`, `args`, `input`, `served_by` and `changed`.
/// A `result` becomes the two members `output` and `error`, one of which is null. A `wait` becomes `wait_ms`.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum RunEvent<'a> {
    /// The run began.
    #[non_exhaustive]
    Started {
        /// The run's first value.
        input: &'a Value,
    },
    /// The run is going through many steps that make no call. Only watchers see this event.
    Stepping,
    /// A capability is about to be called, or called again.
    #[non_exhaustive]
    Calling {
        /// The call.
        call: &'a Call,
        /// The effect under which it is made.
        effect: Effect,
    },
    /// A call returned.
    #[non_exhaustive]
    Returned {
        /// The call.
        call: &'a Call,
        /// Its output or failure.
        result: Result<&'a Value, &'a Failure>,
    },
    /// A call was not made, because its [`when`](crate::Capability::when) is false.
    #[non_exhaustive]
    Skipped {
        /// The call.
        call: &'a Call,
    },
    /// An attempt at a call failed, and the call will be made again.
    #[non_exhaustive]
    Retrying {
        /// The call.
        call: &'a Call,
        /// Which attempt failed, from 1.
        attempt: u32,
        /// Why it failed. The code is `OUTCOME_UNKNOWN` if no answer came.
        error: &'a Failure,
        /// How long the driver waits first.
        wait: Duration,
    },
    /// Someone gave a reason for settling a call. The next event is their result, or their retry.
    #[non_exhaustive]
    Settling {
        /// Their reason.
        reason: &'a str,
    },
    /// Someone gave the result of a call that was in doubt.
    #[non_exhaustive]
    Settled {
        /// The call.
        call: &'a Call,
        /// The output or failure that was given.
        result: Result<&'a Value, &'a Failure>,
    },
    /// The run stopped, and can be resumed.
    #[non_exhaustive]
    Interrupted {
        /// Why it stopped.
        reason: &'a str,
    },
    /// A call waits to be settled.
    #[non_exhaustive]
    InDoubt {
        /// The call.
        call: &'a Call,
        /// Why it waits.
        reason: &'a str,
        /// Its failure, if it waits because of [`OnError::Pause`](crate::OnError::Pause). Otherwise its outcome is
        /// unknown.
        error: Option<&'a Failure>,
    },
    /// A driver took up the run after an interruption or a crash.
    Recovered,
    /// The run stopped at a gate.
    #[non_exhaustive]
    Suspended {
        /// The gate's [number](crate::Gate::number).
        number: u64,
        /// Why the run stopped.
        reason: &'a str,
        /// The one call that the gate stands before. A plan's own gate has none.
        call: Option<&'a Call>,
    },
    /// A gate was decided. Only timelines have this event.
    #[non_exhaustive]
    Decided {
        /// The signed decision.
        decision: &'a Decision,
    },
    /// A driver took up the run after an approval.
    Resumed,
    /// The run succeeded or failed.
    #[non_exhaustive]
    Ended {
        /// Its output or failure.
        result: Result<&'a Value, &'a Failure>,
    },
    /// The run was cancelled. Only timelines have this event.
    #[non_exhaustive]
    Cancelled {
        /// Why the run was cancelled.
        reason: &'a str,
    },
}

impl RunEvent<'_> {
    fn name(&self) -> &'static str {
        match self {
            Self::Started { .. } => "started",
            Self::Stepping => "stepping",
            Self::Calling { .. } => "calling",
            Self::Returned { .. } => "returned",
            Self::Skipped { .. } => "skipped",
            Self::Retrying { .. } => "retrying",
            Self::Settling { .. } => "settling",
            Self::Settled { .. } => "settled",
            Self::Interrupted { .. } => "interrupted",
            Self::InDoubt { .. } => "in_doubt",
            Self::Recovered => "recovered",
            Self::Suspended { .. } => "suspended",
            Self::Decided { .. } => "decided",
            Self::Resumed => "resumed",
            Self::Ended { .. } => "ended",
            Self::Cancelled { .. } => "cancelled",
        }
    }
}

impl Serialize for RunEvent<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("event", self.name())?;
        match *self {
            Self::Started { input } => map.serialize_entry("input", input)?,
            Self::Calling { call, effect } => {
                map.serialize_entry("call", &CallDescription::of(call))?;
                map.serialize_entry("effect", &effect)?;
            }
            Self::Returned { call, result } | Self::Settled { call, result } => {
                map.serialize_entry("call", &CallDescription::of(call))?;
                serialize_result(&mut map, result)?;
            }
            Self::Settling { reason } | Self::Interrupted { reason } | Self::Cancelled { reason } => {
                map.serialize_entry("reason", reason)?
            }
            Self::Skipped { call } => map.serialize_entry("call", &CallDescription::of(call))?,
            Self::Retrying { call, attempt, error, wait } => {
                map.serialize_entry("call", &CallDescription::of(call))?;
                map.serialize_entry("attempt", &attempt)?;
                map.serialize_entry("error", error)?;
                map.serialize_entry("wait_ms", &Millis::from(wait))?;
            }
            Self::InDoubt { call, reason, error } => {
                map.serialize_entry("call", &CallDescription::of(call))?;
                map.serialize_entry("error", &error)?;
                map.serialize_entry("reason", reason)?;
            }
            Self::Suspended { number, reason, call } => {
                map.serialize_entry("call", &call.map(CallDescription::of))?;
                map.serialize_entry("number", &number)?;
                map.serialize_entry("reason", reason)?;
            }
            Self::Decided { decision } => map.serialize_entry("decision", decision)?,
            Self::Ended { result } => serialize_result(&mut map, result)?,
            Self::Stepping | Self::Recovered | Self::Resumed => {}
        }
        map.end()
    }
}

fn serialize_result<M: SerializeMap>(map: &mut M, result: Result<&Value, &Failure>) -> Result<(), M::Error> {
    map.serialize_entry("output", &result.ok())?;
    map.serialize_entry("error", &result.err())
}

/// The JSON of the call in an event.
#[derive(Serialize)]
struct CallDescription<'a> {
    capability: &'a str,
    number: u64,
    id: String,
    args: &'a Value,
    input: &'a Value,
    served_by: Option<&'a ServedBy>,
    changed: Option<CapabilityChange>,
}

impl<'a> CallDescription<'a> {
    fn of(call: &'a Call) -> Self {
        Self {
            capability: call.capability(),
            number: call.number(),
            id: call.id(),
            args: call.args(),
            input: call.input(),
            served_by: call.served_by(),
            changed: call.changed(),
        }
    }
}
