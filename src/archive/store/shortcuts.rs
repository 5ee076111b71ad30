//! Where in the file the full packs were last seen, so that a ROM is read without the rest of its packs.
//!
//! redb reads a pack whole, and each one pushes index pages out of its cache. A full pack never changes and hardly ever
//! moves, so its offset is noted when redb reads it. That is only a hint: whoever takes a shortcut checks the bytes
//! against their digest, and goes through the tables if they differ.

use std::cell::Cell;
use std::collections::HashMap;
use std::num::NonZeroU64;
use std::sync::Arc;

use parking_lot::RwLock;
use redb::StorageBackend;

/// Neighbouring packs share an entry, which keeps the map small enough for the processor's cache.
const PACKS_PER_GROUP: u64 = 32;
/// Enough for 14 GiB of content, in about 4 MiB.
const REMEMBERED_GROUPS: usize = 14_336;

/// The offset of each pack of a group, where it is known.
type Group = Box<[Option<NonZeroU64>; PACKS_PER_GROUP as usize]>;

/// A pack's group, and its place there.
fn slot(pack: u64) -> (u64, usize) {
    (pack / PACKS_PER_GROUP, (pack % PACKS_PER_GROUP) as usize)
}

thread_local! {
    /// The address and length of the buffer that this thread last read into, and the offset that it read from.
    static LAST_READ: Cell<(usize, usize, u64)> = const { Cell::new((0, 0, 0)) };
}

/// Called for each of redb's reads.
pub(super) fn note_read(offset: u64, buffer: &[u8]) {
    LAST_READ.set((buffer.as_ptr().addr(), buffer.len(), offset));
}

/// What has been learned. Clones share it.
pub(super) type Offsets = Arc<RwLock<HashMap<u64, Group>>>;

pub(super) struct Shortcuts {
    file: Arc<dyn StorageBackend>,
    pub(super) offsets: Offsets,
}

impl Shortcuts {
    pub(super) fn new(file: Arc<dyn StorageBackend>) -> Self {
        Self { file, offsets: Offsets::default() }
    }

    /// Notes where a full pack is, if `bytes` lie in the page that this thread has just read from the file.
    pub(super) fn learn(&self, pack: u64, bytes: &[u8]) {
        let (address, length, offset) = LAST_READ.take();
        let Some(skip) = bytes.as_ptr().addr().checked_sub(address).filter(|skip| skip + bytes.len() <= length) else {
            return;
        };
        let mut offsets = self.offsets.write();
        if offsets.len() >= REMEMBERED_GROUPS {
            offsets.clear();
        }
        let (group, at) = slot(pack);
        offsets.entry(group).or_default()[at] = NonZeroU64::new(offset + skip as u64);
    }

    pub(super) fn forget(&self, pack: u64) {
        let (group, at) = slot(pack);
        self.offsets.write().entry(group).and_modify(|group| group[at] = None);
    }

    /// Appends `length` bytes from `skip` on of what is now where `pack` was. False if there is no such place.
    pub(super) fn read(&self, pack: u64, skip: usize, length: usize, bytes: &mut Vec<u8>) -> bool {
        let (group, at) = slot(pack);
        let known = self.offsets.read().get(&group).and_then(|group| group[at]);
        let (Some(offset), start) = (known, bytes.len()) else { return false };
        bytes.resize(start + length, 0);
        self.file.read(offset.get() + skip as u64, &mut bytes[start..]).inspect_err(|_| bytes.truncate(start)).is_ok()
    }
}
