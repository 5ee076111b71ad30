//! Taking up a run again: after an approval, a pause or a crash, or to settle a call in doubt.

use std::sync::Arc;

use super::admission::Admission;
use super::call::Workspace;
use super::driver::Driver;
use super::journal::Journal;
use super::lock::RunLock;
use super::recaps::Belief;
use super::restore::restore;
use super::summarize::summarize;
use super::summary::DRIVER_DIED;
use super::{Call, Host, RunDriver, cancel, expiry, proxied};
use crate::base::error::{Error, Result};
use crate::base::id::RunId;
use crate::base::limits;
use crate::base::status::StatusKind;
use crate::base::time::Timestamp;
use crate::format::leaf::Role;
use crate::format::record::{Effect, Failure, Record, SUSPENDED, Source, Value};

/// What a person found out, or decided, about a call in doubt.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Settlement {
    /// The call did not happen, or may safely happen again. Make the call again, under the same call id.
    Retry,
    /// The call happened, and this is its output. The output becomes the run's value. No approver has seen that value,
    /// so the next call that needs approval gets a gate of its own.
    Result(Value),
    /// Fail the call with this code.
    Fail(String),
}

/// A settlement, and the id of the call that it is meant for.
pub(crate) struct Settling<'a> {
    pub(crate) call_id: &'a str,
    pub(crate) settlement: Settlement,
    /// The person's reason. An empty one is not recorded.
    pub(crate) reason: String,
    /// The run's [`updated_at`](crate::Run::updated_at) that the person saw, if the settlement is only for that state.
    pub(crate) updated_at: Option<Timestamp>,
}

/// Becomes the driver of an existing run, settles its call in doubt if asked to, and commits both. Nothing is called.
pub(crate) fn claim(host: &Host, run: &RunId, settling: Option<Settling<'_>>) -> Result<RunDriver> {
    host.archive().require_pinned()?;
    match proxied::is_proxied(host.archive(), run)? {
        true => proxied::claim_from_outside(host, run, settling),
        false => claim_any(host, run, settling),
    }
}

/// As [`claim`], also for a run that belongs to a proxy.
pub(super) fn claim_any(host: &Host, run: &RunId, settling: Option<Settling<'_>>) -> Result<RunDriver> {
    let archive = host.archive();
    archive.require_pinned()?;
    let is_settling = settling.is_some();
    let can_go_on = |stage| match stage {
        StatusKind::Running | StatusKind::Interrupted | StatusKind::Approved => true,
        StatusKind::InDoubt => is_settling,
        _ => false,
    };
    let (mut last, mut lock) = (expiry::cancel_if_expired(archive, archive.newest_segment(run)?)?, None);
    if last.leaf.stage == StatusKind::Cancelled
        && let Some(settling) = settling
    {
        return cancel::settle_cancelled(archive, run, settling).map(RunDriver::reporting);
    }
    if can_go_on(last.leaf.stage) {
        archive.require_role(Role::Write)?;
        lock = Some(RunLock::acquire(archive, run)?);
        // Another driver may have advanced the run while this one waited for the lock.
        last = archive.newest_segment(run)?;
    }
    let (stage, updated_at) = (last.leaf.stage, last.commit.time);
    if !can_go_on(stage) {
        let run = summarize(archive, &last)?;
        return if is_settling {
            Err(not_in_doubt(run.id(), run.status().kind()))
        } else {
            Ok(RunDriver::reporting(run))
        };
    }

    debug_assert!(lock.is_some(), "a driver holds its run's lock");
    let workspace = Arc::new(Workspace { lock, ..Workspace::default() });
    let execution = restore(archive, &last, Belief::Own(archive.signer().public_key()), Some(workspace))?;
    // An approval starts timeouts afresh. Otherwise the clock must not go back behind the run's latest reading.
    let clock = host.start_clock((stage != StatusKind::Approved).then_some(execution.latest_time));
    let driver = Driver::new(host, execution, Journal::new(archive, run, Some(last)), clock)?;
    match (driver.call_in_doubt()?, settling) {
        (None, None) => driver.take_up(stage, None),
        (Some(call), Some(settling)) => {
            settling.check(&call, updated_at)?;
            driver.take_up(stage, Some((call, settling)))
        }
        (Some(call), None) => driver.stop_in_doubt(stage, &call),
        (None, Some(_)) if stage == StatusKind::Approved => Err(not_in_doubt(run, stage)),
        (None, Some(_)) => Err(not_in_doubt(run, StatusKind::Interrupted)),
    }
}

impl Driver {
    /// The call that an earlier driver left without a result, if that call must not happen twice.
    fn call_in_doubt(&self) -> Result<Option<Call>> {
        match self.execution.open_call() {
            Some(call) if self.effect_of(call.capability())? == Effect::Once => Ok(Some(call.clone())),
            _ => Ok(None),
        }
    }

    /// Records that `call` is in doubt, and lets go of the run. `stage` is the stage in which the run was found.
    fn stop_in_doubt(mut self, stage: StatusKind, call: &Call) -> Result<RunDriver> {
        let reason = match self.execution.workspace.lock.as_ref().and_then(RunLock::orphan) {
            Some(group) => format!("{DRIVER_DIED}, which went on as process group {group}"),
            None if stage == StatusKind::Running => DRIVER_DIED.into(),
            None => "its effect is now `once`".into(),
        };
        let doubt = self.doubt(call, reason, None);
        self.finish(&doubt).map(RunDriver::reporting)
    }

    /// Checks that this host can continue the run, and commits the record that marks the run as running again. `stage`
    /// is the stage in which the run was found. A settlement goes into the same commit.
    fn take_up(mut self, stage: StatusKind, settling: Option<(Call, Settling<'_>)>) -> Result<RunDriver> {
        let (start, toolbox) = (self.execution.start(), self.host.toolbox());
        for policy in &start.capabilities {
            toolbox.capability(&policy.name)?;
        }
        toolbox.require_provider(&start.environment.provider)?;
        if let Some(lock) = &self.execution.workspace.lock {
            lock.require_no_orphan(&self.execution.frozen.run)?;
        }

        let next = self.execution.readings;
        let record = match (stage, start.clock) {
            (StatusKind::Approved, Some(clock)) => Record::Resume { origin: clock.reading(next) },
            (StatusKind::Approved, None) => Record::Resume { origin: self.clock.origin(next) },
            _ => Record::Recover {},
        };
        // A driver that lets go commits a stop. The run's lock was free, so this stage means that the driver died.
        let driver_died = stage == StatusKind::Running;
        self.after_crash = driver_died;
        self.write(&record)?;
        let explanation = settling.as_ref().and_then(|(_, settling)| settling.explanation());
        explanation.iter().try_for_each(|explanation| self.write(explanation))?;
        let settled_result = match settling {
            Some((call, settling)) => self.settle(&call, settling.settlement)?,
            None => None,
        };
        self.commit()?;
        if driver_died {
            tracing::warn!(run = %self.execution.frozen.run, "recovered a run whose driver had died");
        }
        for record in [Some(record), explanation, settled_result].iter().flatten() {
            self.report(record);
        }
        Ok(RunDriver::advancing(self))
    }

    /// Records a settlement. Returns the record of the result that the settlement supplies. A retry supplies none.
    fn settle(&mut self, call: &Call, settlement: Settlement) -> Result<Option<Record>> {
        self.after_crash = false;
        if let Some(result) = settlement.result(call)? {
            self.execution.note_person(self.party.clone());
            return self.write(&result).map(|()| Some(result));
        }
        if let Admission::Refuse(refusal) = self.admit(call)? {
            return Err(Error::invalid(refusal.message()).with_code(refusal.code().to_owned()));
        }
        // The attempt is committed with the recovery, so a crash from here on leaves the run in doubt again.
        self.attempt_is_committed = true;
        let effect = if self.execution.has_failed { self.declared_effect(call.capability())? } else { Effect::Once };
        self.write_attempt(call, effect).map(|()| None)
    }
}

impl Settlement {
    /// The record of the result that this settlement gives `call`. A retry gives no result.
    pub(super) fn result(self, call: &Call) -> Result<Option<Record>> {
        let (patch, error) = match self {
            Self::Retry => return Ok(None),
            Self::Result(output) => {
                (call.change_to(&output).map_err(|failure| Error::invalid(failure.message()))?, None)
            }
            Self::Fail(code) if code.trim().is_empty() || code == SUSPENDED => {
                return Err(Error::invalid(format!("`{code}` cannot be the code of a failure")));
            }
            Self::Fail(code) => {
                let message = format!("the call to {} was settled as failed", call.capability());
                (Default::default(), Some(Failure::new(&code, &message)))
            }
        };
        Ok(Some(Record::Result { error, number: call.number, patch, source: Source::Person }))
    }
}

pub(super) fn not_in_doubt(run: &RunId, status: StatusKind) -> Error {
    Error::conflict(format!("run {run} has no call in doubt: it is {status}"))
        .with_help("only a call whose outcome is unknown can be retried, given a result or failed")
}

impl Settling<'_> {
    /// The record of the person's reason, if there is one.
    pub(super) fn explanation(&self) -> Option<Record> {
        (!self.reason.is_empty()).then(|| Record::Settle { reason: self.reason.clone() })
    }

    /// Refuses a settlement that is not meant for `doubted`, in a run that was last updated at `updated_at`.
    pub(super) fn check(&self, doubted: &Call, updated_at: Timestamp) -> Result<()> {
        limits::check("the reason", self.reason.len(), limits::NOTE_BYTES)?;
        let (run, capability, id) = (doubted.run(), doubted.capability(), doubted.id());
        if id == self.call_id && self.updated_at.is_some_and(|seen| seen != updated_at) {
            return Err(Error::conflict(format!("run {run} was taken up meanwhile, and its call is in doubt anew"))
                .with_help("find out what became of the latest attempt, and settle it again"));
        }
        if id == self.call_id {
            return Ok(());
        }
        let message = format!("the settlement is not for the call that run {run} has in doubt");
        Err(Error::conflict(format!("{message}, which is to {capability:.200} and has the id {id}"))
            .with_help("find out what became of that call, and settle it under its own id"))
    }
}
