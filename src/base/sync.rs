//! Locks between threads: the standard library's, without poisoning.
//!
//! They keep all their state in themselves, so a new lock works in a forked child. Those of `parking_lot` share one table
//! of waiting threads, and a child that inherits entries in it can hang on any lock.

use std::collections::VecDeque;
use std::sync::{self, Condvar, MutexGuard, PoisonError, RwLockReadGuard, RwLockWriteGuard};
use std::time::Duration;

#[derive(Debug, Default)]
pub(crate) struct Mutex<T>(sync::Mutex<T>);

impl<T> Mutex<T> {
    pub(crate) const fn new(value: T) -> Self {
        Self(sync::Mutex::new(value))
    }

    pub(crate) fn lock(&self) -> MutexGuard<'_, T> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    #[cfg(any(feature = "server", feature = "mcp"))]
    pub(crate) fn try_lock(&self) -> Option<MutexGuard<'_, T>> {
        match self.0.try_lock() {
            Ok(guard) => Some(guard),
            Err(sync::TryLockError::Poisoned(poisoned)) => Some(poisoned.into_inner()),
            Err(sync::TryLockError::WouldBlock) => None,
        }
    }

    pub(crate) fn get_mut(&mut self) -> &mut T {
        self.0.get_mut().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn into_inner(self) -> T {
        self.0.into_inner().unwrap_or_else(PoisonError::into_inner)
    }
}

#[derive(Debug, Default)]
pub(crate) struct RwLock<T>(sync::RwLock<T>);

impl<T> RwLock<T> {
    pub(crate) const fn new(value: T) -> Self {
        Self(sync::RwLock::new(value))
    }

    pub(crate) fn read(&self) -> RwLockReadGuard<'_, T> {
        self.0.read().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn write(&self) -> RwLockWriteGuard<'_, T> {
        self.0.write().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A lock that threads get in the order in which they asked, and for which a wait can time out.
#[derive(Default)]
pub(crate) struct Turns {
    line: Mutex<Line>,
    has_moved: Condvar,
}

#[derive(Default)]
struct Line {
    next_ticket: u64,
    /// The first ticket has the turn.
    tickets: VecDeque<u64>,
}

/// A place in the line, which is given up when this is dropped.
pub(crate) struct Turn<'t> {
    turns: &'t Turns,
    ticket: u64,
}

impl Turns {
    /// `None` if the turn has not come within `timeout`.
    pub(crate) fn wait(&self, timeout: Duration) -> Option<Turn<'_>> {
        let mut line = self.line.lock();
        let ticket = line.next_ticket;
        line.next_ticket += 1;
        line.tickets.push_back(ticket);
        let is_behind = |line: &mut Line| line.tickets.front() != Some(&ticket);
        let woken = self.has_moved.wait_timeout_while(line, timeout, is_behind);
        let has_come = !woken.unwrap_or_else(PoisonError::into_inner).1.timed_out();
        let turn = Turn { turns: self, ticket };
        has_come.then_some(turn)
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        let mut line = self.turns.line.lock();
        line.tickets.retain(|ticket| *ticket != self.ticket);
        // Waking takes a system call, even if nobody waits.
        if !line.tickets.is_empty() {
            self.turns.has_moved.notify_all();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn turns_come_in_order_and_skip_whoever_gave_up() {
        let (turns, order) = (Turns::default(), Mutex::new(Vec::new()));
        let first = turns.wait(Duration::ZERO).unwrap();
        assert!(turns.wait(Duration::from_millis(1)).is_none());
        std::thread::scope(|scope| {
            for number in 0..4 {
                let (turns, order) = (&turns, &order);
                scope.spawn(move || turns.wait(Duration::MAX).map(|_turn| order.lock().push(number)));
                while turns.line.lock().tickets.len() < number + 2 {
                    std::thread::yield_now();
                }
            }
            drop(first);
        });
        assert_eq!(order.into_inner(), [0, 1, 2, 3]);
    }
}
