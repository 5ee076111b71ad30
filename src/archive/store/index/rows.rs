//! The index tables: which rows each leaf gives them.
//!
//! In every table but `stages`, a row names the leaf that made it: at the start of its value, or else at the end of its
//! key.

use super::recent::NewRows;
use super::table::Table;
use crate::archive::store::View;
use crate::archive::store::fault::damaged;
use crate::archive::store::row::Location;
use crate::base::digest::Digest;
use crate::base::error::Result;
use crate::base::id::{RomId, RunId};
use crate::base::label::Label;
use crate::base::status::StatusKind;
use crate::base::stream_id::{AnyId, StreamId};
use crate::format::leaf::{Erasure, EventRange, Leaf, RunLeaf};

pub(super) const KEYS_MARK: &[u8] = b"keys\0";
pub(super) const HOLD_MARK: &[u8] = b"hold\0";
pub(super) const START_MARK: &[u8] = b"start\0";
pub(super) const ERASURE_MARK: &[u8] = b"erasure\0";
const SIZE_MARK: &[u8] = b"size\0";
pub(super) const BAR_MARK: &[u8] = b"erased-series\0";

/// How much of a digest a key of the table `objects` has. Short keys keep the table small, and a look-up reads the
/// leaves to tell digests that begin alike apart.
const DIGEST_KEY_BYTES: usize = 6;

/// Makes the index rows of leaves, in a buffer that it reuses. The default is for format 2.
#[derive(Default)]
pub(crate) struct IndexRows {
    key: Vec<u8>,
    is_format1: bool,
}

pub(super) fn digest_key(digest: &Digest, is_format1: bool) -> &[u8] {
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
                if rom.states.is_some() && !self.is_format1 {
                    numbered(Table::Marks, &size_mark(rom.size));
                }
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
                if run.seq == 0 && !self.is_format1 {
                    numbered(Table::Marks, START_MARK);
                }
                if run.stage.is_finished() && !self.is_format1 {
                    numbered(Table::Marks, &end_mark(run.stage));
                }
                emit(Table::Replay, &replay_key(&run.run, run.seq), &index);
            }
            Leaf::Event(event) => {
                numbered(Table::Events, &with_numbers(stream_key(&event.stream), &[event.seq]));
                if let Some(repeated) = event.repeats {
                    numbered(Table::Marks, &with_numbers(repeats_mark(&event.stream), &[repeated, event.seq]));
                }
            }
            Leaf::Original(original) => {
                numbered(Table::Marks, &original_mark(&original.id));
                numbered(Table::Marks, &made_from_mark(&original.stream));
            }
            Leaf::Label(leaf) => {
                numbered(Table::Marks, &[label_mark(&leaf.label), text_key(&[leaf.id.as_str()])].concat());
                numbered(Table::Marks, &[labels_of_mark(&leaf.id), text_key(&[leaf.label.as_str()])].concat());
            }
            Leaf::Hold(_) | Leaf::Release(_) => numbered(Table::Marks, HOLD_MARK),
            Leaf::Keys(_) => numbered(Table::Marks, KEYS_MARK),
            Leaf::Erase(erase) => {
                numbered(Table::Marks, &erasure_mark(&erase.target));
                if !self.is_format1 {
                    numbered(Table::Marks, ERASURE_MARK);
                }
            }
            Leaf::Archive(_) | Leaf::Commit(_) => {}
        }
    }
}

/// Moves a run to the part of the table `stages` where its new segment, the leaf at `index`, puts it.
pub(crate) fn stage_rows(index: u64, segment: &RunLeaf, rows: &mut NewRows) {
    if segment.stage.is_finished() {
        rows.remove(Table::Stages, &stage_key(StatusKind::Running, segment.run.as_str()));
    }
    let (key, index) = (stage_key(segment.stage, segment.run.as_str()), index.to_be_bytes());
    rows.insert(Table::Stages, &key, &[stage_value(segment.stage, &index)]);
}

/// A run's value in the table `stages`. An unfinished run's names its last leaf, which tells how long it has waited.
pub(super) fn stage_value(stage: StatusKind, last_index: &[u8; 8]) -> &[u8] {
    if stage.is_finished() { &[] } else { last_index }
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
pub(super) fn run_link(run: &RunId) -> Digest {
    Digest::of_parts(&[b"run\0", run.as_str().as_bytes()])
}

/// What the large ROMs of one size are marked with.
pub(super) fn size_mark(size: u64) -> Vec<u8> {
    [SIZE_MARK, &size.to_be_bytes()].concat()
}

/// What the leaves are marked with that end a run with `status`.
pub(super) fn end_mark(status: StatusKind) -> Vec<u8> {
    text_key(&["end", status.as_str()])
}

pub(super) fn erasure_mark(target: &Erasure) -> Vec<u8> {
    match target {
        Erasure::Content(digest) => [b"erased-content\0", &digest.as_bytes()[..]].concat(),
        Erasure::Name(id) => [b"erased-name\0", id.as_str().as_bytes(), b"\0"].concat(),
        Erasure::Run(run) => [b"erased-run\0", run.as_str().as_bytes(), b"\0"].concat(),
        // The end comes first, so that the first row from an event's number on is the only one that can cover it.
        Erasure::Events(EventRange { stream, start, end }) => with_numbers(erased_events_mark(stream), &[*end, *start]),
        Erasure::Series(bar) => [BAR_MARK, bar.as_str().as_bytes(), b"\0"].concat(),
    }
}

/// Each of `texts` with a zero byte after it. No id and no label has such a byte.
pub(super) fn text_key(texts: &[&str]) -> Vec<u8> {
    let mut key = Vec::with_capacity(128);
    for text in texts {
        key.extend_from_slice(text.as_bytes());
        key.push(0);
    }
    key
}

pub(super) fn with_numbers(mut key: Vec<u8>, numbers: &[u64]) -> Vec<u8> {
    key.extend(numbers.iter().flat_map(|number| number.to_be_bytes()));
    key
}

/// How a stream's keys begin in the table `events`. An event's number follows.
pub(super) fn stream_key(stream: &StreamId) -> Vec<u8> {
    text_key(&[stream.as_str()])
}

/// The number of the repeated event follows this, and then the number of the event that repeats it.
pub(super) fn repeats_mark(stream: &StreamId) -> Vec<u8> {
    text_key(&["repeats", stream.as_str()])
}

pub(super) fn erased_events_mark(stream: &StreamId) -> Vec<u8> {
    text_key(&["erased-events", stream.as_str()])
}

pub(super) fn original_mark(history: &RomId) -> Vec<u8> {
    text_key(&["original", history.as_str()])
}

pub(super) fn made_from_mark(stream: &StreamId) -> Vec<u8> {
    text_key(&["made-from", stream.as_str()])
}

/// The id that has the label follows this.
pub(super) fn label_mark(label: &Label) -> Vec<u8> {
    text_key(&["label", label.as_str()])
}

/// A label of the id follows this.
pub(super) fn labels_of_mark(id: &AnyId) -> Vec<u8> {
    text_key(&["labels-of", id.as_str()])
}
