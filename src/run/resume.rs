//! Taking up a run again: after an approval, a pause or a crash, or to settle a call in doubt.

use std::sync::Arc;

use super::call::Workspace;
use super::driver::Driver;
use super::journal::Journal;
use super::lock::RunLock;
use super::recaps::Belief;
use super::summary::DRIVER_DIED;
use super::{Call, Host, Run, RunDriver};
use crate::base::error::{Error, Result};
use crate::base::id::RunId;
use crate::base::status::StatusKind;
use crate::format::leaf::Role;
use crate::format::record::{Effect, Failure, Record, Source, Value};
use crate::machine::SUSPENDED;

/// What a person found out, or decided, about a call in doubt.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Settlement {
    /// It did not happen, or may happen again: make the call again, under the same call id.
    Retry,
    /// It happened, and this is its output, which becomes the run's value. An earlier approval then covers that value.
    Result(Value),
    /// Fail the call with this code.
    Fail(String),
}

impl Host {
    /// Continues an approved or interrupted run until it ends or stops again. No call whose result is recorded is made
    /// again. A run that is over, waits at a gate or is in doubt is reported as it stands.
    ///
    /// # Errors
    /// As [`claim`](Self::claim) and [`RunDriver::drive`].
    pub fn resume(&self, run: &RunId) -> Result<Run> {
        self.claim(run)?.drive()
    }

    /// Settles the call of a run that is in doubt, and continues the run. `call` is that call's
    /// [id](crate::CallInDoubt::id), so a settlement that is delivered twice cannot settle a later call.
    ///
    /// The call that a cancelled run has in doubt can be given a result or failed. That run stays cancelled.
    ///
    /// # Errors
    /// As [`claim_settling`](Self::claim_settling) and [`RunDriver::drive`].
    pub fn settle(&self, run: &RunId, call: &str, settlement: Settlement) -> Result<Run> {
        self.claim_settling(run, call, settlement)?.drive()
    }

    /// Does the first half of [`resume`](Self::resume): makes every check and marks the run as running, but calls
    /// nothing.
    ///
    /// # Errors
    /// *Not found*; *busy* if another driver has the run, or a process of a dead one is still alive; *diverged* if the
    /// locked provider no longer matches; *invalid* if a capability is missing; *corrupt* or *untrusted* if the records,
    /// their signers or the plans do not check.
    pub fn claim(&self, run: &RunId) -> Result<RunDriver> {
        self.take_up(run, None)
    }

    /// Does the first half of [`settle`](Self::settle): makes every check and commits the settlement, but calls nothing.
    ///
    /// # Errors
    /// As [`claim`](Self::claim); *conflict* if `call` is not the call in doubt.
    pub fn claim_settling(&self, run: &RunId, call: &str, settlement: Settlement) -> Result<RunDriver> {
        self.take_up(run, Some((call, settlement)))
    }

    fn take_up(&self, run: &RunId, settlement: Option<(&str, Settlement)>) -> Result<RunDriver> {
        let archive = self.archive();
        archive.require_pinned()?;
        let stands = |stage| match stage {
            StatusKind::Running | StatusKind::Interrupted | StatusKind::Approved => false,
            StatusKind::InDoubt => settlement.is_none(),
            _ => true,
        };
        let (mut last, mut lock) = (archive.newest_segment(run)?, None);
        if let (StatusKind::Cancelled, Some((call, settlement))) = (last.leaf.stage, &settlement) {
            return archive.settle_cancelled(run, call, settlement.clone()).map(RunDriver::reporting);
        }
        if !stands(last.leaf.stage) {
            archive.require_role(Role::Write)?;
            lock = Some(RunLock::acquire(archive, run)?);
            last = archive.newest_segment(run)?;
        }
        let stage = last.leaf.stage;
        if stands(stage) {
            let run = archive.summarize(&last)?;
            return if settlement.is_some() {
                Err(not_in_doubt(run.id(), run.status().as_str()))
            } else {
                Ok(RunDriver::reporting(run))
            };
        }

        let workspace = Arc::new(Workspace { lock, ..Workspace::default() });
        let execution = archive.restore(&last, Belief::Own(archive.signer().public_key()), Some(workspace))?;
        // An approval starts timeouts afresh. Otherwise the time that they have already counted stays counted.
        let clock = self.start_clock((stage != StatusKind::Approved).then_some(execution.latest_time));
        let mut driver = Driver::new(self, execution, Journal::new(archive, run, Some(last)), clock)?;
        let mut doubted = None;
        if let Some(call) = driver.execution.open_call() {
            doubted = (driver.effect_of(call.capability())? == Effect::Once).then(|| call.clone());
        }
        let settling = match (doubted, settlement) {
            (Some(call), None) => {
                let reason = match driver.execution.workspace.lock.as_ref().and_then(RunLock::orphan) {
                    Some(group) => format!("{DRIVER_DIED}, which went on as process group {group}"),
                    None if stage == StatusKind::Running => DRIVER_DIED.into(),
                    None => "its effect is now `once`".into(),
                };
                let doubt = driver.doubt(&call, reason);
                return driver.finish(&doubt).map(RunDriver::reporting);
            }
            (None, Some(_)) => {
                return Err(not_in_doubt(run, if stage == StatusKind::Approved { "approved" } else { "interrupted" }));
            }
            (Some(call), Some((id, settlement))) => require_call(&call, id).map(|()| Some((call, settlement)))?,
            (None, None) => None,
        };

        let start = driver.execution.start();
        start.capabilities.iter().try_for_each(|policy| self.toolbox().capability(&policy.name).map(drop))?;
        self.toolbox().require_provider(&start.environment.provider)?;
        driver.execution.workspace.lock.iter().try_for_each(|lock| lock.require_no_orphan(run))?;

        let next = driver.execution.readings;
        let record = match (stage, start.clock) {
            (StatusKind::Approved, Some(clock)) => Record::Resume { origin: clock.reading(next) },
            (StatusKind::Approved, None) => Record::Resume { origin: driver.clock.origin(next) },
            _ => Record::Recover {},
        };
        driver.after_crash = stage == StatusKind::Running;
        driver.write(&record)?;
        let settled = settling.map(|(call, settlement)| driver.settle(&call, settlement)).transpose()?;
        driver.commit_if(true)?;
        driver.report(&record);
        settled.flatten().iter().for_each(|result| driver.report(result));
        Ok(RunDriver::advancing(driver))
    }
}

impl Driver {
    /// Records a settlement, and gives the result that it supplies.
    fn settle(&mut self, call: &Call, settlement: Settlement) -> Result<Option<Record>> {
        self.after_crash = false;
        if let Some(result) = settlement.result(call)? {
            return self.write(&result).map(|()| Some(result));
        }
        if let Some(refusal) = self.refusal(call)? {
            return Err(Error::invalid(refusal.message()).with_code(refusal.code().to_owned()));
        }
        // The attempt is committed with the recovery, so a crash from here on leaves the run in doubt again.
        let (capability, number) = (call.capability.clone(), call.number);
        self.announced = true;
        self.write(&Record::Call { capability, effect: Effect::Once, number }).map(|()| None)
    }
}

impl Settlement {
    /// The record of the result that this gives `call`. A retry gives none.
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
                let message = format!("the call to {} was in doubt and was settled as failed", call.capability());
                (Default::default(), Some(Failure::new(&code, &message)))
            }
        };
        Ok(Some(Record::Result { error, number: call.number, patch, source: Source::Person }))
    }
}

pub(super) fn not_in_doubt(run: &RunId, status: &str) -> Error {
    Error::conflict(format!("run {run} has no call in doubt: it is {status}"))
        .with_help("only a call whose outcome is unknown can be retried, given a result or failed")
}

/// Refuses a settlement whose call id is not that of `doubted`.
pub(super) fn require_call(doubted: &Call, settled_id: &str) -> Result<()> {
    let (run, capability, id) = (doubted.run(), doubted.capability(), doubted.id());
    if id == settled_id {
        return Ok(());
    }
    let message = format!("the settlement is not for the call that run {run} has in doubt");
    Err(Error::conflict(format!("{message}, which is to {capability:.200} and has the id {id}"))
        .with_help("find out what became of that call, and settle it under its own id"))
}
