//! Forking, and an archive to do it with.

#![allow(unsafe_code, reason = "only the C library can fork")]

use std::io::Write;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use romdb::{Archive, ErrorCause, Key, OpenOptions, RomId};
use rustix::process::{Pid, WaitOptions, WaitStatus, waitpid};

/// A child that hangs is killed after this long.
const CHILD_SECONDS: u32 = 60;

/// A folder with an empty archive. Only one exists at a time.
pub struct Site {
    folder: tempfile::TempDir,
    _turn: MutexGuard<'static, ()>,
}

impl Site {
    pub fn new() -> Self {
        static TURN: Mutex<()> = Mutex::new(());
        let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
        let site = Self { folder: tempfile::tempdir().unwrap(), _turn };
        Archive::create(site.db(), key()).unwrap();
        site
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn db(&self) -> PathBuf {
        self.path("archive.romdb")
    }

    pub fn open(&self) -> Archive {
        Archive::open(self.db(), key()).unwrap()
    }

    /// Opens the archive, unless any other handle has it open.
    pub fn open_alone(&self) -> romdb::Result<Archive> {
        OpenOptions::new().exclusive(true).busy_timeout(Duration::from_millis(200)).open(self.db(), key())
    }

    pub fn bytes(&self) -> Vec<u8> {
        std::fs::read(self.db()).unwrap()
    }
}

pub fn key() -> Key {
    Key::from_seed(&[1; 32])
}

pub fn material(name: impl std::fmt::Display) -> RomId {
    format!("material://t/{name}").parse().unwrap()
}

/// Gives the child's id to the parent, and `None` to the child, which must end in [`end_child`].
pub fn fork() -> Option<Pid> {
    // SAFETY: no other test runs, so the only other threads are this test's own and the harness's, which waits.
    let child = unsafe { libc::fork() };
    assert!(child >= 0, "cannot fork");
    if child == 0 {
        // SAFETY: this only sets a timer.
        unsafe { libc::alarm(CHILD_SECONDS) };
    }
    Pid::from_raw(child)
}

/// Runs `body`, and ends the process with no destructor run.
pub fn end_child(body: impl FnOnce()) -> ! {
    // The harness would keep the message in the child's memory.
    std::panic::set_hook(Box::new(|panic| _ = writeln!(std::io::stderr(), "the child {panic}")));
    let has_failed = catch_unwind(AssertUnwindSafe(body)).is_err();
    // SAFETY: any process may end at any time.
    unsafe { libc::_exit(has_failed.into()) }
}

pub fn wait(child: Pid) -> WaitStatus {
    waitpid(Some(child), WaitOptions::empty()).unwrap().unwrap().1
}

#[track_caller]
pub fn assert_succeeds(child: Pid) {
    let status = wait(child);
    assert_eq!(status.exit_status(), Some(0), "the child failed or hung: {status:?}");
}

/// Runs `body` in a forked child, and waits for it.
#[track_caller]
pub fn in_child(body: impl FnOnce()) {
    assert_succeeds(fork().unwrap_or_else(|| end_child(body)));
}

#[track_caller]
pub fn assert_refused<T>(outcome: romdb::Result<T>) {
    let error = outcome.err().expect("an inherited handle was used");
    assert_eq!(error.known_cause(), Some(&ErrorCause::InheritedHandle), "{error:?}");
    assert!(error.help().unwrap().contains("open the archive again"), "{error:?}");
}
