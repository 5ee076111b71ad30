//! The methods of [`Archive`], [`Batch`], [`Reader`] and [`Host`] for dumps and replays. Each only delegates.

use std::io::Write;

use super::{DumpObject, Replayer, pack, resolve, stored};
use crate::archive::{Archive, Batch, Reader, Saved};
use crate::base::digest::Digest;
use crate::base::error::Result;
use crate::base::id::{RomId, RomRef, RunId};
use crate::format::dump::Dump;
use crate::run::Host;

impl Archive {
    /// Freezes a finished or suspended run and saves the dump as `dump://RUN/HASH`.
    ///
    /// The run is first executed again from its records, without calling any capability. Dumping the same state again
    /// changes nothing. [`Replayer`] has an example.
    ///
    /// # Errors
    /// *Not found* without the run; *conflict* if the run is neither finished nor suspended; *erased* if the run or one
    /// of its plans or materials was erased; *corrupt*, *untrusted* or *diverged* if its records fail their checks;
    /// *untrusted* if the key may not write.
    pub fn dump(&self, run: &RunId) -> Result<Saved> {
        stored::dump_run(self, run, None)
    }

    /// As [`dump`](Self::dump), under a `dump://` id of your choice.
    ///
    /// # Errors
    /// As `dump`, and *conflict* if the name holds another dump.
    pub fn dump_as(&self, run: &RunId, id: &RomId) -> Result<Saved> {
        stored::dump_run(self, run, Some(id))
    }

    /// Saves a dump's Markdown, such as an exported one. See [`Batch::add_dump`].
    ///
    /// # Errors
    /// As `add_dump`, and *conflict* if the name holds another dump.
    pub fn save_dump(&self, id: &RomId, markdown: impl AsRef<[u8]>) -> Result<Saved> {
        self.save_one(|batch| batch.add_dump(id, markdown))
    }
}

impl Batch {
    /// Checks every field and reference of a dump's Markdown against its run, and adds the dump.
    ///
    /// A run stays in the archive where it ran, so only dumps of this archive's runs are accepted. To hand a run to
    /// someone else, write a [`Bundle`](super::Bundle).
    ///
    /// # Errors
    /// Those of [`Dump::parse`]; *invalid* if the dump has another id; *not found* or *erased* if something that the
    /// dump refers to is missing, as for a dump of another archive; *corrupt* if the run gives a different dump.
    pub fn add_dump(&mut self, id: &RomId, markdown: impl AsRef<[u8]>) -> Result<()> {
        stored::add_dump(self, id, markdown.as_ref(), None)
    }
}

impl Reader {
    /// A saved dump, checked as in [`load`](Self::load).
    ///
    /// # Errors
    /// Those of `load`; *invalid* if the ROM is not a dump; *unsupported version* for another `dump_format`.
    pub fn load_dump(&self, rom: impl Into<RomRef>) -> Result<Dump> {
        stored::load_dump(self, rom.into())
    }

    /// Writes a saved dump as a [`Bundle`](super::Bundle), holding one ROM or segment in memory at a time.
    ///
    /// A bundle holds everything that the run read and wrote, unencrypted, and a later erasure does not reach it. Its
    /// proof ends in the archive's newest checkpoint, so the bundle's bytes stay the same until the archive changes.
    ///
    /// # Errors
    /// Those of [`load_dump`](Self::load_dump); *erased* if the run or one of its plans or materials was erased;
    /// *corrupt* or *untrusted* if one of those fails its checks; *limit* if the bundle would be too large. All these
    /// are found before anything is written. After an *I/O* error, discard the output.
    pub fn write_bundle(&self, dump: impl Into<RomRef>, out: impl Write) -> Result<()> {
        pack::write_bundle(self, dump.into(), out)
    }

    /// Finds content that a saved dump names only by its digest, such as the run's input or prompt. It is derived from
    /// the signed records of the dump's run. Plans and materials are ROMs, so [`load`](Self::load) gives those.
    ///
    /// The search reads every dump's Markdown, but a run's records only if its dump names the digest.
    ///
    /// ```
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let archive = romdb::Archive::create(folder.path().join("agent.romdb"), romdb::Key::generate()?)?;
    /// let host = romdb::Host::new(&archive);
    /// let json = r#"{"type": "Pipeline", "steps": [{"type": "Step", "name": "Greet"}]}"#;
    /// let run = host.run(host.save_plan(&"dsl://agent/greet".parse()?, json)?.id()).prompt("Be brief.").start()?;
    /// archive.dump(run.id())?;
    /// assert_eq!(archive.dump_object(romdb::Digest::of("Be brief."))?.bytes(), b"Be brief.");
    /// # Ok::<(), romdb::Error>(())
    /// ```
    ///
    /// # Errors
    /// *Not found*; *erased* if every run with that content was erased; *corrupt* or *untrusted* if the dump or its run
    /// fails its checks, or if a damaged dump might have named the digest.
    pub fn dump_object(&self, digest: Digest) -> Result<DumpObject> {
        resolve::find_object(self, digest, |_| Ok(true))
    }
}

impl Host {
    /// A replayer with this host's capabilities and providers.
    pub fn replayer(&self) -> Replayer {
        Replayer::with_toolbox(self.toolbox().clone())
    }
}
