//! Starting a run: checking what it needs, and freezing it.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use super::call::{Frozen, Workspace};
use super::driver::Driver;
use super::execution::Execution;
use super::journal::Journal;
use super::lock::RunLock;
use super::{Clock, Host, Material, Run, RunDriver, material, party};
use crate::base::digest::Digest;
use crate::base::error::{Error, ErrorCause, Result};
use crate::base::id::{RomId, RomKind, RomRef, RunId};
use crate::base::key::key_id;
use crate::base::limits;
use crate::base::time::Timestamp;
use crate::format::leaf::Role;
use crate::format::plan::Linked;
use crate::format::record::{Environment, FixedClock, MAX_INTEGER, Pin, Policy, Record, Start, Trust, Value};
use crate::machine::Machine;

/// A run that is about to start. [`Host::run`] makes one.
///
/// ```
/// # let folder = tempfile::tempdir().unwrap();
/// # let archive = romdb::Archive::create(folder.path().join("agent.romdb"), romdb::Key::generate()?)?;
/// # let host = romdb::Host::new(&archive);
/// # let json = r#"{"type": "Pipeline", "steps": [{"type": "Suspend", "reason": "read the draft"}]}"#;
/// # let plan = host.save_plan(&"dsl://agent/mail".parse()?, json)?;
/// let order = host.run(plan.id()).expect(plan.digest()).id("order-17".parse()?).input([("order", "17")]);
/// let run = order.clone().start()?;
///
/// // With an id, starting is safe to repeat.
/// assert_eq!(order.start()?, run);
/// # Ok::<(), romdb::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use = "nothing runs until `start` is called"]
pub struct RunBuilder {
    host: Host,
    plan: RomRef,
    id: Option<RunId>,
    input: Value,
    expected: Option<Digest>,
    max_steps: u64,
    clock: Option<(Timestamp, Duration)>,
    prompt: Option<String>,
    materials: Vec<RomRef>,
    provider: Option<String>,
}

impl RunBuilder {
    pub(super) fn new(host: &Host, plan: RomRef) -> Self {
        Self {
            host: host.clone(),
            plan,
            id: None,
            input: Value::new(),
            expected: None,
            max_steps: limits::DEFAULT_MAX_STEPS,
            clock: None,
            prompt: None,
            materials: Vec::new(),
            provider: None,
        }
    }

    /// Sets the first value. It is empty by default.
    pub fn input(mut self, input: impl Into<Value>) -> Self {
        self.input = input.into();
        self
    }

    /// Names the run, which makes starting it safe to repeat. If a run already has this id and the same plan, input,
    /// prompt and materials, that run is reported as it stands and nothing is called.
    pub fn id(mut self, id: RunId) -> Self {
        self.id = Some(id);
        self
    }

    /// Refuses to start unless the plan has this digest.
    pub fn expect(mut self, digest: Digest) -> Self {
        self.expected = Some(digest);
        self
    }

    /// Limits the run's log, including the entries of called plans. The run fails with `STEP_LIMIT` when it would log
    /// more than `steps` entries. It also fails when the names and args in its entries reach 256 MiB + `steps` × 512
    /// bytes.
    pub fn max_steps(mut self, steps: u64) -> Self {
        self.max_steps = steps.min(MAX_INTEGER);
        self
    }

    /// Gives the run a fixed clock. Reading number k is `start` + k × `tick`, in whichever process drives the run.
    pub fn fixed_clock(mut self, start: Timestamp, tick: Duration) -> Self {
        self.clock = Some((start, tick));
        self
    }

    /// Gives the run a prompt, which its capabilities find in [`Call::prompt`](crate::Call::prompt). The run and its
    /// dump record it.
    pub fn prompt(mut self, prompt: impl Into<String>) -> Self {
        self.prompt = Some(prompt.into());
        self
    }

    /// Gives the run a ROM of any kind, which its capabilities find in [`Call::materials`](crate::Call::materials). The
    /// run and its dump record the ROM's digest.
    ///
    /// ```
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let archive = romdb::Archive::create(folder.path().join("agent.romdb"), romdb::Key::generate()?)?;
    /// # let json = r#"{"type": "Pipeline", "steps": [{"type": "CallCapability", "name": "Send"}]}"#;
    /// # let plan = archive.save_plan(&"dsl://agent/mail".parse()?, json, &romdb::Catalog::new().capability("Send"))?;
    /// let host = romdb::Host::new(&archive).capability("Send", |call| {
    ///     Ok(call.input().with("body", str::from_utf8(call.materials()[0].bytes())?))
    /// });
    /// let template = archive.save_material(&"material://mail/template".parse()?, "Dear Sir,")?;
    /// let run = host.run(plan.id()).material(template.id()).start()?;
    /// assert_eq!(run.output().and_then(|output| output.get("body")), Some("Dear Sir,"));
    /// # Ok::<(), romdb::Error>(())
    /// ```
    pub fn material(mut self, rom: impl Into<RomRef>) -> Self {
        self.materials.push(rom.into());
        self
    }

    /// Locks this provider instead of the host's first. `none` locks none.
    pub fn provider(mut self, provider_id: impl Into<String>) -> Self {
        self.provider = Some(provider_id.into());
        self
    }

    /// Starts the run and drives it until it ends or stops. A run that fails is still `Ok`.
    ///
    /// # Errors
    /// As [`begin`](Self::begin) and [`RunDriver::drive`].
    pub fn start(self) -> Result<Run> {
        self.begin()?.drive()
    }

    /// Commits the run's start, and calls nothing. The run's id is then known before the run is driven, perhaps on
    /// another thread.
    ///
    /// ```
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let archive = romdb::Archive::create(folder.path().join("agent.romdb"), romdb::Key::generate()?)?;
    /// # let host = romdb::Host::new(&archive);
    /// # let json = r#"{"type": "Pipeline", "steps": [{"type": "Suspend", "reason": "read the draft"}]}"#;
    /// # let plan = host.save_plan(&"dsl://agent/mail".parse()?, json)?;
    /// let driver = host.run(plan.id()).begin()?;
    /// let id = driver.id().clone();
    /// let run = std::thread::spawn(move || driver.drive()).join().unwrap()?;
    /// assert_eq!(run.id(), &id);
    /// # Ok::<(), romdb::Error>(())
    /// ```
    ///
    /// # Errors
    /// *Not found*, *erased*, *corrupt* or *untrusted* for a plan or material that cannot be used, or a key that may
    /// not write; *invalid* if the plan calls a capability that the host lacks or reaches one that requires approval
    /// without a gate; *diverged* if the provider fails its probe; *conflict* if the id names another run; *limit*.
    pub fn begin(self) -> Result<RunDriver> {
        let (host, archive) = (&self.host, self.host.archive());
        self.input.check_size("the input")?;
        limits::check("the prompt", self.prompt.as_ref().map_or(0, String::len), limits::VALUE_BYTES)?;
        archive.require_pinned()?;
        archive.require_role(Role::Write)?;

        let plan = match &self.plan {
            RomRef::Id(id) => id.clone(),
            RomRef::Digest(digest) => {
                let plan = archive.name_of_kind(*digest, RomKind::Plan)?;
                let absent = || Error::not_found(format!("no plan has the digest {digest}"));
                plan.ok_or_else(|| absent().with_cause(ErrorCause::RomNotFound))?
            }
        };
        if let Some(expected) = self.expected {
            archive.info(&plan)?.require_hash(expected)?;
        }
        let mut materials = Vec::<Material>::new();
        for rom in &self.materials {
            let material = material::load(archive, rom)?;
            if materials.iter().all(|known| known.id != material.id) {
                materials.push(material);
            }
        }
        let pins: Vec<_> = materials.iter().map(|it| Pin { digest: it.digest, id: it.id.clone() }).collect();
        if let Some(run) = self.existing(&plan, &pins)? {
            return Ok(RunDriver::reporting(run));
        }

        let linked = archive.link(&plan)?;
        linked.check(&host.catalog()).map_err(|error| error.with_context(format_args!("cannot run {plan}")))?;
        let clock = host.start_clock(None);
        let mut start = self.freeze(&linked, pins, &*clock)?;
        let run = self.id.clone().map_or_else(RunId::generate, Ok)?;
        let lock = RunLock::acquire(archive, &run);
        // Another process may have started this very run meanwhile.
        if let Some(run) = self.existing(&plan, &start.materials)? {
            return Ok(RunDriver::reporting(run));
        }
        let workspace = Arc::new(Workspace { lock: Some(lock?), ..Workspace::default() });

        let machine = Machine::new(&linked, start.input.clone(), start.origin, start.max_steps)?;
        start.plans = machine.pins();
        let starter = party::writer(archive)?;
        let start = Arc::new(start);
        let journal = Journal::new(archive, &run, None);
        let frozen = Frozen { run, first_leaf: archive.first_leaf_hash(), start: start.clone(), materials };
        let mut driver = Driver::new(host, Execution::new(machine, frozen, starter, workspace), journal, clock)?;
        let record = Record::Start(start);
        driver.journal.push(&record)?;
        driver.commit()?;
        driver.report(&record);
        Ok(RunDriver::advancing(driver))
    }

    /// The run that already has the chosen id, if there is one. *Conflict* if that run was started with anything else.
    ///
    /// The run gets the handle's labels, as a ROM does when its save is repeated.
    fn existing(&self, plan: &RomId, materials: &[Pin]) -> Result<Option<Run>> {
        let archive = self.host.archive();
        let Some(id) = &self.id else { return Ok(None) };
        let Some(first) = archive.segment(id, 0)? else { return Ok(None) };
        let start = archive.start_of(&first)?;
        let differences = [
            (first.leaf.plan.as_ref() != Some(plan), "another plan"),
            (start.input != self.input, "another input"),
            (start.prompt != self.prompt, "another prompt"),
            (start.materials != materials, "other materials"),
        ];
        match differences.into_iter().find(|(differs, _)| *differs) {
            Some((_, what)) => Err(Error::conflict(format!("run {id} already exists, with {what}"))
                .with_help("run ids are used once; choose a new one")),
            None => archive.run(id).and_then(|run| archive.give_own_labels(&id.into()).map(|()| Some(run))),
        }
    }

    /// The run's start record. Its `plans` are left empty, for the caller to fill in.
    fn freeze(&self, linked: &Linked, materials: Vec<Pin>, host_clock: &dyn Clock) -> Result<Start> {
        let (toolbox, archive) = (self.host.toolbox(), self.host.archive());
        let names: BTreeSet<&str> = linked.plans().flat_map(|(_, plan)| plan.capabilities()).collect();
        let policy = |name: &str| {
            let capability = toolbox.capability(name)?;
            let (approval, effect, rules) = (capability.approval, capability.effect, capability.rules.clone());
            rules.check(approval).map_err(|error| error.with_context(format_args!("the capability `{name:.80}`")))?;
            Ok(Policy { approval, effect, name: name.to_owned(), rules, served_by: capability.observe() })
        };
        let capabilities = names.into_iter().map(policy).collect::<Result<_>>()?;
        exact("the seed", toolbox.environment.seed.into())?;
        let clock = match self.clock {
            Some((start, tick)) => {
                Some(FixedClock { start, tick: exact("the tick in 100 ns", tick.as_nanos() / 100)? })
            }
            None => None,
        };
        let provider = toolbox.lock_provider(self.provider.as_deref())?;
        let (root, key) = (archive.verifier_key(), archive.signer().public_key());
        let key_id = const_hex::encode(key_id(root.origin(), &key));
        Ok(Start {
            capabilities,
            clock,
            environment: Environment { provider, ..toolbox.environment.clone() },
            input: self.input.clone(),
            materials,
            max_steps: self.max_steps,
            origin: clock.map_or_else(|| host_clock.origin(0), |clock| clock.start),
            plans: Vec::new(),
            prompt: self.prompt.clone(),
            trust: Trust { decision: "trusted".into(), key, key_id, root: root.public_key() },
            version: env!("CARGO_PKG_VERSION").into(),
        })
    }
}

/// `number`, unless it is too large for JSON readers to keep exact.
fn exact(what: &str, number: u128) -> Result<u64> {
    let fits = u64::try_from(number).ok().filter(|number| *number <= MAX_INTEGER);
    fits.ok_or_else(|| Error::limit(format!("{what} is past the limit of 2^53 - 1, which JSON readers keep exact")))
}
