//! Filling a store with a corpus, and what that costs in time and space.

use std::path::Path;

use anyhow::{Result, ensure};
use tempfile::TempDir;
use walkdir::os::unix::MetadataExt;

use super::payload;
use crate::Bench;
use crate::corpus::Object;
use crate::measures::*;
use crate::stores::{self, Store};

pub const SMALL_INGEST_BATCH: usize = 20_000;

/// How a corpus is ingested, and the measures that record the ingest.
pub struct Ingest {
    batch: usize,
    /// What the rate counts: bytes or objects.
    amount: fn(&[Object]) -> u64,
    rate: Measure,
    /// A store may put work off until it closes, or until it next opens.
    closing: Measure,
    reopening: Measure,
    space: Measure,
}

pub const MIXED: Ingest =
    Ingest { batch: 5000, amount: payload, rate: INGEST, closing: CLOSE, reopening: REOPEN, space: DISK };
pub const SMALL: Ingest = Ingest {
    batch: SMALL_INGEST_BATCH,
    amount: |objects| objects.len() as u64,
    rate: SMALL_INGEST,
    closing: SMALL_CLOSE,
    reopening: SMALL_REOPEN,
    space: SMALL_DISK,
};
pub const TENTH: Ingest =
    Ingest { rate: TENTH_INGEST, closing: TENTH_CLOSE, reopening: TENTH_REOPEN, space: TENTH_DISK, ..SMALL };

/// A store that holds a corpus. The store closes before its folder is removed.
pub struct Filled {
    pub name: &'static str,
    pub store: Box<dyn Store>,
    pub folder: TempDir,
    /// The bytes of the corpus.
    pub payload: u64,
}

impl Filled {
    /// Checks every object on `threads` threads, and gives the bytes hashed.
    pub fn scan(&self, threads: usize) -> Result<u64> {
        whole(self.store.scan(threads)?, self.payload)
    }

    /// Closes the store, does `work` in its folder, and opens the store again.
    pub fn while_closed(self, work: impl FnOnce(&Path) -> Result<()>) -> Result<Self> {
        let Self { name, store, folder, payload } = self;
        drop(store);
        work(folder.path())?;
        Ok(Self { name, store: stores::open(name, folder.path())?, folder, payload })
    }
}

/// Checks that the bytes that a scan `hashed` are the whole `payload`, and gives them back.
pub fn whole(hashed: u64, payload: u64) -> Result<u64> {
    ensure!(hashed == payload, "the scan hashed {hashed} bytes of {payload}");
    Ok(hashed)
}

/// The bytes of disk that `folder` takes.
pub fn allocated(folder: &Path) -> Result<u64> {
    walkdir::WalkDir::new(folder).into_iter().map(|entry| Ok(entry?.metadata()?.blocks() * 512)).sum()
}

impl Bench {
    /// Ingests `objects` into a new store, then closes it, measures its space and opens it again.
    pub(super) fn fill(&mut self, name: &'static str, objects: &[Object], ingest: &Ingest) -> Result<Filled> {
        let (folder, payload, amount) = (self.folder()?, payload(objects), (ingest.amount)(objects));
        let store = stores::open(name, folder.path())?;
        self.results.time(ingest.rate, name, || {
            objects.chunks(ingest.batch).try_for_each(|batch| store.save(batch)).map(|()| amount)
        })?;
        self.results.time_once(ingest.closing, name, || drop(store));
        self.results.add(ingest.space, name, allocated(folder.path())? as f64 / payload as f64);
        let store = self.results.time_once(ingest.reopening, name, || stores::open(name, folder.path()))?;
        Ok(Filled { name, store, folder, payload })
    }

    pub(super) fn fill_all(&mut self, objects: &[Object], ingest: &Ingest) -> Result<Vec<Filled>> {
        self.stores.rotate_left(1);
        let filled = self.stores.clone().into_iter().map(|name| self.fill(name, objects, ingest));
        let filled = filled.collect::<Result<Vec<_>>>()?;
        // The first pass brings each store into the page cache and its own mappings.
        filled.iter().try_for_each(|one| one.scan(1).map(drop))?;
        Ok(filled)
    }
}
