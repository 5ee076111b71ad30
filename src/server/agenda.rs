//! When the resumer next looks at each run, and how long it waits before it tries a run again.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use crate::base::id::RunId;
use crate::base::time::Timestamp;
use crate::format::record::Millis;

const FIRST_WAIT: Duration = Duration::from_secs(1);
const LONGEST_WAIT: Duration = Duration::from_secs(15 * 60);

/// The runs to look at, each with a time. A run that only a person can move on is not here.
#[derive(Default)]
pub(super) struct Agenda {
    times: HashMap<RunId, Timestamp>,
    in_order: BTreeSet<(Timestamp, RunId)>,
}

impl Agenda {
    /// Makes `run` due at `time`, unless it is due earlier.
    pub(super) fn add(&mut self, run: RunId, time: Timestamp) {
        if self.times.get(&run).is_none_or(|known| time < *known) {
            self.remove(&run);
            self.times.insert(run.clone(), time);
            self.in_order.insert((time, run));
        }
    }

    pub(super) fn remove(&mut self, run: &RunId) {
        if let Some((run, time)) = self.times.remove_entry(run) {
            self.in_order.remove(&(time, run));
        }
    }

    /// Takes out the run that has been due for longest.
    pub(super) fn take_due(&mut self, now: Timestamp) -> Option<RunId> {
        let (_, run) = self.in_order.first().filter(|(time, _)| *time <= now).cloned()?;
        self.remove(&run);
        Some(run)
    }
}

/// The attempts at one task since that task last made progress.
#[derive(Default)]
pub(super) struct Backoff {
    attempts: u32,
    not_before: Option<Timestamp>,
    /// What the latest attempt reported.
    report: String,
}

impl Backoff {
    /// Counts an attempt that ended at `now`, and gives the earliest time for the next.
    pub(super) fn note_attempt(&mut self, now: Timestamp) -> Timestamp {
        let wait = FIRST_WAIT.saturating_mul(2_u32.saturating_pow(self.attempts)).min(LONGEST_WAIT);
        self.attempts = self.attempts.saturating_add(1);
        *self.not_before.insert(Millis::from(wait).after(now))
    }

    /// The end of the wait, if it is still to come.
    pub(super) fn waits_until(&self, now: Timestamp) -> Option<Timestamp> {
        self.not_before.filter(|time| *time > now)
    }

    /// Whether `report` differs from that of the attempt before, and so is worth a line in the log.
    pub(super) fn is_news(&mut self, report: &str) -> bool {
        std::mem::replace(&mut self.report, report.to_owned()) != report
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(seconds: u64) -> Timestamp {
        Millis::from(Duration::from_secs(seconds)).after(Timestamp::UNIX_EPOCH)
    }

    #[test]
    fn a_run_is_due_once_at_the_earliest_of_its_times() {
        let (mut agenda, [a, b]) = (Agenda::default(), ["a", "b"].map(|id| id.parse::<RunId>().unwrap()));
        for (run, seconds) in [(&a, 9), (&b, 3), (&a, 5), (&b, 7)] {
            agenda.add(run.clone(), at(seconds));
        }
        assert_eq!(agenda.take_due(at(2)), None);
        assert_eq!([5, 5, 99].map(|now| agenda.take_due(at(now))), [Some(b), Some(a), None]);
    }

    #[test]
    fn waits_double_up_to_a_limit_and_a_repeated_report_is_no_news() {
        let mut backoff = Backoff::default();
        let ends: Vec<_> = (0..100).map(|_| backoff.note_attempt(at(0))).collect();
        assert_eq!((&ends[..4], ends[99]), (&[1, 2, 4, 8].map(at)[..], at(900)));
        assert_eq!([899, 900].map(|now| backoff.waits_until(at(now))), [Some(at(900)), None]);
        assert_eq!(["down", "down", "gone"].map(|report| backoff.is_news(report)), [true, false, true]);
    }
}
