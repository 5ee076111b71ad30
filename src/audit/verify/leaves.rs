//! Checking a stretch of the ledger: each leaf against the tree, its commit's signature, the roles and its content.

use std::ops::{Bound, Range};

use super::Tally;
use super::indexes::Fingerprinter;
use crate::archive::Identity;
use crate::archive::store::{Extent, IndexRows, LedgerRow, Place, Table, View, number};
use crate::base::digest::Digest;
use crate::base::error::{Error, ErrorCause, ErrorKind, Result};
use crate::format::leaf::{CommitLeaf, Leaf, Role, RomLeaf};
use crate::format::tlog::{self, Subtrees, Tile, TileId};
use crate::format::trust::{Authority, Keyring};

/// A stretch ends at whichever of these comes first, so that its transaction is short and its memory small.
const STRETCH_LEAVES: usize = 4096;
const STRETCH_LEAF_BYTES: usize = 2 << 20;
const STRETCH_CONTENT_BYTES: u64 = 64 << 20;

/// What every stretch is judged by. The scan itself bears it out: a forged `keys` leaf is a fault where it stands.
pub(crate) struct Standard {
    pub(super) identity: Identity,
    pub(super) keyring: Keyring,
    keys_leaves: Vec<u64>,
    pub(super) fingerprinter: Fingerprinter,
}

impl Standard {
    pub(crate) fn load(view: &View<'_>, identity: &Identity) -> Result<Self> {
        let mut standard = Self::root_only(identity)?;
        standard.keys_leaves = view.keys_leaves()?.collect::<Result<_>>()?;
        if let Some(&newest) = standard.keys_leaves.last() {
            let Leaf::Keys(keys) = view.ledger_row(newest)?.leaf()? else {
                return Err(Error::corrupt(format!("leaf {newest} is indexed as the list of keys, but is not one")));
            };
            standard.keyring = standard.keyring.with_keys(keys);
        }
        Ok(standard)
    }

    pub(super) fn root_only(identity: &Identity) -> Result<Self> {
        let keyring = Keyring::new(identity.verifier_key.public_key(), Vec::new());
        Ok(Self { identity: identity.clone(), keyring, keys_leaves: Vec::new(), fingerprinter: Fingerprinter::new()? })
    }
}

/// Consecutive rows of the ledger.
pub(crate) struct Stretch<'v> {
    pub(crate) indexes: Range<u64>,
    rows: Vec<(u64, LedgerRow<'v>)>,
    /// Why the rows end early.
    failure: Option<Error>,
}

impl<'v> Stretch<'v> {
    /// Reads the first stretch of `indexes`, which always covers at least one.
    pub(crate) fn read(view: &'v View<'_>, indexes: Range<u64>) -> Self {
        let (mut rows, mut leaf_bytes, mut content_bytes) = (Vec::new(), 0, 0_u64);
        let (mut end, mut failure) = (indexes.end, None);
        let scanned = view.audit_rows(Table::Ledger, Bound::Included(&indexes.start.to_be_bytes()), |key, cell| {
            match number(key).and_then(|index| Ok((index, LedgerRow::new(cell)?))) {
                Ok((index, _)) if index >= indexes.end => return false,
                Ok((index, row)) => {
                    leaf_bytes += row.bytes().len();
                    if let Place::Own(extent) = row.place {
                        content_bytes = content_bytes.saturating_add(extent.length);
                    }
                    rows.push((index, row));
                    // The hasher needs at least two objects to gain anything.
                    let is_heavy = rows.len() > 1 && content_bytes >= STRETCH_CONTENT_BYTES;
                    if !(is_heavy || rows.len() >= STRETCH_LEAVES || leaf_bytes >= STRETCH_LEAF_BYTES) {
                        return true;
                    }
                    end = index + 1;
                }
                Err(error) => failure = Some(error),
            }
            false
        });
        let failure = failure.or(scanned.err());
        if failure.is_some() {
            end = rows.last().map_or(indexes.start, |(index, _)| index + 1).saturating_add(1).min(indexes.end);
        }
        Self { indexes: indexes.start..end, rows, failure }
    }

    /// Checks the stretch. It works in a write transaction too, on leaves that are not committed yet.
    pub(crate) fn check(self, view: &View<'_>, standard: &Standard) -> Result<Tally> {
        let mut checker = Checker {
            view,
            standard,
            tally: Tally::default(),
            has_erasures: view.has_erasures().unwrap_or(true),
            tile: None,
            commit: None,
            index_rows: IndexRows::default(),
            unhashed: Vec::new(),
        };
        let Range { start: mut expected, end } = self.indexes;
        for (index, row) in &self.rows {
            checker.missing(expected..*index);
            checker.leaf(*index, row)?;
            expected = index + 1;
        }
        match self.failure {
            Some(error) => {
                let error = error.with_context(format_args!("the ledger cannot be read at leaf {expected}"));
                checker.tally.faults.note(expected, None, Err::<(), _>(error))?;
            }
            None => checker.missing(expected..end),
        }
        checker.hash_contents()?;
        Ok(checker.tally)
    }
}

pub(super) struct Checker<'a, 't> {
    pub(super) view: &'a View<'t>,
    pub(super) standard: &'a Standard,
    pub(super) tally: Tally,
    pub(super) has_erasures: bool,
    tile: Option<(TileId, Tile)>,
    /// The index of the leaf that ends the current commit, and that commit if it is sound.
    commit: Option<(u64, Result<CommitLeaf>)>,
    index_rows: IndexRows,
    /// ROMs whose bytes are hashed together once the stretch has been read.
    pub(super) unhashed: Vec<(u64, Digest, Extent)>,
}

impl Checker<'_, '_> {
    fn missing(&mut self, indexes: Range<u64>) {
        let Range { start, end } = indexes;
        match end.saturating_sub(start) {
            0 => {}
            1 => self.tally.faults.add(start, format!("leaf {start} is missing from the ledger"), None::<String>),
            count => {
                self.tally.faults.add(start, format!("{count} leaves are missing from {start} on"), None::<String>)
            }
        }
    }

    fn leaf(&mut self, index: u64, row: &LedgerRow<'_>) -> Result<()> {
        let hash = tlog::leaf_hash(row.bytes());
        let (in_tree, leaf) = (self.tree(index, hash), row.leaf());
        let leaf = match leaf {
            Ok(leaf) => leaf,
            Err(error) if error.kind() == ErrorKind::UnsupportedVersion && in_tree.is_ok() && self.is_signed(index) => {
                return Err(error);
            }
            Err(error) => {
                let error = error.with_context(format_args!("leaf {index}"));
                return self.tally.faults.note(index, None, Err::<(), _>(error)).map(drop);
            }
        };
        let (fingerprinter, sums) = (&self.standard.fingerprinter, &mut self.tally.expected_rows);
        self.index_rows.of(index, &leaf, row.place, |table, key, value| sums.add(table, fingerprinter.of(key, value)));
        let signed = self.signature(index, &leaf);
        let content = self.content(index, &leaf, row.place);
        let linked = match &leaf {
            Leaf::Archive(_) if index == 0 && hash == self.standard.identity.first_leaf => Ok(()),
            _ if index == 0 => Err(Error::corrupt("the first leaf is not the one that names this archive")),
            Leaf::Archive(_) => Err(Error::corrupt(format!("leaf {index} names the archive a second time"))),
            Leaf::Rom(rom) => self.rom(index, rom),
            Leaf::Run(run) => self.segment(index, run, row.place),
            Leaf::Keys(_) | Leaf::Erase(_) | Leaf::Commit(_) => Ok(()),
        };
        [in_tree, signed, content, linked]
            .into_iter()
            .try_for_each(|outcome| self.tally.faults.note(index, leaf.subject(), outcome).map(drop))
    }

    /// Checks the leaf's hash against the tree, and each tile that the leaf completes against the level above.
    fn tree(&mut self, index: u64, hash: Digest) -> Result<()> {
        let id = TileId::of_subtree(0, index);
        let (_, tile) = match &mut self.tile {
            Some(loaded) if loaded.0 == id => loaded,
            other => other.insert((id, self.view.tile(id)?)),
        };
        if tile.subtree(0, index)? != hash {
            return Err(Error::corrupt(format!("leaf {index} does not have the hash that the tree records")));
        }
        for full in TileId::completed_at(index + 1) {
            let (height, number) = full.as_subtree();
            let root = if full == id { tile.root()? } else { self.view.tile(full)?.root()? };
            if root != self.view.subtree(height, number)? {
                return Err(Error::corrupt(format!(
                    "the tree's hashes above leaf {index} do not follow from those below"
                )));
            }
        }
        Ok(())
    }

    /// Checks that the leaf's commit is signed by a key that was allowed to write it.
    fn signature(&mut self, index: u64, leaf: &Leaf) -> Result<()> {
        let commit = match self.commit.take() {
            Some(commit) if index <= commit.0 => commit,
            _ => self.commit_from(index),
        };
        let (last, commit) = self.commit.insert(commit);
        let key = commit.as_ref().map_err(Error::clone)?.key;
        if matches!(leaf, Leaf::Commit(_)) && (*last != index || self.view.signature_covering(index)?.0 != index + 1) {
            return Err(Error::corrupt(format!("the commit that ends at leaf {index} has no signature")));
        }
        let standing = self.standard.keyring.require(&key, Authority::of(leaf), index).map(drop);
        // A ROM that a trusted key has saved again no longer rests on this leaf.
        let is_endorsed = |rom: &RomLeaf| self.view.rom_index(&rom.id).is_ok_and(|holder| holder > Some(index));
        match (&standing, leaf) {
            (Err(error), Leaf::Rom(rom)) if error.has_cause(&ErrorCause::KeyRevoked) && is_endorsed(rom) => Ok(()),
            _ => self.standing(index, leaf, standing),
        }
    }

    /// Whether a key in good standing signed leaf `index`, whatever the leaf says.
    fn is_signed(&self, index: u64) -> bool {
        self.commit_from(index)
            .1
            .is_ok_and(|commit| self.standard.keyring.require(&commit.key, Authority::AnyKey, index).is_ok())
    }

    /// Sets a revoked key's work apart from faults. Once that work is erased, nothing is left to distrust.
    pub(super) fn standing(&mut self, index: u64, leaf: &Leaf, standing: Result<()>) -> Result<()> {
        match standing {
            Err(error) if error.has_cause(&ErrorCause::KeyRevoked) => {
                if let Some(id) = leaf.subject()
                    && !self.is_erased(leaf)?
                {
                    self.tally.distrusted.add(index, error.message(), [id]);
                }
                Ok(())
            }
            other => other.map_err(|error| error.with_context("signed without the right to")),
        }
    }

    /// The commit that leaf `index` is in, where `index` is the first of its leaves in this stretch.
    fn commit_from(&self, index: u64) -> (u64, Result<CommitLeaf>) {
        let (size, signature) = match self.view.signature_covering(index) {
            Ok(found) => found,
            Err(error) => return (index, Err(error)),
        };
        let fault = |what: &str| Err(Error::corrupt(format!("the commit that ends at leaf {} {what}", size - 1)));
        let is_commit =
            |index| self.view.ledger_row(index).and_then(|row| row.leaf()).map(|leaf| leaf.kind() == "commit");
        let mut last = size - 1;
        let checked = self.view.ledger_row(size - 1).and_then(|row| {
            let Leaf::Commit(commit) = row.leaf()? else { return fault("has no commit leaf") };
            let text =
                tlog::signed_text(self.standard.identity.verifier_key.origin(), size, &tlog::root(self.view, size)?);
            let keys_leaves = &self.standard.keys_leaves;
            let newest_keys = keys_leaves[..keys_leaves.partition_point(|at| *at < size)].last().copied();
            // An unreadable neighbour is a fault of its own.
            let begins_here = index == 0 || is_commit(index - 1).unwrap_or(commit.first == index);
            if commit.first > index {
                // The commit that was found is a later one, and is judged by itself.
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
        (if checked.is_err() && matches!(is_commit(index), Ok(true)) { index } else { last }, checked)
    }

    fn rom(&mut self, index: u64, rom: &RomLeaf) -> Result<()> {
        let Some(endorsed) = rom.endorses else {
            self.tally.roms += 1;
            return Ok(());
        };
        match self.view.ledger_row(endorsed)?.leaf()? {
            Leaf::Rom(old) if endorsed < index && old.id == rom.id && old.digest == rom.digest => {
                let replaced = self.standard.fingerprinter.of(rom.id.path().as_bytes(), &endorsed.to_be_bytes());
                self.tally.expected_rows.add(Table::Paths, replaced.wrapping_neg());
                // An endorsement brings its own signer and turn boundaries, which must not displace a trusted leaf's.
                let keyring = &self.standard.keyring;
                match self.commit_from(endorsed).1 {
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
