//! fjall with LZ4, large values kept apart from the keys, and a synced journal.

use std::path::Path;
use std::sync::Mutex;

use anyhow::{Context, Result, ensure};
use fjall::{Database, Keyspace, KeyspaceCreateOptions, KvSeparationOptions, PersistMode, Readable};

use super::{Sha256Digest, Store, checked, digest_range, event_key, in_parallel, log_row, sha256};
use crate::corpus::Object;

pub struct Fjall {
    database: Database,
    objects: Keyspace,
    paths: Keyspace,
    log: Keyspace,
    events: Keyspace,
    /// The log's length. Holding it makes the check that a name is new one step with the write.
    logged: Mutex<u64>,
}

impl Fjall {
    pub fn open(folder: &Path) -> Result<Self> {
        let database = Database::builder(folder).cache_size(64 << 20).open()?;
        let separated = || KeyspaceCreateOptions::default().with_kv_separation(Some(KvSeparationOptions::default()));
        let objects = database.keyspace("objects", separated)?;
        let paths = database.keyspace("paths", KeyspaceCreateOptions::default)?;
        let log = database.keyspace("log", KeyspaceCreateOptions::default)?;
        let events = database.keyspace("events", KeyspaceCreateOptions::default)?;
        Ok(Self { logged: Mutex::new(log.len()? as u64), database, objects, paths, log, events })
    }
}

impl Store for Fjall {
    fn save(&self, objects: &[Object]) -> Result<()> {
        let digests: Vec<_> = objects.iter().map(|object| sha256(&object.bytes)).collect();
        let mut logged = self.logged.lock().expect("no writer panics");
        let mut batch = self.database.batch().durability(Some(PersistMode::SyncData));
        for (object, digest) in objects.iter().zip(&digests) {
            ensure!(!self.paths.contains_key(object.id.as_str())?, "a name is taken");
            batch.insert(&self.objects, digest, &object.bytes[..]);
            batch.insert(&self.paths, object.id.as_str(), digest);
            batch.insert(&self.log, logged.to_be_bytes(), log_row(object, digest));
            *logged += 1;
        }
        Ok(batch.commit()?)
    }

    fn append(&self, stream: u32, seq: u32, event: &[u8]) -> Result<()> {
        let mut batch = self.database.batch().durability(Some(PersistMode::SyncData));
        batch.insert(&self.events, event_key(stream, seq).to_be_bytes(), event);
        Ok(batch.commit()?)
    }

    fn read(&self, objects: &[&Object]) -> Result<Vec<Vec<u8>>> {
        let snapshot = self.database.snapshot();
        let read = |object: &&Object| {
            let digest = snapshot.get(&self.paths, object.id.as_str())?.context("a name is missing")?;
            Ok(checked(&digest, &snapshot.get(&self.objects, &digest)?.context("an object is missing")?)?.to_vec())
        };
        objects.iter().map(read).collect()
    }

    fn read_by_digest(&self, digest: &Sha256Digest) -> Result<Vec<u8>> {
        Ok(checked(digest, &self.objects.get(digest)?.context("an object is missing")?)?.to_vec())
    }

    fn scan(&self, threads: usize) -> Result<u64> {
        in_parallel(threads, |part| {
            let (start, end) = digest_range(part, threads);
            let rows = self.objects.range(start..end).map(|row| row.into_inner());
            rows.map(|row| row.map(|(digest, bytes)| Ok(checked(&digest, &bytes)?.len() as u64))?).sum()
        })
    }
}
