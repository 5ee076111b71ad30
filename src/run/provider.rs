//! The models that a host offers, and locking a run to one.

use std::fmt;
use std::sync::Arc;

use super::CallError;
use super::host::Toolbox;
use crate::base::error::{Error, Result};
use crate::base::limits;
use crate::format::record::LockedProvider;

type Probe = dyn Fn() -> Result<String, CallError> + Send + Sync;

/// A model that a host offers. A run *locks* one provider when it starts, and is never resumed or replayed under
/// another.
#[derive(Clone)]
pub struct Provider {
    fields: LockedProvider,
    probe: Option<Arc<Probe>>,
}

impl Provider {
    /// The provider named `provider_id`, which serves `model_id` with the quantization profile `none`.
    pub fn new(provider_id: impl Into<String>, model_id: impl Into<String>) -> Self {
        let fields =
            LockedProvider { provider_id: provider_id.into(), model_id: model_id.into(), ..LockedProvider::none() };
        Self { fields, probe: None }
    }

    /// Says how the model's weights are stored, such as `fp16`.
    #[must_use]
    pub fn quantization_profile(mut self, profile: impl Into<String>) -> Self {
        self.fields.quantization_profile = profile.into();
        self
    }

    /// Adds to the capacity snapshot, such as `context_tokens`.
    #[must_use]
    pub fn capacity(mut self, name: impl Into<Arc<str>>, text: impl Into<Arc<str>>) -> Self {
        self.fields.capacity_snapshot.insert(name, text);
        self
    }

    /// Adds a *probe*: a check that runs whenever a run starts, resumes or is replayed. The probe must succeed and give
    /// the same answer each time. A hash of the model's weights is an example.
    #[must_use]
    pub fn probe(mut self, probe: impl Fn() -> Result<String, CallError> + Send + Sync + 'static) -> Self {
        self.probe = Some(Arc::new(probe));
        self
    }

    pub(crate) fn id(&self) -> &str {
        &self.fields.provider_id
    }

    fn lock(&self) -> Result<LockedProvider> {
        let probe_output = self.probe.as_ref().map(|probe| probe()).transpose().map_err(|error| {
            Error::diverged(format!("the probe of provider {} failed: {error}", self.id())).with_code("PROBE_FAILED")
        })?;
        limits::check("the probe's output", probe_output.as_ref().map_or(0, String::len), limits::NOTE_BYTES)?;
        Ok(LockedProvider { probe_output, ..self.fields.clone() })
    }
}

impl fmt::Debug for Provider {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Provider").field(&self.fields).finish()
    }
}

impl Toolbox {
    /// Probes and locks the provider named `id`, or else the first.
    pub(super) fn lock_provider(&self, id: Option<&str>) -> Result<LockedProvider> {
        match (self.providers.iter().find(|provider| id.is_none_or(|id| provider.id() == id)), id) {
            (Some(provider), _) => provider.lock(),
            (None, None | Some(LockedProvider::NONE)) => Ok(LockedProvider::none()),
            (None, Some(id)) => {
                let known: Vec<_> = self.providers.iter().map(Provider::id).chain([LockedProvider::NONE]).collect();
                Err(Error::invalid(format!("there is no provider `{id:.80}`"))
                    .with_help(format!("the providers are {}", known.join(", "))))
            }
        }
    }

    /// Finds the provider that a run locked, and probes that provider again. *Diverged* if the provider is missing,
    /// fails its probe or differs in any field.
    pub(crate) fn require_provider(&self, locked: &LockedProvider) -> Result<()> {
        if *locked == LockedProvider::none() {
            return Ok(());
        }
        let id = &locked.provider_id;
        let mismatch = |what: String| {
            Error::diverged(format!("the run is locked to provider {id}, {what}"))
                .with_code("PROVIDER_MISMATCH")
                .with_help("restore that provider; a run never falls back to another")
        };
        let provider = self.providers.iter().find(|provider| provider.id() == id);
        let now = provider.ok_or_else(|| mismatch("which is not configured".into()))?.lock()?;
        let fields = |provider: &LockedProvider| {
            [
                ("model_id", format!("{:?}", provider.model_id)),
                ("quantization_profile", format!("{:?}", provider.quantization_profile)),
                ("capacity_snapshot", format!("{:?}", provider.capacity_snapshot)),
                ("probe output", provider.probe_output.as_ref().map_or("absent".into(), |text| format!("{text:?}"))),
            ]
        };
        match fields(locked).into_iter().zip(fields(&now)).find(|(then, now)| then != now) {
            Some(((name, then), (_, now))) => {
                Err(mismatch(format!("whose {name} was {then:.400} and is now {now:.400}")))
            }
            None => Ok(()),
        }
    }
}
