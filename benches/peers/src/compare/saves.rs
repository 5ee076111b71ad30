//! Durable saves of one object each, into stores that hold the mixed corpus.

use anyhow::Result;

use super::Filled;
use crate::Bench;
use crate::corpus::{self, Object};
use crate::latencies::Latencies;
use crate::measures::*;
use crate::stores::{ROMDB, Romdb, Store, in_parallel, open_archive};

const THREADS: usize = 16;

/// Saves each of `objects` in a transaction of its own.
pub fn save_singly(store: &dyn Store, objects: &[Object]) -> Result<u64> {
    objects.chunks(1).try_for_each(|one| store.save(one)).map(|()| objects.len() as u64)
}

impl Bench {
    /// One turn, in which every store saves the same new objects.
    pub(super) fn saves(&mut self, filled: &mut Vec<Filled>) -> Result<()> {
        let saves = self.sizes.saves;
        let fresh = corpus::mixed(self.random.u64(..), saves * 4);
        let (single, exclusive, threaded) = (&fresh[..saves], &fresh[saves..saves * 2], &fresh[saves * 2..]);
        let share =
            |thread: usize| &threaded[thread * threaded.len() / THREADS..(thread + 1) * threaded.len() / THREADS];
        for one in filled.iter() {
            let mut latencies = Latencies::default();
            self.results.time(SAVE, one.name, || {
                single.chunks(1).map(|object| latencies.time(|| one.store.save(object)).map(|()| 1)).sum()
            })?;
            for (measure, percent) in [(SAVE_MEDIAN, 50), (SAVE_P99, 99), (SAVE_SLOWEST, 100)] {
                self.results.add_duration(measure, one.name, latencies.percentile(percent));
            }
            self.results.time(SAVE_THREADS, one.name, || {
                in_parallel(THREADS, |thread| save_singly(&*one.store, share(thread)))
            })?;
        }
        let at = filled.iter().position(|one| one.name == ROMDB).expect("romdb is in every run");
        let reopened = filled.remove(at).while_closed(|folder| {
            let alone = Romdb(open_archive(folder, true)?);
            self.results.time(SAVE_EXCLUSIVE, ROMDB, || save_singly(&alone, exclusive))
        })?;
        filled.push(reopened);
        Ok(())
    }
}
