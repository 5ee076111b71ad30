//! Checking that the index tables hold exactly the rows that the ledger gives them.
//!
//! Both sides are read once, in their own order, and each is summed into a fingerprint under a key that is new for
//! every verification, so no one can prepare rows that collide. Only when the sums differ is each row looked up.

use std::hash::Hasher;
use std::ops::Bound;

use siphasher::sip128::{Hasher128, SipHasher13};

use super::report::Findings;
use super::{MOST_FINDINGS, Tally};
use crate::archive::store::{IndexRows, Store, Table, View, owner, replay_position};
use crate::base::error::{Error, Result};
use crate::base::id::RomId;
use crate::format::leaf::Leaf;

const ROWS_PER_TRANSACTION: usize = 8192;

pub(super) struct Fingerprinter(SipHasher13);

impl Fingerprinter {
    pub(super) fn new() -> Result<Self> {
        Ok(Self(SipHasher13::new_with_key(&crate::base::random::bytes()?)))
    }

    pub(super) fn of(&self, key: &[u8], value: &[u8]) -> u128 {
        let mut hasher = self.0;
        hasher.write_usize(key.len());
        hasher.write(key);
        hasher.write(value);
        hasher.finish128().as_u128()
    }
}

/// The sum of the fingerprints of each index table's rows.
#[derive(Debug, Default)]
pub(super) struct Sums([u128; Table::COUNT]);

impl Sums {
    pub(super) fn add(&mut self, table: Table, fingerprint: u128) {
        self.0[table as usize] = self.0[table as usize].wrapping_add(fingerprint);
    }

    pub(super) fn absorb(&mut self, other: &Self) {
        Table::INDEXES.into_iter().for_each(|table| self.add(table, other.0[table as usize]));
    }

    pub(super) fn agrees(&self, other: &Self, table: Table) -> bool {
        self.0[table as usize] == other.0[table as usize]
    }
}

/// Visits every row of `table`, in short transactions, until `visit` says no.
fn each_row(store: &Store, table: Table, mut visit: impl FnMut(&View<'_>, &[u8], &[u8]) -> bool) -> Result<()> {
    let mut after = Some(Bound::Unbounded);
    while let Some(start) = after.take() {
        let mut rows = 0;
        store.read(|view| {
            view.audit_rows(table, start.as_ref().map(Vec::as_slice), |key, value| {
                rows += 1;
                let go_on = visit(view, key, &value);
                if go_on && rows == ROWS_PER_TRANSACTION {
                    after = Some(Bound::Excluded(key.to_vec()));
                }
                go_on && after.is_none()
            })
        })?;
    }
    Ok(())
}

/// Whether a row was made by a commit that came after the `size` leaves being verified.
fn is_later(view: &View<'_>, value: &[u8], size: u64) -> bool {
    owner(value).is_ok_and(|index| index >= size && view.ledger_size().is_ok_and(|now| index < now))
}

/// Sums the rows that `table` really has.
pub(super) fn sum(store: &Store, table: Table, size: u64, fingerprinter: &Fingerprinter) -> Result<Tally> {
    let mut tally = Tally::default();
    let scanned = each_row(store, table, |view, key, value| {
        if !is_later(view, value, size) {
            tally.found_rows.add(table, fingerprinter.of(key, value));
        }
        true
    });
    tally.faults.note(
        size,
        None,
        scanned.map_err(|error| error.with_context(format_args!("the index `{}`", table.name()))),
    )?;
    Ok(tally)
}

/// Names each row that `table` lacks, and each that it should not have.
pub(super) fn compare(store: &Store, table: Table, size: u64, faults: &mut Findings) -> Result<()> {
    let (name, mut rows) = (table.name(), IndexRows::default());
    for start in (0..size).step_by(ROWS_PER_TRANSACTION) {
        store.read(|view| {
            for index in (start..size).take(ROWS_PER_TRANSACTION) {
                if faults.weight >= MOST_FINDINGS {
                    break;
                }
                // A leaf that cannot be read has been reported already.
                let Ok((leaf, place)) = view.ledger_row(index).and_then(|row| Ok((row.leaf()?, row.place))) else {
                    continue;
                };
                let mut present = Ok(());
                rows.of(index, &leaf, place, |its_table, key, value| {
                    if its_table == table && present.is_ok() {
                        present = require_row(view, table, key, value, index);
                    }
                });
                faults.note(index, leaf.subject(), present)?;
            }
            Ok(())
        })?;
    }
    let scanned = each_row(store, table, |view, key, value| {
        if !is_later(view, value, size) && !is_made_by_its_leaf(view, table, key, value, &mut rows).unwrap_or(false) {
            faults.add(size, format!("the index `{name}` has a row that no leaf made"), subject_of(table, key));
        }
        faults.weight < MOST_FINDINGS
    });
    faults.note(size, None, scanned.map_err(|error| error.with_context(format_args!("the index `{name}`")))).map(drop)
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

fn subject_of(table: Table, key: &[u8]) -> Option<String> {
    match table {
        Table::Paths => Some(str::from_utf8(key).ok()?.parse::<RomId>().ok()?.to_string()),
        Table::Replay => Some(replay_position(key).ok()?.0.to_string()),
        _ => None,
    }
}
