//! What a capability is given.

use std::any::Any;
use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, Weak};

use super::Material;
use super::lock::RunLock;
use crate::base::digest::Digest;
use crate::base::fork::Homebound;
use crate::base::id::RunId;
use crate::base::sync::Mutex;
use crate::format::record::{CapabilityChange, Environment, Failure, Patch, ServedBy, Start, Value};

/// What a run fixed when it started. Every call of the run shares it.
#[derive(Clone)]
pub(super) struct Frozen {
    pub(super) run: RunId,
    /// The hash of the ledger's first leaf, which makes call ids differ between archives.
    pub(super) first_leaf: Digest,
    pub(super) start: Arc<Start>,
    pub(super) materials: Vec<Material>,
}

/// What lasts while one driver advances a run.
///
/// Fields are dropped in order, so the sessions end before the lock is released.
#[derive(Default)]
pub(crate) struct Workspace {
    /// What capabilities keep between calls, such as a running server. Each capability chooses its own keys.
    /// A forked child does not drop them, since that would stop its parent's servers.
    pub(crate) sessions: Homebound<Mutex<HashMap<String, Box<dyn Any + Send>>>>,
    pub(super) lock: Option<RunLock>,
}

/// One call to a capability. It is cheap to clone and can move to another thread or task.
#[derive(Clone)]
pub struct Call {
    pub(super) frozen: Arc<Frozen>,
    /// The reference is weak, so that a host which keeps a `Call` does not keep the run locked.
    pub(crate) workspace: Weak<Workspace>,
    pub(super) capability: Arc<str>,
    pub(super) number: u64,
    pub(super) input: Value,
    pub(super) args: Value,
    /// For each key of `input` whose text came from a capability, the name of that capability.
    pub(super) writers: Value,
    /// What serves the call, if that is not what the run's start names.
    pub(super) served_otherwise: Option<Arc<ServedBy>>,
    /// In a replay, the result that this call had in the original run.
    pub(crate) recorded: Option<Result<Patch, Failure>>,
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

    /// The members of the input whose current text came from an earlier call to this same capability.
    pub(crate) fn own_earlier_output(&self) -> Value {
        let own = self.input.iter_shared().filter(|(key, _)| self.writers.get(key) == Some(self.capability()));
        own.map(|(key, text)| (key.clone(), text.clone())).collect()
    }

    /// Whether romdb 0.1 started the run.
    pub(crate) fn is_from_first_release(&self) -> bool {
        self.frozen.start.is_from_first_release()
    }

    /// The program that serves the call. A function of the host has none.
    pub fn served_by(&self) -> Option<&ServedBy> {
        let at_start = || Some(&self.frozen.start.policy(&self.capability)?.served_by);
        self.served_otherwise.as_deref().or_else(at_start)?.program()
    }

    /// How what serves the call differs from when the run began, if it does.
    pub fn changed(&self) -> Option<CapabilityChange> {
        self.frozen.start.change_to(&self.capability, self.served_otherwise.as_ref()?)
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

/// The [id](Call::id) of call `number` of `run`, in the archive whose first leaf has the hash `first_leaf`.
pub(super) fn call_id(first_leaf: Digest, run: &RunId, number: u64) -> String {
    Digest::of(format!("romdb call v1\n{first_leaf}\n{run}\n{number}\n")).to_hex()
}
