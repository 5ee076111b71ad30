//! One commit: checking the tree it extends, applying each job, and signing the result.

mod bars;
mod rules;

use std::sync::Arc;

use super::Archive;
use super::ledger::{Head, Ledger, SignedCommit, tampered};
use crate::archive::store::{Appender, Place, View};
use crate::base::digest::Digest;
use crate::base::error::{Error, ErrorCause, Result};
use crate::base::key::{PublicKey, Signer};
use crate::base::time::Timestamp;
use crate::format::leaf::{CommitLeaf, Committed, EraseLeaf, Leaf, Role, RomLeaf, RunLeaf};
use crate::format::tlog;
use crate::format::trust::Keyring;
pub(crate) use bars::Bars;
use rules::{Rules, Step};

/// Something to write.
pub(crate) enum Change {
    Rom(RomLeaf, RomContent),
    Segment(RunLeaf, Vec<u8>),
    AddKey {
        name: String,
        key: PublicKey,
        roles: Vec<Role>,
    },
    RevokeKey {
        name: String,
        since: Option<u64>,
    },
    /// Records an erasure. Any content that it names must already be out of the file.
    Erase(EraseLeaf),
}

pub(crate) enum RomContent {
    Bytes(Vec<u8>),
    /// It is gone, and this erasure accounts for that.
    Erased(Box<EraseLeaf>),
}

/// One caller's changes.
pub(super) struct Job {
    pub(super) changes: Vec<Change>,
    pub(super) all_or_nothing: bool,
}

/// What became of a change that was not refused.
pub(crate) struct Outcome {
    pub(super) leaf: Option<Leaf>,
    /// The new leaf's index and hash, unless the archive already said as much.
    pub(super) appended: Option<(u64, Digest)>,
}

/// The answer to a job.
pub(super) type Receipt = Result<(Vec<Result<Outcome>>, Committed)>;

pub(super) fn require_leader(view: &View<'_>) -> Result<()> {
    if !view.is_follower()? {
        return Ok(());
    }
    Err(Error::conflict("this archive follows another and takes no writes of its own").with_cause(ErrorCause::Follower))
}

/// Commits the jobs that arrive until none is left waiting. One job's refusal does not touch the others.
pub(super) fn commit(archive: &Archive, jobs: impl Iterator<Item = Job>) -> Result<Vec<Receipt>> {
    let (receipts, new_head) = archive.store().write(|view| {
        require_leader(view)?;
        let head = archive.head(view)?;
        // The head may be remembered from earlier. Writing its edge over an altered one would hide the alteration.
        if view.frontier(head.size())? != head.frontier || view.ledger_size()? != head.size() {
            return Err(tampered("the tree is not the one under the newest signature"));
        }
        let key = archive.public_key();
        let name = head.keyring.name_of(&key).unwrap_or_default().to_owned();
        let mut draft = Draft {
            head: &head,
            keyring: head.keyring.clone(),
            keys_at: head.keys_at,
            appender: Appender::new(view, head.frontier.clone()),
        };
        let answers = jobs.map(|job| draft.apply(job, &key)).collect::<Result<Vec<_>>>()?;
        let committed = Committed { time: Timestamp::now(), key, name };
        let receipts = answers.into_iter().map(|answer| Ok((answer?, committed.clone()))).collect();
        let Draft { mut appender, keyring, keys_at, .. } = draft;
        if appender.size() == head.size() {
            return Ok(((receipts, None), false));
        }
        let leaf = CommitLeaf { first: head.size(), time: committed.time, key, keys_at };
        let signed = seal(&mut appender, leaf, archive.verifier_key().origin(), archive.signer())?;
        Ok(((receipts, Some((head.clone(), appender.frontier().clone(), signed, keyring))), true))
    })?;
    if let Some((head, frontier, signed, keyring)) = new_head {
        archive.remember(Arc::new(head.extended(frontier, &signed, keyring)));
    }
    Ok(receipts)
}

/// Ends a commit with its leaf and the signature over the tree.
pub(super) fn seal(
    appender: &mut Appender<'_, '_>,
    leaf: CommitLeaf,
    origin: &str,
    signer: &dyn Signer,
) -> Result<SignedCommit> {
    let (index, whole) = (appender.size(), Leaf::Commit(leaf.clone()));
    appender.append(&whole.encode()?, &whole, Place::Nowhere)?;
    let root = appender.root()?;
    let text = tlog::signed_text(origin, index + 1, &root);
    let signature = signer.sign(text.as_bytes())?;
    // A bad signature at the head would stop every later read and write.
    if !leaf.key.verifies(text.as_bytes(), &signature) {
        return Err(Error::untrusted("the signer gave a signature that does not verify under its public key"));
    }
    appender.seal(&signature);
    appender.flush()?;
    Ok(SignedCommit { index, leaf, root, signature })
}

/// A commit that is not signed yet.
struct Draft<'a, 't> {
    head: &'a Head,
    keyring: Arc<Keyring>,
    keys_at: Option<u64>,
    appender: Appender<'a, 't>,
}

impl Draft<'_, '_> {
    /// The outer error ends the whole commit. The inner one refuses this job, of which nothing is then written.
    fn apply(&mut self, job: Job, key: &PublicKey) -> Result<Result<Vec<Result<Outcome>>>> {
        // The rules read the tables, which must show the earlier jobs of this commit.
        self.appender.flush()?;
        let ledger = Ledger::new(self.appender.view(), self.head);
        let mut rules = Rules::new(ledger, &self.keyring, key, self.appender.size())?;
        let mut steps = Vec::with_capacity(job.changes.len());
        for change in job.changes {
            match rules.judge(change) {
                Err(refusal) if job.all_or_nothing => return Ok(Err(refusal)),
                step => steps.push(step),
            }
        }
        let outcomes = steps.into_iter().map(|step| match step {
            Ok(step) => self.write(step).map(Ok),
            Err(refusal) => Ok(Err(refusal)),
        });
        outcomes.collect::<Result<_>>().map(Ok)
    }

    fn write(&mut self, step: Step) -> Result<Outcome> {
        let (leaf, place, erasure) = match step {
            Step::Nothing(leaf) => return Ok(Outcome { leaf, appended: None }),
            Step::Bare(leaf, erasure) => (leaf, Place::Nowhere, erasure),
            Step::Share(leaf, extent) => (leaf, Place::Shared(extent), None),
            Step::Store(leaf, bytes) => {
                let twin = if let Leaf::Rom(rom) = &leaf { self.appender.waiting_object(&rom.digest) } else { None };
                (leaf, twin.map(Place::Shared).map_or_else(|| self.appender.store(&bytes).map(Place::Own), Ok)?, None)
            }
        };
        let index = self.appender.size();
        let hash = self.appender.append(&leaf.encode()?, &leaf, place)?;
        if let Leaf::Keys(keys) = &leaf {
            (self.keyring, self.keys_at) = (Arc::new(self.keyring.with_keys(keys.clone())), Some(index));
        }
        if let Some(erasure) = erasure {
            self.write(Step::Bare(Leaf::Erase(erasure), None))?;
        }
        Ok(Outcome { leaf: Some(leaf), appended: Some((index, hash)) })
    }
}
