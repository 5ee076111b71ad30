//! The handle that writes, and the queue through which its threads share commits.

use std::collections::{HashMap, HashSet, VecDeque};
use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::{Arc, Condvar, PoisonError};

use super::commit::{self, Change, CommitSigner, Job, OnRefusal, Outcome, Receipt};
use super::store::{self, Compression};
use super::{OpenOptions, Reader};
use crate::base::error::{Error, Result, panic_message};
use crate::base::key::{PublicKey, Signer};
use crate::base::label::Label;
use crate::base::stream_id::AnyId;
use crate::base::sync::Mutex;
use crate::format::leaf::{Committed, EraseLeaf};
use crate::format::trust::{self, Authority};

/// A handle that writes to an archive, and signs each commit.
///
/// It is also a [`Reader`]: every reading method is at hand through `Deref`. Clones share one open file, and threads
/// that write at the same time share one commit. Other processes may have the file open too.
///
/// ```
/// # let folder = tempfile::tempdir().unwrap();
/// # let path = folder.path().join("agent.romdb");
/// use romdb::{Archive, ErrorKind, Key};
///
/// let archive = Archive::create(&path, Key::generate()?)?;
/// let id = "material://docs/policy".parse()?;
/// assert!(archive.save_material(&id, "first")?.created());
/// assert!(!archive.save_material(&id, "first")?.created());
/// assert_eq!(archive.save_material(&id, "second").unwrap_err().kind(), ErrorKind::Conflict);
/// # Ok::<(), romdb::Error>(())
/// ```
#[derive(Clone)]
pub struct Archive {
    reader: Reader,
    writer: Arc<Writer>,
    subject: Option<Arc<str>>,
    labels: Arc<[Label]>,
    /// What the host has chosen, if anything.
    compression: Option<Compression>,
}

struct Writer {
    signer: CommitSigner,
    public_key: PublicKey,
    queue: Mutex<Queue>,
    /// Wakes all waiting threads at once, so they are in time for the next commit.
    finished: Condvar,
}

/// The first thread to arrive leads: it commits every waiting job, and leaves each receipt under its ticket.
#[derive(Default)]
struct Queue {
    next_ticket: u64,
    waiting: VecDeque<(u64, Job)>,
    receipts: HashMap<u64, Result<Receipt>>,
    /// The tickets in the leader's commit whose threads have given up waiting.
    abandoned: HashSet<u64>,
    has_leader: bool,
}

impl Queue {
    /// Gives up waiting for `ticket`. The error says whether its job may still take effect.
    fn abandon(&mut self, ticket: u64) -> Error {
        let outcome = match self.waiting.iter().position(|(waiting, _)| *waiting == ticket) {
            Some(place) => {
                self.waiting.remove(place);
                "nothing was written"
            }
            None => {
                self.abandoned.insert(ticket);
                "this write is part of it, and may still take effect"
            }
        };
        Error::busy(format!("another thread's commit has not ended in time; {outcome}"))
            .with_help("try again; if this lasts, look at the disk and at the signer")
    }

    fn deliver(&mut self, receipts: Vec<(u64, Result<Receipt>)>) {
        self.receipts.extend(receipts.into_iter().filter(|(ticket, _)| !self.abandoned.remove(ticket)));
    }
}

impl Archive {
    /// Creates an archive with a random origin, whose root key is `signer`'s. [`OpenOptions`] has the other ways.
    ///
    /// # Errors
    /// *Conflict* if the file exists.
    pub fn create(path: impl AsRef<Path>, signer: impl Signer) -> Result<Self> {
        OpenOptions::new().create(path, signer)
    }

    /// Opens an archive whose root key is `signer`'s. With any other key, use [`OpenOptions::trust`].
    ///
    /// ```
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let path = folder.path().join("agent.romdb");
    /// use romdb::{Archive, ErrorKind, Key};
    ///
    /// let key = Key::generate()?;
    /// drop(Archive::create(&path, key.clone())?);
    /// assert_eq!(Archive::open(&path, Key::generate()?).unwrap_err().kind(), ErrorKind::Untrusted);
    /// assert!(Archive::open(&path, key)?.is_pinned());
    /// # Ok::<(), romdb::Error>(())
    /// ```
    ///
    /// # Errors
    /// *Not found* without the file, *invalid* if it is not an archive, and *untrusted* if it has another root.
    pub fn open(path: impl AsRef<Path>, signer: impl Signer) -> Result<Self> {
        OpenOptions::new().open(path, signer)
    }

    pub(super) fn new(reader: Reader, signer: CommitSigner) -> Self {
        let (public_key, queue, finished) = (signer.signer.public_key(), Mutex::default(), Condvar::new());
        Self {
            reader,
            writer: Arc::new(Writer { signer, public_key, queue, finished }),
            subject: None,
            labels: Arc::default(),
            compression: None,
        }
    }

    /// The reading half, to hand to code that must not write.
    pub fn reader(&self) -> &Reader {
        &self.reader
    }

    /// The key that this handle signs with.
    pub fn public_key(&self) -> PublicKey {
        self.writer.public_key
    }

    /// A handle whose writes are recorded as done for `subject`, such as a service's signed-in user. The handle's key
    /// signs that claim, and romdb does not check it.
    ///
    /// A subject is up to 240 bytes with no control character and no space at an end; with any other, writes fail.
    ///
    /// ```
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let archive = romdb::Archive::create(folder.path().join("agent.romdb"), romdb::Key::generate()?)?;
    /// # let id: romdb::RomId = "material://docs/policy".parse()?;
    /// archive.acting_as("alice").save_material(&id, "No refunds.")?;
    /// let info = archive.info(&id)?;
    /// assert_eq!((info.saved_by(), info.signed_by()), ("alice", "root"));
    /// # Ok::<(), romdb::Error>(())
    /// ```
    #[must_use]
    pub fn acting_as(&self, subject: &str) -> Self {
        Self { subject: Some(subject.into()), ..self.clone() }
    }

    /// A handle that writes under its key's name alone.
    pub(crate) fn without_subject(&self) -> Self {
        Self { subject: None, ..self.clone() }
    }

    /// A handle that gives `labels`, and those of this handle, to every ROM that it saves, every stream that it appends
    /// to and every run that it starts. The labels are in the same commit, so nothing is ever there without them.
    ///
    /// ```
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let archive = romdb::Archive::create(folder.path().join("agent.romdb"), romdb::Key::generate()?)?;
    /// let customer: romdb::Label = "customer=4711".parse()?;
    /// let for_customer = archive.labelling([customer.clone()]);
    /// for_customer.save_material(&"material://support/letter".parse()?, "Dear Sir or Madam…")?;
    /// for_customer.append(&"stream://support/ticket-17".parse()?, "opened")?;
    /// assert_eq!(archive.labelled(&customer)?.len(), 2);
    /// # Ok::<(), romdb::Error>(())
    /// ```
    #[must_use]
    pub fn labelling(&self, labels: impl IntoIterator<Item = Label>) -> Self {
        Self { labels: self.labels.iter().cloned().chain(labels).collect(), ..self.clone() }
    }

    /// Gives the labels of this handle to something that exists.
    pub(crate) fn give_own_labels(&self, id: &AnyId) -> Result<()> {
        if self.labels.is_empty() {
            return Ok(());
        }
        self.commit_all(self.labels.iter().map(|label| Change::Label(id.clone(), label.clone())).collect())
    }

    /// A handle that compresses the ROMs and events that it writes, or that never does.
    ///
    /// Without this choice, streams, folders and imported conversations are compressed, and nothing else is. Bytes that do not
    /// shrink are stored as they are. Compression changes no digest and no proof, and every reader undoes it.
    ///
    /// ```
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let archive = romdb::Archive::create(folder.path().join("agent.romdb"), romdb::Key::generate()?)?;
    /// archive.compressing(true).save_material(&"material://logs/today".parse()?, "GET / 200\n".repeat(1000))?;
    /// let materials = archive.stats()?.materials;
    /// assert!(materials.stored_bytes < materials.plain_bytes / 10);
    /// # Ok::<(), romdb::Error>(())
    /// ```
    #[must_use]
    pub fn compressing(&self, compress: bool) -> Self {
        Self { compression: Some(if compress { Compression::On } else { Compression::Off }), ..self.clone() }
    }

    /// A handle that compresses unless the host has chosen otherwise.
    pub(crate) fn compressing_by_default(&self) -> Self {
        Self { compression: self.compression.or(Some(Compression::On)), ..self.clone() }
    }

    /// How the handle stores ROMs.
    pub(super) fn compression(&self) -> Compression {
        self.compression_or(Compression::Off)
    }

    pub(super) fn compression_or(&self, default: Compression) -> Compression {
        self.compression.unwrap_or(default)
    }

    pub(crate) fn subject(&self) -> Option<&str> {
        self.subject.as_deref()
    }

    pub(crate) fn signer(&self) -> &dyn Signer {
        &*self.writer.signer.signer
    }

    pub(super) fn commit_signer(&self) -> &CommitSigner {
        &self.writer.signer
    }

    /// Refuses now what a commit would refuse later: a follower, or a key that does not meet `need`.
    pub(crate) fn require_role(&self, need: impl Into<Authority>) -> Result<()> {
        self.with_ledger(|ledger| {
            commit::refuse_follower(ledger.view)?;
            ledger.head.keyring.require(&self.public_key(), need, ledger.head.size()).map(drop)
        })
    }

    pub(crate) fn commit_one(&self, change: Change) -> Result<(Outcome, Committed)> {
        let Receipt { mut outcomes, commit } = self.commit_job(vec![change], OnRefusal::WriteNothing)?;
        Ok((outcomes.pop().ok_or_else(|| Error::internal("a change was committed without an outcome"))??, commit))
    }

    /// Makes all of `changes` durable, or none.
    pub(crate) fn commit_all(&self, changes: Vec<Change>) -> Result<()> {
        self.commit_job(changes, OnRefusal::WriteNothing).map(drop)
    }

    /// Commits the `erase` leaves that `decide` gives, and removes their content from the file.
    ///
    /// `decide` runs under the write lock, so what it reads of the archive is still true at the commit.
    pub(crate) fn commit_erasures<T>(&self, decide: impl FnOnce() -> Result<(Vec<EraseLeaf>, T)>) -> Result<T> {
        self.commit_alone(|| {
            let (leaves, value) = decide()?;
            // An erasure that could not find its content after the commit would hold up every later write.
            self.with_ledger(|ledger| {
                leaves.iter().try_for_each(|leaf| ledger.stored_extents(&leaf.target).map(drop))
            })?;
            Ok((leaves.into_iter().map(Change::Erase).collect(), value))
        })
    }

    /// Commits the changes that `decide` gives, with no other thread's. `decide` runs under the write lock.
    pub(super) fn commit_alone<T>(&self, decide: impl FnOnce() -> Result<(Vec<Change>, T)>) -> Result<T> {
        self.check_subject()?;
        self.with_writer(|writer| {
            let (changes, value) = decide()?;
            let job = self.job(changes, OnRefusal::WriteNothing);
            commit::commit(self, writer, [job].into_iter())?.into_iter().try_for_each(|receipt| receipt.map(drop))?;
            Ok(value)
        })
    }

    fn job(&self, changes: Vec<Change>, on_refusal: OnRefusal) -> Job {
        Job { changes, on_refusal, subject: self.subject.clone(), labels: self.labels.clone() }
    }

    pub(super) fn check_subject(&self) -> Result<()> {
        self.subject().map_or(Ok(()), |subject| trust::check_name("the subject", subject))
    }

    /// Makes `changes` durable, perhaps in one commit with other threads' changes.
    pub(super) fn commit_job(&self, changes: Vec<Change>, on_refusal: OnRefusal) -> Result<Receipt> {
        self.check_subject()?;
        // A key that can write nothing must not upgrade the file either.
        if self.store().is_format1()? {
            self.require_role(Authority::AnyKey)?;
        }
        let mut queue = self.writer.queue.lock();
        let ticket = queue.next_ticket;
        queue.next_ticket += 1;
        queue.waiting.push_back((ticket, self.job(changes, on_refusal)));
        loop {
            if let Some(receipt) = queue.receipts.remove(&ticket) {
                return receipt;
            }
            if queue.has_leader {
                let woken = self.writer.finished.wait_timeout(queue, self.store().settings().timeout);
                let (relocked, wait) = woken.unwrap_or_else(PoisonError::into_inner);
                queue = relocked;
                if wait.timed_out() && queue.has_leader && !queue.receipts.contains_key(&ticket) {
                    return Err(queue.abandon(ticket));
                }
                continue;
            }
            queue.has_leader = true;
            drop(queue);
            let receipts = self.lead();
            // The signer may have forked.
            self.require_own()?;
            queue = self.writer.queue.lock();
            let is_alone = receipts.len() == 1 && receipts[0].0 == ticket && queue.waiting.is_empty();
            queue.deliver(receipts);
            queue.has_leader = false;
            let own = queue.receipts.remove(&ticket);
            // The threads that are woken need the queue at once, so it is released first.
            drop(queue);
            if !is_alone {
                self.writer.finished.notify_all();
            }
            match own {
                Some(receipt) => return receipt,
                None => queue = self.writer.queue.lock(),
            }
        }
    }

    /// Commits the waiting jobs, and gives the answer for each ticket.
    fn lead(&self) -> Vec<(u64, Result<Receipt>)> {
        let mut tickets = Vec::new();
        // A thread waits for its job, so a commit takes at most one from each.
        let jobs = std::iter::from_fn(|| {
            let (ticket, job) = self.writer.queue.lock().waiting.pop_front()?;
            tickets.push(ticket);
            Some(job)
        });
        let commit =
            |writer: &store::Writer<'_>| writer.require_room().and_then(|()| commit::commit(self, writer, jobs));
        // The waiting threads must be answered even after a panic.
        let committed = catch_unwind(AssertUnwindSafe(|| self.with_writer(commit))).unwrap_or_else(|panic| {
            Err(Error::internal(format_args!("a commit panicked: {}", panic_message(&*panic))))
        });
        // A commit that failed before it took any job, such as on a held lock, fails every job that waited for it.
        if tickets.is_empty() {
            tickets.extend(self.writer.queue.lock().waiting.drain(..).map(|(ticket, _)| ticket));
        }
        let tickets = tickets.into_iter();
        match committed {
            Ok(receipts) => {
                debug_assert_eq!(tickets.len(), receipts.len(), "each job has one answer");
                tickets.zip(receipts).collect()
            }
            Err(error) => tickets.map(|ticket| (ticket, Err(error.clone()))).collect(),
        }
    }
}

impl std::ops::Deref for Archive {
    type Target = Reader;

    fn deref(&self) -> &Reader {
        &self.reader
    }
}

impl fmt::Debug for Archive {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Archive").field("path", &self.path()).field("key", &self.public_key()).finish_non_exhaustive()
    }
}
