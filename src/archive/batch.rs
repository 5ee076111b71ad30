//! Saving many ROMs and events under one signature.

use std::collections::HashMap;
use std::fmt;

use super::commit::{Change, OnRefusal, Outcome, RomContent};
use super::store::{Compression, Packing};
use super::streams::{NewAppend, NewOriginal};
use super::{Appended, Archive, Saved};
use crate::base::digest::{Digest, hash_all};
use crate::base::error::{Error, Result};
use crate::base::id::{RomId, RomKind, RunId};
use crate::base::stream_id::StreamId;
use crate::base::{limits, threads};
use crate::format::chunks::Hashed;
use crate::format::leaf::{EraseLeaf, Provenance, RomLeaf};

/// A ROM that has passed the checks of its kind.
pub(crate) struct NewRom {
    pub(crate) id: RomId,
    pub(crate) bytes: Vec<u8>,
    /// The digest of `bytes`, if it is known already.
    pub(crate) digest: Option<Digest>,
    pub(crate) rom_hash: Option<Digest>,
    pub(crate) turns: Option<Vec<u64>>,
    pub(crate) from: Option<Provenance>,
    pub(crate) run: Option<RunId>,
    /// For an imported history: its source.
    pub(crate) original: Option<Box<NewOriginal>>,
}

impl NewRom {
    pub(crate) fn new(id: RomId, bytes: Vec<u8>) -> Self {
        Self { id, bytes, digest: None, rom_hash: None, turns: None, from: None, run: None, original: None }
    }
}

/// ROMs and events that are saved together or not at all, from [`Archive::batch`].
///
/// A batch holds its content in memory and takes no lock until it is committed. Dropping it saves nothing.
///
/// ```
/// # let folder = tempfile::tempdir().unwrap();
/// # let archive = romdb::Archive::create(folder.path().join("agent.romdb"), romdb::Key::generate()?)?;
/// let mut batch = archive.batch();
/// for page in 1..=100 {
///     batch.add_material(&format!("material://manual/page-{page}").parse()?, format!("Page {page}"))?;
/// }
/// assert_eq!(batch.commit()?.len(), 100);
/// # Ok::<(), romdb::Error>(())
/// ```
#[must_use = "a batch saves nothing until it is committed"]
pub struct Batch {
    archive: Archive,
    roms: Vec<Member>,
    appends: Vec<NewAppend>,
    /// Where each plan is in `roms`, since later plans may call it.
    plans: HashMap<RomId, usize>,
    bytes: usize,
}

/// The receipts for a [`Batch`], each list in the order in which its members were added.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
#[non_exhaustive]
pub struct BatchReceipt {
    /// One for each ROM.
    pub saved: Vec<Saved>,
    /// One for each append.
    pub appended: Vec<Appended>,
}

enum Member {
    Whole(NewRom),
    /// A ROM that another archive has erased, and its erasure there.
    Erased(RomLeaf, Box<EraseLeaf>),
}

impl Archive {
    /// Starts an empty batch.
    pub fn batch(&self) -> Batch {
        Batch { archive: self.clone(), roms: Vec::new(), appends: Vec::new(), plans: HashMap::new(), bytes: 0 }
    }

    /// Saves any bytes, untouched, under a `material://` id. [`save_from`](Self::save_from) takes more than fits in memory.
    ///
    /// ```
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let archive = romdb::Archive::create(folder.path().join("agent.romdb"), romdb::Key::generate()?)?;
    /// let saved = archive.save_material(&"material://docs/policy".parse()?, "No refunds.")?;
    /// assert_eq!((saved.digest(), saved.created()), (romdb::Digest::of("No refunds."), true));
    /// # Ok::<(), romdb::Error>(())
    /// ```
    ///
    /// # Errors
    /// *Conflict* if the name holds other bytes, *erased* if these were erased, and *limit* past 256 MiB.
    pub fn save_material(&self, id: &RomId, bytes: impl Into<Vec<u8>>) -> Result<Saved> {
        self.save_one(|batch| batch.add_material(id, bytes))
    }

    /// Commits a batch to which `add` adds one ROM.
    pub(crate) fn save_one(&self, add: impl FnOnce(&mut Batch) -> Result<()>) -> Result<Saved> {
        let mut batch = self.batch();
        add(&mut batch)?;
        batch.commit()?.pop().ok_or_else(|| Error::invalid("there is nothing to save"))
    }
}

impl Batch {
    /// Adds any bytes, untouched, under a `material://` id.
    ///
    /// # Errors
    /// *Invalid* for another kind of id, and *limit* past 256 MiB.
    pub fn add_material(&mut self, id: &RomId, bytes: impl Into<Vec<u8>>) -> Result<()> {
        id.require_kind(RomKind::Material)?;
        self.stage(NewRom::new(id.clone(), bytes.into()))
    }

    /// Adds an event for a stream, as [`Archive::append`] takes it.
    ///
    /// ```
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let archive = romdb::Archive::create(folder.path().join("agent.romdb"), romdb::Key::generate()?)?;
    /// let mut batch = archive.batch();
    /// batch.add_material(&"material://support/receipt-17".parse()?, "12.50 EUR")?;
    /// batch.append(&"stream://support/ticket-17".parse()?, "received material://support/receipt-17")?;
    /// assert_eq!(batch.commit_with_events()?.appended[0].next, 1);
    /// # Ok::<(), romdb::Error>(())
    /// ```
    ///
    /// # Errors
    /// *Limit* past 64 MiB.
    pub fn append(&mut self, stream: &StreamId, event: impl Into<Vec<u8>>) -> Result<()> {
        self.append_all(stream, [event])
    }

    /// Adds several events for a stream, as [`Archive::append_all`] takes them.
    ///
    /// # Errors
    /// *Limit* if an event has more than 64 MiB. None of the events is added then.
    pub fn append_all(
        &mut self,
        stream: &StreamId,
        events: impl IntoIterator<Item = impl Into<Vec<u8>>>,
    ) -> Result<()> {
        NewAppend::new(stream, None, events).map(|append| self.stage_append(append))
    }

    /// Adds events that must be numbered from `first`, as [`Archive::append_at`] takes them.
    ///
    /// # Errors
    /// As [`append_all`](Self::append_all).
    pub fn append_at(
        &mut self,
        stream: &StreamId,
        first: u64,
        events: impl IntoIterator<Item = impl Into<Vec<u8>>>,
    ) -> Result<()> {
        NewAppend::new(stream, Some(first), events).map(|append| self.stage_append(append))
    }

    /// How many ROMs and appends it holds.
    pub fn len(&self) -> usize {
        self.roms.len() + self.appends.len()
    }

    /// Whether it holds nothing.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Saves everything durably, or nothing. Gives the ROMs' receipts, in the order in which the ROMs were added.
    ///
    /// ```
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let archive = romdb::Archive::create(folder.path().join("agent.romdb"), romdb::Key::generate()?)?;
    /// # let id: romdb::RomId = "material://docs/policy".parse()?;
    /// archive.save_material(&id, "No refunds.")?;
    /// let terms = "material://docs/terms".parse()?;
    /// let mut batch = archive.batch();
    /// batch.add_material(&terms, "Pay in 30 days.")?;
    /// batch.add_material(&id, "Refunds are free.")?; // the name is taken
    /// assert_eq!(batch.commit().unwrap_err().kind(), romdb::ErrorKind::Conflict);
    /// assert_eq!(archive.info(&terms).unwrap_err().kind(), romdb::ErrorKind::NotFound);
    /// # Ok::<(), romdb::Error>(())
    /// ```
    ///
    /// # Errors
    /// The first refusal: *conflict*, *erased*, or *untrusted* if the key may not write. After *I/O* or *busy* the
    /// batch may be there or not, but never in part. Saving it again is safe if its events have numbers.
    pub fn commit(self) -> Result<Vec<Saved>> {
        Ok(self.commit_with_events()?.saved)
    }

    /// As [`commit`](Self::commit), and gives the receipts of the appends too.
    ///
    /// # Errors
    /// As `commit`.
    pub fn commit_with_events(self) -> Result<BatchReceipt> {
        let roms = self.roms.len();
        let mut outcomes = self.submit(OnRefusal::WriteNothing)?.into_iter();
        let saved = outcomes.by_ref().take(roms).map(|outcome| Saved::of(outcome?)).collect::<Result<_>>()?;
        let appended =
            outcomes.map(|outcome| outcome?.events.ok_or_else(|| Error::internal("an append has no receipt")));
        Ok(BatchReceipt { saved, appended: appended.collect::<Result<_>>()? })
    }

    /// Saves what can be saved in one transaction, and answers for each ROM. The batch must have only ROMs.
    pub(crate) fn commit_each(self) -> Result<Vec<Result<Saved>>> {
        Ok(self.submit(OnRefusal::WriteTheRest)?.into_iter().map(|outcome| Saved::of(outcome?)).collect())
    }

    pub(crate) fn stage_append(&mut self, append: NewAppend) {
        self.bytes += append.size();
        self.appends.push(append);
    }

    pub(crate) fn archive(&self) -> &Archive {
        &self.archive
    }

    pub(crate) fn stage(&mut self, rom: NewRom) -> Result<()> {
        limits::check(&rom.id, rom.bytes.len(), rom.id.kind().max_bytes())?;
        if rom.id.kind() == RomKind::Plan {
            self.plans.entry(rom.id.clone()).or_insert(self.roms.len());
        }
        self.bytes += rom.bytes.len() + rom.original.as_ref().map_or(0, |original| original.append.size());
        self.roms.push(Member::Whole(rom));
        Ok(())
    }

    /// Adds a ROM's name and digest without its bytes, and the erasure that accounts for that. It takes the root key.
    pub(crate) fn stage_erased(&mut self, leaf: RomLeaf, erasure: Box<EraseLeaf>) {
        self.roms.push(Member::Erased(leaf, erasure));
    }

    /// The bytes of a plan that is in this batch.
    pub(crate) fn staged(&self, id: &RomId) -> Option<&[u8]> {
        match self.roms.get(*self.plans.get(id)?)? {
            Member::Whole(rom) => Some(&rom.bytes),
            Member::Erased(..) => None,
        }
    }

    /// Gives the outcome of each ROM, and then of each append.
    fn submit(mut self, on_refusal: OnRefusal) -> Result<Vec<Result<Outcome>>> {
        // Asking for the number of cores reads files, which a single small save should not pay for.
        let threads =
            if self.bytes > 1 << 20 { std::thread::available_parallelism().map_or(1, usize::from) } else { 1 };
        let originals = self.roms.iter_mut().filter_map(|rom| match rom {
            Member::Whole(rom) => Some(&mut rom.original.as_mut()?.append),
            Member::Erased(..) => None,
        });
        NewAppend::pack_all(&self.archive, &mut Vec::from_iter(originals.chain(&mut self.appends)), threads)?;
        let packings = self.packings(threads);
        let unhashed = self.roms.iter().zip(&packings).map(|(rom, packing)| match rom {
            Member::Whole(NewRom { digest: None, bytes, .. }) if packing.hashed().is_none() => &bytes[..],
            _ => &[],
        });
        let digests = hash_all(&unhashed.collect::<Vec<_>>(), threads);
        let changes = self.roms.into_iter().zip(packings).zip(digests).map(|((rom, packing), computed)| {
            let by = self.archive.subject().map(str::to_owned);
            match rom {
                Member::Whole(NewRom { id, bytes, digest, rom_hash, turns, from, run, original }) => {
                    let digest = packing.hashed().map(|hashed| hashed.digest).or(digest).unwrap_or(computed);
                    let (size, states) = (bytes.len() as u64, packing.hashed().map(Hashed::hash_of_states));
                    let leaf = RomLeaf { id, digest, size, states, rom_hash, turns, run, endorses: None, from, by };
                    let content = RomContent::Bytes(bytes, packing);
                    match original {
                        Some(original) => Change::Imported(leaf, content, original),
                        None => Change::Rom(leaf, content),
                    }
                }
                Member::Erased(leaf, mut erasure) => {
                    erasure.by.clone_from(&by);
                    Change::Rom(RomLeaf { endorses: None, by, ..leaf }, RomContent::Erased(erasure))
                }
            }
        });
        let changes = changes.chain(self.appends.into_iter().map(Change::Append)).collect();
        Ok(self.archive.commit_job(changes, on_refusal)?.outcomes)
    }

    /// How each member is to be stored. Compressing, and hashing large ROMs, is shared among `threads`.
    fn packings(&self, threads: usize) -> Vec<Packing> {
        let compression = self.archive.compression();
        let plain = Vec::from_iter(self.roms.iter().map(|rom| match rom {
            Member::Whole(rom) => &rom.bytes[..],
            Member::Erased(..) => &[],
        }));
        let is_work = compression == Compression::On || plain.iter().any(|bytes| bytes.len() > limits::CHUNKED_BYTES);
        let pack = |bytes: &&[u8]| Packing::of(bytes, compression);
        threads::map(&plain, if is_work { threads } else { 1 }, pack)
    }
}

impl fmt::Debug for Batch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Batch").field("members", &self.len()).field("bytes", &self.bytes).finish_non_exhaustive()
    }
}
