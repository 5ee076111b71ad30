//! The tables, and reading their rows: the folded ones and the recent ones as one.

use std::ops::Bound;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use redb::{AccessGuard, Builder, ReadOnlyTable, ReadableDatabase, ReadableTableMetadata, TableDefinition};

use super::overlay::Overlay;
use super::pages::Pages;
use super::recent::{Row, Run};
use crate::archive::store::View;
use crate::archive::store::fault::{damaged, guarded, index_damaged, translate, unpanicked};
use crate::archive::store::lock::{Deadline, poll};
use crate::base::error::{Error, ErrorCause, Result};

/// Keys are bytes too, because redb panics on a damaged `&str`. Numbers in keys are big-endian, so they sort.
type Bytes = &'static [u8];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Table {
    Ledger,
    Tree,
    Signatures,
    Objects,
    Paths,
    Replay,
    Links,
    Marks,
    Stages,
    Notes,
    /// Only format 1 has this table and the next.
    Meta,
    Packs,
}

impl Table {
    pub(super) const COUNT: usize = 12;

    /// The tables of format 2.
    pub(super) const ALL: [Self; 10] = [
        Self::Ledger,
        Self::Tree,
        Self::Signatures,
        Self::Objects,
        Self::Paths,
        Self::Replay,
        Self::Links,
        Self::Marks,
        Self::Stages,
        Self::Notes,
    ];

    /// The tables in which each row is made by one leaf, and names it.
    pub(crate) const INDEXES: [Self; 5] = [Self::Objects, Self::Paths, Self::Replay, Self::Links, Self::Marks];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Ledger => "ledger",
            Self::Tree => "tree",
            Self::Signatures => "signatures",
            Self::Objects => "objects",
            Self::Paths => "paths",
            Self::Replay => "replay",
            Self::Links => "links",
            Self::Marks => "marks",
            Self::Stages => "stages",
            Self::Notes => "notes",
            Self::Meta => "romdb",
            Self::Packs => "packs",
        }
    }

    /// Whether a later frame may replace or remove a row.
    pub(super) fn has_changing_rows(self) -> bool {
        matches!(self, Self::Tree | Self::Paths | Self::Stages | Self::Notes)
    }

    pub(crate) fn definition(self) -> TableDefinition<'static, Bytes, Bytes> {
        TableDefinition::new(self.name())
    }
}

/// One read transaction on a redb database, with its tables open.
pub(crate) struct Folded {
    tables: [Option<ReadOnlyTable<Bytes, Bytes>>; Table::COUNT],
    /// Dropped after the tables.
    _database: Arc<dyn ReadableDatabase + Send + Sync>,
    /// The pages of a format 2 index.
    pub(crate) pages: Option<Arc<Pages>>,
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
        Ok(Self { tables, _database: database, pages: None, failure: OnceLock::new() })
    }

    pub(crate) fn get(&self, table: Table, key: &[u8]) -> Result<Option<Cell<'_>>> {
        let Some(table) = &self.tables[table as usize] else { return Ok(None) };
        self.run(|| Ok(redb::ReadableTable::get(table, key)?.map(Cell::new)))
    }

    pub(crate) fn has_failed(&self) -> bool {
        self.failure.get().is_some()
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

/// A key or a value.
pub(crate) enum Cell<'v> {
    Folded(AccessGuard<'v, Bytes>),
    Recent(&'v [u8]),
    /// Bytes from the log, to which a row has led.
    Read(Vec<u8>),
}

impl<'v> Cell<'v> {
    /// Slicing a wrong page panics, so it is tried once here, inside the guard around each redb operation.
    fn new(guard: AccessGuard<'v, Bytes>) -> Self {
        std::hint::black_box(guard.value());
        Self::Folded(guard)
    }
}

impl std::ops::Deref for Cell<'_> {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match self {
            Self::Folded(guard) => guard.value(),
            Self::Recent(bytes) => bytes,
            Self::Read(bytes) => bytes,
        }
    }
}

/// A key and its value.
pub(crate) type Pair<'v> = (Cell<'v>, Cell<'v>);
pub(crate) type KeyRange<'k> = (Bound<&'k [u8]>, Bound<&'k [u8]>);
pub(crate) const EVERY_KEY: KeyRange<'static> = (Bound::Unbounded, Bound::Unbounded);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Direction {
    Forwards,
    Backwards,
}

impl View {
    fn folded_table(&self, table: Table) -> Option<(&Folded, &ReadOnlyTable<Bytes, Bytes>)> {
        let folded = self.folded.as_deref()?;
        Some((folded, folded.tables[table as usize].as_ref()?))
    }

    pub(in crate::archive::store) fn get(&self, table: Table, key: &[u8]) -> Result<Option<Cell<'_>>> {
        if let Some((run, row)) = self.recent.find(table, key) {
            return Ok(run.value(row).map(Cell::Recent));
        }
        self.folded.as_ref().map_or(Ok(None), |folded| folded.get(table, key))
    }

    /// How many rows redb has recorded for the table.
    pub(in crate::archive::store) fn folded_count(&self, table: Table) -> Result<u64> {
        self.folded_table(table).map_or(Ok(0), |(folded, table)| folded.run(|| table.len()))
    }

    pub(in crate::archive::store) fn range(&self, table: Table, keys: KeyRange<'_>) -> Result<Rows<'_>> {
        self.rows(table, keys, Direction::Forwards)
    }

    pub(in crate::archive::store) fn last(&self, table: Table, keys: KeyRange<'_>) -> Result<Option<Pair<'_>>> {
        self.rows(table, keys, Direction::Backwards)?.next().transpose()
    }

    pub(in crate::archive::store) fn rows(
        &self,
        table: Table,
        keys: KeyRange<'_>,
        direction: Direction,
    ) -> Result<Rows<'_>> {
        let recent = self.recent.newest_first().map(|run| (run, run.within(table, keys)));
        let folded = match self.folded_table(table) {
            Some((folded, table)) => Some((folded, folded.run(|| redb::ReadableTable::range(table, keys))?)),
            None => None,
        };
        Ok(Rows { recent: recent.filter(|(_, rows)| !rows.is_empty()).collect(), folded, next_folded: None, direction })
    }

    /// Visits the rows from `start` on until `visit` says no, and makes sure that a look-up finds each of them too.
    ///
    /// A scan never reads the keys by which a look-up chooses its way, so a wrong one hides rows only from look-ups.
    pub(in crate::archive::store) fn audit_rows<'v>(
        &'v self,
        table: Table,
        start: Bound<&[u8]>,
        mut visit: impl FnMut(&[u8], Cell<'v>) -> bool,
    ) -> Result<()> {
        let mut previous: Option<Cell<'_>> = None;
        for row in self.range(table, (start, Bound::Unbounded))? {
            let (key, value) = row?;
            let lower = previous.as_deref().map_or(start, Bound::Excluded);
            let is_in_order = std::ops::RangeBounds::<[u8]>::contains(&(lower, Bound::Unbounded), &*key);
            if !is_in_order || self.get(table, &key)?.as_deref() != Some(&*value) {
                return Err(damaged(format_args!("the table `{}` is out of order", table.name())));
            }
            if !visit(previous.insert(key), value) {
                break;
            }
        }
        Ok(())
    }
}

/// Rows in the order of their keys. It ends at its first error.
pub(crate) struct Rows<'v> {
    /// The unread rows of each run, newest run first.
    recent: Vec<(&'v Run, &'v [Row])>,
    folded: Option<(&'v Folded, redb::Range<'v, Bytes, Bytes>)>,
    next_folded: Option<Pair<'v>>,
    direction: Direction,
}

impl<'v> Rows<'v> {
    fn step(&mut self) -> Result<Option<Pair<'v>>> {
        let is_forwards = self.direction == Direction::Forwards;
        let front = |rows: &'v [Row]| if is_forwards { rows.split_first() } else { rows.split_last() };
        let precedes = |a: &[u8], b: &[u8]| if is_forwards { a < b } else { a > b };
        loop {
            if self.next_folded.is_none()
                && let Some((folded, range)) = &mut self.folded
            {
                self.next_folded = folded.run(|| {
                    let row = if is_forwards { range.next() } else { range.next_back() };
                    Ok(row.transpose()?.map(|(key, value)| (Cell::new(key), Cell::new(value))))
                })?;
                self.folded.take_if(|_| self.next_folded.is_none());
            }
            let fronts =
                self.recent.iter().filter_map(|(run, rows)| front(rows).map(|(row, _)| (run.key(row), run.value(row))));
            let first = fronts.reduce(|newer, older| if precedes(older.0, newer.0) { older } else { newer });
            let Some((key, value)) = first else { return Ok(self.next_folded.take()) };
            if let Some(row) = self.next_folded.take_if(|(folded, _)| precedes(folded, key)) {
                return Ok(Some(row));
            }
            // The newest run's row hides every other row with its key.
            self.next_folded.take_if(|(folded, _)| **folded == *key);
            for (run, rows) in &mut self.recent {
                if let Some((_, rest)) = front(rows).filter(|(row, _)| run.key(row) == key) {
                    *rows = rest;
                }
            }
            if let Some(value) = value {
                return Ok(Some((Cell::Recent(key), Cell::Recent(value))));
            }
        }
    }
}

impl<'v> Iterator for Rows<'v> {
    type Item = Result<Pair<'v>>;

    fn next(&mut self) -> Option<Self::Item> {
        self.step().inspect_err(|_| (self.recent, self.folded) = (Vec::new(), None)).transpose()
    }
}
