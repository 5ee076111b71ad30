//! The files in `ARCHIVE.locks/`, which tell whether a run's driver, or a process that it started, is alive.
//!
//! They only keep work from being wasted or overlapping. That no call is made twice rests on the replay log, whose
//! appends state the length that they expect.

use std::fs::{self, File, TryLockError};
use std::io::{self, Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::liveness::{boot_id, group_is_alive};
use super::wait::{poll, wait_until};
use crate::archive::Reader;
use crate::base::digest::Digest;
use crate::base::error::{Error, Result};
use crate::base::files;
use crate::base::id::RunId;
use crate::base::status::StatusKind;

/// Long enough to outlast a reader's look at the lock.
const BRIEF: Duration = Duration::from_millis(250);
/// Long enough for a driver that has committed its stop, or not yet its start, to get on with it.
const LONG: Duration = Duration::from_secs(10);
const CANCEL: &str = "cancel";

/// An exclusive lock on a file, which the operating system releases if the process dies.
pub(super) struct RunLock {
    file: File,
    path: PathBuf,
    /// The process groups that capabilities of the run are using. The file lists them for the next driver.
    groups: Mutex<Vec<u32>>,
}

impl RunLock {
    /// Becomes the run's one driver. *Busy* if it has another.
    pub(super) fn acquire(reader: &Reader, run: &RunId) -> Result<Self> {
        let path = path_of(reader, run);
        if let Some(lock) = Self::take(&path, BRIEF)? {
            return Ok(lock);
        }
        let began = Instant::now();
        while began.elapsed() < LONG
            && reader.last_segment(run)?.is_none_or(|last| last.leaf.stage != StatusKind::Running)
        {
            if let Some(lock) = Self::take(&path, BRIEF)? {
                return Ok(lock);
            }
        }
        Err(Error::busy(format!("run {run} is being driven by another process or thread")))
    }

    /// Whether the run has a driver. An error means that nobody can tell from here.
    pub(super) fn is_held(reader: &Reader, run: &RunId) -> Result<bool> {
        let path = path_of(reader, run);
        is_held(&path).map_err(|error| Error::io(format!("cannot read {}", path.display()), error))
    }

    /// Asks the run's driver to pause for as long as the result is kept, and gives it `grace` to do so.
    pub(super) fn request_cancellation(reader: &Reader, run: &RunId, grace: Duration) -> Result<Option<Self>> {
        let path = path_of(reader, run);
        let request = Self::take(&path.with_extension(CANCEL), BRIEF)?;
        wait_until(grace, || is_held(&path).is_ok_and(|held| !held));
        Ok(request)
    }

    pub(super) fn is_cancellation_requested(&self) -> bool {
        // A wish that cannot be read costs nothing: the cancellation still makes the next commit conflict.
        is_held(&self.path.with_extension(CANCEL)).unwrap_or(false)
    }

    /// Lets a cancellation that is under way finish.
    pub(super) fn await_cancellation(reader: &Reader, run: &RunId) {
        let path = path_of(reader, run).with_extension(CANCEL);
        wait_until(LONG, || !is_held(&path).unwrap_or(false));
    }

    /// Notes that a capability's process group is at work, or no longer is.
    pub(super) fn note_group(&self, group: u32, at_work: bool) -> io::Result<()> {
        let mut groups = self.groups.lock();
        groups.retain(|known| *known != group);
        if at_work {
            groups.push(group);
        }
        let note = groups.iter().fold(boot_id().to_owned(), |note, group| format!("{note} {group}"));
        let mut file = &self.file;
        file.rewind()?;
        file.write_all(note.as_bytes())?;
        file.set_len(note.len() as u64)
    }

    /// Refuses to go on beside a process that a dead driver left behind, since its call may yet take effect.
    pub(super) fn require_no_orphan(&self, run: &RunId) -> Result<()> {
        self.orphan().map_or(Ok(()), |group| {
            Err(Error::busy(format!(
                "a capability of run {run} outlived its driver and still runs, as process group {group}"
            ))
            .with_code("CAPABILITY_STILL_RUNNING")
            .with_help(format!(
                "its call may yet take effect: wait for it, or stop it with `kill -- -{group}`; \
                 if that group is not the capability, remove {}",
                self.path.display()
            )))
        })
    }

    /// A process group that a dead driver left behind, and that is not about to die with it.
    pub(super) fn orphan(&self) -> Option<u32> {
        wait_until(Duration::from_secs(1), || self.living_group().is_none());
        self.living_group()
    }

    fn living_group(&self) -> Option<u32> {
        let mut groups = self.groups.lock();
        groups.retain(|group| group_is_alive(*group));
        groups.first().copied()
    }

    fn take(path: &Path, patience: Duration) -> Result<Option<Self>> {
        let taken = poll(patience, || Self::try_take(path).transpose()).transpose();
        taken.map_err(|error| Error::io(format!("cannot lock {}", path.display()), error))
    }

    fn try_take(path: &Path) -> io::Result<Option<Self>> {
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        let mut file = File::options().read(true).write(true).create(true).truncate(false).open(path)?;
        match file.try_lock() {
            Ok(()) if is_still_named(&file, path) => {}
            Ok(()) | Err(TryLockError::WouldBlock) => return Ok(None),
            Err(TryLockError::Error(error)) => return Err(error),
        }
        let mut note = Vec::new();
        (&mut file).take(4096).read_to_end(&mut note)?;
        // Process numbers from before a reboot mean nothing.
        let note = String::from_utf8_lossy(&note);
        let groups = note.strip_prefix(boot_id()).unwrap_or("").split(' ').filter_map(|word| word.parse().ok());
        Ok(Some(Self { file, path: path.to_owned(), groups: Mutex::new(groups.collect()) }))
    }
}

impl Drop for RunLock {
    fn drop(&mut self) {
        // A file that stays is harmless, and only Unix lets a waiter notice that the one it locked is gone.
        if cfg!(unix) && self.living_group().is_none() {
            let _ = fs::remove_file(&self.path);
        }
        // A child that another thread has forked shares the lock until it execs, so closing is not enough.
        let _ = self.file.unlock();
    }
}

/// Named by a hash, because run ids differ in letter case and some file systems do not.
fn path_of(reader: &Reader, run: &RunId) -> PathBuf {
    let archive = fs::canonicalize(reader.path()).unwrap_or_else(|_| reader.path().to_owned());
    files::with_suffix(&archive, ".locks").join(format!("run-{:.32}.lock", Digest::of(run.as_str()).to_hex()))
}

fn is_held(path: &Path) -> io::Result<bool> {
    let file = match File::open(path) {
        Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {
            return Ok(false);
        }
        opened => opened?,
    };
    match file.try_lock_shared() {
        Ok(()) => file.unlock().map(|()| false),
        Err(TryLockError::WouldBlock) => Ok(true),
        Err(TryLockError::Error(error)) => Err(error),
    }
}

#[cfg(unix)]
fn is_still_named(file: &File, path: &Path) -> bool {
    use std::os::unix::fs::MetadataExt;
    let identity = |metadata: io::Result<fs::Metadata>| metadata.ok().map(|metadata| (metadata.dev(), metadata.ino()));
    identity(file.metadata()) == identity(fs::metadata(path))
}

#[cfg(not(unix))]
fn is_still_named(_: &File, _: &Path) -> bool {
    true
}
