//! redb alone, with its default, fully synced commits and a 64 MiB cache.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use redb::{Database, ReadableDatabase, ReadableTable, ReadableTableMetadata, TableDefinition};

use super::{Sha256Digest, Store, checked, digest_range, event_key, in_parallel, log_row, sha256};
use crate::corpus::Object;

const OBJECTS: TableDefinition<&[u8], &[u8]> = TableDefinition::new("objects");
const PATHS: TableDefinition<&[u8], &[u8]> = TableDefinition::new("paths");
const LOG: TableDefinition<u64, &[u8]> = TableDefinition::new("log");
const EVENTS: TableDefinition<u64, &[u8]> = TableDefinition::new("events");

pub struct Redb(Database);

impl Redb {
    /// The first save creates the tables.
    pub fn open(folder: &Path) -> Result<Self> {
        Ok(Self(Database::builder().set_cache_size(64 << 20).create(folder.join("bench.redb"))?))
    }
}

impl Store for Redb {
    fn save(&self, objects: &[Object]) -> Result<()> {
        let digests: Vec<_> = objects.iter().map(|object| sha256(&object.bytes)).collect();
        let transaction = self.0.begin_write()?;
        {
            let mut contents = transaction.open_table(OBJECTS)?;
            let mut paths = transaction.open_table(PATHS)?;
            let mut log = transaction.open_table(LOG)?;
            for (number, (object, digest)) in (log.len()?..).zip(objects.iter().zip(&digests)) {
                ensure!(contents.insert(&digest[..], &object.bytes[..])?.is_none(), "a digest is taken");
                ensure!(paths.insert(object.id.as_str().as_bytes(), &digest[..])?.is_none(), "a name is taken");
                log.insert(number, &log_row(object, digest)[..])?;
            }
        }
        Ok(transaction.commit()?)
    }

    fn append(&self, stream: u32, seq: u32, event: &[u8]) -> Result<()> {
        let transaction = self.0.begin_write()?;
        transaction.open_table(EVENTS)?.insert(event_key(stream, seq), event)?;
        Ok(transaction.commit()?)
    }

    fn read(&self, objects: &[&Object]) -> Result<Vec<Vec<u8>>> {
        let snapshot = self.0.begin_read()?;
        let (paths, contents) = (snapshot.open_table(PATHS)?, snapshot.open_table(OBJECTS)?);
        let read = |object: &&Object| {
            let digest = paths.get(object.id.as_str().as_bytes())?.context("a name is missing")?;
            let bytes = contents.get(digest.value())?.context("an object is missing")?;
            Ok(checked(digest.value(), bytes.value())?.to_vec())
        };
        objects.iter().map(read).collect()
    }

    fn read_by_digest(&self, digest: &Sha256Digest) -> Result<Vec<u8>> {
        let snapshot = self.0.begin_read()?;
        let contents = snapshot.open_table(OBJECTS)?;
        let bytes = contents.get(&digest[..])?.context("an object is missing")?;
        Ok(checked(digest, bytes.value())?.to_vec())
    }

    fn scan(&self, threads: usize) -> Result<u64> {
        in_parallel(threads, |part| {
            let (snapshot, (start, end)) = (self.0.begin_read()?, digest_range(part, threads));
            let contents = snapshot.open_table(OBJECTS)?;
            let rows = contents.range(&start[..]..&end[..])?;
            rows.map(|row| row.map(|(digest, bytes)| Ok(checked(digest.value(), bytes.value())?.len() as u64))?).sum()
        })
    }
}
