//! How a host steers a run: the run's clock, and pausing.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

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

/// A switch that makes runs finish their current call and stop as interrupted. See [`Host::pause_on`].
///
/// [`Host::pause_on`]: super::Host::pause_on
#[derive(Clone, Debug, Default)]
pub struct Pause(Arc<AtomicBool>);

impl Pause {
    /// A switch that is off.
    pub fn new() -> Self {
        Self::default()
    }

    /// Turns the switch on for good. Any thread may call this.
    pub fn request(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    /// Whether it is on.
    pub fn is_requested(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }
}

/// Follows a flag that something else sets, such as a signal handler.
impl From<Arc<AtomicBool>> for Pause {
    fn from(flag: Arc<AtomicBool>) -> Self {
        Self(flag)
    }
}
