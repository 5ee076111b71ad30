//! Finding the other files of a conversation that spans several, by the ids in their names.
//!
//! The search covers the files that are being imported, and some outside the source. A Codex *rollout*, which is the
//! log of a session, may continue an older rollout. That one can lie anywhere in the *Codex home*, the folder that
//! holds `sessions` and `archived_sessions`.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;

use super::Files;
use super::{folders, zstd};
use crate::base::error::Result;
use crate::transfer::import::chat::{RelatedFile, RelatedFiles};

/// The folders of a Codex home that hold rollouts.
const ROLLOUT_FOLDERS: [&str; 2] = ["sessions", "archived_sessions"];
/// How far up from a source to look for those folders. A rollout is at `sessions/YEAR/MONTH/DAY/FILE`, and the file
/// counts as its own first ancestor.
const ROLLOUT_ANCESTORS: usize = 5;

#[expect(clippy::expect_used, reason = "the pattern is a constant")]
static UUID: LazyLock<Regex> =
    LazyLock::new(|| Regex::new("[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}").expect("the pattern is valid"));

/// The files among which related files are looked for.
pub(crate) struct Finder<'a> {
    /// The folder or zip, and the indexes of the files in it that the import reads.
    imported: Option<(&'a dyn Files, &'a [usize])>,
    /// The source of the import, if it is a file or a folder on disk.
    source: Option<&'a Path>,
    /// Built on first use, since most formats never look for related files.
    index: OnceCell<Index>,
}

#[derive(Default)]
struct Index {
    /// The files whose names hold each UUID or subagent's id.
    by_id: HashMap<String, Vec<PathBuf>>,
    /// The index of each imported file among the entries of the folder or zip.
    imported: HashMap<PathBuf, usize>,
}

impl<'a> Finder<'a> {
    pub(crate) fn new(imported: Option<(&'a dyn Files, &'a [usize])>, source: Option<&'a Path>) -> Self {
        Self { imported, source, index: OnceCell::new() }
    }

    /// The view that the reader of the file at `path` gets.
    pub(crate) fn related_to(&'a self, path: &'a Path) -> impl RelatedFiles {
        RelatedTo { finder: self, path }
    }

    fn index(&self) -> &Index {
        self.index.get_or_init(|| {
            let mut index = Index::default();
            let mut paths = Vec::new();
            if let Some((files, chosen)) = self.imported {
                paths.extend(chosen.iter().map(|&at| files.entries()[at].path.clone()));
                index.imported.extend(paths.iter().cloned().zip(chosen.iter().copied()));
            }
            paths.extend(self.source.and_then(outside).unwrap_or_default());
            for path in paths {
                let name = path.file_name().unwrap_or_default().to_string_lossy();
                let subagent = name.strip_prefix("agent-").and_then(|rest| Some(rest.split_once(".jsonl")?.0));
                for id in UUID.find_iter(&name).map(|uuid| uuid.as_str()).chain(subagent) {
                    index.by_id.entry(id.to_owned()).or_default().push(path.clone());
                }
            }
            index
        })
    }
}

/// The files outside `source` that may be related to it. These are the rollouts of its Codex home if it is in one.
/// Otherwise, if `source` is a file, they are the files beside it.
fn outside(source: &Path) -> Option<Vec<PathBuf>> {
    let source = source.canonicalize().ok()?;
    let holds_rollouts = |folder: &&Path| ROLLOUT_FOLDERS.iter().any(|name| folder.ends_with(name));
    let entries: Vec<_> = match source.ancestors().take(ROLLOUT_ANCESTORS).find(holds_rollouts) {
        Some(folder) => ROLLOUT_FOLDERS.iter().flat_map(|name| folders::walk(&folder.with_file_name(name))).collect(),
        None if source.is_dir() => return None,
        None => walkdir::WalkDir::new(source.parent()?).max_depth(1).sort_by_file_name().into_iter().collect(),
    };
    let files = entries.into_iter().flatten().filter(|entry| folders::skip_reason(entry).is_none());
    Some(files.map(walkdir::DirEntry::into_path).filter(|path| !path.starts_with(&source)).collect())
}

struct RelatedTo<'a> {
    finder: &'a Finder<'a>,
    path: &'a Path,
}

impl RelatedFiles for RelatedTo<'_> {
    fn path(&self) -> Option<&Path> {
        Some(self.path)
    }

    fn folder_name(&self) -> Option<String> {
        // A relative path on disk may not include its folder's name, so it is made absolute first.
        let on_disk = self.finder.source.and_then(|_| self.path.canonicalize().ok());
        Some(on_disk.as_deref().unwrap_or(self.path).parent()?.file_name()?.to_str()?.to_owned())
    }

    fn named_with(&self, id: &str) -> Vec<RelatedFile> {
        let index = self.finder.index();
        let others = index.by_id.get(id).into_iter().flatten().filter(|path| *path != self.path);
        others.map(|path| RelatedFile { path: path.clone(), is_imported: index.imported.contains_key(path) }).collect()
    }

    fn open(&self, path: &Path) -> Result<Box<dyn Read + '_>> {
        zstd::unpacked(match self.finder.imported.zip(self.finder.index().imported.get(path)) {
            Some(((files, _), &at)) => files.open(at)?,
            None => folders::open(path)?,
        })
    }
}
