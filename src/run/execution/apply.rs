//! Applying a record to an execution, and refusing a record that the plan does not bear out.

use std::sync::Arc;

use super::Execution;
use crate::base::error::{Error, Result};
use crate::format::record::{Effect, Patch, Record, Source};
use crate::format::trace::LogHash;
use crate::machine::Awaiting;
use crate::run::itinerary::RecapPlace;
use crate::run::state::State;

impl Execution {
    /// Applies a record of segment `seq`. *Diverged* if the plan does something else at this point.
    pub(in crate::run) fn apply(&mut self, record: &Record, seq: u64) -> Result<()> {
        match (record, self.state) {
            (Record::Clock(now), State::Running | State::Cancelled) => {
                let Awaiting::Clock = self.machine.advance(u64::MAX)? else { return Err(self.unexpected(record)) };
                self.machine.read(*now)?;
                self.itinerary.note_reading(*now);
                (self.readings, self.latest_time) = (self.readings + 1, *now);
            }
            (Record::Call { capability, effect, number }, State::Running)
            | (Record::Call { capability, effect: effect @ Effect::Pure, number }, State::Cancelled) => {
                self.advance_to_call(record, Some(capability), *number)?;
                self.attempt(capability, *effect)?;
            }
            (Record::Result { error, number, patch, source }, State::Running | State::Cancelled) => {
                let is_due = match source {
                    Source::Capability => self.attempted.is_some(),
                    Source::Person => self.attempted == Some(Effect::Once),
                    Source::Policy => error.is_some(),
                };
                if !is_due || patch.set.has_blank_key() || (error.is_some() && *patch != Patch::default()) {
                    return Err(self.unexpected(record));
                }
                self.advance_to_call(record, None, *number)?;
                let result = error.as_ref().map_or(Ok(patch), Err);
                self.machine.answer(result)?;
                self.itinerary.note_result(result);
                self.sources.note_change(patch, self.call.as_ref().map(|call| &call.capability), seq);
                (self.attempted, self.answered) = (None, *number);
            }
            (Record::Pause { log, steps, .. }, State::Running) => {
                self.machine.advance(*steps)?;
                if self.machine.steps() != *steps {
                    return Err(self.unexpected(record));
                }
                self.check_log(*log)?;
            }
            (Record::Doubt { capability, log, number, .. }, State::Running | State::Interrupted | State::InDoubt) => {
                self.advance_to_call(record, Some(capability), *number)?;
                self.check_log(*log)?;
                self.attempted = Some(Effect::Once);
            }
            (Record::Recover {}, State::Running | State::Interrupted | State::InDoubt) => {}
            (Record::Gate { .. } | Record::Succeed { .. } | Record::Fail { .. }, State::Running) => {
                self.advance_to_stop(record, seq)?
            }
            (Record::Decision(decision), State::Suspended { gate }) if decision.gate().number() == gate => {
                (self.decided, self.decision) = (Some(seq), Some(decision.clone()));
            }
            (Record::Resume { origin: timeouts_from }, State::Approved) => {
                let (Some(decision), Some(decided)) = (self.decision.take(), self.decided) else {
                    return Err(Error::internal("an approved run has no decision"));
                };
                let change = decision.change();
                self.machine.resume(decision.reason(), &change, *timeouts_from)?;
                self.itinerary.note_resumption(*timeouts_from);
                self.sources.note_change(&change, None, decided);
                (self.approver, self.latest_time) = (self.decider.take(), *timeouts_from);
            }
            (_, State::Over(_)) => {
                return Err(self.diverged(format_args!("the run is over, but {record} is left over")));
            }
            (Record::Cancel { .. }, State::Cancelled) if self.attempted.is_some() => {
                return Err(self.unexpected(record));
            }
            (Record::Cancel { log, .. }, state) => {
                self.repeats_cancel = state == State::Cancelled;
                if let Some(log) = log {
                    self.check_log(*log)?;
                }
            }
            _ => return Err(self.unexpected(record)),
        }
        self.state = self.state.after(record);
        Ok(())
    }

    /// Notes an attempt at the awaited call, unless the attempt breaks the capability's effect or approval.
    fn attempt(&mut self, capability: &str, effect: Effect) -> Result<()> {
        let policy = self.policy(capability)?;
        if effect < policy.effect.max(self.attempted.unwrap_or(Effect::Pure)) {
            return Err(self.diverged(format_args!("{capability} was called under a weaker effect than it has")));
        }
        if let Some(unmet) = self.unmet(policy.approval) {
            return Err(self.diverged(format_args!("{capability} was called, but needs {unmet}")));
        }
        self.attempted = Some(effect);
        Ok(())
    }

    /// Advances to the call that `record` is about.
    fn advance_to_call(&mut self, record: &Record, name: Option<&Arc<str>>, number: u64) -> Result<()> {
        match self.machine.advance(u64::MAX)? {
            Awaiting::Call { capability, args }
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

    /// Advances to the gate or the end that `record` states, and compares the record with the one that the plan gives.
    fn advance_to_stop(&mut self, record: &Record, seq: u64) -> Result<()> {
        let awaiting = self.machine.advance(u64::MAX)?;
        let Some(own) = self.stop(awaiting) else { return Err(self.unexpected(record)) };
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
            return Ok(());
        };
        if let Some(recap) = recap
            && self.recap(recap.after).as_ref() != Some(recap)
        {
            return Err(self.diverged(format_args!("the recap at gate {} is not what happened", self.gates + 1)));
        }
        let place = recap.as_ref().map(|recap| RecapPlace { segment: seq, after: recap.after });
        self.itinerary.note_gate(inner, log, place);
        self.gates += 1;
        Ok(())
    }

    fn check_log(&mut self, recorded: LogHash) -> Result<()> {
        let own = self.log_hash();
        if own == recorded {
            return Ok(());
        }
        let (ours, theirs) = (own.count(), recorded.count());
        Err(self.diverged(format_args!("the log is {own} ({ours} entries), but {recorded} ({theirs}) is recorded")))
    }

    /// The error for a record that cannot come next. The message says what should have come.
    fn unexpected(&self, record: &Record) -> Error {
        let wanted = match (self.state, self.machine.awaiting()) {
            (State::Interrupted | State::InDoubt, _) => "the run is stopped".into(),
            (State::Suspended { gate }, _) => format!("the run waits for a decision on gate {gate}"),
            (State::Cancelled, _) => "the run is cancelled".into(),
            (State::Approved, _) => "the run waits to be resumed".into(),
            (_, Awaiting::Nothing) => "the plan goes on".into(),
            (_, Awaiting::Call { capability, .. }) => {
                format!("the plan makes call {} to {capability}", self.answered + 1)
            }
            (_, Awaiting::Clock) => "the plan reads the clock".into(),
            (_, Awaiting::Approval(_)) => format!("the plan suspends at gate {}", self.gates + 1),
            (_, Awaiting::Finish(Ok(()))) => "the plan succeeds".into(),
            (_, Awaiting::Finish(Err(failure))) => format!("the plan fails with {}", failure.code),
        };
        self.diverged(format_args!("{wanted}, but the record is {record}"))
    }
}
