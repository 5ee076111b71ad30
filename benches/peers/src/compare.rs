//! The measures in which the stores take turns at the same work.

use std::hint::black_box;
use std::path::Path;

use anyhow::{Result, ensure};
use sha2::{Digest, Sha256};
use tempfile::TempDir;
use walkdir::os::unix::MetadataExt;

use crate::Bench;
use crate::corpus::{self, Object};
use crate::measures::*;
use crate::memory::Job;
use crate::stores::{self, ROMDB, Romdb, Store, in_parallel, open_archive, open_reader};

const INGEST_BATCH: usize = 5000;
const SMALL_INGEST_BATCH: usize = 20_000;
const READ_BATCH: usize = 256;
/// How often each short measure is repeated in a round.
const TURNS: usize = 3;

/// A store that holds a corpus. The store closes before its folder is removed.
struct Filled {
    name: &'static str,
    store: Box<dyn Store>,
    folder: TempDir,
}

pub fn payload(objects: &[Object]) -> u64 {
    objects.iter().map(|object| object.bytes.len() as u64).sum()
}

/// Hashes each of `messages` in memory, and gives their bytes.
pub fn hash_each<'a>(messages: impl Iterator<Item = &'a [u8]>) -> Result<u64> {
    Ok(messages.inspect(|message| _ = black_box(Sha256::digest(message))).map(|message| message.len() as u64).sum())
}

/// Saves each of `objects` in a transaction of its own.
pub fn save_singly(store: &dyn Store, objects: &[Object]) -> Result<u64> {
    objects.chunks(1).try_for_each(|one| store.save(one)).map(|()| objects.len() as u64)
}

fn read(store: &dyn Store, objects: &[&Object], batch: usize) -> Result<u64> {
    for batch in objects.chunks(batch) {
        let loaded = store.read(batch)?;
        ensure!(
            loaded.iter().map(Vec::len).eq(batch.iter().map(|object| object.bytes.len())),
            "other objects came back"
        );
    }
    Ok(objects.len() as u64)
}

fn scan(store: &dyn Store, threads: usize, objects: &[Object]) -> Result<u64> {
    let bytes = store.scan(threads)?;
    ensure!(bytes == payload(objects), "the scan missed objects");
    Ok(bytes)
}

fn allocated(folder: &Path) -> Result<u64> {
    walkdir::WalkDir::new(folder).into_iter().map(|entry| Ok(entry?.metadata()?.blocks() * 512)).sum()
}

impl Bench {
    /// Ingests `objects` into a new store, then closes it, measures its space and opens it again.
    fn fill(
        &mut self,
        name: &'static str,
        objects: &[Object],
        rate: Measure,
        space: Option<Measure>,
    ) -> Result<Filled> {
        let folder = self.folder()?;
        let store = stores::open(name, folder.path())?;
        let (batch, amount) =
            if rate == INGEST { (INGEST_BATCH, payload(objects)) } else { (SMALL_INGEST_BATCH, objects.len() as u64) };
        self.results
            .time(rate, name, || objects.chunks(batch).try_for_each(|batch| store.save(batch)).map(|()| amount))?;
        drop(store);
        if let Some(space) = space {
            self.results.add(space, name, allocated(folder.path())? as f64 / payload(objects) as f64);
        }
        Ok(Filled { name, store: stores::open(name, folder.path())?, folder })
    }

    fn fill_all(&mut self, objects: &[Object], rate: Measure, space: Measure) -> Result<Vec<Filled>> {
        self.stores.rotate_left(1);
        let filled = self.stores.clone().into_iter().map(|name| self.fill(name, objects, rate, Some(space)));
        let filled = filled.collect::<Result<Vec<_>>>()?;
        // The first pass brings each store into the page cache and its own mappings.
        filled.iter().try_for_each(|one| scan(&*one.store, 1, objects).map(drop))?;
        Ok(filled)
    }

    fn pick<'a>(&mut self, objects: &'a [Object], count: usize) -> Vec<&'a Object> {
        (0..count).map(|_| &objects[self.random.usize(..objects.len())]).collect()
    }

    /// One round on the mixed corpus.
    pub fn mixed(&mut self, objects: &[Object]) -> Result<()> {
        let mut filled = self.fill_all(objects, INGEST, DISK)?;
        let mut each_once: Vec<_> = objects.iter().collect();
        self.random.shuffle(&mut each_once);
        let (singly, batched) = each_once.split_at(objects.len() / 2);
        for (measure, picked, batch) in [(FIRST_READ, singly, 1), (FIRST_READ_BATCHED, batched, READ_BATCH)] {
            filled
                .iter()
                .try_for_each(|one| self.results.time(measure, one.name, || read(&*one.store, picked, batch)))?;
        }
        for _ in 0..TURNS {
            self.results.time(VERIFY_1, SHA2, || hash_each(objects.iter().map(|object| &object.bytes[..])))?;
            for (measure, threads) in [(VERIFY_1, 1), (VERIFY_2, 2)] {
                filled
                    .iter()
                    .try_for_each(|one| self.results.time(measure, one.name, || scan(&*one.store, threads, objects)))?;
            }
            for (measure, batch) in [(READ, 1), (READ_BATCHED, READ_BATCH)] {
                let picked = self.pick(objects, objects.len() / 3);
                filled
                    .iter()
                    .try_for_each(|one| self.results.time(measure, one.name, || read(&*one.store, &picked, batch)))?;
            }
        }
        let saves = self.sizes.saves;
        let fresh = corpus::mixed(self.random.u64(..), saves * 6 * TURNS);
        for turn in fresh.chunks(saves * 6) {
            let (single, exclusive, threaded) = (&turn[..saves], &turn[saves..saves * 2], &turn[saves * 2..]);
            for one in &filled {
                self.results.time(SAVE, one.name, || save_singly(&*one.store, single))?;
                let share = |thread: usize| &threaded[thread * threaded.len() / 16..(thread + 1) * threaded.len() / 16];
                self.results.time(SAVE_THREADS, one.name, || {
                    in_parallel(16, |thread| save_singly(&*one.store, share(thread)))
                })?;
            }
            let Some(at) = filled.iter().position(|one| one.name == ROMDB) else { continue };
            let Filled { name, store, folder } = filled.remove(at);
            drop(store);
            let alone = Romdb(open_archive(folder.path(), true)?);
            self.results.time(SAVE_EXCLUSIVE, name, || save_singly(&alone, exclusive))?;
            drop(alone);
            self.results.add(VERIFY_MEMORY, name, Job::Verify { folder: folder.path().to_owned() }.peak_mib()?);
            filled.push(Filled { name, store: stores::open(name, folder.path())?, folder });
        }
        Ok(())
    }

    /// One round on the small objects, and on a tenth of them for romdb.
    pub fn small(&mut self, objects: &[Object]) -> Result<()> {
        let few = &objects[..objects.len() / 10];
        let filled = self.fill_all(objects, SMALL_INGEST, SMALL_DISK)?;
        let tenth = self.fill(ROMDB, few, TENTH_INGEST, None)?;
        for _ in 0..TURNS {
            let picked = self.pick(objects, few.len() / 2);
            for one in &filled {
                self.results
                    .time(SMALL_VERIFY, one.name, || scan(&*one.store, 1, objects).map(|_| objects.len() as u64))?;
                self.results.time(SMALL_READ, one.name, || read(&*one.store, &picked, 1))?;
                if one.name == ROMDB {
                    self.open_and_get(SMALL_OPEN, one, objects)?;
                }
            }
            self.results.time(TENTH_VERIFY, ROMDB, || scan(&*tenth.store, 1, few).map(|_| few.len() as u64))?;
            self.open_and_get(TENTH_OPEN, &tenth, few)?;
        }
        Ok(())
    }

    /// What `romdb get` does: opens the file, and loads one ROM under the ledger's signatures.
    fn open_and_get(&mut self, measure: Measure, archive: &Filled, objects: &[Object]) -> Result<()> {
        let picked = self.pick(objects, 200);
        let get = |object: &&Object| Ok(open_reader(archive.folder.path())?.load(&object.id).map(|_| 1)?);
        self.results.time(measure, ROMDB, || picked.iter().map(get).sum())
    }
}
