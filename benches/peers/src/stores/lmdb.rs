//! LMDB through heed, with its default, fully synced commits.

use std::ops::Bound;
use std::path::Path;

use anyhow::{Context, Result};
use heed::types::Bytes;
use heed::{CommitOrAbort, Database, Env, EnvOpenOptions, PutFlags};

use super::{Sha256Digest, Store, checked, digest_range, event_key, in_parallel, log_row, sha256};
use crate::corpus::Object;

pub struct Lmdb {
    environment: Env,
    objects: Database<'static, Bytes, Bytes>,
    paths: Database<'static, Bytes, Bytes>,
    log: Database<'static, Bytes, Bytes>,
    events: Database<'static, Bytes, Bytes>,
}

impl Lmdb {
    pub fn open(folder: &Path) -> Result<Self> {
        // SAFETY: the folder is this benchmark's own, and nothing else changes the mapped file.
        let environment = unsafe { EnvOpenOptions::new().map_size(16 << 30).max_dbs(4).open(folder)? };
        let created = environment.create_databases_and_commit(environment.write_txn()?, |opener, transaction| {
            let mut table = |name| opener.create_database::<Bytes, Bytes>(transaction, Some(name));
            heed::Result::Ok(CommitOrAbort::<_, ()>::Commit([
                table("objects")?,
                table("paths")?,
                table("log")?,
                table("events")?,
            ]))
        });
        let [objects, paths, log, events] = created?.unwrap_commit();
        Ok(Self { environment, objects, paths, log, events })
    }
}

impl Store for Lmdb {
    fn save(&self, objects: &[Object]) -> Result<()> {
        let digests: Vec<_> = objects.iter().map(|object| sha256(&object.bytes)).collect();
        let mut transaction = self.environment.write_txn()?;
        for (number, (object, digest)) in (self.log.len(&transaction)?..).zip(objects.iter().zip(&digests)) {
            let (path, row) = (object.id.as_str().as_bytes(), log_row(object, digest));
            self.objects.put_with_flags(&mut transaction, PutFlags::NO_OVERWRITE, digest, &object.bytes)?;
            self.paths.put_with_flags(&mut transaction, PutFlags::NO_OVERWRITE, path, digest)?;
            self.log.put_with_flags(&mut transaction, PutFlags::APPEND, &number.to_be_bytes(), &row)?;
        }
        Ok(transaction.commit()?)
    }

    fn append(&self, stream: u32, seq: u32, event: &[u8]) -> Result<()> {
        let mut transaction = self.environment.write_txn()?;
        self.events.put(&mut transaction, &event_key(stream, seq).to_be_bytes(), event)?;
        Ok(transaction.commit()?)
    }

    fn read(&self, objects: &[&Object]) -> Result<Vec<Vec<u8>>> {
        let snapshot = self.environment.read_txn()?;
        let read = |object: &&Object| {
            let digest = self.paths.get(&snapshot, object.id.as_str().as_bytes())?.context("a name is missing")?;
            Ok(checked(digest, self.objects.get(&snapshot, digest)?.context("an object is missing")?)?.to_vec())
        };
        objects.iter().map(read).collect()
    }

    fn read_by_digest(&self, digest: &Sha256Digest) -> Result<Vec<u8>> {
        let snapshot = self.environment.read_txn()?;
        Ok(checked(digest, self.objects.get(&snapshot, digest)?.context("an object is missing")?)?.to_vec())
    }

    fn scan(&self, threads: usize) -> Result<u64> {
        in_parallel(threads, |part| {
            let (snapshot, (start, end)) = (self.environment.read_txn()?, digest_range(part, threads));
            let rows = self.objects.range(&snapshot, &(Bound::Included(&start[..]), Bound::Excluded(&end[..])))?;
            rows.map(|row| row.map(|(digest, bytes)| Ok(checked(digest, bytes)?.len() as u64))?).sum()
        })
    }
}
