//! romdb alone, with more small objects than the benchmark holds in memory at once.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::fill::{SMALL_INGEST_BATCH, allocated};
use super::payload;
use super::reads::read;
use crate::Bench;
use crate::corpus::{self, Object};
use crate::measures::*;
use crate::memory::Job;
use crate::stores::{self, ROMDB};

/// One object in this many is read.
const SAMPLE: usize = 100;

/// The batches of `count` objects, which are made one at a time.
fn batches(count: usize) -> impl Iterator<Item = Vec<Object>> {
    let mut objects = corpus::endless_small(3).take(count);
    std::iter::repeat_with(move || Vec::from_iter(objects.by_ref().take(SMALL_INGEST_BATCH)))
        .take_while(|batch| !batch.is_empty())
}

/// Saves `count` objects and closes the archive. The time that it gives leaves out making the objects.
pub fn ingest_huge(folder: &Path, count: usize) -> Result<Duration> {
    let (store, mut elapsed) = (stores::open(ROMDB, folder)?, Duration::ZERO);
    for batch in batches(count) {
        let started = Instant::now();
        store.save(&batch)?;
        elapsed += started.elapsed();
    }
    let started = Instant::now();
    drop(store);
    Ok(elapsed + started.elapsed())
}

impl Bench {
    pub fn huge(&mut self) -> Result<()> {
        let (folder, count) = (self.folder()?, 10 * self.sizes.small);
        for (job, time, memory) in [
            (Job::Ingest { folder: folder.path().to_owned(), count }, HUGE_INGEST, HUGE_INGEST_MEMORY),
            (Job::Verify { folder: folder.path().to_owned() }, HUGE_VERIFY, HUGE_VERIFY_MEMORY),
        ] {
            let cost = job.cost()?;
            self.results.add_duration(time, ROMDB, cost.elapsed);
            self.results.add(memory, ROMDB, cost.peak_mib);
        }
        let (mut bytes, mut sample) = (0, Vec::new());
        for batch in batches(count) {
            bytes += payload(&batch);
            sample.extend(batch.into_iter().step_by(SAMPLE));
        }
        self.results.add(HUGE_DISK, ROMDB, allocated(folder.path())? as f64 / bytes as f64);
        let (store, each_once) = (stores::open(ROMDB, folder.path())?, self.shuffled(&sample));
        self.results.time(HUGE_READ, ROMDB, || read(&*store, &each_once, 1))?;
        self.open_and_get(HUGE_OPEN, folder.path(), &sample)
    }
}
