//! The methods that this folder adds to the archive's handles. Each only delegates.

use std::path::Path;

use super::bench::{self, BenchOptions, BenchReport};
use super::erase::{self, EraseOptions, EraseReport, EraseTarget};
use super::inventory::{Inventory, InventoryFormat};
use super::repair::{self, RepairReport};
use super::upkeep::{self, Compaction};
use super::verify::{self, VerifyOptions, VerifyReport};
use crate::archive::{Archive, OpenOptions, Reader};
use crate::base::error::Result;

impl Reader {
    /// Checks every object, run record, leaf, tree hash, signature, role and index row, on every core.
    ///
    /// It goes on past faults and never writes to the file. Writers may work meanwhile: what they add is left out.
    /// It reads the file anew, past this handle's cache.
    ///
    /// ```
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let archive = romdb::Archive::create(folder.path().join("agent.romdb"), romdb::Key::generate()?)?;
    /// # let id: romdb::RomId = "material://docs/policy".parse()?;
    /// archive.save_material(&id, "No refunds.")?;
    /// let report = archive.verify()?;
    /// assert!(report.is_ok(), "{:?}", report.faults());
    /// assert_eq!(report.roms(), 1);
    /// # Ok::<(), romdb::Error>(())
    /// ```
    ///
    /// # Errors
    /// *Untrusted* unless the reader is [pinned](Self::is_pinned); *I/O* or *busy* if the scan cannot go on; *corrupt*
    /// if the file no longer opens. Other damage and tampering are not errors but [faults](VerifyReport::faults).
    pub fn verify(&self) -> Result<VerifyReport> {
        self.verify_with(&VerifyOptions::new())
    }

    /// As [`verify`](Self::verify), with options.
    ///
    /// ```
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let archive = romdb::Archive::create(folder.path().join("agent.romdb"), romdb::Key::generate()?)?;
    /// # let id: romdb::RomId = "material://docs/policy".parse()?;
    /// let kept = archive.checkpoint()?; // keep it where the archive's host cannot change it
    /// archive.save_material(&id, "No refunds.")?;
    ///
    /// let report = archive.verify_with(&romdb::VerifyOptions::new().since(kept))?.into_result()?;
    /// assert_eq!(report.changes().unwrap().roms, [id]);
    /// # Ok::<(), romdb::Error>(())
    /// ```
    ///
    /// # Errors
    /// As `verify`, and the cause [`Stopped`](crate::ErrorCause::Stopped) if it was [stopped](VerifyOptions::stop_on).
    pub fn verify_with(&self, options: &VerifyOptions) -> Result<VerifyReport> {
        verify::verify(self, options)
    }

    /// Begins an inventory of this archive's ROMs. [`Inventory`] has an example.
    ///
    /// # Errors
    /// *Untrusted* for [`InventoryFormat::Sha256sum`] if nothing [pins](Self::is_pinned) the archive, since that format
    /// cannot say so.
    pub fn inventory(&self, format: InventoryFormat) -> Result<Inventory> {
        Inventory::new(self, format)
    }

    /// Measures how fast this archive verifies, and how fast its ROMs [load](Self::load). It writes nothing.
    ///
    /// It times one whole verification. It then draws a random sample of ROMs with distinct bytes, and loads each once
    /// through a new handle, so that no load is a cached repeat. ROMs that are erased or have more than 16 MiB are not
    /// drawn. The operating system's file cache is not emptied, and the verification fills it for the loads.
    ///
    /// ```
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let archive = romdb::Archive::create(folder.path().join("agent.romdb"), romdb::Key::generate()?)?;
    /// archive.save_material(&"material://docs/policy".parse()?, "Refunds need an approval.")?;
    /// let report = archive.bench(&romdb::BenchOptions::new())?;
    /// println!("{:.0} loads a second", report.loads_per_second);
    /// assert_eq!((report.verify_bytes, report.loads), (25, 1));
    /// # Ok::<(), romdb::Error>(())
    /// ```
    ///
    /// # Errors
    /// As [`verify`](Self::verify) and [`VerifyReport::into_result`]: an archive that does not verify is not measured.
    pub fn bench(&self, options: &BenchOptions) -> Result<BenchReport> {
        bench::bench(self, options)
    }

    /// What [`Archive::erase`] would remove, or its refusal, as with [`EraseOptions::dry_run`]. It needs no key and no
    /// reason, and writes nothing.
    ///
    /// ```
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let archive = romdb::Archive::create(folder.path().join("agent.romdb"), romdb::Key::generate()?)?;
    /// # let id: romdb::RomId = "material://docs/policy".parse()?;
    /// archive.save_material(&id, "No refunds.")?;
    /// let report = archive.erase_dry_run([&id], &romdb::EraseOptions::new(""))?;
    /// assert!(report.roms.contains(&id) && !archive.info(&id)?.is_erased());
    /// # Ok::<(), romdb::Error>(())
    /// ```
    ///
    /// # Errors
    /// As `Archive::erase`.
    pub fn erase_dry_run(
        &self,
        targets: impl IntoIterator<Item = impl Into<EraseTarget>>,
        options: &EraseOptions,
    ) -> Result<EraseReport> {
        erase::dry_run(self, &Vec::from_iter(targets.into_iter().map(Into::into)), options)
    }

    /// Writes a verified copy of the archive to a new file, while writers go on. The copy appears whole or not at all.
    ///
    /// Nobody can open the copy who cannot open the archive. What a stolen key signed is copied like the rest, and the
    /// report lists it as [distrusted](VerifyReport::distrusted).
    ///
    /// The copy knows that it is one. A run that is unfinished now stops there in doubt before each `once` call, since
    /// the original may have made that call.
    ///
    /// ```
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let archive = romdb::Archive::create(folder.path().join("agent.romdb"), romdb::Key::generate()?)?;
    /// # let id: romdb::RomId = "material://docs/policy".parse()?;
    /// # let path = folder.path().join("backup.romdb");
    /// archive.save_material(&id, "No refunds.")?;
    /// assert_eq!(archive.backup(&path)?.roms(), 1);
    /// assert_eq!(romdb::Reader::open(&path, archive.verifier_key().clone())?.read(&id)?, b"No refunds.");
    /// # Ok::<(), romdb::Error>(())
    /// ```
    ///
    /// # Errors
    /// *Conflict* if `path` exists, *untrusted* unless the reader is pinned, and *corrupt* if the archive has a fault.
    /// If only some content is damaged, the rest is backed up all the same, and the error names what the copy lacks. Its
    /// cause is then [`ContentLost`](crate::ErrorCause::ContentLost).
    pub fn backup(&self, path: impl AsRef<Path>) -> Result<VerifyReport> {
        upkeep::backup(self, path.as_ref())
    }
}

impl Archive {
    /// Rewrites the file without its free space. Every digest, checkpoint and proof stays the same.
    ///
    /// It needs room for a second copy. A kill at any point leaves the old file or the new one.
    ///
    /// ```
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let archive = romdb::Archive::create(folder.path().join("agent.romdb"), romdb::Key::generate()?)?;
    /// let before = archive.checkpoint()?;
    /// archive.compact()?;
    /// assert_eq!(archive.checkpoint()?, before);
    /// # Ok::<(), romdb::Error>(())
    /// ```
    ///
    /// # Errors
    /// *Busy* while any other handle has the file open, and *corrupt* if the archive has a fault.
    pub fn compact(&self) -> Result<Compaction> {
        upkeep::compact(self)
    }

    /// Removes content from the file for good, and records why.
    ///
    /// A conversation's subagents and its original go with it. Names, digests, times and proofs stay; reads answer *erased*; verification
    /// passes. The bytes are overwritten where they lie, while other handles stay open. If that is cut short, the next
    /// write finishes it. Backups keep the content.
    ///
    /// ```
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let archive = romdb::Archive::create(folder.path().join("agent.romdb"), romdb::Key::generate()?)?;
    /// use romdb::{EraseOptions, ErrorKind};
    ///
    /// let saved = archive.save_material(&"material://support/letter".parse()?, "My address is…")?;
    /// archive.erase([saved.id()], &EraseOptions::new("erasure request 2026-114"))?;
    /// assert_eq!(archive.load(saved.id()).unwrap_err().kind(), ErrorKind::Erased);
    /// assert_eq!(archive.info(saved.id())?.digest(), saved.digest());
    /// # Ok::<(), romdb::Error>(())
    /// ```
    ///
    /// # Errors
    /// *Conflict*, with an [`EraseChoice`](super::EraseChoice), if other names have the bytes or the conversation has
    /// other versions, and neither `targets` nor `options` say whether they are meant. *Conflict* also for an
    /// unfinished run or a ROM that one needs, for anything that is [held](Self::hold), and for events that later ones
    /// repeat. *Untrusted* unless the key is the root or has the role `erase`.
    pub fn erase(
        &self,
        targets: impl IntoIterator<Item = impl Into<EraseTarget>>,
        options: &EraseOptions,
    ) -> Result<EraseReport> {
        let targets: Vec<_> = targets.into_iter().map(Into::into).collect();
        erase::erase(self, &targets, options)
    }
}

impl OpenOptions {
    /// Writes the archive at `path` anew, with a new index, and restores what is damaged from `copy`, such as a backup.
    ///
    /// It needs no secret key. Whatever comes from the copy is checked against the archive's own signed tree, and what
    /// the archive has erased stays erased. It needs room for a second file, and a kill at any point leaves the old file
    /// or the new one.
    ///
    /// ```
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let (path, backup) = (folder.path().join("agent.romdb"), folder.path().join("backup.romdb"));
    /// # let archive = romdb::Archive::create(&path, romdb::Key::generate()?)?;
    /// # let verifier_key = archive.verifier_key().clone();
    /// # let _ = archive.backup(&backup)?;
    /// # drop(archive);
    /// let options = romdb::OpenOptions::new().trust(verifier_key);
    /// let report = options.repair(&path, Some(&options.open_reader(&backup)?))?.into_result()?;
    /// println!("restored {:?}", report.restored);
    /// # Ok::<(), romdb::Error>(())
    /// ```
    ///
    /// # Errors
    /// *Untrusted* unless the archive is pinned, *invalid* if `copy` is another archive, and *busy* while any other
    /// handle has the file open. What could not be repaired is no error, but a [fault](RepairReport::faults).
    pub fn repair(&self, path: impl AsRef<Path>, copy: Option<&Reader>) -> Result<RepairReport> {
        repair::repair(self, path.as_ref(), copy)
    }
}
