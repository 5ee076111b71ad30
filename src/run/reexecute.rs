//! Re-executing a run from its segments, with no I/O. Resuming, logs, deep verification and replays all use this.

use std::sync::Arc;

use super::call::{Frozen, Workspace};
use super::capability::{CAPABILITY_FAILED, Reply};
use super::execution::{Execution, Suspension};
use super::recaps::Recaps;
use super::{Call, Material};
use crate::base::digest::Digest;
use crate::base::error::{Error, Result};
use crate::base::key::{PublicKey, key_id};
use crate::base::status::StatusKind;
use crate::base::time::Timestamp;
use crate::format::leaf::{ChainEnd, Segment};
use crate::format::plan::Linked;
use crate::format::record::{Effect, Failure, Record, SegmentFacts, SegmentText, Source, Start, Value};
use crate::machine::RUNTIME_ERROR;

/// Makes a recorded pure call again.
type Again<'a> = &'a mut dyn FnMut(&Call) -> Result<Reply>;
/// Is told of each record once the record is applied.
type Observer<'a> = &'a mut dyn FnMut(&SegmentFacts, &Execution, &Record) -> Result<()>;

/// The settings of a re-execution. [`run`](Self::run) carries it out.
pub(crate) struct Reexecution<'a> {
    linked: &'a Linked,
    origin: &'a str,
    first_leaf: Digest,
    materials: Vec<Material>,
    again: Option<Again<'a>>,
    observer: Option<Observer<'a>>,
    pub(super) workspace: Arc<Workspace>,
    /// Whether to accept the log hash that each stop's record states. Checking a hash takes a pass over the whole log.
    pub(super) trusts_hashes: bool,
}

/// A run whose every record agrees with its plan.
pub(crate) struct Reexecuted {
    /// The state after the last record: `start()`, `value()` and `log_hash()`.
    pub(crate) execution: Execution,
    /// The last record, which gives the outcome and any failure.
    pub(crate) last: Record,
    /// The last segment's stage. If the stage is `Running`, the run's latest records may not be committed yet.
    pub(crate) stage: StatusKind,
    /// The last segment's leaf hash.
    pub(crate) hash: Digest,
    /// When the last segment was committed.
    pub(crate) time: Timestamp,
    /// How many segments the run has so far. It is at least 1 once the first segment is applied.
    pub(crate) segments: u64,
    /// Each decision's segment number and signer. The caller checks that the signer had the `approve` role.
    pub(crate) deciders: Vec<(u64, PublicKey)>,
    /// How many pure calls were made again.
    pub(crate) repeated: u64,
}

impl Reexecuted {
    /// The end of the chain that the next segment must continue.
    fn chain_end(&self) -> ChainEnd<'_> {
        debug_assert!(self.segments > 0, "a chain begins with the segment that holds the start");
        // `SegmentText::check` has a stricter rule on which stage may follow which, and a message of its own. The stage
        // given here may precede any other, which leaves that judgement to the stricter rule.
        let stage = StatusKind::Running;
        ChainEnd { run: &self.execution.frozen.run, seq: self.segments - 1, hash: self.hash, stage }
    }
}

impl<'a> Reexecution<'a> {
    /// A re-execution of a run of `linked`, in the archive that has this origin and this first leaf hash.
    pub(crate) fn new(linked: &'a Linked, origin: &'a str, first_leaf: Digest) -> Self {
        let (materials, workspace) = Default::default();
        Self { linked, origin, first_leaf, materials, again: None, observer: None, workspace, trusts_hashes: false }
    }

    /// Gives calls the run's materials, in the order of its start record.
    pub(crate) fn materials(mut self, materials: Vec<Material>) -> Self {
        self.materials = materials;
        self
    }

    /// Makes each recorded pure call again through `again`, usually `Toolbox::call_pure`, and compares the results.
    pub(crate) fn calling_again(mut self, again: Again<'a>) -> Self {
        self.again = Some(again);
        self
    }

    /// Drives the machine through `segments`, which must be the run's segments in order, from its first.
    ///
    /// *Corrupt* or *untrusted* for a segment that fails [`check_segment`](crate::format::record::check_segment) or is
    /// out of its chain. *Diverged* at the first record that differs from what the plan does; the message gives the
    /// step and both sides.
    pub(crate) fn run(self, segments: impl IntoIterator<Item = Result<SegmentFacts>>) -> Result<Reexecuted> {
        self.run_on(None, segments)
    }

    /// As [`run`](Self::run), but tells `observer` of each record, and accepts the log hashes that the records state.
    pub(super) fn run_observed(
        self,
        segments: impl IntoIterator<Item = Result<SegmentFacts>>,
        observer: Observer<'_>,
    ) -> Result<Reexecuted> {
        let Self { linked, origin, first_leaf, workspace, .. } = self;
        let plain = Reexecution::new(linked, origin, first_leaf);
        let observer: Observer<'_> = &mut |segment, execution, record| observer(segment, execution, record);
        Reexecution { observer: Some(observer), trusts_hashes: true, workspace, ..plain }.run(segments)
    }

    /// The state at the gate that `recaps` lead to, reached without reading the segments between. `value` is the run's
    /// value at that gate.
    pub(super) fn skip(
        &mut self,
        first: &SegmentFacts,
        start: Arc<Start>,
        recaps: &Recaps,
        value: Value,
    ) -> Result<Reexecuted> {
        let mut state = self.begin(Record::Start(start), first)?;
        state.execution.follow(recaps, value)?;
        let Segment { leaf, hash, commit, .. } = recaps.suspension();
        Ok(Reexecuted { stage: leaf.stage, hash: *hash, time: commit.time, segments: leaf.seq + 1, ..state })
    }

    /// As [`run`](Self::run), for the segments that come after `state`.
    pub(super) fn run_on(
        mut self,
        mut state: Option<Reexecuted>,
        segments: impl IntoIterator<Item = Result<SegmentFacts>>,
    ) -> Result<Reexecuted> {
        for segment in segments {
            let segment = segment?;
            let leaf = &segment.leaf;
            let text = SegmentText::parse(&segment.bytes)?;
            let (end, decided) =
                (state.as_ref().map(Reexecuted::chain_end), state.as_ref().and_then(|state| state.execution.decided));
            if !leaf.continues(end) || text.decided != decided {
                let (run, seq) =
                    state.as_ref().map_or((&leaf.run, 0), |state| (&state.execution.frozen.run, state.segments));
                return Err(Error::corrupt(format!("segment {seq} of run {run} is missing or out of its chain")));
            }
            // The machine hashes the inner logs when it reaches the gate. An earlier record of this segment may take
            // the machine there, so the hashes are supplied first.
            if let Some(state) = state.as_mut().filter(|_| self.trusts_hashes && leaf.stage == StatusKind::Suspended)
                && let Record::Gate { inner, .. } = text.last()?
            {
                state.execution.machine.assume_inner(&inner);
            }
            let before = state.as_ref().map(|state| state.stage);
            let decider = text.check(self.origin, leaf, before, |record| {
                let state = match &mut state {
                    Some(state) => self.apply(state, record, &segment).map(|()| state)?,
                    None => state.insert(self.begin(record, &segment)?),
                };
                self.observer.as_mut().map_or(Ok(()), |observer| observer(&segment, &state.execution, &state.last))
            })?;
            if let Some(state) = &mut state {
                (state.stage, state.hash, state.time) = (leaf.stage, segment.hash, segment.time);
                state.segments += 1;
                state.execution.itinerary.note_segment(leaf, segment.hash, segment.key);
                if let Some(key) = decider {
                    state.deciders.push((leaf.seq, key));
                }
            }
        }
        state.ok_or_else(|| Error::corrupt("the run has no segments"))
    }

    fn begin(&mut self, record: Record, segment: &SegmentFacts) -> Result<Reexecuted> {
        let run = segment.leaf.run.clone();
        let Record::Start(start) = &record else { return Err(Error::corrupt(format!("run {run} has no start"))) };
        if start.trust.key != segment.key || start.trust.key_id != const_hex::encode(key_id(self.origin, &segment.key))
        {
            return Err(Error::corrupt(format!("run {run} names another key than the one that started it")));
        }
        let materials = std::mem::take(&mut self.materials);
        let given = materials.iter().map(|material| (&material.id, material.digest));
        if self.again.is_some() && !given.eq(start.materials.iter().map(|pin| (&pin.id, pin.digest))) {
            return Err(Error::diverged(format!("run {run} was given other materials than it pinned")));
        }
        let starter = segment.committer();
        let frozen = Frozen { run, first_leaf: self.first_leaf, start: start.clone(), materials };
        Ok(Reexecuted {
            execution: Execution::restart(self.linked, frozen, starter, std::mem::take(&mut self.workspace))?,
            last: record,
            stage: segment.leaf.stage,
            hash: segment.hash,
            time: segment.time,
            segments: 0,
            deciders: Vec::new(),
            repeated: 0,
        })
    }

    fn apply(&mut self, state: &mut Reexecuted, record: Record, segment: &SegmentFacts) -> Result<()> {
        let execution = &mut state.execution;
        if let Some(log) = record.log().filter(|_| self.trusts_hashes) {
            execution.machine.assume(log);
        }
        match (&record, &mut self.again, execution.open_call()) {
            (Record::Decision(decision), ..) => {
                let suspension = Suspension { origin: self.origin, leaf: state.hash, committed_at: state.time };
                decision.check_request(|| execution.request(suspension))?;
                execution.note_person(decision.party(&segment.signer));
                execution.itinerary.note_decision(decision, segment.time, segment.leaf.signers_subject(segment.key));
            }
            (Record::Result { error, patch, source: Source::Capability, .. }, Some(again), Some(call))
                if execution.attempted == Some(Effect::Pure) =>
            {
                let recorded = error.clone().map_or_else(|| Ok(patch.clone()), Err);
                let repeated = again(&Call { recorded: Some(recorded.clone()), ..call.clone() })?;
                let recorded = recorded.map_or_else(Reply::Failed, Reply::Changed);
                if let Some(difference) = difference(call.input(), &recorded, &repeated) {
                    let (number, name) = (call.number(), call.capability());
                    return Err(execution.diverged(format_args!("call {number} to {name} {difference}")));
                }
                state.repeated += 1;
            }
            (Record::Result { source: Source::Person, .. }, ..) => execution.note_person(segment.committer()),
            _ => {}
        }
        execution.apply(&record, segment.leaf.seq)?;
        state.last = record;
        Ok(())
    }
}

/// Whether a repeated call ended as its `recorded` failure says. Two failures are the same if their codes are.
///
/// romdb 0.1 recorded two failures that later versions do not. Only the stored message identifies those two.
fn repeats_failure(recorded: &Failure, repeated: &Reply) -> bool {
    let (code, message) = (recorded.code(), recorded.message());
    match repeated {
        // Version 0.1 recorded a command's exit status, in place of the code of the error that the command printed.
        Reply::Failed(_) if code == CAPABILITY_FAILED && message.contains("` exited with status ") => true,
        // Version 0.1 failed a call whose output held a null.
        Reply::Changed(_) => code == RUNTIME_ERROR && message.contains("` is null at line "),
        Reply::Failed(now) | Reply::Unusable(now) | Reply::Crashed(now) => now.code() == code,
        Reply::Unknown(_) => false,
    }
}

/// How two results of one call differ, in words for a message. `None` if they are the same.
fn difference(input: &Value, recorded: &Reply, repeated: &Reply) -> Option<String> {
    let output = |patch| {
        let mut output = input.clone();
        output.apply(patch);
        output
    };
    let (then, now) = match (recorded, repeated) {
        (Reply::Failed(then), now) if repeats_failure(then, now) => return None,
        (Reply::Changed(then), Reply::Changed(now)) => (output(then), output(now)),
        _ => {
            let [then, now] = [recorded, repeated].map(|reply| match reply {
                Reply::Changed(patch) => format!("{:.400}", format!("{:?}", output(patch))),
                Reply::Failed(failure) | Reply::Unusable(failure) | Reply::Crashed(failure) => {
                    format!("the failure {:.400}", failure.to_string())
                }
                Reply::Unknown(reason) => format!("no answer ({reason})"),
            });
            return Some(format!("gave {then} in the run and {now} now"));
        }
    };
    let (key, _) = then.iter().chain(now.iter()).find(|(key, _)| then.get(key) != now.get(key))?;
    let (then, now) = (then.get(key), now.get(key));
    // Long texts are shown from a little before their first difference.
    let shared = then.zip(now).map_or(0, |(a, b)| a.chars().zip(b.chars()).take_while(|(a, b)| a == b).count());
    let skip = if shared > 200 { shared - 40 } else { 0 };
    let [then, now] = [then, now].map(|text| match text {
        Some(text) => format!("{:?}", text.chars().skip(skip).take(400).collect::<String>()),
        None => "absent".to_owned(),
    });
    let from = if skip > 0 { format!(", from character {skip},") } else { String::new() };
    Some(format!("gave `{key:.80}`{from} as {then} in the run and as {now} now"))
}
