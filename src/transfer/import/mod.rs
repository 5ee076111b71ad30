//! Importing chat exports, `rom/` trees and other archives.
//!
//! An import has two threads, which [`pipeline`] joins. One reads the source with [`chats`], [`tree`] or [`archives`],
//! and turns it into *items*: conversations, files or ROMs. The caller's thread saves the items in batches with
//! [`commit`], and reports each one. A conversation is saved together with its [`original`].
//!
//! - An item is reported only once its outcome is durable.
//! - An item that fails does not stop the others.
//! - Importing the same source again adds only what is missing.
//! - An import erases nothing that the archive holds, and skips what the archive has erased.

mod archives;
mod bars;
pub(super) mod capture;
mod chat;
mod chats;
mod commit;
mod conversations;
mod files;
pub(super) mod folder;
mod from_stream;
mod histories;
mod options;
mod original;
mod pipeline;
mod plan_order;
mod report;
mod stop;
mod streams;
mod tree;

use std::fmt;
use std::io::Read;
use std::path::Path;

pub use capture::Captured;
use chats::ChatReader;
pub(super) use commit::Destination;
pub use options::ImportOptions;
pub use report::{Dropped, ImportEvent, ImportSummary};

use crate::archive::{Archive, Reader};
use crate::base::error::Result;
use crate::base::stream_id::StreamId;

/// What [`Archive::import_into_new`](crate::Archive::import_into_new) reads.
#[non_exhaustive]
pub enum ImportSource<'a> {
    /// A file or folder, as for [`Archive::import`](crate::Archive::import).
    Path(&'a Path),
    /// The name of a chat export and its content, as for [`Archive::import_chats`](crate::Archive::import_chats).
    Chats(&'a str, Box<dyn Read + Send + 'a>),
    /// Another archive, as for [`Archive::import_archive`](crate::Archive::import_archive).
    Archive(&'a Reader),
}

impl fmt::Debug for ImportSource<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Path(path) => f.debug_tuple("Path").field(path).finish(),
            Self::Chats(name, _) => f.debug_tuple("Chats").field(name).finish_non_exhaustive(),
            Self::Archive(source) => f.debug_tuple("Archive").field(source).finish(),
        }
    }
}

/// Imports `source` into `destination`, and passes each event to `report`.
pub(super) fn run(
    source: ImportSource<'_>,
    destination: Destination<'_>,
    options: &ImportOptions,
    report: &mut dyn FnMut(ImportEvent) -> Result<()>,
) -> Result<ImportSummary> {
    match &source {
        ImportSource::Path(_) | ImportSource::Chats(..) => options.check_for_files()?,
        ImportSource::Archive(source) => source.require_pinned()?,
    }
    let archive = match &destination {
        Destination::Existing(archive) => Some(archive.clone()),
        Destination::New(_) => None,
    };
    let summary = pipeline::run(destination, &options.catalog, report, |feed| match source {
        ImportSource::Path(path) => match tree::find(path) {
            Some(rom_folder) => Ok(tree::read(path, &rom_folder, feed)?),
            None => ChatReader::new(options, archive.as_deref(), feed)?.read_path(path),
        },
        ImportSource::Chats(name, export) => {
            ChatReader::new(options, archive.as_deref(), feed)?.read_stream(name.as_ref(), export)
        }
        ImportSource::Archive(source) => archives::read(source, &options.prefixes, feed),
    })?;
    let ImportSummary { created, unchanged, skipped, failed, .. } = summary;
    tracing::info!(created, unchanged, skipped, failed, "an import ended");
    Ok(summary)
}

/// Makes the histories of the present form of `stream`, and passes each event to `report`.
pub(super) fn run_on_stream(
    archive: &Archive,
    stream: &StreamId,
    options: &ImportOptions,
    report: &mut dyn FnMut(ImportEvent) -> Result<()>,
) -> Result<ImportSummary> {
    let options = &options.clone().namespace(options.namespace.as_deref().unwrap_or(stream.namespace()));
    options.check_for_files()?;
    // An erasure by label that takes the stream must take its histories too.
    let destination = Destination::Existing(archive.labelling(archive.labels(stream)?));
    pipeline::run(destination, &options.catalog, report, |feed| from_stream::read(archive, stream, options, feed))
}

/// For fuzzing: reads a chat export in memory as an import would, and counts the conversations that become histories.
/// It panics if one of those histories would not load.
#[cfg(any(test, fuzzing))]
pub(crate) fn parse_chats(bytes: &[u8]) -> Result<usize> {
    let (options, mut histories) = (ImportOptions::new(), 0);
    let mut count = |batch: Vec<pipeline::Work>| {
        for work in batch {
            if let pipeline::Work::Conversation { imported, .. } = work {
                let rom = crate::archive::NewRom::from(imported.history);
                crate::History::from_parts(&rom.id, rom.bytes, rom.turns).unwrap().turns().unwrap();
                histories += 1;
            }
        }
        Ok(())
    };
    let mut feed = pipeline::Feed::new(&mut count);
    let reader = ChatReader::new(&options, None, &mut feed)?;
    let read = reader.read_seekable("input".as_ref(), std::io::Cursor::new(bytes), &chat::NoRelatedFiles);
    if let Err(stop::ReadError::Fault(error)) = read {
        return Err(error);
    }
    feed.flush().unwrap();
    Ok(histories)
}

#[cfg(test)]
mod tests {
    use super::parse_chats;

    #[test]
    fn damaged_samples_are_read_or_refused_without_a_panic() {
        let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/chats");
        let pieces =
            ["\"", "\\", "\\ud83d", "null", "[", "]", "{", "}", ",", "\n", "\r\n", "é", "1e999", "-", "\n\n## Turn"];
        let (mut read, mut refused) = (0, 0);
        for path in walkdir::WalkDir::new(folder).into_iter().map(|entry| entry.unwrap().into_path()) {
            if path.is_dir() || path.to_string_lossy().ends_with(".expected.json") {
                continue;
            }
            let (sample, mut random) = (std::fs::read(path).unwrap(), fastrand::Rng::with_seed(6));
            assert!(parse_chats(&sample).unwrap() > 0);
            for _ in 0..60 {
                let (mut bytes, start) = (sample.clone(), random.usize(..sample.len()));
                let end = sample.len().min(start + random.usize(..12));
                bytes.splice(start..end, pieces[random.usize(..pieces.len())].bytes());
                *(if parse_chats(&bytes).is_ok_and(|histories| histories > 0) { &mut read } else { &mut refused }) += 1;
            }
        }
        assert!(read > 50 && refused > 50, "{read} read, {refused} refused");
    }
}
