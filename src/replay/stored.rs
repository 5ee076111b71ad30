//! Dumps in an archive: making one from a stored run, saving it, loading it, and checking it against its run.

use super::freeze::{Expression, Frozen, Survey};
use crate::archive::{Archive, Batch, NewRom, Reader, Saved};
use crate::base::digest::Digest;
use crate::base::error::{Error, ErrorCause, ErrorKind, Result};
use crate::base::id::{RomId, RomKind, RomRef, RunId};
use crate::format::dump::Dump;
use crate::format::leaf::{Provenance, Role, RomLeaf, Segment};
use crate::format::record::Pin;

/// Freezes `run` as it stands, and saves the dump under `id` or else under its default id.
pub(super) fn dump_run(archive: &Archive, run: &RunId, id: Option<&RomId>) -> Result<Saved> {
    if let Some(id) = id {
        id.require_kind(RomKind::Dump)?;
    }
    archive.require_role(Role::Write)?;
    let last = archive.newest_segment(run)?;
    if !Dump::can_freeze(last.leaf.stage) {
        return Err(Error::conflict(format!("run {run} is {}, so it has no outcome", archive.run(run)?.status()))
            .with_help("only a finished or suspended run can be dumped; resume or cancel it first"));
    }
    let frozen = freeze(archive, &last, id)?;
    archive.labelling(archive.labels(run)?).save_one(|batch| stage_dump(batch, &frozen.dump, None))
}

/// Checks a dump's Markdown against its run, and adds the dump to `batch`. An import gives the dump's source in `from`.
pub(crate) fn add_dump(batch: &mut Batch, id: &RomId, markdown: &[u8], from: Option<Provenance>) -> Result<()> {
    id.require_kind(RomKind::Dump)?;
    let (dump, archive) = (Dump::parse(markdown)?, batch.archive());
    if dump.id() != id {
        return Err(Error::invalid(format!("the dump's own id is {}, not {id}", dump.id()))
            .with_cause(ErrorCause::DumpIdDiffers));
    }
    // Saving the same bytes again succeeds even if the run was erased since.
    if !archive.info(id).is_ok_and(|info| info.digest() == dump.digest()) {
        refreeze(archive, &dump)?;
    }
    stage_dump(batch, &dump, from)
}

fn stage_dump(batch: &mut Batch, dump: &Dump, from: Option<Provenance>) -> Result<()> {
    batch.stage(NewRom { run: Some(dump.run().clone()), from, ..NewRom::new(dump.id().clone(), dump.text().into()) })
}

/// Loads a dump and checks it against its signed leaf, but not against its run.
pub(super) fn load_dump(reader: &Reader, rom: RomRef) -> Result<Dump> {
    let mut info = reader.info(&rom)?;
    // The same bytes may have been saved as a material first, and a digest leads to their first name.
    if let RomRef::Digest(digest) = rom
        && info.id().kind() != RomKind::Dump
        && let Some(id) = reader.name_of_kind(digest, RomKind::Dump)?
    {
        info = reader.info(id)?;
    }
    info.id().require_kind(RomKind::Dump)?;
    let dump = Dump::from_stored(reader.load(info.id())?.bytes())?;
    dump.require_leaf(&info.leaf)?;
    Ok(dump)
}

/// Refuses the stored `bytes` of a dump unless they are the dump that `leaf` names, and its run gives the same dump.
pub(crate) fn check_dump(reader: &Reader, leaf: &RomLeaf, bytes: &[u8]) -> Result<()> {
    let dump = Dump::from_stored(bytes)?;
    dump.require_leaf(leaf)?;
    refreeze(reader, &dump).map(drop)
}

/// Makes `dump` again from its run, and refuses `dump` if the two differ.
pub(super) fn refreeze(reader: &Reader, dump: &Dump) -> Result<Frozen> {
    let frozen = freeze(reader, &last_covered(reader, dump)?, Some(dump.id()))?;
    dump.require_same(&frozen.dump, ErrorKind::Corrupt)?;
    Ok(frozen)
}

/// The dump of a run up to the segment `last`. The result's objects include the expression buffer.
fn freeze(reader: &Reader, last: &Segment, id: Option<&RomId>) -> Result<Frozen> {
    let survey = survey(reader, last)?;
    for pin in &survey.start.materials {
        require_pinned_digest(pin, reader.load(&pin.id)?.info().digest())?;
    }
    let Expression { ending, buffer } = reexecute(reader, &survey, last)?;
    let id = match id {
        Some(id) => id.clone(),
        None => survey.default_id()?,
    };
    let mut frozen = survey.freeze(&id, ending)?;
    frozen.objects.push((frozen.dump.fields().expression, buffer));
    Ok(frozen)
}

/// Surveys a run up to the segment `last`.
pub(super) fn survey(reader: &Reader, last: &Segment) -> Result<Survey> {
    Survey::of(reader.verifier_key(), reader.first_leaf_hash(), reader.segments(last))
}

/// Executes a run again from its records, up to the segment `last`. No capability is called.
pub(super) fn reexecute(reader: &Reader, survey: &Survey, last: &Segment) -> Result<Expression> {
    let linked = reader.link_run(&reader.numbered_segment(&last.leaf.run, 0)?)?;
    survey.expression(&mut crate::run::reexecution(reader, &linked).run(reader.segments(last))?)
}

/// The last segment that `dump` covers. The run may have gone on since.
pub(super) fn last_covered(reader: &Reader, dump: &Dump) -> Result<Segment> {
    let (run, fields) = (dump.run(), dump.fields());
    if fields.first_leaf != reader.first_leaf_hash() {
        let origin = fields.verifier_key.origin();
        return Err(Error::not_found(format!("{} freezes a run of another archive, {origin}", dump.id()))
            .with_cause(ErrorCause::DumpOfAnotherArchive));
    }
    let seq = fields.segments - 1;
    let missing = || Error::not_found(format!("{} needs segment {seq} of run {run}, which is not here", dump.id()));
    reader.segment(run, seq)?.ok_or_else(missing)
}

/// Refuses a ROM whose digest, `found`, is not the one that the run recorded for it at its start.
pub(super) fn require_pinned_digest(pin: &Pin, found: Digest) -> Result<()> {
    if found == pin.digest {
        return Ok(());
    }
    Err(Error::corrupt(format!("{} is {found}, but the run pinned {}", pin.id, pin.digest)))
}
