//! Rollouts that continue others.
//!
//! Reverting or forking a thread starts a new rollout. Its header's `history_base` names the older rollout, and the
//! *ordinal*, or line number, of the first line there that is not kept.
//!
//! A thread's first file is `rollout-TIME-THREAD.jsonl`, and those after a revert are
//! `rollout-TIME-THREAD_ROLLOUT.jsonl`. Both ids are UUIDs that sort by time.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::Codex;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::time::Timestamp;
use crate::transfer::import::chat::layout::Items;
use crate::transfer::import::chat::object::Object;
use crate::transfer::import::chat::stream::Stream;
use crate::transfer::import::chat::{Found, RelatedFiles, json::Json, session};

/// What the first line of a rollout says.
struct Header {
    thread: String,
    started_at: Option<Timestamp>,
    base: Option<Base>,
}

/// The older rollout that a header names.
#[derive(Clone)]
struct Base {
    rollout: String,
    /// The ordinal of its first line that is not kept.
    end: u64,
}

/// A rollout that the one being imported continues, directly or through others.
struct OlderRollout {
    path: PathBuf,
    /// The ordinal of its first line that is not kept.
    end: u64,
    /// False if the thread was forked from it.
    is_same_thread: bool,
}

/// What an older rollout has after the lines that are kept.
enum Rest {
    NoItems,
    HasItems,
}

impl Header {
    fn new(header: &Object<'_>) -> Self {
        let base = header.peek("history_base").map(Json::members).map(|base| Base {
            rollout: base.text_or_empty("thread_id").into_owned(),
            end: base.read("end_ordinal_exclusive", Json::count).unwrap_or(u64::MAX),
        });
        let started_at = header.peek("timestamp").and_then(Json::timestamp);
        Self { thread: header.peek_text("id").into_owned(), started_at, base }
    }

    /// Reads the header of another file. Gives `None` if the file cannot be read, or if its first line is not a header.
    fn of(related: &dyn RelatedFiles, path: &Path) -> Option<Self> {
        let mut lines = Items::lines(Stream::new(related.open(path).ok()?));
        let line = lines.next().ok()??.object(None).ok()?;
        (line.peek_text("type") == "session_meta").then(|| Self::new(&line.peek_child("payload")))
    }
}

/// The name of a file, up to its extensions.
fn stem(path: &Path) -> Option<&str> {
    Some(path.file_name()?.to_str()?.split_once(".jsonl")?.0)
}

/// The `ROLLOUT` part of the name of a file of `thread`. It is empty for the thread's first file, so these ids sort the
/// files by age. Gives `None` for a file of another thread.
fn revert_id<'p>(path: &'p Path, thread: &str) -> Option<&'p str> {
    let (_, after) = stem(path)?.split_once(thread)?;
    after.strip_prefix('_').or(after.is_empty().then_some(after))
}

/// The newest later file of the same thread that this import also reads. That file takes the place of the current one.
pub(super) fn successor(related: &dyn RelatedFiles, thread: &str) -> Option<PathBuf> {
    let own = revert_id(related.path()?, thread)?;
    let files = related.named_with(thread).into_iter().filter(|file| file.is_imported).map(|file| file.path);
    let mut later: Vec<_> = files.filter(|path| revert_id(path, thread) > Some(own)).collect();
    later.sort_by(|a, b| revert_id(a, thread).cmp(&revert_id(b, thread)));
    later.into_iter().rfind(|path| Header::of(related, path).is_some_and(|header| header.thread == thread))
}

impl Codex<'_> {
    /// Reads what the thread keeps of older rollouts, the oldest first.
    pub(super) fn read_lineage(&mut self, header: &Object<'_>) -> Result<()> {
        let Header { thread, mut base, .. } = Header::new(header);
        let (mut chain, mut seen, mut end) = (Vec::new(), HashSet::new(), u64::MAX);
        while let Some(Base { rollout, end: own_end }) = base.take() {
            let files = self.related.named_with(&rollout).into_iter().map(|file| file.path);
            let mut files = files.filter(|path| stem(path).is_some_and(|stem| stem.ends_with(&rollout)));
            let Some(path) = files.next().filter(|_| seen.insert(rollout.clone())) else {
                let error =
                    Error::invalid(format!("it is in the rollout {rollout:.80}, which is not among these files"))
                        .with_help("import the whole `sessions` folder, with `archived_sessions` beside it");
                self.report_missing_lines("the beginning".into(), error);
                break;
            };
            let older = Header::of(self.related, &path);
            let is_same_thread = older.as_ref().is_some_and(|older| older.thread == thread);
            if let Some(start) = older.as_ref().and_then(|older| older.started_at).filter(|_| is_same_thread) {
                self.state.properties.started_at = Some(start);
            }
            self.state.properties.continues.extend(older.as_ref().map(|older| older.thread.clone()));
            (base, end) = (older.and_then(|older| older.base), end.min(own_end));
            chain.push(OlderRollout { path, end, is_same_thread });
        }
        // An earlier file of the thread that is not in the chain was reverted as a whole, so it counts as a branch.
        let own = self.related.path().and_then(|path| revert_id(path, &thread));
        if own.is_some_and(|own| !own.is_empty()) {
            let files = self.related.named_with(&thread);
            let earlier = files.iter().filter_map(|file| revert_id(&file.path, &thread)).filter(|&id| Some(id) < own);
            let abandoned = earlier.filter(|&id| !seen.contains(if id.is_empty() { thread.as_str() } else { id }));
            self.state.properties.other_branches += abandoned.collect::<HashSet<_>>().len() as u64;
        }
        for OlderRollout { path, end, is_same_thread } in chain.into_iter().rev() {
            match self.read_older(&path, end) {
                Ok(Rest::HasItems) if is_same_thread => self.state.properties.other_branches += 1,
                Ok(_) => {}
                Err(error) if error.kind() == ErrorKind::Limit => return Err(error),
                Err(error) => self.report_missing_lines(format!("the beginning, in {}", path.display()), error),
            }
        }
        Ok(())
    }

    /// Reads the lines of an older rollout whose ordinals are below `end`.
    fn read_older(&mut self, path: &Path, end: u64) -> Result<Rest> {
        let mut lines = Items::lines(Stream::new(self.related.open(path)?));
        let mut next_ordinal = 0_u64;
        while let Some(item) = lines.next()? {
            let line = item.object(Some(self.out.account));
            let ordinal = line.as_ref().ok().and_then(|line| line.peek("ordinal")?.count()).unwrap_or(next_ordinal);
            next_ordinal = ordinal.saturating_add(1);
            match line {
                Ok(line) if ordinal < end => self.add_line(line)?,
                Ok(line) => {
                    line.skip_all();
                    if line.peek_text("type") == "response_item" {
                        return Ok(Rest::HasItems);
                    }
                }
                Err(error) if ordinal < end => {
                    self.out.not_shown(session::DAMAGED_LINE, "");
                    self.out.end();
                    self.damage
                        .push(Found::Damaged { part: format!("line {} of {}", item.line, path.display()), error });
                }
                Err(_) => {}
            }
        }
        if next_ordinal < end && end != u64::MAX {
            return Err(Error::invalid(format!("it ends before its line of ordinal {}", end - 1)));
        }
        Ok(Rest::NoItems)
    }

    /// Leaves a marker for older lines that cannot be read, and reports `part` as damaged.
    fn report_missing_lines(&mut self, part: String, error: Error) {
        self.out.not_shown("lines of an older rollout", "");
        self.out.end();
        self.damage.push(Found::Damaged { part, error });
    }
}
