//! The runs that stand for calls at a gate, and finding the one that a call belongs to.
//!
//! Equal calls make a *series* of runs, numbered from 1, with one run for each approval. Only the last run of a series
//! can be unfinished. A run is *spent* once an agent has been told how it ended, and the next call then starts a new one.
//!
//! Each [environment](super::environment) of a server has a series of its own, so that an approval stays with the
//! server that it was asked for. The ids of those series begin alike, which is how a run finds its *relatives*.
//!
//! A run's id stays in the ledger when its arguments are erased. So the digest in the id includes a secret that only the
//! proxy's key can make, and nobody else can test a guess against it.

use super::environment;
use super::guards::Ruling;
use crate::archive::Archive;
use crate::base::digest::Digest;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::id::{RomId, RomKind, RunId};
use crate::base::label::Label;
use crate::base::status::StatusKind;
use crate::format::leaf::Segment;
use crate::format::record::Value;
use crate::run::{Capability, Host, PROXY_NAMESPACE, Program, Run, RunDriver, RunEvent, Status, ToolRule};

/// The label of a run whose ending an agent has been told, where that ending is not the server's own answer.
const TOLD: &str = "romdb-proxy=told";
/// The label of a run whose effect an agent in another environment has been told of. It does not spend the run.
const TOLD_ELSEWHERE: &str = "romdb-proxy=told-elsewhere";
/// The hex digits that stand for a call in a run's id. The first half leaves out the server's environment. Each run
/// also holds its arguments, which are compared.
const ID_DIGITS: usize = 20;
const HALF_ID_DIGITS: usize = ID_DIGITS / 2;
const NAME_BYTES: usize = 64;

pub(super) struct Approvals {
    /// It lacks the session's labels. All sessions share the plans, so an erasure by label must not take them.
    archive: Archive,
    labels: Vec<Label>,
    server: Program,
    environment: Digest,
}

impl Approvals {
    pub(super) fn new(archive: &Archive, labels: Vec<Label>, server: Program) -> Self {
        Self { archive: archive.clone(), labels, server, environment: environment::digest(std::env::vars_os()) }
    }

    /// What identifies a call: the key, the server's command, the tool and the exact arguments.
    pub(super) fn identity(&self, tool: &str, ruling: &Ruling) -> Result<Digest> {
        // Ed25519 gives the same signature each time. This one is never stored or shown.
        let purpose = format!("romdb proxy secret v1\n{}\n", self.archive.first_leaf_hash());
        let secret = self.archive.signer().sign(purpose.as_bytes())?;
        let Program { name, args, folder, .. } = &self.server;
        let place = (self.archive.subject(), folder.as_os_str().as_encoded_bytes(), name, args, tool);
        let place = serde_json::to_vec(&place).map_err(Error::internal)?;
        Ok(Digest::of_parts(&[&secret, &place, ruling.arguments.exact.as_bytes()]))
    }

    /// The series of a call, at its last run. `capability` forwards the call.
    pub(super) fn series(
        &self,
        identity: Digest,
        tool: &str,
        ruling: &Ruling,
        capability: Capability,
    ) -> Result<Series> {
        let name = plain_name(&ruling.name);
        let capability = capability.served_by(&self.server, Some(tool.to_owned()));
        let capability = ToolRule::gate(&ruling.rules, &ruling.arguments.value, &self.archive, capability)?;
        let host = Host::new(&self.archive).register(&name, capability);
        let arguments = &ruling.arguments;
        let family = format!("proxy-{name}-{:.HALF_ID_DIGITS$}", identity.to_hex());
        let with_environment = Digest::of_parts(&[identity.as_bytes(), self.environment.as_bytes()]);
        let mut series = Series {
            plan: save_plan(&host, &name)?,
            host: host.labelling(self.labels.clone()),
            stem: format!("{family}{:.HALF_ID_DIGITS$}", with_environment.to_hex()),
            family: family.parse()?,
            number: 1,
            input: arguments.value.clone(),
            prompt: (arguments.hides_types || tool != name).then(|| format!("{tool:?} {}", arguments.exact)),
        };
        series.number = series.last_number()?.max(1);
        Ok(series)
    }
}

/// A tool's name as part of an id. A name that cannot be one is replaced by its digest.
fn plain_name(tool: &str) -> String {
    let is_plain = tool.starts_with(|first: char| first.is_ascii_alphanumeric())
        && tool.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte));
    match is_plain && tool.len() <= NAME_BYTES {
        true => tool.to_owned(),
        false => format!("tool-{:.ID_DIGITS$}", Digest::of(tool).to_hex()),
    }
}

/// Saves the plan that calls `name` once, unless it is there.
fn save_plan(host: &Host, name: &str) -> Result<RomId> {
    let step = format!(r#"{{"type": "CallCapability", "name": "{name}"}}"#);
    // Neither the name nor the bytes of an erased plan can be saved again, so each edition differs in both.
    let mut edition = 1;
    loop {
        let suffix = if edition == 1 { String::new() } else { format!("+{edition}") };
        let id = RomId::new(RomKind::Plan, PROXY_NAMESPACE, &format!("{name}{suffix}"))?;
        let json = format!(r#"{{"type": "Pipeline", "steps": [{step}]}}{}"#, "\n".repeat(edition));
        match host.save_plan(&id, json) {
            Err(error) if error.kind() == ErrorKind::Erased => edition += 1,
            saved => return saved.map(|_| id),
        }
    }
}

/// The runs of one call, and which of them is in use.
pub(super) struct Series {
    host: Host,
    plan: RomId,
    /// What each run's id begins with.
    stem: String,
    /// What the ids of its relatives begin with too.
    family: RunId,
    number: u64,
    input: Value,
    /// The exact call, where the run's value alone would not show it.
    prompt: Option<String>,
}

impl Series {
    /// Starts the run that is in use, or claims it. Driving it forwards the call if the run is approved.
    pub(super) fn claim(&mut self) -> Result<RunDriver> {
        let archive = self.host.archive();
        while let Some(first) = archive.segment(&self.id(self.number)?, 0)? {
            if self.is_own(&first) {
                return self.host.claim_as_proxy(&first.leaf.run);
            }
            self.number += 1;
        }
        let run = self.host.run(&self.plan).id(self.id(self.number)?).input(self.input.clone());
        // Without this note, the two gates would look alike to an approver.
        let note = self.open_relative()?.map(|other| {
            format!("The run {} has the same call, but for a server with other environment variables.", other.id())
        });
        let prompt: Vec<_> = note.into_iter().chain(self.prompt.clone()).collect();
        if prompt.is_empty() { run } else { run.prompt(prompt.join(" ")) }.begin()
    }

    /// Whether a proxy like this one began the run with the segment `first`. Anyone who may start runs can take the
    /// next id, and freeze laxer rules under it.
    fn is_own(&self, first: &Segment) -> bool {
        let archive = self.host.archive();
        first.commit.key == archive.public_key()
            && first.leaf.by.as_deref() == archive.subject()
            && !first.erased
            && first.leaf.plan.as_ref() == Some(&self.plan)
    }

    /// A relative that is at its gate, or whose approval is unused.
    pub(super) fn open_relative(&self) -> Result<Option<Run>> {
        self.relative(&[StatusKind::Suspended, StatusKind::Approved], |_| Ok(true))
    }

    pub(super) fn relative_in_doubt(&self) -> Result<Option<Run>> {
        self.relative(&[StatusKind::InDoubt], |_| Ok(true))
    }

    /// A relative whose call a person found to have taken effect, if no agent has been told.
    /// It is marked as told, so it is returned only once.
    pub(super) fn take_news_of_relative(&self) -> Result<Option<Run>> {
        let (archive, told) = (self.host.archive(), TOLD_ELSEWHERE.parse()?);
        let is_news = |run: &Run| Ok(!self.is_spent(run)? && !archive.labels(run.id().clone())?.contains(&told));
        let Some(run) = self.relative(&[StatusKind::Succeeded], is_news)? else { return Ok(None) };
        archive.label(run.id().clone(), &told)?;
        Ok(Some(run))
    }

    /// A run of the same call in another environment, which has one of `statuses` and is wanted.
    fn relative(&self, statuses: &[StatusKind], is_wanted: impl Fn(&Run) -> Result<bool>) -> Result<Option<Run>> {
        let (archive, mut after) = (self.host.archive(), self.family.clone());
        // The ids of this series go on with a hyphen, so all of them sort before this one.
        let past_own: RunId = format!("{}z", self.stem).parse()?;
        while let Some(id) = archive.run_ids(statuses, Some(&after), 1)?.pop()
            && id.as_str().starts_with(self.family.as_str())
        {
            if id.as_str().starts_with(&self.stem) {
                after = id.max(past_own.clone());
                continue;
            }
            if archive.segment(&id, 0)?.is_some_and(|it| self.is_own(&it)) {
                let run = archive.run(&id)?;
                if statuses.contains(&run.status().kind()) && is_wanted(&run)? {
                    return Ok(Some(run));
                }
            }
            after = id;
        }
        Ok(None)
    }

    /// Goes on to the next run.
    pub(super) fn advance(&mut self) {
        self.number += 1;
    }

    /// Whether `run` has nothing more to give or to tell.
    pub(super) fn is_spent(&self, run: &Run) -> Result<bool> {
        match run.status() {
            Status::Succeeded | Status::Failed if !self.was_settled(run)? => Ok(true),
            status if status.is_finished() => {
                Ok(self.host.archive().labels(run.id().clone())?.contains(&TOLD.parse()?))
            }
            _ => Ok(false),
        }
    }

    /// Notes that an agent is being told how `run` ended. A run in doubt has not ended.
    pub(super) fn spend(&self, run: &Run) -> Result<()> {
        if run.status().is_finished() && !self.is_spent(run)? {
            self.host.archive().label(run.id().clone(), &TOLD.parse()?)?;
        }
        Ok(())
    }

    /// Whether a person said what became of the run's call.
    fn was_settled(&self, run: &Run) -> Result<bool> {
        let mut was_settled = false;
        self.host.archive().timeline(run.id(), |progress| {
            was_settled |= matches!(progress.event, RunEvent::Settled { .. });
            Ok(())
        })?;
        Ok(was_settled)
    }

    fn id(&self, number: u64) -> Result<RunId> {
        format!("{}-{number}", self.stem).parse()
    }

    fn exists(&self, number: u64) -> Result<bool> {
        Ok(self.host.archive().segment(&self.id(number)?, 0)?.is_some())
    }

    /// The number of the last run, or 0. The numbers have no gaps, so doubling and then halving finds it.
    fn last_number(&self) -> Result<u64> {
        let (mut present, mut absent) = (0, 1u64);
        while absent < u64::MAX / 4 && self.exists(absent)? {
            (present, absent) = (absent, absent * 2);
        }
        while absent - present > 1 {
            let middle = present.midpoint(absent);
            if self.exists(middle)? { present = middle } else { absent = middle }
        }
        Ok(present)
    }
}
