//! Advancing a run: reading its clock, and committing at the right moments. `calling` makes its calls.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::execution::Execution;
use super::journal::Journal;
use super::lock::RunLock;
use super::summarize::summarize_with;
use super::{Clock, Host, Progress, Run, RunEvent, party};
use crate::base::error::{ErrorKind, Result};
use crate::base::id::RunId;
use crate::base::status::StatusKind;
use crate::base::time::Timestamp;
use crate::format::record::{Party, Record};
use crate::machine::Awaiting;

/// The most steps that a driver takes before it checks whether to commit or to pause.
const STRIDE: u64 = 8192;
/// How often a driver asks whether someone waits to cancel its run.
const CANCEL_POLL: Duration = Duration::from_millis(50);

/// The sole right to advance a run, from [`RunBuilder::begin`](super::RunBuilder::begin) or [`Host::claim`].
///
/// A driver can move to another thread. Dropping it leaves the run interrupted, as a crash would.
#[must_use = "a run advances only while it is driven"]
pub struct RunDriver(Task);

enum Task {
    Advance(Box<Driver>),
    /// The run cannot or need not go on, and is only reported.
    Report(Box<Run>),
}

impl RunDriver {
    pub(super) fn advancing(driver: Driver) -> Self {
        Self(Task::Advance(Box::new(driver)))
    }

    pub(super) fn reporting(run: Run) -> Self {
        Self(Task::Report(Box::new(run)))
    }

    /// The run's id.
    pub fn id(&self) -> &RunId {
        match &self.0 {
            Task::Advance(driver) => &driver.execution.frozen.run,
            Task::Report(run) => run.id(),
        }
    }

    /// Whether there is anything to do. If not, [`drive`](Self::drive) reports the run as it stands and calls nothing.
    pub fn will_advance(&self) -> bool {
        matches!(self.0, Task::Advance(_))
    }

    /// Advances the run until it ends, reaches a gate, is paused or is in doubt. A run that fails is still `Ok`.
    ///
    /// # Errors
    /// *I/O*, *busy* or *untrusted* if its records cannot be committed. The run is then as after a crash.
    pub fn drive(self) -> Result<Run> {
        match self.0 {
            Task::Advance(driver) => driver.drive(),
            Task::Report(run) => Ok(*run),
        }
    }
}

impl fmt::Debug for RunDriver {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("RunDriver").field(self.id()).finish()
    }
}

/// A run that this process is advancing.
pub(super) struct Driver {
    pub(super) host: Host,
    pub(super) execution: Execution,
    pub(super) journal: Journal,
    pub(super) clock: Arc<dyn Clock>,
    /// The key and subject under which this driver commits.
    pub(super) party: Party,
    /// Whether the record of an attempt at the next call is already committed, as it is after a settlement by retry.
    /// The driver must then make that call before it pauses.
    pub(super) attempt_is_committed: bool,
    /// Whether a crashed driver may have made pure calls of which there is no record.
    pub(super) after_crash: bool,
    /// Whether the run was unfinished when this archive was copied from another, where it may have gone on.
    pub(super) has_original: bool,
    polled_at: Instant,
}

impl Driver {
    pub(super) fn new(host: &Host, execution: Execution, journal: Journal, clock: Arc<dyn Clock>) -> Result<Self> {
        let (host, party, polled_at) = (host.clone(), party::writer(host.archive())?, Instant::now());
        let has_original = match host.archive().copied_at()? {
            Some(size) => host.archive().segment(&execution.frozen.run, 0)?.is_some_and(|first| first.index < size),
            None => false,
        };
        let (attempt_is_committed, after_crash) = (false, false);
        Ok(Self { host, execution, journal, clock, party, attempt_is_committed, after_crash, has_original, polled_at })
    }

    fn drive(mut self) -> Result<Run> {
        match self.advance() {
            Ok(stop) => self.finish(&stop),
            Err(error) => self.superseded(error),
        }
    }

    /// Advances the run until it must stop. Returns the stop's record, which is not written yet.
    fn advance(&mut self) -> Result<Record> {
        loop {
            self.require_own()?;
            let machine = &mut self.execution.machine;
            let awaiting = machine.advance(machine.steps() + STRIDE)?;
            if let Some(stop) = self.execution.stop(awaiting.clone()) {
                return Ok(self.execution.with_recap_if_due(stop));
            }
            if !self.attempt_is_committed && self.must_pause() {
                return Ok(self.pause("paused".into()));
            }
            match awaiting {
                Awaiting::Call { capability, args } => {
                    if let Some(stop) = self.call(&self.execution.next_call(capability, args))? {
                        return Ok(stop);
                    }
                }
                Awaiting::Clock => {
                    self.commit_if(self.journal.is_due())?;
                    let number = self.execution.readings;
                    let fixed = self.execution.start().clock;
                    let now = fixed.map_or_else(|| self.clock.read(number), |clock| clock.reading(number));
                    self.write(&Record::Clock(now))?;
                }
                _ => {
                    // The machine has logged a long stretch of steps with no call. The next stop hashes all those
                    // entries, which may take long, so an effect's result is committed now and does not wait.
                    self.commit_if(self.journal.holds_effect || self.journal.is_due())?;
                    self.notify(RunEvent::Stepping);
                }
            }
        }
    }

    /// Fails in a forked child. A capability or a watcher may fork and return in both processes, and only the parent may
    /// go on with the run.
    pub(super) fn require_own(&self) -> Result<()> {
        self.host.archive().require_own()
    }

    pub(super) fn pause(&mut self, reason: String) -> Record {
        Record::Pause { log: self.execution.log_hash(), reason, steps: self.execution.machine.steps() }
    }

    /// Whether the host is pausing, or someone waits to cancel the run.
    pub(super) fn must_pause(&mut self) -> bool {
        self.host.is_pausing() || self.is_cancellation_requested()
    }

    fn is_cancellation_requested(&mut self) -> bool {
        if self.polled_at.elapsed() < CANCEL_POLL {
            return false;
        }
        self.polled_at = Instant::now();
        self.execution.workspace.lock.as_ref().is_some_and(RunLock::is_cancellation_requested)
    }

    /// Commits a stop, releases the run's lock, and then tells the watchers. The order matters, because a watcher may
    /// resume the run.
    pub(super) fn finish(mut self, stop: &Record) -> Result<Run> {
        if let Err(error) = self.write(stop).and_then(|()| self.commit()) {
            return self.superseded(error);
        }
        self.execution.workspace = Default::default();
        if let Record::Doubt { capability, number, .. } = stop {
            let run = &self.execution.frozen.run;
            tracing::warn!(%run, ?capability, call = number, "a call is in doubt, and must be settled");
        }
        self.report(stop);
        let (archive, run) = (self.host.archive(), &self.execution.frozen.run);
        match self.journal.last {
            Some(last) if last.leaf.stage != StatusKind::Interrupted => {
                summarize_with(archive, &last, Some(self.execution.frozen.start.clone()))
            }
            _ => {
                // The driver may have paused for a cancellation, which the summary should then show.
                RunLock::await_cancellation(archive, run);
                archive.run(run)
            }
        }
    }

    /// Handles an error from advancing or committing. A conflict means that someone cancelled the run under this
    /// driver. The result is then the cancelled run, and not the error.
    fn superseded(&self, error: crate::Error) -> Result<Run> {
        if error.kind() != ErrorKind::Conflict {
            return Err(error);
        }
        self.record_after_cancellation()?;
        self.host.archive().run(&self.execution.frozen.run).ok().filter(|run| run.status().is_finished()).ok_or(error)
    }

    /// Applies a record, and queues it for the next commit.
    pub(super) fn write(&mut self, record: &Record) -> Result<()> {
        self.execution.apply(record, self.journal.seq())?;
        self.journal.push(record)
    }

    /// Commits the records that wait, as one segment.
    pub(super) fn commit(&mut self) -> Result<()> {
        self.journal.commit(self.execution.start(), self.execution.decided)?;
        if let Some(last) = &self.journal.last {
            self.execution.itinerary.note_segment(&last.leaf, last.hash, last.commit.key);
        }
        Ok(())
    }

    pub(super) fn commit_if(&mut self, is_due: bool) -> Result<()> {
        if is_due { self.commit() } else { Ok(()) }
    }

    /// Tells the watchers about `record`, which was just applied.
    pub(super) fn report(&self, record: &Record) {
        if let Some(event) = self.execution.event(record) {
            self.notify(event);
        }
    }

    pub(super) fn notify(&self, event: RunEvent<'_>) {
        let (run, steps) = (&self.execution.frozen.run, self.execution.machine.steps());
        let (by, signed_by) = (self.party.name(), &*self.party.key_name);
        for watcher in &self.host.watchers {
            watcher(&Progress { run, time: Timestamp::now(), by, signed_by, steps, event });
        }
    }
}
