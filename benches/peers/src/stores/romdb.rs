//! romdb through its public API, with its default settings.

use std::path::Path;

use anyhow::Result;
use romdb::{Archive, Key, OpenOptions, Reader, VerifyOptions};

use super::Store;
use crate::corpus::Object;

const FILE: &str = "bench.romdb";

pub struct Romdb(pub Archive);

fn key() -> Key {
    Key::from_seed(&[1; 32])
}

pub fn open_archive(folder: &Path, exclusive: bool) -> Result<Archive> {
    let (options, path) = (OpenOptions::new().exclusive(exclusive), folder.join(FILE));
    Ok(if path.exists() { options.open(path, key()) } else { options.create(path, key()) }?)
}

pub fn open_reader(folder: &Path) -> Result<Reader> {
    Ok(OpenOptions::new().trust_root(key().public_key()).open_reader(folder.join(FILE))?)
}

impl Store for Romdb {
    fn save(&self, objects: &[Object]) -> Result<()> {
        let mut batch = self.0.batch();
        objects.iter().try_for_each(|object| batch.add_material(&object.id, &object.bytes[..]))?;
        batch.commit()?;
        Ok(())
    }

    fn read(&self, objects: &[&Object]) -> Result<Vec<Vec<u8>>> {
        Ok(match objects {
            [object] => vec![self.0.read(&object.id)?],
            _ => self.0.read_many(objects.iter().map(|object| &object.id))?.into_iter().collect::<Result<_, _>>()?,
        })
    }

    /// The whole of `verify`: the ledger, the tree, the signatures and the indexes as well as the content.
    fn scan(&self, threads: usize) -> Result<u64> {
        Ok(self.0.verify_with(&VerifyOptions::new().threads(threads))?.into_result()?.bytes())
    }
}
