//! Telling a forked child from the process that made a value, and keeping the child away from its parent's locks.
//!
//! A child gets a copy of every value and descriptor, but only the thread that forked. So an inherited value may have a
//! mutex that nobody will release, and its `Drop` may undo what the parent still needs. A file's locks belong to the
//! open, which parent and child share.
//!
//! Handlers that the C library runs around each `fork` count the forks, and point the child's copy of each
//! [`Unshared`] descriptor at `/dev/null`. Asking whether a value is inherited therefore takes no system call.

use std::fs::File;
use std::io;
use std::ops::Deref;
use std::sync::atomic::{AtomicU64, Ordering};

use super::error::{Error, ErrorCause, Result};

/// How many forks lie between this process and the first that used romdb. It changes only while there is one thread.
static GENERATION: AtomicU64 = AtomicU64::new(0);

/// The process in which a value was made.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Home(u64);

impl Home {
    pub(crate) fn here() -> Self {
        system::watch_forks();
        Self(GENERATION.load(Ordering::Relaxed))
    }

    /// False in a forked child of that process.
    pub(crate) fn is_here(self) -> bool {
        self.0 == GENERATION.load(Ordering::Relaxed)
    }

    pub(crate) fn require_here(self) -> Result<()> {
        if self.is_here() { Ok(()) } else { Err(inherited()) }
    }
}

#[cold]
fn inherited() -> Error {
    Error::invalid("the archive was opened by another process, from which this one was forked")
        .with_cause(ErrorCause::InheritedHandle)
}

/// A value that is dropped only in the process that made it. A forked child leaks its copy.
#[derive(Debug)]
pub(crate) struct Homebound<T> {
    /// `None` only while it is dropped or taken.
    value: Option<T>,
    home: Home,
}

impl<T> Homebound<T> {
    pub(crate) fn new(value: T) -> Self {
        Self { value: Some(value), home: Home::here() }
    }

    pub(crate) fn is_here(&self) -> bool {
        self.home.is_here()
    }

    /// The value, unless this is a forked child.
    pub(crate) fn get(&self) -> Result<&T> {
        self.value.as_ref().filter(|_| self.is_here()).ok_or_else(inherited)
    }

    /// As [`get`](Self::get), by value.
    pub(crate) fn into_inner(mut self) -> Result<T> {
        self.value.take_if(|_| self.home.is_here()).ok_or_else(inherited)
    }
}

impl<T: Default> Default for Homebound<T> {
    fn default() -> Self {
        Self::new(T::default())
    }
}

impl<T> Drop for Homebound<T> {
    fn drop(&mut self) {
        if !self.is_here() {
            std::mem::forget(self.value.take());
        }
    }
}

/// The owner of a descriptor whose open no forked child shares. The open's locks therefore end with this process.
///
/// A child never closes its copy, since it may have closed that number already and been given it for another file.
#[derive(Debug)]
pub(crate) struct Unshared<T> {
    /// Dropped first, so that the list of descriptors never has a closed one.
    _listed: Homebound<system::Listed>,
    owner: Homebound<T>,
}

impl<T> Unshared<T> {
    /// Gives the file that `open` opens to `own`, whose result must keep it open. Forks wait until `open` returns.
    pub(crate) fn open(open: impl FnOnce() -> io::Result<File>, own: impl FnOnce(File) -> T) -> io::Result<Self> {
        let (file, listed) = system::open_listed(open)?;
        Ok(Self { _listed: Homebound::new(listed), owner: Homebound::new(own(file)) })
    }
}

impl<T> Deref for Unshared<T> {
    type Target = Homebound<T>;

    fn deref(&self) -> &Homebound<T> {
        &self.owner
    }
}

#[cfg(unix)]
#[expect(unsafe_code, reason = "only the C library can run code around a fork")]
mod system {
    use std::cell::Cell;
    use std::fs::File;
    use std::io;
    use std::mem::ManuallyDrop;
    use std::os::fd::{AsRawFd, RawFd};
    use std::sync::atomic::{AtomicBool, Ordering};
    use std::sync::{Mutex, MutexGuard, PoisonError};

    type Descriptors = MutexGuard<'static, Vec<RawFd>>;

    /// The descriptors that a child must not share. Each is open.
    static DESCRIPTORS: Mutex<Vec<RawFd>> = Mutex::new(Vec::new());

    thread_local! {
        /// The lock on the list, while this thread forks. With no destructor, it is at hand even as the thread ends.
        static FORKING: Cell<Option<ManuallyDrop<Descriptors>>> = const { Cell::new(None) };
    }

    fn descriptors() -> Descriptors {
        DESCRIPTORS.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// A descriptor's place in the list.
    #[derive(Debug)]
    pub(super) struct Listed(RawFd);

    impl Drop for Listed {
        fn drop(&mut self) {
            descriptors().retain(|listed| *listed != self.0);
        }
    }

    pub(super) fn open_listed(open: impl FnOnce() -> io::Result<File>) -> io::Result<(File, Listed)> {
        watch_forks();
        // A child that was forked between the two steps would share the open.
        let mut descriptors = descriptors();
        let file = open()?;
        let descriptor = file.as_raw_fd();
        descriptors.push(descriptor);
        Ok((file, Listed(descriptor)))
    }

    /// Installs the handlers, unless that is done.
    ///
    /// A `Once` that a fork interrupts would hang the child. So two threads may both install the handlers, and each
    /// handler does nothing the second time.
    pub(super) fn watch_forks() {
        static IS_WATCHING: AtomicBool = AtomicBool::new(false);
        if !IS_WATCHING.load(Ordering::Acquire) {
            // SAFETY: the handlers never unwind. The child's allocates nothing, and waits for no lock.
            let outcome = unsafe { libc::pthread_atfork(Some(before_fork), Some(in_parent), Some(in_child)) };
            IS_WATCHING.fetch_or(outcome == 0, Ordering::Release);
        }
    }

    extern "C" fn before_fork() {
        FORKING.set(Some(FORKING.take().unwrap_or_else(|| ManuallyDrop::new(descriptors()))));
    }

    extern "C" fn in_parent() {
        drop(FORKING.take().map(ManuallyDrop::into_inner));
    }

    extern "C" fn in_child() {
        use rustix::fs::{Mode, OFlags};

        let Some(mut descriptors) = FORKING.take().map(ManuallyDrop::into_inner) else { return };
        super::GENERATION.fetch_add(1, Ordering::Relaxed);
        // Without `/dev/null`, the child shares the opens. It still never uses them.
        if let Ok(null) = rustix::fs::open(c"/dev/null", OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty()) {
            for &descriptor in descriptors.iter() {
                // SAFETY: the descriptor is open and stays so. Its owner is inherited, and so never uses it again.
                unsafe { libc::dup2(null.as_raw_fd(), descriptor) };
                // SAFETY: as above. This restores the flag that `dup2` clears.
                unsafe { libc::fcntl(descriptor, libc::F_SETFD, libc::FD_CLOEXEC) };
            }
        }
        descriptors.clear();
    }
}

/// Other systems have no `fork`.
#[cfg(not(unix))]
mod system {
    use std::fs::File;
    use std::io;

    #[derive(Debug)]
    pub(super) struct Listed;

    pub(super) fn open_listed(open: impl FnOnce() -> io::Result<File>) -> io::Result<(File, Listed)> {
        Ok((open()?, Listed))
    }

    pub(super) fn watch_forks() {}
}
