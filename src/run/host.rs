//! The handle that runs plans: an archive, together with the capabilities that this process can call.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use super::capability::Reply;
use super::stopwatch::Stopwatch;
use super::{Call, CallError, Capability, Clock, Config, Progress, Provider};
use crate::archive::{Archive, Saved};
use crate::base::error::{Error, ErrorCause, Result};
use crate::base::id::RomId;
use crate::base::threads::Pause;
use crate::base::time::Timestamp;
use crate::format::plan::Catalog;
use crate::format::record::{Approval, Effect, Environment, Value};

type Watcher = dyn Fn(&Progress<'_>) + Send + Sync;
type PauseCheck = dyn Fn() -> bool + Send + Sync;

/// Runs plans from an archive against the capabilities of this process.
///
/// A clone is cheap and can be given more settings without touching the original.
///
/// ```
/// use romdb::{Archive, Call, Host, Key, Status};
///
/// # let folder = tempfile::tempdir().unwrap();
/// let archive = Archive::create(folder.path().join("agent.romdb"), Key::generate()?)?;
/// let host = Host::new(&archive).capability("Send", |call: &Call| Ok(call.input().with("sent", "yes")));
/// let plan = host.save_plan(
///     &"dsl://agent/mail".parse()?,
///     r#"{"type": "Pipeline", "steps": [
///         {"type": "Suspend", "reason": "read the draft"},
///         {"type": "CallCapability", "name": "Send"}]}"#,
/// )?;
///
/// let mut run = host.run(plan.id()).expect(plan.digest()).start()?;
/// if let Status::Suspended(gate) = run.status() {
///     archive.approve(gate, "looks right")?; // days later, perhaps in another process
///     run = host.resume(run.id())?;
/// }
/// assert_eq!(run.output().and_then(|output| output.get("sent")), Some("yes"));
/// # Ok::<(), romdb::Error>(())
/// ```
#[derive(Clone)]
pub struct Host {
    archive: Archive,
    toolbox: Arc<Toolbox>,
    clock: Option<Arc<dyn Clock>>,
    pub(super) watchers: Vec<Arc<Watcher>>,
    pauses: Vec<Arc<PauseCheck>>,
}

/// A host's capabilities, environment and providers. They need no archive, and a replay uses nothing else of a host.
#[derive(Clone, Debug, Default)]
pub(crate) struct Toolbox {
    pub(crate) capabilities: BTreeMap<String, Capability>,
    pub(crate) environment: Environment,
    pub(crate) providers: Vec<Provider>,
}

impl Host {
    /// A host with no capabilities and no provider, on the system clock.
    pub fn new(archive: &Archive) -> Self {
        let (watchers, pauses) = Default::default();
        Self { archive: archive.clone(), toolbox: Arc::default(), clock: None, watchers, pauses }
    }

    /// Adds a capability with the effect [`Once`](crate::Effect::Once). See [`Capability::new`].
    #[must_use]
    pub fn capability(
        self,
        name: impl Into<String>,
        function: impl Fn(&Call) -> Result<Value, CallError> + Send + Sync + 'static,
    ) -> Self {
        self.register(name, Capability::new(function))
    }

    /// Adds a capability, in place of any other of that name.
    #[must_use]
    pub fn register(mut self, name: impl Into<String>, capability: Capability) -> Self {
        Arc::make_mut(&mut self.toolbox).capabilities.insert(name.into(), capability);
        self
    }

    /// Adds the capabilities and providers of a `romdb.toml`. If the file sets an environment, that replaces the
    /// host's.
    #[must_use]
    pub fn config(mut self, config: &Config) -> Self {
        let (toolbox, theirs) = (Arc::make_mut(&mut self.toolbox), config.toolbox());
        toolbox.capabilities.extend(theirs.capabilities.clone());
        if theirs.environment != Environment::default() {
            toolbox.environment = theirs.environment.clone();
        }
        theirs.providers.iter().cloned().fold(self, Self::provider)
    }

    /// Sets the environment that new runs freeze.
    #[must_use]
    pub fn environment(mut self, environment: Environment) -> Self {
        Arc::make_mut(&mut self.toolbox).environment = environment;
        self
    }

    /// Adds a provider, in place of any other with its id. A run that names no provider locks the host's first.
    #[must_use]
    pub fn provider(mut self, provider: Provider) -> Self {
        let providers = &mut Arc::make_mut(&mut self.toolbox).providers;
        match providers.iter_mut().find(|known| known.id() == provider.id()) {
            Some(known) => *known = provider,
            None => providers.push(provider),
        }
        self
    }

    /// Replaces the system clock, for runs that have no fixed clock of their own.
    #[must_use]
    pub fn clock(mut self, clock: impl Clock) -> Self {
        self.clock = Some(Arc::new(clock));
        self
    }

    /// Reports each run's progress to `watcher`, on the thread that drives the run. A stop is reported only after it is
    /// committed.
    ///
    /// ```
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let archive = romdb::Archive::create(folder.path().join("agent.romdb"), romdb::Key::generate()?)?;
    /// # let json = r#"{"type": "Pipeline", "steps": [{"type": "CallCapability", "name": "Send"}]}"#;
    /// # let plan = archive.save_plan(&"dsl://agent/mail".parse()?, json, &romdb::Catalog::new().capability("Send"))?;
    /// let (sender, calls) = std::sync::mpsc::channel();
    /// let host = romdb::Host::new(&archive).capability("Send", |call| Ok(call.input().clone()));
    /// let host = host.watch(move |progress| {
    ///     if let romdb::RunEvent::Calling { call, .. } = &progress.event {
    ///         _ = sender.send(call.capability().to_owned());
    ///     }
    /// });
    /// host.run(plan.id()).start()?;
    /// assert_eq!(calls.try_iter().collect::<Vec<_>>(), ["Send"]);
    /// # Ok::<(), romdb::Error>(())
    /// ```
    #[must_use]
    pub fn watch(mut self, watcher: impl Fn(&Progress<'_>) + Send + Sync + 'static) -> Self {
        self.watchers.push(Arc::new(watcher));
        self
    }

    /// Makes this host's runs finish their current call and stop once `pause` is requested. They can be resumed later.
    /// To pause one run, start it from a clone that has a switch of its own.
    #[must_use]
    pub fn pause_on(self, pause: &Pause) -> Self {
        let pause = pause.clone();
        self.pause_when(move || pause.is_requested())
    }

    /// As [`pause_on`](Self::pause_on), for a request that has to be polled. The thread that drives a run calls
    /// `is_requested` between steps, and many times a second while it waits to retry a call.
    #[must_use]
    pub fn pause_when(mut self, is_requested: impl Fn() -> bool + Send + Sync + 'static) -> Self {
        self.pauses.push(Arc::new(is_requested));
        self
    }

    /// A clone that records `subject` as who saves, starts and resumes.
    #[must_use]
    pub fn acting_as(&self, subject: &str) -> Self {
        Self { archive: self.archive.acting_as(subject), ..self.clone() }
    }

    /// A clone that gives `labels` to what it saves and starts, as [`Archive::labelling`] does.
    #[cfg(any(feature = "server", feature = "mcp"))]
    pub(crate) fn labelling(&self, labels: Vec<crate::base::label::Label>) -> Self {
        Self { archive: self.archive.labelling(labels), ..self.clone() }
    }

    /// The archive.
    pub fn archive(&self) -> &Archive {
        &self.archive
    }

    /// The names of the capabilities, and which of them a plan may reach only after a `Suspend`.
    pub fn catalog(&self) -> Catalog {
        self.toolbox.catalog()
    }

    /// Saves a plan that calls only this host's capabilities and plans already saved.
    ///
    /// ```
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let archive = romdb::Archive::create(folder.path().join("agent.romdb"), romdb::Key::generate()?)?;
    /// let (host, id) = (romdb::Host::new(&archive), "dsl://agent/mail".parse()?);
    /// let json = r#"{"type": "Pipeline", "steps": [{"type": "CallCapability", "name": "Send"}]}"#;
    /// assert!(host.save_plan(&id, json).is_err());
    /// assert!(host.capability("Send", |call| Ok(call.input().clone())).save_plan(&id, json)?.created());
    /// # Ok::<(), romdb::Error>(())
    /// ```
    ///
    /// # Errors
    /// As [`Archive::save_plan`].
    pub fn save_plan(&self, id: &RomId, json: impl AsRef<[u8]>) -> Result<Saved> {
        self.archive.save_plan(id, json.as_ref(), &self.catalog())
    }

    pub(crate) fn toolbox(&self) -> &Toolbox {
        &self.toolbox
    }

    /// The clock for a new driver. It is the host's own clock if there is one, and otherwise a stopwatch that reads no
    /// earlier than `earliest`.
    pub(super) fn start_clock(&self, earliest: Option<Timestamp>) -> Arc<dyn Clock> {
        self.clock.clone().unwrap_or_else(|| Arc::new(Stopwatch::start(earliest)))
    }

    pub(crate) fn is_pausing(&self) -> bool {
        self.pauses.iter().any(|is_requested| is_requested())
    }
}

impl fmt::Debug for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Host").field("archive", &self.archive.path()).field("toolbox", &self.toolbox).finish()
    }
}

impl Toolbox {
    pub(super) fn catalog(&self) -> Catalog {
        self.capabilities.iter().fold(Catalog::new(), |catalog, (name, capability)| {
            match capability.approval.filter(Approval::is_standing) {
                Some(_) => catalog.require_approval(name),
                None => catalog.capability(name),
            }
        })
    }

    /// The capability named `name`, if this process can call it.
    pub(super) fn capability(&self, name: &str) -> Result<&Capability> {
        let capability = self.capabilities.get(name).ok_or_else(|| {
            Error::invalid(format!("the run needs the capability `{name:.80}`, which this host does not have"))
                .with_cause(ErrorCause::MissingCapability)
        })?;
        capability.unavailable.clone().map_or(Ok(capability), Err)
    }

    /// Makes a recorded pure call again, for a replay. If the call succeeded in the run, a failure is retried as this
    /// host's policy says. The run may be a stranger's, so its own policy does not decide how long a replay takes.
    pub(crate) fn call_pure(&self, call: &Call) -> Result<Reply> {
        let capability = self.pure(call.capability())?;
        let retry = capability.rules.retry.as_ref().filter(|_| matches!(call.recorded, Some(Ok(_))));
        let mut attempt = 1;
        loop {
            let reply = capability.invoke(call);
            let failure = match &reply {
                Reply::Changed(_) => return Ok(reply),
                Reply::Failed(failure) | Reply::Unusable(failure) => Some(failure),
                Reply::Crashed(_) | Reply::Unknown(_) => None,
            };
            let Some(retry) = retry.filter(|retry| retry.follows(attempt, failure)) else { return Ok(reply) };
            std::thread::sleep(retry.wait_after(attempt));
            attempt += 1;
        }
    }

    /// The capability named `name`. *Diverged* if the host lacks it, or no longer declares it pure.
    pub(crate) fn pure(&self, name: &str) -> Result<&Capability> {
        let capability = self.capability(name).map_err(|error| Error::diverged(error.message()))?;
        if capability.effect != Effect::Pure {
            let effect = capability.effect;
            return Err(Error::diverged(format!(
                "{name} was pure in the run and is now `{effect}`, so it is not called"
            )));
        }
        Ok(capability)
    }
}
