//! What is known about a run at a glance.

use std::fmt;

use serde::{Serialize, Serializer};

use crate::base::digest::Digest;
use crate::base::id::{RomId, RunId};
use crate::base::key::PublicKey;
use crate::base::status::StatusKind;
use crate::base::time::Timestamp;
use crate::format::record::{Environment, Failure, Gate, Pin, SUSPENDED, Value, Verdict};
use crate::format::trace::LogHash;

/// Why a call is in doubt after a crash.
pub(super) const DRIVER_DIED: &str = "its driver stopped during the call";

/// Where a run stands.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Status {
    /// A living driver is advancing it.
    Running,
    /// The run was paused, or its driver died at a point where that does no harm. Resuming continues the run.
    Interrupted,
    /// It waits for a decision on this gate.
    Suspended(Gate),
    /// Its gate is approved. Resuming continues it.
    Approved,
    /// Someone has to settle a call. It must not happen twice and its outcome is unknown, or it failed under
    /// [`OnError::Pause`](crate::OnError::Pause).
    InDoubt,
    /// It reached the end of its plan.
    Succeeded,
    /// A call failed, or it met the step limit.
    Failed,
    /// A gate was rejected.
    Rejected,
    /// Someone ended it.
    Cancelled,
}

impl Status {
    /// Which status this is, without its gate.
    pub fn kind(&self) -> StatusKind {
        match self {
            Self::Running => StatusKind::Running,
            Self::Interrupted => StatusKind::Interrupted,
            Self::Suspended(_) => StatusKind::Suspended,
            Self::Approved => StatusKind::Approved,
            Self::InDoubt => StatusKind::InDoubt,
            Self::Succeeded => StatusKind::Succeeded,
            Self::Failed => StatusKind::Failed,
            Self::Rejected => StatusKind::Rejected,
            Self::Cancelled => StatusKind::Cancelled,
        }
    }

    /// The status's stable name, such as `in_doubt`.
    pub fn as_str(&self) -> &'static str {
        self.kind().as_str()
    }

    /// Whether the run is over for good.
    pub fn is_finished(&self) -> bool {
        self.kind().is_finished()
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

/// A committed decision.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct DecisionInfo {
    /// The gate.
    pub gate: Gate,
    /// What was decided.
    #[serde(rename = "decision")]
    pub verdict: Verdict,
    /// The subject who decided, or else the name of the key.
    pub by: String,
    /// The name of the key that signed the decision. A subject in `by` is that key's claim.
    pub signed_by: String,
    /// The key that signed the decision.
    pub key: PublicKey,
    /// When it was committed.
    pub at: Timestamp,
    /// The decider's reason. It is `None` if the run is erased.
    pub reason: Option<String>,
}

impl DecisionInfo {
    /// Who decided, for messages. A subject is shown with the key that acted for the subject.
    pub(super) fn actor(&self) -> String {
        if self.by == self.signed_by { self.by.clone() } else { format!("{} (key {})", self.by, self.signed_by) }
    }
}

/// A call that waits to be settled, from [`Run::call_in_doubt`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct CallInDoubt {
    /// The capability that was called.
    pub capability: String,
    /// The call's [id](crate::Call::id). Use it to ask the called system what became of the call.
    pub id: String,
    /// The call's failure, if it waits because of [`OnError::Pause`](crate::OnError::Pause). Otherwise its outcome is
    /// unknown.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<Failure>,
}

/// A run as it stood when it was read. It serializes as the JSON that the command line prints.
///
/// For an erased run, only what the ledger holds is known: the plan, status, times, starter and deciders.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Run {
    pub(super) id: RunId,
    pub(super) plan: Pin,
    pub(super) called_plans: Vec<Pin>,
    pub(super) materials: Vec<Pin>,
    pub(super) environment: Option<Environment>,
    pub(super) status: Status,
    pub(super) gate_expires_at: Option<Timestamp>,
    pub(super) output: Option<Value>,
    pub(super) failure: Option<Failure>,
    pub(super) reason: Option<String>,
    pub(super) doubt: Option<CallInDoubt>,
    pub(super) log: Option<LogHash>,
    pub(super) started_at: Timestamp,
    pub(super) started_by: String,
    pub(super) signed_by: String,
    pub(super) updated_at: Timestamp,
    pub(super) ended_at: Option<Timestamp>,
    pub(super) decisions: Vec<DecisionInfo>,
    pub(super) erased: bool,
}

impl Run {
    /// The run's id.
    pub fn id(&self) -> &RunId {
        &self.id
    }

    /// Where it stands.
    pub fn status(&self) -> &Status {
        &self.status
    }

    /// The gate at which it is suspended.
    pub fn gate(&self) -> Option<&Gate> {
        if let Status::Suspended(gate) = &self.status { Some(gate) } else { None }
    }

    /// When its gate can no longer be decided. From then on, [resuming](crate::Host::resume) the run cancels it.
    pub fn gate_expires_at(&self) -> Option<Timestamp> {
        self.gate_expires_at
    }

    /// Whether it is suspended at a gate whose time is up, and its cancellation is still to be recorded.
    pub fn has_expired_gate(&self) -> bool {
        self.gate_expires_at.is_some_and(|deadline| deadline <= Timestamp::now())
    }

    /// Its last value, if it succeeded.
    pub fn output(&self) -> Option<&Value> {
        self.output.as_ref()
    }

    /// Why it failed.
    pub fn failure(&self) -> Option<&Failure> {
        self.failure.as_ref()
    }

    /// The run's error code, as AIKernel would give it: the code of the failure, or `SUSPENDED` at a gate.
    pub fn error_code(&self) -> Option<&str> {
        self.gate().map(|_| SUSPENDED).or(self.failure.as_ref().map(Failure::code))
    }

    /// Why the run stands where it does, for people. This is the reason for its gate, interruption, doubt, decision or
    /// cancellation, or else the message of its failure.
    pub fn message(&self) -> Option<&str> {
        self.reason.as_deref().or(self.failure.as_ref().map(Failure::message))
    }

    /// The call that has to be [settled](crate::Host::settle), if the run is in doubt.
    ///
    /// A cancelled run can have such a call too, if it was cancelled while in doubt or during a call that must not
    /// happen twice. That call stays here until its result is recorded.
    pub fn call_in_doubt(&self) -> Option<&CallInDoubt> {
        self.doubt.as_ref()
    }

    /// The count and hash of the run's replay log at its last stop. This is `None` while the run is running and after a
    /// crash. [`Reader::run_log`](crate::Reader::run_log) can work them out at any time.
    pub fn log_hash(&self) -> Option<LogHash> {
        self.log
    }

    /// Its plan.
    pub fn plan(&self) -> &RomId {
        &self.plan.id
    }

    /// The digest of its plan.
    pub fn plan_digest(&self) -> Digest {
        self.plan.digest
    }

    /// Every other plan that it can call, by id.
    pub fn called_plans(&self) -> impl ExactSizeIterator<Item = (&RomId, Digest)> {
        self.called_plans.iter().map(|pin| (&pin.id, pin.digest))
    }

    /// The materials pinned to it.
    pub fn materials(&self) -> impl ExactSizeIterator<Item = (&RomId, Digest)> {
        self.materials.iter().map(|pin| (&pin.id, pin.digest))
    }

    /// The environment that it froze.
    pub fn environment(&self) -> Option<&Environment> {
        self.environment.as_ref()
    }

    /// When its start was committed.
    pub fn started_at(&self) -> Timestamp {
        self.started_at
    }

    /// The subject who started it, or else the name of the key.
    pub fn started_by(&self) -> &str {
        &self.started_by
    }

    /// The name of the key that signed the run's start. A subject in [`started_by`](Self::started_by) is that key's
    /// claim.
    pub fn signed_by(&self) -> &str {
        &self.signed_by
    }

    /// When its latest record was committed.
    pub fn updated_at(&self) -> Timestamp {
        self.updated_at
    }

    /// When it was over for good.
    pub fn ended_at(&self) -> Option<Timestamp> {
        self.ended_at
    }

    /// The decisions on its gates, in order.
    pub fn decisions(&self) -> &[DecisionInfo] {
        &self.decisions
    }

    /// Whether its records were erased.
    pub fn is_erased(&self) -> bool {
        self.erased
    }
}

impl Serialize for Run {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        RunDescription::of(self).serialize(serializer)
    }
}

/// The members of a run's JSON, in order. The command line and the server both show a run from this description.
#[derive(Serialize)]
pub(crate) struct RunDescription<'a> {
    pub(crate) run: &'a RunId,
    pub(crate) plan: &'a RomId,
    pub(crate) status: &'static str,
    pub(crate) output: Option<&'a Value>,
    pub(crate) error_code: Option<&'a str>,
    pub(crate) message: Option<&'a str>,
    pub(crate) gate: Option<&'a Gate>,
    pub(crate) gate_expires_at: Option<Timestamp>,
    pub(crate) call_in_doubt: Option<&'a CallInDoubt>,
    pub(crate) replay_log_count: Option<u64>,
    pub(crate) replay_log_hash: Option<String>,
    pub(crate) plan_digest: Digest,
    pub(crate) called_plans: DigestsById<'a>,
    pub(crate) materials: DigestsById<'a>,
    pub(crate) started_at: Timestamp,
    pub(crate) started_by: &'a str,
    pub(crate) signed_by: &'a str,
    pub(crate) updated_at: Timestamp,
    pub(crate) ended_at: Option<Timestamp>,
    pub(crate) decisions: &'a [DecisionInfo],
    pub(crate) erased: bool,
}

impl<'a> RunDescription<'a> {
    pub(crate) fn of(run: &'a Run) -> Self {
        Self {
            run: &run.id,
            plan: &run.plan.id,
            status: run.status.as_str(),
            output: run.output(),
            error_code: run.error_code(),
            message: run.message(),
            gate: run.gate(),
            gate_expires_at: run.gate_expires_at,
            call_in_doubt: run.call_in_doubt(),
            replay_log_count: run.log.map(|log| log.count()),
            replay_log_hash: run.log.map(|log| log.to_string()),
            plan_digest: run.plan.digest,
            called_plans: DigestsById(&run.called_plans),
            materials: DigestsById(&run.materials),
            started_at: run.started_at,
            started_by: &run.started_by,
            signed_by: &run.signed_by,
            updated_at: run.updated_at,
            ended_at: run.ended_at,
            decisions: &run.decisions,
            erased: run.erased,
        }
    }
}

/// Pinned ROMs, which serialize as an object from each id to its digest.
pub(crate) struct DigestsById<'a>(&'a [Pin]);

impl Serialize for DigestsById<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|pin| (&pin.id, pin.digest)))
    }
}
