//! Resuming every run that can go on, as a service does when it starts.

use super::{Host, Run, RunDriver, Runs, Status};
use crate::base::error::Result;
use crate::base::status::StatusKind;

/// What a run needs in order to go on. [`ResumeAll`] and the server both choose their runs by this.
#[derive(Clone, Copy)]
pub(crate) enum Need {
    /// No host takes the run any further.
    Nothing,
    /// The run has a living driver.
    Time,
    /// Its gate is open.
    Decision,
    /// Its gate has expired, and its cancellation is still to be recorded.
    Expiry,
    /// A call is in doubt.
    Settlement,
    /// It is approved or interrupted.
    Driver,
}

impl Need {
    /// The statuses of an unfinished run that has no driver.
    pub(crate) const STATUSES: [StatusKind; 4] =
        [StatusKind::Approved, StatusKind::Interrupted, StatusKind::InDoubt, StatusKind::Suspended];

    pub(crate) fn of(run: &Run) -> Self {
        match run.status() {
            _ if run.is_erased() => Self::Nothing,
            Status::Running => Self::Time,
            Status::Suspended(_) if run.has_expired_gate() => Self::Expiry,
            Status::Suspended(_) => Self::Decision,
            Status::InDoubt => Self::Settlement,
            // Only the proxy can make the call, when its agent asks.
            Status::Approved | Status::Interrupted if run.is_proxied() => Self::Nothing,
            Status::Approved | Status::Interrupted => Self::Driver,
            Status::Succeeded | Status::Failed | Status::Rejected | Status::Cancelled => Self::Nothing,
        }
    }
}

/// Resumes runs one at a time, in the order of their ids. [`Host::resume_all`] makes one.
///
/// Each item is a run as it stands after being resumed, or an error about one run. The other runs still follow an
/// error. A *busy* error means that another driver has the run, or that a process of a dead driver is still alive.
#[derive(Debug)]
#[must_use = "no run is resumed until the iterator is advanced"]
pub struct ResumeAll {
    host: Host,
    runs: Runs,
    was_paused: bool,
}

impl ResumeAll {
    pub(super) fn new(host: &Host) -> Self {
        let runs = Need::STATUSES.into_iter().fold(host.archive().runs(), Runs::with_status);
        Self { host: host.clone(), runs, was_paused: false }
    }

    /// As [`next`](Iterator::next), but calls `drive` in place of [`RunDriver::drive`]. A host can then show progress
    /// or install signal handlers around each run.
    pub fn next_with(&mut self, drive: impl FnOnce(RunDriver) -> Result<Run>) -> Option<Result<Run>> {
        while !self.was_paused {
            match self.runs.next()? {
                _ if self.host.is_pausing() => self.was_paused = true,
                Ok(run) => match Need::of(&run) {
                    Need::Nothing | Need::Time | Need::Decision => {}
                    Need::Settlement => return Some(Ok(run)),
                    Need::Driver | Need::Expiry => {
                        let resumed = self.host.claim(run.id()).and_then(drive);
                        return Some(
                            resumed.map_err(|error| error.with_context(format_args!("cannot resume {}", run.id()))),
                        );
                    }
                },
                unreadable => return Some(unreadable),
            }
        }
        None
    }

    /// Whether a [`Pause`](crate::Pause) ended the iteration before it had reached every run.
    pub fn was_paused(&self) -> bool {
        self.was_paused
    }
}

impl Iterator for ResumeAll {
    type Item = Result<Run>;

    fn next(&mut self) -> Option<Self::Item> {
        self.next_with(RunDriver::drive)
    }
}
