//! Adding sorted rows to the blocks of one table of the database.

use std::ops::Bound;

use redb::{ReadableTable, WriteTransaction};

use super::block::{Packer, Shape};
use super::recent::Recent;
use super::table::{Bytes, Table};
use crate::archive::store::fault::index_damaged;
use crate::archive::store::row::{LOCATION_BYTES, folded_row};
use crate::base::error::Error;

/// Why rows could not be added.
pub(super) enum Failure {
    Redb(redb::Error),
    Own(Error),
}

impl<E: Into<redb::Error>> From<E> for Failure {
    fn from(error: E) -> Self {
        Self::Redb(error.into())
    }
}

/// Adds the recent rows of `table`. Each block that they touch is read once, and replaced by those it grows into.
pub(super) fn add_rows(transaction: &WriteTransaction, table: Table, recent: &Recent) -> Result<(), Failure> {
    let rows = recent.merged(table);
    let mut blocks = transaction.open_table(table.definition())?;
    let (mut rows, mut packer, mut old_key) = (rows.iter().peekable(), Packer::default(), Vec::new());
    while let Some(&(first, _)) = rows.peek() {
        let mut cursor = blocks.lower_bound(Bound::Included(first))?;
        let mut old = cursor.peek_next()?;
        // Rows past the table's end join its last block.
        let is_last = old.is_none();
        if is_last {
            old = cursor.peek_prev()?;
        }
        let old_block = old.as_ref().map(|(key, bytes)| {
            key.value().clone_into(&mut old_key);
            Shape::of(key.value(), bytes.value()).map(|shape| shape.block(key.value(), bytes.value()))
        });
        let (old_block, mut kept) = (old_block.transpose().map_err(Failure::Own)?, 0);
        while let Some((key, value)) = rows.next_if(|(key, _)| is_last || **key <= *old_key) {
            if let Some(block) = old_block {
                let place = block.search(key);
                let (Ok(before) | Err(before)) = place;
                if before < kept || (place.is_ok() && !table.has_changing_rows()) {
                    let detail = format_args!("`{}` has a row that no leaf made", table.name());
                    return Err(Failure::Own(index_damaged(detail)));
                }
                packer.push_from(block, kept..before);
                kept = before + usize::from(place.is_ok());
            }
            match (table, value) {
                (_, None) => {}
                (Table::Ledger, Some(row)) => packer.push(key, &[folded_row(row)]),
                (Table::Paths, Some(index)) => packer.push(key, &[index, location_among(recent, index)]),
                (_, Some(value)) => packer.push(key, &[value]),
            }
        }
        if let Some(block) = old_block {
            packer.push_from(block, kept..block.len());
        }
        let had_block = old.is_some();
        drop((old, cursor));
        replace(&mut blocks, had_block.then_some(&old_key), &mut packer)?;
    }
    Ok(())
}

/// Where the record of the recent leaf with this index is.
fn location_among<'r>(recent: &'r Recent, index: &[u8]) -> &'r [u8] {
    let row = recent.find(Table::Ledger, index).and_then(|(run, row)| run.value(row));
    row.and_then(|row| row.get(..LOCATION_BYTES)).unwrap_or_default()
}

/// Puts the packer's rows in the place of the block that is stored under `old_key`.
fn replace(
    blocks: &mut redb::Table<'_, Bytes, Bytes>,
    old_key: Option<&[u8]>,
    packer: &mut Packer,
) -> Result<(), Failure> {
    if packer.is_small() && packer.last_key() == old_key {
        return packer.pack(|key, bytes| Ok(blocks.insert(key, bytes).map(drop)?));
    }
    // A cursor fills each page before it begins the next, which suits a long row of new blocks.
    let mut cursor = blocks.lower_bound_mut(old_key.map_or(Bound::Unbounded, Bound::Included))?;
    cursor.remove_next()?;
    packer.pack(|key, bytes| Ok::<_, Failure>(cursor.insert_before(key, bytes)?))?;
    Ok(cursor.close()?)
}
