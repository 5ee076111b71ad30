//! The public methods of [`Archive`] and [`Reader`] that import, export, compare and search. Each only delegates.

use std::io::Read;
use std::path::Path;

use super::diff::Diff;
use super::export::{self, ExportEvent, ExportSummary, Layout};
use super::import::{self, Captured, Destination, ImportEvent, ImportOptions, ImportSource, ImportSummary};
use super::search::{self, Search, SearchHit};
use super::search_all::{self, AnyHit};
use crate::archive::{Archive, Reader};
use crate::base::error::Result;
use crate::base::prefix::RomPrefix;
use crate::base::stream_id::StreamId;

impl Archive {
    /// Saves every file of `folder`, at any depth, as the material whose id is `prefix` followed by the file's path.
    ///
    /// Small files are committed in batches, and each file is passed to `report` once it is durable. Bytes that the
    /// archive already holds are not stored again, and the rest are compressed unless this handle
    /// [says otherwise](Self::compressing). Saving again after an interruption adds only what is missing.
    ///
    /// Links, special files, empty folders, erased content, the archive itself and its secret keys are reported as
    /// *skipped*. A file *fails* if it cannot be read, if it changes while it is read, if its path cannot be kept as a
    /// name, or if that name holds other bytes. That does not stop the others, so check the summary's `failed`.
    ///
    /// ```
    /// # let scratch = tempfile::tempdir().unwrap();
    /// # let archive = romdb::Archive::create(scratch.path().join("a.romdb"), romdb::Key::generate()?)?;
    /// # let (site, copy) = (scratch.path().join("site"), scratch.path().join("copy"));
    /// # std::fs::create_dir_all(site.join("img")).unwrap();
    /// # std::fs::write(site.join("img/logo.svg"), "<svg/>").unwrap();
    /// let prefix: romdb::RomPrefix = "material://site/v1/".parse()?;
    /// let saved = archive.save_folder(&prefix, &site, |_| Ok(()))?;
    /// assert_eq!((saved.created, saved.failed), (1, 0));
    /// assert_eq!(archive.load(prefix.join("img/logo.svg")?)?.bytes(), b"<svg/>");
    ///
    /// let written = archive.write_folder(&prefix, &copy, |_| Ok(()))?;
    /// assert_eq!((written.written, written.failed), (1, 0));
    /// assert_eq!(archive.diff_folder(&prefix, &copy)?.count(), 0);
    /// # Ok::<(), romdb::Error>(())
    /// ```
    ///
    /// # Errors
    /// *Invalid* unless the prefix is [fit for files](RomPrefix::check_for_files); any failure to list `folder` itself
    /// or to commit; and any error that `report` returns to stop. Files that were already committed stay.
    pub fn save_folder(
        &self,
        prefix: &RomPrefix,
        folder: impl AsRef<Path>,
        mut report: impl FnMut(ImportEvent) -> Result<()>,
    ) -> Result<ImportSummary> {
        import::folder::save(self, prefix, folder.as_ref(), &mut report)
    }

    /// Imports a folder that holds `rom/`, or a chat export: a file, a zip, an unzipped export or a folder of files.
    ///
    /// Items are committed in batches, and each item is passed to `report` after its batch is committed. An item that
    /// fails does not stop the others, so check the summary's `failed`. Importing again adds only what is missing.
    ///
    /// Each conversation's source is stored in a stream, in the same commit as its history. [`Reader::original`] gives it
    /// back. A handle that is [labelling](Self::labelling) labels both.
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

    /// Stores the complete lines of an agent's transcript that the archive does not have yet, each as one event.
    ///
    /// The stream is the one that an [`import`](Self::import) of the file would use. No history is made:
    /// [`import_stream`](Self::import_stream) does that. Any number of threads and processes may capture one file at
    /// once, and each line is stored once. A file that does not exist yet has no lines. Lines that were erased, or may
    /// have been, are not stored again.
    ///
    /// ```
    /// # let scratch = tempfile::tempdir().unwrap();
    /// # let archive = romdb::Archive::create(scratch.path().join("a.romdb"), romdb::Key::generate()?)?;
    /// # let transcript = scratch.path().join("session.jsonl");
    /// let line = r#"{"type": "user", "sessionId": "s-17", "message": {"role": "user", "content": "Hello"}}"#;
    /// std::fs::write(&transcript, format!("{line}\n")).unwrap();
    /// let captured = archive.capture_transcript(&transcript)?;
    /// assert_eq!((captured.stored, archive.capture_transcript(&transcript)?.stored), (1, 0));
    ///
    /// let stream = "stream://chats/claude-code/s-17".parse()?;
    /// assert_eq!(captured.stream.as_ref(), Some(&stream));
    /// assert_eq!(archive.import_stream(&stream, &romdb::ImportOptions::new(), |_| Ok(()))?.created, 1);
    /// # Ok::<(), romdb::Error>(())
    /// ```
    ///
    /// # Errors
    /// *Limit* if a line has more than 64 MiB; *conflict* if another program has begun a stream of that name; *invalid*
    /// for a chat export that is not a transcript; and any failure to read the file or to commit.
    #[doc(alias = "hook")]
    pub fn capture_transcript(&self, path: impl AsRef<Path>) -> Result<Captured> {
        self.capture_transcript_with(path, &ImportOptions::new())
    }

    /// As [`capture_transcript`](Self::capture_transcript), in the [namespace](ImportOptions::namespace) of `options`.
    ///
    /// # Errors
    /// As `capture_transcript`.
    pub fn capture_transcript_with(&self, path: impl AsRef<Path>, options: &ImportOptions) -> Result<Captured> {
        import::capture::run(self, path.as_ref(), options)
    }

    /// Makes a history from the chat that one of this archive's streams holds, as [`import`](Self::import) does from a
    /// file. Those events become its [original](Reader::original), and it gets the stream's labels.
    ///
    /// If the stream's file was rewritten, its latest form is read. Erased lines leave a marker.
    ///
    /// # Errors
    /// *Not found* if there is no such stream. Otherwise as for `import`.
    pub fn import_stream(
        &self,
        stream: &StreamId,
        options: &ImportOptions,
        mut report: impl FnMut(ImportEvent) -> Result<()>,
    ) -> Result<ImportSummary> {
        import::run_on_stream(self, stream, options, &mut report)
    }

    /// Copies another archive's ROMs and streams with their labels, turn boundaries, originals and erasures, and records
    /// where each ROM came from. Everything is checked against the other archive's ledger and keys. Events keep their
    /// numbers. Runs and holds are not copied.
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
    /// ```
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let archive = romdb::Archive::create(folder.path().join("agent.romdb"), romdb::Key::generate()?)?;
    /// # let id: romdb::RomId = "material://docs/policy".parse()?;
    /// # let out = folder.path().join("out");
    /// archive.save_material(&id, "No refunds.")?;
    /// assert_eq!(archive.export(&out, "material://docs/", |_| Ok(()))?.files(), 1);
    /// assert_eq!(std::fs::read(out.join(id.path())).unwrap(), b"No refunds.");
    /// # Ok::<(), romdb::Error>(())
    /// ```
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
        export::run(self, folder.as_ref(), Layout::RomTree(prefix), &mut report)
    }

    /// Writes each ROM under `prefix` to `folder`, at the path that follows the prefix in its id. This undoes
    /// [`Archive::save_folder`], which has an example. A plan, a history or a dump also gets its extension.
    ///
    /// Files are checked, written and reported as by [`export`](Self::export): no link is followed, no file is
    /// replaced, and a ROM that fails does not stop the others. A file that is already there with the same bytes is
    /// accepted, so writing again after an interruption adds only what is missing.
    ///
    /// # Errors
    /// *Not found* if no ROM has the prefix. Otherwise as for [`export`](Self::export).
    pub fn write_folder(
        &self,
        prefix: &RomPrefix,
        folder: impl AsRef<Path>,
        mut report: impl FnMut(ExportEvent) -> Result<()>,
    ) -> Result<ExportSummary> {
        export::run(self, folder.as_ref(), Layout::Folder(prefix), &mut report)
    }

    /// Compares the ROMs under two prefixes, by the paths that follow the prefixes. It reads no content.
    ///
    /// ```
    /// # let scratch = tempfile::tempdir().unwrap();
    /// # let archive = romdb::Archive::create(scratch.path().join("a.romdb"), romdb::Key::generate()?)?;
    /// use romdb::{DiffEvent, PathChange, RomPrefix};
    ///
    /// let (old, new): (RomPrefix, RomPrefix) = ("material://site/v1/".parse()?, "material://site/v2/".parse()?);
    /// archive.save_material(&old.join("index.html")?, "Soon")?;
    /// archive.save_material(&new.join("index.html")?, "Welcome")?;
    /// let events = archive.diff(&old, &new).collect::<romdb::Result<Vec<_>>>()?;
    /// let [DiffEvent::Differs(difference)] = &events[..] else { panic!("{events:?}") };
    /// assert_eq!((&*difference.path, difference.change), ("index.html", PathChange::Changed));
    /// # Ok::<(), romdb::Error>(())
    /// ```
    pub fn diff(&self, first: &RomPrefix, second: &RomPrefix) -> Diff {
        Diff::of_prefixes(self, first, second)
    }

    /// Compares the ROMs under `prefix` with the files of `folder`. A file that only the folder has counts as added.
    ///
    /// # Errors
    /// *Not found* or *I/O* if `folder` cannot be listed.
    pub fn diff_folder(&self, prefix: &RomPrefix, folder: impl AsRef<Path>) -> Result<Diff> {
        Diff::of_folder(self, prefix, folder.as_ref())
    }

    /// Compares every ROM with those of `other`. A ROM that only `other` has counts as added. Runs are not compared.
    pub fn diff_archive(&self, other: &Self) -> Diff {
        Diff::of_archives(self, other)
    }

    /// Finds the matching lines. ROMs are searched one at a time, in path order. Erased ROMs are skipped.
    ///
    /// ```
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let archive = romdb::Archive::create(folder.path().join("agent.romdb"), romdb::Key::generate()?)?;
    /// # let id: romdb::RomId = "material://docs/policy".parse()?;
    /// archive.save_material(&id, "Be polite.\nNo refunds.")?;
    /// let hit = archive.grep(&romdb::Search::literal("refund"))?.next().unwrap()?;
    /// assert_eq!((hit.line, hit.text.as_str()), (2, "No refunds."));
    /// # Ok::<(), romdb::Error>(())
    /// ```
    ///
    /// # Errors
    /// *Untrusted* if no key from outside pins the archive; *invalid* for a malformed pattern. For a ROM that cannot be
    /// read, the iterator gives an error and then goes on with the next ROM.
    pub fn grep(&self, search: &Search) -> Result<impl Iterator<Item = Result<SearchHit>> + Send + use<>> {
        search::hits(self, search)
    }

    /// As [`grep`](Self::grep), and then searches the events of streams and the records of runs.
    ///
    /// A run's records are searched as the JSON in which they are stored, so a `"` or a `\` in their text is escaped.
    ///
    /// ```
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let archive = romdb::Archive::create(folder.path().join("agent.romdb"), romdb::Key::generate()?)?;
    /// archive.append_all(&"stream://support/ticket-17".parse()?, ["Hello", "May I have a refund?"])?;
    /// let hits = archive.grep_all(&romdb::Search::literal("refund"))?.collect::<romdb::Result<Vec<_>>>()?;
    /// assert_eq!((hits[0].id.as_str(), hits[0].seq), ("stream://support/ticket-17", Some(1)));
    /// # Ok::<(), romdb::Error>(())
    /// ```
    ///
    /// # Errors
    /// As `grep`. An event or a run's segment that cannot be read is an error in its place too.
    pub fn grep_all(&self, search: &Search) -> Result<impl Iterator<Item = Result<AnyHit>> + Send + use<>> {
        search_all::hits(self, search)
    }
}
