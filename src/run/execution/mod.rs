//! A run in memory: its machine, and all else that its records have established.
//!
//! An execution changes only by applying records. A driver applies each record as it makes the record, and
//! re-execution applies the stored records, so a live run and a re-executed run cannot drift apart.

mod apply;
mod event;
mod gate;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::time::Duration;

pub(super) use gate::Suspension;

use super::admission::{Admission, Candidate};
use super::call::{Frozen, Workspace};
use super::itinerary::Itinerary;
use super::recaps::Recaps;
use super::state::State;
use super::value_sources::ValueSources;
use super::{Call, Capability};
use crate::base::error::{Error, Result};
use crate::base::time::Timestamp;
use crate::format::plan::Linked;
use crate::format::record::{Decision, Effect, Failure, Output, Oversight, Party, Policy, Recap, Record, Start, Value};
use crate::format::trace::LogHash;
use crate::machine::{Awaiting, Machine};

/// A run as far as its records go.
pub(crate) struct Execution {
    pub(super) machine: Machine,
    pub(super) frozen: Arc<Frozen>,
    pub(super) workspace: Arc<Workspace>,
    starter: Party,
    oversight: Oversight,
    /// Who is behind the decision or the settlement that is applied next.
    person: Option<Party>,
    /// The decision on the gate from which the run has yet to resume, and who made it.
    decision: Option<(Box<Decision>, Party)>,
    state: State,
    /// Whether the last record only repeats the run's cancellation.
    repeats_cancel: bool,
    /// The latest call.
    call: Option<Call>,
    /// The effect under which the latest call was attempted. This is `None` once the call has a result.
    pub(super) attempted: Option<Effect>,
    /// Whether the latest call has failed, and waits for a person. It then counts as attempted under `Once`, as a call
    /// in doubt does.
    pub(super) has_failed: bool,
    /// How often the policy has retried the latest call.
    retries: u32,
    /// How many calls have a result.
    answered: u64,
    /// How often the clock was read.
    pub(super) readings: u64,
    /// How many gates the run has reached.
    gates: u64,
    /// The latest segment that holds a decision.
    pub(super) decided: Option<u64>,
    sources: ValueSources,
    /// The latest clock reading, or else the time from which timeouts count.
    pub(super) latest_time: Timestamp,
    pub(super) itinerary: Itinerary,
}

impl Execution {
    pub(super) fn new(machine: Machine, frozen: Frozen, starter: Party, workspace: Arc<Workspace>) -> Self {
        Self {
            machine,
            latest_time: frozen.start.origin,
            frozen: Arc::new(frozen),
            workspace,
            starter,
            oversight: Oversight::default(),
            person: None,
            decision: None,
            state: State::Running,
            repeats_cancel: false,
            call: None,
            attempted: None,
            has_failed: false,
            retries: 0,
            answered: 0,
            readings: 0,
            gates: 0,
            decided: None,
            sources: ValueSources::default(),
            itinerary: Itinerary::default(),
        }
    }

    /// Sets up a run from its stored start. *Diverged* unless `linked` holds exactly the plans that the run pinned.
    pub(super) fn restart(linked: &Linked, frozen: Frozen, starter: Party, workspace: Arc<Workspace>) -> Result<Self> {
        let start = &frozen.start;
        let machine = Machine::new(linked, start.input.clone(), start.origin, start.max_steps)?;
        let pins = machine.pins();
        if pins != start.plans {
            let (run, pinned) = (&frozen.run, &start.plans);
            return Err(Error::diverged(format!("run {run} pinned the plans {pinned:?}, but was given {pins:?}")));
        }
        Ok(Self::new(machine, frozen, starter, workspace))
    }

    /// What the run froze.
    pub(crate) fn start(&self) -> &Start {
        &self.frozen.start
    }

    /// The current value, which is the output once the run has succeeded.
    pub(crate) fn value(&self) -> &Value {
        self.machine.value()
    }

    /// The top-level log's count and hash.
    pub(crate) fn log_hash(&mut self) -> LogHash {
        self.machine.log_hash()
    }

    /// The call that the machine awaits.
    pub(super) fn next_call(&self, capability: Arc<str>, args: Value) -> Call {
        let (frozen, workspace) = (self.frozen.clone(), Arc::downgrade(&self.workspace));
        let (input, writers) = (self.value().clone(), self.sources.writers.clone());
        let (number, served_otherwise, recorded) = (self.answered + 1, None, None);
        Call { frozen, workspace, capability, number, input, args, writers, served_otherwise, recorded }
    }

    /// The call that was attempted and has no result.
    pub(super) fn open_call(&self) -> Option<&Call> {
        self.call.as_ref().filter(|_| self.attempted.is_some())
    }

    pub(super) fn policy(&self, capability: &str) -> Result<&Policy> {
        let missing = || self.diverged(format_args!("the start record has no effect for {capability}"));
        self.start().policy(capability).ok_or_else(missing)
    }

    /// What the policy says about `call`. `declared` is the capability as a driver's host has it now.
    pub(super) fn admit(&self, call: &Call, declared: Option<&Capability>) -> Result<Admission> {
        let (policy, oversight, starter) = (self.policy(call.capability())?, &self.oversight, &self.starter);
        Ok(Candidate { policy, declared, args: call.args(), input: call.input(), oversight, starter }.admit())
    }

    /// Whether the call that has no result yet was ever attempted.
    pub(super) fn was_attempted(&self) -> bool {
        self.attempted.is_some() || self.retries > 0
    }

    /// How long to wait before the open call to `capability` is made again. `None` if the policy does not retry it.
    /// `failure` is `None` if the attempt's outcome is unknown.
    pub(super) fn wait_to_retry(&self, capability: &str, failure: Option<&Failure>) -> Option<Duration> {
        let (retry, attempt) = (self.start().policy(capability)?.rules.retry.as_ref()?, self.retries + 1);
        retry.follows(attempt, failure).then(|| retry.wait_after(attempt))
    }

    /// The record with which the run stops, if the machine is at a gate or at its end.
    pub(super) fn stop(&mut self, awaiting: Awaiting) -> Option<Record> {
        Some(match awaiting {
            Awaiting::Approval(reason) => {
                let (inner, log) = (self.machine.inner_logs(), self.log_hash());
                let (call, timeout) = (self.oversight.asked.as_ref().map(|ask| ask.number), self.gate_timeout());
                Record::Gate { call, inner, log, number: self.gates + 1, reason, recap: None, timeout }
            }
            Awaiting::Finish(Ok(())) => Record::Succeed { log: self.log_hash(), output: self.output() },
            Awaiting::Finish(Err(error)) => Record::Fail { error, log: self.log_hash() },
            Awaiting::Nothing | Awaiting::Call { .. } | Awaiting::Clock => return None,
        })
    }

    /// Adds a recap to a driver's `stop`, if the stop is a gate and enough gates have passed since the last recap.
    pub(super) fn with_recap_if_due(&mut self, mut stop: Record) -> Record {
        if let Record::Gate { recap, .. } = &mut stop
            && self.itinerary.is_recap_due(|| self.output().patch.size() + self.sources.writers.size())
        {
            *recap = self.recap(self.itinerary.next_after()).map(Arc::new);
        }
        stop
    }

    /// The recap at the gate that the machine has just reached, continuing the recap in segment `after`. `None` if that
    /// segment has no recap which may be continued.
    fn recap(&mut self, after: Option<u64>) -> Option<Recap> {
        let last_leg = self.itinerary.open_leg(self.machine.inner_logs(), self.machine.log_hash());
        let recap = self.itinerary.recap(after, last_leg, self.output(), self.sources.writers.clone())?;
        Some(Recap { oversight: self.oversight.for_recap(), ..recap })
    }

    /// Takes a new execution to the gate that `recaps` lead to. `value` is the run's value at that gate.
    pub(super) fn follow(&mut self, recaps: &Recaps, value: Value) -> Result<()> {
        debug_assert!(self.gates == 0 && self.answered == 0, "recaps lead from a run's start");
        let counts =
            recaps.drive(&mut self.machine)?.ok_or_else(|| self.diverged("its recap does not fit its plan"))?;
        (self.answered, self.readings, self.gates) = (counts.calls, counts.readings, counts.gates);
        self.state = State::Suspended { gate: counts.gates };
        self.oversight = recaps.latest().oversight.clone();
        self.sources = ValueSources::from_recap(recaps.latest(), &value);
        (self.decided, self.itinerary) = (recaps.decided, Itinerary::after(recaps));
        self.machine.restore_value(value);
        Ok(())
    }

    /// The current value, in the form in which a record states it.
    fn output(&self) -> Output {
        self.sources.condense(&self.start().input, self.value())
    }

    /// Notes who made the decision or the settlement that is about to be applied. The record cannot say, because only
    /// the ledger knows the name of a key.
    pub(super) fn note_person(&mut self, person: Party) {
        self.person = Some(person);
    }

    pub(super) fn diverged(&self, how: impl std::fmt::Display) -> Error {
        Error::diverged(format!("run {} diverges at step {}: {how}", self.frozen.run, self.machine.steps() + 1))
    }
}
