//! An archive in a scratch folder, and folders to save into it.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use romdb::{Archive, EraseOptions, Error, ExportEvent, ExportSummary, ImportEvent, Key, RomId, RomPrefix, limits};

/// Past this size, a material is saved and read in pieces.
pub const LARGE: usize = limits::CHUNKED_BYTES;

pub struct Bench {
    pub archive: Archive,
    pub key: Key,
    folder: tempfile::TempDir,
}

/// What saving a folder reported.
#[derive(Debug, Default)]
pub struct Report {
    pub created: Vec<String>,
    pub unchanged: Vec<String>,
    /// Each as `PATH: REASON`.
    pub skipped: Vec<String>,
    pub failed: Vec<(String, Error)>,
}

impl Bench {
    pub fn new() -> Self {
        let (folder, key) = (tempfile::tempdir().unwrap(), Key::generate().unwrap());
        Self { archive: Archive::create(folder.path().join("archive.romdb"), key.clone()).unwrap(), key, folder }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Writes a file, with any folders above it.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    pub fn material(&self, name: &str, content: impl Into<Vec<u8>>) {
        self.archive.save_material(&id(name), content).unwrap();
    }

    pub fn erase(&self, name: &str) {
        self.archive.erase([id(name)], &EraseOptions::new("a test")).unwrap();
    }

    pub fn save(&self, under: &str, folder: &str) -> Report {
        let (under, mut report) = (prefix(under), Report::default());
        let summary = self.archive.save_folder(&under, self.path(folder), |event| {
            match event {
                ImportEvent::Saved { saved, .. } => {
                    let list = if saved.created() { &mut report.created } else { &mut report.unchanged };
                    list.push(under.strip(saved.id()).unwrap().to_owned());
                }
                ImportEvent::Skipped { item, reason, .. } => report.skipped.push(format!("{item}: {reason}")),
                ImportEvent::Failed { item, error, .. } => report.failed.push((item, error)),
                _ => {}
            }
            Ok(())
        });
        let summary = summary.unwrap();
        let counted = [report.created.len(), report.unchanged.len(), report.skipped.len(), report.failed.len()];
        assert_eq!([summary.created, summary.unchanged, summary.skipped, summary.failed], counted.map(|n| n as u64));
        report
    }

    /// The totals of writing a prefix to a folder, and each failure.
    pub fn write_back(&self, under: &str, folder: &str) -> (ExportSummary, Vec<Error>) {
        let mut failures = Vec::new();
        let summary = self.archive.write_folder(&prefix(under), self.path(folder), |event| {
            if let ExportEvent::Failed { error, .. } = event {
                failures.push(error);
            }
            Ok(())
        });
        (summary.unwrap(), failures)
    }
}

pub fn id(text: &str) -> RomId {
    text.parse().unwrap()
}

pub fn prefix(text: &str) -> RomPrefix {
    text.parse().unwrap()
}

/// Bytes that do not compress.
pub fn noise(seed: u64, length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes
}

/// The digest of each file under `folder`, by its path.
pub fn files(folder: &Path) -> BTreeMap<PathBuf, romdb::Digest> {
    let entries = walkdir::WalkDir::new(folder).into_iter().map(Result::unwrap).filter(|it| !it.file_type().is_dir());
    let digest = |path: &Path| romdb::Digest::of(fs::read(path).unwrap());
    entries.map(|it| (it.path().strip_prefix(folder).unwrap().to_owned(), digest(it.path()))).collect()
}

/// Changes the first byte of `stored` in the archive's file, which must hold those bytes as they are.
pub fn damage(archive: &Path, stored: &[u8]) {
    use std::io::{Seek, SeekFrom, Write};
    let at = memchr::memmem::find(&fs::read(archive).unwrap(), stored).unwrap();
    let mut file = fs::File::options().write(true).open(archive).unwrap();
    file.seek(SeekFrom::Start(at as u64)).unwrap();
    file.write_all(&[!stored[0]]).unwrap();
}
