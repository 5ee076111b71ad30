//! Dropping the second write of a page that has not changed since the first.
//!
//! A commit that outgrows redb's cache writes its pages out as it goes. At the end redb reads each one back for its
//! checksum and writes it again, which would send a large batch to the disk twice.

use std::collections::HashSet;

use redb::{BackendError, StorageBackend};

#[derive(Debug, Default)]
pub(super) struct Repeats {
    /// The offsets written since the last sync. An older write may have been lost although reads still show it.
    written: HashSet<u64>,
    found: Vec<u8>,
}

impl Repeats {
    /// Notes a write, and tells whether the coming sync covers these very bytes already.
    pub(super) fn is_repeat(
        &mut self,
        file: &dyn StorageBackend,
        offset: u64,
        data: &[u8],
    ) -> Result<bool, BackendError> {
        if self.written.insert(offset) {
            return Ok(false);
        }
        self.found.resize(data.len(), 0);
        file.read(offset, &mut self.found).map(|()| self.found == data)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;
    use std::sync::atomic::{AtomicUsize, Ordering};

    use redb::backends::InMemoryBackend;

    use super::*;
    use crate::archive::store::Settings;
    use crate::archive::store::backend::Backend;

    #[derive(Debug)]
    struct Counting(InMemoryBackend, AtomicUsize);

    impl StorageBackend for Counting {
        fn len(&self) -> Result<u64, BackendError> {
            self.0.len()
        }

        fn read(&self, offset: u64, out: &mut [u8]) -> Result<(), BackendError> {
            self.0.read(offset, out)
        }

        fn set_len(&self, len: u64) -> Result<(), BackendError> {
            self.0.set_len(len)
        }

        fn write(&self, offset: u64, data: &[u8]) -> Result<(), BackendError> {
            self.1.fetch_add(1, Ordering::SeqCst);
            self.0.write(offset, data)
        }

        fn sync_data(&self) -> Result<(), BackendError> {
            Ok(())
        }
    }

    #[test]
    fn a_write_is_dropped_only_if_it_repeats_one_since_the_last_sync() {
        let disk = Arc::new(Counting(InMemoryBackend::new(), AtomicUsize::new(0)));
        let backend = Backend::new(disk.clone(), &Settings::default());
        backend.set_len(8192).unwrap();
        let reaches_disk = |offset, data: &[u8]| {
            backend.write(offset, data).unwrap();
            disk.1.swap(0, Ordering::SeqCst) == 1
        };
        assert!(reaches_disk(4096, &[0; 4]), "the file shows these bytes, but nothing says that they are durable");
        assert!(!reaches_disk(4096, &[0; 4]));
        assert!(reaches_disk(4096, b"page") && !reaches_disk(4096, b"page") && reaches_disk(4096, b"page, longer"));
        backend.sync_data().unwrap();
        assert!(reaches_disk(4096, b"page"));
        assert!(reaches_disk(0, b"header") && reaches_disk(0, b"header"));
    }
}
