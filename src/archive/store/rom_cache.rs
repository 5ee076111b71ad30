//! The digest and place of ROMs that were read before, so that reading one again takes no transaction.
//!
//! A name is written once, and content leaves the archive only when its file is replaced, which ends the connection
//! that holds these notes. So a note is never out of date. The bytes are still checked against the digest at every read.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use parking_lot::RwLock;

use super::connection::Connection;
use super::content::{Object, hash_as_fetched};
use super::pack::PACK_BYTES;
use super::row::Extent;
use super::table::View;
use super::{State, Store};
use crate::base::digest::Digest;
use crate::base::id::RomRef;

/// About what a note takes, with its share of the table's free slots.
const NOTE_BYTES: usize = 80;

pub(super) struct Notes {
    /// Two secret hashes stand for a name, which may be far longer.
    hashers: [RandomState; 2],
    roms: RwLock<HashMap<[u64; 2], (Digest, Extent)>>,
    most: usize,
}

impl Notes {
    pub(super) fn within(bytes: usize) -> Self {
        Self { hashers: Default::default(), roms: RwLock::default(), most: bytes / NOTE_BYTES }
    }

    fn key(&self, rom: &RomRef) -> [u64; 2] {
        self.hashers.each_ref().map(|hasher| hasher.hash_one(rom))
    }
}

impl View<'_> {
    /// Notes where the committed bytes of `rom` are, which have just matched their digest.
    pub(crate) fn note(&self, rom: &RomRef, Object { extent, digest }: Object) {
        if extent.length == 0 {
            return;
        }
        let notes = &self.connection.notes;
        let (key, mut roms) = (notes.key(rom), notes.roms.write());
        if roms.len() >= notes.most {
            roms.clear();
        }
        roms.insert(key, (digest, extent));
    }
}

/// Reads noted ROMs straight from the file.
pub(crate) struct RomCache(Option<Arc<Connection>>);

impl Store {
    pub(crate) fn rom_cache(&self) -> RomCache {
        RomCache(match &*self.state.lock() {
            State::Open(connection) if connection.holds_file() => Some(connection.clone()),
            _ => None,
        })
    }
}

impl RomCache {
    /// The checked bytes of `rom`. `None` if it must be read through a transaction.
    pub(crate) fn read(&self, rom: &RomRef) -> Option<Vec<u8>> {
        let (digest, bytes) = self.fetch(rom)?;
        (Digest::of(&bytes) == digest).then_some(bytes)
    }

    /// As [`read`](Self::read) for each ROM, in order.
    pub(crate) fn read_each(&self, roms: &[RomRef]) -> Vec<Option<Vec<u8>>> {
        hash_as_fetched(roms.iter().map(|rom| self.fetch(rom).ok_or(())), |one| {
            one.ok().and_then(|(digest, found, bytes)| (digest == found).then_some(bytes))
        })
    }

    /// The digest of `rom`, and what is now where its bytes were. `None` unless shortcuts lead to all of them.
    fn fetch(&self, rom: &RomRef) -> Option<(Digest, Vec<u8>)> {
        let Connection { notes, shortcuts, .. } = self.0.as_deref()?;
        let key = notes.key(rom);
        let (digest, object) = *notes.roms.read().get(&key)?;
        let (length, mut pack, mut skip) = (object.length as usize, object.pack, object.offset as usize);
        let mut bytes = Vec::with_capacity(length);
        while bytes.len() < length {
            shortcuts.read(pack, skip, (length - bytes.len()).min(PACK_BYTES - skip), &mut bytes).then_some(())?;
            (pack, skip) = (pack.wrapping_add(1), 0);
        }
        Some((digest, bytes))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::error::ErrorKind;
    use crate::{Archive, Key, OpenOptions, RomId};

    /// An archive whose first ROMs lie in full packs that have been read from the file.
    fn stocked(folder: &tempfile::TempDir, cache_bytes: usize) -> (Archive, Vec<(RomId, Vec<u8>)>) {
        let (path, key, mut random) =
            (folder.path().join("a.romdb"), Key::from_seed(&[1; 32]), fastrand::Rng::with_seed(3));
        let rom = |number| {
            let bytes = std::iter::repeat_with(|| random.u8(..)).take(PACK_BYTES * 2 / 3).collect();
            (format!("material://t/{number}").parse().unwrap(), bytes)
        };
        let roms: Vec<(RomId, Vec<u8>)> = (0..8).map(rom).collect();
        let archive = Archive::create(&path, key.clone()).unwrap();
        for (id, bytes) in &roms {
            archive.save_material(id, &bytes[..]).unwrap();
        }
        drop(archive);
        let archive = OpenOptions::new().cache_bytes(cache_bytes).open(&path, key).unwrap();
        for (id, bytes) in &roms {
            assert_eq!(archive.read(id).unwrap(), *bytes);
        }
        (archive, roms)
    }

    #[test]
    fn a_rom_is_cached_until_it_is_erased() {
        let folder = tempfile::tempdir().unwrap();
        let (archive, roms) = stocked(&folder, 1 << 20);
        let (id, bytes) = &roms[1];
        assert_eq!(archive.store().rom_cache().fetch(&id.into()), Some((Digest::of(bytes), bytes.clone())));
        archive.erase([id.clone()], &crate::EraseOptions::new("asked")).unwrap();
        assert_eq!(archive.read(id).unwrap_err().kind(), ErrorKind::Erased);
        let read = archive.read_many([&roms[0].0, id, &roms[2].0]).unwrap();
        assert_eq!(
            read.into_iter().map(Result::ok).collect::<Vec<_>>(),
            [Some(roms[0].1.clone()), None, Some(roms[2].1.clone())]
        );
    }

    #[test]
    fn a_note_that_leads_to_other_bytes_never_shows() {
        let folder = tempfile::tempdir().unwrap();
        let (archive, roms) = stocked(&folder, 1 << 20);
        let (id, bytes) = &roms[1];
        let elsewhere = Extent { codec: 0, pack: 0, offset: 1, length: bytes.len() as u64 };
        let mislead = || {
            let noted = archive.store().read(|view| {
                view.note(&id.into(), Object { extent: elsewhere, digest: Digest::of(bytes) });
                Ok(())
            });
            noted.unwrap();
        };
        mislead();
        assert_eq!(archive.read(id).unwrap(), *bytes);
        mislead();
        assert_eq!(archive.read_many([id]).unwrap().remove(0).unwrap(), *bytes);
    }

    #[test]
    fn the_notes_stay_within_their_memory() {
        let folder = tempfile::tempdir().unwrap();
        let (archive, _) = stocked(&folder, 3 * NOTE_BYTES);
        assert_eq!(archive.store().rom_cache().0.unwrap().notes.roms.read().len(), 2);
    }
}
