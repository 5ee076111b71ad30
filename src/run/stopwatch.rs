//! The clock of a driver whose run and host have none of their own.

use std::time::Instant;

use super::Clock;
use crate::base::time::Timestamp;

/// A clock that reads the system's time once, and then adds the time that has passed. Setting the system clock
/// therefore neither stretches a timeout nor cuts one short.
pub(super) struct Stopwatch {
    started_at: Timestamp,
    since: Instant,
}

impl Stopwatch {
    /// Starts from the system's time, or from `earliest` if the system clock is behind that.
    pub(super) fn start(earliest: Option<Timestamp>) -> Self {
        let now = Timestamp::now();
        Self { started_at: earliest.map_or(now, |earliest| earliest.max(now)), since: Instant::now() }
    }
}

impl Clock for Stopwatch {
    fn read(&self, _: u64) -> Timestamp {
        self.started_at.saturating_add_ticks((self.since.elapsed().as_nanos() / 100) as i128)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn time_that_was_counted_stays_counted_when_the_system_clock_is_behind() {
        let counted: Timestamp = "9000-01-01T00:00:00Z".parse().unwrap();
        let stopwatch = Stopwatch::start(Some(counted));
        std::thread::sleep(std::time::Duration::from_millis(1));
        assert!(stopwatch.read(0) > counted);
    }
}
