//! Checking one leaf: against the tree, its commit's signature, its signer's roles and the leaves that it refers to.

use super::Tally;
use super::findings::{FindingKind, Site};
use crate::archive::reader::Identity;
use crate::archive::store::{IndexCheck, LedgerRow, Object, View};
use crate::base::digest::Digest;
use crate::base::error::{Error, ErrorCause, ErrorKind, Result};
use crate::base::key::PublicKey;
use crate::base::stream_id::StreamId;
use crate::format::leaf::{CommitLeaf, EraseLeaf, Erasure, Leaf, Role, RomLeaf};
use crate::format::tlog;
use crate::format::trust::{Authority, Keyring};

/// What every leaf is judged against: the archive's identity and its newest list of keys.
///
/// That list is read with no check. This is safe, because the scan reaches its leaf too, and reports a forged one.
pub(super) struct Baseline {
    pub(super) identity: Identity,
    pub(super) keyring: Keyring,
    /// The index of every `keys` leaf, oldest first.
    keys_leaves: Vec<u64>,
    pub(super) index_check: IndexCheck,
}

impl Baseline {
    pub(super) fn load(view: &View, identity: &Identity) -> Result<Self> {
        let mut baseline = Self::root_only(identity)?;
        baseline.keys_leaves = view.keys_leaves()?.collect::<Result<_>>()?;
        if let Some(&newest) = baseline.keys_leaves.last() {
            let Leaf::Keys(keys) = view.ledger_row(newest)?.leaf()? else {
                return Err(Error::corrupt(format!("leaf {newest} is indexed as the list of keys, but is not one")));
            };
            baseline.keyring = baseline.keyring.with_keys(keys);
        }
        Ok(baseline)
    }

    pub(super) fn root_only(identity: &Identity) -> Result<Self> {
        let keyring = Keyring::new(identity.verifier_key.public_key(), Vec::new());
        Ok(Self { identity: identity.clone(), keyring, keys_leaves: Vec::new(), index_check: IndexCheck::new()? })
    }
}

/// Checks the leaves of one stretch, in order.
pub(super) struct Checker<'a> {
    pub(super) view: &'a View,
    pub(super) baseline: &'a Baseline,
    pub(super) tally: Tally,
    commit: Option<CurrentCommit>,
    /// The stream and the number of the last event so far, if that was in its place.
    pub(super) last_event: Option<(StreamId, u64)>,
    /// The index and content of each ROM and event so far. They are hashed together once the stretch has been read.
    pub(super) unhashed: Vec<(u64, Object)>,
}

/// The commit that the current leaf is in.
struct CurrentCommit {
    /// The last leaf that `verdict` holds for.
    last: u64,
    /// The `commit` leaf, or what is wrong with the commit.
    verdict: Result<CommitLeaf>,
}

impl<'a> Checker<'a> {
    pub(super) fn new(view: &'a View, baseline: &'a Baseline) -> Self {
        Self { view, baseline, tally: Tally::default(), commit: None, last_event: None, unhashed: Vec::new() }
    }

    /// Checks the leaf in `row`. `in_tree` says whether the stored tree bears out its `hash`.
    pub(super) fn leaf(&mut self, index: u64, row: &LedgerRow, hash: Digest, in_tree: Result<()>) -> Result<()> {
        let leaf = match row.leaf() {
            Ok(leaf) => leaf,
            // A signed leaf that this romdb cannot read was written by a later romdb. That is no damage.
            Err(error) if error.kind() == ErrorKind::UnsupportedVersion && in_tree.is_ok() && self.is_signed(index) => {
                return Err(error);
            }
            Err(error) => {
                let error = error.with_context(format_args!("leaf {index}"));
                return self.tally.faults.add_error(FindingKind::Leaf, Site::Leaf(index), None, error);
            }
        };
        self.baseline.index_check.expect(&mut self.tally.index_sums, self.view, (index, row), &leaf);
        self.note(FindingKind::Tree, index, &leaf, in_tree)?;
        let signer = self.signer(index, &leaf);
        if let Some(key) = self.note(FindingKind::Signature, index, &leaf, signer)? {
            let allowed = self.role(index, &leaf, &key);
            self.note(FindingKind::Role, index, &leaf, allowed)?;
        }
        let content = self.content(index, &leaf, row);
        self.note(FindingKind::Content, index, &leaf, content)?;
        let in_place = match &leaf {
            Leaf::Archive(_) if index == 0 && hash == self.baseline.identity.first_leaf => Ok(()),
            _ if index == 0 => Err(Error::corrupt("the first leaf is not the one that names this archive")),
            Leaf::Archive(_) => Err(Error::corrupt(format!("leaf {index} names the archive a second time"))),
            Leaf::Rom(rom) => self.rom(index, rom),
            Leaf::Run(segment) => return self.segment(index, &leaf, segment, row.place),
            Leaf::Event(event) => self.event(index, event),
            Leaf::Original(original) => self.original(index, original),
            Leaf::Label(label) => self.require_known(index, &label.id),
            Leaf::Erase(EraseLeaf { target, acknowledges: Some(earlier), .. }) => {
                self.acknowledgement(index, target, *earlier)
            }
            Leaf::Erase(EraseLeaf { target: Erasure::Events(events), .. }) => self.erased_events(index, events),
            Leaf::Hold(_) | Leaf::Release(_) | Leaf::Keys(_) | Leaf::Erase(_) | Leaf::Commit(_) => Ok(()),
        };
        self.note(FindingKind::Leaf, index, &leaf, in_place).map(drop)
    }

    /// Gives the value of `outcome`, or records its error as a fault of `leaf`, which is at `index`.
    pub(super) fn note<T>(
        &mut self,
        kind: FindingKind,
        index: u64,
        leaf: &Leaf,
        outcome: Result<T>,
    ) -> Result<Option<T>> {
        match outcome {
            Ok(value) => Ok(Some(value)),
            Err(error) => self.tally.faults.add_error(kind, Site::Leaf(index), leaf.content_id(), error).map(|()| None),
        }
    }

    /// The key whose signature covers the leaf.
    fn signer(&mut self, index: u64, leaf: &Leaf) -> Result<PublicKey> {
        let commit = match self.commit.take() {
            Some(commit) if index <= commit.last => commit,
            _ => self.commit_from(index),
        };
        let CurrentCommit { last, verdict } = self.commit.insert(commit);
        let key = verdict.as_ref().map_err(Error::clone)?.key;
        if matches!(leaf, Leaf::Commit(_)) && (*last != index || self.view.signature_covering(index)?.0 != index + 1) {
            return Err(Error::corrupt(format!("the commit that ends at leaf {index} has no signature")));
        }
        Ok(key)
    }

    /// Checks that `key` was allowed to write the leaf.
    fn role(&mut self, index: u64, leaf: &Leaf, key: &PublicKey) -> Result<()> {
        let standing = self.baseline.keyring.require(key, Authority::of(leaf), index).map(drop);
        // A ROM that a trusted key has saved again no longer rests on this leaf.
        let is_endorsed = |rom: &RomLeaf| self.view.rom_index(&rom.id).is_ok_and(|holder| holder > Some(index));
        match (&standing, leaf) {
            (Err(error), Leaf::Rom(rom)) if error.has_cause(&ErrorCause::KeyRevoked) && is_endorsed(rom) => Ok(()),
            _ => self.standing(index, leaf, standing),
        }
    }

    /// Whether a key that is trusted and not revoked signed leaf `index`, whatever the leaf says.
    fn is_signed(&self, index: u64) -> bool {
        self.commit_from(index)
            .verdict
            .is_ok_and(|commit| self.baseline.keyring.require(&commit.key, Authority::AnyKey, index).is_ok())
    }

    /// Lists a revoked key's leaf as distrusted, unless its content or its name is erased. Any other refusal in
    /// `standing` is a fault.
    pub(super) fn standing(&mut self, index: u64, leaf: &Leaf, standing: Result<()>) -> Result<()> {
        match standing {
            Err(error) if error.has_cause(&ErrorCause::KeyRevoked) => {
                if let Some(id) = leaf.content_id()
                    && !self.is_erased(leaf)?
                    && !self.is_name_erased(leaf)?
                {
                    self.tally.distrusted.add(
                        FindingKind::Revoked,
                        Site::Leaf(index),
                        error.message(),
                        [id.to_owned()],
                    );
                }
                Ok(())
            }
            other => other.map_err(|error| error.with_context("signed without the right to")),
        }
    }

    /// The commit that leaf `index` is in, where `index` is the first of its leaves in this stretch.
    fn commit_from(&self, index: u64) -> CurrentCommit {
        let (size, signature) = match self.view.signature_covering(index) {
            Ok(found) => found,
            Err(error) => return CurrentCommit { last: index, verdict: Err(error) },
        };
        let fault = |what: &str| Err(Error::corrupt(format!("the commit that ends at leaf {} {what}", size - 1)));
        let is_commit =
            |index| self.view.ledger_row(index).and_then(|row| row.leaf()).map(|leaf| matches!(leaf, Leaf::Commit(_)));
        let mut last = size - 1;
        let checked = self.view.ledger_row(size - 1).and_then(|row| {
            let Leaf::Commit(commit) = row.leaf()? else { return fault("has no commit leaf") };
            let text =
                tlog::signed_text(self.baseline.identity.verifier_key.origin(), size, &tlog::root(self.view, size)?);
            let keys_leaves = &self.baseline.keys_leaves;
            let newest_keys = keys_leaves[..keys_leaves.partition_point(|at| *at < size)].last().copied();
            // If the leaf before cannot be read, that is reported there, and the commit gets the benefit of the doubt.
            let begins_here = index == 0 || is_commit(index - 1).unwrap_or(commit.first == index);
            if commit.first > index {
                // This leaf's own signature is missing, so the look-up found a later commit's. That commit is judged
                // when its own leaves are reached.
                last = last.min(commit.first - 1);
                Err(Error::corrupt(format!("no signature covers the leaves just before leaf {}", commit.first)))
            } else if !commit.key.verifies(text.as_bytes(), &signature) {
                fault("has a signature that does not match the ledger")
            } else if begins_here != (commit.first == index) {
                fault("claims leaves of an earlier commit")
            } else if commit.keys_at != newest_keys {
                fault("does not name the newest list of keys")
            } else {
                Ok(commit)
            }
        });
        // A `commit` leaf ends a faulty commit, whatever the signatures say, so the fault does not spread to later leaves.
        let last = if checked.is_err() && matches!(is_commit(index), Ok(true)) { index } else { last };
        CurrentCommit { last, verdict: checked }
    }

    /// Checks that the leaf at `index` erases nothing but what the leaf at `earlier` did, since no hold binds it.
    fn acknowledgement(&self, index: u64, target: &Erasure, earlier: u64) -> Result<()> {
        match (earlier < index).then(|| self.view.ledger_row(earlier)?.leaf()).transpose()? {
            Some(Leaf::Erase(erase)) if erase.target == *target => Ok(()),
            _ => Err(Error::corrupt(format!(
                "leaf {index} acknowledges leaf {earlier}, which is no earlier erasure of the same content"
            ))),
        }
    }

    /// Counts a new name, or checks an endorsement against the leaf that it endorses.
    fn rom(&mut self, index: u64, rom: &RomLeaf) -> Result<()> {
        let Some(endorsed) = rom.endorses else {
            self.tally.roms += 1;
            return Ok(());
        };
        let row = self.view.ledger_row(endorsed)?;
        match row.leaf()? {
            Leaf::Rom(old) if endorsed < index && old.id == rom.id && old.digest == rom.digest => {
                self.baseline.index_check.expect_replaced(&mut self.tally.index_sums, &rom.id, (endorsed, &row));
                // An endorsement brings its own signer and turn boundaries, which must not displace a trusted leaf's.
                let keyring = &self.baseline.keyring;
                match self.commit_from(endorsed).verdict {
                    Ok(commit) if keyring.require(&commit.key, Role::Write, endorsed).is_ok() => {
                        Err(Error::corrupt(format!("leaf {index} takes a name over from a leaf that is trusted")))
                    }
                    _ => Ok(()),
                }
            }
            _ => Err(Error::corrupt(format!("leaf {index} gives a name other content than it had"))),
        }
    }
}
