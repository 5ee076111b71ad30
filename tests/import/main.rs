//! Import, export and search.

mod accounting;
mod agents;
mod archived_streams;
mod archives;
mod cases;
mod chats;
#[cfg(feature = "cli")]
mod commands;
#[cfg(feature = "cli")]
#[path = "../common/mod.rs"]
mod common;
mod erased_copies;
mod erased_lines;
mod export;
mod first_release;
mod formats;
mod grep;
#[cfg(feature = "cli")]
mod hooks;
mod logs;
mod originals;
mod samples;
mod sources;
mod subagents;
mod transcripts;
mod trees;

use std::path::{Path, PathBuf};

use romdb::{
    Archive, Catalog, Dropped, Error, History, HistoryOptions, ImportEvent, ImportOptions, Key, RomId, Timestamp, Turn,
};

/// An archive in a scratch folder.
struct Bench {
    archive: Archive,
    folder: tempfile::TempDir,
}

/// What an import reported.
#[derive(Debug, Default)]
struct Report {
    saved: Vec<(RomId, Dropped)>,
    created: usize,
    skipped: Vec<(String, String)>,
    failed: Vec<(String, Error)>,
    notes: Vec<String>,
}

impl Report {
    fn add(&mut self, event: ImportEvent) -> romdb::Result<()> {
        match event {
            ImportEvent::Saved { saved, dropped, .. } => {
                self.created += usize::from(saved.created());
                self.saved.push((saved.id().clone(), dropped));
            }
            ImportEvent::Skipped { item, reason, .. } => self.skipped.push((item, reason)),
            ImportEvent::Failed { item, error, .. } => self.failed.push((item, error)),
            ImportEvent::Note(note) => self.notes.push(note),
            _ => {}
        }
        Ok(())
    }

    fn ids(&self) -> Vec<&str> {
        self.saved.iter().map(|(id, _)| id.as_str()).collect()
    }

    /// Asserts that the failures, in order, have these texts in their item and their cause.
    #[track_caller]
    fn assert_failed(&self, expected: &[(&str, &str)]) {
        assert_eq!(self.failed.len(), expected.len(), "{self:#?}");
        for ((item, error), (name, cause)) in self.failed.iter().zip(expected) {
            assert!(item.contains(name) && format!("{error:#}").contains(cause), "{item}: {error:#}");
        }
    }
}

impl Bench {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        Self {
            archive: Archive::create(folder.path().join("archive.romdb"), Key::generate().unwrap()).unwrap(),
            folder,
        }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, content).unwrap();
        path
    }

    fn try_import(&self, source: impl AsRef<Path>, options: &ImportOptions) -> romdb::Result<Report> {
        let mut report = Report::default();
        let summary = self.archive.import(source, options, |event| report.add(event))?;
        assert_eq!((summary.created as usize, summary.failed as usize), (report.created, report.failed.len()));
        Ok(report)
    }

    #[track_caller]
    fn import(&self, source: impl AsRef<Path>) -> Report {
        self.try_import(source, &options()).unwrap()
    }

    /// Imports `content` as the file `chat.json`.
    #[track_caller]
    fn import_text(&self, content: impl AsRef<[u8]>) -> Report {
        self.import(self.write("chat.json", content))
    }

    fn turns(&self, id: &RomId) -> Vec<Turn> {
        self.archive.load_history(id).unwrap().turns().unwrap()
    }

    /// The value of `key` in each saved conversation's front matter, or an empty text where it has none.
    fn fields(&self, report: &Report, key: &str) -> Vec<String> {
        let field = |id| self.archive.load_history(id).unwrap().field(key).unwrap_or_default().to_owned();
        report.saved.iter().map(|(id, _)| field(id)).collect()
    }

    /// Each turn of each saved conversation, as `role: content`.
    fn transcripts(&self, report: &Report) -> Vec<Vec<String>> {
        let line = |turn: Turn| format!("{}: {}", turn.role(), turn.content());
        report.saved.iter().map(|(id, _)| self.turns(id).into_iter().map(line).collect()).collect()
    }
}

fn catalog() -> Catalog {
    Catalog::new().capability("Echo")
}

fn options() -> ImportOptions {
    ImportOptions::new().generated_at("2026-01-01T00:00:00Z".parse().unwrap()).catalog(catalog())
}

fn id(text: &str) -> RomId {
    text.parse().unwrap()
}

fn sample(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/data/chats").join(name)
}

/// A sample of several files.
fn source(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/data/sources").join(name)
}

/// A plan that calls each of `names`.
fn plan(names: &[&str]) -> String {
    let steps: Vec<_> = names.iter().map(|name| serde_json::json!({"type": "CallCapability", "name": name})).collect();
    serde_json::json!({"type": "Pipeline", "steps": steps}).to_string()
}

fn history(name: &str, content: &str) -> History {
    History::from_turns(&id(name), &[Turn::new("user", content, Timestamp::UNIX_EPOCH)], &HistoryOptions::new())
        .unwrap()
}

fn zip(members: &[(&str, impl AsRef<[u8]>)]) -> Vec<u8> {
    let mut zip = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    for (name, content) in members {
        let stored = zip::write::SimpleFileOptions::default().compression_method(zip::CompressionMethod::Stored);
        zip.start_file(*name, stored).unwrap();
        std::io::Write::write_all(&mut zip, content.as_ref()).unwrap();
    }
    zip.finish().unwrap().into_inner()
}
