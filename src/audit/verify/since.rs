//! Comparing an archive with a checkpoint that was kept elsewhere.

use std::collections::BTreeSet;

use super::Changes;
use crate::archive::Reader;
use crate::base::error::{Error, Result};
use crate::format::leaf::{Leaf, TrustedKey};
use crate::format::tlog::{self, Checkpoint};

/// What the first `size` leaves added after the checkpoint `old`. *Diverged* unless the archive extends `old`.
pub(super) fn changes(reader: &Reader, old: &Checkpoint, size: u64) -> Result<Changes> {
    let mut keys = require_extension(reader, old, size)?;
    let (mut changes, mut runs, mut streams) = (Changes::default(), BTreeSet::new(), BTreeSet::new());
    for entry in reader.ledger(old.size()).take((size - old.size()) as usize) {
        match entry?.leaf {
            Leaf::Rom(rom) => changes.roms.push(rom.id),
            Leaf::Run(segment) => {
                if runs.insert(segment.run.clone()) {
                    changes.runs.push(segment.run);
                }
            }
            Leaf::Event(event) => {
                if streams.insert(event.stream.clone()) {
                    changes.streams.push(event.stream);
                }
            }
            Leaf::Erase(erase) => {
                changes.erased.extend(reader.with_ledger(|ledger| ledger.ids_erased_by(&erase.target))?)
            }
            Leaf::Hold(hold) => changes.held.push(hold.target),
            Leaf::Release(hold) => changes.released.push(hold.target),
            Leaf::Keys(newer) => {
                for key in &newer {
                    let before = keys.iter().find(|old| old.key == key.key);
                    if before.is_none() {
                        changes.keys_added.push(key.name.clone());
                    }
                    if key.revoked != before.and_then(|old| old.revoked) && !changes.keys_revoked.contains(&key.name) {
                        changes.keys_revoked.push(key.name.clone());
                    }
                }
                keys = newer;
            }
            Leaf::Archive(_) | Leaf::Original(_) | Leaf::Label(_) | Leaf::Commit(_) => {}
        }
    }
    // A name that was erased alone comes up again when its bytes are.
    let mut listed = BTreeSet::new();
    changes.erased.retain(|id| listed.insert(id.clone()));
    Ok(changes)
}

/// Checks that `old` is one of this archive's checkpoints, and gives the keys that were listed then.
fn require_extension(reader: &Reader, old: &Checkpoint, size: u64) -> Result<Vec<TrustedKey>> {
    let (origin, old_size) = (reader.verifier_key().origin(), old.size());
    if old.origin() != origin {
        return Err(Error::diverged(format!("the checkpoint is of the archive {:.240}, not {origin}", old.origin())));
    }
    if old_size > size {
        let message = format!("the file is older than the checkpoint: it has {size} leaves, and once had {old_size}");
        return Err(Error::diverged(message));
    }
    reader.with_ledger(|ledger| {
        if old_size == 0 || tlog::root(ledger, old_size)? != old.root() {
            return Err(Error::diverged(format!(
                "the file is a fork: its first {old_size} leaves are not the checkpoint's"
            )));
        }
        let commit = ledger.signed_commit(old_size - 1)?.leaf;
        if old.signature_by(&commit.key).is_none() {
            return Err(Error::untrusted("the checkpoint does not have the signature of the key that made its commit"));
        }
        old.require_no_bad_signature(ledger.keyring().public_keys())?;
        match commit.keys_at.map(|index| ledger.trusted(index)).transpose()?.map(|signed| signed.leaf) {
            Some(Leaf::Keys(keys)) => Ok(keys),
            _ => Ok(Vec::new()),
        }
    })
}
