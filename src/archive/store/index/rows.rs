//! The index tables: which rows each leaf gives them, and the lookups that they serve.
//!
//! In every table but `stages`, a row names the leaf that made it: at the start of its value, or else at the end of its
//! key. A lookup only says where to look in the ledger.

use std::ops::Bound;

use super::recent::NewRows;
use super::table::{Direction, KeyRange, Table};
use crate::archive::store::View;
use crate::archive::store::fault::damaged;
use crate::archive::store::row::{LedgerRow, Location, Place};
use crate::base::digest::Digest;
use crate::base::error::Result;
use crate::base::id::{RomId, RunId};
use crate::base::status::StatusKind;
use crate::format::history::Bar;
use crate::format::leaf::{Erasure, Leaf, RomLeaf, RunLeaf};

const KEYS_MARK: &[u8] = b"keys\0";
const BAR_MARK: &[u8] = b"erased-series\0";

/// How much of a digest a key of the table `objects` has. Short keys keep the table small, and a look-up reads the leaves
/// to tell digests that begin alike apart.
const DIGEST_KEY_BYTES: usize = 6;

/// Makes the index rows of leaves, in a buffer that it reuses. The default is for format 2.
#[derive(Default)]
pub(crate) struct IndexRows {
    key: Vec<u8>,
    is_format1: bool,
}

fn digest_key(digest: &Digest, is_format1: bool) -> &[u8] {
    if is_format1 { digest.as_bytes() } else { &digest.as_bytes()[..DIGEST_KEY_BYTES] }
}

impl IndexRows {
    /// For the rows as `view` has them.
    pub(crate) fn like(view: &View) -> Self {
        Self { key: Vec::new(), is_format1: view.has_format1_rows() }
    }

    /// Adds the index rows of the leaf at `index` to `rows`.
    pub(crate) fn add(&mut self, index: u64, leaf: &Leaf, rows: &mut NewRows) {
        self.of(index, leaf, |table, key, index| {
            rows.insert(table, key, &[if table.is_numbered() { &[] } else { index }])
        });
    }

    /// Hands `emit` the table and the key of every index row of the leaf at `index`, and that index as rows hold it.
    pub(crate) fn of(&mut self, index: u64, leaf: &Leaf, mut emit: impl FnMut(Table, &[u8], &[u8])) {
        let key = &mut self.key;
        let index = index.to_be_bytes();
        let mut numbered = |table: Table, prefix: &[u8]| {
            key.clear();
            key.extend_from_slice(prefix);
            key.extend_from_slice(&index);
            emit(table, key, &index);
        };
        match leaf {
            Leaf::Rom(rom) => {
                numbered(Table::Objects, digest_key(&rom.digest, self.is_format1));
                if let Some(run) = &rom.run {
                    numbered(Table::Links, run_link(run).as_bytes());
                }
                key.clear();
                for piece in rom.id.path_pieces() {
                    key.extend_from_slice(piece.as_bytes());
                }
                emit(Table::Paths, key, &index);
            }
            Leaf::Run(run) => {
                let distinct: std::collections::BTreeSet<_> = run.uses.iter().collect();
                for digest in distinct {
                    numbered(Table::Links, digest.as_bytes());
                }
                emit(Table::Replay, &replay_key(&run.run, run.seq), &index);
            }
            Leaf::Keys(_) => numbered(Table::Marks, KEYS_MARK),
            Leaf::Erase(erase) => numbered(Table::Marks, &erasure_mark(&erase.target)),
            Leaf::Archive(_) | Leaf::Commit(_) => {}
        }
    }
}

/// Moves a run to the part of the table `stages` where its new segment puts it.
pub(crate) fn stage_rows(segment: &RunLeaf, rows: &mut NewRows) {
    if segment.stage.is_finished() {
        rows.remove(Table::Stages, &stage_key(StatusKind::Running, segment.run.as_str()));
    }
    if segment.seq == 0 || segment.stage.is_finished() {
        rows.insert(Table::Stages, &stage_key(segment.stage, segment.run.as_str()), &[]);
    }
}

/// A run's key in the table `stages`. All unfinished runs are together, so a run's row moves only once.
pub(super) fn stage_key(stage: StatusKind, run: &str) -> Vec<u8> {
    let part = if stage.is_finished() { stage.as_str() } else { "unfinished" };
    [part.as_bytes(), b"\0", run.as_bytes()].concat()
}

/// The bytes of an index row that name its leaf. A value of format 1 may have more after them.
pub(crate) fn leaf_named_by<'r>(table: Table, key: &'r [u8], value: &'r [u8]) -> &'r [u8] {
    match value {
        [] if table.is_numbered() => &key[key.len().saturating_sub(8)..],
        _ => value.get(..8).unwrap_or(value),
    }
}

/// Where the leaf's record is, if this value of the table `paths` says so. A fold adds that, to save reads a look-up.
pub(super) fn location_in_name_row(value: &[u8]) -> Option<&Location> {
    value.get(8..)?.try_into().ok()
}

/// The index of the leaf that these bytes of an index row name.
pub(crate) fn owner(named: &[u8]) -> Result<u64> {
    named.first_chunk().copied().map(u64::from_be_bytes).ok_or_else(|| damaged("an index row names no leaf"))
}

pub(crate) fn replay_key(run: &RunId, seq: u64) -> Vec<u8> {
    [run.as_str().as_bytes(), b"\0", &seq.to_be_bytes()].concat()
}

/// The run and sequence number in a key of the replay table.
pub(super) fn replay_position(key: &[u8]) -> Result<(RunId, u64)> {
    let parsed = key.split_last_chunk().and_then(|(run, seq)| {
        Some((str::from_utf8(run.strip_suffix(b"\0")?).ok()?.parse().ok()?, u64::from_be_bytes(*seq)))
    });
    parsed.ok_or_else(|| damaged("a key of the replay table names no run"))
}

/// The ROM that a key of the table `paths` names. `None` if the key is no ROM's path.
pub(super) fn rom_at_path(key: &[u8]) -> Option<RomId> {
    str::from_utf8(key).ok()?.parse().ok()
}

/// What a run's dumps are linked under. No ROM has this digest unless it holds the same text, and lookups tell the
/// two apart by the kind of leaf.
fn run_link(run: &RunId) -> Digest {
    Digest::of_parts(&[b"run\0", run.as_str().as_bytes()])
}

fn erasure_mark(target: &Erasure) -> Vec<u8> {
    match target {
        Erasure::Content(digest) => [b"erased-content\0", &digest.as_bytes()[..]].concat(),
        Erasure::Run(run) => [b"erased-run\0", run.as_str().as_bytes(), b"\0"].concat(),
        Erasure::Series(bar) => [BAR_MARK, bar.as_str().as_bytes(), b"\0"].concat(),
    }
}

/// Whether the indexes may have a ROM's name, and its digest.
#[derive(Clone, Copy)]
pub(crate) struct Sifted {
    pub(crate) may_have_name: bool,
    pub(crate) may_have_content: bool,
}

/// A row of the index of names.
pub(crate) struct NameRow {
    path: Vec<u8>,
    value: Vec<u8>,
}

impl NameRow {
    /// The ROM's path. In a damaged file it may be any bytes.
    pub(crate) fn path(&self) -> &[u8] {
        &self.path
    }

    /// The ROM's id, unless the path is damaged.
    pub(crate) fn id(&self) -> Option<RomId> {
        rom_at_path(&self.path)
    }

    /// The index of the leaf that holds the name.
    pub(crate) fn index(&self) -> Result<u64> {
        owner(&self.value)
    }
}

impl View {
    /// The rows whose key is `prefix` and then a number from `from` on, each read by `read` from its key and the
    /// bytes that name its leaf.
    fn numbered<T>(
        &self,
        (table, prefix, from): (Table, &[u8], u64),
        direction: Direction,
        read: fn(&[u8], &[u8]) -> Result<T>,
    ) -> Result<impl Iterator<Item = Result<T>> + use<'_, T>> {
        let both = [prefix, &from.to_be_bytes(), prefix, &u64::MAX.to_be_bytes()].concat();
        let (first, last) = both.split_at(both.len() / 2);
        let rows = self.rows(table, (Bound::Included(first), Bound::Included(last)), direction)?;
        Ok(rows.map(move |row| row.and_then(|(key, value)| read(&key, leaf_named_by(table, &key, &value)))))
    }

    fn owners(&self, table: Table, prefix: &[u8], from: u64) -> Result<impl Iterator<Item = Result<u64>> + use<'_>> {
        self.numbered((table, prefix, from), Direction::Forwards, |_, value| owner(value))
    }

    /// The leaf that holds the name `id`.
    pub(crate) fn rom_index(&self, id: &RomId) -> Result<Option<u64>> {
        self.get(Table::Paths, id.path().as_bytes())?.map(|value| owner(&value)).transpose()
    }

    /// The ledger's row for the leaf that holds the name `id`.
    pub(crate) fn rom_row(&self, id: &RomId) -> Result<Option<LedgerRow>> {
        let Some(value) = self.get(Table::Paths, id.path().as_bytes())? else { return Ok(None) };
        match location_in_name_row(&value).filter(|_| !self.has_format1_rows()) {
            Some(location) => self.row_at(owner(&value)?, location).map(Some),
            None => self.ledger_row(owner(&value)?).map(Some),
        }
    }

    /// For each of `roms`, which of its look-ups can find anything.
    pub(crate) fn sift_roms(&self, roms: &[&RomLeaf]) -> Vec<Sifted> {
        let paths = Vec::from_iter(roms.iter().map(|rom| rom.id.path()));
        let names = self.sift(Table::Paths, &Vec::from_iter(paths.iter().map(String::as_bytes)));
        let contents =
            self.sift(Table::Objects, &Vec::from_iter(roms.iter().map(|rom| digest_key(&rom.digest, false))));
        let sifted = |(may_have_name, may_have_content)| Sifted { may_have_name, may_have_content };
        names.into_iter().zip(contents).map(sifted).collect()
    }

    /// The names whose path is within `paths`, in path order.
    pub(crate) fn names(&self, paths: KeyRange<'_>) -> Result<impl Iterator<Item = Result<NameRow>> + use<'_>> {
        Ok(self.range(Table::Paths, paths)?.map(|row| row.map(|(path, value)| NameRow { path, value })))
    }

    /// How many names the index says that it has.
    pub(crate) fn name_count(&self) -> Result<u64> {
        Ok(self.format1_count(Table::Paths)?.saturating_add(self.names))
    }

    /// The first `rom` leaf with this digest.
    pub(crate) fn first_with_digest(&self, digest: &Digest) -> Result<Option<u64>> {
        self.objects(digest)?.next().transpose()
    }

    /// The ledger's row for that leaf.
    pub(crate) fn first_row_with_digest(&self, digest: &Digest) -> Result<Option<LedgerRow>> {
        self.object_rows(digest)?.next().transpose()?.map(|(_, row)| row).transpose()
    }

    /// The first `rom` leaf with this digest, and its place.
    pub(crate) fn first_object(&self, digest: &Digest) -> Result<Option<(u64, Place)>> {
        self.object_rows(digest)?.next().transpose()?.map(|(index, row)| Ok((index, row?.place))).transpose()
    }

    /// The `rom` leaves with this digest, oldest first.
    pub(crate) fn objects(&self, digest: &Digest) -> Result<impl Iterator<Item = Result<u64>> + use<'_>> {
        Ok(self.object_rows(digest)?.map(|found| match found? {
            (_, Err(error)) if error.is_incidental() => Err(error),
            (index, _) => Ok(index),
        }))
    }

    /// As [`objects`](Self::objects), each with its row of the ledger. Leaves whose digest only begins alike are left out.
    ///
    /// An index row that leads to any other leaf, or to none, is damage. The caller finds that when it reads the leaf.
    fn object_rows(&self, digest: &Digest) -> Result<impl Iterator<Item = Result<(u64, Result<LedgerRow>)>> + use<'_>> {
        let (digest, is_format1) = (*digest, self.has_format1_rows());
        let only_begins_alike = move |row: &LedgerRow| match row.leaf() {
            Ok(Leaf::Rom(rom)) => {
                rom.digest != digest && digest_key(&rom.digest, is_format1) == digest_key(&digest, is_format1)
            }
            _ => false,
        };
        let indexes = self.owners(Table::Objects, digest_key(&digest, is_format1), 0)?;
        let rows = indexes.map(|index| index.map(|index| (index, self.ledger_row(index))));
        Ok(rows.filter(move |found| !matches!(found, Ok((_, Ok(row))) if only_begins_alike(row))))
    }

    /// The leaf of a run's segment.
    pub(crate) fn segment_index(&self, run: &RunId, seq: u64) -> Result<Option<u64>> {
        self.get(Table::Replay, &replay_key(run, seq))?.map(|value| owner(&value)).transpose()
    }

    /// The sequence number and the leaf of a run's last segment.
    pub(crate) fn last_segment_index(&self, run: &RunId) -> Result<Option<(u64, u64)>> {
        let prefix = [run.as_str().as_bytes(), b"\0"].concat();
        let read = |key: &[u8], value: &[u8]| Ok((replay_position(key)?.1, owner(value)?));
        self.numbered((Table::Replay, &prefix, 0), Direction::Backwards, read)?.next().transpose()
    }

    /// The first run whose id sorts after `after`.
    pub(crate) fn next_run(&self, after: Option<&RunId>) -> Result<Option<RunId>> {
        let start = after.map(|run| replay_key(run, u64::MAX));
        let start = start.as_deref().map_or(Bound::Unbounded, Bound::Excluded);
        let Some((key, _)) = self.range(Table::Replay, (start, Bound::Unbounded))?.next().transpose()? else {
            return Ok(None);
        };
        let (run, _) = replay_position(&key)?;
        if Some(&run) > after { Ok(Some(run)) } else { Err(damaged("the table `replay` is out of order")) }
    }

    /// As [`next_run`](Self::next_run), but passing over runs whose last segment cannot be at one of `stages`.
    pub(crate) fn next_run_at(&self, stages: &[StatusKind], after: Option<&RunId>) -> Result<Option<RunId>> {
        if stages.is_empty() || self.log.is_none() {
            return self.next_run(after);
        }
        let mut firsts = Vec::new();
        for stage in stages {
            let (part, start) = (stage_key(*stage, ""), stage_key(*stage, after.map_or("", RunId::as_str)));
            let row = self.range(Table::Stages, (Bound::Excluded(&start), Bound::Unbounded))?.next().transpose()?;
            if let Some(run) = row.as_ref().and_then(|(key, _)| key.strip_prefix(&part[..])) {
                let run = str::from_utf8(run).ok().and_then(|run| run.parse::<RunId>().ok());
                let run = run.filter(|run| Some(run) > after);
                firsts.push(run.ok_or_else(|| damaged("the table `stages` is out of order"))?);
            }
        }
        Ok(firsts.into_iter().min())
    }

    /// The first leaves of the runs that pin `digest`, from ledger index `from` on.
    pub(crate) fn runs_using(&self, digest: &Digest, from: u64) -> Result<impl Iterator<Item = Result<u64>> + use<'_>> {
        self.owners(Table::Links, digest.as_bytes(), from)
    }

    /// The leaves of a run's dumps, from ledger index `from` on.
    pub(crate) fn dumps_of(&self, run: &RunId, from: u64) -> Result<impl Iterator<Item = Result<u64>> + use<'_>> {
        self.owners(Table::Links, run_link(run).as_bytes(), from)
    }

    /// Every `keys` leaf, oldest first.
    pub(crate) fn keys_leaves(&self) -> Result<impl Iterator<Item = Result<u64>> + use<'_>> {
        self.owners(Table::Marks, KEYS_MARK, 0)
    }

    /// The `erase` leaf for `target`.
    pub(crate) fn erasure_index(&self, target: &Erasure) -> Result<Option<u64>> {
        self.owners(Table::Marks, &erasure_mark(target), 0)?.next().transpose()
    }

    /// The bars whose text begins with `start`, each with its `erase` leaf.
    pub(crate) fn bars(&self, start: &str) -> Result<impl Iterator<Item = Result<(Bar, u64)>> + use<'_>> {
        // No byte of UTF-8 is 0xff.
        let [first, end] = [&b""[..], b"\xff"].map(|next| [BAR_MARK, start.as_bytes(), next].concat());
        Ok(self.range(Table::Marks, (Bound::Included(&first), Bound::Excluded(&end)))?.map(|row| {
            let (key, value) = row?;
            let text = key.strip_prefix(BAR_MARK).and_then(|rest| rest.split_last_chunk::<9>());
            let text = text.and_then(|(text, _)| str::from_utf8(text).ok());
            Ok((
                Bar::from_text(text.ok_or_else(|| damaged("a key of the marks table names no bar"))?),
                owner(leaf_named_by(Table::Marks, &key, &value))?,
            ))
        }))
    }

    /// Whether anything was ever erased.
    pub(crate) fn has_erasures(&self) -> bool {
        self.has_erasures
    }

    /// Asks the tables whether anything was ever erased.
    pub(in crate::archive::store) fn find_erasures(&self) -> Result<bool> {
        let marks = (Bound::Included(&b"erased-"[..]), Bound::Excluded(&b"erased."[..]));
        Ok(self.range(Table::Marks, marks)?.next().transpose()?.is_some())
    }
}
