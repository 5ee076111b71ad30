//! Checking that the indexes hold exactly the rows that the ledger gives them.
//!
//! The ledger and the indexes are each read once, in their own order. Every row gets a fingerprint, and each side adds
//! its fingerprints up. The fingerprints' key is new for every check, so nobody can prepare rows that collide. Rows are
//! looked up one by one only in an index whose two sums differ.

use std::hash::Hasher;
use std::ops::Bound;

use siphasher::sip128::{Hasher128, SipHasher13};

use super::Store;
use super::index::{IndexRows, owner, replay_position};
use super::row::Place;
use super::table::{Table, View};
use crate::base::error::{Error, Result};
use crate::base::id::RomId;
use crate::format::leaf::Leaf;

const ROWS_PER_TRANSACTION: usize = 8192;

/// One of the archive's indexes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Index(Table);

impl Index {
    pub(crate) fn all() -> impl Iterator<Item = Self> {
        Table::INDEXES.into_iter().map(Self)
    }
}

/// For each index, the fingerprints of the rows that it should have, less those of the rows that it has.
#[derive(Default)]
pub(crate) struct IndexSums {
    balances: [u128; Table::COUNT],
    rows: IndexRows,
}

impl IndexSums {
    pub(crate) fn absorb(&mut self, other: &Self) {
        for (balance, more) in self.balances.iter_mut().zip(other.balances) {
            *balance = balance.wrapping_add(more);
        }
    }

    /// Whether `index` has the rows that it should, once both sides have been added up in full.
    pub(crate) fn agrees(&self, index: Index) -> bool {
        self.balances[index.0 as usize] == 0
    }

    fn subtract(&mut self, table: Table, fingerprint: u128) {
        self.balances[table as usize] = self.balances[table as usize].wrapping_sub(fingerprint);
    }
}

/// A wrong or missing row of an index.
pub(crate) struct IndexFault {
    /// The leaf whose row it should be, if there is one.
    pub(crate) leaf: Option<u64>,
    /// The id of the ROM or run that the row is about.
    pub(crate) affects: Option<String>,
    pub(crate) error: Error,
}

/// One comparison of the indexes with the ledger.
pub(crate) struct IndexCheck(SipHasher13);

impl IndexCheck {
    pub(crate) fn new() -> Result<Self> {
        Ok(Self(SipHasher13::new_with_key(&crate::base::random::bytes()?)))
    }

    /// Counts the rows that the leaf at `index` should have made.
    pub(crate) fn expect(&self, sums: &mut IndexSums, index: u64, leaf: &Leaf, place: Place) {
        let IndexSums { balances, rows } = sums;
        rows.of(index, leaf, place, |table, key, value| {
            balances[table as usize] = balances[table as usize].wrapping_add(self.fingerprint(key, value));
        });
    }

    /// Takes back the row for the name `id` that the leaf at `index` made, because an endorsement has replaced it.
    pub(crate) fn expect_replaced(&self, sums: &mut IndexSums, id: &RomId, index: u64) {
        sums.subtract(Table::Paths, self.fingerprint(id.path().as_bytes(), &index.to_be_bytes()));
    }

    /// Counts the rows that `index` has for the ledger's first `size` leaves.
    pub(crate) fn count_rows(&self, sums: &mut IndexSums, store: &Store, Index(table): Index, size: u64) -> Result<()> {
        each_row(store, table, |view, key, value| {
            if !is_later(view, value, size) {
                sums.subtract(table, self.fingerprint(key, value));
            }
            true
        })
    }

    fn fingerprint(&self, key: &[u8], value: &[u8]) -> u128 {
        let mut hasher = self.0;
        hasher.write_usize(key.len());
        hasher.write(key);
        hasher.write(value);
        hasher.finish128().as_u128()
    }
}

impl Store {
    /// Lists up to about `most` rows that `index` lacks or should not have, for the ledger's first `size` leaves.
    pub(crate) fn index_faults(&self, Index(table): Index, size: u64, most: usize) -> Result<Vec<IndexFault>> {
        let (mut faults, mut rows) = (Vec::new(), IndexRows::default());
        for start in (0..size).step_by(ROWS_PER_TRANSACTION) {
            if faults.len() >= most {
                return Ok(faults);
            }
            self.read(|view| {
                let indexes = (start..size).take(ROWS_PER_TRANSACTION);
                faults.extend(indexes.filter_map(|index| fault_in_rows_of(view, table, index, &mut rows)));
                Ok(())
            })?;
        }
        let scanned = each_row(self, table, |view, key, value| {
            if !is_later(view, value, size) && !is_made_by_its_leaf(view, table, key, value, &mut rows).unwrap_or(false)
            {
                let error = Error::corrupt(format!("the index `{}` has a row that no leaf made", table.name()));
                faults.push(IndexFault { leaf: None, affects: id_in_key(table, key), error });
            }
            faults.len() < most
        });
        if let Err(error) = scanned {
            faults.push(IndexFault { leaf: None, affects: None, error });
        }
        Ok(faults)
    }
}

/// Visits every row of `table`, in short transactions, until `visit` answers false.
fn each_row(store: &Store, table: Table, mut visit: impl FnMut(&View<'_>, &[u8], &[u8]) -> bool) -> Result<()> {
    let mut after = Some(Bound::Unbounded);
    while let Some(start) = after.take() {
        let mut rows = 0;
        store
            .read(|view| {
                view.audit_rows(table, start.as_ref().map(Vec::as_slice), |key, value| {
                    rows += 1;
                    let go_on = visit(view, key, &value);
                    if go_on && rows == ROWS_PER_TRANSACTION {
                        after = Some(Bound::Excluded(key.to_vec()));
                    }
                    go_on && after.is_none()
                })
            })
            .map_err(|error| error.with_context(format_args!("the index `{}`", table.name())))?;
    }
    Ok(())
}

/// Whether a row was made by a commit that came after the `size` leaves being verified.
fn is_later(view: &View<'_>, value: &[u8], size: u64) -> bool {
    owner(value).is_ok_and(|index| index >= size && view.ledger_size().is_ok_and(|now| index < now))
}

/// The first of the rows that leaf `index` should have made in `table` which is missing or wrong.
fn fault_in_rows_of(view: &View<'_>, table: Table, index: u64, rows: &mut IndexRows) -> Option<IndexFault> {
    // A leaf that cannot be read is reported by the scan of the ledger.
    let row = view.ledger_row(index).ok()?;
    let (leaf, mut present) = (row.leaf().ok()?, Ok(()));
    rows.of(index, &leaf, row.place, |its_table, key, value| {
        if its_table == table && present.is_ok() {
            present = require_row(view, table, key, value, index);
        }
    });
    let error = present.err()?;
    Some(IndexFault { leaf: Some(index), affects: leaf.content_id().map(str::to_owned), error })
}

fn require_row(view: &View<'_>, table: Table, key: &[u8], value: &[u8], index: u64) -> Result<()> {
    let what = match view.get(table, key)? {
        Some(found) if *found == *value => return Ok(()),
        Some(found) if table == Table::Paths && is_endorsed_by(view, index, owner(&found)?)? => return Ok(()),
        Some(_) => "has a row that leads elsewhere",
        None => "lacks a row",
    };
    Err(Error::corrupt(format!("the index `{}` {what}", table.name())))
}

/// Whether a chain of endorsements leads from leaf `holder` back to leaf `index`.
fn is_endorsed_by(view: &View<'_>, index: u64, mut holder: u64) -> Result<bool> {
    while holder > index {
        let Leaf::Rom(rom) = view.ledger_row(holder)?.leaf()? else { return Ok(false) };
        match rom.endorses.filter(|endorsed| *endorsed < holder) {
            Some(endorsed) if endorsed == index => return Ok(true),
            Some(endorsed) => holder = endorsed,
            None => break,
        }
    }
    Ok(false)
}

fn is_made_by_its_leaf(view: &View<'_>, table: Table, key: &[u8], value: &[u8], rows: &mut IndexRows) -> Result<bool> {
    let (index, mut made) = (owner(value)?, false);
    let row = view.ledger_row(index)?;
    rows.of(index, &row.leaf()?, row.place, |its_table, its_key, its_value| {
        made |= (its_table, its_key, its_value) == (table, key, value);
    });
    Ok(made)
}

fn id_in_key(table: Table, key: &[u8]) -> Option<String> {
    match table {
        Table::Paths => Some(str::from_utf8(key).ok()?.parse::<RomId>().ok()?.to_string()),
        Table::Replay => Some(replay_position(key).ok()?.0.to_string()),
        _ => None,
    }
}
