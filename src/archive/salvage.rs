//! Reading what still checks of an archive whose index, or whose newest checkpoint, cannot be used.
//!
//! An ordinary read traces a leaf to the newest checkpoint. Here each commit stands on its own signature, so a lost
//! commit costs no other.

use std::ops::Bound::Unbounded;

use super::Reader;
use super::head::Head;
use super::rebuild::CheckedCommit;
use super::store::{StoredCommit, View, unless_damaged};
use crate::base::error::{Error, ErrorCause, ErrorKind, Result};
use crate::base::key::VerifierKey;
use crate::base::sync::Mutex;
use crate::format::tlog::Peaks;
use crate::format::trust::Keyring;

/// A salvage keeps every leaf in memory, so a plain read makes one only of an archive that has at most this many.
const MOST_LEAVES_FOR_A_READ: u64 = 200_000;

/// The salvage that a handle's reads have made, or found needless, and where the log ended then.
#[derive(Default)]
pub(super) struct SalvageCache(Mutex<Option<(u64, Option<Reader>)>>);

/// What is left of a damaged archive.
pub(crate) struct Salvaged {
    /// Reads the ROMs that are left, with the usual checks of their signers and their bytes. It can prove nothing.
    pub(crate) reader: Reader,
    pub(crate) kept_roms: u64,
    /// How many more ROMs the archive had. Not even their names are known.
    pub(crate) lost_roms: u64,
    /// How many leaves of any kind are lost. If none is, only the index was damaged.
    pub(crate) lost_leaves: u64,
}

impl Reader {
    /// Runs `read`, which is about one ROM or event. If damage to the rest of the archive is in its way, it is run again on what
    /// is left. A ROM that is not found there may be among the lost, so the damage is then the answer.
    pub(super) fn read_past_damage<T>(&self, read: impl Fn(&Self) -> Result<T>) -> Result<T> {
        let damage = match read(self) {
            Err(error) => error,
            outcome => return outcome,
        };
        match self.left_despite(&damage).map(|left| read(&left)) {
            Some(Ok(value)) => Ok(value),
            Some(Err(erased)) if erased.kind() == ErrorKind::Erased => Err(erased),
            _ => Err(damage),
        }
    }

    /// A handle on what is left of the archive, if `error` is damage that such a handle may get past.
    pub(super) fn left_despite(&self, error: &Error) -> Option<Self> {
        let is_damage = error.has_cause(&ErrorCause::ArchiveDamaged) || error.has_cause(&ErrorCause::IndexDamaged);
        is_damage.then(|| self.salvage_for_reads().ok()?)?
    }

    fn salvage_for_reads(&self) -> Result<Option<Self>> {
        let Some(cache) = self.salvage_cache() else { return Ok(None) };
        let (end, recorded) = self.store().read(|view| Ok((view.log_end(), view.recorded_tree()?)))?;
        let mut known = cache.0.lock();
        if let Some((_, left)) = known.as_ref().filter(|(known_end, _)| *known_end == end) {
            return Ok(left.clone());
        }
        let salvaged =
            if recorded.is_some_and(|(size, _)| size <= MOST_LEAVES_FOR_A_READ) { self.salvage()? } else { None };
        // A handle that has seen a key revoked does not go back to a list that still trusts it.
        let left = salvaged.map(|salvaged| salvaged.reader).filter(|left| left.keys_seen() >= self.keys_seen());
        if left.is_some() {
            tracing::warn!(path = ?self.path(), "the archive is damaged; reading the commits that still check");
        }
        Ok(known.insert((end, left)).1.clone())
    }

    /// `None` if the archive can be listed as usual. Each ROM that is damaged then reports that by itself.
    pub(crate) fn salvage(&self) -> Result<Option<Salvaged>> {
        let lists = self.with_ledger(|ledger| match ledger.view.format() {
            1 => ledger.view.names((Unbounded, Unbounded))?.try_for_each(|row| row.map(drop)),
            _ => ledger.view.check_pages(),
        });
        if unless_damaged(lists)?.is_some() {
            return Ok(None);
        }
        let (view, Lost { roms: lost_roms, leaves: lost_leaves }) =
            self.store().read(|view| checked_commits(view, self.verifier_key()))?;
        let (head, kept_roms) = (Head::salvaged(&view, self.identity())?, view.name_count()?);
        Ok(Some(Salvaged { reader: self.fixed_to(view, head)?, kept_roms, lost_roms, lost_leaves }))
    }
}

/// How much is in no commit that still checks.
struct Lost {
    roms: u64,
    leaves: u64,
}

/// A view of the commits whose signature holds, and what is in no such commit.
fn checked_commits(own: &View, key: &VerifierKey) -> Result<(View, Lost)> {
    let (mut log, mut salvage) = (own.log_commits()?, own.begin_salvage());
    let indexed = unless_damaged(own.ledger_size())?.unwrap_or(0);
    let (mut next, mut tree, mut ahead) = (0, Peaks::default(), log.next()?);
    let (mut keyring, mut kept_leaves) = (Keyring::new(key.public_key(), Vec::new()), 0);
    while ahead.is_some() || next < indexed {
        let stored = match ahead.take_if(|ahead| ahead.first <= next || next >= indexed) {
            Some(stored) => log.next().map(|following| ahead = following).map(|()| Some(stored))?,
            None => own.indexed_commit(next)?,
        };
        let Some(stored) = stored else {
            let after = unless_damaged(own.signature_covering(next))?.map(|(end, _)| end);
            next = after.into_iter().chain(ahead.as_ref().map(|ahead| ahead.first)).min().unwrap_or(indexed);
            continue;
        };
        next = next.max(stored.end());
        let Some(before) = tree_before(&stored, &tree, own) else { continue };
        let Some(commit) = CheckedCommit::new(stored, before, key.origin())? else { continue };
        if commit.may_erase_and_trust(&mut keyring) {
            salvage.add(&commit.stored, &commit.leaves);
            kept_leaves += commit.leaves.len() as u64;
        }
        tree = commit.tree;
    }
    let (known, view) = (log.durable_names()?.max(unless_damaged(own.name_count())?.unwrap_or(0)), salvage.finish());
    let leaves = next.max(log.durable_leaves()).max(own.recorded_tree()?.map_or(0, |(size, _)| size));
    let lost = Lost { roms: known.saturating_sub(view.name_count()?), leaves: leaves.saturating_sub(kept_leaves) };
    Ok((view, lost))
}

/// The tree that `commit` extends. A wrong one does no harm, since the commit's signature then does not hold.
fn tree_before(commit: &StoredCommit, so_far: &Peaks, own: &View) -> Option<Peaks> {
    let known = (so_far.size() == commit.first).then(|| so_far.clone());
    known.or_else(|| commit.tree_before.clone()).or_else(|| Peaks::of(own, commit.first).ok())
}
