//! The commits that the log itself holds, for a repair or a salvage. They need no index, and damage only leaves gaps.

use std::collections::BTreeMap;
use std::sync::Weak;

use super::fault::unless_damaged;
use super::index::{EVERY_KEY, Table};
use super::log::{
    CommitBody, FileRole, Found, Head, Header, Kind, Log, LogEnd, NoteBody, Passage, Record, RoleRecord, Walk,
};
use super::row::{LedgerRow, write_entry};
use super::snapshot::Waiting;
use super::view::{Note, View};
use crate::base::digest::Digest;
use crate::base::error::Result;
use crate::format::leaf::Leaf;
use crate::format::tlog::{Peaks, Signature};

/// A commit as it is stored. Nothing has vouched for it.
pub(crate) struct StoredCommit {
    /// The index of its first leaf.
    pub(crate) first: u64,
    /// The tree before it, if it says.
    pub(crate) tree_before: Option<Peaks>,
    pub(crate) rows: Vec<LedgerRow>,
    pub(crate) signature: Signature,
}

impl StoredCommit {
    fn parse(log: &Log, head: &Head, body: &[u8]) -> Result<Self> {
        let CommitBody { roots, records, signature } = CommitBody::parse(log.salt, head, body)?;
        let rows = records.into_iter().map(|record| LedgerRow::from_entry(record.entry));
        Ok(Self {
            first: head.first,
            tree_before: Peaks::new(head.first, roots),
            rows: rows.collect::<Result<_>>()?,
            signature,
        })
    }

    /// The size of the ledger after it.
    pub(crate) fn end(&self) -> u64 {
        self.first + self.rows.len() as u64
    }
}

/// An archive's notes, by key.
#[derive(Default, PartialEq, Eq)]
pub(crate) struct Notes(pub(super) BTreeMap<Vec<u8>, Vec<u8>>);

impl Notes {
    pub(super) fn apply(&mut self, NoteBody { key, value }: NoteBody<'_>) {
        match value {
            [] => self.0.remove(key),
            value => self.0.insert(key.to_vec(), value.to_vec()),
        };
    }

    fn set_role(&mut self, FileRole { is_follower, copied_at }: FileRole) {
        let copied_at = copied_at.map(u64::to_be_bytes);
        self.apply(NoteBody { key: &Note::Follower.key(), value: if is_follower { &[1] } else { &[] } });
        self.apply(NoteBody { key: &Note::Copied.key(), value: copied_at.as_ref().map_or(&[], |size| size) });
    }
}

/// The whole commits in the log, in order. A format 1 file has none.
pub(crate) struct LogCommits<'v> {
    walk: Option<(&'v Log, Walk<'v>)>,
    /// Where the frames begin whose notes `notes` does not have yet.
    notes_from: u64,
    /// The same for the notes on the file's role, which the header keeps too.
    role_from: u64,
    /// The notes so far.
    pub(crate) notes: Notes,
}

impl<'v> LogCommits<'v> {
    pub(crate) fn next(&mut self) -> Result<Option<StoredCommit>> {
        let Some((log, walk)) = &mut self.walk else { return Ok(None) };
        while let Some(passage) = walk.next()? {
            match passage {
                Passage::Frame(head, body) if head.kind == Kind::COMMIT => {
                    if let Some(commit) = unless_damaged(StoredCommit::parse(log, &head, &body))? {
                        return Ok(Some(commit));
                    }
                }
                Passage::Frame(head, body) if head.kind == Kind::NOTE && head.position >= self.notes_from => {
                    if let Ok(note) = NoteBody::parse(&head, &body)
                        && (head.position >= self.role_from || !Note::is_about_role(note.key))
                    {
                        self.notes.apply(note);
                    }
                }
                Passage::Frame(..) | Passage::Damaged(_) => {}
            }
        }
        Ok(None)
    }

    /// The most leaves that the log so far proves the ledger to have had.
    pub(crate) fn durable_leaves(&self) -> u64 {
        self.walk.as_ref().map_or(0, |(_, walk)| walk.durable_leaves)
    }

    /// The most ROMs that the header and the log so far prove the archive to have had.
    pub(crate) fn durable_names(&self) -> Result<u64> {
        let Some((log, walk)) = &self.walk else { return Ok(0) };
        Ok(recorded_end(log)?.map_or(0, |end| end.names).max(walk.durable_names))
    }
}

fn recorded_end(log: &Log) -> Result<Option<LogEnd>> {
    Ok(if let Found::Header(header) = Header::read(&log.file)? { header.end } else { None })
}

/// Makes a view of some commits, with gaps between them. It holds their leaves in memory, and has no tree.
pub(crate) struct Salvage {
    view: View,
    waiting: Waiting,
}

impl Salvage {
    pub(crate) fn add(&mut self, commit: &StoredCommit, leaves: &[Leaf]) {
        for ((index, row), leaf) in (commit.first..).zip(&commit.rows).zip(leaves) {
            let mut entry = Vec::new();
            write_entry(row.stored, row.bytes(), &mut entry);
            self.waiting.add_records(index, [Record { position: 0, entry: &entry }]);
            self.waiting.add_indexes(index, leaf);
        }
        self.waiting.add_signature(commit.end(), &commit.signature);
    }

    pub(crate) fn finish(mut self) -> View {
        self.waiting.show_in(&mut self.view);
        self.view
    }
}

impl View {
    /// The notes that the tables have.
    pub(crate) fn notes(&self) -> Result<Notes> {
        let mut notes = Notes(self.range(Table::Notes, EVERY_KEY)?.collect::<Result<_>>()?);
        if self.log.is_none() && self.is_follower()? {
            notes.set_role(FileRole { is_follower: true, copied_at: None });
        }
        Ok(notes)
    }

    /// Goes through all of the log, also past any damage at which this view ends.
    pub(crate) fn log_commits(&self) -> Result<LogCommits<'_>> {
        let known = unless_damaged(self.notes())?.filter(|_| !self.is_index_lost);
        let notes_from = if known.is_some() { self.end } else { 0 };
        let mut commits =
            LogCommits { walk: None, notes_from, role_from: notes_from, notes: known.unwrap_or_default() };
        let Some(log) = &self.log else { return Ok(commits) };
        commits.walk = Some((log, Walk::new(log, if self.damage.is_some() { log.file.len()? } else { self.end })));
        let recorded = RoleRecord::read(&log.file, log.salt)?;
        if recorded.position > notes_from {
            commits.role_from = recorded.position;
            commits.notes.set_role(recorded.role);
        }
        Ok(commits)
    }

    /// Whether damage has taken the end of the log. There may then have been commits of which no trace is left.
    pub(crate) fn has_lost_end(&self) -> Result<bool> {
        let Some(log) = self.log.as_ref().filter(|_| self.damage.is_some()) else { return Ok(false) };
        let length = log.file.len()?;
        Ok(!log.ends_with_mark()? || recorded_end(log)?.is_some_and(|end| length < end.position))
    }

    /// The commit that begins with leaf `first`, by way of the tables. `None` if they do not lead to all of it.
    pub(crate) fn indexed_commit(&self, first: u64) -> Result<Option<StoredCommit>> {
        unless_damaged(self.signature_covering(first).and_then(|(end, signature)| {
            let rows = (first..end).map(|index| self.ledger_row(index)).collect::<Result<_>>()?;
            Ok(StoredCommit { first, tree_before: None, rows, signature })
        }))
    }

    /// The size and root of the newest tree that the header knows of.
    pub(crate) fn recorded_tree(&self) -> Result<Option<(u64, Digest)>> {
        let end = self.log.as_ref().map(recorded_end).transpose()?.flatten();
        Ok(end.map(|end| (end.size, end.root)))
    }

    /// Begins a view that has no commits yet, and reads content from this one's file.
    pub(crate) fn begin_salvage(&self) -> Salvage {
        let view = Self { packs: self.packs.clone(), ..Self::empty(self.log.clone(), self.end, Weak::new()) };
        Salvage { view, waiting: Waiting::default() }
    }
}
