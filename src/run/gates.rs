//! Showing and deciding gates.

use super::Run;
use super::journal::append_one;
use super::recaps::Belief;
use super::restore::restore;
use super::summarize::summarize;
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
}

/// What is being approved at `gate`.
pub(super) fn request(reader: &Reader, gate: &Gate) -> Result<GateRequest> {
    OpenGate::find(reader, gate)?.request(reader)
}

/// Signs `answer` with the archive's key, and commits the decision.
pub(super) fn decide(archive: &Archive, gate: &Gate, answer: Answer) -> Result<Run> {
    archive.require_pinned()?;
    archive.require_role(Role::Approve)?;
    let open = OpenGate::find(archive, gate)?;
    let (origin, subject) = (archive.verifier_key().origin(), archive.subject().map(str::to_owned));
    let decision = Decision::sign(origin, gate, open.suspension.hash, answer, subject, None, archive.signer())?;
    open.commit(archive, decision)
}

/// Checks and commits a decision that was signed elsewhere.
pub(super) fn submit(archive: &Archive, decision: &Decision) -> Result<Run> {
    archive.require_pinned()?;
    decision.check_signature(archive.verifier_key().origin())?;
    archive.keyring()?.require(&decision.key(), Role::Approve, u64::MAX)?;
    let open = OpenGate::find(archive, decision.gate())?;
    decision.check_leaf(open.suspension.hash)?;
    decision.check_request(|| open.request(archive))?;
    open.commit(archive, decision.clone())
}

impl OpenGate {
    /// Finds `gate`, or says why it is not open.
    fn find(reader: &Reader, gate: &Gate) -> Result<Self> {
        let last = reader.newest_segment(gate.run())?;
        if last.leaf.stage == StatusKind::Suspended
            && let SegmentEnd { record: Record::Gate { number, .. }, decided } = reader.end_of(&last)?
            && number == gate.number()
        {
            return Ok(Self { suspension: last, decided });
        }
        Err(not_open(&reader.run(gate.run())?, gate))
    }

    fn request(&self, reader: &Reader) -> Result<GateRequest> {
        let execution = restore(reader, &self.suspension, Belief::AnyWriter, None)?;
        execution.request(reader.verifier_key().origin(), self.suspension.hash)
    }

    fn commit(&self, archive: &Archive, decision: Decision) -> Result<Run> {
        let gate = decision.gate().clone();
        if !decision.input().is_empty() {
            let mut value = self.request(archive)?.value;
            value.apply(&decision.change());
            value.check_size("the run's value with the decision's input")?;
        }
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
        return Error::conflict(format!("{gate} cannot be decided: the run is over ({status})"));
    }
    let error = Error::not_found(format!("run {} has not reached gate {}; it is {status}", run.id(), gate.number()));
    match run.gate() {
        Some(open) => error.with_help(format!("its open gate is {open}")),
        None => error,
    }
}
