//! A run's state, changed only by applying records.
//!
//! A driver applies each record as it makes it, and re-execution applies the stored ones, so the two cannot drift.

use std::collections::HashMap;
use std::sync::Arc;

use super::call::{Frozen, Workspace};
use super::itinerary::Itinerary;
use super::recaps::Recaps;
use super::{Call, RunEvent};
use crate::base::digest::Digest;
use crate::base::error::{Error, Result};
use crate::base::time::Timestamp;
use crate::format::plan::Linked;
use crate::format::record::{
    Approval, Decision, Effect, Format, Gate, GateRequest, Output, Party, Patch, Policy, Recap, Record, Source, Start,
    Value, Verdict,
};
use crate::format::trace::LogHash;
use crate::machine::{Machine, Need};

/// The end record repeats a text up to this long, and points to the segment that holds a longer one.
const SHORT_TEXT: usize = 256;

enum Phase {
    Running,
    /// Interrupted or in doubt.
    Stopped,
    Suspended,
    Approved(Box<Decision>),
    /// Cancelled, though results of calls that were under way may follow.
    Cancelled,
    Over,
}

/// A run as far as its records go.
pub(crate) struct Execution {
    pub(super) machine: Machine,
    pub(super) frozen: Arc<Frozen>,
    pub(super) workspace: Arc<Workspace>,
    starter: Party,
    /// Who approved the latest gate.
    approver: Option<Party>,
    /// Who decided the gate from which the run has yet to resume.
    decider: Option<Party>,
    phase: Phase,
    /// Whether the last record only repeats the run's cancellation.
    repeats_cancel: bool,
    /// The latest call.
    call: Option<Call>,
    /// The effect under which that call was attempted, while it has no result.
    pub(super) attempted: Option<Effect>,
    answered: u64,
    pub(super) readings: u64,
    gates: u64,
    /// The latest segment that holds a decision.
    pub(super) decided: Option<u64>,
    /// For each key, the last long text written under it and the segment that holds it.
    long_texts: HashMap<Arc<str>, (Arc<str>, u64)>,
    /// For each key of the value that a capability wrote last, that capability.
    writers: Value,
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
            approver: None,
            decider: None,
            phase: Phase::Running,
            repeats_cancel: false,
            call: None,
            attempted: None,
            answered: 0,
            readings: 0,
            gates: 0,
            decided: None,
            long_texts: HashMap::new(),
            writers: Value::new(),
            itinerary: Itinerary::default(),
        }
    }

    /// Sets up a run from its stored start, if `linked` holds the very plans that it pinned.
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

    /// The call that the machine needs.
    pub(super) fn next_call(&self, capability: Arc<str>, args: Value) -> Call {
        let (frozen, workspace) = (self.frozen.clone(), Arc::downgrade(&self.workspace));
        let (input, writers) = (self.value().clone(), self.writers.clone());
        Call { frozen, workspace, capability, number: self.answered + 1, input, args, writers, recorded: None }
    }

    /// The call that was attempted and has no result.
    pub(super) fn open_call(&self) -> Option<&Call> {
        self.call.as_ref().filter(|_| self.attempted.is_some())
    }

    pub(super) fn policy(&self, capability: &str) -> Result<&Policy> {
        let missing = || self.diverged(format_args!("the start record has no effect for {capability}"));
        self.start().policy(capability).ok_or_else(missing)
    }

    /// Why the latest decision does not meet `approval`, if it does not.
    pub(super) fn unmet(&self, approval: Option<Approval>) -> Option<&'static str> {
        match (approval?, &self.approver) {
            (_, None) => Some("an approval, and no gate was approved before it"),
            (Approval::Other, Some(approver)) if approver.is_starter(&self.starter) => {
                Some("approval by someone other than who started the run")
            }
            _ => None,
        }
    }

    /// What an approver is shown at the gate where the run stands.
    pub(super) fn request(&mut self, origin: &str, leaf: Digest) -> Result<GateRequest> {
        let (Phase::Suspended, Need::Approval(reason), Some(plan)) =
            (&self.phase, self.machine.advance(0), self.frozen.start.plans.first())
        else {
            return Err(self.diverged("the run is not at a gate"));
        };
        let upcoming = self.machine.upcoming();
        Ok(GateRequest {
            format: Format,
            gate: Gate::new(self.frozen.run.clone(), self.gates),
            leaf,
            origin: origin.to_owned(),
            plan: plan.id.clone(),
            plan_digest: plan.digest,
            reason: reason.to_string(),
            signed_by: Some(self.starter.key_name.clone()),
            started_by: self.starter.name().to_owned(),
            upcoming_args: upcoming.args,
            upcoming_args_omitted: upcoming.omitted,
            upcoming_calls: upcoming.calls,
            value: self.value().clone(),
        })
    }

    /// The record with which the run stops, if `need` is a gate or the end.
    pub(super) fn stop(&mut self, need: Need) -> Option<Record> {
        Some(match need {
            Need::Approval(reason) => {
                let (inner, log) = (self.machine.inner_logs(), self.log_hash());
                Record::Gate { inner, log, number: self.gates + 1, reason, recap: None }
            }
            Need::Finish(Ok(())) => Record::Succeed { log: self.log_hash(), output: self.output() },
            Need::Finish(Err(error)) => Record::Fail { error, log: self.log_hash() },
            Need::Nothing | Need::Call { .. } | Need::Clock => return None,
        })
    }

    /// A driver's `stop`, with a recap if it is a gate and enough gates have come since the last one.
    pub(super) fn with_recap_if_due(&mut self, mut stop: Record) -> Record {
        if let Record::Gate { recap, .. } = &mut stop
            && self.itinerary.is_recap_due(|| self.output().patch.size() + self.writers.size())
        {
            *recap = self.recap(self.itinerary.next_after()).map(Arc::new);
        }
        stop
    }

    /// The recap at the gate that the machine has just reached, unless no recap can follow the one in segment `after`.
    fn recap(&mut self, after: Option<u64>) -> Option<Recap> {
        let last_leg = self.itinerary.open_leg(self.machine.inner_logs(), self.machine.log_hash());
        self.itinerary.recap(after, last_leg, self.output(), self.writers.clone())
    }

    /// Goes from the start to the gate that `recaps` lead to, where the run has `value`.
    pub(super) fn follow(&mut self, recaps: &Recaps, value: Value) -> Result<()> {
        let counts = recaps.drive(&mut self.machine).ok_or_else(|| self.diverged("its recap does not fit its plan"))?;
        (self.answered, self.readings, self.gates) = (counts.calls, counts.readings, counts.gates);
        let Recap { value: Output { from, .. }, writers, .. } = recaps.latest();
        let long_text = |(key, seq): &(Arc<str>, u64)| Some((key.clone(), (value.shared(key)?.clone(), *seq)));
        (self.long_texts, self.writers) = (from.iter().filter_map(long_text).collect(), writers.clone());
        (self.phase, self.decided, self.itinerary) = (Phase::Suspended, recaps.decided, Itinerary::after(recaps));
        self.machine.restore_value(value);
        Ok(())
    }

    fn output(&self) -> Output {
        let Patch { set, unset } = self.start().input.diff(self.value());
        let mut output = Output { from: Vec::new(), patch: Patch { set: Value::new(), unset } };
        for (key, text) in set.iter_shared() {
            match self.long_texts.get(key).filter(|(written, _)| written == text) {
                Some(&(_, segment)) => output.from.push((key.clone(), segment)),
                None => output.patch.set.insert(key.clone(), text.clone()),
            }
        }
        output
    }

    /// Notes who made the decision that is about to be applied. Only the ledger knows the name of its key.
    pub(super) fn decided_by(&mut self, decider: Party) {
        self.decider = Some(decider);
    }

    /// Applies a record of segment `seq`. *Diverged* if the plan does something else at this point.
    pub(super) fn apply(&mut self, record: &Record, seq: u64) -> Result<()> {
        match (record, &self.phase) {
            (Record::Clock(now), Phase::Running | Phase::Cancelled) => {
                let Need::Clock = self.machine.advance(u64::MAX) else { return Err(self.unexpected(record)) };
                self.machine.read(*now);
                self.itinerary.note_reading(*now);
                (self.readings, self.latest_time) = (self.readings + 1, *now);
            }
            (Record::Call { capability, effect, number }, Phase::Running)
            | (Record::Call { capability, effect: effect @ Effect::Pure, number }, Phase::Cancelled) => {
                self.open(record, Some(capability), *number)?;
                let policy = self.policy(capability)?;
                if *effect < policy.effect.max(self.attempted.unwrap_or(Effect::Pure)) {
                    return Err(
                        self.diverged(format_args!("{capability} was called under a weaker effect than it has"))
                    );
                }
                if let Some(unmet) = self.unmet(policy.approval) {
                    return Err(self.diverged(format_args!("{capability} was called, but needs {unmet}")));
                }
                self.attempted = Some(*effect);
            }
            (Record::Result { error, number, patch, source }, Phase::Running | Phase::Cancelled) => {
                let is_due = match source {
                    Source::Capability => self.attempted.is_some(),
                    Source::Person => self.attempted == Some(Effect::Once),
                    Source::Policy => error.is_some(),
                };
                if !is_due || patch.set.has_blank_key() || (error.is_some() && *patch != Patch::default()) {
                    return Err(self.unexpected(record));
                }
                self.open(record, None, *number)?;
                self.machine.answer(error.as_ref().map_or(Ok(patch), Err));
                self.itinerary.note_result(error.as_ref().map_or(Ok(patch), Err));
                self.note_change(patch, self.call.as_ref().map(|call| call.capability.clone()), seq);
                (self.attempted, self.answered) = (None, *number);
            }
            (Record::Pause { log, steps, .. }, Phase::Running) => {
                self.machine.advance(*steps);
                if self.machine.steps() != *steps {
                    return Err(self.unexpected(record));
                }
                self.check_log(*log)?;
                self.phase = Phase::Stopped;
            }
            (Record::Doubt { capability, log, number, .. }, Phase::Running | Phase::Stopped) => {
                self.open(record, Some(capability), *number)?;
                self.check_log(*log)?;
                (self.attempted, self.phase) = (Some(Effect::Once), Phase::Stopped);
            }
            (Record::Recover {}, Phase::Running | Phase::Stopped) => self.phase = Phase::Running,
            (Record::Gate { .. } | Record::Succeed { .. } | Record::Fail { .. }, Phase::Running) => {
                self.end(record, seq)?
            }
            (Record::Decision(decision), Phase::Suspended) if decision.gate().number() == self.gates => {
                self.decided = Some(seq);
                let approved = decision.verdict() == Verdict::Approved;
                self.phase = if approved { Phase::Approved(decision.clone()) } else { Phase::Over };
            }
            (Record::Resume { origin }, Phase::Approved(decision)) => {
                let change = decision.change();
                self.machine.resume(decision.reason(), &change, *origin);
                self.itinerary.note_origin(*origin);
                self.note_change(&change, None, self.decided.unwrap_or(seq));
                (self.approver, self.latest_time, self.phase) = (self.decider.take(), *origin, Phase::Running);
            }
            (_, Phase::Over) => return Err(self.diverged(format_args!("the run is over, but {record} is left over"))),
            (Record::Cancel { .. }, Phase::Cancelled) if self.attempted.is_some() => {
                return Err(self.unexpected(record));
            }
            (Record::Cancel { log, .. }, phase) => {
                let next =
                    if matches!(phase, Phase::Running | Phase::Stopped) { Phase::Cancelled } else { Phase::Over };
                self.repeats_cancel = matches!(phase, Phase::Cancelled);
                log.map_or(Ok(()), |log| self.check_log(log))?;
                self.phase = next;
            }
            _ => return Err(self.unexpected(record)),
        }
        Ok(())
    }

    /// Advances to the call that `record` is about.
    fn open(&mut self, record: &Record, name: Option<&Arc<str>>, number: u64) -> Result<()> {
        match self.machine.advance(u64::MAX) {
            Need::Call { capability, args }
                if number == self.answered + 1 && name.is_none_or(|it| *it == capability) =>
            {
                if self.attempted.is_none() {
                    self.call = Some(self.next_call(capability, args));
                }
                Ok(())
            }
            _ => Err(self.unexpected(record)),
        }
    }

    fn end(&mut self, record: &Record, seq: u64) -> Result<()> {
        let need = self.machine.advance(u64::MAX);
        let Some(own) = self.stop(need) else { return Err(self.unexpected(record)) };
        let agrees = match (&own, record) {
            // The wording of romdb's own messages may change between versions.
            (Record::Fail { error: ours, .. }, Record::Fail { error: theirs, .. }) => {
                ours.code == theirs.code && own.log() == record.log()
            }
            (
                Record::Gate { inner: ours, number, reason, .. },
                Record::Gate { inner, number: theirs, reason: said, .. },
            ) => (number, reason, own.log()) == (theirs, said, record.log()) && (inner.is_empty() || inner == ours),
            _ => own == *record,
        };
        if !agrees {
            return Err(self.diverged(format_args!("the plan gives {own}, but the record is {record}")));
        }
        let (Record::Gate { inner, log, .. }, Record::Gate { recap, .. }) = (own, record) else {
            self.phase = Phase::Over;
            return Ok(());
        };
        if let Some(recap) = recap
            && self.recap(recap.after).as_ref() != Some(recap)
        {
            return Err(self.diverged(format_args!("the recap at gate {} is not what happened", self.gates + 1)));
        }
        self.itinerary.note_gate(inner, log, recap.as_ref().map(|recap| (seq, recap.after)));
        (self.phase, self.gates) = (Phase::Suspended, self.gates + 1);
        Ok(())
    }

    /// Notes where each text of a change to the value is stored, and which capability wrote it, if one did.
    fn note_change(&mut self, patch: &Patch, writer: Option<Arc<str>>, seq: u64) {
        for key in &patch.unset {
            self.long_texts.remove(key);
            self.writers.remove(key);
        }
        for (key, text) in patch.set.iter_shared() {
            match &writer {
                Some(writer) if self.writers.shared(key) != Some(writer) => {
                    self.writers.insert(key.clone(), writer.clone())
                }
                Some(_) => {}
                None => _ = self.writers.remove(key),
            }
            if text.len() > SHORT_TEXT {
                self.long_texts.insert(key.clone(), (text.clone(), seq));
            } else {
                self.long_texts.remove(key);
            }
        }
    }

    fn check_log(&mut self, recorded: LogHash) -> Result<()> {
        let own = self.log_hash();
        if own == recorded {
            return Ok(());
        }
        let (ours, theirs) = (own.count(), recorded.count());
        Err(self.diverged(format_args!("the log is {own} ({ours} entries), but {recorded} ({theirs}) is recorded")))
    }

    fn unexpected(&mut self, record: &Record) -> Error {
        let wanted = match (&self.phase, self.machine.advance(0)) {
            (Phase::Stopped, _) => "the run is stopped".into(),
            (Phase::Suspended, _) => format!("the run waits for a decision on gate {}", self.gates),
            (Phase::Cancelled, _) => "the run is cancelled".into(),
            (Phase::Approved(_), _) => "the run waits to be resumed".into(),
            (_, Need::Nothing) => "the plan goes on".into(),
            (_, Need::Call { capability, .. }) => format!("the plan makes call {} to {capability}", self.answered + 1),
            (_, Need::Clock) => "the plan reads the clock".into(),
            (_, Need::Approval(_)) => format!("the plan suspends at gate {}", self.gates + 1),
            (_, Need::Finish(Ok(()))) => "the plan succeeds".into(),
            (_, Need::Finish(Err(failure))) => format!("the plan fails with {}", failure.code),
        };
        self.diverged(format_args!("{wanted}, but the record is {record}"))
    }

    pub(super) fn diverged(&self, how: impl std::fmt::Display) -> Error {
        Error::diverged(format!("run {} diverges at step {}: {how}", self.frozen.run, self.machine.steps() + 1))
    }

    /// What to tell a watcher about the record that was just applied.
    pub(super) fn event<'a>(&'a self, record: &'a Record) -> Option<RunEvent<'a>> {
        Some(match record {
            Record::Start(start) => RunEvent::Started { input: &start.input },
            Record::Clock(_) => return None,
            Record::Call { effect, .. } => RunEvent::Calling { call: self.call.as_ref()?, effect: *effect },
            Record::Result { error, source, .. } => {
                let (call, result) = (self.call.as_ref()?, error.as_ref().map_or(Ok(self.value()), Err));
                if *source == Source::Person {
                    RunEvent::Settled { call, result }
                } else {
                    RunEvent::Returned { call, result }
                }
            }
            Record::Pause { reason, .. } => RunEvent::Interrupted { reason },
            Record::Doubt { reason, .. } => RunEvent::InDoubt { call: self.call.as_ref()?, reason },
            Record::Recover {} => RunEvent::Recovered,
            Record::Gate { number, reason, .. } => RunEvent::Suspended { number: *number, reason },
            Record::Decision(decision) => RunEvent::Decided { decision },
            Record::Resume { .. } => RunEvent::Resumed,
            Record::Succeed { .. } => RunEvent::Ended { result: Ok(self.value()) },
            Record::Fail { error, .. } => RunEvent::Ended { result: Err(error) },
            Record::Cancel { .. } if self.repeats_cancel => return None,
            Record::Cancel { reason, .. } => RunEvent::Cancelled { reason },
        })
    }
}
