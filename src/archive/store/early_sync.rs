//! Syncing a large commit's pages while the rest are still being written, so that the disk and the processor overlap.
//!
//! A page that becomes durable early changes nothing, as the system may write it back at any time.

use std::sync::Arc;
use std::thread::{Builder, JoinHandle};

use redb::{BackendError, StorageBackend};

/// How much is written before a thread starts to sync it.
const BYTES_WORTH_A_SYNC: usize = 4 << 20;

#[derive(Debug, Default)]
pub(super) struct EarlySync {
    unsynced: usize,
    thread: Option<JoinHandle<Result<(), BackendError>>>,
    /// The system reports a lost write once, so an early sync's failure must become the commit's.
    failure: Option<BackendError>,
}

impl EarlySync {
    pub(super) fn wrote(&mut self, file: &Arc<dyn StorageBackend>, bytes: usize) {
        self.unsynced += bytes;
        if self.unsynced >= BYTES_WORTH_A_SYNC && self.thread.as_ref().is_none_or(JoinHandle::is_finished) {
            self.failure = self.finish().err();
            let file = file.clone();
            // Without a thread, the commit's own sync does it all.
            self.thread = Builder::new().name("romdb-sync".into()).spawn(move || file.sync_data()).ok();
        }
    }

    /// Waits for the sync under way, and gives the first failure since the last call.
    pub(super) fn finish(&mut self) -> Result<(), BackendError> {
        self.unsynced = 0;
        let panicked = |_| Err(BackendError::Io(std::io::Error::other("a sync was stopped by a panic")));
        let synced = self.thread.take().map_or(Ok(()), |thread| thread.join().unwrap_or_else(panicked));
        self.failure.take().map_or(synced, Err)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use super::*;
    use crate::archive::store::Settings;
    use crate::archive::store::backend::Backend;

    /// Fails its first sync only, as Linux does after it has lost a write.
    #[derive(Debug, Default)]
    struct Forgetful(AtomicUsize);

    impl StorageBackend for Forgetful {
        fn len(&self) -> Result<u64, BackendError> {
            Ok(0)
        }

        fn read(&self, _: u64, _: &mut [u8]) -> Result<(), BackendError> {
            Ok(())
        }

        fn set_len(&self, _: u64) -> Result<(), BackendError> {
            Ok(())
        }

        fn write(&self, _: u64, _: &[u8]) -> Result<(), BackendError> {
            Ok(())
        }

        fn sync_data(&self) -> Result<(), BackendError> {
            match self.0.fetch_add(1, Ordering::SeqCst) {
                0 => Err(BackendError::Io(std::io::Error::other("lost"))),
                _ => Ok(()),
            }
        }
    }

    #[test]
    fn a_failure_outlives_later_good_syncs_and_is_reported_once() {
        let (disk, mut early) = (Arc::new(Forgetful::default()), EarlySync::default());
        let file: Arc<dyn StorageBackend> = disk.clone();
        while disk.0.load(Ordering::SeqCst) < 3 {
            early.wrote(&file, 1 << 20);
            std::thread::yield_now();
        }
        assert!(early.finish().is_err());
        assert!(early.finish().is_ok());
    }

    #[test]
    fn a_failed_early_sync_fails_the_header_or_the_sync_that_follows() {
        for follow in [|backend: &Backend| backend.write(0, b"header"), Backend::sync_data] {
            let disk = Arc::new(Forgetful::default());
            let backend = Backend::new(disk.clone(), &Settings::default());
            backend.write(4096, &vec![0; BYTES_WORTH_A_SYNC]).unwrap();
            while disk.0.load(Ordering::SeqCst) == 0 {
                std::thread::yield_now();
            }
            assert!(follow(&backend).is_err());
        }
    }
}
