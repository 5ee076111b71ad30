//! Making a whole archive out of a damaged one and, where that is not enough, a copy of it.
//!
//! The new ledger is put together commit by commit. A commit is taken, from wherever it can still be read, only if its
//! signature holds over the tree so far. Each signature covers every leaf before it, so the archive's own later commits
//! vouch for what came from the copy.
//!
//! If the end of the file is lost, nothing says how far its ledger went. Every further commit of the copy is then taken
//! too, and the new file counts as a copy, because its unfinished runs may have gone on in commits that nobody has.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::path::Path;

use super::Reader;
use super::ledger::object_of;
use super::store::{
    Appender, Chunks, Ending, LedgerRow, LogCommits, NewChunk, NewContent, Store, StoredCommit, View, unless_damaged,
};
use crate::base::digest::Digest;
use crate::base::error::{Error, ErrorCause, Result};
use crate::base::key::{PublicKey, VerifierKey};
use crate::base::limits;
use crate::format::chunks::chunk_count;
use crate::format::leaf::{Erasures, Leaf};
use crate::format::tlog::{self, Peaks, Signature};
use crate::format::trust::{Authority, Keyring};

/// Writes the archive anew into the empty file at `draft`. Gives a handle on that file, and the ids of the ROMs, runs and streams
/// for which leaves or bytes came from `copy`.
///
/// Content that neither has whole stays damaged. Leaves that neither has are an error, since a ledger has no gaps.
pub(crate) fn rebuild(old: &Reader, copy: Option<&Reader>, draft: &Path) -> Result<(Reader, BTreeSet<String>)> {
    let new = Reader::new(Store::initialise(draft, old.store().settings())?, old.identity().clone());
    let key = old.verifier_key();
    let restored = old.store().read(|own| match copy {
        Some(copy) => copy.store().read(|copy| Sources { own, copy: Some(copy), key }.write_to(new.store())),
        None => Sources { own, copy: None, key }.write_to(new.store()),
    })?;
    Ok((new, restored))
}

/// A commit whose signature holds under the key that it names. That key may still not be trusted.
pub(super) struct CheckedCommit {
    pub(super) stored: StoredCommit,
    pub(super) leaves: Vec<Leaf>,
    pub(super) signer: PublicKey,
    /// The tree that ends with it.
    pub(super) tree: Peaks,
}

impl CheckedCommit {
    /// `None` unless `stored` is a signed commit on top of `tree`.
    pub(super) fn new(stored: StoredCommit, mut tree: Peaks, origin: &str) -> Result<Option<Self>> {
        let Some(Ok(Leaf::Commit(commit))) = stored.rows.last().map(LedgerRow::leaf) else { return Ok(None) };
        for row in &stored.rows {
            tree.push(tlog::leaf_hash(row.bytes()));
        }
        let text = tlog::signed_text(origin, tree.size(), &tree.root());
        if commit.first != stored.first || !commit.key.verifies(text.as_bytes(), &stored.signature) {
            return Ok(None);
        }
        let leaves = unless_damaged(stored.rows.iter().map(LedgerRow::leaf).collect())?;
        Ok(leaves.map(|leaves| Self { stored, leaves, signer: commit.key, tree }))
    }

    /// Whether its signer had the right, at the time, to make its erasures and its changes to keys.
    ///
    /// `keyring` is the list of keys before the commit, and becomes the list after it.
    pub(super) fn may_erase_and_trust(&self, keyring: &mut Keyring) -> bool {
        let mut grave =
            (self.stored.first..).zip(&self.leaves).filter(|(_, leaf)| matches!(leaf, Leaf::Keys(_) | Leaf::Erase(_)));
        grave.all(|(index, leaf)| {
            let is_allowed = keyring.require(&self.signer, Authority::of(leaf), index).is_ok();
            if let (true, Leaf::Keys(keys)) = (is_allowed, leaf) {
                *keyring = keyring.with_keys(keys.clone());
            }
            is_allowed
        })
    }
}

#[derive(Clone, Copy)]
struct Sources<'v> {
    own: &'v View,
    copy: Option<&'v View>,
    key: &'v VerifierKey,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Origin {
    Own,
    Copy,
}

impl<'v> Sources<'v> {
    fn write_to(self, store: &Store) -> Result<BTreeSet<String>> {
        // An erasure comes after its content, so the erasures are gathered first. A copy may still have those bytes.
        let (mut commits, mut erased) = (Commits::new(self)?, Erasures::default());
        let mut keyring = Keyring::new(self.key.public_key(), Vec::new());
        while let Some((commit, _)) = commits.next()? {
            let is_allowed = commit.may_erase_and_trust(&mut keyring);
            let erasures = commit.leaves.into_iter().filter_map(|leaf| match leaf {
                Leaf::Erase(erase) if is_allowed => Some(erase.target),
                _ => None,
            });
            erased.extend(erasures);
        }
        let (mut commits, mut restored) = (Commits::new(self)?, BTreeSet::new());
        store.write(|writer| {
            writer.append(|to| {
                while let Some((commit, origin)) = commits.next()? {
                    self.append(to, &commit, origin, &erased, &mut restored)?;
                }
                to.copy_notes(&commits.log.notes)?;
                if commits.has_lost_end {
                    to.set_copied()?;
                }
                Ok(Ending::Commit(()))
            })?;
            writer.fold()
        })?;
        Ok(restored)
    }

    fn append(
        self,
        to: &mut Appender<'_>,
        commit: &CheckedCommit,
        origin: Origin,
        erased: &Erasures,
        restored: &mut BTreeSet<String>,
    ) -> Result<()> {
        for (row, leaf) in commit.stored.rows.iter().zip(&commit.leaves) {
            let uses_copy = Cell::new(origin == Origin::Copy);
            let content = if leaf.erased_by().is_none_or(|erasure| erased.covers(&erasure)) {
                NewContent::Nothing
            } else if to.has_content(leaf)? {
                NewContent::AsBefore
            } else {
                self.content(to, leaf, (origin == Origin::Own).then_some(row), &uses_copy)?
            };
            to.append(row.bytes(), leaf, content)?;
            if uses_copy.get() {
                restored.extend(leaf.content_id().map(str::to_owned));
            }
        }
        to.seal(&commit.stored.signature)?;
        to.rest()
    }

    /// The content for `leaf`, which `to` takes next: whole if either source has it so, and otherwise what is left of it.
    /// Large content is put together chunk by chunk. `uses_copy` is set if anything comes from the copy.
    fn content<'c>(
        self,
        to: &mut Appender<'_>,
        leaf: &Leaf,
        own_row: Option<&LedgerRow>,
        uses_copy: &'c Cell<bool>,
    ) -> Result<NewContent<'c>> {
        let index = to.size();
        let object_at = |view: &View, index| object_of(leaf, view.ledger_row(index).ok()?.stored).ok().flatten();
        let own = own_row.map_or_else(|| object_at(self.own, index), |row| object_of(leaf, row.stored).ok().flatten());
        let copied = self.copy.and_then(|copy| Some((copy, object_at(copy, index)?, Origin::Copy)));
        let (size, states, mut chunked) = (leaf.content().map_or(0, |(_, size)| size), leaf.states(), Vec::new());
        for (view, object, origin) in own.map(|object| (self.own, object, Origin::Own)).into_iter().chain(copied) {
            if object.extent.is_chunked() {
                chunked.extend(unless_damaged(view.chunks(object, states))?.flatten().map(|chunks| (chunks, origin)));
            } else if let (Leaf::Event(event), Some(_)) = (leaf, object.extent.prefix_leaf()) {
                to.flush()?;
                if let Some(content) = to.view().take_over(event, view, object.extent)? {
                    uses_copy.update(|uses| uses || origin == Origin::Copy);
                    return Ok(content);
                }
            } else if view.is_whole(object, states)? {
                uses_copy.update(|uses| uses || origin == Origin::Copy);
                return view.remains(object, states);
            }
        }
        match own.filter(|object| !object.extent.is_chunked()) {
            Some(object) if chunked.is_empty() => self.own.remains(object, states),
            _ if states.is_none() => Ok(NewContent::Bytes(vec![0; size.min(limits::STORED_BYTES) as usize].into())),
            _ => {
                let (count, file_length) = (chunk_count(size.min(limits::MATERIAL_BYTES)), self.own.log_end());
                Ok(NewContent::copied_chunks(count, move |number, before| match best_source(&mut chunked, number)? {
                    Some((chunks, origin)) => {
                        uses_copy.update(|uses| uses || *origin == Origin::Copy);
                        chunks.remains(number, before)
                    }
                    None => Ok(NewChunk::lost(number, size, file_length)),
                }))
            }
        }
    }
}

/// The first of `sources` that has chunk `number` whole, or else the first of all.
fn best_source(sources: &mut [(Chunks, Origin)], number: u64) -> Result<Option<&mut (Chunks, Origin)>> {
    if sources.len() > 1 {
        for at in 0..sources.len() {
            if sources[at].0.has_whole(number)? {
                return Ok(sources.get_mut(at));
            }
        }
    }
    Ok(sources.first_mut())
}

/// The commits of the whole ledger, in order.
struct Commits<'v> {
    sources: Sources<'v>,
    log: LogCommits<'v>,
    /// The log's next whole commit, which may lie beyond a gap.
    ahead: Option<StoredCommit>,
    tree: Peaks,
    /// The size and root of the newest tree that the damaged file knows of, apart from its commits.
    recorded: Option<(u64, Digest)>,
    /// The newest signature that the damaged file has, and the size that it is for, until a commit has had it.
    unmatched: Option<(u64, Signature)>,
    /// Whether a whole commit of the log did not fit the tree so far.
    has_refused: bool,
    has_lost_end: bool,
}

impl<'v> Commits<'v> {
    fn new(sources: Sources<'v>) -> Result<Self> {
        let own = sources.own;
        if own.format() == 1 {
            // Such a file says only once whether it is a follower, and a wrong guess could give a ledger two writers.
            own.is_follower()?;
        }
        Ok(Self {
            sources,
            log: own.log_commits()?,
            ahead: None,
            tree: Peaks::default(),
            recorded: own.recorded_tree()?.or(own.tree_past_signatures()?),
            unmatched: unless_damaged(own.last_signature())?,
            has_refused: false,
            has_lost_end: own.has_lost_end()?,
        })
    }

    fn next(&mut self) -> Result<Option<(CheckedCommit, Origin)>> {
        let (Sources { own, copy, key }, size) = (self.sources, self.tree.size());
        while self.ahead.as_ref().is_none_or(|ahead| ahead.first < size) {
            self.ahead = self.log.next()?;
            let Some(ahead) = &self.ahead else { break };
            self.unmatched = self.unmatched.max(Some((ahead.end(), ahead.signature)));
        }
        let known_sizes = [self.unmatched.map(|(size, _)| size), self.recorded.map(|(size, _)| size)];
        let known_size = known_sizes.into_iter().flatten().fold(self.log.durable_leaves().max(1), u64::max);
        let is_past_known = size >= known_size;
        if is_past_known && self.unmatched.is_some() {
            return Err(forked());
        }
        if is_past_known && !self.has_lost_end {
            return Ok(None);
        }
        let check = |stored: Option<StoredCommit>, origin| match stored {
            Some(stored) => Ok(CheckedCommit::new(stored, self.tree.clone(), key.origin())?.map(|it| (it, origin))),
            None => Ok::<_, Error>(None),
        };
        let logged = self.ahead.take_if(|ahead| ahead.first == size);
        let (is_logged, mut found) = (logged.is_some(), check(logged, Origin::Own)?);
        self.has_refused |= is_logged && found.is_none();
        if found.is_none() {
            found = check(own.indexed_commit(size)?, Origin::Own)?;
        }
        if let (None, Some(copy)) = (&found, copy) {
            found = check(copy.indexed_commit(size)?, Origin::Copy)?;
        }
        let Some((commit, origin)) = found else {
            if is_past_known {
                return Ok(None);
            }
            if self.has_refused {
                return Err(forked());
            }
            return Err(lost(size, self.ahead.as_ref().map_or(known_size, |ahead| ahead.first), copy.is_some()));
        };
        self.tree = commit.tree.clone();
        self.unmatched.take_if(|unmatched| *unmatched == (commit.tree.size(), commit.stored.signature));
        if let Some((recorded_size, root)) = self.recorded.take_if(|(size, _)| *size <= commit.tree.size())
            && (recorded_size, root) != (commit.tree.size(), commit.tree.root())
        {
            return Err(forked());
        }
        Ok(Some((commit, origin)))
    }
}

fn lost(start: u64, end: u64, has_copy: bool) -> Error {
    let lacks = if has_copy { ", and the copy does not have them" } else { "" };
    Error::corrupt(format!("leaves {start} to {} are lost{lacks}", end.max(start + 1) - 1))
        .with_cause(ErrorCause::LeavesLost)
}

fn forked() -> Error {
    Error::corrupt(
        "the leaves that can be found do not lead to the archive's own signatures: the copy is a fork, or the archive was \
         tampered with",
    )
    .with_cause(ErrorCause::LeavesLost)
}
