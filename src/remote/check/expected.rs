//! Working out from the archive what a part's two objects should hold.

use std::ops::Range;

use super::mend::changed_meanwhile;
use crate::archive::{Holding, Ledger};
use crate::base::digest::Digest;
use crate::base::error::Result;
use crate::format::leaf::Leaf;
use crate::remote::layout::{Kind, Line, PIECE_BYTES, Part, Pieces, RECORD_HEADER_BYTES, write_record};

/// A part's leaves object and the size of its content object. Both come from the ledger's rows, which are not verified.
pub(super) struct ExpectedPart {
    pub(super) leaves: Vec<u8>,
    pub(super) content_size: u64,
    /// The indexes of the leaves that have a record in the content object.
    owners: Vec<u64>,
}

impl ExpectedPart {
    /// The part with the leaves at `indexes`, for a remote that has every `erase` leaf before the index
    /// `published_end`.
    ///
    /// *Busy* if a later erasure has taken some of the part's content from the archive. The remote must keep that
    /// content until it has the `erase` leaf, so the push has to publish that leaf first.
    pub(super) fn of(ledger: &Ledger<'_>, indexes: Range<u64>, published_end: u64) -> Result<Self> {
        let mut expected = Self { leaves: Vec::new(), content_size: 0, owners: Vec::new() };
        for index in indexes {
            let (entry, mut signature) = (ledger.unchecked_entry(index)?, None);
            match entry.holding() {
                Holding::Own { size } if size > PIECE_BYTES && Pieces::of(index, &entry.leaf()?).is_some() => {}
                Holding::Own { size } => {
                    let record = size.saturating_add(RECORD_HEADER_BYTES);
                    expected.content_size = expected.content_size.saturating_add(record);
                    expected.owners.push(index);
                }
                Holding::Shared => {}
                Holding::Nothing => {
                    let leaf = entry.leaf()?;
                    if matches!(leaf, Leaf::Commit(_)) {
                        signature = Some(ledger.unchecked_signature(index)?);
                    }
                    if let Some(erasure) = leaf.erased_by()
                        && ledger.erasure_index(&erasure)?.is_some_and(|at| at >= published_end)
                    {
                        return Err(changed_meanwhile());
                    }
                }
            }
            Line { index, leaf: entry.bytes(), signature }.encode_into(&mut expected.leaves)?;
            // A damaged remote segment may claim any number of leaves for one part. Stopping here bounds the memory.
            if expected.leaves.len() > Kind::Leaves.most_bytes() {
                break;
            }
        }
        Ok(expected)
    }

    /// Whether `part` names this leaves object and, if the leaves have content, a content object that can hold it.
    pub(super) fn fits(&self, part: &Part) -> bool {
        let room = part.content.map_or(0, |name| name.kind.most_bytes() as u64);
        self.content_size <= room && part.leaves.digest == Some(Digest::of(&self.leaves))
    }

    /// Builds the content object. Each record is checked against its leaf.
    pub(super) fn content(&self, ledger: &Ledger<'_>) -> Result<Vec<u8>> {
        let mut object = Vec::new();
        for &index in &self.owners {
            let entry = ledger.entry(index)?;
            if entry.holding() == Holding::Nothing {
                return Err(changed_meanwhile());
            }
            write_record(&mut object, index, &ledger.content_of(&entry, &entry.leaf()?)?);
        }
        Ok(object)
    }
}
