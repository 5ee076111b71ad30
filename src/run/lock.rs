//! The files in `ARCHIVE.locks/`, which tell whether a run's driver, or a process that it started, is alive.
//!
//! The locks only prevent wasted or overlapping work. The guarantee that no call is made twice comes from the archive:
//! each new segment names the segment that it expects to follow.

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

/// How long to try for a lock. A reader holds a lock for a moment to test it, and this outlasts that moment.
const BRIEF: Duration = Duration::from_millis(250);
/// How long to wait for a holder that is about to move on: a driver that has committed its stop or is about to commit
/// its start, or a cancellation that is under way.
const LONG: Duration = Duration::from_secs(10);
/// The extension of the file whose lock asks a driver to pause for a cancellation.
const CANCEL: &str = "cancel";

/// An exclusive lock on a file, which the operating system releases if the process dies.
pub(super) struct RunLock {
    file: File,
    path: PathBuf,
    /// The process groups that the run's capabilities are using. The lock file lists them, so that the next driver can
    /// check whether any is still alive.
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

    /// Whether the run has a driver. An error means that this process cannot tell.
    pub(super) fn is_held(reader: &Reader, run: &RunId) -> Result<bool> {
        let path = path_of(reader, run);
        is_held(&path).map_err(|error| Error::io(format!("cannot read {}", path.display()), error))
    }

    /// Asks the run's driver to pause, and waits up to `grace` for the driver to let go. The request stands for as long
    /// as the returned lock is kept. `None` means that someone else is making the same request.
    pub(super) fn request_cancellation(reader: &Reader, run: &RunId, grace: Duration) -> Result<Option<Self>> {
        let path = path_of(reader, run);
        let request = Self::take(&path.with_extension(CANCEL), BRIEF)?;
        wait_until(grace, || is_held(&path).is_ok_and(|held| !held));
        Ok(request)
    }

    pub(super) fn is_cancellation_requested(&self) -> bool {
        // Missing a request does no harm, because the cancellation still makes the driver's next commit conflict.
        is_held(&self.path.with_extension(CANCEL)).unwrap_or(false)
    }

    /// Waits for a cancellation that is under way to finish.
    pub(super) fn await_cancellation(reader: &Reader, run: &RunId) {
        let path = path_of(reader, run).with_extension(CANCEL);
        wait_until(LONG, || !is_held(&path).unwrap_or(false));
    }

    /// Adds a capability's process group to the lock file, or removes the group.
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

    /// *Busy* if a dead driver left a process behind, because that process's call may yet take effect.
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

    /// A process group that a dead driver left behind. The group first gets a second to die, as it usually does with
    /// its driver.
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
        // A lock file that stays is harmless. It is removed only on Unix, because only there can a waiter notice that
        // the file it has locked was removed.
        if cfg!(unix) && self.living_group().is_none() {
            let _ = fs::remove_file(&self.path);
        }
        // A child that another thread has forked shares the lock until it execs, so closing is not enough.
        let _ = self.file.unlock();
    }
}

/// The run's lock file. Its name is a hash, because two run ids may differ only in letter case, which some file systems
/// ignore.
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

/// Whether `path` still leads to `file`. The previous holder may have removed the file after it was opened here.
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
