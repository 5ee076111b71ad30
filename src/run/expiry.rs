//! Gates that stay undecided for too long.
//!
//! A gate's time counts from its commit. Once that time is up, the gate cannot be decided. Its run stays suspended
//! until a writer next tries to decide or resume it, and records the cancellation.

use super::journal::append_one;
use crate::archive::{Archive, Reader};
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::status::StatusKind;
use crate::base::time::Timestamp;
use crate::format::leaf::{Role, Segment};
use crate::format::record::{Gate, Record, SegmentEnd};

pub(super) const GATE_EXPIRED: &str = "GATE_EXPIRED";

/// When the gate in `record`, which `suspension` ends with, can no longer be decided.
pub(super) fn deadline(suspension: &Segment, record: &Record) -> Option<Timestamp> {
    let Record::Gate { timeout, .. } = record else { return None };
    Some(timeout.as_ref()?.after(suspension.commit.time))
}

/// The error for the gate in `record`, if that gate has expired.
pub(super) fn refusal(suspension: &Segment, record: &Record) -> Option<Error> {
    let (Record::Gate { number, .. }, Some(deadline)) = (record, deadline(suspension, record)) else { return None };
    let gate = Gate::new(suspension.leaf.run.clone(), *number);
    let error = || Error::conflict(format!("{gate} expired at {deadline}, with no decision")).with_code(GATE_EXPIRED);
    (deadline <= Timestamp::now()).then(error)
}

/// Cancels a run whose newest segment, `last`, is a gate that has expired. Returns the run's newest segment.
pub(super) fn cancel_if_expired(archive: &Archive, last: Segment) -> Result<Segment> {
    let Some((error, SegmentEnd { record, decided })) = expired(archive, &last)? else { return Ok(last) };
    archive.require_role(Role::Write)?;
    // The subject that came across the expiry did not choose it.
    let archive = &archive.without_subject();
    match append_one(archive, &last, Record::Cancel { log: record.log(), reason: error.message().to_owned() }, decided)
    {
        // Someone else decided the gate just in time, or cancelled the run.
        Err(error) if error.kind() == ErrorKind::Conflict => archive.newest_segment(&last.leaf.run),
        appended => appended,
    }
}

/// Cancels `run` if its gate has expired, and never continues it. Returns the run's stage.
#[cfg(feature = "server")]
pub(crate) fn expire_gate(archive: &Archive, run: &crate::RunId) -> Result<StatusKind> {
    Ok(cancel_if_expired(archive, archive.newest_segment(run)?)?.leaf.stage)
}

/// The error for `gate`, if the run's newest segment, `last`, cancelled the run there once that gate had expired.
pub(super) fn recorded(reader: &Reader, last: &Segment, gate: &Gate) -> Result<Option<Error>> {
    if last.leaf.stage != StatusKind::Cancelled || last.erased {
        return Ok(None);
    }
    let before = reader.numbered_segment(gate.run(), last.leaf.seq.saturating_sub(1))?;
    let record = reader.end_of(&before)?.record;
    let is_this_gate = matches!(record, Record::Gate { number, .. } if number == gate.number());
    let was_late = deadline(&before, &record).is_some_and(|deadline| deadline <= last.commit.time);
    Ok(refusal(&before, &record).filter(|_| is_this_gate && was_late))
}

fn expired(reader: &Reader, last: &Segment) -> Result<Option<(Error, SegmentEnd)>> {
    if last.leaf.stage != StatusKind::Suspended || last.erased {
        return Ok(None);
    }
    let end = reader.end_of(last)?;
    Ok(refusal(last, &end.record).map(|error| (error, end)))
}
