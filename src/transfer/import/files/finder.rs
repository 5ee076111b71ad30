//! The other files that a chat's reader can reach: those of the import, and the rest of a Codex home.
//!
//! A Codex rollout may continue an older one, which can lie in the folder of another day or among the archived ones.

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
/// How many ancestors of `sessions/YEAR/MONTH/DAY/FILE` lead up to `sessions`, the file itself included.
const ROLLOUT_ANCESTORS: usize = 5;

static UUID: LazyLock<Regex> =
    LazyLock::new(|| Regex::new("[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}").expect("the pattern is valid"));

pub(crate) struct Finder<'a> {
    /// The folder or zip, and the indexes of the files in it that the import reads.
    imported: Option<(&'a dyn Files, &'a [usize])>,
    /// What the caller named, if it is a file or a folder on disk.
    source: Option<&'a Path>,
    /// Made on first use, since most formats never ask.
    index: OnceCell<Index>,
}

#[derive(Default)]
struct Index {
    by_id: HashMap<String, Vec<PathBuf>>,
    /// Where among the entries of the folder or zip each imported file is.
    imported: HashMap<PathBuf, usize>,
}

impl<'a> Finder<'a> {
    pub(crate) fn new(imported: Option<(&'a dyn Files, &'a [usize])>, source: Option<&'a Path>) -> Self {
        Self { imported, source, index: OnceCell::new() }
    }

    /// The neighbours of the file at `path`.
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

/// The files outside `source` that are in its Codex home, or else beside it if it is a file.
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
        // A path on disk may be relative, and name no folder.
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
