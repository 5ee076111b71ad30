//! Sharing a transfer among threads, and keeping other processes' transfers out.

use std::fs::{File, TryLockError};
use std::panic::resume_unwind;
use std::path::Path;
use std::thread::{Builder, scope};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::base::error::{Error, Result};
use crate::base::files::Audience;

/// Threads for jobs that each hold a content object in memory.
pub(super) const HEAVY_THREADS: usize = 4;
/// Threads for jobs that hold little.
pub(super) const LIGHT_THREADS: usize = 8;

/// Runs `body` on a thread of its own, since the caller's may be inside an async runtime, where it cannot start one.
pub(super) fn on_own_thread<T: Send>(body: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    scope(|scope| {
        let thread = Builder::new().spawn_scoped(scope, body);
        thread.map_err(|error| Error::io("cannot start a thread", error))?.join().unwrap_or_else(|p| resume_unwind(p))
    })
}

/// Gives `work` of each job, in order. A job is drawn only when a thread is free for it, and none after a failure.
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
        // If the system gives fewer threads, those there are do all the work.
        (1..threads).for_each(|_| drop(Builder::new().spawn_scoped(scope, worker)));
        worker();
    });
    let mut done = std::mem::take(&mut *done.lock());
    done.sort_by_key(|(number, _)| *number);
    done.into_iter().map(|(_, outcome)| outcome).collect()
}

/// Locks the file `.lock` in `folder`, making both for `audience` if need be. `None` if another holds it for all of
/// `patience`.
pub(super) fn lock_folder(folder: &Path, audience: Audience, patience: Duration) -> Result<Option<File>> {
    let began = Instant::now();
    loop {
        match try_lock(folder, audience) {
            Ok(Some(file)) => return Ok(Some(file)),
            Ok(None) if began.elapsed() >= patience => return Ok(None),
            Ok(None) => std::thread::sleep(Duration::from_millis(10)),
            Err(error) => return Err(Error::io(format!("cannot write in {}", folder.display()), error)),
        }
    }
}

pub(super) const LOCK_FILE: &str = ".lock";

fn try_lock(folder: &Path, audience: Audience) -> std::io::Result<Option<File>> {
    audience.create_folders(folder)?;
    let path = folder.join(LOCK_FILE);
    let opened = match audience.create_file(&path) {
        Err(error) if error.kind() == std::io::ErrorKind::AlreadyExists => File::options().append(true).open(&path),
        created => created,
    };
    // The last holder may remove the file and the folder at any moment.
    let file = match opened {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Ok(None),
        opened => opened?,
    };
    match file.try_lock() {
        #[cfg(unix)]
        Ok(()) if std::os::unix::fs::MetadataExt::nlink(&file.metadata()?) == 0 => Ok(None),
        Ok(()) => Ok(Some(file)),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(error)) => Err(error),
    }
}
