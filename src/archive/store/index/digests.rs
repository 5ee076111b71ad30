//! Looking a digest up in the index alone, for a caller that reads each leaf itself.

use std::ops::Bound;

use super::rows::{digest_key, leaf_named_by, owner};
use super::table::Table;
use crate::archive::store::View;
use crate::base::digest::Digest;
use crate::base::error::Result;

impl View {
    /// The leaves that the index files under `digest`, oldest first. No leaf is read, so some may have another digest
    /// that is [filed alike](Self::files_alike).
    pub(crate) fn filed_under(&self, digest: &Digest) -> Result<impl Iterator<Item = Result<u64>> + use<'_>> {
        let key = digest_key(digest, self.has_format1_rows());
        let [first, last] = [0, u64::MAX].map(|index| [key, &index.to_be_bytes()].concat());
        let rows = self.range(Table::Objects, (Bound::Included(&first), Bound::Included(&last)))?;
        Ok(rows.map(|row| row.and_then(|(key, value)| owner(leaf_named_by(Table::Objects, &key, &value)))))
    }

    /// Whether the index has one key for both digests. It keeps only the start of each.
    pub(crate) fn files_alike(&self, one: &Digest, other: &Digest) -> bool {
        digest_key(one, self.has_format1_rows()) == digest_key(other, self.has_format1_rows())
    }
}
