//! A driver's attempt at one call: asking the policy, making the call, and recording what became of it.

use std::sync::Arc;
use std::time::Duration;

use super::admission::{Admission, unapproved};
use super::capability::Reply;
use super::driver::Driver;
use super::wait::poll;
use super::{Call, Capability, RunEvent};
use crate::base::error::Result;
use crate::format::record::{Approver, Ask, Effect, Failure, OnError, Patch, Record, ServedBy, Source};

/// The code under which a retry reports an attempt that got no answer.
const OUTCOME_UNKNOWN: &str = "OUTCOME_UNKNOWN";

/// The record with which the run stops, which is not written yet. With `None`, the driver goes on.
type Stop = Option<Record>;

impl Driver {
    /// The stricter of the effect that the run froze for `capability`, and the effect that the host declares now.
    pub(super) fn declared_effect(&self, capability: &str) -> Result<Effect> {
        let now = self.host.toolbox().capabilities.get(capability).map_or(Effect::Pure, |declared| declared.effect);
        Ok(now.max(self.execution.policy(capability)?.effect))
    }

    /// The effect under which to call `capability`. It is never weaker than that of an earlier attempt at the call.
    pub(super) fn effect_of(&self, capability: &str) -> Result<Effect> {
        Ok(self.declared_effect(capability)?.max(self.execution.attempted.unwrap_or(Effect::Pure)))
    }

    /// What the run's policy and the host's both say about `call`.
    pub(super) fn admit(&self, call: &Call) -> Result<Admission> {
        Ok(match self.execution.admit(call, Some(self.host.toolbox().capability(call.capability())?))? {
            // An approver could edit the value, and the call would then be another one under the same id.
            Admission::Ask { .. } if self.execution.was_attempted() => {
                unapproved(call.capability(), "an approval that was added after its first attempt")
            }
            admission => admission,
        })
    }

    /// Makes one attempt at `call`, unless the policy skips, stops or refuses it.
    pub(super) fn call(&mut self, call: &Call) -> Result<Stop> {
        let capability = self.host.toolbox().capability(call.capability())?.clone();
        let effect = self.effect_of(call.capability())?;
        let frozen = self.execution.policy(call.capability())?.effect;
        if !std::mem::take(&mut self.attempt_is_committed) {
            match self.admit(call)? {
                Admission::Allow => {}
                Admission::Skip => return self.answer(call, Ok(Patch::default()), Source::Skipped),
                Admission::Refuse(refusal) => return self.answer(call, Err(refusal), Source::Policy),
                Admission::Ask { approver, why } => return self.ask(call, &capability, approver, &why),
            }
            if self.after_crash && frozen == Effect::Pure && effect == Effect::Once {
                let reason = "it was pure when its driver died, so it may have been called with no record";
                return Ok(Some(self.doubt(call, reason.into(), None)));
            }
            if self.has_original && effect == Effect::Once {
                let reason = "this archive is a copy, and the original may have made the call after it was copied";
                return Ok(Some(self.doubt(call, reason.into(), None)));
            }
            if effect == Effect::Pure {
                self.commit_if(self.journal.holds_effect || self.journal.is_due())?;
            }
            self.write_attempt(call, effect)?;
            self.commit_if(effect != Effect::Pure)?;
        }
        // A driver commits before each call that is not pure. So if an earlier driver of this run crashed, it got no
        // further than the next such call, and the calls after that one are new.
        self.after_crash &= frozen == Effect::Pure;
        let call = &self.execution.open_call().unwrap_or(call).clone();
        self.notify(RunEvent::Calling { call, effect });
        self.require_own()?;
        let reply = capability.invoke(call);
        self.require_own()?;
        self.conclude(call, effect, reply)
    }

    /// Writes the record that an attempt at `call` begins.
    pub(super) fn write_attempt(&mut self, call: &Call, effect: Effect) -> Result<()> {
        let served_by = self.served_otherwise(call)?;
        self.write(&Record::Call { capability: call.capability.clone(), effect, number: call.number, served_by })
    }

    /// What would serve `call` now, if that is not what the run's start names.
    fn served_otherwise(&self, call: &Call) -> Result<Option<Arc<ServedBy>>> {
        let now = self.host.toolbox().capability(call.capability())?.observe();
        Ok((now != self.execution.policy(call.capability())?.served_by).then(|| Arc::new(now)))
    }

    /// Stops `call` for an approval. The machine then stands at a gate, whose record is written next.
    fn ask(&mut self, call: &Call, declared: &Capability, approver: Option<Approver>, why: &str) -> Result<Stop> {
        let frozen = &self.execution.policy(call.capability())?.rules;
        let ask = Ask {
            approver,
            capability: call.capability.clone(),
            number: call.number,
            reason: format!("{} needs approval{why}", call.capability()).into(),
            served_by: self.served_otherwise(call)?,
            timeout: frozen.gate_timeout.or(declared.rules.gate_timeout),
        };
        self.write(&Record::Ask(Arc::new(ask))).map(|()| None)
    }

    /// Records how an attempt ended.
    fn conclude(&mut self, call: &Call, effect: Effect, reply: Reply) -> Result<Stop> {
        let result = match reply {
            Reply::Changed(patch) => Ok(patch),
            Reply::Failed(failure) => Err(failure),
            Reply::Unusable(failure) if effect == Effect::Pure => Err(failure),
            Reply::Unusable(failure) | Reply::Crashed(failure) => return self.unknown(call, effect, failure.message()),
            Reply::Unknown(reason) => return self.unknown(call, effect, &reason),
        };
        if let Err(failure) = &result {
            if let Some(wait) = self.execution.wait_to_retry(call.capability(), Some(failure)) {
                return self.retry(Record::Retry { error: failure.clone(), number: call.number, unknown: false }, wait);
            }
            if self.execution.policy(call.capability())?.rules.on_error == OnError::Pause && !failure.opens_gate() {
                let reason = format!("the call failed with {failure}");
                return Ok(Some(self.doubt(call, reason, Some(failure.clone()))));
            }
        }
        self.journal.holds_effect |= effect != Effect::Pure;
        self.answer(call, result, Source::Capability)
    }

    /// Handles an attempt whose outcome is unknown.
    fn unknown(&mut self, call: &Call, effect: Effect, reason: &str) -> Result<Stop> {
        if effect == Effect::Once {
            return Ok(Some(self.doubt(call, reason.into(), None)));
        }
        let Some(wait) = self.execution.wait_to_retry(call.capability(), None) else {
            return Ok(Some(self.pause(reason.into())));
        };
        self.retry(
            Record::Retry { error: Failure::new(OUTCOME_UNKNOWN, reason), number: call.number, unknown: true },
            wait,
        )
    }

    /// Commits `record` and waits. A crash during the wait then leaves no call in doubt, and forgets no attempt.
    fn retry(&mut self, record: Record, wait: Duration) -> Result<Stop> {
        self.write(&record)?;
        self.commit()?;
        self.report(&record);
        Ok(poll(wait, || self.must_pause().then_some(())).map(|()| self.pause("paused before a retry".into())))
    }

    /// Writes and reports the result of `call`.
    fn answer(&mut self, call: &Call, result: Result<Patch, Failure>, source: Source) -> Result<Stop> {
        let (patch, error) = result.map_or_else(|failure| (Patch::default(), Some(failure)), |patch| (patch, None));
        let record = Record::Result { error, number: call.number, patch, source };
        if source == Source::Skipped {
            self.commit_if(self.journal.holds_effect || self.journal.is_due())?;
        }
        self.write(&record)?;
        self.report(&record);
        Ok(None)
    }

    /// The stop that leaves `call` to a person. `error` is the call's failure, if its outcome is known.
    pub(super) fn doubt(&mut self, call: &Call, reason: String, error: Option<Failure>) -> Record {
        let (capability, log) = (call.capability.clone(), self.execution.log_hash());
        Record::Doubt { capability, error, log, number: call.number, reason }
    }
}
