//! The tables, and untyped access to their rows inside one transaction.

use std::cell::OnceCell;
use std::ops::Bound;

use redb::{
    AccessGuard, ReadOnlyTable, ReadTransaction, ReadableTable, ReadableTableMetadata, TableDefinition,
    WriteTransaction,
};

use super::connection::Connection;
use super::fault::damaged;
use crate::base::error::Result;

/// Keys are bytes too, because redb panics on a damaged `&str`. Numbers in keys are big-endian, so they sort.
type Bytes = &'static [u8];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Table {
    Meta,
    Packs,
    Ledger,
    Tree,
    Signatures,
    Objects,
    Paths,
    Replay,
    Links,
    Marks,
}

impl Table {
    pub(super) const COUNT: usize = 10;

    pub(super) const ALL: [Self; Self::COUNT] = [
        Self::Meta,
        Self::Packs,
        Self::Ledger,
        Self::Tree,
        Self::Signatures,
        Self::Objects,
        Self::Paths,
        Self::Replay,
        Self::Links,
        Self::Marks,
    ];

    /// The tables whose rows follow from the ledger.
    pub(super) const INDEXES: [Self; 5] = [Self::Objects, Self::Paths, Self::Replay, Self::Links, Self::Marks];

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Meta => "romdb",
            Self::Packs => "packs",
            Self::Ledger => "ledger",
            Self::Tree => "tree",
            Self::Signatures => "signatures",
            Self::Objects => "objects",
            Self::Paths => "paths",
            Self::Replay => "replay",
            Self::Links => "links",
            Self::Marks => "marks",
        }
    }

    pub(super) fn definition(self) -> TableDefinition<'static, Bytes, Bytes> {
        TableDefinition::new(self.name())
    }
}

#[derive(Clone, Copy)]
pub(super) enum Transaction<'t> {
    Read(&'t ReadTransaction),
    Write(&'t WriteTransaction),
}

enum Opened<'t> {
    Read(ReadOnlyTable<Bytes, Bytes>),
    Write(redb::Table<'t, Bytes, Bytes>),
}

/// Applies an expression to either kind of open table.
macro_rules! with_table {
    ($opened:expr, $table:ident => $body:expr) => {
        match $opened {
            Opened::Read($table) => $body,
            Opened::Write($table) => $body,
        }
    };
}

/// A key or value, still in its page.
pub(super) struct Cell<'v>(AccessGuard<'v, Bytes>);

impl<'v> Cell<'v> {
    /// Slicing a damaged page panics, so it is tried once here, inside the guard around each redb operation.
    fn new(guard: AccessGuard<'v, Bytes>) -> Self {
        std::hint::black_box(guard.value());
        Self(guard)
    }
}

impl std::ops::Deref for Cell<'_> {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        self.0.value()
    }
}

/// A key and its value.
pub(super) type Pair<'v> = (Cell<'v>, Cell<'v>);
pub(super) type KeyRange<'k> = (Bound<&'k [u8]>, Bound<&'k [u8]>);

/// The archive as one transaction sees it. Tables are opened when first used.
pub(crate) struct View<'t> {
    pub(super) connection: &'t Connection,
    transaction: Transaction<'t>,
    tables: [OnceCell<Opened<'t>>; Table::COUNT],
}

impl<'t> View<'t> {
    pub(super) fn new(connection: &'t Connection, transaction: Transaction<'t>) -> Self {
        Self { connection, transaction, tables: Default::default() }
    }

    fn open(&self, table: Table) -> Result<&Opened<'t>> {
        let slot = &self.tables[table as usize];
        if let Some(opened) = slot.get() {
            return Ok(opened);
        }
        let opened = self.connection.run(|| match self.transaction {
            Transaction::Read(transaction) => transaction.open_table(table.definition()).map(Opened::Read),
            Transaction::Write(transaction) => transaction.open_table(table.definition()).map(Opened::Write),
        })?;
        Ok(slot.get_or_init(|| opened))
    }

    pub(super) fn get(&self, table: Table, key: &[u8]) -> Result<Option<Cell<'_>>> {
        let opened = self.open(table)?;
        self.connection.run(|| with_table!(opened, table => table.get(key)).map(|found| found.map(Cell::new)))
    }

    /// How many rows redb has recorded for the table.
    pub(super) fn row_count(&self, table: Table) -> Result<u64> {
        let opened = self.open(table)?;
        self.connection.run(|| with_table!(opened, table => table.len()))
    }

    pub(super) fn range(&self, table: Table, keys: KeyRange<'_>) -> Result<Rows<'_>> {
        let opened = self.open(table)?;
        let range = self.connection.run(|| with_table!(opened, table => table.range(keys)))?;
        Ok(Rows { connection: self.connection, range: Some(range) })
    }

    pub(super) fn last(&self, table: Table) -> Result<Option<Pair<'_>>> {
        self.range(table, (Bound::Unbounded, Bound::Unbounded))?.next_back().transpose()
    }

    /// Visits rows from `start` on until `visit` says no, and makes sure that a lookup would find each of them too.
    ///
    /// A scan never reads the keys in branch pages, so damage there hides rows only from lookups. A search is monotone
    /// in its key: if it finds the first and last key of a leaf page, it finds all between. Neighbours in one page are
    /// adjacent in memory, which tells where pages end.
    pub(super) fn audit_rows<'v>(
        &'v self,
        table: Table,
        start: Bound<&[u8]>,
        mut visit: impl FnMut(&[u8], Cell<'v>) -> bool,
    ) -> Result<()> {
        let disordered = || damaged(format_args!("the table `{}` is out of order", table.name()));
        let find = |key: &[u8]| self.get(table, key)?.map(drop).ok_or_else(disordered);
        let mut previous: Option<Cell<'_>> = None;
        for row in self.range(table, (start, Bound::Unbounded))? {
            let (key, value) = row?;
            let in_order = match (&previous, start) {
                (Some(previous), _) => **previous < *key,
                (None, Bound::Included(start)) => *start <= *key,
                (None, Bound::Excluded(start)) => *start < *key,
                (None, Bound::Unbounded) => true,
            };
            if !in_order {
                return Err(disordered());
            }
            if previous.as_ref().is_none_or(|previous| previous.as_ptr_range().end != key.as_ptr()) {
                if let Some(previous) = &previous {
                    find(previous)?;
                }
                find(&key)?;
            }
            if !visit(previous.insert(key), value) {
                break;
            }
        }
        previous.map_or(Ok(()), |last| find(&last))
    }

    fn writable(&mut self, table: Table) -> Result<&mut redb::Table<'t, Bytes, Bytes>> {
        self.open(table)?;
        match self.tables[table as usize].get_mut() {
            Some(Opened::Write(table)) => Ok(table),
            _ => Err(crate::base::error::Error::invalid("the archive is open for reading only")),
        }
    }

    /// Writes a row, and tells whether it replaced one.
    pub(super) fn insert(&mut self, table: Table, key: &[u8], value: &[u8]) -> Result<bool> {
        let connection = self.connection;
        let table = self.writable(table)?;
        connection.run(|| table.insert(key, value).map(|old| old.is_some()))
    }

    /// Writes rows whose keys ascend and come after every key in the table.
    pub(super) fn append(
        &mut self,
        table: Table,
        rows: impl IntoIterator<Item = (u64, impl AsRef<[u8]>)>,
    ) -> Result<()> {
        let connection = self.connection;
        let table = self.writable(table)?;
        connection.run(|| -> Result<(), redb::Error> {
            let mut cursor = table.upper_bound_mut(Bound::<&[u8]>::Unbounded)?;
            for (number, value) in rows {
                cursor.insert_before(&number.to_be_bytes()[..], value.as_ref())?;
            }
            Ok(cursor.close()?)
        })
    }

    pub(super) fn create_tables(&self) -> Result<()> {
        Table::ALL.into_iter().try_for_each(|table| self.open(table).map(drop))
    }
}

/// Rows in key order. It ends at its first error.
pub(super) struct Rows<'v> {
    connection: &'v Connection,
    range: Option<redb::Range<'v, Bytes, Bytes>>,
}

impl<'v> Rows<'v> {
    fn step(&mut self, backwards: bool) -> Option<Result<Pair<'v>>> {
        let range = self.range.as_mut()?;
        let row = self.connection.run(|| {
            let row = if backwards { range.next_back() } else { range.next() };
            row.transpose().map(|row| row.map(|(key, value)| (Cell::new(key), Cell::new(value))))
        });
        if row.is_err() {
            self.range = None;
        }
        row.transpose()
    }
}

impl<'v> Iterator for Rows<'v> {
    type Item = Result<Pair<'v>>;

    fn next(&mut self) -> Option<Self::Item> {
        self.step(false)
    }
}

impl DoubleEndedIterator for Rows<'_> {
    fn next_back(&mut self) -> Option<Self::Item> {
        self.step(true)
    }
}
