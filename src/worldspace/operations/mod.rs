//! The interfaces: which objects have each one, and what a subject needs to call it.
//!
//! Each file declares some interfaces as traits, and implements them on [`Target`]. The doc comments of those traits
//! and of their types are published to clients. They are all the documentation that an agent gets.

mod browsing;
mod collections;
mod control;
#[cfg(feature = "server")]
pub(super) mod direct;
mod erasure;
mod events;
mod holds;
mod labels;
mod ledger;
mod proposals;
mod roms;
mod runs;
mod streams;
#[cfg(test)]
mod tests;

use wip_host::{
    InterfaceImplementation, InterfaceObservation, InterfaceRegistry, PublicationError, PublishedObject, Scope,
    ScopeObservation, WipObject,
};
use wip_protocol::{InterfaceReference, ProtocolError};

use super::tree::{Node, path_of};
use super::view::View;
use super::{Right, Subject};
use crate::archive::RomInfo;
use crate::base::error::{Error, Result};
use crate::base::id::{RomKind, RunId};
use crate::base::stream_id::{AnyId, StreamId};

/// The name of the interface whose operations take a person's judgement. MCP never offers it to an agent.
pub(crate) const APPROVAL: &str = "approval";

/// The object that a request is about. The type implements every interface, and [`Interfaces`] says which of them each
/// object exposes.
pub struct Target {
    pub(super) view: View,
    pub(super) path: String,
    pub(super) description: String,
    pub(super) reference: Option<String>,
    node: Node,
}

impl Target {
    pub(super) fn new(view: &View, path: &str, node: Node) -> Self {
        let (description, reference) = (node.description(), node.reference());
        Self { view: view.clone(), path: path.to_owned(), description, reference, node }
    }

    fn rom(&self) -> Result<&RomInfo> {
        match &self.node {
            Node::Rom(rom) => Ok(rom),
            Node::DumpObject(object) => {
                let dump = object.as_ref().map_err(Error::clone)?.dump();
                Err(Error::invalid(format!("this is no ROM of its own, but something that {dump} refers to"))
                    .with_help(format!("`read` gives its bytes; for the rest, ask {}", path_of(dump))))
            }
            _ => Err(Error::internal("an interface of ROMs is exposed on another object")),
        }
    }

    fn run_id(&self) -> Result<&RunId> {
        if let Node::Run(run) = &self.node {
            Ok(run)
        } else {
            Err(Error::internal("an interface of runs is exposed on another object"))
        }
    }

    fn stream_id(&self) -> Result<&StreamId> {
        if let Node::Stream(stream) = &self.node {
            Ok(stream)
        } else {
            Err(Error::internal("an interface of streams is exposed on another object"))
        }
    }

    fn any_id(&self) -> Result<AnyId> {
        match &self.node {
            Node::Run(run) => Ok(run.into()),
            Node::Stream(stream) => Ok(stream.into()),
            _ => Ok(self.rom()?.id().into()),
        }
    }
}

/// Which subjects may call an interface.
#[derive(Clone, Copy)]
enum AccessRule {
    Anyone,
    Right(Right),
    /// This right, and `read` in every namespace.
    Everywhere(Right),
}

type Published = PublishedObject<Target>;

struct Interface {
    name: &'static str,
    access: AccessRule,
    /// Whether an object has this interface.
    is_on: fn(&Node) -> bool,
    expose: Box<dyn Fn(Published) -> Result<Published, PublicationError> + Send + Sync>,
}

/// Every interface. In WIP an interface is defined at a *scope*, which is a path. All of these have the root as their
/// scope, so that a client fetches each description only once.
pub struct Interfaces {
    registry: InterfaceRegistry,
    root: ScopeObservation,
    all: Vec<Interface>,
}

impl Interfaces {
    pub fn new() -> Result<Self> {
        struct Root;

        impl WipObject for Root {
            fn name(&self) -> &str {
                ""
            }
        }

        let root = ScopeObservation::new(&Scope::new("/").map_err(misdeclared)?, &Root);
        let mut interfaces = Self { registry: InterfaceRegistry::new(), root, all: Vec::new() };
        let [read, propose, run, approve] =
            [Right::Read, Right::Propose, Right::Run, Right::Approve].map(AccessRule::Right);
        let [append, label, erase] = [Right::Append, Right::Label, Right::Erase].map(AccessRule::Right);
        let [read_all, hold] = [Right::Read, Right::Hold].map(AccessRule::Everywhere);
        interfaces.add("archive", ledger::ArchiveDefinition, AccessRule::Anyone, |node| matches!(node, Node::Root))?;
        interfaces.add("collection", collections::CollectionDefinition, read, |node| {
            matches!(node, Node::Roms | Node::Kind(_) | Node::Namespace(..) | Node::Folder)
        })?;
        interfaces.add("kind", collections::KindDefinition, read, |node| {
            matches!(node, Node::Streams) || matches!(node, Node::Kind(kind) if *kind != RomKind::Dump)
        })?;
        interfaces
            .add("plans", proposals::PlansDefinition, propose, |node| matches!(node, Node::Kind(RomKind::Plan)))?;
        interfaces.add("histories", proposals::HistoriesDefinition, propose, |node| {
            matches!(node, Node::Kind(RomKind::History))
        })?;
        interfaces.add("rom", roms::RomDefinition, read, |node| matches!(node, Node::Rom(_) | Node::DumpObject(_)))?;
        interfaces.add("plan", roms::PlanDefinition, read, |node| node.is_rom(RomKind::Plan))?;
        interfaces.add("history", roms::HistoryDefinition, read, |node| node.is_rom(RomKind::History))?;
        interfaces.add("dump", roms::DumpDefinition, read, |node| node.is_rom(RomKind::Dump))?;
        interfaces.add("launch", control::LaunchDefinition, run, |node| node.is_rom(RomKind::Plan))?;
        interfaces.add("runs", runs::RunsDefinition, read, |node| matches!(node, Node::Runs))?;
        interfaces.add("run", runs::RunDefinition, read, |node| matches!(node, Node::Run(_)))?;
        interfaces.add("control", control::ControlDefinition, run, |node| matches!(node, Node::Run(_)))?;
        interfaces.add(APPROVAL, control::ApprovalDefinition, approve, |node| matches!(node, Node::Run(_)))?;
        interfaces.add("ledger", ledger::LedgerDefinition, read, |node| matches!(node, Node::Ledger))?;
        interfaces.add("audit", ledger::AuditDefinition, read_all, |node| matches!(node, Node::Ledger))?;
        interfaces.add("streams", streams::StreamsDefinition, read, |node| {
            matches!(node, Node::Streams | Node::StreamFolder)
        })?;
        interfaces.add("appending", streams::AppendingDefinition, append, |node| matches!(node, Node::Streams))?;
        interfaces.add("stream", events::StreamDefinition, read, |node| matches!(node, Node::Stream(_)))?;
        interfaces.add("labels", labels::LabelsDefinition, read, Node::has_id)?;
        interfaces.add("labelling", labels::LabellingDefinition, label, Node::has_id)?;
        interfaces.add("finding", labels::FindingDefinition, read, |node| matches!(node, Node::Root))?;
        interfaces.add("browsing", browsing::BrowsingDefinition, read, |node| matches!(node, Node::Root))?;
        interfaces.add("erasure", erasure::ErasureDefinition, erase, |node| matches!(node, Node::Root))?;
        interfaces.add("holds", holds::HoldsDefinition, read_all, |node| matches!(node, Node::Root))?;
        interfaces.add("holding", holds::HoldingDefinition, hold, |node| matches!(node, Node::Root))?;
        Ok(interfaces)
    }

    fn add<D>(&mut self, name: &'static str, definition: D, access: AccessRule, is_on: fn(&Node) -> bool) -> Result<()>
    where
        D: InterfaceImplementation<Target> + 'static,
    {
        let registered = self.registry.register(self.root.scope(), name, definition, None).map_err(misdeclared)?;
        self.all.push(Interface { name, access, is_on, expose: Box::new(move |object| object.expose(&registered)) });
        Ok(())
    }

    /// Attaches to `target` every interface that applies to it, whether or not the subject may call that interface.
    pub fn publish(&self, target: Target) -> Result<Published> {
        let exposed: Vec<_> = self.all.iter().filter(|interface| (interface.is_on)(&target.node)).collect();
        let object = PublishedObject::new(target).bind_scope(self.root.clone());
        exposed.into_iter().try_fold(object, |object, interface| (interface.expose)(object)).map_err(misdeclared)
    }

    pub fn fetch(&self, reference: &InterfaceReference) -> Result<InterfaceObservation, ProtocolError> {
        self.registry.fetch_interface(reference, &self.root)
    }

    /// What `subject` lacks to call the interface, if anything.
    pub fn lacking(&self, subject: &Subject, name: &str) -> Option<String> {
        match self.all.iter().find(|interface| interface.name == name).map(|interface| interface.access) {
            Some(AccessRule::Anyone) => None,
            Some(AccessRule::Everywhere(_)) if !subject.reads_everything() => Some("`read` in every namespace".into()),
            Some(AccessRule::Right(right) | AccessRule::Everywhere(right)) => {
                (!subject.may(right)).then(|| format!("the right `{right}`"))
            }
            None => Some("this interface".into()),
        }
    }
}

fn misdeclared(error: impl std::error::Error + Send + Sync + 'static) -> Error {
    Error::internal("an interface is declared wrongly").with_source(error)
}
