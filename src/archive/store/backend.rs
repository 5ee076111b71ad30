//! The file under redb, with every wait for a lock made fair and bounded, and nothing left to rest on a failed sync.

use std::io;
use std::ops::Bound;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use redb::{BackendError, StorageBackend};

use super::early_sync::EarlySync;
use super::fault::own_code;
use super::overwrite::OverwriteWatch;
use super::repeats::Repeats;
use super::{Access, Settings, shortcuts};

type Outcome<T> = Result<T, BackendError>;

/// The file's first sector. It holds redb's header, which every commit changes.
pub(super) type Header = [u8; 512];

/// Lock bytes past any file's end and just below redb's own. Whoever waits for the write lock or the header holds
/// that lock's turnstile, so a process that has just released the lock cannot take it again ahead of the waiter.
const WRITER_TURNSTILE: Bound<u64> = Bound::Included((1 << 62) - 1);
pub(super) const HEADER_TURNSTILE: Bound<u64> = Bound::Included((1 << 62) - 2);

/// Repeats `attempt` until it gives a value, or `deadline` has passed.
pub(super) fn poll<T, E>(
    deadline: Deadline,
    mut attempt: impl FnMut() -> Result<Option<T>, E>,
) -> Result<Option<T>, E> {
    let mut pause = Duration::from_micros(20);
    loop {
        match attempt()? {
            None if !deadline.has_passed() => std::thread::sleep(pause),
            outcome => return Ok(outcome),
        }
        pause = (pause * 2).min(Duration::from_millis(1));
    }
}

/// When a wait gives up. A timeout too long for the clock never does.
#[derive(Clone, Copy)]
pub(super) struct Deadline(Option<Instant>);

impl Deadline {
    pub(super) fn after(timeout: Duration) -> Self {
        Self(Instant::now().checked_add(timeout))
    }

    pub(super) fn has_passed(self) -> bool {
        self.0.is_some_and(|deadline| Instant::now() >= deadline)
    }
}

#[derive(Debug)]
pub(super) struct Backend {
    file: Arc<dyn StorageBackend>,
    timeout: Duration,
    is_exclusive: bool,
    /// The header as of this handle's last good sync, if no one else can write it.
    synced_header: Mutex<Option<Header>>,
    early: Mutex<EarlySync>,
    repeats: Mutex<Repeats>,
    pub(super) watch: Arc<OverwriteWatch>,
}

impl Backend {
    pub(super) fn new(file: Arc<dyn StorageBackend>, settings: &Settings) -> Self {
        let is_exclusive = settings.access == Access::Exclusive;
        let (synced_header, early, repeats) = Default::default();
        let watch = Arc::new(OverwriteWatch::new(is_exclusive));
        Self { file, timeout: settings.timeout, is_exclusive, synced_header, early, repeats, watch }
    }

    fn header(&self) -> Outcome<Header> {
        let mut header = [0; _];
        self.file.read(0, &mut header).map(|()| header)
    }

    /// After a failed sync, Linux still shows the lost writes to reads, but no later sync tries them again. A recovery
    /// would find the commit whole and build on it, and the next power loss would leave a hole under everything later.
    ///
    /// An exclusive commit syncs its pages and its header together, so it is taken back. A shared one syncs its pages
    /// first, so only the header needs writing again. redb syncs only under its write lock.
    fn mend_header(&self) -> Outcome<()> {
        self.file.write(0, &self.synced_header.lock().map_or_else(|| self.header(), Ok)?)
    }

    fn through_turnstile(&self, turnstile: Bound<u64>, attempt: impl Fn() -> Outcome<bool>) -> Outcome<()> {
        let deadline = Deadline::after(self.timeout);
        wait(deadline, || self.file.try_lock_range(turnstile, turnstile))?;
        let locked = wait(deadline, attempt);
        self.file.unlock_range(turnstile, turnstile).and(locked)
    }
}

fn wait(deadline: Deadline, attempt: impl Fn() -> Outcome<bool>) -> Outcome<()> {
    poll(deadline, || attempt().map(|locked| locked.then_some(())))?
        .ok_or_else(|| BackendError::Io(io::ErrorKind::WouldBlock.into()))
}

impl StorageBackend for Backend {
    fn len(&self) -> Outcome<u64> {
        self.file.len()
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Outcome<()> {
        own_code(|| {
            self.file.read(offset, out)?;
            shortcuts::note_read(offset, out);
            if offset == 0 { self.watch.read(out).map_err(BackendError::Io) } else { Ok(()) }
        })
    }

    fn set_len(&self, len: u64) -> Outcome<()> {
        own_code(|| {
            self.watch.require_same_file().map_err(BackendError::Io)?;
            self.file.set_len(len)
        })
    }

    fn sync_data(&self) -> Outcome<()> {
        own_code(|| {
            *self.repeats.lock() = Repeats::default();
            let (synced, synced_early) = (self.file.sync_data(), self.early.lock().finish());
            // The sync's own error is the one to report.
            synced_early.and(synced).inspect_err(|_| _ = self.mend_header())?;
            if self.is_exclusive {
                *self.synced_header.lock() = Some(self.header()?);
            }
            Ok(())
        })
    }

    fn write(&self, offset: u64, data: &[u8]) -> Outcome<()> {
        own_code(|| {
            self.watch.require_same_file().map_err(BackendError::Io)?;
            // No header may point at pages whose loss only the early sync has heard of, even if the process then dies.
            if offset == 0 {
                self.early.lock().finish()?;
                self.watch.wrote(data);
            } else if self.repeats.lock().is_repeat(&*self.file, offset, data)? {
                return Ok(());
            }
            self.file.write(offset, data).map(|()| self.early.lock().wrote(&self.file, data.len()))
        })
    }

    fn close(&self) -> Outcome<()> {
        own_code(|| {
            let synced_early = self.early.lock().finish();
            self.file.close().and(synced_early)
        })
    }

    fn try_lock_range(&self, start: Bound<u64>, end: Bound<u64>) -> Outcome<bool> {
        self.file.try_lock_range(start, end)
    }

    fn try_lock_shared_range(&self, start: Bound<u64>, end: Bound<u64>) -> Outcome<bool> {
        self.file.try_lock_shared_range(start, end)
    }

    fn lock_range(&self, start: Bound<u64>, end: Bound<u64>) -> Outcome<()> {
        let attempt = || self.file.try_lock_range(start, end);
        match start {
            // The header is held only briefly, so it is usually free at once.
            Bound::Included(0) if attempt()? => Ok(()),
            Bound::Included(0) => self.through_turnstile(HEADER_TURNSTILE, attempt),
            _ => self.through_turnstile(WRITER_TURNSTILE, attempt),
        }
    }

    fn lock_shared_range(&self, start: Bound<u64>, end: Bound<u64>) -> Outcome<()> {
        let attempt = || self.file.try_lock_shared_range(start, end);
        if attempt()? { Ok(()) } else { wait(Deadline::after(self.timeout), attempt) }
    }

    fn unlock_range(&self, start: Bound<u64>, end: Bound<u64>) -> Outcome<()> {
        self.file.unlock_range(start, end)
    }

    fn query_lock_range(&self, start: Bound<u64>, end: Bound<u64>) -> Outcome<bool> {
        self.file.query_lock_range(start, end)
    }
}
