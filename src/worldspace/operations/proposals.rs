//! Taking in plans and histories, each validated before it is saved.

use wip_interface::{Entry, OperationResult, WipType, interface};

use super::Target;
use crate::archive;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::id::{RomId, RomKind};
use crate::format::history::{History, HistoryOptions};
use crate::format::plan::{Linked, Plan};
use crate::format::record::Approval;
use crate::worldspace::Right;
use crate::worldspace::documents::require_short_front_matter;
use crate::worldspace::tree::rom_entry;
use crate::worldspace::values::{Json, Outcome, attempt};

const EXAMPLE: &str =
    r#"{"type": "Pipeline", "steps": [{"type": "Step", "name": "start"}, {"type": "Suspend", "reason": "review"}]}"#;

/// Writing plans. Read `guide` first. A plan is checked strictly: an unknown field is an error.
#[interface]
pub trait Plans {
    /// Gives the JSON Schema of a plan, the capabilities that one may call, and the namespaces that you may save in.
    fn guide(&self) -> OperationResult<Outcome<Guide>>;

    /// Checks a plan as `propose` does, and saves nothing.
    fn validate(
        &self,
        /// The plan's JSON, as text.
        plan: String,
    ) -> OperationResult<Outcome<Validated>>;

    /// Checks a plan and saves it. A name is written once: the same text again changes nothing, another is a conflict.
    fn propose(
        &self,
        /// `dsl://NAMESPACE/NAME`.
        id: String,
        /// The plan's JSON, as text. Exactly this is stored and hashed.
        plan: String,
        /// Labels for it, each `key=value`. They take the right `label`, and stay for good.
        labels: Option<Vec<String>>,
    ) -> OperationResult<Outcome<Saved>>;
}

/// Writing chat histories.
#[interface]
pub trait Histories {
    /// Saves a history. A name is written once: the same content again changes nothing, another is a conflict.
    fn save(
        &self,
        /// `history://NAMESPACE/NAME`.
        id: String,
        /// As text: a JSON array of `{role, content, timestamp}`, or signed HistoryROM Markdown.
        content: String,
        /// For records: the history's time, which also stands in for missing timestamps.
        generated_at: Option<String>,
        /// For records: the security tags.
        tags: Option<Vec<String>>,
        /// Labels for it, each `key=value`. They take the right `label`, and stay for good.
        labels: Option<Vec<String>>,
    ) -> OperationResult<Outcome<Saved>>;
}

#[derive(WipType)]
pub struct Guide {
    schema: Json,
    example: String,
    /// A `CallCapability` names one of these, or a saved plan by its id.
    capabilities: Vec<Capability>,
    /// `*` is every namespace.
    namespaces: Vec<String>,
}

#[derive(WipType)]
pub struct Capability {
    name: String,
    /// Whether a `Suspend` must come before it.
    requires_approval: bool,
    /// Whether the host itself stops the run before a call that needs approval. A plan needs no `Suspend` for that.
    approves_each_call: bool,
}

/// What a valid plan can do, counting the plans that it calls.
#[derive(WipType)]
pub struct Validated {
    digest: String,
    capabilities: Vec<String>,
    called_plans: Vec<Entry>,
    most_steps: u64,
    most_gates: u64,
}

#[derive(WipType)]
pub struct Saved {
    entry: Entry,
    id: String,
    digest: String,
    rom_hash: String,
    size: u64,
    /// False if it was already there.
    created: bool,
}

impl Saved {
    pub fn of(saved: &archive::Saved) -> Result<Self> {
        Ok(Self {
            entry: rom_entry(saved.id())?,
            id: saved.id().to_string(),
            digest: saved.digest().to_string(),
            rom_hash: saved.rom_hash(),
            size: saved.size(),
            created: saved.created(),
        })
    }
}

impl Target {
    /// Validates a plan strictly. It may call only plans that the subject may read.
    fn admit(&self, id: Option<RomId>, text: String) -> Result<Linked> {
        let catalog = self.view.host.catalog().strict(true);
        Linked::admit(id, Plan::from_string(text)?, &catalog, |callee| self.view.plan(callee))
    }

    fn new_id(&self, kind: RomKind, id: &str) -> Result<RomId> {
        let id: RomId = id.parse()?;
        id.require_kind(kind)?;
        self.view.require_namespace(id.namespace()).map(|()| id)
    }

    /// The answer to a save. The archive's error for a conflict describes what the name already holds, so a subject
    /// that may not read gets a plainer one.
    fn receipt(&self, id: &RomId, saved: Result<archive::Saved>) -> Result<Saved> {
        match saved {
            Err(error) if error.kind() == ErrorKind::Conflict && !self.view.subject.may(Right::Read) => Err(id
                .kind()
                .with_aikernel_code(Error::conflict(format!("{id} is taken")).with_help("choose another name"))),
            saved => Saved::of(&saved.map_err(|error| self.view.redacted_if_damage(error))?),
        }
    }
}

impl Plans for Target {
    fn guide(&self) -> OperationResult<Outcome<Guide>> {
        attempt(|| {
            let schema = serde_json::from_str::<serde_json::Value>(Plan::SCHEMA)
                .map_err(|error| Error::internal("the schema of a plan is not JSON").with_source(error))?;
            let declared = &self.view.host.toolbox().capabilities;
            let capability = |(name, requires_approval): (&str, _)| Capability {
                name: name.into(),
                requires_approval,
                approves_each_call: declared.get(name).is_some_and(|it| it.approval == Some(Approval::Each)),
            };
            Ok(Guide {
                schema: Json::of(&schema)?,
                example: EXAMPLE.into(),
                capabilities: self.view.host.catalog().entries().map(capability).collect(),
                namespaces: self.view.subject.namespace_names(),
            })
        })
    }

    fn validate(&self, plan: String) -> OperationResult<Outcome<Validated>> {
        attempt(|| {
            let linked = self.admit(None, plan)?;
            let (report, most) = (linked.report(), wip_protocol::MAX_SAFE_INTEGER.unsigned_abs());
            Ok(Validated {
                digest: linked.root().digest().to_string(),
                capabilities: report.capabilities().to_vec(),
                called_plans: report.called_plans().iter().map(rom_entry).collect::<Result<_>>()?,
                most_steps: report.most_steps().min(most),
                most_gates: report.most_gates().min(most),
            })
        })
    }

    fn propose(&self, id: String, plan: String, labels: Option<Vec<String>>) -> OperationResult<Outcome<Saved>> {
        attempt(|| {
            let (id, host) = (self.new_id(RomKind::Plan, &id)?, self.labelling(labels)?);
            let (plan, catalog) = (self.admit(Some(id.clone()), plan)?.root().clone(), self.view.host.catalog());
            self.receipt(&id, host.archive().save_one(|batch| batch.add_parsed_plan(&id, plan, &catalog)))
        })
    }
}

impl Histories for Target {
    fn save(
        &self,
        id: String,
        content: String,
        generated_at: Option<String>,
        tags: Option<Vec<String>>,
        labels: Option<Vec<String>>,
    ) -> OperationResult<Outcome<Saved>> {
        attempt(|| {
            let (id, host) = (self.new_id(RomKind::History, &id)?, self.labelling(labels)?);
            let mut options = HistoryOptions::new();
            if let Some(tags) = tags {
                options = options.tags(tags);
            }
            if let Some(time) = generated_at {
                options = options.generated_at(time.parse()?);
            }
            require_short_front_matter(&content)?;
            let history = History::from_bytes(&id, content.as_bytes(), &options)?.strict()?;
            drop(content);
            self.receipt(&id, host.archive().save_history(history))
        })
    }
}
