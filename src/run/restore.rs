//! Rebuilding a stored run's execution from an archive: for the run's next driver, a gate, a log or verification.

use std::sync::Arc;

use super::call::Workspace;
use super::execution::Execution;
use super::material;
use super::recaps::{Belief, Recaps};
use super::reexecute::{Reexecuted, Reexecution};
use crate::archive::Reader;
use crate::base::error::{Error, Result};
use crate::base::id::RunId;
use crate::format::leaf::Segment;
use crate::format::plan::Linked;

/// The settings for re-executing a run of `linked` that is stored in `reader`'s archive.
pub(crate) fn reexecution<'a>(reader: &'a Reader, linked: &'a Linked) -> Reexecution<'a> {
    Reexecution::new(linked, reader.verifier_key().origin(), reader.first_leaf_hash())
}

/// Re-executes a run as it stands, and checks every record, log hash and decider. No capability is called.
pub(crate) fn reexecute(reader: &Reader, run: &RunId) -> Result<Reexecuted> {
    let last = reader.newest_segment(run)?;
    let linked = reader.link_run(&reader.numbered_segment(run, 0)?)?;
    reexecution(reader, &linked).run(reader.segments(&last))
}

/// A run's execution after the segment `last`. The segments that a believed recap stands for are not read.
///
/// With a `workspace`, the run's materials are loaded too, so that the execution can make calls.
pub(super) fn restore(
    reader: &Reader,
    last: &Segment,
    belief: Belief,
    workspace: Option<Arc<Workspace>>,
) -> Result<Execution> {
    let run = &last.leaf.run;
    let first = reader.numbered_segment(run, 0)?;
    let linked = reader.link_run(&first)?;
    let mut reexecution = reexecution(reader, &linked);
    reexecution.trusts_hashes = true;
    if let Some(workspace) = workspace {
        let mut materials = Vec::new();
        for pin in &reader.start_of(&first)?.materials {
            let material = material::load(reader, &pin.id)?;
            if material.digest != pin.digest {
                return Err(Error::diverged(format!("{} is not what run {run} pinned", pin.id)));
            }
            materials.push(material);
        }
        reexecution = reexecution.materials(materials);
        reexecution.workspace = workspace;
    }
    let Some(recaps) = Recaps::find(reader, last, belief)? else {
        return Ok(reexecution.run(reader.segments(last))?.execution);
    };
    let start = reader.start_of(&first)?;
    let value = recaps.value(reader, &start.input)?;
    let first = reader.segment_facts(recaps.confirm(first)?)?;
    let state = reexecution.skip(&first, start, &recaps, value)?;
    let later = (state.segments..=last.leaf.seq).map(|seq| reader.segment_facts(reader.numbered_segment(run, seq)?));
    Ok(reexecution.run_on(Some(state), later)?.execution)
}
