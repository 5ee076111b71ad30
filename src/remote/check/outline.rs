//! What the archive says that a part's two objects should hold.

use std::ops::Range;

use super::mend::changed_meanwhile;
use crate::archive::{Holding, Ledger};
use crate::base::digest::Digest;
use crate::base::error::Result;
use crate::format::leaf::Leaf;
use crate::remote::layout::{Kind, Line, Part, RECORD_HEADER_BYTES, write_record};

/// A part's leaves and the size of its content, taken from the ledger's rows without checking them.
pub(super) struct Outline {
    pub(super) leaves: Vec<u8>,
    pub(super) content_size: u64,
    /// The leaves that have a record in the content.
    holders: Vec<u64>,
}

impl Outline {
    /// The part with the leaves at `indexes`, in a remote that has every erasure before the index `published`.
    ///
    /// *Busy* if the part has lost content by a later erasure, since the remote must keep that until it has the reason.
    pub(super) fn of(ledger: &Ledger<'_, '_>, indexes: Range<u64>, published: u64) -> Result<Self> {
        let mut outline = Self { leaves: Vec::new(), content_size: 0, holders: Vec::new() };
        for index in indexes {
            let (entry, mut signature) = (ledger.unchecked_entry(index)?, None);
            match entry.holding() {
                Holding::Own { size } => {
                    let record = size.saturating_add(RECORD_HEADER_BYTES);
                    outline.content_size = outline.content_size.saturating_add(record);
                    outline.holders.push(index);
                }
                Holding::Shared => {}
                Holding::Nothing => {
                    let leaf = entry.leaf()?;
                    if matches!(leaf, Leaf::Commit(_)) {
                        signature = Some(ledger.unchecked_signature(index)?);
                    }
                    if let Some(erasure) = leaf.erased_by()
                        && ledger.erasure_index(&erasure)?.is_some_and(|at| at >= published)
                    {
                        return Err(changed_meanwhile());
                    }
                }
            }
            Line { index, leaf: entry.bytes(), signature }.encode_into(&mut outline.leaves)?;
            // A damaged segment may claim any number of leaves for one part.
            if outline.leaves.len() > Kind::Leaves.most_bytes() {
                break;
            }
        }
        Ok(outline)
    }

    /// Whether `part` names these leaves, and an object for their content if they have any.
    pub(super) fn fits(&self, part: &Part) -> bool {
        let room = part.content.map_or(0, |name| name.kind.most_bytes() as u64);
        self.content_size <= room && part.leaves.digest == Some(Digest::of(&self.leaves))
    }

    /// The object of content, with each record checked against its leaf.
    pub(super) fn content(&self, ledger: &Ledger<'_, '_>) -> Result<Vec<u8>> {
        let mut object = Vec::new();
        for &index in &self.holders {
            let entry = ledger.entry(index)?;
            if entry.holding() == Holding::Nothing {
                return Err(changed_meanwhile());
            }
            write_record(&mut object, index, &ledger.content_of(&entry, &entry.leaf()?)?);
        }
        Ok(object)
    }
}
