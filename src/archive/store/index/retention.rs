//! The look-ups for labels, holds and erasures. A look-up only says where to look in the ledger.

use std::ops::Bound;

use super::rows::{HOLD_MARK, label_mark, labels_of_mark, leaf_named_by, owner, text_key};
use super::table::Table;
use crate::archive::store::View;
use crate::base::error::Result;
use crate::base::label::Label;
use crate::base::stream_id::AnyId;

impl View {
    /// The leaves of the marks that begin with `prefix` and go on with text, in the order of their keys.
    fn marked(&self, prefix: &[u8]) -> Result<impl Iterator<Item = Result<u64>> + use<'_>> {
        // No byte of UTF-8 is 0xff.
        let end = [prefix, &[0xff]].concat();
        let rows = self.range(Table::Marks, (Bound::Included(prefix), Bound::Excluded(&end)))?;
        Ok(rows.map(|row| row.and_then(|(key, value)| owner(leaf_named_by(Table::Marks, &key, &value)))))
    }

    /// Whether the archive has, or has erased, something with this id.
    pub(crate) fn has_id(&self, id: &AnyId) -> Result<bool> {
        Ok(match id {
            AnyId::Rom(rom) => self.rom_index(rom)?.is_some(),
            AnyId::Run(run) => self.segment_index(run, 0)?.is_some(),
            AnyId::Stream(stream) => self.stream_end(stream)? > 0,
        })
    }

    /// The `label` leaves that give `label` to an id which begins with `prefix`, by that id.
    pub(crate) fn leaves_with_label(
        &self,
        label: &Label,
        prefix: &str,
    ) -> Result<impl Iterator<Item = Result<u64>> + use<'_>> {
        self.marked(&[&label_mark(label), prefix.as_bytes()].concat())
    }

    /// The `label` leaves of `id`, in the order of their labels.
    pub(crate) fn label_leaves_of(&self, id: &AnyId) -> Result<impl Iterator<Item = Result<u64>> + use<'_>> {
        self.marked(&labels_of_mark(id))
    }

    /// The leaves that give `label` to `id`, oldest first. There are several only if a stolen key signed one.
    pub(crate) fn label_leaves(
        &self,
        id: &AnyId,
        label: &Label,
    ) -> Result<impl Iterator<Item = Result<u64>> + use<'_>> {
        self.owners(Table::Marks, &[labels_of_mark(id), text_key(&[label.as_str()])].concat(), 0)
    }

    /// Every `hold` and `release` leaf, oldest first.
    pub(crate) fn hold_leaves(&self) -> Result<impl Iterator<Item = Result<u64>> + use<'_>> {
        self.owners(Table::Marks, HOLD_MARK, 0)
    }

    /// Every `erase` leaf, in the order of their targets.
    pub(crate) fn erase_leaves(&self) -> Result<impl Iterator<Item = Result<u64>> + use<'_>> {
        self.marked(b"erased-")
    }
}
