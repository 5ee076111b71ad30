//! The conditions that a run freezes when it starts.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Value;

/// What calling a capability does to the world. That decides what recovery may do. Later variants are stricter.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Effect {
    /// Changes nothing, and its result follows from what it is given. Recovery and replays call it again.
    Pure,
    /// Safe to repeat under the same call id. Recovery calls it again; replays do not.
    Idempotent,
    /// Must not happen twice. If its outcome is unknown, the run is in doubt until a person settles it.
    #[default]
    Once,
}

impl fmt::Display for Effect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Pure => "pure",
            Self::Idempotent => "idempotent",
            Self::Once => "once",
        })
    }
}

/// The approval that a capability needs before it is called.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Approval {
    /// The latest of the plan's own gates was approved, by anyone whose key has the `approve` role.
    Required,
    /// That gate was approved by someone other than who started the run.
    Other,
    /// The run stops at a gate just before each call, and an approval covers that one call. The plan needs no
    /// `Suspend`.
    Each,
}

impl Approval {
    /// Whether one of the plan's own gates gives this approval. Of two such approvals, the greater is the stricter.
    pub(crate) fn is_standing(&self) -> bool {
        *self != Self::Each
    }
}

/// The model that a run is locked to. A run on a host with no provider locks the one named `none`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LockedProvider {
    pub(crate) capacity_snapshot: Value,
    pub(crate) model_id: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) probe_output: Option<String>,
    pub(crate) provider_id: String,
    pub(crate) quantization_profile: String,
}

impl LockedProvider {
    pub(crate) const NONE: &str = "none";

    pub(crate) fn none() -> Self {
        Self {
            capacity_snapshot: Value::new(),
            model_id: Self::NONE.into(),
            probe_output: None,
            provider_id: Self::NONE.into(),
            quantization_profile: Self::NONE.into(),
        }
    }

    /// The provider's name on the host.
    pub fn provider_id(&self) -> &str {
        &self.provider_id
    }

    /// The model that it serves.
    pub fn model_id(&self) -> &str {
        &self.model_id
    }

    /// How the model's weights are stored, such as `fp16`.
    pub fn quantization_profile(&self) -> &str {
        &self.quantization_profile
    }

    /// The provider's limits when the run started, such as its context length.
    pub fn capacity_snapshot(&self) -> &Value {
        &self.capacity_snapshot
    }

    /// What the provider's probe answered, if it has one.
    pub fn probe_output(&self) -> Option<&str> {
        self.probe_output.as_deref()
    }
}

/// The seed, inference parameters, compute shape and provider under which a run's capabilities work.
///
/// A host sets the seed, parameters and compute shape. Each run takes a copy and adds the provider that the run locks.
/// Every call gets that copy, even when the run is resumed or replayed under other settings.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Environment {
    pub(crate) compute_shape: Value,
    pub(crate) parameters: Value,
    pub(crate) provider: LockedProvider,
    pub(crate) seed: u64,
}

impl Default for Environment {
    fn default() -> Self {
        Self { compute_shape: Value::new(), parameters: Value::new(), provider: LockedProvider::none(), seed: 0 }
    }
}

impl Environment {
    /// Seed 0, and nothing else.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the seed. A run refuses to start with one of 2^53 or more, which JSON readers would round.
    #[must_use]
    pub fn with_seed(mut self, seed: u64) -> Self {
        self.seed = seed;
        self
    }

    /// Sets an inference parameter, such as `temperature`.
    #[must_use]
    pub fn with_parameter(mut self, name: impl Into<Arc<str>>, text: impl Into<Arc<str>>) -> Self {
        self.parameters.insert(name, text);
        self
    }

    /// Sets a part of the compute shape, such as `batch_size`.
    #[must_use]
    pub fn with_compute_shape(mut self, name: impl Into<Arc<str>>, text: impl Into<Arc<str>>) -> Self {
        self.compute_shape.insert(name, text);
        self
    }

    /// The seed for anything random.
    pub fn seed(&self) -> u64 {
        self.seed
    }

    /// The inference parameters.
    pub fn parameters(&self) -> &Value {
        &self.parameters
    }

    /// The compute shape.
    pub fn compute_shape(&self) -> &Value {
        &self.compute_shape
    }

    /// The provider that the run locked.
    pub fn provider(&self) -> &LockedProvider {
        &self.provider
    }
}
