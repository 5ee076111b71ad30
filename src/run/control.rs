//! How a host steers and observes a run: its clock, pausing, and progress.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::Call;
use crate::base::id::RunId;
use crate::base::time::Timestamp;
use crate::format::record::{Decision, Effect, Failure, Value};

/// The time as `LoopUntil` nodes see it. Every reading is recorded; times in the ledger come from the system clock.
pub trait Clock: Send + Sync + 'static {
    /// Reading `number` of a run, counted from 0 over all its processes.
    fn read(&self, number: u64) -> Timestamp;

    /// The time from which timeouts count, taken when a run starts and after each approval. It uses up no reading:
    /// `next` is the number of the one to come.
    fn origin(&self, next: u64) -> Timestamp {
        self.read(next)
    }
}

/// A switch that makes runs finish their current call and stop as interrupted. See [`Host::pause_on`].
///
/// [`Host::pause_on`]: super::Host::pause_on
#[derive(Clone, Debug, Default)]
pub struct Pause(Arc<AtomicBool>);

impl Pause {
    /// A switch that is off.
    pub fn new() -> Self {
        Self::default()
    }

    /// Turns it on for good, from any thread.
    pub fn request(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    /// Whether it is on.
    pub fn is_requested(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }
}

/// Follows a flag that something else sets, such as a signal handler.
impl From<Arc<AtomicBool>> for Pause {
    fn from(flag: Arc<AtomicBool>) -> Self {
        Self(flag)
    }
}

/// Something that happened in a run, seen live by [`Host::watch`] or later by [`Reader::timeline`].
///
/// [`Host::watch`]: super::Host::watch
/// [`Reader::timeline`]: crate::Reader::timeline
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Progress<'a> {
    /// The run.
    pub run: &'a RunId,
    /// When it happened; in a timeline, when it was committed.
    pub time: Timestamp,
    /// Who drove, decided or cancelled: a subject, or else the name of a key.
    pub by: &'a str,
    /// The name of the key that signed for them.
    pub signed_by: &'a str,
    /// The log entries so far, those of called plans included.
    pub steps: u64,
    /// What happened.
    pub event: RunEvent<'a>,
}

/// What a [`Progress`] reports.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum RunEvent<'a> {
    /// The run began.
    #[non_exhaustive]
    Started {
        /// The run's first value.
        input: &'a Value,
    },
    /// A long stretch of steps without calls goes on. Timelines leave it out.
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
    /// A call's outcome is unknown.
    #[non_exhaustive]
    InDoubt {
        /// The call.
        call: &'a Call,
        /// Why its outcome is unknown.
        reason: &'a str,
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
    },
    /// A gate was decided. Only timelines have it.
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
    /// The run was cancelled. Only timelines have it.
    #[non_exhaustive]
    Cancelled {
        /// Why.
        reason: &'a str,
    },
}
