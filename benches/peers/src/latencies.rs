//! The times of single operations, and their percentiles.

use std::time::{Duration, Instant};

#[derive(Default)]
pub struct Latencies(Vec<Duration>);

impl Latencies {
    /// Does `operation`, and keeps the time that it took.
    pub fn time<T>(&mut self, operation: impl FnOnce() -> T) -> T {
        let started = Instant::now();
        let answer = operation();
        self.0.push(started.elapsed());
        answer
    }

    pub fn count(&self) -> u64 {
        self.0.len() as u64
    }

    /// The least time within which `percent` of the operations ended. There must have been an operation.
    pub fn percentile(&mut self, percent: usize) -> Duration {
        let rank = (self.0.len() * percent).div_ceil(100);
        *self.0.select_nth_unstable(rank - 1).1
    }
}

/// Pools the times of several threads.
impl FromIterator<Self> for Latencies {
    fn from_iter<I: IntoIterator<Item = Self>>(threads: I) -> Self {
        Self(threads.into_iter().flat_map(|thread| thread.0).collect())
    }
}
