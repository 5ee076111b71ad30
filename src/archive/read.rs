//! Reading ROMs by id or digest.

use std::collections::VecDeque;

use super::ledger::{Ledger, SignedLeaf, check_content, misdirected, unchecked_content};
use super::reader::Seen;
use super::{Reader, Rom, RomInfo};
use crate::archive::store::{Place, View};
use crate::base::digest::{Digest, hash_all};
use crate::base::error::{Error, ErrorCause, Result};
use crate::base::id::{RomId, RomRef};
use crate::format::leaf::Leaf;

impl Reader {
    /// A ROM's bytes, checked against their SHA-256 only. This is the fast read; use [`load`](Self::load) for
    /// anything that is acted on.
    ///
    /// # Errors
    /// *Not found*, *erased*, *corrupt* if the bytes do not match their digest, or *untrusted* if nothing
    /// [pins](Self::is_pinned) the archive.
    pub fn read(&self, rom: impl Into<RomRef>) -> Result<Vec<u8>> {
        self.require_readable()?;
        let rom = rom.into();
        let recalled = self.store().recall().read(&rom);
        if let Some((_, bytes)) = recalled.filter(|(digest, bytes)| Digest::of(bytes) == *digest) {
            return Ok(bytes);
        }
        self.with_view(|view| {
            let (row, bytes) = self.fetch(view, &rom)?;
            check_and_note(view, &rom, row, Digest::of(&bytes), bytes)
        })
    }

    /// As [`read`](Self::read) for each of `roms`, in order, from one snapshot. It is faster than reading them singly.
    ///
    /// # Errors
    /// The outer error is a failure to read the archive at all.
    pub fn read_many(&self, roms: impl IntoIterator<Item = impl Into<RomRef>>) -> Result<Vec<Result<Vec<u8>>>> {
        self.require_readable()?;
        let roms: Vec<RomRef> = roms.into_iter().map(Into::into).collect();
        let (recall, mut recalled) = (self.store().recall(), Vec::with_capacity(roms.len()));
        hash_as_fetched(roms.iter().map(|rom| recall.read(rom).ok_or(())), |one| {
            recalled.push(one.ok().and_then(|(digest, found, bytes)| (digest == found).then_some(bytes)));
        });
        drop(recall);
        // What was recalled is in any later snapshot too.
        self.with_view(|view| {
            let others = roms.iter().zip(&recalled).filter(|(_, bytes)| bytes.is_none());
            let fetched = others.map(|(rom, _)| self.fetch(view, rom).map(|(row, bytes)| ((rom, row), bytes)));
            let mut read = VecDeque::new();
            hash_as_fetched(fetched, |one| {
                read.push_back(one.and_then(|((rom, row), found, bytes)| check_and_note(view, rom, row, found, bytes)));
            });
            Ok(recalled.into_iter().filter_map(|bytes| bytes.map(Ok).or_else(|| read.pop_front())).collect())
        })
    }

    /// A ROM's leaf, place and bytes, none checked by a hash yet.
    fn fetch(&self, view: &View<'_>, rom: &RomRef) -> Result<((Leaf, Place), Vec<u8>)> {
        let index = match rom {
            RomRef::Id(id) => view.rom_index(id)?,
            RomRef::Digest(digest) => view.objects(digest, 0)?.next().transpose()?.map(|(index, _)| index),
        };
        let row = view.ledger_row(index.ok_or_else(|| not_found(view, rom))?)?;
        let leaf = row.leaf()?;
        require_named(&leaf, rom)?;
        match unchecked_content(view, &leaf, row.place)? {
            Some(bytes) => Ok(((leaf, row.place), bytes)),
            None => Err(Ledger::new(view, &*self.head_after(view, Seen::first(self.identity()))?).absence(&leaf)?),
        }
    }

    /// A ROM whose bytes match its leaf, whose leaf is under the newest checkpoint, and whose signer had the role.
    ///
    /// # Errors
    /// *Not found*, *erased*, *corrupt*, or *untrusted* if its signer may not write or is revoked, or if nothing
    /// [pins](Self::is_pinned) the archive.
    pub fn load(&self, rom: impl Into<RomRef>) -> Result<Rom> {
        self.with_ledger(|ledger| {
            let signed = ledger.rom(&rom.into())?;
            Ok(Rom { bytes: ledger.content(&signed.leaf, signed.place)?, info: RomInfo::new(ledger, &signed)? })
        })
    }

    /// As [`load`](Self::load), only if `expected` is the ROM's digest or its ROM hash.
    ///
    /// # Errors
    /// As `load`, and *corrupt* if the ROM has another hash.
    pub fn load_expecting(&self, rom: impl Into<RomRef>, expected: Digest) -> Result<Rom> {
        let rom = self.load(rom)?;
        rom.info.require_hash(expected).map(|()| rom)
    }

    /// What the ledger says about a ROM, checked as in [`load`](Self::load) but without reading its bytes.
    ///
    /// # Errors
    /// As `load`, except that an erased ROM still answers if its signer is trusted.
    pub fn info(&self, rom: impl Into<RomRef>) -> Result<RomInfo> {
        self.with_ledger(|ledger| RomInfo::new(ledger, &ledger.rom(&rom.into())?))
    }

    /// As [`info`](Self::info), but also for a ROM whose signer is not trusted.
    #[cfg(any(feature = "server", feature = "mcp"))]
    pub(crate) fn info_as_signed(&self, id: &RomId) -> Result<RomInfo> {
        self.with_ledger(|ledger| RomInfo::new(ledger, &ledger.rom_as_signed(&id.into())?))
    }

    /// Every name under which these bytes were saved, oldest first.
    ///
    /// # Errors
    /// *Corrupt* if the ledger does not bear out the index.
    pub fn names_of(&self, digest: Digest) -> Result<Vec<RomId>> {
        self.with_ledger(|ledger| {
            let mut names = Vec::new();
            for object in ledger.view.objects(&digest, 0)? {
                match ledger.row(object?.0)?.0.leaf()? {
                    Leaf::Rom(rom) if rom.digest == digest => names.extend(rom.endorses.is_none().then_some(rom.id)),
                    _ => return Err(misdirected(digest)),
                }
            }
            Ok(names)
        })
    }
}

impl Ledger<'_, '_> {
    /// The trusted leaf of a ROM. For a digest, that is the oldest one.
    pub(crate) fn rom(&self, rom: &RomRef) -> Result<SignedLeaf> {
        let signed = self.rom_as_signed(rom)?;
        // Erasure is how a forged ROM is dealt with, so that is the last word on it.
        if signed.standing.is_err() && signed.place.extent().is_none() {
            return Err(self.absence(&signed.leaf)?);
        }
        signed.standing.clone().map(|()| signed)
    }

    /// As [`rom`](Self::rom), or else a leaf that is not to be trusted.
    pub(crate) fn rom_as_signed(&self, rom: &RomRef) -> Result<SignedLeaf> {
        let indexes: Box<dyn Iterator<Item = Result<u64>>> = match rom {
            RomRef::Id(id) => Box::new(self.view.rom_index(id)?.into_iter().map(Ok)),
            RomRef::Digest(digest) => Box::new(self.view.objects(digest, 0)?.map(|object| Ok(object?.0))),
        };
        let mut distrusted = None;
        for index in indexes {
            let signed = self.signed(index?)?;
            require_named(&signed.leaf, rom)?;
            if signed.standing.is_ok() {
                return Ok(signed);
            }
            distrusted = Some(signed);
        }
        distrusted.ok_or_else(|| not_found(self.view, rom))
    }
}

/// Hands `each` what `fetched` gives, in order, with the digest of its bytes.
fn hash_as_fetched<T, E>(
    mut fetched: impl Iterator<Item = Result<(T, Vec<u8>), E>>,
    mut each: impl FnMut(Result<(T, Digest, Vec<u8>), E>),
) {
    // Enough to keep the hasher's lanes busy, and little enough to be still in the processor's cache.
    const BYTES_BETWEEN_HASHING: usize = 4 << 20;
    loop {
        let (mut run, mut total) = (Vec::new(), 0);
        while total < BYTES_BETWEEN_HASHING
            && let Some(one) = fetched.next()
        {
            run.push(one.inspect(|(_, bytes)| total += bytes.len()));
        }
        let contents: Vec<_> = run.iter().map(|one| one.as_ref().map_or(&[][..], |(_, bytes)| bytes)).collect();
        let digests = hash_all(&contents, 1);
        run.into_iter().zip(digests).for_each(|(one, found)| each(one.map(|(tag, bytes)| (tag, found, bytes))));
        if total < BYTES_BETWEEN_HASHING {
            return;
        }
    }
}

fn check_and_note(
    view: &View<'_>,
    rom: &RomRef,
    (leaf, place): (Leaf, Place),
    found: Digest,
    bytes: Vec<u8>,
) -> Result<Vec<u8>> {
    let bytes = check_content(view, &leaf, place, found, bytes)?;
    if let (Some((digest, 1..)), Some(object)) = (leaf.content(), place.extent()) {
        view.note(rom, digest, object);
    }
    Ok(bytes)
}

fn require_named(leaf: &Leaf, rom: &RomRef) -> Result<()> {
    match (leaf, rom) {
        (Leaf::Rom(leaf), RomRef::Id(id)) if leaf.id == *id => Ok(()),
        (Leaf::Rom(leaf), RomRef::Digest(digest)) if leaf.digest == *digest => Ok(()),
        _ => Err(misdirected(rom)),
    }
}

fn not_found(view: &View<'_>, rom: &RomRef) -> Error {
    let absent = || Error::not_found(format!("the archive has no ROM {rom}")).with_cause(ErrorCause::RomNotFound);
    view.confirm_no_rom(rom).err().unwrap_or_else(absent)
}
