//! Verifying a store none of whose files is in the page cache.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::Result;
use rustix::fs::{Advice, fadvise};

use super::TURNS;
use super::fill::{Filled, whole};
use crate::Bench;
use crate::measures::{COLD_FILE_READ, COLD_VERIFY};
use crate::stores::{self, ROMDB, archive_path};

/// Drops every file under `folder` from the page cache. The kernel keeps pages that are dirty or mapped, so each
/// file is synced first, and the store must be closed.
fn evict(folder: &Path) -> Result<()> {
    for entry in walkdir::WalkDir::new(folder) {
        let entry = entry?;
        if entry.file_type().is_file() {
            let file = File::open(entry.path())?;
            file.sync_all()?;
            fadvise(&file, 0, None, Advice::DontNeed)?;
        }
    }
    Ok(())
}

fn read_through(path: &Path) -> Result<()> {
    let (mut file, mut buffer) = (File::open(path)?, vec![0; 1 << 20]);
    while file.read(&mut buffer)? > 0 {}
    Ok(())
}

impl Bench {
    /// Both rates count the payload, so their ratio is one of times. The store comes back open and warm.
    pub(super) fn verify_cold(&mut self, filled: Filled) -> Result<Filled> {
        let (name, payload) = (filled.name, filled.payload);
        let reopened = filled.while_closed(|folder| {
            for _ in 0..TURNS {
                evict(folder)?;
                // Opening is timed because a store may read much of itself then. Closing is not timed.
                let mut opened = None;
                self.results.time(COLD_VERIFY, name, || {
                    whole(opened.insert(stores::open(name, folder)?).scan_on_every_core()?, payload)
                })?;
                drop(opened);
                if name == ROMDB {
                    evict(folder)?;
                    self.results
                        .time(COLD_FILE_READ, name, || read_through(&archive_path(folder)).map(|()| payload))?;
                }
            }
            Ok(())
        })?;
        reopened.scan(1)?;
        Ok(reopened)
    }
}
