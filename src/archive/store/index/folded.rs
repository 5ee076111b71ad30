//! Reading the rows that are in the redb database.

use std::collections::HashMap;
use std::ops::{Bound, Range};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use redb::{AccessGuard, Builder, ReadOnlyTable, ReadableDatabase, ReadableTable, ReadableTableMetadata};

use super::block::{Block, Shape};
use super::merged::Pair;
use super::overlay::Overlay;
use super::pages::Pages;
use super::table::{Bytes, Direction, KeyRange, Table, places_within};
use crate::archive::store::fault::{damaged, guarded, index_damaged, translate, unpanicked};
use crate::archive::store::lock::{Deadline, poll};
use crate::base::error::{Error, ErrorCause, Result};
use crate::base::sync::Mutex;

type Guard<'v> = AccessGuard<'v, Bytes>;
type OwnedKeyRange = (Bound<Vec<u8>>, Bound<Vec<u8>>);
/// The last row of each range of keys that has been asked about.
type LastRows = HashMap<(Table, OwnedKeyRange), Option<Arc<Pair>>>;

const MOST_LAST_ROWS: usize = 1024;

fn owned((start, end): KeyRange<'_>) -> OwnedKeyRange {
    (start.map(<[u8]>::to_vec), end.map(<[u8]>::to_vec))
}

/// One read transaction on a redb database, with its tables open.
pub(crate) struct Folded {
    tables: [Option<ReadOnlyTable<Bytes, Bytes>>; Table::COUNT],
    /// Dropped after the tables.
    _database: Arc<dyn ReadableDatabase + Send + Sync>,
    /// The pages of a format 2 index, whose rows are in blocks. `None` for a format 1 file.
    pub(crate) pages: Option<Arc<Pages>>,
    last_rows: Mutex<LastRows>,
    /// The first failure. redb refuses every later operation without saying what that was.
    failure: OnceLock<Error>,
}

impl Folded {
    /// Opens a format 2 index.
    pub(crate) fn open(pages: Arc<Pages>, cache_bytes: usize) -> Result<Self> {
        let overlay = Overlay::new(Some(pages.clone()));
        let database = guarded(|| Builder::new().set_cache_size(cache_bytes).open_read_only_with_backend(overlay));
        let folded = database.and_then(|database| Self::read(Arc::new(database), Table::ALL));
        Ok(Self { pages: Some(pages), ..folded.map_err(translate_index)? })
    }

    pub(crate) fn read(
        database: Arc<dyn ReadableDatabase + Send + Sync>,
        names: impl IntoIterator<Item = Table>,
    ) -> Result<Self> {
        let (transaction, mut tables) = (guarded(|| database.begin_read())?, [const { None }; Table::COUNT]);
        for table in names {
            tables[table as usize] = Some(guarded(|| transaction.open_table(table.definition()))?);
        }
        Ok(Self { tables, _database: database, pages: None, last_rows: Default::default(), failure: OnceLock::new() })
    }

    pub(crate) fn has_failed(&self) -> bool {
        self.failure.get().is_some()
    }

    /// How many rows redb has recorded for a table of a format 1 file.
    pub(crate) fn count(&self, table: Table) -> Result<u64> {
        self.tables[table as usize].as_ref().map_or(Ok(0), |table| self.run(|| table.len()))
    }

    pub(crate) fn get(&self, table: Table, key: &[u8]) -> Result<Option<Cell<'_>>> {
        let Some(table) = &self.tables[table as usize] else { return Ok(None) };
        if self.pages.is_none() {
            return self.run(|| Ok(table.get(key)?.map(|value| (0..value.value().len(), value)).map(Cell::folded)));
        }
        let Some(stored) = self.block_from(table, key)? else { return Ok(None) };
        let block = stored.block();
        Ok(block.search(key).ok().map(|row| block.value_at(row)).map(|at| Cell::folded((at, stored.bytes))))
    }

    /// The last row within `keys`. The database never changes, so the answer is remembered.
    pub(super) fn last_row(&self, table: Table, keys: KeyRange<'_>) -> Result<Option<Arc<Pair>>> {
        let question = (table, owned(keys));
        if let Some(known) = self.last_rows.lock().get(&question) {
            return Ok(known.clone());
        }
        let mut last = None;
        if let Some(mut rows) = self.rows(table, keys, Direction::Backwards)?
            && rows.advance()?
        {
            last = Some(Arc::new((rows.key().to_vec(), rows.value().to_vec())));
        }
        let mut known = self.last_rows.lock();
        if known.len() >= MOST_LAST_ROWS {
            known.clear();
        }
        Ok(known.entry(question).or_insert(last).clone())
    }

    /// Tells whether any key of `table` begins with some bytes. It is asked in ascending order, so that it can stay
    /// with one block for several questions. An error counts as yes.
    pub(super) fn sieve(&self, table: Table) -> impl FnMut(&[u8]) -> bool {
        let mut current: Option<StoredBlock<'_>> = None;
        move |start| {
            let Some(table) = &self.tables[table as usize] else { return false };
            if current.as_ref().is_none_or(|block| block.key.value() < start) {
                let Ok(block) = self.block_from(table, start) else { return true };
                current = block;
            }
            current.as_ref().is_some_and(|stored| stored.block().has_key_beginning(start))
        }
    }

    /// The first block that ends at or after `key`. No other can have that key.
    fn block_from<'t>(&self, table: &'t ReadOnlyTable<Bytes, Bytes>, key: &[u8]) -> Result<Option<StoredBlock<'t>>> {
        let row = self.run(|| Ok(table.lower_bound(Bound::Included(key))?.peek_next()?.map(sliced)))?;
        row.inspect(|(_, bytes)| prefetch(bytes.value())).map(|row| self.block_of(row)).transpose()
    }

    fn block_of<'t>(&self, (key, bytes): (Guard<'t>, Guard<'t>)) -> Result<StoredBlock<'t>> {
        let shape =
            if self.pages.is_some() { Shape::of(key.value(), bytes.value())? } else { Shape::of_one_row(key.value()) };
        Ok(StoredBlock { key, bytes, shape })
    }

    /// The rows of `table` whose key is within `keys`. `None` if there is no such table.
    pub(super) fn rows(&self, name: Table, keys: KeyRange<'_>, direction: Direction) -> Result<Option<FoldedRows<'_>>> {
        let Some(table) = &self.tables[name as usize] else { return Ok(None) };
        let (mut last, mut stored_keys) = (None, keys);
        if self.pages.is_some()
            && let Bound::Included(end) | Bound::Excluded(end) = keys.1
        {
            // The block that has the last of the rows may be stored under a key past `end`.
            if direction == Direction::Backwards {
                last = self.block_from(table, end)?;
            }
            stored_keys.1 = last.as_ref().map_or(Bound::Unbounded, |last| Bound::Included(last.key.value()));
        }
        let blocks = Some(self.run(|| ReadableTable::range(table, stored_keys))?);
        let keys = self.pages.as_ref().map(|_| owned(keys));
        let (block, unread, row, key, is_audited) = Default::default();
        Ok(Some(FoldedRows { folded: self, table: name, blocks, keys, direction, block, unread, row, key, is_audited }))
    }

    fn run<T>(&self, operation: impl FnOnce() -> Result<T, redb::StorageError>) -> Result<T> {
        let error = match unpanicked(operation) {
            Ok(Ok(value)) => return Ok(value),
            Ok(Err(error @ redb::StorageError::PreviousIo)) => {
                // The thread that met the cause may not have noted it yet.
                let cause = poll(Deadline::after(Duration::from_secs(1)), || Ok(self.failure.get()))?;
                cause.cloned().unwrap_or_else(|| translate(error.into()))
            }
            Ok(Err(error)) => translate(error.into()),
            Err(error) => error,
        };
        let error = if self.pages.is_some() { translate_index(error) } else { error };
        self.failure.get_or_init(|| error.clone());
        Err(error)
    }
}

/// Says of damage that redb has met that it is only in the index.
pub(super) fn translate_index(error: Error) -> Error {
    match error.has_cause(&ErrorCause::ArchiveDamaged) {
        true => index_damaged("it is not a sound database").with_source(error),
        false => error,
    }
}

pub(super) fn out_of_order(table: Table) -> Error {
    damaged(format_args!("the table `{}` is out of order", table.name()))
}

/// Slicing a wrong page panics, so it is tried once here, inside the guard around each redb operation.
fn sliced<'v>(row: (Guard<'v>, Guard<'v>)) -> (Guard<'v>, Guard<'v>) {
    std::hint::black_box((row.0.value(), row.1.value()));
    row
}

/// Brings `bytes` into the processor's cache all at once. A search would wait for one part of them after another.
fn prefetch(bytes: &[u8]) {
    const CACHE_LINE: usize = 64;
    std::hint::black_box(bytes.iter().step_by(CACHE_LINE).fold(0, |any, byte| any | byte));
}

/// A row's value.
pub(crate) enum Cell<'v> {
    /// A part of one of the database's values.
    Folded(Guard<'v>, Range<usize>),
    Recent(&'v [u8]),
}

impl<'v> Cell<'v> {
    fn folded((at, bytes): (Range<usize>, Guard<'v>)) -> Self {
        Self::Folded(bytes, at)
    }
}

impl std::ops::Deref for Cell<'_> {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match self {
            Self::Folded(bytes, at) => &bytes.value()[at.clone()],
            Self::Recent(bytes) => bytes,
        }
    }
}

/// A block, still in redb's page.
struct StoredBlock<'v> {
    key: Guard<'v>,
    bytes: Guard<'v>,
    shape: Shape,
}

impl StoredBlock<'_> {
    fn block(&self) -> Block<'_> {
        self.shape.block(self.key.value(), self.bytes.value())
    }
}

/// Goes through folded rows, and lends each in turn.
pub(super) struct FoldedRows<'v> {
    folded: &'v Folded,
    table: Table,
    /// `None` once no further block can have a wanted row.
    blocks: Option<redb::Range<'v, Bytes, Bytes>>,
    /// The keys that are wanted. `None` for format 1, in which redb gives no others.
    keys: Option<OwnedKeyRange>,
    direction: Direction,
    block: Option<StoredBlock<'v>>,
    /// The places in `block` of the rows still to come.
    unread: Range<usize>,
    /// The place and the key of the present row.
    row: usize,
    key: Vec<u8>,
    /// Whether to make sure that a look-up finds each block too.
    pub(super) is_audited: bool,
}

impl FoldedRows<'_> {
    pub(super) fn key(&self) -> &[u8] {
        &self.key
    }

    pub(super) fn value(&self) -> &[u8] {
        self.block.as_ref().map_or(&[], |stored| stored.block().value(self.row))
    }

    /// Moves on to the next row. False if there is none.
    pub(super) fn advance(&mut self) -> Result<bool> {
        loop {
            if let Some((row, stored)) = self.direction.next(&mut self.unread).zip(self.block.as_ref()) {
                stored.block().key_into(row, &mut self.key);
                self.row = row;
                return Ok(true);
            }
            if !self.next_block()? {
                return Ok(false);
            }
        }
    }

    fn next_block(&mut self) -> Result<bool> {
        let Some(blocks) = &mut self.blocks else { return Ok(false) };
        let Some(row) = self.folded.run(|| Ok(self.direction.next(blocks).transpose()?.map(sliced)))? else {
            return Ok(false);
        };
        let stored = self.folded.block_of(row)?;
        let block = stored.block();
        self.unread = 0..block.len();
        if let Some((start, end)) = &self.keys {
            let keys = (start.as_ref().map(Vec::as_slice), end.as_ref().map(Vec::as_slice));
            self.unread = places_within(keys, block.len(), |key| block.search(key));
            self.blocks.take_if(|_| self.direction == Direction::Forwards && self.unread.end < block.len());
        }
        if self.is_audited {
            self.audit(block)?;
        }
        self.block = Some(stored);
        Ok(true)
    }

    /// Fails unless a look-up finds the block's first and last row. A search that leads two keys to one block leads
    /// every key between them there too.
    fn audit(&mut self, block: Block<'_>) -> Result<()> {
        for row in [0, block.len() - 1].into_iter().take(block.len()) {
            block.key_into(row, &mut self.key);
            if self.folded.get(self.table, &self.key)?.as_deref() != Some(block.value(row)) {
                return Err(out_of_order(self.table));
            }
        }
        Ok(())
    }
}
