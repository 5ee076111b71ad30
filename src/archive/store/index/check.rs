//! Checking that the indexes hold exactly the rows that the ledger gives them.
//!
//! The ledger and the indexes are each read once, in their own order. Every row gets a fingerprint, and each side adds
//! its fingerprints up. The fingerprints' key is new for every check, so nobody can prepare rows that collide. Rows are
//! looked up one by one only in an index whose two sums differ.

use std::hash::Hasher;
use std::ops::Bound;

use siphasher::sip128::{Hasher128, SipHasher13};

use super::rows::{
    IndexRows, leaf_named_by, location_in_name_row, owner, replay_position, rom_at_path, stage_key, stage_value,
};
use super::streams::stream_in_key;
use super::table::{EVERY_KEY, Table};
use crate::archive::store::View;
use crate::archive::store::row::{LedgerRow, Location};
use crate::base::error::{Error, Result};
use crate::base::id::RomId;
use crate::format::leaf::Leaf;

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
    rows: Option<IndexRows>,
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

    /// Counts the rows that `leaf` should have made. It is at `index`, and was read from `row`.
    pub(crate) fn expect(&self, sums: &mut IndexSums, view: &View, (index, row): (u64, &LedgerRow), leaf: &Leaf) {
        let IndexSums { balances, rows } = sums;
        rows.get_or_insert_with(|| IndexRows::like(view)).of(index, leaf, |table, key, named| {
            let location = row.location.filter(|_| table == Table::Paths);
            let fingerprint = self.fingerprint(&Claim { key, named, location });
            balances[table as usize] = balances[table as usize].wrapping_add(fingerprint);
        });
    }

    /// Takes back the row for the name `id` that the leaf at `index` made, because an endorsement has replaced it.
    pub(crate) fn expect_replaced(&self, sums: &mut IndexSums, id: &RomId, (index, row): (u64, &LedgerRow)) {
        let (path, index) = (id.path(), index.to_be_bytes());
        let claim = Claim { key: path.as_bytes(), named: &index, location: row.location };
        sums.subtract(Table::Paths, self.fingerprint(&claim));
    }

    /// Counts the rows that `index` has.
    pub(crate) fn count_rows(&self, sums: &mut IndexSums, view: &View, Index(table): Index) -> Result<()> {
        each_row(view, table, |claim| {
            sums.subtract(table, self.fingerprint(claim));
            true
        })
    }

    fn fingerprint(&self, Claim { key, named, location }: &Claim<'_>) -> u128 {
        // Numbers are quicker to hash than bytes. The last one says which of the others are there.
        let index = <[u8; 8]>::try_from(*named).ok().map(u64::from_be_bytes);
        let mut hasher = self.0;
        hasher.write_u64(index.unwrap_or(0));
        if let Some([position @ .., a, b, c, d]) = *location {
            hasher.write_u64(u64::from_be_bytes(position));
            hasher.write_u64(u32::from_be_bytes([a, b, c, d]).into());
        }
        hasher.write(key);
        hasher.write_u8(u8::from(index.is_some()) + 2 * u8::from(location.is_some()));
        hasher.finish128().as_u128()
    }
}

/// What a row of an index says.
struct Claim<'r> {
    key: &'r [u8],
    /// The bytes that name the leaf. A value of the wrong length has none.
    named: &'r [u8],
    /// For a name, where its look-up reads the leaf.
    location: Option<Location>,
}

impl View {
    /// Lists up to about `most` rows that `index` lacks or should not have, for a ledger of `size` leaves.
    pub(crate) fn index_faults(&self, Index(table): Index, size: u64, most: usize) -> Vec<IndexFault> {
        let mut rows = IndexRows::like(self);
        let indexes = (0..size).take_while(|_| self.require_wanted().is_ok());
        let missing = indexes.filter_map(|index| fault_in_rows_of(self, table, index, &mut rows));
        let mut faults: Vec<_> = missing.take(most).collect();
        let scanned = each_row(self, table, |claim| {
            if !may_be_made_by_its_leaf(self, table, claim, size, &mut rows) {
                let error = Error::corrupt(format!("the index `{}` has a row that no leaf made", table.name()));
                faults.push(IndexFault { leaf: None, affects: id_in_key(table, claim.key), error });
            }
            faults.len() < most
        });
        if let Err(error) = scanned {
            faults.push(IndexFault { leaf: None, affects: None, error });
        }
        faults
    }

    /// Checks that the table `stages` has each run where its last segment puts it, and nothing else.
    pub(crate) fn check_stages(&self) -> Result<()> {
        let (mut run, mut runs) = (None, 0);
        while self.log.is_some()
            && let Some(next) = self.next_run(run.as_ref())?
        {
            let last = self.last_segment_index(&next)?.map(|(_, index)| (index, self.ledger_row(index)));
            // A leaf that cannot be read is reported by the scan of the ledger.
            if let Some((index, Ok(row))) = last
                && let Ok(Leaf::Run(last)) = row.leaf()
                && self.get(Table::Stages, &stage_key(last.stage, next.as_str()))?.as_deref()
                    != Some(stage_value(last.stage, &index.to_be_bytes()))
            {
                return Err(Error::corrupt(format!("the index `stages` lacks a row for run {next}")));
            }
            (run, runs) = (Some(next), runs + 1);
        }
        match self.range(Table::Stages, EVERY_KEY)?.nth(runs).transpose()? {
            Some(_) => Err(Error::corrupt("the index `stages` has a row that no leaf made")),
            None => Ok(()),
        }
    }
}

/// Visits every row of `table` until `visit` answers false.
fn each_row(view: &View, table: Table, mut visit: impl FnMut(&Claim<'_>) -> bool) -> Result<()> {
    let (length, has_locations) =
        (if table.is_numbered() { 0 } else { 8 }, table == Table::Paths && !view.has_format1_rows());
    let scanned = view.audit_rows(table, Bound::Unbounded, |key, value| {
        let own = location_in_name_row(value).filter(|_| has_locations).copied();
        let is_well_formed = view.has_format1_rows() || value.len() == length || own.is_some();
        let named = if is_well_formed { leaf_named_by(table, key, value) } else { &[] };
        // A ledger that cannot be read is reported by its own scan.
        let in_ledger = || view.location_of(owner(named).ok()?).ok()?;
        visit(&Claim { key, named, location: if has_locations { own.or_else(in_ledger) } else { None } })
    });
    scanned.map_err(|error| error.with_context(format_args!("the index `{}`", table.name())))
}

/// The first of the rows that leaf `index` should have made in `table` which is missing or wrong.
fn fault_in_rows_of(view: &View, table: Table, index: u64, rows: &mut IndexRows) -> Option<IndexFault> {
    // A leaf that cannot be read is reported by the scan of the ledger.
    let row = view.ledger_row(index).ok()?;
    let (leaf, mut present) = (row.leaf().ok()?, Ok(()));
    rows.of(index, &leaf, |its_table, key, value| {
        if its_table == table && present.is_ok() {
            present = require_row(view, table, key, value, index);
        }
    });
    let error = present.err()?;
    Some(IndexFault { leaf: Some(index), affects: leaf.content_id().map(str::to_owned), error })
}

fn require_row(view: &View, table: Table, key: &[u8], value: &[u8], index: u64) -> Result<()> {
    let what = match view.get(table, key)? {
        Some(found) if leaf_named_by(table, key, &found) == value => return Ok(()),
        Some(found) if table == Table::Paths && is_endorsed_by(view, index, owner(&found)?)? => return Ok(()),
        Some(_) => "has a row that leads elsewhere",
        None => "lacks a row",
    };
    Err(Error::corrupt(format!("the index `{}` {what}", table.name())))
}

/// Whether a chain of endorsements leads from leaf `holder` back to leaf `index`.
fn is_endorsed_by(view: &View, index: u64, mut holder: u64) -> Result<bool> {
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

/// A row whose leaf cannot be read gets the benefit of the doubt, since the scan of the ledger reports that leaf.
fn may_be_made_by_its_leaf(view: &View, table: Table, claim: &Claim<'_>, size: u64, rows: &mut IndexRows) -> bool {
    let Some(index) = owner(claim.named).ok().filter(|index| *index < size) else { return false };
    let Ok((leaf, row)) = view.ledger_row(index).and_then(|row| Ok((row.leaf()?, row))) else { return true };
    let mut is_made = false;
    rows.of(index, &leaf, |of, key, named| is_made |= (of, key, named) == (table, claim.key, claim.named));
    is_made && (table != Table::Paths || claim.location == row.location)
}

fn id_in_key(table: Table, key: &[u8]) -> Option<String> {
    match table {
        Table::Paths => Some(rom_at_path(key)?.to_string()),
        Table::Replay => Some(replay_position(key).ok()?.0.to_string()),
        Table::Events => Some(stream_in_key(key)?.to_string()),
        _ => None,
    }
}
