//! Letting Ctrl-C stop a long call.

use std::sync::mpsc;
use std::time::Duration;

use romdb::{Error, Pause, Result};

use crate::call::{bug, without_panic};

/// How often a long call looks for Ctrl-C, and reports its progress.
const TICK: Duration = Duration::from_millis(50);

/// Runs `work` on a thread of its own, since Python handles signals only on its main thread. This thread calls `tick`
/// meanwhile. If that fails, `stop` is requested, and `work` is waited for.
pub fn supervise<T: Send>(
    work: impl FnOnce() -> Result<T> + Send,
    stop: &Pause,
    tick: impl Fn() -> Result<()>,
) -> Result<T> {
    std::thread::scope(|scope| {
        let (sender, receiver) = mpsc::channel();
        let thread = std::thread::Builder::new().spawn_scoped(scope, move || drop(sender.send(without_panic(work))));
        thread.map_err(|error| Error::io("cannot start a thread", error))?;
        loop {
            match receiver.recv_timeout(TICK) {
                Ok(outcome) => return tick().and(outcome),
                Err(mpsc::RecvTimeoutError::Timeout) => tick().inspect_err(|_| stop.request())?,
                Err(mpsc::RecvTimeoutError::Disconnected) => return Err(bug("a thread ended without a result")),
            }
        }
    })
}
