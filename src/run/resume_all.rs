//! Resuming every run that can go on, as a service does when it starts.

use super::{Host, Run, RunDriver, Runs, Status};
use crate::base::error::Result;
use crate::base::status::StatusKind;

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
        let runs = host.archive().runs().with_status(StatusKind::Approved).with_status(StatusKind::Interrupted);
        let runs = runs.with_status(StatusKind::InDoubt).with_status(StatusKind::Suspended);
        Self { host: host.clone(), runs, was_paused: false }
    }

    /// As [`next`](Iterator::next), but calls `drive` in place of [`RunDriver::drive`]. A host can then show progress
    /// or install signal handlers around each run.
    pub fn next_with(&mut self, drive: impl FnOnce(RunDriver) -> Result<Run>) -> Option<Result<Run>> {
        while !self.was_paused {
            match self.runs.next()? {
                _ if self.host.is_pausing() => self.was_paused = true,
                Ok(run) if run.is_erased() || (run.gate().is_some() && !run.has_expired_gate()) => {}
                Ok(run) if *run.status() != Status::InDoubt => {
                    let resumed = self.host.claim(run.id()).and_then(drive);
                    return Some(
                        resumed.map_err(|error| error.with_context(format_args!("cannot resume {}", run.id()))),
                    );
                }
                in_doubt_or_unreadable => return Some(in_doubt_or_unreadable),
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
