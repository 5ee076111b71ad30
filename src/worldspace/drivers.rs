//! The threads that drive runs, so that no request has to stay open for one.

use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::sync::{Arc, Condvar};
use std::time::Duration;

use crate::base::error::{Error, Result};
use crate::base::sync::Mutex;
use crate::base::threads::Pause;
use crate::run::{Run, RunDriver};

/// The stack of a thread that runs capabilities and deeply nested plans. It is as large as a main thread's.
pub(crate) const STACK_BYTES: usize = 8 << 20;

/// Limits how many runs are driven at once, and pauses them all at shutdown.
pub struct Drivers {
    most: usize,
    pub pause: Pause,
    seats: Arc<Seats>,
}

#[derive(Default)]
struct Seats {
    taken: Mutex<usize>,
    /// Signals that a seat was given back.
    freed: Condvar,
}

/// Permission to drive one run. Dropping the seat makes it free for another run.
pub struct Seat(Arc<Seats>);

impl Drivers {
    pub fn new(most: usize) -> Self {
        Self { most, pause: Pause::new(), seats: Arc::default() }
    }

    /// Takes a seat. Call this before a run's start is committed, so that a refusal leaves no run behind.
    pub fn seat(&self) -> Result<Seat> {
        let mut taken = self.seats.taken.lock();
        if self.pause.is_requested() {
            return Err(Error::busy("the server is shutting down"));
        }
        if *taken >= self.most {
            return Err(Error::busy(format!("the server is driving {} runs, which is its limit", self.most))
                .with_help("try again when one has stopped"));
        }
        *taken += 1;
        Ok(Seat(self.seats.clone()))
    }

    /// Pauses every run, and waits until each has finished its current call.
    pub fn stop(&self) {
        self.pause.request();
        drop(self.seats.freed.wait_while(self.seats.taken.lock(), |taken| *taken > 0));
    }
}

impl Seat {
    /// Drives the run on a thread of its own. Gives the run if it stops within `wait`, and `None` if it is still going.
    pub fn drive(self, driver: RunDriver, wait: Duration) -> Result<Option<Run>> {
        if !driver.will_advance() {
            return driver.drive().map(Some);
        }
        let (sender, receiver) = mpsc::channel();
        let work = move || {
            let (run, stopped) = (driver.id().clone(), driver.drive());
            match &stopped {
                Ok(stopped) => tracing::info!(%run, status = %stopped.status(), "a run stopped"),
                Err(error) => tracing::error!(%run, ?error, "a run could not be recorded"),
            }
            stopped
        };
        self.spawn(work, sender)?;
        match receiver.recv_timeout(wait) {
            Ok(stopped) => stopped.map(Some),
            Err(RecvTimeoutError::Timeout) => Ok(None),
            Err(RecvTimeoutError::Disconnected) => Err(Error::internal("driving a run panicked")),
        }
    }

    /// Does `work` on a thread of its own. The seat is free again by the time that `done` gets the result.
    pub fn spawn<T: Send + 'static>(self, work: impl FnOnce() -> T + Send + 'static, done: Sender<T>) -> Result<()> {
        let work = move || {
            let result = work();
            drop(self);
            _ = done.send(result);
        };
        let thread = std::thread::Builder::new().name("romdb-run".into()).stack_size(STACK_BYTES).spawn(work);
        thread.map(drop).map_err(|error| Error::io("cannot start a thread", error))
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        let mut taken = self.0.taken.lock();
        debug_assert!(*taken > 0, "every seat is counted when it is taken");
        *taken -= 1;
        self.0.freed.notify_all();
    }
}
