//! Ending a run for good, whether or not a driver has it.

use std::time::{Duration, Instant};

use super::Run;
use super::lock::RunLock;
use crate::archive::Archive;
use crate::error::{Error, ErrorKind, Result};
use crate::id::RunId;
use crate::leaf::Role;
use crate::limits;
use crate::record::Record;
use crate::status::StatusKind;

/// How long a driver gets to finish its call and record the result.
const GRACE: Duration = Duration::from_secs(1);
/// How long to compete with a driver that keeps committing.
const PATIENCE: Duration = Duration::from_secs(30);

impl Archive {
    /// Ends an unfinished run for good. Cancelling it again changes nothing.
    ///
    /// A driver that has the run starts no further call that is not pure. A call that it is in the middle of is not
    /// stopped; unless it returns within a second, its result goes unrecorded, and a `once` call stays
    /// [in doubt](Run::call_in_doubt).
    ///
    /// # Errors
    /// *Not found*; *conflict* if the run ended otherwise; *untrusted* unless the key has the `write` role.
    pub fn cancel(&self, run: &RunId, reason: impl Into<String>) -> Result<Run> {
        let reason = reason.into();
        limits::check("the reason", reason.len(), limits::NOTE_BYTES)?;
        self.require_pinned()?;
        self.require_role(Role::Write)?;
        let _wish = match self.newest_segment(run)?.leaf.stage {
            StatusKind::Running => Some(RunLock::wish_cancelled(self, run, GRACE)?),
            _ => None,
        };
        let began = Instant::now();
        loop {
            let last = self.newest_segment(run)?;
            let stands = self.summarize(&last, false)?;
            match last.leaf.stage {
                StatusKind::Cancelled => return Ok(stands),
                _ if stands.status().is_finished() => {
                    return Err(Error::conflict(format!("run {run} is already over ({})", stands.status())));
                }
                _ => {}
            }
            let decided = if last.leaf.decider.is_some() { Some(last.leaf.seq) } else { self.last_record(&last)?.1 };
            match self.append_after(&last, &Record::Cancel { log: stands.log_hash(), reason: reason.clone() }, decided)
            {
                Err(error) if error.kind() != ErrorKind::Conflict => return Err(error),
                Err(_) if began.elapsed() < PATIENCE => {}
                Err(_) => return Err(Error::busy(format!("the driver of run {run} does not let go of it"))),
                done => return done,
            }
        }
    }
}
