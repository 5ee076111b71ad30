//! Telling whether a run's driver, or a process that it started, is alive.
//!
//! A driver holds a lock on the archive's file, and notes there the process groups that it has at work. Both only prevent
//! wasted or overlapping work. The guarantee that no call is made twice comes from the archive: each new segment names the
//! segment that it expects to follow.

use std::time::{Duration, Instant};

use super::liveness::{Group, boot_id};
use super::wait::{poll, wait_until};
use crate::archive::{Archive, Reader, RunClaim, RunLocks};
use crate::base::error::{Error, Result};
use crate::base::id::RunId;
use crate::base::status::StatusKind;
use crate::base::sync::Mutex;

/// How long to try for a lock whose holder may be just letting go.
const BRIEF: Duration = Duration::from_millis(250);
/// How long to wait for a holder that is about to move on: a driver that has committed its stop or is about to commit
/// its start, or a cancellation that is under way.
const LONG: Duration = Duration::from_secs(10);

/// The lock of a run's one driver, which the operating system releases if the process dies.
pub(super) struct RunLock {
    locks: RunLocks,
    archive: Archive,
    run: RunId,
    /// The process groups that the run's capabilities are using, as the archive's note lists them.
    groups: Mutex<Vec<Group>>,
}

impl RunLock {
    /// Becomes the run's one driver. *Busy* if it has another.
    pub(super) fn acquire(archive: &Archive, run: &RunId) -> Result<Self> {
        let began = Instant::now();
        let locks = loop {
            if let Some(locks) = take(archive, run, RunClaim::Driving)? {
                break locks;
            }
            let is_running = archive.last_segment(run)?.is_some_and(|last| last.leaf.stage == StatusKind::Running);
            if is_running || began.elapsed() >= LONG {
                return Err(Error::busy(format!("run {run} is being driven by another process or thread")));
            }
        };
        let note = archive.processes_of(run)?.unwrap_or_default();
        // Process numbers from before a reboot mean nothing.
        let note = String::from_utf8_lossy(&note);
        let groups = note.strip_prefix(boot_id()).unwrap_or("").split(' ').filter_map(Group::parse).collect();
        Ok(Self { locks, archive: archive.clone(), run: run.clone(), groups: Mutex::new(groups) })
    }

    /// Whether the run has a driver. An error means that this process cannot tell.
    pub(super) fn is_held(reader: &Reader, run: &RunId) -> Result<bool> {
        reader.run_locks_to_test(run)?.is_claimed(RunClaim::Driving)
    }

    /// Asks the run's driver to pause, and waits up to `grace` for the driver to let go. The request stands for as long
    /// as the result is kept. `None` means that someone else is making the same request.
    pub(super) fn request_cancellation(archive: &Archive, run: &RunId, grace: Duration) -> Result<Option<RunLocks>> {
        let request = take(archive, run, RunClaim::Cancelling)?;
        wait_until(grace, || Self::is_held(archive, run).is_ok_and(|held| !held));
        Ok(request)
    }

    pub(super) fn is_cancellation_requested(&self) -> bool {
        // Missing a request does no harm, because the cancellation still makes the driver's next commit conflict.
        self.locks.is_claimed(RunClaim::Cancelling).unwrap_or(false)
    }

    /// Waits for a cancellation that is under way to finish.
    pub(super) fn await_cancellation(reader: &Reader, run: &RunId) {
        if let Ok(locks) = reader.run_locks_to_test(run) {
            wait_until(LONG, || !locks.is_claimed(RunClaim::Cancelling).unwrap_or(false));
        }
    }

    /// Adds a capability's process group to the archive's note, or removes the group.
    pub(super) fn note_group(&self, id: u32, at_work: bool) -> Result<()> {
        let mut groups = self.groups.lock();
        let known = groups.iter().position(|group| group.id == id).map(|at| groups.remove(at));
        if at_work {
            groups.push(known.unwrap_or_else(|| Group::of_leader(id)));
        }
        let note = groups.iter().fold(boot_id().to_owned(), |note, group| format!("{note} {group}"));
        self.archive.note_processes(&self.run, if groups.is_empty() { &[] } else { note.as_bytes() })
    }

    /// *Busy* if a dead driver left a process behind, because that process's call may yet take effect.
    pub(super) fn require_no_orphan(&self, run: &RunId) -> Result<()> {
        self.orphan().map_or(Ok(()), |group| {
            Err(Error::busy(format!(
                "a capability of run {run} outlived its driver and still runs, as process group {group}"
            ))
            .with_code("CAPABILITY_STILL_RUNNING")
            .with_help(format!("its call may yet take effect: wait for it, or stop it with `kill -- -{group}`")))
        })
    }

    /// A process group that a dead driver left behind. The group first gets a second to die, as it usually does with
    /// its driver.
    pub(super) fn orphan(&self) -> Option<u32> {
        wait_until(Duration::from_secs(1), || self.living_group().is_none());
        self.living_group()
    }

    fn living_group(&self) -> Option<u32> {
        let mut groups = self.groups.lock();
        groups.retain(|group| group.is_alive());
        groups.first().map(|group| group.id)
    }
}

/// Makes a claim on the run. `None` if someone else keeps that claim for longer than a moment.
fn take(archive: &Archive, run: &RunId, claim: RunClaim) -> Result<Option<RunLocks>> {
    let attempt = || {
        let locks = archive.run_locks_to_take(run)?;
        // A lock on a file that has just been replaced would tell nobody anything.
        Ok((locks.try_claim(claim)? && archive.still_has(&locks)?).then_some(locks))
    };
    poll(BRIEF, || attempt().transpose()).transpose()
}
