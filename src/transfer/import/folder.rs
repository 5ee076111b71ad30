//! Reading a folder of ordinary files, each of which becomes a material under a prefix.

use std::path::Path;
use std::sync::mpsc;
use std::thread;

use super::commit::ends_import;
use super::pipeline::{self, Feed, Work};
use super::stop::ReadError;
use super::{Destination, Dropped, ImportEvent, ImportSummary};
use crate::archive::{Archive, NewRom, Saved};
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::id::RomId;
use crate::base::limits;
use crate::base::prefix::RomPrefix;
use crate::base::threads::Pause;
use crate::format::plan::Catalog;
use crate::transfer::folder::{Entry, Found, Omission, OpenFile, OwnFiles, Walk};

/// A large file's progress is reported at steps of this many bytes.
const PROGRESS_BYTES: u64 = 16 << 20;

/// Saves every file of `folder` under `prefix`, and passes each event to `report`.
pub(in crate::transfer) fn save(
    archive: &Archive,
    prefix: &RomPrefix,
    folder: &Path,
    report: &mut dyn FnMut(ImportEvent) -> Result<()>,
) -> Result<ImportSummary> {
    prefix.check_for_files()?;
    let mut walk = Walk::new(folder, prefix)?.peekable();
    let source = Source { archive: archive.compressing_by_default(), own: OwnFiles::of(archive)? };
    let report = &mut |event| report(advise_new_prefix(event));
    let summary = pipeline::run(Destination::Existing(source.archive.clone()), &Catalog::default(), report, |feed| {
        if walk.peek().is_none() {
            feed.skip(".", Omission::EmptyFolder.reason())?;
        }
        for Entry { path, location, found } in walk {
            match found {
                Found::File(id) => source.feed_file(path, &location, id, feed)?,
                Found::Omitted(omission) => feed.skip(path, omission.reason())?,
                Found::BadName(error) | Found::Unreadable(error) => feed.fail(path, error)?,
            }
        }
        Ok(())
    })?;
    let ImportSummary { created, unchanged, skipped, failed, .. } = summary;
    tracing::info!(%prefix, created, unchanged, skipped, failed, "a folder was saved");
    Ok(summary)
}

/// A file whose name holds other bytes belongs to an edited folder, which needs a prefix of its own.
fn advise_new_prefix(event: ImportEvent) -> ImportEvent {
    match event {
        ImportEvent::Failed { item, error } if error.kind() == ErrorKind::Conflict && error.known_cause().is_none() => {
            ImportEvent::Failed {
                item,
                error: error.with_help("names are written once; save an edited folder under a new prefix"),
            }
        }
        other => other,
    }
}

struct Source {
    archive: Archive,
    own: OwnFiles,
}

impl Source {
    fn feed_file(&self, item: String, location: &Path, id: RomId, feed: &mut Feed<'_>) -> Result<(), ReadError> {
        let file = match OpenFile::open(location) {
            Ok(file) => file,
            Err(error) => return Ok(feed.fail(item, error)?),
        };
        if self.own.is_archive(location, &file.metadata) {
            return Ok(feed.skip(item, OwnFiles::ARCHIVE)?);
        }
        if file.size() > limits::CHUNKED_BYTES as u64 {
            return self.save_large(item, &file, &id, feed);
        }
        feed.done += file.size();
        Ok(match file.read() {
            Ok(bytes) if self.own.is_key(&bytes) => feed.skip(item, OwnFiles::KEY),
            Ok(bytes) => feed.push(Work::Rom { item, rom: NewRom::new(id, bytes), dropped: Dropped::default() }),
            Err(error) => feed.fail(item, error),
        }?)
    }

    /// Saves a file in a commit of its own.
    fn save_large(&self, item: String, file: &OpenFile, id: &RomId, feed: &mut Feed<'_>) -> Result<(), ReadError> {
        feed.flush()?;
        let after = feed.done + file.size();
        let saved = self.save_with_progress(file, id, feed)?;
        feed.done = after;
        match saved {
            Ok(saved) => {
                feed.push(Work::Event(ImportEvent::Saved { saved, dropped: Dropped::default(), original: None }))?
            }
            Err(error) if error.kind() == ErrorKind::Erased => feed.skip(item, error.to_string())?,
            Err(error) if ends_import(&error) => return Err(error.into()),
            Err(error) => feed.fail(item, error)?,
        }
        Ok(feed.flush()?)
    }

    /// Saves on another thread, while this one feeds the progress to the caller's. The inner result is the file's.
    fn save_with_progress(&self, file: &OpenFile, id: &RomId, feed: &mut Feed<'_>) -> Result<Result<Saved>, ReadError> {
        let (before, (sender, progress)) = (feed.done, mpsc::sync_channel(1));
        // A count that finds the channel full is dropped, since a later one replaces it.
        let stop = Pause::new();
        let saving = self.archive.saving(id).progress(move |read| _ = sender.try_send(read)).stop_on(&stop);
        let save = move || saving.save_file(&file.file);
        thread::scope(|scope| {
            let saving = thread::Builder::new().name("romdb-save".into()).spawn_scoped(scope, save);
            let saving = saving.map_err(|error| Error::io("cannot start a thread", error))?;
            for read in progress {
                if before + read >= feed.done + PROGRESS_BYTES {
                    feed.done = before + read;
                    let told = feed.push(Work::Event(ImportEvent::Progress { done: feed.done, total: None }));
                    told.and_then(|()| feed.flush()).inspect_err(|_| stop.request())?;
                }
            }
            Ok(saving.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
        })
    }
}
