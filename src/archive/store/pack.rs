//! Walking over bytes where they lie in the packs. Nothing here checks them: `content.rs` does.

use super::fault::damaged;
use super::row::Extent;
use super::table::{Cell, Table, View};
use crate::base::digest::{Digest, Messages, hash_lanes, split_for_lanes};
use crate::base::error::{Error, Result};

/// With its key and redb's page header, a full pack fills eight pages exactly. Only the last pack is shorter.
pub(super) const PACK_BYTES: usize = 32 * 1024 - 20;

/// Walks over objects' bytes where they lie in redb's pages, keeping the pack that it is in.
struct Cursor<'v, 't> {
    view: &'v View<'t>,
    loaded: Option<(u64, Cell<'v>)>,
    /// The unread part of the current object.
    rest: Extent,
}

impl<'v, 't> Cursor<'v, 't> {
    fn new(view: &'v View<'t>, object: Extent) -> Self {
        Self { view, loaded: None, rest: object }
    }

    /// The next bytes of the object, which are empty only at its end.
    fn piece(&mut self) -> Result<&[u8]> {
        let Extent { codec, pack, length, .. } = self.rest;
        if codec != 0 {
            return Err(Error::unsupported(format!("an object is stored with the unknown codec {codec}")));
        }
        if length == 0 {
            return Ok(&[]);
        }
        if self.loaded.as_ref().is_none_or(|(number, _)| *number != pack) {
            self.loaded = self.view.get(Table::Packs, &pack.to_be_bytes())?.map(|cell| (pack, cell));
            if let Some((_, cell)) = self.loaded.as_ref().filter(|(_, cell)| cell.len() == PACK_BYTES) {
                self.view.connection.shortcuts.learn(pack, cell);
            }
        }
        match self.in_loaded_pack() {
            [] => Err(damaged(format_args!("pack {pack} is missing or cut short"))),
            bytes => Ok(bytes),
        }
    }

    #[inline]
    fn in_loaded_pack(&self) -> &[u8] {
        let pack: &[u8] = self.loaded.as_ref().map_or(&[], |(_, cell)| cell);
        let bytes = pack.get(self.rest.offset as usize..pack.len().min(PACK_BYTES)).unwrap_or_default();
        &bytes[..self.rest.length.min(bytes.len() as u64) as usize]
    }

    fn consume(&mut self, bytes: usize) {
        self.rest.length -= bytes as u64;
        self.rest.offset += bytes as u32;
        if self.rest.offset as usize == PACK_BYTES {
            (self.rest.pack, self.rest.offset) = (self.rest.pack.wrapping_add(1), 0);
        }
    }
}

/// Objects on their way through the hasher.
struct Queue<'a, 'v, 't> {
    cursor: Cursor<'v, 't>,
    objects: &'a [Extent],
    failure: Option<Error>,
    digests: Vec<Result<Digest>>,
}

impl Messages for Queue<'_, '_, '_> {
    fn piece(&mut self) -> Option<&[u8]> {
        self.objects.get(self.digests.len())?;
        Some(self.cursor.piece().unwrap_or_else(|error| {
            self.failure = Some(error);
            &[]
        }))
    }

    #[inline]
    fn same_piece(&mut self) -> &[u8] {
        self.cursor.in_loaded_pack()
    }

    fn consume(&mut self, bytes: usize) {
        self.cursor.consume(bytes);
    }

    fn finish(&mut self, digest: Digest) {
        self.digests.push(self.failure.take().map_or(Ok(digest), Err));
        self.cursor.rest = self.objects.get(self.digests.len()).copied().unwrap_or(self.cursor.rest);
    }
}

impl View<'_> {
    /// Copies an object's bytes, which nothing has checked yet.
    pub(super) fn read_extent(&self, object: Extent) -> Result<Vec<u8>> {
        self.copy(object, |_, _| false)
    }

    /// Whether the stored bytes are `expected`. They are compared in place, with no copy.
    pub(crate) fn extent_holds(&self, object: Extent, mut expected: &[u8]) -> Result<bool> {
        let mut cursor = Cursor::new(self, object);
        loop {
            let piece = cursor.piece()?;
            let length = piece.len();
            match expected.strip_prefix(piece) {
                Some(rest) if length > 0 => expected = rest,
                rest => return Ok(rest.is_some_and(<[u8]>::is_empty)),
            }
            cursor.consume(length);
        }
    }

    /// As [`read_extent`](Self::read_extent), by shortcuts. If the bytes are wrong, ask [`reread`](Self::reread).
    pub(super) fn read_extent_quickly(&self, object: Extent) -> Result<Vec<u8>> {
        self.copy(object, |Extent { codec, pack, offset, length }, bytes| {
            let length = length.min(PACK_BYTES.saturating_sub(offset as usize) as u64) as usize;
            codec == 0 && length > 0 && self.connection.shortcuts.read(pack, offset as usize, length, bytes)
        })
    }

    /// As [`read_extent`](Self::read_extent), dropping the shortcuts that may have misled.
    pub(super) fn reread(&self, object: Extent) -> Result<Vec<u8>> {
        self.copy(object, |rest, _| {
            self.connection.shortcuts.forget(rest.pack);
            false
        })
    }

    /// Before each pack, `instead` is given the rest of the object, and may append that pack's share of it itself.
    fn copy(&self, object: Extent, instead: impl Fn(Extent, &mut Vec<u8>) -> bool) -> Result<Vec<u8>> {
        let mut bytes = Vec::with_capacity(object.length.min(crate::base::limits::ROM_BYTES as u64) as usize);
        let mut cursor = Cursor::new(self, object);
        loop {
            let before = bytes.len();
            if !instead(cursor.rest, &mut bytes) {
                bytes.extend_from_slice(cursor.piece()?);
            }
            match bytes.len() - before {
                0 => return Ok(bytes),
                taken => cursor.consume(taken),
            }
        }
    }

    /// The digest of each object, hashed straight from the pages. Objects in pack order read each pack once.
    pub(super) fn hash_extents(&self, objects: &[Extent]) -> Vec<Result<Digest>> {
        let mut queues = Vec::new();
        for objects in split_for_lanes(objects, |object| object.length) {
            let Some(&first) = objects.first() else { continue };
            let (cursor, digests) = (Cursor::new(self, first), Vec::with_capacity(objects.len()));
            queues.push(Queue { cursor, objects, failure: None, digests });
        }
        hash_lanes(&mut queues);
        queues.into_iter().flat_map(|queue| queue.digests).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::archive::store::shortcuts::note_read;
    use crate::{Archive, Key, OpenOptions};

    #[test]
    fn a_shortcut_that_leads_elsewhere_is_dropped_and_never_shows() {
        let (folder, key) = (tempfile::tempdir().unwrap(), Key::from_seed(&[1; 32]));
        let (path, id) = (folder.path().join("a.romdb"), "material://t/big".parse().unwrap());
        let mut bytes = vec![0; 3 * PACK_BYTES + 5];
        fastrand::Rng::with_seed(1).fill(&mut bytes);
        Archive::create(&path, key.clone()).unwrap().save_material(&id, bytes.clone()).unwrap();

        let reader = OpenOptions::new().trust_root(key.public_key()).open_reader(&path).unwrap();
        let shortcut = |pack| {
            let mut found = Vec::new();
            reader
                .store()
                .read(|view| Ok(view.connection.shortcuts.read(pack, 7, 9, &mut found)))
                .unwrap()
                .then_some(found)
        };
        assert_eq!(reader.read(&id).unwrap(), bytes);
        assert_eq!(shortcut(1).unwrap(), bytes[PACK_BYTES + 7..][..9]);
        assert_eq!(shortcut(3), None, "the last pack can still change");

        let reads: [&dyn Fn() -> Vec<u8>; 3] =
            [&|| reader.read(&id).unwrap(), &|| reader.read_many([&id]).unwrap().remove(0).unwrap(), &|| {
                reader.load(&id).unwrap().into_bytes()
            }];
        for (read, offset) in reads.into_iter().flat_map(|read| [(read, 0), (read, 1 << 40)]) {
            let mislead = |view: &View<'_>| {
                note_read(offset, &bytes);
                view.connection.shortcuts.learn(1, &bytes);
                Ok(())
            };
            reader.store().read(mislead).unwrap();
            assert_eq!(read(), bytes);
            assert!(shortcut(1).is_none_or(|found| found == bytes[PACK_BYTES + 7..][..9]));
        }
    }
}
