//! Locking a folder, so that only one push or pull at a time writes in it.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::Path;
use std::time::{Duration, Instant};

use backon::{BlockingRetryable, ConstantBuilder};

use crate::base::error::{Error, Result};
use crate::base::files::Audience;
use crate::base::fork::Unshared;

pub(super) const LOCK_FILE: &str = ".lock";

/// The pauses between tries to take a lock.
const POLLING: ConstantBuilder = ConstantBuilder::new().with_delay(Duration::from_millis(10)).without_max_times();

/// The lock on a folder, which is released when this is dropped.
#[derive(Debug)]
pub(super) struct FolderLock(Unshared<File>);

impl FolderLock {
    /// False in a forked child.
    pub(super) fn is_held(&self) -> bool {
        self.0.is_here()
    }
}

impl Drop for FolderLock {
    fn drop(&mut self) {
        // A new child process may share the open, so closing the descriptor might not release the lock.
        let _ = self.0.get().map(File::unlock);
    }
}

/// Locks the file `.lock` in `folder` for as long as the result is kept. `None` if another transfer holds the lock for
/// all of `patience`.
///
/// The folder and the file are created for `audience` if they are missing.
pub(super) fn lock_folder(folder: &Path, audience: Audience, patience: Duration) -> Result<Option<FolderLock>> {
    let began = Instant::now();
    let is_held = |error: &io::Error| error.kind() == ErrorKind::WouldBlock;
    let attempt = || try_lock(folder, audience);
    match attempt.retry(POLLING).when(|error| is_held(error) && began.elapsed() < patience).call() {
        Ok(lock) => Ok(Some(lock)),
        Err(error) if is_held(&error) => Ok(None),
        Err(error) => Err(Error::io(format!("cannot write in {}", folder.display()), error)),
    }
}

/// Makes one attempt to take the lock. `WouldBlock` means that a later attempt may succeed.
fn try_lock(folder: &Path, audience: Audience) -> io::Result<FolderLock> {
    audience.create_folders(folder)?;
    let path = folder.join(LOCK_FILE);
    let open = || match audience.create_file(&path) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => File::options().append(true).open(&path),
        created => created,
    };
    // The lock's previous holder may remove the file and the folder at any moment, before or after the file is opened.
    let lock = match Unshared::open(open, |file| file) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Err(ErrorKind::WouldBlock.into()),
        opened => FolderLock(opened?),
    };
    let file = lock.0.get().map_err(io::Error::other)?;
    file.try_lock()?;
    #[cfg(unix)]
    if std::os::unix::fs::MetadataExt::nlink(&file.metadata()?) == 0 {
        return Err(ErrorKind::WouldBlock.into());
    }
    Ok(lock)
}
