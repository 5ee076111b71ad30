//! The file under redb, with every wait for a lock made fair and bounded.

use std::io;
use std::ops::Bound;
use std::time::{Duration, Instant};

use redb::{BackendError, StorageBackend};

type Outcome<T> = Result<T, BackendError>;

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

    fn has_passed(self) -> bool {
        self.0.is_some_and(|deadline| Instant::now() >= deadline)
    }
}

#[derive(Debug)]
pub(super) struct BoundedLocks {
    pub(super) file: Box<dyn StorageBackend>,
    pub(super) timeout: Duration,
}

impl BoundedLocks {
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

impl StorageBackend for BoundedLocks {
    fn len(&self) -> Outcome<u64> {
        self.file.len()
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Outcome<()> {
        self.file.read(offset, out)
    }

    fn set_len(&self, len: u64) -> Outcome<()> {
        self.file.set_len(len)
    }

    fn sync_data(&self) -> Outcome<()> {
        self.file.sync_data()
    }

    fn write(&self, offset: u64, data: &[u8]) -> Outcome<()> {
        self.file.write(offset, data)
    }

    fn close(&self) -> Outcome<()> {
        self.file.close()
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
