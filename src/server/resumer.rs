//! Continuing runs and expiring gates with no request, under `[server] resume = true`.
//!
//! The resumer lists the unfinished runs once. From then on it reads only the ledger's new leaves, which name the runs
//! that any process has changed. It looks at a run again when a leaf names the run, or when the [`Agenda`] says so.
//! What a run needs is decided by [`Need`], as it is for [`Host::resume_all`].

use std::collections::{HashMap, HashSet, VecDeque};
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use super::agenda::{Agenda, Backoff};
use crate::base::error::{Error, Result};
use crate::base::id::RunId;
use crate::base::status::StatusKind;
use crate::base::time::Timestamp;
use crate::format::leaf::Role;
use crate::format::record::Millis;
use crate::run::{Host, Need, Run, Status, expire_gate};
use crate::worldspace::{STACK_BYTES, Worldspace};

/// How often the ledger's size is read.
const TICK: Duration = Duration::from_millis(100);
/// How often a run with a driver elsewhere is looked at. That driver's death adds no leaf.
const DRIVER_POLL: Duration = Duration::from_secs(1);
/// How many run ids, or leaves, one transaction reads.
const PAGE: u16 = 1024;
/// Past this many new leaves, as after an import, the unfinished runs are listed again instead.
const MOST_NEW_LEAVES: u64 = 100_000;

/// How far a run has come: its decisions, and the entries of its log at its last stop.
type Headway = (usize, Option<u64>);

/// The attempts at a run since it last got further.
#[derive(Default)]
struct Attempts {
    headway: Headway,
    backoff: Backoff,
}

/// A run that was given a seat, and how it stopped.
type Stopped = (RunId, Result<Run>);

pub(super) struct Resumer {
    space: Arc<Worldspace>,
    /// The size of the ledger up to which `agenda` accounts for the leaves. With `None`, the runs must be listed.
    seen: Option<u64>,
    /// The failed attempts to read the ledger.
    reading: Backoff,
    agenda: Agenda,
    attempts: HashMap<RunId, Attempts>,
    /// The runs that wait for a seat, oldest first.
    queue: VecDeque<RunId>,
    /// The runs that are in `queue`, or have a seat. Each returns to the agenda when it stops.
    taken_up: HashSet<RunId>,
    report_stop: Sender<Stopped>,
    stops: Receiver<Stopped>,
}

impl Resumer {
    /// Refuses a key that could neither continue nor cancel a run.
    pub(super) fn new(space: &Arc<Worldspace>) -> Result<Self> {
        space.host().archive().require_role(Role::Write).map_err(|error| {
            error
                .with_context("`resume = true` needs a server that can write")
                .with_help("serve the writer's archive with a key that has the role `write`, or turn `resume` off")
        })?;
        let (report_stop, stops) = mpsc::channel();
        let (seen, reading, agenda, attempts, queue, taken_up) = Default::default();
        Ok(Self { space: space.clone(), seen, reading, agenda, attempts, queue, taken_up, report_stop, stops })
    }

    /// Works on a thread of its own, until the host's runs are paused.
    pub(super) fn spawn(mut self) -> std::io::Result<JoinHandle<()>> {
        std::thread::Builder::new().name("romdb-resume".into()).stack_size(STACK_BYTES).spawn(move || {
            while !self.host().is_pausing() {
                let rest = self.work();
                let first = self.stops.recv_timeout(rest).ok();
                for (run, stopped) in first.into_iter().chain(self.stops.try_iter()).collect::<Vec<_>>() {
                    self.note_stop(run, stopped);
                }
            }
        })
    }

    fn host(&self) -> &Host {
        self.space.host()
    }

    /// Does what is due, and gives the time to rest. A backlog is worked off a tick at a time, so that a new approval
    /// does not wait behind it.
    fn work(&mut self) -> Duration {
        self.follow_ledger();
        let began = Instant::now();
        let rest = loop {
            if began.elapsed() >= TICK {
                break Duration::ZERO;
            }
            let Some(run) = self.agenda.take_due(Timestamp::now()) else { break TICK };
            if let Err(error) = self.attend(&run) {
                self.note_failure(run, &error);
            }
        };
        self.fill_seats();
        rest
    }

    fn follow_ledger(&mut self) {
        if self.reading.waits_until(Timestamp::now()).is_some() {
            return;
        }
        match self.catch_up() {
            Ok(size) => (self.seen, self.reading) = (Some(size), Backoff::default()),
            Err(error) => {
                self.reading.note_attempt(Timestamp::now());
                if self.reading.is_news(error.message()) {
                    tracing::error!(?error, "cannot look for runs to resume, and will try again");
                }
            }
        }
    }

    /// Puts the runs that may have changed on the agenda, and gives the ledger's size. After an error the runs are
    /// listed again, so that one damaged leaf does not hide all later ones.
    fn catch_up(&mut self) -> Result<u64> {
        let (seen, size) = (self.seen.take(), self.host().archive().checkpoint()?.size());
        match seen.filter(|seen| size.checked_sub(*seen).is_some_and(|new| new <= MOST_NEW_LEAVES)) {
            Some(seen) => {
                for first in (seen..size).step_by(PAGE.into()) {
                    self.note_leaves(first..size.min(first.saturating_add(PAGE.into())))?;
                }
            }
            None => self.list_runs()?,
        }
        Ok(size)
    }

    fn list_runs(&mut self) -> Result<()> {
        let (now, mut after) = (Timestamp::now(), None);
        loop {
            let runs = self.host().archive().run_ids(&Need::STATUSES, after.as_ref(), PAGE.into())?;
            let Some(last) = runs.last().cloned() else { return Ok(()) };
            after = Some(last);
            for run in runs {
                self.agenda.add(run, now);
            }
        }
    }

    fn note_leaves(&mut self, indexes: Range<u64>) -> Result<()> {
        for (run, stage) in self.host().archive().stages_among(indexes)? {
            match stage {
                StatusKind::Running => self.agenda.add(run, next_driver_poll()),
                _ if stage.is_finished() => self.forget(&run),
                // A run that has just changed goes before any backlog.
                _ => self.agenda.add(run, Timestamp::UNIX_EPOCH),
            }
        }
        Ok(())
    }

    fn forget(&mut self, run: &RunId) {
        self.agenda.remove(run);
        self.attempts.remove(run);
    }

    /// Looks at a run that is due, and does or schedules what it needs.
    fn attend(&mut self, id: &RunId) -> Result<()> {
        if self.taken_up.contains(id) {
            return Ok(());
        }
        let run = match self.host().archive().run(id) {
            Err(_) if self.host().archive().is_run_erased(id)? => {
                self.forget(id);
                return Ok(());
            }
            run => run?,
        };
        match Need::of(&run) {
            Need::Nothing | Need::Settlement => self.forget(id),
            Need::Decision => {
                self.forget(id);
                if let Some(deadline) = run.gate_expires_at() {
                    self.agenda.add(id.clone(), deadline);
                }
            }
            Need::Time => self.agenda.add(id.clone(), next_driver_poll()),
            // Cancelling takes no seat, so gates expire even while slow runs have all the seats.
            Need::Expiry => {
                if expire_gate(self.host().archive(), id)? == StatusKind::Cancelled {
                    tracing::info!(run = %id, "cancelled a run whose gate had expired");
                } else {
                    self.agenda.add(id.clone(), next_driver_poll());
                }
            }
            Need::Driver => self.enqueue(&run),
        }
        Ok(())
    }

    /// Lets `run` wait for a seat, unless an earlier attempt is too recent and the run has got no further since.
    fn enqueue(&mut self, run: &Run) {
        let (id, headway) = (run.id().clone(), (run.decisions().len(), run.log_hash().map(|log| log.count())));
        let attempts = self.attempts.entry(id.clone()).or_default();
        if headway > attempts.headway {
            *attempts = Attempts { headway, backoff: Backoff::default() };
        }
        if let Some(time) = attempts.backoff.waits_until(Timestamp::now()) {
            self.agenda.add(id, time);
        } else {
            self.taken_up.insert(id.clone());
            self.queue.push_back(id);
        }
    }

    fn fill_seats(&mut self) {
        while !self.queue.is_empty()
            && let Ok(seat) = self.space.drivers.seat()
            && let Some(run) = self.queue.pop_front()
        {
            let (host, id, report) = (self.host().clone(), run.clone(), self.report_stop.clone());
            // Claiming a run re-executes it and may wait for its lock, so that too is left to the seat's thread.
            let resume = move || {
                let stopped = catch_unwind(AssertUnwindSafe(|| host.resume(&id)));
                (id, stopped.unwrap_or_else(|_| Err(Error::internal("driving a run panicked"))))
            };
            if let Err(error) = seat.spawn(resume, report) {
                self.note_stop(run, Err(error));
            }
        }
    }

    fn note_stop(&mut self, run: RunId, stopped: Result<Run>) {
        self.taken_up.remove(&run);
        let stopped = match stopped {
            Ok(stopped) => stopped,
            Err(error) => return self.note_failure(run, &error),
        };
        let (status, backoff) = (stopped.status(), &mut self.attempts.entry(run.clone()).or_default().backoff);
        backoff.note_attempt(Timestamp::now());
        if backoff.is_news(status.as_str()) || *status != Status::Interrupted {
            tracing::info!(%run, %status, "a resumed run stopped");
        }
        self.agenda.add(run, Timestamp::UNIX_EPOCH);
    }

    fn note_failure(&mut self, run: RunId, error: &Error) {
        let backoff = &mut self.attempts.entry(run.clone()).or_default().backoff;
        let again = backoff.note_attempt(Timestamp::now());
        if backoff.is_news(error.message()) {
            tracing::warn!(%run, ?error, "cannot resume a run, and will try again at growing intervals");
        }
        self.agenda.add(run, again);
    }
}

fn next_driver_poll() -> Timestamp {
    Millis::from(DRIVER_POLL).after(Timestamp::now())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Approval, Archive, Call, CallError, Capability, Effect, Key};

    /// A resumer whose host has one run of a plan that calls `capability`.
    fn with_run(folder: &tempfile::TempDir, capability: Capability) -> (Resumer, Run) {
        let archive = Archive::create(folder.path().join("a.romdb"), Key::generate().unwrap()).unwrap();
        let host = Host::new(&archive).register("Pay", capability);
        let json = r#"{"type": "Pipeline", "steps": [{"type": "CallCapability", "name": "Pay"}]}"#;
        let plan = host.save_plan(&"dsl://team/pay".parse().unwrap(), json).unwrap();
        let run = host.run(plan.id()).start().unwrap();
        (Resumer::new(&Worldspace::new(&host, 1, 1).unwrap()).unwrap(), run)
    }

    /// Works until nothing is due.
    fn work_off(resumer: &mut Resumer) {
        while resumer.work().is_zero() {}
    }

    #[test]
    fn a_waiting_run_is_not_looked_at_again_before_its_deadline() {
        let folder = tempfile::tempdir().unwrap();
        let pay = Capability::new(|call: &Call| Ok(call.input().clone())).approval(Approval::Each);
        let (mut resumer, run) = with_run(&folder, pay.gate_timeout(Duration::from_secs(3600)));
        work_off(&mut resumer);
        resumer.host().archive().save_material(&"material://team/other".parse().unwrap(), "text").unwrap();
        resumer.follow_ledger();

        let deadline = run.gate_expires_at().unwrap();
        assert_eq!(resumer.agenda.take_due(deadline.saturating_add_ticks(-1)), None);
        assert_eq!(resumer.agenda.take_due(deadline).as_ref(), Some(run.id()));
    }

    #[test]
    fn the_leaves_of_an_attempt_that_got_no_further_do_not_end_the_wait() {
        let folder = tempfile::tempdir().unwrap();
        let pay = Capability::new(|_: &Call| Err(CallError::unknown("no answer"))).effect(Effect::Idempotent);
        let (mut resumer, run) = with_run(&folder, pay);
        work_off(&mut resumer);
        // As after many attempts, the wait is far longer than this test.
        let backoff = &mut resumer.attempts.get_mut(run.id()).unwrap().backoff;
        (0..20).for_each(|_| _ = backoff.note_attempt(Timestamp::now()));
        let (id, stopped) = resumer.stops.recv().unwrap();
        assert_eq!(stopped.as_ref().unwrap().status(), &Status::Interrupted);
        resumer.note_stop(id, stopped);

        work_off(&mut resumer);
        assert!(resumer.taken_up.is_empty());
        let again = resumer.attempts[run.id()].backoff.waits_until(Timestamp::now()).unwrap();
        assert_eq!(resumer.agenda.take_due(again).as_ref(), Some(run.id()));
    }
}
