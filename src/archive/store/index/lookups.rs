//! The look-ups that the index tables serve. A look-up only says where to look in the ledger.

use std::ops::Bound;

use super::rows::{
    BAR_MARK, KEYS_MARK, digest_key, erasure_mark, leaf_named_by, location_in_name_row, owner, replay_key,
    replay_position, rom_at_path, run_link, size_mark, stage_key,
};
use super::table::{Direction, KeyRange, Table};
use crate::archive::store::View;
use crate::archive::store::fault::damaged;
use crate::archive::store::row::{LedgerRow, Place};
use crate::base::digest::Digest;
use crate::base::error::Result;
use crate::base::id::{RomId, RunId};
use crate::base::status::StatusKind;
use crate::format::history::Bar;
use crate::format::leaf::{Erasure, Leaf, RomLeaf};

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

    pub(super) fn owners(
        &self,
        table: Table,
        prefix: &[u8],
        from: u64,
    ) -> Result<impl Iterator<Item = Result<u64>> + use<'_>> {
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
        if roms.is_empty() {
            return Vec::new();
        }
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

    /// Whether any large ROM has exactly `size` bytes.
    pub(crate) fn has_large_rom_of(&self, size: u64) -> Result<bool> {
        Ok(self.owners(Table::Marks, &size_mark(size), 0)?.next().transpose()?.is_some())
    }

    /// The leaves of all large ROMs, in the order of their sizes.
    #[cfg(feature = "s3")]
    pub(crate) fn large_roms(&self) -> Result<impl Iterator<Item = Result<u64>> + use<'_>> {
        let last = size_mark(u64::MAX);
        let rows = self.range(Table::Marks, (Bound::Included(&size_mark(0)), Bound::Excluded(&last)))?;
        Ok(rows.map(|row| row.and_then(|(key, value)| owner(leaf_named_by(Table::Marks, &key, &value)))))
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

    /// The first `erase` leaf that covers `target`.
    pub(crate) fn erasure_index(&self, target: &Erasure) -> Result<Option<u64>> {
        match target {
            Erasure::Events(events) => self.erasure_of_events(events),
            _ => self.erasure_indexes(target)?.next().transpose(),
        }
    }

    /// The `erase` leaves for exactly `target`, oldest first. Any but the first acknowledges an earlier one.
    pub(crate) fn erasure_indexes(&self, target: &Erasure) -> Result<impl Iterator<Item = Result<u64>> + use<'_>> {
        self.owners(Table::Marks, &erasure_mark(target), 0)
    }

    /// Whether the index says that the name `id` was erased alone.
    pub(crate) fn is_name_erased(&self, id: &RomId) -> Result<bool> {
        Ok(self.has_erasures && self.erasure_index(&Erasure::Name(id.clone()))?.is_some())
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
        Ok(self.erase_leaves()?.next().transpose()?.is_some())
    }
}
