//! Keeping the ROM that is being read in parts, so that it is loaded and hashed once and not for each part.

use std::sync::{Arc, Mutex};

use crate::archive::{Reader, Rom};
use crate::error::Result;
use crate::id::RomId;
use crate::sync::lock;

/// At most one ROM, whose bytes were checked against its digest.
#[derive(Default)]
pub struct Reading(Mutex<Option<Arc<Rom>>>);

impl Reading {
    /// A ROM with the bytes of `id`. Its trust and erasure are asked of the ledger each time.
    pub fn load(&self, reader: &Reader, id: &RomId) -> Result<Arc<Rom>> {
        let info = reader.info(id)?;
        if info.is_erased() {
            self.forget(|kept| kept.info().digest() == info.digest());
        }
        let kept = lock(&self.0).clone().filter(|kept| kept.info().digest() == info.digest());
        kept.map_or_else(|| reader.load(id).map(Arc::new), Ok)
    }

    /// Keeps `rom` while there is more of it to read.
    pub fn note(&self, rom: &Arc<Rom>, has_more: bool) {
        match has_more {
            true => *lock(&self.0) = Some(rom.clone()),
            false => self.forget(|kept| Arc::ptr_eq(kept, rom)),
        }
    }

    fn forget(&self, is_it: impl FnOnce(&mut Arc<Rom>) -> bool) {
        lock(&self.0).take_if(is_it);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Archive, EraseOptions, ErrorKind, Key, OpenOptions, Role};

    #[test]
    fn a_rom_is_loaded_once_and_is_still_refused_when_distrusted_or_erased() {
        let (folder, key) = (tempfile::tempdir().unwrap(), Key::generate().unwrap());
        let archive = Archive::create(folder.path().join("a.romdb"), Key::generate().unwrap()).unwrap();
        archive.add_key("stolen", key.public_key(), &[Role::Write]).unwrap();
        let theft = archive.checkpoint().unwrap().size();
        let [own, other] = ["material://t/own", "material://t/other"].map(|id| id.parse::<RomId>().unwrap());
        archive.save_material(&own, "text").unwrap();
        let thief = OpenOptions::new().trust(archive.verifier_key().clone()).open(archive.path(), key).unwrap();
        thief.save_material(&other, "text").unwrap();
        drop(thief);

        let reading = Reading::default();
        let first = reading.load(&archive, &own).unwrap();
        reading.note(&first, true);
        assert!(Arc::ptr_eq(&first, &reading.load(&archive, &other).unwrap()));
        reading.note(&first, false);
        assert_eq!(Arc::strong_count(&first), 1);

        reading.note(&first, true);
        archive.revoke_key_since("stolen", theft).unwrap();
        assert_eq!(reading.load(&archive, &other).unwrap_err().kind(), ErrorKind::Untrusted);
        archive.erase([own.clone(), other], &EraseOptions::new("asked to")).unwrap();
        assert_eq!(reading.load(&archive, &own).unwrap_err().kind(), ErrorKind::Erased);
        assert_eq!(Arc::strong_count(&first), 1);
    }
}
