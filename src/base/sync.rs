//! Locking that outlives a panic.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Takes a lock whose data stays valid even if its last holder panicked.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
