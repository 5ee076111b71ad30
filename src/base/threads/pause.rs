//! The switch by which one thread asks long work on other threads to stop.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::base::error::{Error, ErrorCause, ErrorKind, Result};

/// A switch that stops long work.
///
/// With [`Host::pause_on`], runs finish their current call and stop as interrupted. With [`VerifyOptions::stop_on`], a
/// verification ends with an error.
///
/// [`Host::pause_on`]: crate::Host::pause_on
/// [`VerifyOptions::stop_on`]: crate::VerifyOptions::stop_on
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

    /// Fails once the switch is on. The error is [incidental](Error::is_incidental), so it never passes for damage.
    pub(crate) fn require_off(&self) -> Result<()> {
        if self.is_requested() {
            return Err(Error::new(ErrorKind::Io, "stopped on request before the end").with_cause(ErrorCause::Stopped));
        }
        Ok(())
    }
}

/// Follows a flag that something else sets, such as a signal handler.
impl From<Arc<AtomicBool>> for Pause {
    fn from(flag: Arc<AtomicBool>) -> Self {
        Self(flag)
    }
}
