//! Reads and loads on one thread, with a warm page cache and no writer.

use std::path::Path;

use anyhow::{Result, ensure};

use super::{Filled, TURNS, romdb_among};
use crate::Bench;
use crate::corpus::Object;
use crate::measures::*;
use crate::stores::{ROMDB, Sha256Digest, Store, open_reader, sha256};

const READ_BATCH: usize = 256;

/// Checks that `bytes` are as long as `object`. The store has checked their digest.
pub fn require_same_length(bytes: &[u8], object: &Object) -> Result<()> {
    ensure!(bytes.len() == object.bytes.len(), "another object came back for {}", object.id);
    Ok(())
}

/// Reads `objects` by id, `batch` at a time, and gives their number.
pub fn read(store: &dyn Store, objects: &[&Object], batch: usize) -> Result<u64> {
    for batch in objects.chunks(batch) {
        let contents = store.read(batch)?;
        ensure!(contents.len() == batch.len(), "the read missed objects");
        contents.iter().zip(batch).try_for_each(|(bytes, object)| require_same_length(bytes, object))?;
    }
    Ok(objects.len() as u64)
}

/// Loads each of `objects` by id, and gives their number.
pub fn load(store: &dyn Store, objects: &[&Object]) -> Result<u64> {
    objects.iter().map(|object| require_same_length(&store.load(object)?, object).map(|()| 1)).sum()
}

fn with_digests<'a>(objects: &[&'a Object]) -> Vec<(Sha256Digest, &'a Object)> {
    objects.iter().map(|&object| (sha256(&object.bytes), object)).collect()
}

/// Gets each of `objects` by its digest, and gives their number.
fn by_digest(objects: &[(Sha256Digest, &Object)], get: impl Fn(&Sha256Digest) -> Result<Vec<u8>>) -> Result<u64> {
    objects.iter().map(|(digest, object)| require_same_length(&get(digest)?, object).map(|()| 1)).sum()
}

impl Bench {
    /// Picks `count` of `objects` at random. An object may come more than once.
    pub(super) fn pick<'a>(&mut self, objects: &'a [Object], count: usize) -> Vec<&'a Object> {
        (0..count).map(|_| &objects[self.random.usize(..objects.len())]).collect()
    }

    pub(super) fn shuffled<'a>(&mut self, objects: &'a [Object]) -> Vec<&'a Object> {
        let mut each_once: Vec<_> = objects.iter().collect();
        self.random.shuffle(&mut each_once);
        each_once
    }

    /// Each measure has its own fifth of the objects, so no handle meets an object twice.
    pub(super) fn first_reads(&mut self, filled: &[Filled], objects: &[Object]) -> Result<()> {
        let (each_once, length) = (self.shuffled(objects), objects.len() / 5);
        let share = |number: usize| &each_once[number * length..][..length];
        self.time_each(FIRST_READ, filled, |one| read(&*one.store, share(0), 1))?;
        self.time_each(FIRST_READ_BATCHED, filled, |one| read(&*one.store, share(1), READ_BATCH))?;
        self.time_each(FIRST_LOAD, filled, |one| load(&*one.store, share(2)))?;
        let (to_read, to_load) = (with_digests(share(3)), with_digests(share(4)));
        self.time_each(FIRST_READ_BY_DIGEST, filled, |one| {
            by_digest(&to_read, |digest| one.store.read_by_digest(digest))
        })?;
        let romdb = &romdb_among(filled).store;
        self.results.time(FIRST_LOAD_BY_DIGEST, ROMDB, || by_digest(&to_load, |digest| romdb.load_by_digest(digest)))
    }

    /// Every store first reads every object once, which is not timed.
    pub(super) fn repeated_reads(&mut self, filled: &[Filled], objects: &[Object]) -> Result<()> {
        let each_once = self.shuffled(objects);
        filled.iter().try_for_each(|one| read(&*one.store, &each_once, READ_BATCH).map(drop))?;
        for _ in 0..TURNS {
            for (measure, batch) in [(READ, 1), (READ_BATCHED, READ_BATCH)] {
                let picked = self.pick(objects, objects.len() / 3);
                self.time_each(measure, filled, |one| read(&*one.store, &picked, batch))?;
            }
        }
        Ok(())
    }

    /// Each turn reads a twentieth of the objects and loads another, so no handle meets an object twice.
    pub(super) fn first_small_reads(&mut self, filled: &[Filled], objects: &[Object]) -> Result<()> {
        let (each_once, length) = (self.shuffled(objects), objects.len() / 20);
        for turn in each_once.chunks(2 * length).take(TURNS) {
            let (to_read, to_load) = turn.split_at(length);
            self.time_each(SMALL_READ, filled, |one| read(&*one.store, to_read, 1))?;
            self.results.time(SMALL_LOAD, ROMDB, || load(&*romdb_among(filled).store, to_load))?;
        }
        Ok(())
    }

    /// What `romdb get` does: opens the file, and loads one ROM under the ledger's signatures.
    pub(super) fn open_and_get(&mut self, measure: Measure, folder: &Path, objects: &[Object]) -> Result<()> {
        let picked = self.pick(objects, 200);
        let get = |object: &&Object| Ok(open_reader(folder)?.load(&object.id).map(|_| 1)?);
        self.results.time(measure, ROMDB, || picked.iter().map(get).sum())
    }
}
