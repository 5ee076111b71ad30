//! Showing and deciding gates.

use super::execution::{Execution, Suspension};
use super::journal::append_one;
use super::recaps::Belief;
use super::restore::restore;
use super::summarize::summarize;
use super::{Run, Status, expiry};
use crate::archive::{Archive, Reader};
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::status::StatusKind;
use crate::format::leaf::{Role, Segment};
use crate::format::record::{Answer, Decision, Gate, GateRequest, Record, SegmentEnd};

/// A gate that awaits its decision.
struct OpenGate {
    /// The segment that suspended the run. It is the run's last segment.
    suspension: Segment,
    /// The segment of the run's previous decision.
    decided: Option<u64>,
    /// Whether the host's policy opened the gate, and may say who decides it.
    is_for_one_call: bool,
}

/// What is being approved at `gate`.
pub(super) fn request(reader: &Reader, gate: &Gate) -> Result<GateRequest> {
    let open = OpenGate::find(reader, gate)?;
    open.execution(reader)?.request(open.place(reader))
}

/// Signs `answer` with the archive's key, and commits the decision.
pub(super) fn decide(archive: &Archive, gate: &Gate, answer: Answer) -> Result<Run> {
    archive.require_pinned()?;
    archive.require_role(Role::Approve)?;
    let open = OpenGate::find_or_expire(archive, gate)?;
    let (origin, subject) = (archive.verifier_key().origin(), archive.subject().map(str::to_owned));
    let decision = Decision::sign(origin, gate, open.suspension.hash, answer, subject, None, archive.signer())?;
    open.commit(archive, decision)
}

/// The error that `archive`'s key and subject would get from the gate's approver rule for `verdict`, if any.
#[cfg(feature = "server")]
pub(crate) fn check_verdict(archive: &Archive, gate: &Gate, verdict: crate::format::record::Verdict) -> Result<()> {
    let open = OpenGate::find(archive, gate)?;
    if !open.is_for_one_call {
        return Ok(());
    }
    open.execution(archive)?.check_verdict(&super::party::acting(archive, Role::Approve)?, verdict)
}

/// Checks and commits a decision that was signed elsewhere.
pub(super) fn submit(archive: &Archive, decision: &Decision) -> Result<Run> {
    archive.require_pinned()?;
    decision.check_signature(archive.verifier_key().origin())?;
    archive.keyring()?.require(&decision.key(), Role::Approve, u64::MAX)?;
    let open = OpenGate::find_or_expire(archive, decision.gate())?;
    decision.check_leaf(open.suspension.hash)?;
    open.commit(archive, decision.clone())
}

impl OpenGate {
    /// Finds `gate`, or says why it is not open.
    fn find(reader: &Reader, gate: &Gate) -> Result<Self> {
        let last = reader.newest_segment(gate.run())?;
        if last.leaf.stage == StatusKind::Suspended
            && let SegmentEnd { record, decided } = reader.end_of(&last)?
            && let Record::Gate { call, number, .. } = record
            && number == gate.number()
        {
            let expired = expiry::refusal(&last, &record);
            return expired.map_or(Ok(Self { suspension: last, decided, is_for_one_call: call.is_some() }), Err);
        }
        Err(expiry::recorded(reader, &last, gate)?
            .map_or_else(|| reader.run(gate.run()).map(|run| not_open(&run, gate)), Ok)?)
    }

    /// As [`find`](Self::find). If the gate has expired, this also cancels its run, provided that the key may write.
    fn find_or_expire(archive: &Archive, gate: &Gate) -> Result<Self> {
        let found = Self::find(archive, gate);
        if found.as_ref().is_err_and(|error| error.code() == expiry::GATE_EXPIRED)
            && archive.require_role(Role::Write).is_ok()
        {
            expiry::cancel_if_expired(archive, archive.newest_segment(gate.run())?)?;
        }
        found
    }

    fn execution(&self, reader: &Reader) -> Result<Execution> {
        restore(reader, &self.suspension, Belief::AnyWriter, None)
    }

    fn place<'a>(&self, reader: &'a Reader) -> Suspension<'a> {
        let Segment { hash, commit, .. } = &self.suspension;
        Suspension { origin: reader.verifier_key().origin(), leaf: *hash, committed_at: commit.time }
    }

    /// Checks `decision` against the run. Most decisions need no check, and the run is then not read.
    fn check(&self, reader: &Reader, decision: &Decision) -> Result<()> {
        if !self.is_for_one_call && !decision.answers_request() && decision.input().is_empty() {
            return Ok(());
        }
        let (execution, keyring) = (self.execution(reader)?, reader.keyring()?);
        decision.check_request(|| execution.request(self.place(reader)))?;
        execution
            .check_decider(decision, &decision.party(keyring.require(&decision.key(), Role::Approve, u64::MAX)?))?;
        let mut value = execution.value().clone();
        value.apply(&decision.change());
        value.check_size("the run's value with the decision's input")
    }

    fn commit(&self, archive: &Archive, decision: Decision) -> Result<Run> {
        self.check(archive, &decision)?;
        let gate = decision.gate().clone();
        match append_one(archive, &self.suspension, Record::Decision(Box::new(decision)), self.decided) {
            // Someone else added to the run first. Looking for the gate again gives the error that says who.
            Err(error) if error.kind() == ErrorKind::Conflict => Err(Self::find(archive, &gate).err().unwrap_or(error)),
            appended => summarize(archive, &appended?),
        }
    }
}

/// The error for a gate of `run` that is decided, will never be reached, or has not been reached yet.
fn not_open(run: &Run, gate: &Gate) -> Error {
    if let Some(decision) = run.decisions().iter().find(|decision| decision.gate == *gate) {
        let reason = decision.reason.as_deref().filter(|reason| !reason.trim().is_empty());
        let reason = reason.map_or(String::new(), |reason| format!(": {reason:.200}"));
        let (verdict, by, at) = (decision.verdict, decision.actor(), decision.at);
        return Error::conflict(format!("{gate} was already {verdict} by {by} at {at}{reason}"))
            .with_code("ALREADY_DECIDED");
    }
    let status = run.status();
    if status.is_finished() {
        let reason = run.message().filter(|reason| *status == Status::Cancelled && !reason.trim().is_empty());
        let reason = reason.map_or(String::new(), |reason| format!(": {reason:.400}"));
        return Error::conflict(format!("{gate} cannot be decided: the run is over ({status}){reason}"));
    }
    let error = Error::not_found(format!("run {} has not reached gate {}; it is {status}", run.id(), gate.number()));
    match run.gate() {
        Some(open) => error.with_help(format!("its open gate is {open}")),
        None => error,
    }
}
