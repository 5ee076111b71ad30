//! One commit: checking the tree it extends, applying each job, and signing the result.
//!
//! A *job* is one caller's changes. Jobs from several threads share a commit, and so one signature and one sync. Every
//! change of a job is judged before any is written, so a refused job leaves nothing behind and harms no other job.

mod bars;
mod rules;
mod streams;

use std::any::TypeId;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use super::head::{Head, SignedCommit};
use super::ledger::{Ledger, tampered};
use super::streams::{ErasedEvents, NewAppend, NewOriginal};
use super::{Appended, Archive};
use crate::archive::store::{Appender, Ending, NewContent, Packing, RightBytes, Upload, View, Writer};
use crate::base::digest::Digest;
use crate::base::error::{Error, ErrorCause, ErrorKind, Result, panic_message};
use crate::base::key::{Key, PublicKey, Signer};
use crate::base::label::Label;
use crate::base::stream_id::AnyId;
use crate::base::time::Timestamp;
use crate::format::chunks::Hashed;
use crate::format::leaf::{CommitLeaf, Committed, EraseLeaf, Leaf, OriginalLeaf, Role, RomLeaf, RunLeaf};
use crate::format::tlog;
use crate::format::trust::Keyring;
pub(crate) use bars::Bars;
pub(super) use rules::erased_for_good;
use rules::{Rules, Step};
use streams::Written;

/// Something to write.
#[allow(private_interfaces, reason = "only `archive` makes the change for a ROM")]
pub(crate) enum Change {
    Rom(RomLeaf, RomContent),
    /// A history and its original. If either is refused, so is the other.
    Imported(RomLeaf, RomContent, Box<NewOriginal>),
    Segment(RunLeaf, Vec<u8>),
    Append(NewAppend),
    ErasedEvents(Box<ErasedEvents>),
    /// Says which events, of those that the archive has, are the source of a history that it has.
    Original(OriginalLeaf),
    Label(AnyId, Label),
    /// A leaf that only the root may write, and that its caller has judged under the write lock.
    Order(Leaf),
    AddKey {
        name: String,
        key: PublicKey,
        roles: Vec<Role>,
    },
    RevokeKey {
        name: String,
        since: Option<u64>,
    },
    /// Records an erasure. The content that it names is out of the file when the commit returns.
    Erase(EraseLeaf),
}

pub(in crate::archive) enum RomContent {
    /// The bytes, and how they are to be stored.
    Bytes(Vec<u8>, Packing),
    /// Chunks that are in the log already, and their states.
    Uploaded(Box<(Upload, Hashed)>),
    /// Nothing was kept, because the archive was seen to have the bytes whole, or to refuse the name.
    OnlyHashed,
    /// The bytes were erased in the archive that the ROM comes from, by this erasure.
    Erased(Box<EraseLeaf>),
}

/// One caller's changes.
pub(super) struct Job {
    pub(super) changes: Vec<Change>,
    pub(super) on_refusal: OnRefusal,
    pub(super) subject: Option<Arc<str>>,
    /// Given to every ROM, stream and new run among the changes.
    pub(super) labels: Arc<[Label]>,
}

/// What becomes of a job's other changes when one is refused.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum OnRefusal {
    WriteNothing,
    WriteTheRest,
}

/// What became of a change that was not refused.
#[derive(Default)]
pub(crate) struct Outcome {
    pub(super) leaf: Option<Leaf>,
    /// The new leaf's index and hash, unless the archive already had the change.
    pub(super) appended: Option<(u64, Digest)>,
    /// Whether the change's bytes took the place of a damaged copy of them.
    pub(super) has_mended: bool,
    /// The receipt, if the change was an append.
    pub(super) events: Option<Appended>,
}

impl Outcome {
    /// Whether the ledger has grown by the change's own leaf.
    pub(super) fn has_leaf(&self) -> bool {
        self.appended.is_some()
    }
}

/// The answer to a job that was committed.
pub(super) struct Receipt {
    /// For each change, its outcome or its refusal.
    pub(super) outcomes: Vec<Result<Outcome>>,
    pub(super) commit: Committed,
}

/// What became of a job in a commit that is not signed yet.
enum Applied {
    Written(Vec<Result<Outcome>>),
    Refused(Error),
}

/// *Conflict* if the archive mirrors another.
pub(super) fn refuse_follower(view: &View) -> Result<()> {
    if !view.is_follower()? {
        return Ok(());
    }
    Err(Error::conflict("this archive follows another and takes no writes of its own").with_cause(ErrorCause::Follower))
}

/// Commits the jobs that arrive until none is left waiting. Each job gets its receipt or its refusal.
///
/// An error means that the whole commit failed.
pub(super) fn commit(
    archive: &Archive,
    writer: &Writer<'_>,
    jobs: impl Iterator<Item = Job>,
) -> Result<Vec<Result<Receipt>>> {
    let (receipts, new_head) = writer.append(|appender| {
        let view = appender.view();
        refuse_follower(view)?;
        let head = archive.head(view)?;
        // The head may come from this handle's memory. If the stored tree has been altered since, a commit on top of
        // the remembered one would write over the alteration and hide it.
        if *appender.frontier() != head.frontier || view.ledger_size()? != head.size() {
            return Err(tampered("the tree is not the one under the newest signature"));
        }
        let key = archive.public_key();
        let name = head.keyring.name_of(&key).unwrap_or_default().to_owned();
        let mut draft =
            Draft { head: &head, keyring: head.keyring.clone(), keys_at: head.keys_at, appender, unshown: None };
        let answers = jobs.map(|job| draft.apply(job, &key)).collect::<Result<Vec<_>>>()?;
        let committed = Committed { time: Timestamp::now(), key, name };
        let receipt = |answer| match answer {
            Applied::Written(outcomes) => Ok(Receipt { outcomes, commit: committed.clone() }),
            Applied::Refused(refusal) => Err(refusal),
        };
        let receipts = answers.into_iter().map(receipt).collect();
        let Draft { appender, keyring, keys_at, .. } = draft;
        if appender.size() == head.size() {
            return Ok(Ending::Abort((receipts, None)));
        }
        let leaf = CommitLeaf { first: head.size(), time: committed.time, key, keys_at };
        let signed = seal(appender, leaf, archive.verifier_key().origin(), archive.commit_signer())?;
        Ok(Ending::Commit((receipts, Some((head.clone(), appender.frontier().clone(), signed, keyring)))))
    })?;
    // The handle learns of the new head only once the commit is durable.
    if let Some((head, frontier, signed, keyring)) = new_head {
        archive.remember(Arc::new(head.extended(frontier, &signed, keyring)));
    }
    Ok(receipts)
}

/// What signs a handle's commits.
pub(super) struct CommitSigner {
    pub(super) signer: Arc<dyn Signer>,
    /// Whether it is romdb's own [`Key`]. Only a host's signer has each of its signatures checked before it is stored.
    is_built_in: bool,
}

impl CommitSigner {
    pub(super) fn new<S: Signer>(signer: S) -> Self {
        Self { signer: Arc::new(signer), is_built_in: TypeId::of::<S>() == TypeId::of::<Key>() }
    }
}

/// Ends a commit with its leaf and the signature over the tree.
pub(super) fn seal(
    appender: &mut Appender<'_>,
    leaf: CommitLeaf,
    origin: &str,
    signer: &CommitSigner,
) -> Result<SignedCommit> {
    debug_assert!(leaf.first < appender.size(), "a commit has at least one leaf of its own");
    let (index, whole) = (appender.size(), Leaf::Commit(leaf.clone()));
    appender.append(&whole.encode()?, &whole, NewContent::Nothing)?;
    let root = appender.root()?;
    let text = tlog::signed_text(origin, index + 1, &root);
    // The signer is the host's code, so its panic is no bug of romdb's.
    let signature = catch_unwind(AssertUnwindSafe(|| signer.signer.sign(text.as_bytes()))).unwrap_or_else(|panic| {
        Err(Error::new(ErrorKind::Io, format!("the signer panicked: {}", panic_message(&*panic))))
    })?;
    // A bad signature at the head would stop every later read and write.
    if !signer.is_built_in && !leaf.key.verifies(text.as_bytes(), &signature) {
        return Err(Error::untrusted("the signer gave a signature that does not verify under its public key"));
    }
    appender.seal(&signature)?;
    Ok(SignedCommit { index, leaf, root, signature })
}

/// A commit that is not signed yet.
struct Draft<'a, 'w> {
    head: &'a Head,
    keyring: Arc<Keyring>,
    keys_at: Option<u64>,
    appender: &'a mut Appender<'w>,
    /// What the jobs since the last flush have added, if they were all plain appends.
    unshown: Option<Written>,
}

impl Draft<'_, '_> {
    /// Judges a job and writes what is allowed. An error ends the whole commit.
    fn apply(&mut self, job: Job, key: &PublicKey) -> Result<Applied> {
        // The rules read the tables, which must show the earlier jobs of this commit. But a plain append needs only
        // to know where its stream ends, so a row of those passes that on in memory.
        let is_plain_append = matches!(job.changes[..], [Change::Append(NewAppend { at: None, .. })]);
        let unshown = self.unshown.take().filter(|_| is_plain_append);
        if unshown.is_none() {
            self.appender.flush()?;
        }
        let ledger = Ledger::new(self.appender.view(), self.head);
        let mut rules = Rules::new(ledger, &self.keyring, key, self.appender.size(), &job);
        rules.written = unshown.unwrap_or_default();
        let mut steps = Vec::with_capacity(job.changes.len());
        for change in job.changes {
            match rules.judge_with_labels(change, &job.labels) {
                Err(refusal) if job.on_refusal == OnRefusal::WriteNothing => return Ok(Applied::Refused(refusal)),
                step => steps.push(step),
            }
        }
        self.unshown = is_plain_append.then_some(rules.written);
        let mut outcomes = Vec::with_capacity(steps.len());
        for step in steps {
            outcomes.push(match step {
                Ok(step) => Ok(self.write(step)?),
                Err(refusal) => Err(refusal),
            });
        }
        Ok(Applied::Written(outcomes))
    }

    fn write(&mut self, step: Step) -> Result<Outcome> {
        match step {
            Step::Nothing(leaf) => Ok(Outcome { leaf, ..Outcome::default() }),
            Step::Receipt(appended) => Ok(Outcome { events: Some(appended), ..Outcome::default() }),
            Step::Then(first, rest) => {
                let outcome = self.write(*first)?;
                rest.into_iter().try_for_each(|step| self.write(step).map(drop)).map(|()| outcome)
            }
            Step::Store(leaf, bytes, packing) => self.append(leaf, packing.content(&bytes)),
            Step::Take(leaf, uploaded) => self.append(leaf, NewContent::Uploaded(&uploaded.0, &uploaded.1.states)),
            Step::Share(leaf) => self.append(leaf, NewContent::AsBefore),
            Step::Mend(extent, bytes, packing, then) => {
                let read = |range: Range<u64>| Ok(bytes[range.start as usize..range.end as usize].into());
                let states = packing.hashed().map_or(&[][..], |hashed| &hashed.states);
                self.appender.mend(extent, &RightBytes { read: &read, states })?;
                tracing::warn!(digest = %Digest::of(&bytes), "mended damaged content with the bytes that were saved");
                Ok(Outcome { has_mended: true, ..self.write(*then)? })
            }
            Step::Bare(leaf, erasure) => {
                let outcome = self.append(leaf, NewContent::Nothing)?;
                if let Some(erasure) = erasure {
                    self.append(Leaf::Erase(erasure), NewContent::Nothing)?;
                }
                Ok(outcome)
            }
        }
    }

    fn append(&mut self, leaf: Leaf, content: NewContent<'_>) -> Result<Outcome> {
        let index = self.appender.size();
        let hash = self.appender.append(&leaf.encode()?, &leaf, content)?;
        if let Leaf::Keys(keys) = &leaf {
            (self.keyring, self.keys_at) = (Arc::new(self.keyring.with_keys(keys.clone())), Some(index));
        }
        Ok(Outcome { leaf: Some(leaf), appended: Some((index, hash)), ..Outcome::default() })
    }
}
