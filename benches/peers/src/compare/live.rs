//! Loads on two threads, while a third thread saves single objects to the same store.

use std::time::Instant;

use anyhow::Result;

use super::reads::require_same_length;
use super::{Filled, save_singly};
use crate::Bench;
use crate::corpus::{self, Object};
use crate::latencies::Latencies;
use crate::measures::*;
use crate::stores::Store;

const READERS: usize = 2;

/// Loads `objects` over and over until `is_done`, and at least once.
fn load_until(store: &dyn Store, objects: &[&Object], is_done: impl Fn() -> bool) -> Result<Latencies> {
    let mut latencies = Latencies::default();
    for object in objects.iter().cycle() {
        require_same_length(&latencies.time(|| store.load(object))?, object)?;
        if is_done() {
            break;
        }
    }
    Ok(latencies)
}

impl Bench {
    /// One turn. The writer sets its length, so that every store ends with the same objects.
    pub(super) fn reads_beside_writer(&mut self, filled: &[Filled], objects: &[Object]) -> Result<()> {
        let (fresh, each_once) = (corpus::mixed(self.random.u64(..), self.sizes.saves), self.shuffled(objects));
        for Filled { name, store, .. } in filled {
            let connections = (0..READERS).map(|_| store.connection_for_thread()).collect::<Result<Vec<_>>>()?;
            let started = Instant::now();
            let latencies = std::thread::scope(|scope| {
                let writer = scope.spawn(|| self.results.time(LIVE_SAVE, name, || save_singly(&**store, &fresh)));
                let latencies = std::thread::scope(|scope| {
                    let shares = each_once.chunks(each_once.len().div_ceil(READERS));
                    let readers: Vec<_> = std::iter::zip(&connections, shares)
                        .map(|(own, share)| {
                            let (store, writer) = (own.as_ref().unwrap_or(store), &writer);
                            scope.spawn(move || load_until(&**store, share, || writer.is_finished()))
                        })
                        .collect();
                    readers.into_iter().map(|reader| reader.join().expect("a reader panicked")).collect()
                });
                writer.join().expect("the writer panicked").and(latencies)
            });
            let (elapsed, mut latencies): (_, Latencies) = (started.elapsed(), latencies?);
            self.results.add_rate(LIVE_READ, name, latencies.count(), elapsed);
            for (measure, percent) in [(LIVE_READ_MEDIAN, 50), (LIVE_READ_P99, 99)] {
                self.results.add_duration(measure, name, latencies.percentile(percent));
            }
        }
        Ok(())
    }
}
