//! The public methods of [`Archive`] and [`Reader`] that import, export and search. Each only delegates.

use std::io::Read;
use std::path::Path;

use super::export::{self, ExportEvent, ExportSummary};
use super::import::{self, Destination, ImportEvent, ImportOptions, ImportSource, ImportSummary};
use super::search::{self, Search, SearchHit};
use crate::archive::{Archive, Reader};
use crate::base::error::Result;

impl Archive {
    /// Imports a folder that holds `rom/`, or a chat export: a file, a zip, an unzipped export or a folder of files.
    ///
    /// Items are committed in batches, and each item is passed to `report` after its batch is committed. An item that
    /// fails does not stop the others, so check the summary's `failed`. Importing again adds only what is missing.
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
    /// *Invalid* with the code `UNKNOWN_FORMAT` if the source is in no known format; any failure to open the source or
    /// to commit; and any error that `report` returns to stop the import. Batches that were already committed stay.
    pub fn import(
        &self,
        source: impl AsRef<Path>,
        options: &ImportOptions,
        mut report: impl FnMut(ImportEvent) -> Result<()>,
    ) -> Result<ImportSummary> {
        import::run(ImportSource::Path(source.as_ref()), Destination::Existing(self.clone()), options, &mut report)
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
        import::run(
            ImportSource::Chats(name, Box::new(export)),
            Destination::Existing(self.clone()),
            options,
            &mut report,
        )
    }

    /// Copies another archive's ROMs with their turn boundaries and erasures, and records where each ROM came from.
    /// Each ROM is checked against the other archive's ledger and keys. Runs are not copied.
    ///
    /// # Errors
    /// *Untrusted* unless `source` was opened with its verifier key. Otherwise as for [`import`](Self::import).
    pub fn import_archive(
        &self,
        source: &Reader,
        options: &ImportOptions,
        mut report: impl FnMut(ImportEvent) -> Result<()>,
    ) -> Result<ImportSummary> {
        import::run(ImportSource::Archive(source), Destination::Existing(self.clone()), options, &mut report)
    }

    /// Imports into an archive that does not exist yet. `create` is called at most once, and only when there is
    /// something to save. A source that is refused therefore leaves no empty archive behind.
    ///
    /// # Errors
    /// Those of `create`, and those of the method that [`ImportSource`] names.
    pub fn import_into_new(
        mut create: impl FnMut() -> Result<Self>,
        source: ImportSource<'_>,
        options: &ImportOptions,
        mut report: impl FnMut(ImportEvent) -> Result<()>,
    ) -> Result<ImportSummary> {
        import::run(source, Destination::New(&mut create), options, &mut report)
    }
}

impl Reader {
    /// Writes the ROMs that [`list`](Self::list) gives for `prefix` under `folder/rom/`. Each ROM is checked as by
    /// [`load`](Self::load), and its outcome is passed to `report`.
    ///
    /// The export follows no link inside `folder` and replaces no file. A file gets its name only once it is whole.
    /// Only those who can open the archive can open the new files and folders.
    ///
    /// # Errors
    /// *Untrusted* if no key from outside pins the archive; *I/O* if the folder cannot be written to or the disk is
    /// full; and any error that `report` returns to stop the export.
    pub fn export(
        &self,
        folder: impl AsRef<Path>,
        prefix: &str,
        mut report: impl FnMut(ExportEvent) -> Result<()>,
    ) -> Result<ExportSummary> {
        export::run(self, folder.as_ref(), prefix, &mut report)
    }

    /// Finds the matching lines. ROMs are searched one at a time, in path order. Erased ROMs are skipped.
    ///
    /// # Errors
    /// *Untrusted* if no key from outside pins the archive; *invalid* for a malformed pattern. For a ROM that cannot be
    /// read, the iterator gives an error and then goes on with the next ROM.
    pub fn grep(&self, search: &Search) -> Result<impl Iterator<Item = Result<SearchHit>> + Send + use<>> {
        search::hits(self, search)
    }
}
