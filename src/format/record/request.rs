//! What an approver is shown at a gate.

use serde::{Deserialize, Serialize};

use super::decision::Shown;
use super::{Answer, Approver, CapabilityChange, Decision, Format, Gate, Pin, ServedBy, Value, document};
use crate::base::digest::Digest;
use crate::base::error::{ErrorCause, Result};
use crate::base::id::RomId;
use crate::base::key::Signer;
use crate::base::time::Timestamp;

/// What is being approved at an open gate. As JSON it travels to an approver who has no archive.
///
/// ```
/// # let folder = tempfile::tempdir().unwrap();
/// # let archive = romdb::Archive::create(folder.path().join("agent.romdb"), romdb::Key::generate()?)?;
/// # let host = romdb::Host::new(&archive);
/// # let json = r#"{"type": "Pipeline", "steps": [{"type": "Suspend", "reason": "read the draft"}]}"#;
/// # let plan = host.save_plan(&"dsl://agent/mail".parse()?, json)?;
/// # let run = host.run(plan.id()).start()?;
/// # let gate = run.gate().unwrap();
/// use romdb::{Answer, Key, Role, Status};
///
/// let reviewer = Key::generate()?;
/// archive.add_key("reviewer", reviewer.public_key(), &[Role::Approve])?;
///
/// let request = archive.gate(gate)?;
/// assert_eq!(request.reason(), "read the draft");
/// let decision = request.sign(Answer::approve("looks right"), &reviewer)?;
/// assert_eq!(archive.submit(&decision)?.status(), &Status::Approved);
/// # Ok::<(), romdb::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct GateRequest {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) approver: Option<Approver>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) call: Option<GatedCall>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) changed: Vec<CapabilityChange>,
    /// What a server adds to a request. The run's records do not hold it, so it is neither written nor signed.
    #[serde(default, skip_serializing)]
    pub(crate) changed_now: Vec<CapabilityChange>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) edited_by: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) expires_at: Option<Timestamp>,
    pub(crate) format: Format,
    pub(crate) gate: Gate,
    /// The leaf hash of the segment that suspended the run.
    pub(crate) leaf: Digest,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) materials: Vec<Pin>,
    pub(crate) origin: String,
    pub(crate) plan: RomId,
    pub(crate) plan_digest: Digest,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) prompt: Option<String>,
    pub(crate) reason: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) signed_by: Option<String>,
    pub(crate) started_by: String,
    #[serde(skip)]
    pub(crate) unsigned: Context,
    pub(crate) upcoming_args: Vec<UpcomingArgs>,
    pub(crate) upcoming_args_omitted: u64,
    pub(crate) upcoming_calls: Vec<String>,
    pub(crate) value: Value,
}

/// The materials and the prompt of a run that romdb 0.1 started. They are shown, but stored decisions were signed on
/// requests without them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Context {
    materials: Vec<Pin>,
    prompt: Option<String>,
}

/// What a plan hands to a capability beside the run's value, from [`GateRequest::upcoming_args`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct UpcomingArgs {
    /// The `args` of the plan's node.
    pub args: Value,
    /// The capability that it calls.
    pub capability: String,
}

/// The one call that a gate stands before, from [`GateRequest::call`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct GatedCall {
    /// The `args` of the plan's node. The call also gets the request's [`value`](GateRequest::value).
    pub args: Value,
    /// The capability to be called.
    pub capability: String,
    /// The [id](crate::Call::id) under which the call will be made.
    pub id: String,
    /// The program that stood behind the capability when the gate opened. A function of the host has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub served_by: Option<ServedBy>,
}

impl GateRequest {
    /// Reads a request that was written as JSON.
    ///
    /// # Errors
    /// *Unsupported version* if it has a later format; *limit* past [`GATE_JSON_BYTES`](crate::limits::GATE_JSON_BYTES); *invalid* if it
    /// is anything else.
    pub fn from_json(json: &[u8]) -> Result<Self> {
        document::read("a gate request", ErrorCause::MalformedGateRequest, json)
    }

    /// Writes it as JSON that [`from_json`](Self::from_json) accepts.
    ///
    /// # Errors
    /// *Limit* past [`GATE_JSON_BYTES`](crate::limits::GATE_JSON_BYTES).
    pub fn to_json(&self) -> Result<Vec<u8>> {
        document::write("the request", self)
    }

    /// The gate.
    pub fn gate(&self) -> &Gate {
        &self.gate
    }

    /// The name of the archive that holds the run.
    pub fn origin(&self) -> &str {
        &self.origin
    }

    /// The run's plan.
    pub fn plan(&self) -> &RomId {
        &self.plan
    }

    /// The digest of that plan.
    pub fn plan_digest(&self) -> Digest {
        self.plan_digest
    }

    /// Why the run stopped.
    pub fn reason(&self) -> &str {
        &self.reason
    }

    /// The one call that an approval covers, if the host's policy opened this gate. A plan's own gate has none.
    pub fn call(&self) -> Option<&GatedCall> {
        self.call.as_ref()
    }

    /// Who may approve, if not everyone with the `approve` role may.
    pub fn approver(&self) -> Option<&Approver> {
        self.approver.as_ref()
    }

    /// Who changed the value by hand, if no second person has approved that yet.
    pub fn edited_by(&self) -> &[String] {
        &self.edited_by
    }

    /// When the gate can no longer be decided.
    pub fn expires_at(&self) -> Option<Timestamp> {
        self.expires_at
    }

    /// The run's prompt, which every call gets.
    pub fn prompt(&self) -> Option<&str> {
        self.prompt.as_deref().or(self.unsigned.prompt.as_deref())
    }

    /// The materials pinned to the run, which every call gets.
    pub fn materials(&self) -> impl ExactSizeIterator<Item = (&RomId, Digest)> {
        let pins = if self.materials.is_empty() { &self.unsigned.materials } else { &self.materials };
        pins.iter().map(|pin| (&pin.id, pin.digest))
    }

    /// The capabilities that the run's records show to have changed since it began.
    /// [`Host::changed_capabilities`](crate::Host::changed_capabilities) looks at them as they are now.
    pub fn changed(&self) -> &[CapabilityChange] {
        &self.changed
    }

    /// What the server that gave this request found with [`Host::changed_capabilities`](crate::Host::changed_capabilities).
    /// No decision signs this list, and [`to_json`](Self::to_json) leaves it out.
    pub fn changed_now(&self) -> &[CapabilityChange] {
        &self.changed_now
    }

    /// The capabilities that the run may call before it next suspends, each once, in the order it can reach them.
    pub fn upcoming_calls(&self) -> &[String] {
        &self.upcoming_calls
    }

    /// The args with which the run may call those capabilities. Each distinct pair of a capability and args is listed
    /// once, in the same order. The list holds at most 1,000 pairs and 1 MiB of text.
    pub fn upcoming_args(&self) -> &[UpcomingArgs] {
        &self.upcoming_args
    }

    /// How many pairs did not fit in [`upcoming_args`](Self::upcoming_args). If any are left out, read the plans to
    /// learn all that the run may do.
    pub fn upcoming_args_omitted(&self) -> u64 {
        self.upcoming_args_omitted
    }

    /// The subject who started the run, or else the name of the key.
    pub fn started_by(&self) -> &str {
        &self.started_by
    }

    /// The name of the key that signed the run's start. A subject in [`started_by`](Self::started_by) is that key's
    /// claim. A request that was read from JSON may lack this name.
    pub fn signed_by(&self) -> Option<&str> {
        self.signed_by.as_deref()
    }

    /// The value with which the run would go on.
    pub fn value(&self) -> &Value {
        &self.value
    }

    /// Signs an answer, with no archive at hand. The signature also covers this request. If the request was altered on
    /// its way to the approver, the archive refuses the decision.
    ///
    /// # Errors
    /// *Invalid* or *limit* for an answer with a blank key or too long a reason; any error of the signer.
    pub fn sign(&self, answer: Answer, signer: &dyn Signer) -> Result<Decision> {
        let shown = Shown { digest: document::digest(self)?, format: self.format };
        Decision::sign(&self.origin, &self.gate, self.leaf, answer, None, Some(shown), signer)
    }

    /// This request, in the lowest format that has all its members.
    pub(crate) fn in_lowest_format(self) -> Self {
        let Self { approver, call, changed, edited_by, expires_at, materials, prompt, .. } = &self;
        let has_lists = !(changed.is_empty() && edited_by.is_empty() && materials.is_empty());
        let has_more = has_lists || approver.is_some() || call.is_some() || expires_at.is_some() || prompt.is_some();
        Self { format: Format::second_if(has_more), ..self }
    }

    /// This request as romdb 0.1 signs it, with the prompt and the materials only beside its JSON.
    pub(crate) fn without_signed_context(self) -> Self {
        let unsigned = Context { materials: self.materials, prompt: self.prompt };
        Self { materials: Vec::new(), prompt: None, unsigned, ..self }
    }

    /// Whether this request has `digest`. The member `signed_by` is optional, so the request is hashed both with and
    /// without it.
    pub(super) fn has_digest(self, digest: Digest) -> Result<bool> {
        Ok(document::digest(&self)? == digest || document::digest(&Self { signed_by: None, ..self })? == digest)
    }
}
