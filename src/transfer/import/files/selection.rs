//! Choosing, by their names, which files of a folder or a zip an import of chats reads.

use std::collections::HashSet;
use std::path::Path;

use super::Entry;

/// The extensions of uncompressed files that may hold chats.
const EXTENSIONS: [&str; 5] = ["json", "jsonl", "ndjson", "md", "rom"];
const OTHER_EXTENSION: &str = "its name does not end in .json, .jsonl, .ndjson, .md, .rom, .zst or .zip";
pub(crate) const PART_OF_AN_EXPORT: &str =
    "it lies beside an export's conversations; import it on its own if it is a chat";

/// What an import does with each file, by its index.
#[derive(Default)]
pub(crate) struct Selection {
    /// The conversations of ChatGPT's and Claude.ai's exports, with numbered parts in order.
    pub(crate) exports: Vec<usize>,
    /// Files that are read if their content is in a known format.
    pub(crate) candidates: Vec<usize>,
    pub(crate) zips: Vec<usize>,
    /// The others, each with the reason.
    pub(crate) passed_over: Vec<(usize, &'static str)>,
}

impl Selection {
    pub(crate) fn of(entries: &[Entry]) -> Self {
        let part = |entry: &Entry| export_part(&entry.path).filter(|_| entry.skip_reason.is_none());
        let export_folders: HashSet<_> =
            entries.iter().filter(|entry| part(entry).is_some()).filter_map(|entry| entry.path.parent()).collect();
        let mut selection = Self::default();
        for (index, entry) in entries.iter().enumerate() {
            let path = &entry.path;
            match entry.skip_reason {
                Some(reason) => selection.passed_over.push((index, reason)),
                None if part(entry).is_some() => selection.exports.push(index),
                // The other files of an export are attachments, which may look like chats or be broken JSON.
                None if path.ancestors().any(|folder| export_folders.contains(folder)) => {
                    selection.passed_over.push((index, PART_OF_AN_EXPORT));
                }
                None if has_extension(path, "zip") => selection.zips.push(index),
                None if has_extension(path, "zst") || EXTENSIONS.iter().any(|known| has_extension(path, known)) => {
                    selection.candidates.push(index);
                }
                None => selection.passed_over.push((index, OTHER_EXTENSION)),
            }
        }
        selection.exports.sort_by_key(|&index| (entries[index].path.parent(), part(&entries[index])));
        selection
    }
}

/// A file's name without its extension and any `.zst`. A conversation with no id is named after this.
pub(crate) fn stem(path: &Path) -> String {
    let unpacked = if has_extension(path, "zst") { path.with_extension("") } else { path.to_owned() };
    unpacked.file_stem().map_or("chat".into(), |stem| stem.to_string_lossy().into_owned())
}

fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|own| own.eq_ignore_ascii_case(extension))
}

/// The number of an export's file: `N` for `conversations-N.json`, 0 for `conversations.json`, and `None` for any other
/// file. Text after a space is ignored, because a second download or a copy has a name like `conversations (1).json`.
fn export_part(path: &Path) -> Option<u64> {
    let rest = path.file_name()?.to_str()?.strip_prefix("conversations")?.strip_suffix(".json")?;
    match rest.split(' ').next()? {
        "" => Some(0),
        number => number.strip_prefix('-')?.parse().ok(),
    }
}
