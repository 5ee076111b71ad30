//! Dumps as ROMs: making, saving, loading and listing them.

use super::freeze::{Ending, Frozen, Survey};
use crate::archive::{Archive, Batch, NewRom, Reader, Saved};
use crate::base::digest::Digest;
use crate::base::error::{Error, ErrorCause, ErrorKind, Result};
use crate::base::id::{RomId, RomKind, RomRef, RunId};
use crate::format::dump::Dump;
use crate::format::leaf::{Provenance, Role, RomLeaf, Segment};
use crate::format::record::Pin;

impl Archive {
    /// Freezes a finished or suspended run and saves the dump as `dump://RUN/HASH`.
    ///
    /// The run is re-executed from its records first, with no call. Dumping the same state again changes nothing.
    /// [`Replayer`](super::Replayer) has an example.
    ///
    /// # Errors
    /// *Not found*; *conflict* if the run is neither finished nor suspended; *erased* if it, a plan or a material is;
    /// *corrupt*, *untrusted* or *diverged* if its records do not check; *untrusted* if the key may not write.
    pub fn dump(&self, run: &RunId) -> Result<Saved> {
        self.dump_named(run, None)
    }

    /// As [`dump`](Self::dump), under a `dump://` id of your choice.
    ///
    /// # Errors
    /// As `dump`, and *conflict* if the name holds another dump.
    pub fn dump_as(&self, run: &RunId, id: &RomId) -> Result<Saved> {
        id.require_kind(RomKind::Dump)?;
        self.dump_named(run, Some(id))
    }

    fn dump_named(&self, run: &RunId, id: Option<&RomId>) -> Result<Saved> {
        self.require_role(Role::Write)?;
        let last = self.newest_segment(run)?;
        if !Dump::can_freeze(last.leaf.stage) {
            return Err(Error::conflict(format!("run {run} is {}, so it has no outcome", self.run(run)?.status()))
                .with_help("only a finished or suspended run can be dumped; resume or cancel it first"));
        }
        let (_, frozen) = self.freeze(&last, id)?;
        self.save_one(|batch| batch.stage_dump(&frozen.dump, None))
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
    /// Checks every field and reference of a dump's Markdown against its run, and adds it. Runs stay in their archive,
    /// so this takes only that archive's dumps; a [`Bundle`](super::Bundle) is the way to hand one over.
    ///
    /// # Errors
    /// Those of [`Dump::parse`]; *invalid* if the dump has another id; *not found* or *erased* for what it refers to,
    /// as in another archive; *corrupt* if the run does not bear it out.
    pub fn add_dump(&mut self, id: &RomId, markdown: impl AsRef<[u8]>) -> Result<()> {
        self.add_dump_from(id, markdown.as_ref(), None)
    }

    pub(crate) fn add_dump_from(&mut self, id: &RomId, markdown: &[u8], from: Option<Provenance>) -> Result<()> {
        id.require_kind(RomKind::Dump)?;
        let (dump, archive) = (Dump::parse(markdown)?, self.archive());
        if dump.id() != id {
            return Err(Error::invalid(format!("the dump's own id is {}, not {id}", dump.id()))
                .with_cause(ErrorCause::DumpIdDiffers));
        }
        // Saving the same bytes again succeeds even if the run was erased since.
        if !archive.info(id).is_ok_and(|info| info.digest() == dump.digest()) {
            archive.refreeze(&dump)?;
        }
        self.stage_dump(&dump, from)
    }

    fn stage_dump(&mut self, dump: &Dump, from: Option<Provenance>) -> Result<()> {
        self.stage(NewRom { run: Some(dump.run().clone()), from, ..NewRom::new(dump.id().clone(), dump.text().into()) })
    }
}

impl Reader {
    /// A saved dump, checked as in [`load`](Self::load).
    ///
    /// # Errors
    /// Those of `load`; *invalid* if the ROM is not a dump; *unsupported version* for another `dump_format`.
    pub fn load_dump(&self, rom: impl Into<RomRef>) -> Result<Dump> {
        let rom = rom.into();
        let mut info = self.info(&rom)?;
        if let (RomRef::Digest(digest), false) = (rom, info.id().kind() == RomKind::Dump) {
            // The same bytes may have been saved as a material first.
            let dump = self.names_of(digest)?.into_iter().find(|id| id.kind() == RomKind::Dump);
            info = dump.map_or(Ok(info), |id| self.info(id))?;
        }
        info.id().require_kind(RomKind::Dump)?;
        let dump = Dump::from_stored(self.load(info.id())?.bytes())?;
        dump.require_leaf(&info.leaf).map(|()| dump)
    }

    /// The dump of a run as far as `last`, with the expression buffer among its objects.
    fn freeze(&self, last: &Segment, id: Option<&RomId>) -> Result<(Survey, Frozen)> {
        let survey = Survey::of(self.verifier_key(), self.first_leaf_hash(), self.segments(last))?;
        for pin in &survey.start.materials {
            pin.require_digest(self.load(&pin.id)?.info().digest())?;
        }
        let (ending, expression) = self.ending(&survey, last)?;
        let mut frozen = survey.freeze(&id.cloned().map_or_else(|| survey.default_id(), Ok)?, ending)?;
        frozen.objects.push((frozen.dump.fields().expression, expression));
        Ok((survey, frozen))
    }

    /// Executes a run again as far as `last`, with no call, for its ending and its expression buffer.
    pub(super) fn ending(&self, survey: &Survey, last: &Segment) -> Result<(Ending, Vec<u8>)> {
        let linked = self.link_run(&self.numbered_segment(&last.leaf.run, 0)?)?;
        survey.ending(&mut self.reexecution(&linked).run(self.segments(last))?)
    }

    /// Makes `dump` again from its run, and refuses it unless that gives the same.
    pub(super) fn refreeze(&self, dump: &Dump) -> Result<(Survey, Frozen)> {
        let (survey, frozen) = self.freeze(&self.last_covered(dump)?, Some(dump.id()))?;
        dump.require_same(&frozen.dump, ErrorKind::Corrupt).map(|()| (survey, frozen))
    }

    /// Refuses a stored dump unless it is what its leaf says, and its run gives the same again.
    pub(crate) fn check_dump(&self, leaf: &RomLeaf, bytes: &[u8]) -> Result<()> {
        let dump = Dump::from_stored(bytes)?;
        dump.require_leaf(leaf)?;
        self.refreeze(&dump).map(drop)
    }

    /// The last segment that `dump` covers. The run may have gone on since.
    pub(super) fn last_covered(&self, dump: &Dump) -> Result<Segment> {
        let (run, fields) = (dump.run(), dump.fields());
        if fields.first_leaf != self.first_leaf_hash() {
            let origin = fields.verifier_key.origin();
            return Err(Error::not_found(format!("{} freezes a run of another archive, {origin}", dump.id()))
                .with_cause(ErrorCause::DumpOfAnotherArchive));
        }
        let seq = fields.segments - 1;
        let missing = || Error::not_found(format!("{} needs segment {seq} of run {run}, which is not here", dump.id()));
        self.segment(run, seq)?.ok_or_else(missing)
    }
}

impl Dump {
    /// Refuses a dump that is not the one which `leaf` names.
    pub(super) fn require_leaf(&self, leaf: &RomLeaf) -> Result<()> {
        if (&leaf.id, leaf.digest, leaf.run.as_ref()) == (self.id(), self.digest(), Some(self.run())) {
            return Ok(());
        }
        Err(Error::corrupt(format!("the dump is not the one that was signed as {}", leaf.id)))
    }

    /// Refuses this dump unless `derived`, which follows from its run, is the same.
    pub(super) fn require_same(&self, derived: &Self, kind: ErrorKind) -> Result<()> {
        self.difference(derived)?.map_or(Ok(()), |(key, said, found)| {
            Err(Error::new(kind, format!("the dump has {key} {said:.400}, but run {} gives {found:.400}", self.run())))
        })
    }
}

impl Pin {
    pub(super) fn require_digest(&self, found: Digest) -> Result<()> {
        if found == self.digest {
            return Ok(());
        }
        Err(Error::corrupt(format!("{} is {found}, but the run pinned {}", self.id, self.digest)))
    }
}
