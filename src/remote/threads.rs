//! Sharing the work of a push or a pull among threads.

use std::panic::resume_unwind;
use std::thread::{Builder, scope};

use crate::base::error::{Error, Result};
use crate::base::sync::Mutex;

/// The number of threads for jobs that each hold a content object in memory.
pub(super) const HEAVY_THREADS: usize = 4;
/// The number of threads for jobs that need little memory.
pub(super) const LIGHT_THREADS: usize = 8;

/// Runs `body` on a new thread. The S3 client needs an async runtime of its own, and cannot use one on the caller's
/// thread if that thread is already inside a runtime.
pub(super) fn on_own_thread<T: Send>(body: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    scope(|scope| {
        let thread = Builder::new().spawn_scoped(scope, body);
        thread.map_err(|error| Error::io("cannot start a thread", error))?.join().unwrap_or_else(|p| resume_unwind(p))
    })
}

/// Runs `work` on each job, on up to `threads` threads, and gives the results in the order of the jobs.
///
/// A job is taken from the iterator only when a thread is free, which bounds the memory in use. No job is taken after
/// one has failed.
pub(super) fn concurrently<J, T: Send>(
    threads: usize,
    jobs: impl Iterator<Item = J> + Send,
    work: impl Fn(J) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    let threads = jobs.size_hint().1.map_or(threads, |most| most.min(threads));
    let (jobs, done) = (Mutex::new(Some(jobs.enumerate())), Mutex::new(Vec::new()));
    let draw = || jobs.lock().as_mut()?.next();
    let worker = || {
        while let Some((number, job)) = draw() {
            let outcome = work(job).inspect_err(|_| *jobs.lock() = None);
            done.lock().push((number, outcome));
        }
    };
    scope(|scope| {
        for _ in 1..threads {
            // If the system refuses a thread, the other threads do its share.
            drop(Builder::new().spawn_scoped(scope, worker));
        }
        worker();
    });
    let mut done = std::mem::take(&mut *done.lock());
    done.sort_by_key(|(number, _)| *number);
    done.into_iter().map(|(_, outcome)| outcome).collect()
}
