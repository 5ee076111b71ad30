//! Replaying a dump, from an archive or a bundle, in four stages.

use std::collections::HashMap;
use std::sync::Arc;

use super::bundle::ProvenBundle;
use super::freeze::{Ending, Survey};
use super::source::{Source, StoredRun};
use super::{Bundle, Replay, ReplayStage, stored};
use crate::archive::Reader;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::id::{RomId, RomRef};
use crate::base::key::VerifierKey;
use crate::base::status::StatusKind;
use crate::format::dump::Dump;
use crate::format::plan::{Linked, Plan};
use crate::format::record::Start;
use crate::run::{Call, Capability, Config, Material, Provider, Reexecuted, Reexecution, Toolbox};

/// Re-executes dumps. It writes nothing, and calls only capabilities that were pure in the run and still are.
///
/// ```
/// use romdb::{Archive, Bundle, Call, Capability, Effect, Host, Key, Replayer};
///
/// # let folder = tempfile::tempdir().unwrap();
/// let archive = Archive::create(folder.path().join("agent.romdb"), Key::generate()?)?;
/// let roll = |call: &Call| Ok(call.input().with("die", (call.environment().seed() % 6 + 1).to_string()));
/// let host = Host::new(&archive).register("Roll", Capability::new(roll).effect(Effect::Pure));
/// let json = r#"{"type": "Pipeline", "steps": [{"type": "CallCapability", "name": "Roll"}]}"#;
/// let run = host.run(host.save_plan(&"dsl://game/turn".parse()?, json)?.id()).start()?;
///
/// let dump = archive.dump(run.id())?;
/// assert_eq!(host.replayer().replay(&archive, dump.id())?.calls_repeated(), 1);
///
/// // An auditor needs only the bundle and the archive's verifier key.
/// let mut zip = Vec::new();
/// archive.write_bundle(dump.id(), &mut zip)?;
/// let bundle = Bundle::from_reader(std::io::Cursor::new(zip))?;
/// let replay = Replayer::offline().replay_bundle(&bundle, archive.verifier_key())?;
/// assert_eq!((replay.output(), replay.calls_repeated()), (run.output(), 0));
/// # Ok::<(), romdb::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Replayer {
    toolbox: Toolbox,
    offline: bool,
}

impl Replayer {
    /// A replayer that goes through all four stages, and has no capability or provider yet.
    pub fn new() -> Self {
        Self::default()
    }

    pub(super) fn with_toolbox(toolbox: Toolbox) -> Self {
        Self { toolbox, offline: false }
    }

    /// A replayer that takes every call's result from the records. It checks no provider and calls no capability, even
    /// if it is given some. A match then shows that the signed records fit the plans, and says nothing about any model.
    pub fn offline() -> Self {
        Self { offline: true, ..Self::default() }
    }

    /// Adds the capabilities and providers of a `romdb.toml`. The file's environment is not used, since calls get the
    /// environment that the run recorded.
    #[must_use]
    pub fn config(mut self, config: &Config) -> Self {
        self.toolbox.capabilities.extend(config.toolbox().capabilities.clone());
        config.toolbox().providers.iter().cloned().fold(self, Self::provider)
    }

    /// Adds a capability, in place of any other of that name.
    #[must_use]
    pub fn register(mut self, name: impl Into<String>, capability: Capability) -> Self {
        self.toolbox.capabilities.insert(name.into(), capability);
        self
    }

    /// Adds a provider, in place of any other with its id.
    #[must_use]
    pub fn provider(mut self, provider: Provider) -> Self {
        self.toolbox.providers.insert(0, provider);
        self
    }

    /// Replays a dump that is saved in an archive.
    ///
    /// ```
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let archive = romdb::Archive::create(folder.path().join("agent.romdb"), romdb::Key::generate()?)?;
    /// # let json = r#"{"type": "Pipeline", "steps": [{"type": "CallCapability", "name": "Send"}]}"#;
    /// # let plan = archive.save_plan(&"dsl://agent/mail".parse()?, json, &romdb::Catalog::new().capability("Send"))?;
    /// let host = romdb::Host::new(&archive).capability("Send", |call| Ok(call.input().with("sent", "yes")));
    /// let run = host.run(plan.id()).start()?;
    /// let dump = archive.dump(run.id())?;
    ///
    /// let replay = romdb::Replayer::offline().replay(&archive, dump.id())?; // nothing is sent again
    /// assert_eq!((replay.output(), replay.calls_from_record()), (run.output(), 1));
    /// # Ok::<(), romdb::Error>(())
    /// ```
    ///
    /// # Errors
    /// *Not found* without the dump. For a refusal, [`ReplayStage::of`] tells the stage:
    /// - *Corrupt* or *untrusted* for a bad hash, signature or role, or for an archive that is not pinned.
    /// - *Erased* if something that the replay needs was erased.
    /// - *Unsupported version* if a later romdb wrote the dump or its run.
    /// - *Diverged* if the provider differs, or if the run goes another way. The message then gives the step and both
    ///   values.
    pub fn replay(&self, archive: &Reader, dump: impl Into<RomRef>) -> Result<Replay> {
        let dump = match stored::load_dump(archive, dump.into()) {
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::Invalid) => return Err(error),
            loaded => ReplayStage::Integrity.run(|| loaded)?,
        };
        let last = ReplayStage::Integrity.run(|| {
            archive.require_pinned()?;
            stored::last_covered(archive, &dump)
        })?;
        self.stages(&dump, archive.verifier_key(), &StoredRun { archive, last }).map(|matched| matched.replay)
    }

    /// Replays a bundle, trusting only `verifier_key`.
    ///
    /// # Errors
    /// As [`replay`](Self::replay). A bundle of another archive is *untrusted*.
    pub fn replay_bundle(&self, bundle: &Bundle, verifier_key: &VerifierKey) -> Result<Replay> {
        self.match_bundle(bundle, verifier_key).map(|(_, matched)| matched.replay)
    }

    /// As [`replay_bundle`](Self::replay_bundle), for a caller that goes on to read the run.
    pub(super) fn match_bundle<'a>(
        &self,
        bundle: &'a Bundle,
        verifier_key: &VerifierKey,
    ) -> Result<(ProvenBundle<'a>, Matched)> {
        let source = ReplayStage::Integrity.run(|| bundle.check_proof(verifier_key))?;
        let mut matched = self.stages(bundle.claimed_dump(), verifier_key, &source)?;
        matched.replay.as_of = Some(source.as_of.clone());
        Ok((source, matched))
    }

    /// Takes `dump` through the four stages, reading its content from `source`.
    fn stages(&self, dump: &Dump, verifier_key: &VerifierKey, source: &impl Source) -> Result<Matched> {
        let first_leaf = dump.fields().first_leaf;
        let survey = ReplayStage::Integrity.run(|| {
            let survey = source.with_segments(|segments| Survey::of(verifier_key, first_leaf, segments))?;
            let frozen = survey.freeze(dump.id(), Ending::claimed_by(dump))?;
            dump.require_same(&frozen.dump, ErrorKind::Corrupt)?;
            source.check_objects(&frozen)?;
            Ok(survey)
        })?;
        if !self.offline {
            ReplayStage::Environment.run(|| {
                self.toolbox.require_provider(&survey.start.environment.provider)?;
                survey.pure_capabilities.iter().try_for_each(|name| self.toolbox.pure(name).map(drop))
            })?;
        }
        let calls_again = !self.offline && !survey.pure_capabilities.is_empty();
        let (linked, materials) = ReplayStage::Unfreezing.run(|| unfreeze(&survey.start, source, calls_again))?;
        let (replay, state) = ReplayStage::ShadowExecution.run(|| {
            let mut again = |call: &Call| self.toolbox.call_pure(call);
            let mut shadow = Reexecution::new(&linked, verifier_key.origin(), first_leaf);
            if calls_again {
                shadow = shadow.materials(materials).calling_again(&mut again);
            }
            let mut state = source.with_segments(|segments| shadow.run(segments))?;
            let replayed = survey.freeze(dump.id(), survey.expression(&mut state)?.ending)?.dump;
            dump.require_same(&replayed, ErrorKind::Diverged)?;
            let output = (state.stage == StatusKind::Succeeded).then(|| state.execution.value().clone());
            let (offline, calls, repeated) = (self.offline, survey.calls, state.repeated);
            Ok((Replay { dump: replayed, offline, output, calls, repeated, as_of: None }, state))
        })?;
        Ok(Matched { replay, linked, state })
    }
}

/// A replay that matched, with the run's compiled plans and its last state.
pub(super) struct Matched {
    pub(super) replay: Replay,
    pub(super) linked: Linked,
    pub(super) state: Reexecuted,
}

/// Compiles the run's plans and loads its materials. Every material must load, but they are returned only with
/// `keep_materials`, since only calls that are made again need them.
fn unfreeze(start: &Start, source: &impl Source, keep_materials: bool) -> Result<(Linked, Vec<Material>)> {
    let pins: HashMap<_, _> = start.plans.iter().map(|pin| (&pin.id, pin)).collect();
    let compile = |id: &RomId| {
        let pin = pins.get(id).ok_or_else(|| Error::corrupt(format!("the run did not pin the plan {id}")))?;
        Plan::parse(source.rom(pin)?).map_err(|error| error.with_context(id))
    };
    let root = &start.plans.first().ok_or_else(|| Error::corrupt("the run names no plan"))?.id;
    let linked = Linked::new(root.clone(), compile(root)?, compile)?;
    let mut materials = Vec::new();
    for pin in &start.materials {
        let bytes = Arc::new(source.rom(pin)?);
        if keep_materials {
            materials.push(Material { id: pin.id.clone(), digest: pin.digest, bytes });
        }
    }
    Ok((linked, materials))
}
