//! Saving many ROMs under one signature.

use std::collections::HashMap;
use std::fmt;

use super::commit::{Change, OnRefusal, RomContent};
use super::store::{Compression, Packing};
use super::{Archive, Saved};
use crate::base::digest::{Digest, hash_all};
use crate::base::error::{Error, Result};
use crate::base::id::{RomId, RomKind, RunId};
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
}

impl NewRom {
    pub(crate) fn new(id: RomId, bytes: Vec<u8>) -> Self {
        Self { id, bytes, digest: None, rom_hash: None, turns: None, from: None, run: None }
    }
}

/// ROMs that are saved together or not at all, from [`Archive::batch`].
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
    /// Where each plan is in `roms`, since later plans may call it.
    plans: HashMap<RomId, usize>,
    bytes: usize,
}

enum Member {
    Whole(NewRom),
    /// A ROM that another archive has erased, and its erasure there.
    Erased(RomLeaf, Box<EraseLeaf>),
}

impl Archive {
    /// Starts an empty batch.
    pub fn batch(&self) -> Batch {
        Batch { archive: self.clone(), roms: Vec::new(), plans: HashMap::new(), bytes: 0 }
    }

    /// Saves any bytes, untouched, under a `material://` id. [`save_from`](Self::save_from) takes more than fits in memory.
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

    /// How many ROMs it holds.
    pub fn len(&self) -> usize {
        self.roms.len()
    }

    /// Whether it holds no ROM.
    pub fn is_empty(&self) -> bool {
        self.roms.is_empty()
    }

    /// Saves every ROM durably, or none. The receipts are in the order in which the ROMs were added.
    ///
    /// # Errors
    /// The first refusal: *conflict*, *erased*, or *untrusted* if the key may not write. After *I/O* or *busy* the
    /// batch may be there or not, but never in part; saving it again is safe.
    pub fn commit(self) -> Result<Vec<Saved>> {
        self.submit(OnRefusal::WriteNothing)?.into_iter().collect()
    }

    /// Saves what can be saved in one transaction, and answers for each ROM.
    pub(crate) fn commit_each(self) -> Result<Vec<Result<Saved>>> {
        self.submit(OnRefusal::WriteTheRest)
    }

    pub(crate) fn archive(&self) -> &Archive {
        &self.archive
    }

    pub(crate) fn stage(&mut self, rom: NewRom) -> Result<()> {
        limits::check(&rom.id, rom.bytes.len(), rom.id.kind().max_bytes())?;
        if rom.id.kind() == RomKind::Plan {
            self.plans.entry(rom.id.clone()).or_insert(self.roms.len());
        }
        self.bytes += rom.bytes.len();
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

    fn submit(self, on_refusal: OnRefusal) -> Result<Vec<Result<Saved>>> {
        // Asking for the number of cores reads files, which a single small save should not pay for.
        let threads =
            if self.bytes > 1 << 20 { std::thread::available_parallelism().map_or(1, usize::from) } else { 1 };
        let packings = self.packings(threads);
        let unhashed = self.roms.iter().zip(&packings).map(|(rom, packing)| match rom {
            Member::Whole(NewRom { digest: None, bytes, .. }) if packing.hashed().is_none() => &bytes[..],
            _ => &[],
        });
        let digests = hash_all(&unhashed.collect::<Vec<_>>(), threads);
        let changes = self.roms.into_iter().zip(packings).zip(digests).map(|((rom, packing), computed)| {
            let by = self.archive.subject().map(str::to_owned);
            match rom {
                Member::Whole(NewRom { id, bytes, digest, rom_hash, turns, from, run }) => {
                    let digest = packing.hashed().map(|hashed| hashed.digest).or(digest).unwrap_or(computed);
                    let (size, states) = (bytes.len() as u64, packing.hashed().map(Hashed::hash_of_states));
                    let leaf = RomLeaf { id, digest, size, states, rom_hash, turns, run, endorses: None, from, by };
                    Change::Rom(leaf, RomContent::Bytes(bytes, packing))
                }
                Member::Erased(leaf, mut erasure) => {
                    erasure.by.clone_from(&by);
                    Change::Rom(RomLeaf { endorses: None, by, ..leaf }, RomContent::Erased(erasure))
                }
            }
        });
        let outcomes = self.archive.commit_job(changes.collect(), on_refusal)?.outcomes;
        Ok(outcomes.into_iter().map(|outcome| Saved::of(outcome?)).collect())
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
        f.debug_struct("Batch").field("roms", &self.len()).field("bytes", &self.bytes).finish_non_exhaustive()
    }
}
