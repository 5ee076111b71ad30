//! Summing up a run without re-executing it.
//!
//! A summary reads a run's first and last segments, its latest recap, two segments for each decision since that
//! recap, and those that hold a long output.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::call::call_id;
use super::lock::RunLock;
use super::summary::DRIVER_DIED;
use super::{CallInDoubt, DecisionInfo, Run, Status};
use crate::archive::Reader;
use crate::base::error::{Error, Result};
use crate::base::id::RunId;
use crate::base::status::StatusKind;
use crate::format::leaf::Segment;
use crate::format::record::{Decision, Effect, Gate, Output, Pin, Recap, Record, SegmentText, Start, Value, Verdict};

/// A decision, and what the record of its gate leads on to.
struct Decided {
    decision: DecisionInfo,
    suspension: Segment,
    recap: Option<Arc<Recap>>,
    /// The segment of the decision before this one.
    earlier: Option<u64>,
}

impl Reader {
    /// A run as it stands.
    ///
    /// # Errors
    /// *Not found*; *corrupt* or *untrusted* if the records that are read, or their signers, do not check.
    pub fn run(&self, id: &RunId) -> Result<Run> {
        self.run_from(self.newest_segment(id)?)
    }

    pub(super) fn run_from(&self, mut last: Segment) -> Result<Run> {
        while last.leaf.stage == StatusKind::Running {
            let is_held = RunLock::is_held(self, &last.leaf.run);
            if !matches!(is_held, Ok(false)) {
                let reason = is_held.err().map(|error| format!("whether its driver is alive is unknown: {error}"));
                return Ok(Run { status: Status::Running, doubt: None, reason, ..self.summarize(&last)? });
            }
            // The driver is gone, but may have committed again since `last` was read.
            let newest = self.newest_segment(&last.leaf.run)?;
            if newest.hash == last.hash {
                break;
            }
            last = newest;
        }
        self.summarize(&last)
    }

    /// The run as of its segment `last`, if it has no driver.
    pub(super) fn summarize(&self, last: &Segment) -> Result<Run> {
        self.summarize_with(last, None)
    }

    /// As [`summarize`](Self::summarize). A driver gives the `start` that it holds, which may be too large to read twice.
    pub(super) fn summarize_with(&self, last: &Segment, start: Option<Arc<Start>>) -> Result<Run> {
        let id = &last.leaf.run;
        let first = self.numbered_segment(id, 0)?;
        let (Some(plan), Some(&digest)) = (first.leaf.plan.clone(), first.leaf.uses.first()) else {
            return Err(Error::corrupt(format!("run {id} names no plan")));
        };
        let status = status_of(last.leaf.stage, id, 0);
        // A cancelled run ended with its first cancellation, whatever result was recorded after that.
        let before = (status == Status::Cancelled).then(|| self.numbered_segment(id, last.leaf.seq.saturating_sub(1)));
        let before = before.transpose()?;
        let end = before.as_ref().filter(|before| before.leaf.stage == StatusKind::Cancelled).unwrap_or(last);
        let starter = self.actor(&first)?;
        let mut run = Run {
            id: id.clone(),
            plan: Pin { digest, id: plan },
            called_plans: Vec::new(),
            materials: Vec::new(),
            environment: None,
            ended_at: status.is_finished().then_some(end.commit.time),
            status,
            output: None,
            failure: None,
            reason: None,
            doubt: None,
            log: None,
            started_at: first.commit.time,
            started_by: starter.name().to_owned(),
            signed_by: starter.key_name,
            decisions: Vec::new(),
            erased: last.erased,
        };
        if last.erased {
            run.decisions = self.erased_decisions(last)?;
            return Ok(run);
        }

        let start = start.map_or_else(|| self.start_of(&first), Ok)?;
        run.called_plans = start.plans.iter().skip(1).cloned().collect();
        (run.materials, run.environment) = (start.materials.clone(), Some(start.environment.clone()));
        let (record, mut decided) = self.last_record(last)?;
        run.log = record.log();
        let doubt = |capability: &str, number| {
            Some(CallInDoubt { capability: capability.to_owned(), id: call_id(self.first_leaf_hash(), id, number) })
        };
        let mut recapped = None;
        match record {
            Record::Gate { number, reason, recap, .. } => {
                recapped = recap.map(|recap| (last.clone(), recap, number));
                (run.status, run.reason) = (status_of(StatusKind::Suspended, id, number), Some(reason.to_string()));
            }
            Record::Decision(decision) => {
                (decided, run.reason) = (Some(last.leaf.seq), Some(decision.reason().to_owned()));
                run.log = self.last_record(&self.numbered_segment(id, last.leaf.seq.saturating_sub(1))?)?.0.log();
            }
            Record::Pause { reason, .. } => run.reason = Some(reason),
            Record::Cancel { reason, .. } => {
                run.reason = Some(reason);
                // A first cancellation is alone in its segment, and settles nothing.
                if let Some(before) = &before
                    && let Record::Call { capability, effect: Effect::Once, number }
                    | Record::Doubt { capability, number, .. } = self.last_record(before)?.0
                {
                    run.doubt = doubt(&capability, number);
                }
            }
            Record::Doubt { capability, number, reason, .. } => {
                (run.doubt, run.reason) = (doubt(&capability, number), Some(reason));
            }
            Record::Succeed { output, .. } => {
                run.output = Some(self.output(&start.input, &output, |seq| self.numbered_segment(id, seq))?);
            }
            Record::Fail { error, .. } => run.failure = Some(error),
            Record::Call { capability, effect: Effect::Once, number } => {
                (run.status, run.doubt) = (Status::InDoubt, doubt(&capability, number));
                run.reason = Some(DRIVER_DIED.into());
            }
            _ => (run.status, run.reason) = (Status::Interrupted, Some("its driver stopped".into())),
        }
        let mut recent = Vec::new();
        while let (Some(seq), None) = (decided, &recapped) {
            let Decided { decision, suspension, recap, earlier } = self.decision_at(id, seq)?;
            (recapped, decided) = (recap.map(|recap| (suspension, recap, decision.gate.number())), earlier);
            recent.push(decision);
        }
        if let Some((suspension, recap, gate)) = recapped {
            run.decisions = self.recapped_decisions(&self.recaps(suspension, recap, gate)?)?;
        }
        run.decisions.extend(recent.into_iter().rev());
        Ok(run)
    }

    /// A segment's last record, and the latest segment before it that holds a decision.
    pub(super) fn last_record(&self, segment: &Segment) -> Result<(Record, Option<u64>)> {
        let (leaf, bytes) = (&segment.leaf, self.segment_bytes(segment)?);
        let text = SegmentText::parse(&bytes)?;
        let record = text.last()?;
        if record.stage() != leaf.stage || text.decided.is_some_and(|seq| seq >= leaf.seq) {
            return Err(Error::corrupt(format!("segment {} of run {} disagrees with its leaf", leaf.seq, leaf.run)));
        }
        Ok((record, text.decided))
    }

    /// The decision in segment `seq`, fully checked.
    fn decision_at(&self, run: &RunId, seq: u64) -> Result<Decided> {
        let segment = self.numbered_segment(run, seq)?;
        let suspension = self.numbered_segment(run, seq.saturating_sub(1))?;
        let mut found: Option<Box<Decision>> = None;
        let (origin, bytes) = (self.verifier_key().origin(), self.segment_bytes(&segment)?);
        SegmentText::parse(&bytes)?.check(origin, &segment.leaf, Some(suspension.leaf.stage), |record| {
            found = if let Record::Decision(decision) = record { Some(decision) } else { None };
            Ok(())
        })?;
        // The suspension's header leads on, since the decision's own may be written by a key that cannot write runs.
        match (found, self.last_record(&suspension)?) {
            (Some(decision), (Record::Gate { number, recap, .. }, earlier)) if decision.gate().number() == number => {
                decision.check_leaf(suspension.hash)?;
                let (gate, verdict, key) = (decision.gate().clone(), decision.verdict(), decision.key());
                let (decider, at, reason) =
                    (self.actor(&segment)?, segment.commit.time, Some(decision.reason().to_owned()));
                let (by, signed_by) = (decider.name().to_owned(), decider.key_name);
                let decision = DecisionInfo { gate, verdict, by, signed_by, key, at, reason };
                Ok(Decided { decision, suspension, recap, earlier })
            }
            _ => Err(Error::corrupt(format!("segment {seq} of run {run} does not decide the gate before it"))),
        }
    }

    fn erased_decisions(&self, last: &Segment) -> Result<Vec<DecisionInfo>> {
        let (run, mut decisions) = (&last.leaf.run, Vec::new());
        for seq in 0..=last.leaf.seq {
            let segment = self.numbered_segment(run, seq)?;
            let Some(key) = segment.leaf.decider else { continue };
            let gate = Gate::new(run.clone(), decisions.len() as u64 + 1);
            let verdict =
                if segment.leaf.stage == StatusKind::Approved { Verdict::Approved } else { Verdict::Rejected };
            let (decider, at) = (self.actor(&segment)?, segment.commit.time);
            let (by, signed_by) = (decider.name().to_owned(), decider.key_name);
            decisions.push(DecisionInfo { gate, verdict, by, signed_by, key, at, reason: None });
        }
        Ok(decisions)
    }

    /// The value that `output` stands for. `numbered` gives the segments that hold its long texts.
    pub(super) fn output(
        &self,
        input: &Value,
        output: &Output,
        numbered: impl Fn(u64) -> Result<Segment>,
    ) -> Result<Value> {
        let mut value = input.clone();
        value.apply(&output.patch);
        let mut keys_by_segment = BTreeMap::<u64, Vec<_>>::new();
        output.from.iter().for_each(|(key, seq)| keys_by_segment.entry(*seq).or_default().push(key));
        for (seq, keys) in keys_by_segment {
            let segment = numbered(seq)?;
            let (run, bytes, mut written) = (&segment.leaf.run, self.segment_bytes(&segment)?, Value::new());
            for record in SegmentText::parse(&bytes)?.records() {
                match record? {
                    Record::Result { patch, .. } => written.overwrite(&patch.set),
                    Record::Decision(decision) => written.overwrite(decision.input()),
                    _ => {}
                }
            }
            for key in keys {
                let missing = || Error::corrupt(format!("segment {seq} of run {run} lacks a part of the output"));
                value.insert(key.clone(), written.shared(key).ok_or_else(missing)?.clone());
            }
        }
        Ok(value)
    }
}

fn status_of(stage: StatusKind, run: &RunId, gate: u64) -> Status {
    match stage {
        StatusKind::Running => Status::Running,
        StatusKind::Interrupted => Status::Interrupted,
        StatusKind::Suspended => Status::Suspended(Gate::new(run.clone(), gate)),
        StatusKind::Approved => Status::Approved,
        StatusKind::InDoubt => Status::InDoubt,
        StatusKind::Succeeded => Status::Succeeded,
        StatusKind::Failed => Status::Failed,
        StatusKind::Rejected => Status::Rejected,
        StatusKind::Cancelled => Status::Cancelled,
    }
}
