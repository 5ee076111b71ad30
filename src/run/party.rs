//! Finding out who acts in a run. [`Party::is_starter`] then tells whether two parties are one person.

use crate::archive::{Archive, Reader};
use crate::base::error::Result;
use crate::base::id::RunId;
use crate::format::leaf::Role;
use crate::format::record::Party;

/// Who started `run`, which must exist.
pub(crate) fn starter_of(reader: &Reader, run: &RunId) -> Result<Party> {
    reader.segment_author(&reader.numbered_segment(run, 0)?)
}

/// The party that writes through `archive`: its key, which must have the `write` role, and its subject.
pub(super) fn writer(archive: &Archive) -> Result<Party> {
    acting(archive, Role::Write)
}

/// The party that acts through `archive`: its key, which must have `role`, and its subject.
pub(super) fn acting(archive: &Archive, role: Role) -> Result<Party> {
    let key_name = archive.keyring()?.require(&archive.signer().public_key(), role, u64::MAX)?.to_owned();
    Ok(Party { key_name, subject: archive.subject().map(str::to_owned) })
}
