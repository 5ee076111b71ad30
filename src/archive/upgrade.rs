//! Giving a format 1 file the present format.

use super::Reader;
use super::check::{Faults, Finding};
use super::copy::{Purpose, copy_into};
use super::store::Replacing;
use crate::base::error::Result;
use crate::base::files;

impl Reader {
    /// Replaces a format 1 file with a verified copy in the present format. Gives the faults that the file had and still
    /// has, or `None` if there was nothing to upgrade.
    pub(crate) fn upgrade(&self) -> Result<Option<Vec<Finding>>> {
        if !self.store().is_format1()? {
            return Ok(None);
        }
        // The leaves are gone through three times: to verify them, to copy them, and to verify the copy.
        let report = &self.store().settings().on_upgrade;
        let pass = |number: u64| move |done, total| report.tell(number * total + done, 3 * total);
        let upgraded = self.store().replace(Replacing::OnlyFormat1, |old, draft| {
            let old = self.through(old);
            let before = Faults::of(&old, &pass(0))?;
            let after = Faults::of(&copy_into(&old, draft, Purpose::Replacement, &pass(1))?, &pass(2))?;
            // A fault of the ledger itself, such as a leaf that its signer had no right to, stays in the copy for good.
            before.require_among(&after.others).and_then(|()| after.require_among(&before.others))?;
            Ok([after.others, after.altered].concat())
        });
        let upgraded = upgraded.map_err(|error| error.with_context("cannot upgrade the archive from format 1"))?;
        if let Some(faults) = &upgraded {
            tracing::warn!(path = ?self.path(), faults = faults.len(), "upgraded the archive from format 1 to format 2");
            // Format 1 kept the locks of runs there. A folder that still has files in it is left to its owner.
            let _ = std::fs::remove_dir(files::with_suffix(self.path(), ".locks"));
        }
        Ok(upgraded)
    }
}
