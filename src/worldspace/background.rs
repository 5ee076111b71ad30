//! Work that runs on a thread of its own, one job at a time, beside the state through which it reports.

use std::ops::{Deref, DerefMut};
use std::sync::{Arc, Condvar, MutexGuard, PoisonError};
use std::time::Duration;

use super::STACK_BYTES;
use crate::base::error::{Error, Result};
use crate::base::sync::Mutex;
use crate::base::threads::Pause;

/// A state `S`, and at most one job that works on it. A clone shares both.
#[derive(Default)]
pub struct Background<S>(Arc<Shared<S>>);

#[derive(Default)]
struct Shared<S> {
    slot: Mutex<Slot<S>>,
    /// Signals that a job has ended.
    ended: Condvar,
}

#[derive(Default)]
pub struct Slot<S> {
    state: S,
    phase: Phase,
}

#[derive(Default, PartialEq)]
enum Phase {
    #[default]
    Idle,
    AtWork,
    Panicked,
}

pub type Guard<'b, S> = MutexGuard<'b, Slot<S>>;

impl<S: Send + 'static> Background<S> {
    pub fn lock(&self) -> Guard<'_, S> {
        self.0.slot.lock()
    }

    /// Locks the state once no job is at work, or once `timeout` has passed.
    pub fn wait(&self, timeout: Duration) -> Guard<'_, S> {
        let waited = self.0.ended.wait_timeout_while(self.lock(), timeout, |slot| slot.is_at_work());
        waited.unwrap_or_else(PoisonError::into_inner).0
    }

    /// Waits until no job is at work. Whatever a job held has been dropped by then.
    pub fn join(&self) {
        drop(self.0.ended.wait_while(self.lock(), |slot| slot.is_at_work()));
    }

    /// Begins `job` on a thread called `name`, unless `stop` is requested. No job may be at work.
    pub fn begin(
        &self,
        slot: &mut Guard<'_, S>,
        name: &str,
        stop: &Pause,
        job: impl FnOnce(&Self) + Send + 'static,
    ) -> Result<()> {
        debug_assert!(!slot.is_at_work());
        if stop.is_requested() {
            return Err(Error::busy("the server is shutting down"));
        }
        let shared = self.clone();
        let thread = std::thread::Builder::new().name(name.into()).stack_size(STACK_BYTES);
        thread.spawn(move || job(&Ending(shared).0)).map_err(|error| Error::io("cannot start a thread", error))?;
        slot.phase = Phase::AtWork;
        Ok(())
    }
}

impl<S> Clone for Background<S> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

/// Marks the job as ended when it is dropped, which a panic does too.
struct Ending<S>(Background<S>);

impl<S> Drop for Ending<S> {
    fn drop(&mut self) {
        let shared = &self.0.0;
        shared.slot.lock().phase = if std::thread::panicking() { Phase::Panicked } else { Phase::Idle };
        shared.ended.notify_all();
    }
}

impl<S> Slot<S> {
    pub fn is_at_work(&self) -> bool {
        self.phase == Phase::AtWork
    }

    /// Whether the last job ended in a panic.
    pub fn has_panicked(&self) -> bool {
        self.phase == Phase::Panicked
    }
}

impl<S> Deref for Slot<S> {
    type Target = S;

    fn deref(&self) -> &S {
        &self.state
    }
}

impl<S> DerefMut for Slot<S> {
    fn deref_mut(&mut self) -> &mut S {
        &mut self.state
    }
}
