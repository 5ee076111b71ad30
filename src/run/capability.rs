//! Capabilities: what they are given, what they answer, and how an answer becomes a record.

use std::any::Any;
use std::collections::HashMap;
use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, Weak};

use super::lock::RunLock;
use crate::digest::Digest;
use crate::error::Error;
use crate::id::{RomId, RunId};
use crate::machine::RUNTIME_ERROR;
use crate::record::{Approval, Effect, Environment, Failure, Patch, Start, Value};

/// The code of a call that failed without choosing one.
pub(crate) const CAPABILITY_FAILED: &str = "CAPABILITY_FAILED";

type Function = dyn Fn(&Call) -> Result<Value, CallError> + Send + Sync;

/// Something that plans can call, with the rules for calling it.
#[derive(Clone)]
pub struct Capability {
    function: Arc<Function>,
    pub(super) effect: Effect,
    pub(super) approval: Option<Approval>,
    /// Why this build cannot make the call. Plans that name it can be saved but not run.
    pub(super) unavailable: Option<Error>,
}

impl Capability {
    /// A capability that must happen at most once a call and needs no approval.
    ///
    /// What `function` returns becomes the run's value. A panic in it fails the run, not the host.
    pub fn new(function: impl Fn(&Call) -> Result<Value, CallError> + Send + Sync + 'static) -> Self {
        Self { function: Arc::new(function), effect: Effect::Once, approval: None, unavailable: None }
    }

    /// Says what a call does to the world.
    #[must_use]
    pub fn effect(mut self, effect: Effect) -> Self {
        self.effect = effect;
        self
    }

    /// Lets plans reach this capability only through an approved gate.
    #[must_use]
    pub fn approval(mut self, approval: Approval) -> Self {
        self.approval = Some(approval);
        self
    }

    /// A capability that plans may name, but that this build cannot call.
    #[cfg(not(feature = "mcp"))]
    pub(super) fn unavailable(error: Error) -> Self {
        Self { unavailable: Some(error.clone()), ..Self::new(move |_| Err(error.clone().into())) }
    }

    pub(super) fn invoke(&self, call: &Call) -> Reply {
        match catch_unwind(AssertUnwindSafe(|| (self.function)(call))) {
            Ok(Ok(output)) => Reply::of(call, &output),
            Ok(Err(CallError { failure, unknown: true })) => Reply::Unknown(failure.message().to_owned()),
            Ok(Err(CallError { failure, .. })) => Reply::Failed(failure),
            Err(panic) => {
                let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
                let message = format!("{} panicked: {}", call.capability(), text.unwrap_or("no message"));
                Reply::Failed(Failure::new("UNHANDLED_EXCEPTION", &message))
            }
        }
    }
}

impl fmt::Debug for Capability {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Capability").field("effect", &self.effect).field("approval", &self.approval).finish()
    }
}

/// How a call ended, in the form that is recorded.
pub(crate) enum Reply {
    Changed(Patch),
    Failed(Failure),
    Unknown(String),
}

impl Reply {
    pub(super) fn of(call: &Call, output: &Value) -> Self {
        let patch = call.input.diff(output);
        if patch.set.has_blank_key() {
            let message = format!("the output of {} has a blank key", call.capability());
            return Self::Failed(Failure::new(RUNTIME_ERROR, &message));
        }
        match output.check_size("its output") {
            Ok(()) => Self::Changed(patch),
            Err(error) => Self::Failed(Failure::new(error.code(), &format!("{}: {error}", call.capability()))),
        }
    }
}

/// Why a call gave no value. `?` turns any error into one with the code `CAPABILITY_FAILED`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CallError {
    failure: Failure,
    unknown: bool,
}

impl CallError {
    /// The call failed, and the run fails with `code`. With the code `SUSPENDED` it stops at a gate instead, and makes
    /// the call anew once that is approved. A blank code becomes `CAPABILITY_FAILED`.
    pub fn new(code: impl AsRef<str>, message: impl AsRef<str>) -> Self {
        let code = Some(code.as_ref()).filter(|code| !code.trim().is_empty()).unwrap_or(CAPABILITY_FAILED);
        Self { failure: Failure::new(code, message.as_ref()), unknown: false }
    }

    /// The call may or may not have taken effect, as after a timeout or a lost connection. A run is then in doubt if
    /// the capability's effect is [`Once`](Effect::Once), and interrupted otherwise.
    pub fn unknown(message: impl AsRef<str>) -> Self {
        Self { unknown: true, ..Self::failed(message) }
    }

    pub(crate) fn failed(message: impl AsRef<str>) -> Self {
        Self::new(CAPABILITY_FAILED, message)
    }
}

impl fmt::Display for CallError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.failure.message())
    }
}

impl<E: std::error::Error> From<E> for CallError {
    fn from(error: E) -> Self {
        let causes = std::iter::successors(error.source(), |cause| cause.source());
        Self::failed(causes.fold(error.to_string(), |message, cause| format!("{message}: {cause}")))
    }
}

/// A ROM that was pinned to a run when it started.
#[derive(Clone)]
pub struct Material {
    pub(crate) id: RomId,
    pub(crate) digest: Digest,
    pub(crate) bytes: Arc<Vec<u8>>,
}

impl Material {
    /// The ROM's id.
    pub fn id(&self) -> &RomId {
        &self.id
    }

    /// The digest of its bytes.
    pub fn digest(&self) -> Digest {
        self.digest
    }

    /// Its bytes.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }
}

impl fmt::Debug for Material {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Material").field(&self.id).field(&self.digest).finish()
    }
}

/// What every call of a run has in common.
#[derive(Clone)]
pub(super) struct Frozen {
    pub(super) run: RunId,
    pub(super) first_leaf: Digest,
    pub(super) start: Arc<Start>,
    pub(super) materials: Vec<Material>,
}

/// What lasts while one driver advances a run. Servers stop before the lock is released.
#[derive(Default)]
pub(crate) struct Workspace {
    /// What capabilities keep between calls, such as a running server, under keys of their choice.
    #[cfg_attr(not(feature = "mcp"), expect(dead_code))]
    pub(crate) sessions: Mutex<HashMap<String, Box<dyn Any + Send>>>,
    pub(super) lock: Option<RunLock>,
}

/// One call to a capability. It is cheap to clone and can move to another thread or task.
#[derive(Clone)]
pub struct Call {
    pub(super) frozen: Arc<Frozen>,
    /// Weak, so that a host which keeps a call does not keep the run locked.
    pub(crate) workspace: Weak<Workspace>,
    pub(super) capability: Arc<str>,
    pub(super) number: u64,
    pub(super) input: Value,
    pub(super) args: Value,
}

impl Call {
    /// The name under which the plan called.
    pub fn capability(&self) -> &str {
        &self.capability
    }

    /// The run.
    pub fn run(&self) -> &RunId {
        &self.frozen.run
    }

    /// An idempotency key of 64 hex digits: the same on every retry of this call, and different for any other call in
    /// any archive.
    pub fn id(&self) -> String {
        call_id(self.frozen.first_leaf, self.run(), self.number)
    }

    /// Which of the run's calls this is, from 1.
    pub fn number(&self) -> u64 {
        self.number
    }

    /// The run's current value.
    pub fn input(&self) -> &Value {
        &self.input
    }

    /// The `args` of the plan's node.
    pub fn args(&self) -> &Value {
        &self.args
    }

    /// The seed, parameters, compute shape and provider that the run froze.
    pub fn environment(&self) -> &Environment {
        &self.frozen.start.environment
    }

    /// The run's prompt.
    pub fn prompt(&self) -> Option<&str> {
        self.frozen.start.prompt.as_deref()
    }

    /// The run's materials, in the order given.
    pub fn materials(&self) -> &[Material] {
        &self.frozen.materials
    }
}

impl fmt::Debug for Call {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut call = f.debug_struct("Call");
        call.field("run", self.run()).field("number", &self.number).field("capability", &self.capability);
        call.field("args", &self.args).field("input", &self.input).finish()
    }
}

pub(super) fn call_id(first_leaf: Digest, run: &RunId, number: u64) -> String {
    Digest::of(format!("romdb call v1\n{first_leaf}\n{run}\n{number}\n")).to_hex()
}
