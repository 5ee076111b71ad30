//! Bounding the requests that wait for new events. Each holds a worker, which other requests need too.

use std::collections::HashMap;

use crate::base::error::{Error, Result};
use crate::base::sync::Mutex;

/// Counts the requests that are waiting, by the name of their subject.
pub struct Waiters {
    most: usize,
    by_subject: Mutex<HashMap<String, usize>>,
}

/// Permission for one request to wait. Dropping it frees the place.
pub struct Waiter<'w> {
    waiters: &'w Waiters,
    subject: &'w str,
}

impl Waiters {
    /// Lets half of the `workers` wait, so that the other half is always there for work.
    pub fn among(workers: usize) -> Self {
        Self { most: workers / 2, by_subject: Mutex::default() }
    }

    /// Takes a place. One subject gets at most half of the places, so that it cannot keep the others from waiting.
    pub fn admit<'w>(&'w self, subject: &'w str) -> Result<Waiter<'w>> {
        let mut by_subject = self.by_subject.lock();
        let own = by_subject.get(subject).copied().unwrap_or(0);
        if own >= self.most.div_ceil(2) || by_subject.values().sum::<usize>() >= self.most {
            return Err(Error::busy(
                "there is no new event yet, and the server has no room for another request to wait",
            )
            .with_help("ask again in a moment"));
        }
        by_subject.insert(subject.to_owned(), own + 1);
        Ok(Waiter { waiters: self, subject })
    }
}

impl Drop for Waiter<'_> {
    fn drop(&mut self) {
        if let Some(count) = self.waiters.by_subject.lock().get_mut(self.subject) {
            *count -= 1;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn half_of_the_workers_may_wait_and_one_subject_gets_half_of_those_places() {
        let waiters = Waiters::among(8);
        let mut waiting = Vec::from(["a", "a", "b"].map(|subject| waiters.admit(subject).unwrap()));
        assert!(waiters.admit("a").is_err());
        waiting.push(waiters.admit("c").unwrap());
        assert!(waiters.admit("d").is_err());
        waiting.clear();
        assert!(waiters.admit("a").is_ok());
        assert!(Waiters::among(1).admit("a").is_err());
    }
}
