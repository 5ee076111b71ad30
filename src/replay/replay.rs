//! Replaying a dump, from an archive or a bundle, in four stages.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use super::Bundle;
use super::freeze::{Ending, Frozen, Survey};
use crate::archive::Reader;
use crate::base::digest::Digest;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::id::{RomId, RomRef};
use crate::base::key::VerifierKey;
use crate::base::status::StatusKind;
use crate::format::dump::Dump;
use crate::format::leaf::Segment;
use crate::format::plan::{Linked, Plan};
use crate::format::proof::AsOf;
use crate::format::record::{Pin, SegmentFacts, Start, Value};
use crate::run::{Call, Capability, Config, Host, Material, Provider, Reexecution, Toolbox};

/// A stage of a replay. Each begins only once those before it have passed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ReplayStage {
    /// Every hash and signature, from the dump and all that it refers to up to the root key.
    Integrity,
    /// The locked provider is here and unchanged, and so is each pure capability. An offline replay skips this.
    Environment,
    /// The plans and materials are loaded, and the plans compiled.
    Unfreezing,
    /// The run is executed again and must give the dump's outcome hash.
    ShadowExecution,
}

impl ReplayStage {
    /// The stages, in order.
    const ALL: &[Self] = &[Self::Integrity, Self::Environment, Self::Unfreezing, Self::ShadowExecution];

    /// The stage that refused a replay with `error`. It is also in the error's code, such as `REPLAY_INTEGRITY`.
    pub fn of(error: &Error) -> Option<Self> {
        Self::ALL.iter().copied().find(|stage| stage.names().1 == error.code())
    }

    fn names(self) -> (&'static str, &'static str) {
        match self {
            Self::Integrity => ("integrity", "REPLAY_INTEGRITY"),
            Self::Environment => ("environment", "REPLAY_ENVIRONMENT"),
            Self::Unfreezing => ("unfreezing", "REPLAY_UNFREEZING"),
            Self::ShadowExecution => ("shadow execution", "REPLAY_SHADOW_EXECUTION"),
        }
    }

    /// Does `work` as this stage, and marks its error as the stage's refusal.
    pub(super) fn run<T>(self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        work().map_err(|error| {
            if error.is_incidental() {
                error
            } else {
                error.with_context(format_args!("refused at the {self} stage")).with_code(self.names().1)
            }
        })
    }
}

impl fmt::Display for ReplayStage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.names().0)
    }
}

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

/// A replay that matched its dump.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Replay {
    dump: Dump,
    offline: bool,
    output: Option<Value>,
    calls: u64,
    repeated: u64,
    as_of: Option<AsOf>,
}

pub(super) type Segments<'a> = &'a mut dyn Iterator<Item = Result<SegmentFacts>>;

/// Where a replay finds what a dump refers to. Whatever it yields leads to the root key.
pub(super) trait Source {
    /// Gives `read` the segments that the dump covers, one at a time, with each decider's role checked.
    fn with_segments<T>(&self, read: impl FnOnce(Segments<'_>) -> Result<T>) -> Result<T>;

    /// Checks everything else that is held for the dump, keeping none of it.
    fn check(&self, frozen: &Frozen) -> Result<()>;

    /// A plan's or material's bytes.
    fn rom(&self, pin: &Pin) -> Result<Vec<u8>>;
}

impl Host {
    /// A replayer with this host's capabilities and providers.
    pub fn replayer(&self) -> Replayer {
        Replayer { toolbox: self.toolbox().clone(), offline: false }
    }
}

impl Replayer {
    /// A replayer that goes through all four stages, and has no capability or provider yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// A replayer that takes every result from the records. It checks no provider and calls nothing, whatever it is
    /// given, so a match shows that the signed records fit the plans and says nothing about any model.
    pub fn offline() -> Self {
        Self { offline: true, ..Self::default() }
    }

    /// Adds the capabilities and providers of a `romdb.toml`. Its environment is not used: calls get the run's.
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
    /// # Errors
    /// *Not found* without the dump. Otherwise [`ReplayStage::of`] tells which stage refused: *corrupt* or *untrusted*
    /// for a hash, signature or role, or an archive that is not pinned; *erased*; *unsupported version*; *diverged* for
    /// another provider, or with the step and both values where the run goes another way.
    pub fn replay(&self, archive: &Reader, dump: impl Into<RomRef>) -> Result<Replay> {
        let dump = match archive.load_dump(dump) {
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::Invalid) => return Err(error),
            loaded => ReplayStage::Integrity.run(|| loaded)?,
        };
        let last =
            ReplayStage::Integrity.run(|| archive.require_pinned().and_then(|()| archive.last_covered(&dump)))?;
        self.stages(&dump, archive.verifier_key(), &Stored { archive, last })
    }

    /// Replays a bundle, trusting only `verifier_key`.
    ///
    /// # Errors
    /// As [`replay`](Self::replay). A bundle of another archive is *untrusted*.
    pub fn replay_bundle(&self, bundle: &Bundle, verifier_key: &VerifierKey) -> Result<Replay> {
        let (source, as_of) = ReplayStage::Integrity.run(|| bundle.trusting(verifier_key))?;
        Ok(Replay { as_of: Some(as_of), ..self.stages(bundle.claimed_dump(), verifier_key, &source)? })
    }

    fn stages(&self, dump: &Dump, verifier_key: &VerifierKey, source: &impl Source) -> Result<Replay> {
        let first_leaf = dump.fields().first_leaf;
        let survey = ReplayStage::Integrity.run(|| {
            let survey = source.with_segments(|segments| Survey::of(verifier_key, first_leaf, segments))?;
            let frozen = survey.freeze(dump.id(), Ending::claimed_by(dump))?;
            dump.require_same(&frozen.dump, ErrorKind::Corrupt)?;
            source.check(&frozen).map(|()| survey)
        })?;
        if !self.offline {
            ReplayStage::Environment.run(|| {
                self.toolbox.require_provider(&survey.start.environment.provider)?;
                survey.pure.iter().try_for_each(|name| self.toolbox.pure(name).map(drop))
            })?;
        }
        let calls_again = !self.offline && !survey.pure.is_empty();
        let (linked, materials) = ReplayStage::Unfreezing.run(|| unfreeze(&survey.start, source, calls_again))?;
        ReplayStage::ShadowExecution.run(|| {
            let mut again = |call: &Call| self.toolbox.call_pure(call);
            let mut shadow = Reexecution::new(&linked, verifier_key.origin(), first_leaf);
            if calls_again {
                shadow = shadow.materials(materials).calling_again(&mut again);
            }
            let mut state = source.with_segments(|segments| shadow.run(segments))?;
            let replayed = survey.freeze(dump.id(), survey.ending(&mut state)?.0)?.dump;
            dump.require_same(&replayed, ErrorKind::Diverged)?;
            let output = (state.stage == StatusKind::Succeeded).then(|| state.execution.value().clone());
            let (offline, calls, repeated) = (self.offline, survey.calls, state.repeated);
            Ok(Replay { dump: replayed, offline, output, calls, repeated, as_of: None })
        })
    }
}

/// The run's plans, and its materials if there are calls to give them to.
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
        materials.extend(keep_materials.then(|| Material { id: pin.id.clone(), digest: pin.digest, bytes }));
    }
    Ok((linked, materials))
}

/// A run in its archive, as far as the segment `last`.
struct Stored<'a> {
    archive: &'a Reader,
    last: Segment,
}

impl Source for Stored<'_> {
    fn with_segments<T>(&self, read: impl FnOnce(Segments<'_>) -> Result<T>) -> Result<T> {
        read(&mut self.archive.segments(&self.last))
    }

    fn check(&self, frozen: &Frozen) -> Result<()> {
        frozen.dump.pins().try_for_each(|pin| match self.rom(&pin) {
            // An erasure is no damage. It stops the replay when the ROM is to be unfrozen.
            Err(error) if error.kind() == ErrorKind::Erased => Ok(()),
            loaded => loaded.map(drop),
        })
    }

    fn rom(&self, pin: &Pin) -> Result<Vec<u8>> {
        let rom = self.archive.load(&pin.id)?;
        pin.require_digest(rom.info().digest()).map(|()| rom.into_bytes())
    }
}

impl Replay {
    /// The dump that was replayed.
    pub fn dump(&self) -> &Dump {
        &self.dump
    }

    /// The outcome hash that re-execution arrived at, which is the dump's.
    pub fn outcome_hash(&self) -> Digest {
        self.dump.outcome_hash()
    }

    /// Whether the environment went unchecked and every result came from the records.
    pub fn is_offline(&self) -> bool {
        self.offline
    }

    /// The run's output, if it succeeded.
    pub fn output(&self) -> Option<&Value> {
        self.output.as_ref()
    }

    /// How many calls were made again and gave their recorded result.
    pub fn calls_repeated(&self) -> u64 {
        self.repeated
    }

    /// How many calls were not made again, so that their results rest on the signer's word.
    pub fn calls_from_record(&self) -> u64 {
        self.calls.saturating_sub(self.repeated)
    }

    /// For a bundle, when its signers are shown to have been trusted. It cannot show a later revocation.
    pub fn as_of(&self) -> Option<&AsOf> {
        self.as_of.as_ref()
    }
}
