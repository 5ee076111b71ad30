//! romdb through its public API, with its default settings.

use std::path::{Path, PathBuf};

use anyhow::Result;
use romdb::{Archive, Digest, Key, OpenOptions, Reader, StreamId, VerifyOptions};

use super::{Sha256Digest, Store};
use crate::corpus::Object;

pub struct Romdb(pub Archive);

fn key() -> Key {
    Key::from_seed(&[1; 32])
}

pub fn archive_path(folder: &Path) -> PathBuf {
    folder.join("bench.romdb")
}

pub fn stream_id(name: impl std::fmt::Display) -> Result<StreamId> {
    Ok(StreamId::new("bench", &name.to_string())?)
}

pub fn open_archive(folder: &Path, exclusive: bool) -> Result<Archive> {
    let (options, path) = (OpenOptions::new().exclusive(exclusive), archive_path(folder));
    Ok(if path.exists() { options.open(path, key()) } else { options.create(path, key()) }?)
}

pub fn open_reader(folder: &Path) -> Result<Reader> {
    Ok(OpenOptions::new().trust_root(key().public_key()).open_reader(archive_path(folder))?)
}

impl Store for Romdb {
    fn save(&self, objects: &[Object]) -> Result<()> {
        let mut batch = self.0.batch();
        objects.iter().try_for_each(|object| batch.add_material(&object.id, &object.bytes[..]))?;
        batch.commit()?;
        Ok(())
    }

    /// romdb numbers the events itself.
    fn append(&self, stream: u32, _seq: u32, event: &[u8]) -> Result<()> {
        Ok(self.0.append(&stream_id(stream)?, event).map(drop)?)
    }

    fn read(&self, objects: &[&Object]) -> Result<Vec<Vec<u8>>> {
        Ok(match objects {
            [object] => vec![self.0.read(&object.id)?],
            _ => self.0.read_many(objects.iter().map(|object| &object.id))?.into_iter().collect::<Result<_, _>>()?,
        })
    }

    fn read_by_digest(&self, digest: &Sha256Digest) -> Result<Vec<u8>> {
        Ok(self.0.read(Digest::from_bytes(*digest))?)
    }

    /// Also checks the ledger's signature.
    fn load(&self, object: &Object) -> Result<Vec<u8>> {
        Ok(self.0.load(&object.id)?.into_bytes())
    }

    fn load_by_digest(&self, digest: &Sha256Digest) -> Result<Vec<u8>> {
        Ok(self.0.load(Digest::from_bytes(*digest))?.into_bytes())
    }

    /// The whole of `verify`: the ledger, the tree, the signatures and the indexes as well as the content.
    fn scan(&self, threads: usize) -> Result<u64> {
        Ok(self.0.verify_with(&VerifyOptions::new().threads(threads))?.into_result()?.bytes())
    }

    /// romdb chooses the number of threads.
    fn scan_on_every_core(&self) -> Result<u64> {
        Ok(self.0.verify()?.into_result()?.bytes())
    }
}
