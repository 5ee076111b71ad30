//! Summing up a run without re-executing it.
//!
//! A summary reads only a few segments: the first and the last, those with the latest recaps, two for each decision
//! since those recaps, and those that hold a long text of the output.

use std::sync::Arc;

use super::call::call_id;
use super::lock::RunLock;
use super::recaps::Recaps;
use super::state::{State, call_in_doubt};
use super::summary::DRIVER_DIED;
use super::value_sources::expand;
use super::{CallInDoubt, DecisionInfo, Run, Status, expiry};
use crate::archive::Reader;
use crate::base::error::{Error, Result};
use crate::base::id::RunId;
use crate::base::status::StatusKind;
use crate::format::leaf::Segment;
use crate::format::record::{Decision, Gate, Pin, Recap, Record, SegmentEnd, SegmentText, Start, Verdict};

/// The run as it stands now, given its newest segment. The run's lock tells whether a driver is alive.
pub(super) fn current(reader: &Reader, mut last: Segment) -> Result<Run> {
    while last.leaf.stage == StatusKind::Running {
        let is_held = RunLock::is_held(reader, &last.leaf.run);
        if !matches!(is_held, Ok(false)) {
            let reason = is_held.err().map(|error| format!("whether its driver is alive is unknown: {error}"));
            return Ok(Run { status: Status::Running, doubt: None, reason, ..summarize(reader, &last)? });
        }
        // The driver is gone, but may have committed again since `last` was read.
        let newest = reader.newest_segment(&last.leaf.run)?;
        if newest.hash == last.hash {
            break;
        }
        last = newest;
    }
    summarize(reader, &last)
}

/// The run as of its segment `last`, on the assumption that the run has no driver.
pub(super) fn summarize(reader: &Reader, last: &Segment) -> Result<Run> {
    summarize_with(reader, last, None)
}

/// As [`summarize`]. A driver passes the `start` that it already holds, because a start record can be large.
pub(super) fn summarize_with(reader: &Reader, last: &Segment, start: Option<Arc<Start>>) -> Result<Run> {
    let id = &last.leaf.run;
    let first = reader.numbered_segment(id, 0)?;
    let previous = || reader.numbered_segment(id, last.leaf.seq.saturating_sub(1));
    let (Some(plan), Some(&digest)) = (first.leaf.plan.clone(), first.leaf.uses.first()) else {
        return Err(Error::corrupt(format!("run {id} names no plan")));
    };
    let status = State::at(last.leaf.stage, 0).status(id);
    let before_cancel = if status == Status::Cancelled { Some(previous()?) } else { None };
    // A late result is followed by a second cancellation, but the run ended with the first.
    let end = before_cancel.as_ref().filter(|before| before.leaf.stage == StatusKind::Cancelled).unwrap_or(last);
    let starter = reader.segment_author(&first)?;
    let mut run = Run {
        id: id.clone(),
        plan: Pin { digest, id: plan },
        called_plans: Vec::new(),
        materials: Vec::new(),
        environment: None,
        ended_at: status.is_finished().then_some(end.commit.time),
        status,
        gate_expires_at: None,
        output: None,
        failure: None,
        reason: None,
        doubt: None,
        log: None,
        started_at: first.commit.time,
        updated_at: last.commit.time,
        started_by: starter.name().to_owned(),
        signed_by: starter.key_name,
        decisions: Vec::new(),
        erased: last.erased,
    };
    if last.erased {
        run.decisions = erased_decisions(reader, last)?;
        return Ok(run);
    }

    let start = start.map_or_else(|| reader.start_of(&first), Ok)?;
    run.called_plans = start.plans.iter().skip(1).cloned().collect();
    (run.materials, run.environment) = (start.materials.clone(), Some(start.environment.clone()));
    let SegmentEnd { record, mut decided } = reader.end_of(last)?;
    let doubt_after = |record: &Record| {
        let call = call_in_doubt(record)?;
        let id = call_id(reader.first_leaf_hash(), id, call.number);
        Some(CallInDoubt { capability: call.capability.to_owned(), id, error: call.error.cloned() })
    };
    run.status = State::without_driver(&record).status(id);
    (run.log, run.doubt) = (record.log(), doubt_after(&record));
    run.gate_expires_at = expiry::deadline(last, &record);
    let mut recapped = None;
    match record {
        Record::Gate { number, reason, recap, .. } => {
            recapped = recap.map(|recap| RecappedGate { suspension: last.clone(), recap, number });
            run.reason = Some(reason.to_string());
        }
        Record::Decision(decision) => {
            (decided, run.reason) = (Some(last.leaf.seq), Some(decision.reason().to_owned()));
            run.log = reader.end_of(&previous()?)?.record.log();
        }
        Record::Pause { reason, .. } | Record::Doubt { reason, .. } => run.reason = Some(reason),
        Record::Cancel { reason, .. } => {
            run.reason = Some(reason);
            // A first cancellation is alone in its segment, so an outcome that was unknown before it stays unknown.
            if let Some(before) = &before_cancel {
                run.doubt = doubt_after(&reader.end_of(before)?.record).filter(|call| call.error.is_none());
            }
        }
        Record::Succeed { output, .. } => {
            run.output = Some(expand(reader, &start.input, &output, |seq| reader.numbered_segment(id, seq))?);
        }
        Record::Fail { error, .. } => run.failure = Some(error),
        _ if run.doubt.is_some() => run.reason = Some(DRIVER_DIED.into()),
        _ => run.reason = Some("its driver stopped".into()),
    }
    run.decisions = decisions(reader, id, decided, recapped)?;
    Ok(run)
}

/// A gate whose record has a recap.
struct RecappedGate {
    /// The segment that ends with the gate's record.
    suspension: Segment,
    recap: Arc<Recap>,
    number: u64,
}

/// A run's decisions, oldest first.
///
/// The decisions are read backwards from the one in segment `decided`, until a gate has a recap. The recaps then give
/// the earlier decisions. `recapped` is the run's open gate, if that gate has a recap.
fn decisions(
    reader: &Reader,
    run: &RunId,
    mut decided: Option<u64>,
    mut recapped: Option<RecappedGate>,
) -> Result<Vec<DecisionInfo>> {
    let mut recent = Vec::new();
    while let (Some(seq), None) = (decided, &recapped) {
        let found = decision_at(reader, run, seq)?;
        (recapped, decided) = (found.recapped, found.earlier);
        recent.push(found.decision);
    }
    let mut decisions = match recapped {
        Some(gate) => Recaps::gather(reader, gate.suspension, gate.recap, gate.number)?.decisions(reader)?,
        None => Vec::new(),
    };
    decisions.extend(recent.into_iter().rev());
    Ok(decisions)
}

/// A decision, and where to find the decisions before it.
struct Decided {
    decision: DecisionInfo,
    /// The decided gate, if that gate has a recap.
    recapped: Option<RecappedGate>,
    /// The segment of the previous decision.
    earlier: Option<u64>,
}

/// The decision in segment `seq`, fully checked.
fn decision_at(reader: &Reader, run: &RunId, seq: u64) -> Result<Decided> {
    let segment = reader.numbered_segment(run, seq)?;
    let suspension = reader.numbered_segment(run, seq.saturating_sub(1))?;
    let mut found: Option<Box<Decision>> = None;
    let (origin, bytes) = (reader.verifier_key().origin(), reader.segment_bytes(&segment)?);
    SegmentText::parse(&bytes)?.check(origin, &segment.leaf, Some(suspension.leaf.stage), |record| {
        found = if let Record::Decision(decision) = record { Some(decision) } else { None };
        Ok(())
    })?;
    // The link to the previous decision is taken from the gate's segment. A key without the `write` role may have
    // written the header of the decision's own segment.
    let SegmentEnd { record, decided: earlier } = reader.end_of(&suspension)?;
    match (found, record) {
        (Some(decision), Record::Gate { number, recap, .. }) if decision.gate().number() == number => {
            decision.check_leaf(suspension.hash)?;
            let decider = reader.segment_author(&segment)?;
            let decision = DecisionInfo {
                gate: decision.gate().clone(),
                verdict: decision.verdict(),
                by: decider.name().to_owned(),
                signed_by: decider.key_name,
                key: decision.key(),
                at: segment.commit.time,
                reason: Some(decision.reason().to_owned()),
            };
            Ok(Decided { decision, recapped: recap.map(|recap| RecappedGate { suspension, recap, number }), earlier })
        }
        _ => Err(Error::corrupt(format!("segment {seq} of run {run} does not decide the gate before it"))),
    }
}

/// The decisions of an erased run, as far as the run's leaves tell them.
fn erased_decisions(reader: &Reader, last: &Segment) -> Result<Vec<DecisionInfo>> {
    let (run, mut decisions) = (&last.leaf.run, Vec::new());
    for seq in 0..=last.leaf.seq {
        let segment = reader.numbered_segment(run, seq)?;
        let Some(key) = segment.leaf.decider else { continue };
        let gate = Gate::new(run.clone(), decisions.len() as u64 + 1);
        let verdict = if segment.leaf.stage == StatusKind::Approved { Verdict::Approved } else { Verdict::Rejected };
        let (decider, at) = (reader.segment_author(&segment)?, segment.commit.time);
        let (by, signed_by) = (decider.name().to_owned(), decider.key_name);
        decisions.push(DecisionInfo { gate, verdict, by, signed_by, key, at, reason: None });
    }
    Ok(decisions)
}
