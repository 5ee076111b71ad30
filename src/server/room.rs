//! The memory that large request bodies share.
//!
//! A body holds room only for the bytes that have arrived. A slow sender therefore cannot keep others out by announcing
//! a large body.
//!
//! Half-received bodies could fill the room and then wait for one another for ever. To prevent that, a body gets more
//! room only if there is still an order in which all bodies can finish. This is Dijkstra's banker's algorithm, for one
//! resource.

use std::collections::HashMap;
use std::sync::Arc;

use crate::base::sync::Mutex;
use tokio::sync::Notify;

pub(super) struct Room {
    accounts: Mutex<Accounts>,
    /// Signals that a body has given room back, or will ask for no more.
    eased: Notify,
}

struct Accounts {
    free: usize,
    bodies: HashMap<u64, Account>,
    next_id: u64,
}

#[derive(Clone, Copy)]
struct Account {
    held: usize,
    /// The most bytes that the body may still ask for.
    outstanding: usize,
}

/// One body's part of the room, which is given back when this is dropped.
pub(super) struct Share {
    room: Arc<Room>,
    id: u64,
}

impl Room {
    pub(super) fn new(bytes: usize) -> Arc<Self> {
        let accounts = Accounts { free: bytes, bodies: HashMap::new(), next_id: 0 };
        Arc::new(Self { accounts: Mutex::new(accounts), eased: Notify::new() })
    }

    /// An empty share, for a body of up to `most` bytes. `most` must not exceed the whole room.
    pub(super) fn share(self: &Arc<Self>, most: usize) -> Share {
        let mut accounts = self.accounts.lock();
        let id = accounts.next_id;
        accounts.next_id += 1;
        accounts.bodies.insert(id, Account { held: 0, outstanding: most });
        Share { room: self.clone(), id }
    }
}

impl Share {
    /// Waits until the share holds `bytes` in all.
    pub(super) async fn grow_to(&self, bytes: usize) {
        loop {
            // Subscribe before the attempt, so that no change after the attempt is missed.
            let eased = self.room.eased.notified();
            if self.try_grow_to(bytes) {
                return;
            }
            eased.await;
        }
    }

    fn try_grow_to(&self, bytes: usize) -> bool {
        let mut accounts = self.room.accounts.lock();
        let before = accounts.bodies[&self.id];
        let more = bytes.saturating_sub(before.held);
        let Some(free) = accounts.free.checked_sub(more) else { return false };
        let after = Account { held: before.held + more, outstanding: before.outstanding.saturating_sub(more) };
        let others = accounts.bodies.iter().filter(|(id, _)| **id != self.id).map(|(_, account)| *account);
        // All bodies could finish before this growth. If this body can now finish first, it gives its room back, and
        // the others can still finish. Only otherwise is the full check needed.
        let is_safe = after.outstanding <= free || can_all_finish(free, others.chain([after]).collect());
        if is_safe {
            accounts.free = free;
            accounts.bodies.insert(self.id, after);
        }
        is_safe
    }

    /// Notes that the whole body is here.
    pub(super) fn finish(&self) {
        self.room.accounts.lock().bodies.entry(self.id).and_modify(|account| account.outstanding = 0);
        self.room.eased.notify_waiters();
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        let mut accounts = self.room.accounts.lock();
        accounts.free += accounts.bodies.remove(&self.id).map_or(0, |account| account.held);
        self.room.eased.notify_waiters();
    }
}

/// Whether all bodies can finish one after another. The body that needs least goes first, and each frees what it holds.
fn can_all_finish(free: usize, mut bodies: Vec<Account>) -> bool {
    bodies.sort_unstable_by_key(|body| body.outstanding);
    bodies.iter().try_fold(free, |free, body| (body.outstanding <= free).then_some(free + body.held)).is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_a_body_only_announces_takes_no_room() {
        let room = Room::new(100);
        let slow: Vec<_> = (0..20).map(|_| room.share(50)).collect();
        assert!(slow.iter().all(|share| share.try_grow_to(1)));
        assert!(room.share(50).try_grow_to(50));
    }

    #[test]
    fn bodies_that_arrive_in_any_order_all_finish_within_the_room() {
        let mut random = fastrand::Rng::with_seed(7);
        for _ in 0..200 {
            let room = Room::new(100);
            let sizes = (0..12).map(|_| random.usize(1..=50));
            // Every other body is chunked, so all that is known of it is the limit.
            let mut bodies: Vec<_> = sizes
                .zip([true, false].repeat(6))
                .map(|(size, known)| (room.share(if known { size } else { 50 }), 0, size))
                .collect();
            while !bodies.is_empty() {
                random.shuffle(&mut bodies);
                let next = |held: usize, size: usize| size.min(held + 7);
                let grown = bodies.iter().position(|(share, held, size)| share.try_grow_to(next(*held, *size)));
                let (_, held, size) = &mut bodies[grown.expect("every body waits for another")];
                *held = next(*held, *size);
                assert!(bodies.iter().map(|(_, held, _)| held).sum::<usize>() <= 100);
                bodies.retain(|(_, held, size)| held < size);
            }
            assert_eq!(room.accounts.lock().free, 100);
        }
    }
}
