//! Import, export and search.

mod archives;
mod bars;
mod chat;
mod chats;
mod export;
mod files;
mod folders;
mod grep;
mod histories;
mod litter;
mod order;
mod pipeline;
mod reach;
mod report;
mod tree;
mod writer;
mod zips;
mod zstd;

use std::fmt;
use std::io::Read;
use std::path::Path;

pub use export::{ExportEvent, ExportSummary};
#[cfg(any(feature = "server", feature = "mcp"))]
pub(crate) use grep::Lines;
pub use grep::{Search, SearchHit};
pub use report::{Dropped, ImportEvent, ImportSummary};
use writer::Destination;

use crate::archive::{Archive, Reader};
use crate::base::error::{Error, Result};
use crate::base::id::{RomId, RomKind};
use crate::base::time::Timestamp;
use crate::format::plan::Catalog;

/// How to import.
#[derive(Clone, Debug)]
#[must_use]
pub struct ImportOptions {
    namespace: String,
    default_time: Option<Timestamp>,
    catalog: Catalog,
    prefixes: Vec<String>,
}

impl Default for ImportOptions {
    fn default() -> Self {
        Self { namespace: "chats".into(), default_time: None, catalog: Catalog::new(), prefixes: Vec::new() }
    }
}

impl ImportOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// The namespace for the conversations of a chat export. The default is `chats`. ROMs keep their own.
    pub fn namespace(mut self, namespace: impl Into<String>) -> Self {
        self.namespace = namespace.into();
        self
    }

    /// The time of messages for which a chat export has none. The default is the Unix epoch, never the clock's time.
    pub fn generated_at(mut self, time: Timestamp) -> Self {
        self.default_time = Some(time);
        self
    }

    /// What plans are checked against. By default they may call no capability.
    pub fn catalog(mut self, catalog: Catalog) -> Self {
        self.catalog = catalog;
        self
    }

    /// Takes from another archive only the ROMs that [`Reader::list`] gives for `prefix`, and the plans that they
    /// call. Each use adds a prefix.
    pub fn prefix(mut self, prefix: impl Into<String>) -> Self {
        self.prefixes.push(prefix.into());
        self
    }

    fn check_for_files(&self) -> Result<()> {
        RomId::new(RomKind::History, &self.namespace, "name")?;
        if self.prefixes.is_empty() { Ok(()) } else { Err(Error::invalid("a prefix applies only to another archive")) }
    }
}

/// What [`Archive::import_into_new`] reads.
#[non_exhaustive]
pub enum ImportSource<'a> {
    /// A file or folder, as for [`Archive::import`].
    Path(&'a Path),
    /// The name of a chat export and its content, as for [`Archive::import_chats`].
    Chats(&'a str, Box<dyn Read + Send + 'a>),
    /// Another archive, as for [`Archive::import_archive`].
    Archive(&'a Reader),
}

impl ImportSource<'_> {
    fn import(
        self,
        destination: Destination<'_>,
        options: &ImportOptions,
        report: &mut dyn FnMut(ImportEvent) -> Result<()>,
    ) -> Result<ImportSummary> {
        match &self {
            Self::Path(_) | Self::Chats(..) => options.check_for_files()?,
            Self::Archive(source) => source.require_pinned()?,
        }
        let archive = match &destination {
            Destination::Existing(archive) => Some(archive.clone()),
            Destination::New(_) => None,
        };
        pipeline::run(destination, &options.catalog, report, |feed| match self {
            Self::Path(path) => match tree::find(path) {
                Some(rom_folder) => tree::read(path, &rom_folder, feed),
                None => chats::Chats::new(options, archive.as_deref(), feed)?.read_path(path),
            },
            Self::Chats(name, export) => {
                chats::Chats::new(options, archive.as_deref(), feed)?.read_stream(name.as_ref(), export)
            }
            Self::Archive(source) => archives::read(source, &options.prefixes, feed),
        })
    }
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

impl Archive {
    /// Imports a folder that holds `rom/`, or a chat export: a file, a zip, an unzipped export or a folder of files.
    ///
    /// Items are committed in batches, and each is passed to `report` once that is done. One that fails does not stop
    /// the others, so look at the summary's `failed`. Importing again adds only what is missing.
    ///
    /// ```
    /// # let scratch = tempfile::tempdir().unwrap();
    /// # let archive = romdb::Archive::create(scratch.path().join("a.romdb"), romdb::Key::generate()?)?;
    /// # let export = scratch.path().join("chat.json");
    /// # std::fs::write(&export, r#"[{"role": "user", "content": "Hello"}]"#).unwrap();
    /// use romdb::{ImportEvent, ImportOptions};
    ///
    /// let summary = archive.import(export, &ImportOptions::new().namespace("support"), |event| {
    ///     if let ImportEvent::Failed { item, error, .. } = event {
    ///         eprintln!("{item:?}: {error:?}");
    ///     }
    ///     Ok(())
    /// })?;
    /// assert_eq!((summary.created, summary.failed), (1, 0));
    /// # Ok::<(), romdb::Error>(())
    /// ```
    ///
    /// # Errors
    /// *Invalid* with the code `UNKNOWN_FORMAT` if the source is in no known format, any failure to open it or to
    /// commit, and whatever `report` returns to stop the import. Batches that were committed before stay.
    pub fn import(
        &self,
        source: impl AsRef<Path>,
        options: &ImportOptions,
        mut report: impl FnMut(ImportEvent) -> Result<()>,
    ) -> Result<ImportSummary> {
        ImportSource::Path(source.as_ref()).import(Destination::Existing(self.clone()), options, &mut report)
    }

    /// Imports a chat export from a stream, as [`import`](Self::import) does from a file called `name`. A zip or a
    /// compressed file is first copied to a temporary file.
    ///
    /// # Errors
    /// As for [`import`](Self::import).
    pub fn import_chats(
        &self,
        name: &str,
        export: impl Read + Send,
        options: &ImportOptions,
        mut report: impl FnMut(ImportEvent) -> Result<()>,
    ) -> Result<ImportSummary> {
        ImportSource::Chats(name, Box::new(export)).import(Destination::Existing(self.clone()), options, &mut report)
    }

    /// Copies another archive's ROMs with their turn boundaries and erasures, and records where each came from. Each is
    /// checked against the other archive's ledger and keys. Runs are not copied.
    ///
    /// # Errors
    /// *Untrusted* unless `source` was opened with its verifier key. Otherwise as for [`import`](Self::import).
    pub fn import_archive(
        &self,
        source: &Reader,
        options: &ImportOptions,
        mut report: impl FnMut(ImportEvent) -> Result<()>,
    ) -> Result<ImportSummary> {
        ImportSource::Archive(source).import(Destination::Existing(self.clone()), options, &mut report)
    }

    /// Imports into an archive that does not exist yet. `create` is called at most once, when there is something to
    /// save, so that a source which is refused leaves no empty archive.
    ///
    /// # Errors
    /// Those of `create`, and those of the method that [`ImportSource`] names.
    pub fn import_into_new(
        mut create: impl FnMut() -> Result<Self>,
        source: ImportSource<'_>,
        options: &ImportOptions,
        mut report: impl FnMut(ImportEvent) -> Result<()>,
    ) -> Result<ImportSummary> {
        source.import(Destination::New(&mut create), options, &mut report)
    }
}

/// The first bytes of a file, which tell how it is packed.
fn magic(file: &mut impl Read) -> std::io::Result<Vec<u8>> {
    let mut magic = Vec::new();
    file.take(4).read_to_end(&mut magic).map(|_| magic)
}

/// Reads a chat export in memory as an import would, and counts the conversations that become histories. It panics
/// if one of those would not load.
#[cfg(any(test, fuzzing))]
pub(crate) fn parse_chats(bytes: &[u8]) -> Result<usize> {
    let (options, mut histories) = (ImportOptions::new(), 0);
    let mut count = |batch: Vec<pipeline::Work>| {
        for work in batch {
            if let pipeline::Work::Rom { rom, .. } = work {
                crate::History::from_parts(&rom.id, rom.bytes, rom.turns).unwrap().turns().unwrap();
                histories += 1;
            }
        }
        Ok(())
    };
    let mut feed = pipeline::Feed::new(&mut count);
    chats::Chats::new(&options, None, &mut feed)?.read_seekable(
        "input".as_ref(),
        std::io::Cursor::new(bytes),
        &chat::Alone,
    )?;
    feed.flush()?;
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
