//! Showing and deciding gates.

use super::Run;
use super::recaps::Belief;
use crate::archive::{Archive, NewSegment, Reader};
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::status::StatusKind;
use crate::format::leaf::{Role, Segment};
use crate::format::record::{Answer, Decision, Gate, GateRequest, Record, SegmentBuffer};

impl Reader {
    /// What is being approved at an open gate.
    ///
    /// # Errors
    /// *Not found* if the run has not reached the gate; *conflict*, which says who decided what, if it is decided;
    /// otherwise as [`run_log`](Self::run_log).
    pub fn gate(&self, gate: &Gate) -> Result<GateRequest> {
        self.request_at(&self.open_gate(gate)?.0)
    }

    fn request_at(&self, suspension: &Segment) -> Result<GateRequest> {
        self.restore(suspension, Belief::AnyWriter, None)?.request(self.verifier_key().origin(), suspension.hash)
    }

    /// The segment that suspended the run at `gate`, if that is still its last, and the latest decision before it.
    fn open_gate(&self, gate: &Gate) -> Result<(Segment, Option<u64>)> {
        let last = self.newest_segment(gate.run())?;
        if last.leaf.stage == StatusKind::Suspended
            && let (Record::Gate { number, .. }, decided) = self.last_record(&last)?
            && number == gate.number()
        {
            return Ok((last, decided));
        }
        let run = self.run(gate.run())?;
        Err(match (run.decisions().iter().find(|decision| decision.gate == *gate), run.status()) {
            (Some(decision), _) => {
                let reason = decision.reason.as_deref().filter(|reason| !reason.trim().is_empty());
                let reason = reason.map_or(String::new(), |reason| format!(": {reason:.200}"));
                Error::conflict(format!(
                    "{gate} was already {} by {} at {}{reason}",
                    decision.verdict,
                    decision.actor(),
                    decision.at
                ))
                .with_code("ALREADY_DECIDED")
            }
            (None, status) if status.is_finished() => {
                Error::conflict(format!("{gate} cannot be decided: the run is over ({status})"))
            }
            (None, status) => {
                let error = Error::not_found(format!(
                    "run {} has not reached gate {}; it is {status}",
                    run.id(),
                    gate.number()
                ));
                run.gate().into_iter().fold(error, |error, open| error.with_help(format!("its open gate is {open}")))
            }
        })
    }
}

impl Archive {
    /// Approves a gate, so that [`Host::resume`](super::Host::resume) can continue the run.
    ///
    /// # Errors
    /// As [`decide`](Self::decide).
    pub fn approve(&self, gate: &Gate, reason: impl Into<String>) -> Result<Run> {
        self.decide(gate, Answer::approve(reason))
    }

    /// Rejects a gate, which ends the run.
    ///
    /// # Errors
    /// As [`decide`](Self::decide).
    pub fn reject(&self, gate: &Gate, reason: impl Into<String>) -> Result<Run> {
        self.decide(gate, Answer::reject(reason))
    }

    /// Signs an answer with this handle's key and commits it. Of several answers to one gate, exactly one succeeds.
    ///
    /// # Errors
    /// *Untrusted* unless the key has the `approve` role; *not found* if the run has not reached the gate; *conflict*,
    /// which says who decided what, if it is already decided; *invalid* or *limit* for a bad answer.
    pub fn decide(&self, gate: &Gate, answer: Answer) -> Result<Run> {
        self.require_pinned()?;
        self.require_role(Role::Approve)?;
        let (suspension, decided) = self.open_gate(gate)?;
        let (origin, subject) = (self.verifier_key().origin(), self.subject().map(str::to_owned));
        let decision = Decision::sign(origin, gate, suspension.hash, answer, subject, None, self.signer())?;
        self.commit_decision(decision, &suspension, decided)
    }

    /// Commits a decision that was signed elsewhere, with [`GateRequest::sign`]. Any trusted key may do this.
    ///
    /// # Errors
    /// *Untrusted* if the decision was altered, was made for another archive or on an altered request, or its signer
    /// lacks the `approve` role; otherwise as [`decide`](Self::decide).
    pub fn submit(&self, decision: &Decision) -> Result<Run> {
        self.require_pinned()?;
        decision.check_signature(self.verifier_key().origin())?;
        self.keyring()?.require(&decision.key(), Role::Approve, u64::MAX)?;
        let (suspension, decided) = self.open_gate(decision.gate())?;
        decision.check_leaf(suspension.hash)?;
        decision.check_request(|| self.request_at(&suspension))?;
        self.commit_decision(decision.clone(), &suspension, decided)
    }

    fn commit_decision(&self, decision: Decision, suspension: &Segment, decided: Option<u64>) -> Result<Run> {
        let gate = decision.gate().clone();
        if !decision.input().is_empty() {
            let mut value = self.request_at(suspension)?.value;
            value.apply(&decision.change());
            value.check_size("the run's value with the decision's input")?;
        }
        match self.append_after(suspension, Record::Decision(Box::new(decision)), decided) {
            // Someone else was first, and looking again tells who.
            Err(error) if error.kind() == ErrorKind::Conflict => Err(self.open_gate(&gate).err().unwrap_or(error)),
            result => result,
        }
    }

    /// Commits one record that needs no driver. *Conflict* unless `last` is still the run's last segment.
    pub(super) fn append_after(&self, last: &Segment, record: Record, decided: Option<u64>) -> Result<Run> {
        let decider = if let Record::Decision(decision) = &record { Some(decision.key()) } else { None };
        let (stage, bytes) = (record.stage(), SegmentBuffer::single(&record, decided)?);
        // A decision's input may be large, and the summary reads it back.
        drop(record);
        let segment = self.append_segment(NewSegment {
            run: last.leaf.run.clone(),
            seq: last.leaf.seq + 1,
            prev: Some(last.hash),
            stage,
            plan: None,
            uses: Vec::new(),
            decider,
            bytes,
        })?;
        self.summarize(&segment)
    }
}
