//! A view of the archive, with all that is needed to add the next frame to it.
//!
//! A frame that this handle writes and a frame that it finds in the file become rows by the same steps.

use std::ops::Range;
use std::sync::{Arc, Weak};

use super::backlog::Backlog;
use super::connection::Connection;
use super::fault::damaged;
use super::index::{Folded, IndexRows, NewRows, Pages, Table, stage_rows};
use super::log::{CommitBody, Head, IndexRecord, Kind, LOG_START, Log, LogEnd, MARK_BYTES, Mark, NoteBody, Record};
use super::output::Counts;
use super::places::Places;
use super::row::{LedgerRow, location};
use super::tables::tile_key;
use super::tail::Seam;
use super::upload::UploadChange;
use super::view::{Note, View};
use crate::base::digest::Digest;
use crate::base::error::{Error, Result};
use crate::format::leaf::Leaf;
use crate::format::tlog::{self, Frontier, Peaks, Signature, TileId};

#[derive(Clone)]
pub(super) struct Snapshot {
    pub(super) view: View,
    pub(super) log: Log,
    pub(super) frontier: Frontier,
    /// The frontier's peaks, once a commit has needed them. They save the next small commits most of their hashing.
    peaks: Option<Peaks>,
    /// The number of ROMs in the frontier's leaves.
    names: u64,
    /// The size of the ledger that the view shows. While frames are being added, the frontier is ahead of it.
    shown: u64,
    /// The checksum of the last frame's head.
    pub(super) last_head: u64,
    /// Where the last write begins, or the view's end if that write is folded.
    pub(super) last_write: u64,
    /// Where the last commit's frame begins, or 0 if it is folded.
    pub(super) last_commit: u64,
    /// The header's record of the index on which the view rests.
    pub(super) index: Option<Arc<IndexRecord>>,
    /// The ranges of the file that are set aside for the index.
    pub(super) extents: Arc<[Range<u64>]>,
    pub(super) backlog: Backlog,
    pub(super) seam: Seam,
    /// Whether the file has more than spare room after the view's end.
    pub(super) has_leftover: bool,
}

/// The rows that a snapshot's view does not show yet.
#[derive(Default)]
pub(super) struct Waiting {
    rows: NewRows,
    keys: IndexRows,
    names: u64,
    has_erasures: bool,
}

impl Snapshot {
    /// The archive before its first frame.
    pub(super) fn at_start(log: Log, connection: Weak<Connection>) -> Self {
        let view = View::empty(Some(log.clone()), LOG_START, connection);
        let (frontier, names, shown, last_head, last_commit, index, extents, backlog, seam) = Default::default();
        Self {
            view,
            log,
            frontier,
            peaks: None,
            names,
            shown,
            last_head,
            last_write: LOG_START,
            last_commit,
            index,
            extents,
            backlog,
            seam,
            has_leftover: false,
        }
    }

    /// Moves a snapshot that is at the start on to where a fold ended.
    pub(super) fn open_index(&mut self, record: IndexRecord, pages: Pages, cache_bytes: usize) -> Result<()> {
        let LogEnd { position, last_head, names, size, .. } = record.end;
        (self.view.end, self.last_write, self.last_head) = (position, position, last_head);
        (self.extents, self.index) = (record.extents.as_slice().into(), Some(Arc::new(record)));
        let folded = Folded::open(Arc::new(pages), cache_bytes).inspect_err(|_| self.view.is_index_lost = true)?;
        (self.view.folded, self.view.names) = (Some(Arc::new(folded)), names);
        (self.view.has_erasures, self.view.places) = (self.view.find_erasures()?, Places::new(cache_bytes / 2)?);
        self.view.uploads = self.view.indexed_uploads()?;
        (self.frontier, self.names, self.shown) = (self.view.frontier(size)?, names, size);
        Ok(())
    }

    pub(super) fn peaks(&mut self) -> Result<&Peaks> {
        let known = self.peaks.take().filter(|peaks| peaks.size() == self.frontier.size());
        Ok(self.peaks.insert(known.map_or_else(|| Peaks::of(&self.frontier, self.frontier.size()), Ok)?))
    }

    pub(super) fn counts(&self) -> Counts {
        Counts { leaves: self.frontier.size(), names: self.names }
    }

    pub(super) fn log_end(&self) -> Result<LogEnd> {
        let (size, position) = (self.frontier.size(), self.view.end);
        Ok(LogEnd {
            position,
            last_head: self.last_head,
            names: self.names,
            size,
            root: tlog::root(&self.frontier, size)?,
        })
    }

    /// The mark that the last write has, or should have.
    pub(super) fn last_mark(&self) -> Mark {
        Mark {
            position: self.view.end - MARK_BYTES,
            size: self.frontier.size(),
            names: self.names,
            last_head: self.last_head,
        }
    }

    pub(super) fn begin_write(&mut self) {
        self.view.unfinished_erasures.clear();
        self.last_write = self.view.end;
        self.backlog.writes += 1;
    }

    /// Ends the write whose last frame has this head.
    pub(super) fn end_write(&mut self, last: &Head) {
        (self.view.end, self.last_head) = (last.next(), last.checksum);
    }

    /// Adds a frame whose body has matched its checksum.
    pub(super) fn add_frame(&mut self, waiting: &mut Waiting, head: &Head, body: &[u8]) -> Result<()> {
        if head.first != self.frontier.size() {
            return Err(damaged(format_args!("the frame at byte {} does not follow the one before it", head.position)));
        }
        match head.kind {
            Kind::COMMIT => {
                let CommitBody { records, signature, .. } = CommitBody::parse(self.log.salt, head, body)?;
                for record in &records {
                    let row = LedgerRow::from_entry(record.entry)?;
                    self.add_leaf(waiting, row.bytes(), row.leaf().ok().as_ref())?;
                }
                self.end_commit(waiting, head, records.iter().copied(), &signature);
            }
            Kind::EXTENT => self.extents = self.extents.iter().cloned().chain([head.pages()]).collect(),
            Kind::NOTE => {
                let NoteBody { key, value } = NoteBody::parse(head, body)?;
                // The file's role must not rest on one page.
                self.backlog.is_urgent |= Note::is_about_role(key);
                match value {
                    [] => waiting.rows.remove(Table::Notes, key),
                    value => waiting.rows.insert(Table::Notes, key, &[value]),
                }
            }
            Kind::PIECE | Kind::FREED => {
                for change in UploadChange::of_frame(head.kind, head.position, body)? {
                    self.change_uploads(waiting, change);
                }
            }
            Kind::EMPTY => {}
            _ if head.is_skippable => {}
            _ => {
                return Err(
                    Error::unsupported("the archive has a frame of an unknown kind").with_help("use a later romdb")
                );
            }
        }
        Ok(())
    }

    /// Adds a leaf to the tree and to the indexes, and gives its hash. `leaf` is `None` if `bytes` cannot be read.
    pub(super) fn add_leaf(&mut self, waiting: &mut Waiting, bytes: &[u8], leaf: Option<&Leaf>) -> Result<Digest> {
        let (index, hash) = (self.frontier.size(), tlog::leaf_hash(bytes));
        self.frontier.push(hash, |id, tile| waiting.rows.insert(Table::Tree, &tile_key(id), &[&tile.to_bytes()]))?;
        // Keeping the peaks costs each leaf a hash, which a long commit should not go on paying.
        self.peaks.take_if(|_| index.is_multiple_of(256));
        if let Some(peaks) = &mut self.peaks {
            peaks.push(hash);
        }
        self.backlog.leaves += 1;
        self.backlog.leaf_bytes += bytes.len() as u64;
        match leaf {
            None => self.backlog.has_unknown_leaf = true,
            Some(Leaf::Archive(_) | Leaf::Keys(_)) => self.backlog.is_urgent = true,
            Some(Leaf::Erase(erase)) if erase.target.removes_content() => {
                self.view.unfinished_erasures.push(index);
            }
            Some(Leaf::Rom(rom)) => self.names += u64::from(rom.endorses.is_none()),
            Some(_) => {}
        }
        if let Some(leaf) = leaf {
            waiting.add_indexes(index, leaf);
        }
        Ok(hash)
    }

    /// Says where the leaves of a commit are, once each has been [added](Self::add_leaf).
    pub(super) fn end_commit<'r>(
        &mut self,
        waiting: &mut Waiting,
        head: &Head,
        records: impl Iterator<Item = Record<'r>> + Clone,
        signature: &Signature,
    ) {
        if !self.view.uploads.0.is_empty() {
            for change in records.clone().filter_map(|record| UploadChange::of_entry(record.entry)) {
                self.change_uploads(waiting, change);
            }
        }
        waiting.add_records(head.first, records);
        waiting.add_signature(self.frontier.size(), signature);
        self.last_commit = head.position;
    }

    /// A frame that closes an upload which is not open changes nothing here. Verification reports it.
    fn change_uploads(&mut self, waiting: &mut Waiting, change: UploadChange) {
        match (self.view.uploads.apply(change), change) {
            (true, UploadChange::Open(piece)) => waiting.rows.insert(Table::Uploads, &piece.to_be_bytes(), &[]),
            (true, UploadChange::Close(piece)) => waiting.rows.remove(Table::Uploads, &piece.to_be_bytes()),
            (false, _) => {}
        }
    }

    /// Makes the view show the waiting rows.
    pub(super) fn show(&mut self, waiting: &mut Waiting) {
        let (size, shown) = (self.frontier.size(), self.shown);
        for id in TileId::edge(size).filter(|id| id.width(size) != id.width(shown)) {
            let tile = self.frontier.tile(id).map(tlog::Tile::to_bytes).unwrap_or_default();
            waiting.rows.insert(Table::Tree, &tile_key(id), &[&tile]);
        }
        waiting.show_in(&mut self.view);
        self.shown = size;
    }
}

impl Waiting {
    pub(super) fn add_indexes(&mut self, index: u64, leaf: &Leaf) {
        self.keys.add(index, leaf, &mut self.rows);
        match leaf {
            Leaf::Rom(rom) => self.names += u64::from(rom.endorses.is_none()),
            Leaf::Run(segment) => stage_rows(index, segment, &mut self.rows),
            Leaf::Erase(_) => self.has_erasures = true,
            _ => {}
        }
    }

    /// Adds the ledger rows of `records`, the first of which is leaf `first`.
    pub(super) fn add_records<'r>(&mut self, first: u64, records: impl IntoIterator<Item = Record<'r>>) {
        for (index, record) in (first..).zip(records) {
            self.rows.insert(Table::Ledger, &index.to_be_bytes(), &[&location(record), record.entry]);
        }
    }

    pub(super) fn add_signature(&mut self, size: u64, signature: &Signature) {
        self.rows.insert(Table::Signatures, &size.to_be_bytes(), &[signature]);
    }

    pub(super) fn show_in(&mut self, view: &mut View) {
        let Self { rows, names, has_erasures, .. } = std::mem::take(self);
        view.recent.add(rows);
        view.last_signature.take();
        view.names += names;
        if has_erasures {
            view.has_erasures = true;
            view.places.forget();
        }
    }
}
