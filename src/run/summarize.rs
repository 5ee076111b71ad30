//! Summing up a run without re-executing it.
//!
//! A summary reads a run's first and last segments, two for each decision, and those that hold a long output.

use std::collections::BTreeMap;

use super::call::call_id;
use super::lock::RunLock;
use super::summary::DRIVER_DIED;
use super::{CallInDoubt, DecisionInfo, Run, Status};
use crate::archive::{Reader, Segment};
use crate::error::{Error, Result};
use crate::id::RunId;
use crate::record::{Decision, Effect, Gate, Output, Pin, Record, SegmentText, Value, Verdict};
use crate::status::StatusKind;

impl Reader {
    /// A run as it stands.
    ///
    /// # Errors
    /// *Not found*; *corrupt* or *untrusted* if the records that are read, or their signers, do not check.
    pub fn run(&self, id: &RunId) -> Result<Run> {
        self.run_from(self.newest_segment(id)?)
    }

    pub(super) fn run_from(&self, mut last: Segment) -> Result<Run> {
        loop {
            let is_driven = last.leaf.stage == StatusKind::Running && RunLock::is_held(self, &last.leaf.run);
            if last.leaf.stage != StatusKind::Running || is_driven {
                return self.summarize(&last, is_driven);
            }
            // The driver is gone, but may have committed again since `last` was read.
            let newest = self.newest_segment(&last.leaf.run)?;
            if newest.hash == last.hash {
                return self.summarize(&last, false);
            }
            last = newest;
        }
    }

    /// The run as of its segment `last`.
    pub(super) fn summarize(&self, last: &Segment, is_driven: bool) -> Result<Run> {
        let id = &last.leaf.run;
        let first = self.numbered_segment(id, 0)?;
        let (Some(plan), Some(&digest)) = (first.leaf.plan.clone(), first.leaf.uses.first()) else {
            return Err(Error::corrupt(format!("run {id} names no plan")));
        };
        let status = status_of(last.leaf.stage, id, 0);
        let mut run = Run {
            id: id.clone(),
            plan: Pin { digest, id: plan },
            called_plans: Vec::new(),
            materials: Vec::new(),
            environment: None,
            ended_at: status.is_finished().then_some(last.commit.time),
            status,
            output: None,
            failure: None,
            reason: None,
            doubt: None,
            log: None,
            started_at: first.commit.time,
            started_by: self.actor(&first)?,
            decisions: Vec::new(),
            erased: last.erased,
        };
        if last.erased {
            run.decisions = self.erased_decisions(last)?;
            return Ok(run);
        }

        let start = self.start_of(&first)?;
        run.called_plans = start.plans.iter().skip(1).cloned().collect();
        (run.materials, run.environment) = (start.materials.clone(), Some(start.environment.clone()));
        let (record, mut decided) = self.last_record(last)?;
        run.log = record.log();
        let doubt = |capability: &str, number| {
            Some(CallInDoubt { capability: capability.to_owned(), id: call_id(self.first_leaf_hash(), id, number) })
        };
        match record {
            Record::Gate { number, reason, .. } => {
                (run.status, run.reason) = (status_of(StatusKind::Suspended, id, number), Some(reason.to_string()));
            }
            Record::Decision(decision) => {
                (decided, run.reason) = (Some(last.leaf.seq), Some(decision.reason().to_owned()));
                run.log = self.last_record(&self.numbered_segment(id, last.leaf.seq.saturating_sub(1))?)?.0.log();
            }
            Record::Pause { reason, .. } => run.reason = Some(reason),
            Record::Cancel { reason, .. } => {
                run.reason = Some(reason);
                // A cancellation is alone in its segment, and settles nothing.
                let before = self.numbered_segment(id, last.leaf.seq.saturating_sub(1))?;
                if let Record::Call { capability, effect: Effect::Once, number }
                | Record::Doubt { capability, number, .. } = self.last_record(&before)?.0
                {
                    run.doubt = doubt(&capability, number);
                }
            }
            Record::Doubt { capability, number, reason, .. } => {
                (run.doubt, run.reason) = (doubt(&capability, number), Some(reason));
            }
            Record::Succeed { output, .. } => run.output = Some(self.output(id, &start.input, &output)?),
            Record::Fail { error, .. } => run.failure = Some(error),
            _ if is_driven => {}
            Record::Call { capability, effect: Effect::Once, number } => {
                (run.status, run.doubt) = (Status::InDoubt, doubt(&capability, number));
                run.reason = Some(DRIVER_DIED.into());
            }
            _ => (run.status, run.reason) = (Status::Interrupted, Some("its driver stopped".into())),
        }
        while let Some(seq) = decided {
            let (decision, earlier) = self.decision_at(id, seq)?;
            run.decisions.push(decision);
            decided = earlier;
        }
        run.decisions.reverse();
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

    /// The decision in segment `seq`, fully checked, and the segment of the one before it.
    fn decision_at(&self, run: &RunId, seq: u64) -> Result<(DecisionInfo, Option<u64>)> {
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
            (Some(decision), (Record::Gate { number, .. }, earlier)) if decision.gate().number() == number => {
                decision.check_leaf(suspension.hash)?;
                let (gate, verdict, key) = (decision.gate().clone(), decision.verdict(), decision.key());
                let (by, at, reason) = (self.actor(&segment)?, segment.commit.time, Some(decision.reason().to_owned()));
                Ok((DecisionInfo { gate, verdict, by, key, at, reason }, earlier))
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
            let (by, at) = (self.actor(&segment)?, segment.commit.time);
            decisions.push(DecisionInfo { gate, verdict, by, key, at, reason: None });
        }
        Ok(decisions)
    }

    fn output(&self, run: &RunId, input: &Value, output: &Output) -> Result<Value> {
        let mut value = input.clone();
        value.apply(&output.patch);
        let mut keys_by_segment = BTreeMap::<u64, Vec<_>>::new();
        output.from.iter().for_each(|(key, seq)| keys_by_segment.entry(*seq).or_default().push(key));
        for (seq, keys) in keys_by_segment {
            let (bytes, mut written) = (self.segment_bytes(&self.numbered_segment(run, seq)?)?, Value::new());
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
