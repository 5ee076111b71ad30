//! Reading ROMs by id or digest.

use super::ledger::{Ledger, SignedLeaf, misdirected, object_of, require_whole};
use super::store::{Checked, Object, View};
use super::{Reader, Rom, RomInfo};
use crate::base::digest::Digest;
use crate::base::error::{Error, ErrorCause, ErrorKind, Result};
use crate::base::id::{RomId, RomKind, RomRef};
use crate::format::leaf::Leaf;

impl Reader {
    /// A ROM's bytes, checked against their SHA-256 only. This is the fast read; use [`load`](Self::load) for
    /// anything that is acted on.
    ///
    /// ```
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let archive = romdb::Archive::create(folder.path().join("agent.romdb"), romdb::Key::generate()?)?;
    /// # let id: romdb::RomId = "material://docs/policy".parse()?;
    /// let saved = archive.save_material(&id, "No refunds.")?;
    /// assert_eq!(archive.read(&id)?, b"No refunds.");
    /// assert_eq!(archive.read(saved.digest())?, b"No refunds.");
    /// # Ok::<(), romdb::Error>(())
    /// ```
    ///
    /// # Errors
    /// *Not found*, *erased*, *corrupt* if the bytes do not match their digest, or *untrusted* if nothing
    /// [pins](Self::is_pinned) the archive. *Limit* past 256 MiB, as for `load`.
    pub fn read(&self, rom: impl Into<RomRef>) -> Result<Vec<u8>> {
        self.require_readable()?;
        let rom = rom.into();
        self.read_past_damage(|reader| {
            reader.with_view(|view| reader.bytes_of(view, &rom, view.read(reader.locate(view, &rom)?)))
        })
    }

    /// As [`read`](Self::read) for each of `roms`, in order, from one snapshot. It is faster than reading them singly.
    ///
    /// ```
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let archive = romdb::Archive::create(folder.path().join("agent.romdb"), romdb::Key::generate()?)?;
    /// # let id: romdb::RomId = "material://docs/policy".parse()?;
    /// archive.save_material(&id, "No refunds.")?;
    /// let results = archive.read_many([id, "material://docs/absent".parse()?])?;
    /// assert!(results[0].is_ok() && results[1].is_err());
    /// # Ok::<(), romdb::Error>(())
    /// ```
    ///
    /// # Errors
    /// The outer error is a failure to read the archive at all.
    pub fn read_many(&self, roms: impl IntoIterator<Item = impl Into<RomRef>>) -> Result<Vec<Result<Vec<u8>>>> {
        self.require_readable()?;
        let roms: Vec<RomRef> = roms.into_iter().map(Into::into).collect();
        let read = self.with_view(|view| {
            let objects: Vec<_> = roms.iter().map(|rom| self.locate(view, rom)).collect();
            let mut contents = view.read_each(objects.iter().flatten().copied()).into_iter();
            let lost = || Error::internal("a ROM that was found was not read");
            let read = |(rom, object): (&RomRef, Result<Object>)| {
                object.and_then(|_| self.bytes_of(view, rom, contents.next().ok_or_else(lost)?))
            };
            Ok(roms.iter().zip(objects).map(read).collect::<Vec<_>>())
        })?;
        let past_damage = |(rom, read): (&RomRef, Result<Vec<u8>>)| match read {
            Err(error) if error.kind() == ErrorKind::Corrupt => self.read(rom),
            read => read,
        };
        Ok(roms.iter().zip(read).map(past_damage).collect())
    }

    fn locate(&self, view: &View, rom: &RomRef) -> Result<Object> {
        view.remembered(rom, || Ok(self.find(view, rom)?.object))
    }

    /// The bytes that were `read` for `rom`. If they are not whole, its leaf is needed to say why.
    fn bytes_of(&self, view: &View, rom: &RomRef, read: Result<Checked<Vec<u8>>>) -> Result<Vec<u8>> {
        match read {
            Ok(Checked::Whole(bytes)) => Ok(bytes),
            failed => require_whole(view, &self.find(view, rom)?.leaf, failed),
        }
    }

    /// Follows the index to a ROM's leaf and content. No signature is checked, unless the content is gone.
    fn find(&self, view: &View, rom: &RomRef) -> Result<Found> {
        let row = match rom {
            RomRef::Id(id) => view.rom_row(id)?,
            RomRef::Digest(digest) => view.first_row_with_digest(digest)?,
        };
        let row = row.ok_or_else(|| not_found(view, rom))?;
        let leaf = row.leaf()?;
        require_named(&leaf, rom)?;
        let is_erased = match (rom, &leaf) {
            (RomRef::Id(id), _) => view.is_name_erased(id)?,
            // Only empty content outlives its last name.
            (RomRef::Digest(_), Leaf::Rom(first)) if first.size == 0 && view.is_name_erased(&first.id)? => {
                self.with_ledger(|ledger| ledger.rom_as_signed(rom))?.place.extent().is_none()
            }
            (RomRef::Digest(_), _) => false,
        };
        match object_of(&leaf, row.place)?.filter(|_| !is_erased) {
            Some(object) => Ok(Found { leaf, object }),
            None => Err(self.with_ledger(|ledger| ledger.absence(&leaf))?),
        }
    }

    /// A ROM whose bytes match its leaf, whose leaf is under the newest checkpoint, and whose signer had the role.
    ///
    /// If damage elsewhere hides the newest checkpoint, the signature of the ROM's own commit counts instead.
    ///
    /// ```
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let archive = romdb::Archive::create(folder.path().join("agent.romdb"), romdb::Key::generate()?)?;
    /// # let id: romdb::RomId = "material://docs/policy".parse()?;
    /// archive.save_material(&id, "No refunds.")?;
    /// let rom = archive.load(&id)?;
    /// assert_eq!((rom.bytes(), rom.info().signed_by()), (&b"No refunds."[..], "root"));
    /// # Ok::<(), romdb::Error>(())
    /// ```
    ///
    /// # Errors
    /// *Not found*, *erased*, *corrupt*, or *untrusted* if its signer may not write or is revoked, or if nothing
    /// [pins](Self::is_pinned) the archive. *Limit* past 256 MiB: [`open_rom`](Self::open_rom) reads any size.
    pub fn load(&self, rom: impl Into<RomRef>) -> Result<Rom> {
        let rom = rom.into();
        self.read_past_damage(|reader| {
            reader.with_ledger(|ledger| {
                let signed = ledger.rom(&rom)?;
                Ok(Rom { bytes: ledger.content(&signed.leaf, signed.place)?, info: RomInfo::new(ledger, &signed)? })
            })
        })
    }

    /// As [`load`](Self::load), only if `expected` is the ROM's digest or its ROM hash.
    ///
    /// ```
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let archive = romdb::Archive::create(folder.path().join("agent.romdb"), romdb::Key::generate()?)?;
    /// # let id: romdb::RomId = "material://docs/policy".parse()?;
    /// use romdb::Digest;
    ///
    /// archive.save_material(&id, "No refunds.")?;
    /// assert!(archive.load_expecting(&id, Digest::of("No refunds.")).is_ok());
    /// assert!(archive.load_expecting(&id, Digest::of("Refunds are free.")).is_err());
    /// # Ok::<(), romdb::Error>(())
    /// ```
    ///
    /// # Errors
    /// As `load`, and *corrupt* if the ROM has another hash.
    pub fn load_expecting(&self, rom: impl Into<RomRef>, expected: Digest) -> Result<Rom> {
        let rom = self.load(rom)?;
        rom.info.require_hash(expected).map(|()| rom)
    }

    /// What the ledger says about a ROM, checked as in [`load`](Self::load) but without reading its bytes.
    ///
    /// ```
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let archive = romdb::Archive::create(folder.path().join("agent.romdb"), romdb::Key::generate()?)?;
    /// # let id: romdb::RomId = "material://docs/policy".parse()?;
    /// archive.save_material(&id, "No refunds.")?;
    /// let info = archive.info(&id)?;
    /// assert_eq!((info.size(), info.is_erased()), (11, false));
    /// # Ok::<(), romdb::Error>(())
    /// ```
    ///
    /// # Errors
    /// As `load`, except that an erased ROM still answers if its signer is trusted.
    pub fn info(&self, rom: impl Into<RomRef>) -> Result<RomInfo> {
        let rom = rom.into();
        self.read_past_damage(|reader| reader.with_ledger(|ledger| RomInfo::new(ledger, &ledger.rom(&rom)?)))
    }

    /// As [`info`](Self::info), but also for a ROM whose signer is not trusted.
    pub(crate) fn info_as_signed(&self, rom: impl Into<RomRef>) -> Result<RomInfo> {
        self.with_ledger(|ledger| RomInfo::new(ledger, &ledger.rom_as_signed(&rom.into())?))
    }

    /// The oldest name of `kind` that has these bytes. A name that was erased alone counts only if there is no other.
    pub(crate) fn name_of_kind(&self, digest: Digest, kind: RomKind) -> Result<Option<RomId>> {
        let names = Vec::from_iter(self.names_of(digest)?.into_iter().filter(|id| id.kind() == kind));
        for id in &names {
            if !self.with_view(|view| view.is_name_erased(id))? {
                return Ok(Some(id.clone()));
            }
        }
        Ok(names.into_iter().next())
    }

    /// Every name under which these bytes were saved, oldest first. Erased names are among them.
    ///
    /// # Errors
    /// *Corrupt* if the ledger does not bear out the index.
    pub fn names_of(&self, digest: Digest) -> Result<Vec<RomId>> {
        self.with_ledger(|ledger| {
            let mut names = Vec::new();
            for index in ledger.view.objects(&digest)? {
                match ledger.row(index?)?.0.leaf()? {
                    // An endorsement repeats a name that is already listed.
                    Leaf::Rom(rom) if rom.digest == digest && rom.endorses.is_some() => {}
                    Leaf::Rom(rom) if rom.digest == digest => names.push(rom.id),
                    _ => return Err(misdirected(digest)),
                }
            }
            Ok(names)
        })
    }
}

impl Ledger<'_> {
    /// The trusted leaf of a ROM. For a digest, that is the oldest one whose name is not erased, if there is one.
    pub(super) fn rom(&self, rom: &RomRef) -> Result<SignedLeaf> {
        let signed = self.rom_as_signed(rom)?;
        // Erasing a forged ROM is how its owner deals with it, so it then reads as erased and no longer as untrusted.
        if signed.standing.is_err() && signed.place.extent().is_none() {
            return Err(self.absence(&signed.leaf)?);
        }
        signed.standing.clone().map(|()| signed)
    }

    /// As [`rom`](Self::rom), but if the ROM has no trusted leaf, gives its newest untrusted one.
    pub(super) fn rom_as_signed(&self, rom: &RomRef) -> Result<SignedLeaf> {
        let indexes: Box<dyn Iterator<Item = Result<u64>>> = match rom {
            RomRef::Id(id) => Box::new(self.view.rom_index(id)?.into_iter().map(Ok)),
            RomRef::Digest(digest) => Box::new(self.view.objects(digest)?),
        };
        let (mut erased_name, mut distrusted) = (None, None);
        for index in indexes {
            let signed = self.signed(index?)?;
            require_named(&signed.leaf, rom)?;
            match &signed.leaf {
                _ if signed.standing.is_err() => distrusted = Some(signed),
                Leaf::Rom(leaf) if self.view.is_name_erased(&leaf.id)? => _ = erased_name.get_or_insert(signed),
                _ => return Ok(signed),
            }
        }
        // Bytes that only an untrusted name still has are not erased, and must be found in order to be.
        let is_kept = distrusted.as_ref().is_some_and(|signed| signed.place.extent().is_some());
        erased_name.filter(|_| !is_kept).or(distrusted).ok_or_else(|| not_found(self.view, rom))
    }
}

/// A ROM that has been looked up, and not read yet.
struct Found {
    leaf: Leaf,
    object: Object,
}

fn require_named(leaf: &Leaf, rom: &RomRef) -> Result<()> {
    match (leaf, rom) {
        (Leaf::Rom(leaf), RomRef::Id(id)) if leaf.id == *id => Ok(()),
        (Leaf::Rom(leaf), RomRef::Digest(digest)) if leaf.digest == *digest => Ok(()),
        _ => Err(misdirected(rom)),
    }
}

/// The error for a ROM that the index lacks: *not found*, unless damage may be hiding its row.
fn not_found(view: &View, rom: &RomRef) -> Error {
    let absent = || Error::not_found(format!("the archive has no ROM {rom}")).with_cause(ErrorCause::RomNotFound);
    view.confirm_no_rom(rom).err().unwrap_or_else(absent)
}
