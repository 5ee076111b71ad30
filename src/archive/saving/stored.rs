//! Saving large content that the archive has already: checking its copy with no lock held, and mending that copy.

use std::ops::Range;

use super::Saving;
use crate::archive::ledger::{Ledger, object_of};
use crate::archive::store::{Object, RightBytes, Upload};
use crate::base::error::{Error, Result};
use crate::format::chunks::{CHUNK_BYTES, Hashed, chunk_count, chunk_range, first_state, state_after};
use crate::format::leaf::Erasure;

impl Saving<'_> {
    /// Whether the name is taken, and its bytes need no mending. Saving can then only repeat that ROM, or be refused.
    pub(super) fn is_name_settled(&self) -> Result<bool> {
        self.archive.with_view(|view| {
            let Some(row) = view.rom_row(&self.id)? else { return Ok(false) };
            let leaf = row.leaf()?;
            object_of(&leaf, row.place)?.map_or(Ok(true), |object| view.is_whole(object, leaf.states()))
        })
    }

    /// Whether the archive has these bytes whole, or has erased them.
    pub(super) fn needs_no_bytes(&self, hashed: &Hashed) -> Result<bool> {
        self.archive.with_ledger(|ledger| match stored_copy(ledger, hashed)? {
            Some(object) => ledger.view.is_whole(object, Some(hashed.hash_of_states())),
            None => Ok(ledger.erasure(&Erasure::Content(hashed.digest))?.is_some()),
        })
    }

    /// If the archive has a damaged copy of the uploaded bytes, mends that copy. Tells whether it did.
    pub(super) fn mend_stored_copy(&self, upload: &Upload, hashed: &Hashed) -> Result<bool> {
        let is_damaged = self.archive.with_ledger(|ledger| match stored_copy(ledger, hashed)? {
            Some(object) => Ok(!ledger.view.is_whole(object, Some(hashed.hash_of_states()))?),
            None => Ok(false),
        })?;
        if !is_damaged {
            return Ok(false);
        }
        let read = |range: Range<u64>| read_back(upload, hashed, range.start / CHUNK_BYTES).map(Into::into);
        self.archive.with_writer(|writer| {
            // It is looked up again under the lock, so that bytes which were erased meanwhile are not brought back.
            let Some(object) = self.archive.with_ledger(|ledger| stored_copy(ledger, hashed))? else {
                return Ok(false);
            };
            writer.mend(object.extent, &RightBytes { read: &read, states: &hashed.states })?;
            tracing::warn!(digest = %hashed.digest, "mended damaged content with the bytes that were saved");
            Ok(true)
        })
    }
}

/// The content that the archive has under this digest, unless it has none or has erased it.
fn stored_copy(ledger: &Ledger<'_>, hashed: &Hashed) -> Result<Option<Object>> {
    let Some(index) = ledger.view.first_with_digest(&hashed.digest)? else { return Ok(None) };
    let (row, _) = ledger.row(index)?;
    let object = object_of(&row.leaf()?, row.place)?;
    Ok(object.filter(|object| (object.digest, object.extent.size()) == (hashed.digest, hashed.size)))
}

/// Chunk `number` of `upload`, checked against the state that it had on its way in.
fn read_back(upload: &Upload, Hashed { size, states, .. }: &Hashed, number: u64) -> Result<Vec<u8>> {
    debug_assert!(number < chunk_count(*size));
    let chunk = upload.read(chunk_range(number, *size))?;
    let before = number.checked_sub(1).map_or_else(first_state, |previous| states[previous as usize]);
    let is_whole = state_after(before, &chunk, number, *size) == states[number as usize];
    if is_whole { Ok(chunk) } else { Err(Error::corrupt("the disk does not give back what was just written to it")) }
}
