//! Where in the file the full packs were last seen, so that a ROM is read without the rest of its packs.
//!
//! redb reads a pack whole, and each one pushes index pages out of its cache. A full pack never changes and hardly ever
//! moves, so its offset is noted when redb reads it. That is only a hint: whoever takes a shortcut checks the bytes
//! against their digest, and goes through the tables if they differ.

use std::cell::Cell;
use std::collections::HashMap;
use std::sync::{Arc, PoisonError, RwLock};

use redb::StorageBackend;

/// Enough for 7 GiB of content, in about 4 MiB.
const REMEMBERED: usize = 229_376;

thread_local! {
    /// The address and length of the buffer that this thread last read into, and the offset that it read from.
    static LAST_READ: Cell<(usize, usize, u64)> = const { Cell::new((0, 0, 0)) };
}

/// Called for each of redb's reads.
pub(super) fn note_read(offset: u64, buffer: &[u8]) {
    LAST_READ.set((buffer.as_ptr().addr(), buffer.len(), offset));
}

pub(super) struct Shortcuts {
    file: Arc<dyn StorageBackend>,
    offsets: RwLock<HashMap<u64, u64>>,
}

impl Shortcuts {
    pub(super) fn new(file: Arc<dyn StorageBackend>) -> Self {
        Self { file, offsets: RwLock::default() }
    }

    /// Notes where a full pack is, if `bytes` lie in the page that this thread has just read from the file.
    pub(super) fn learn(&self, pack: u64, bytes: &[u8]) {
        let (address, length, offset) = LAST_READ.take();
        let Some(skip) = bytes.as_ptr().addr().checked_sub(address).filter(|skip| skip + bytes.len() <= length) else {
            return;
        };
        let mut offsets = self.offsets.write().unwrap_or_else(PoisonError::into_inner);
        if offsets.len() >= REMEMBERED {
            offsets.clear();
        }
        offsets.insert(pack, offset + skip as u64);
    }

    pub(super) fn forget(&self, pack: u64) {
        self.offsets.write().unwrap_or_else(PoisonError::into_inner).remove(&pack);
    }

    /// Appends `length` bytes from `skip` on of what is now where `pack` was. False if there is no such place.
    pub(super) fn read(&self, pack: u64, skip: usize, length: usize, bytes: &mut Vec<u8>) -> bool {
        let known = self.offsets.read().unwrap_or_else(PoisonError::into_inner).get(&pack).copied();
        let (Some(offset), start) = (known, bytes.len()) else { return false };
        bytes.resize(start + length, 0);
        self.file.read(offset + skip as u64, &mut bytes[start..]).inspect_err(|_| bytes.truncate(start)).is_ok()
    }
}
