//! The clock that a run reads.

use crate::base::time::Timestamp;

/// The time as `LoopUntil` nodes see it. Every reading is recorded in the run. Times in the ledger do not come from
/// here, but from the system clock.
pub trait Clock: Send + Sync + 'static {
    /// A run's reading number `number`. Readings count from 0, and the count goes on in whichever process drives the
    /// run.
    fn read(&self, number: u64) -> Timestamp;

    /// The time from which timeouts count. It is taken when a run starts and after each approval, and uses up no
    /// reading. `next` is the number of the run's next reading.
    fn origin(&self, next: u64) -> Timestamp {
        self.read(next)
    }
}
