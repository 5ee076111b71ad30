//! Applying a record to an execution, and refusing a record that the plan does not bear out.

use std::sync::Arc;

use super::Execution;
use crate::base::error::{Error, Result};
use crate::format::record::{Ask, Effect, Failure, OnError, Record, SUSPENDED, Source};
use crate::format::trace::LogHash;
use crate::machine::Awaiting;
use crate::run::Call;
use crate::run::admission::Admission;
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
            (Record::Call { capability, effect, number, served_by }, State::Running)
            | (Record::Call { capability, effect: effect @ Effect::Pure, number, served_by }, State::Cancelled) => {
                let call = self.advance_to_call(record, Some(capability), *number)?;
                self.attempt(&call, *effect)?;
                self.oversight.note_served_by(capability, served_by.as_ref());
                self.call = Some(Call { served_otherwise: served_by.clone(), ..call });
            }
            (Record::Ask(ask), State::Running) if !self.was_attempted() => {
                let call = self.advance_to_call(record, Some(&ask.capability), ask.number)?;
                self.ask(&call, ask)?;
            }
            (Record::Retry { error, number, unknown }, State::Running) if self.is_in_call() => {
                let call = self.advance_to_call(record, None, *number)?;
                if self.wait_to_retry(call.capability(), Some(error).filter(|_| !unknown)).is_none()
                    || (*unknown && self.attempted == Some(Effect::Once))
                {
                    return Err(self.diverged(format_args!("{} was retried against its policy", call.capability())));
                }
                (self.attempted, self.retries) = (self.attempted.filter(|_| *unknown), self.retries + 1);
            }
            (Record::Result { error, number, patch, source }, State::Running | State::Cancelled) => {
                let call = self.advance_to_call(record, None, *number)?;
                let is_due = match source {
                    Source::Capability => self.is_in_call(),
                    Source::Person => self.attempted == Some(Effect::Once),
                    Source::Policy => error.is_some(),
                    Source::Skipped => {
                        error.is_none() && patch.is_empty() && matches!(self.admit(&call, None)?, Admission::Skip)
                    }
                };
                if !is_due || patch.set.has_blank_key() || (error.is_some() && !patch.is_empty()) {
                    return Err(self.unexpected(record));
                }
                let result = error.as_ref().map_or(Ok(patch), Err);
                self.machine.answer(result)?;
                self.itinerary.note_result(result);
                self.sources.note_change(patch, Some(&call.capability), seq);
                let is_made_up = *source == Source::Person && error.is_none() && !self.start().is_from_first_release();
                self.oversight.note_result(self.person.take().filter(|_| is_made_up));
                (self.attempted, self.has_failed, self.retries, self.answered) = (None, false, 0, *number);
            }
            (Record::Pause { log, steps, .. }, State::Running) => {
                self.machine.advance(*steps)?;
                if self.machine.steps() != *steps {
                    return Err(self.unexpected(record));
                }
                self.check_log(*log)?;
            }
            (
                Record::Doubt { capability, error, log, number, .. },
                State::Running | State::Interrupted | State::InDoubt,
            ) => {
                let call = self.advance_to_call(record, Some(capability), *number)?;
                self.check_log(*log)?;
                self.doubt(&call, error.is_some())?;
            }
            (Record::Settle { .. }, State::Running | State::Cancelled) if self.attempted.is_some() => {}
            (Record::Recover {}, State::Running | State::Interrupted | State::InDoubt) => {}
            (Record::Gate { .. } | Record::Succeed { .. } | Record::Fail { .. }, State::Running) => {
                self.advance_to_stop(record, seq)?
            }
            (Record::Decision(decision), State::Suspended { gate }) if decision.gate().number() == gate => {
                let decider = self.person.take().ok_or_else(|| Error::internal("a decision has no decider"))?;
                let allowed = self.check_verdict(&decider, decision.verdict());
                allowed.map_err(|error| self.diverged(error.message()))?;
                (self.decided, self.decision) = (Some(seq), Some((decision.clone(), decider)));
            }
            (Record::Resume { origin: timeouts_from }, State::Approved) => {
                let (Some((decision, approver)), Some(decided)) = (self.decision.take(), self.decided) else {
                    return Err(Error::internal("an approved run has no decision"));
                };
                // A run of romdb 0.1 has gates for single calls only if its host has added them since.
                let tracks_edits = !self.start().is_from_first_release() || self.oversight.asked.is_some();
                self.oversight.note_approval(approver, tracks_edits && decision.edits(self.value()));
                let change = decision.change();
                self.machine.resume(decision.reason(), &change, *timeouts_from)?;
                self.itinerary.note_resumption(*timeouts_from);
                self.sources.note_change(&change, None, decided);
                self.latest_time = *timeouts_from;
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

    /// Whether an attempt has begun, and no record says how it ended.
    fn is_in_call(&self) -> bool {
        self.attempted.is_some() && !self.has_failed
    }

    /// Notes an attempt at `call`, unless the attempt breaks the capability's policy.
    fn attempt(&mut self, call: &Call, effect: Effect) -> Result<()> {
        // A person's retry of a call that is known to have failed begins afresh.
        if std::mem::take(&mut self.has_failed) {
            (self.attempted, self.retries) = (None, 0);
        }
        let capability = call.capability();
        if effect < self.policy(capability)?.effect.max(self.attempted.unwrap_or(Effect::Pure)) {
            return Err(self.diverged(format_args!("{capability} was called under a weaker effect than it has")));
        }
        self.require_allowed(call)?;
        self.attempted = Some(effect);
        Ok(())
    }

    fn require_allowed(&self, call: &Call) -> Result<()> {
        let objection = match self.admit(call, None)? {
            Admission::Allow => return Ok(()),
            Admission::Skip => "its `when` is false".to_owned(),
            Admission::Ask { why, .. } => format!("it needs approval{why}"),
            Admission::Refuse(failure) => failure.message().to_owned(),
        };
        Err(self.diverged(format_args!("{} was called, but {objection}", call.capability())))
    }

    /// Stops `call` at a gate of its own. A driver's host may ask for more than the run froze, but never for less.
    fn ask(&mut self, call: &Call, ask: &Arc<Ask>) -> Result<()> {
        // The call's attempt is checked against the frozen rule. An edit's gate has no rule but the one before it.
        let after_edit = self.oversight.asked.as_ref().filter(|_| !self.oversight.is_approved);
        let is_strict_enough = matches!(self.admit(call, None)?, Admission::Allow | Admission::Ask { .. })
            && after_edit.is_none_or(|earlier| earlier.approver == ask.approver);
        let timeout = self.policy(call.capability())?.rules.gate_timeout;
        if !is_strict_enough || timeout.is_some_and(|timeout| Some(timeout) != ask.timeout) {
            return Err(self.diverged(format_args!("the gate of {} is not as its policy says", call.capability())));
        }
        self.machine.answer(Err(&Failure { code: SUSPENDED.into(), message: ask.reason.clone() }))?;
        self.itinerary.note_ask();
        self.oversight.note_served_by(&ask.capability, ask.served_by.as_ref());
        self.oversight.note_ask(ask.clone());
        self.call = Some(Call { served_otherwise: ask.served_by.clone(), ..call.clone() });
        Ok(())
    }

    /// Leaves `call` to a person. `has_failed` says whether its outcome is known.
    fn doubt(&mut self, call: &Call, has_failed: bool) -> Result<()> {
        if has_failed && !(self.is_in_call() && self.policy(call.capability())?.rules.on_error == OnError::Pause) {
            return Err(self.diverged(format_args!("{} waits after a failure, against its policy", call.capability())));
        }
        if !self.was_attempted() && !self.start().is_from_first_release() {
            self.require_allowed(call)?;
        }
        (self.attempted, self.has_failed) = (Some(Effect::Once), has_failed);
        Ok(())
    }

    /// Advances to the call that `record` is about, and returns that call.
    fn advance_to_call(&mut self, record: &Record, name: Option<&Arc<str>>, number: u64) -> Result<Call> {
        match self.machine.advance(u64::MAX)? {
            Awaiting::Call { capability, args }
                if number == self.answered + 1 && name.is_none_or(|it| *it == capability) =>
            {
                let attempted = self.call.take().filter(|_| self.was_attempted());
                let call = attempted.unwrap_or_else(|| self.next_call(capability, args));
                Ok(self.call.insert(call).clone())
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
                Record::Gate { call, inner: ours, log, number, reason, timeout, recap: _ },
                Record::Gate { inner, recap, .. },
            ) => {
                let (call, log, number, timeout) = (*call, *log, *number, *timeout);
                let (inner, reason, recap) = (inner.clone(), reason.clone(), recap.clone());
                (inner.is_empty() || inner == *ours)
                    && *record == Record::Gate { call, inner, log, number, reason, recap, timeout }
            }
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
