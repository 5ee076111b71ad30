//! The archive as one subject may see it. Every operation finds its ROMs and runs here.
//!
//! A request for something hidden gets exactly the answer that it would get if the thing did not exist.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::{Right, Subject, Worldspace};
use crate::archive::{Archive, RomInfo, each_namespace};
use crate::base::error::{Error, ErrorCause, Result};
use crate::base::id::{RomId, RomKind, RomRef, RunId};
use crate::format::plan::Plan;
use crate::run::Host;

/// One request's subject, host and deadline.
#[derive(Clone)]
pub struct View {
    pub space: Arc<Worldspace>,
    pub subject: Arc<Subject>,
    /// A host that records the subject's name in whatever it writes.
    pub host: Host,
    pub deadline: Instant,
}

impl View {
    pub fn archive(&self) -> &Archive {
        self.host.archive()
    }

    /// How long to wait: `wish`, but at most half of the time that the request has left, so that the answer is in time.
    pub fn time_to_wait(&self, wish: Duration) -> Duration {
        wish.min(self.deadline.saturating_duration_since(Instant::now()) / 2)
    }

    fn reads(&self, namespace: &str) -> bool {
        self.subject.may(Right::Read) && self.subject.has_namespace(namespace)
    }

    /// Finds a ROM that the subject may read, whether or not it is trusted.
    ///
    /// A digest can have several names. The oldest one that is trusted and not erased is chosen, or else the oldest.
    pub fn rom(&self, rom: &RomRef) -> Result<RomInfo> {
        let names = match rom {
            RomRef::Id(id) => vec![id.clone()],
            RomRef::Digest(digest) => self.archive().names_of(*digest).map_err(|error| self.redacted(error))?,
        };
        let mut unusable = None;
        for id in names.into_iter().filter(|id| id.kind() == RomKind::Dump || self.reads(id.namespace())) {
            match self.archive().info_as_signed(&id) {
                Ok(info) if !self.shows(&info) => {}
                Ok(info) if info.is_trusted() && !info.is_erased() => return Ok(info),
                Ok(info) => _ = unusable.get_or_insert(info),
                Err(error) if error.has_cause(&ErrorCause::RomNotFound) => {}
                Err(error) => return Err(self.redacted(error)),
            }
        }
        unusable.ok_or_else(|| Error::not_found(format!("there is no ROM {rom}")).with_cause(ErrorCause::RomNotFound))
    }

    /// Whether the subject may see this ROM. A dump is visible when its run is, whatever the dump's namespace.
    pub fn shows(&self, rom: &RomInfo) -> bool {
        match rom.id().kind() {
            _ if self.subject.reads_everything() => true,
            RomKind::Dump => rom.leaf.run.as_ref().is_some_and(|run| self.has_run(run).unwrap_or(false)),
            _ => self.reads(rom.id().namespace()),
        }
    }

    /// Loads a plan that the subject may read, so that another plan can be linked against it.
    pub fn plan(&self, id: &RomId) -> Result<Plan> {
        self.archive().load_plan(self.rom(&id.into())?.id())
    }

    /// Whether a run that pins this ROM can be visible to the subject.
    pub fn shows_pin(&self, id: &RomId) -> bool {
        self.subject.reads_everything() || (id.kind() != RomKind::Dump && self.reads(id.namespace()))
    }

    /// Whether the run exists and is visible to the subject.
    ///
    /// A run's values may hold copies of any plan or material that the run pins, so the subject must be able to read
    /// them all. The names that an erased run pinned are no longer known, so only a reader of every namespace sees that
    /// run.
    pub fn has_run(&self, run: &RunId) -> Result<bool> {
        if self.subject.reads_everything() {
            return Ok(self.archive().segment(run, 0)?.is_some());
        }
        let shown = || match self.archive().segment(run, 0)? {
            Some(first) if !first.erased && first.leaf.plan.as_ref().is_some_and(|plan| self.shows_pin(plan)) => {
                let start = self.archive().start_of(&first)?;
                Ok(start.plans.iter().chain(&start.materials).all(|pin| self.shows_pin(&pin.id)))
            }
            _ => Ok(false),
        };
        shown().or_else(|error: Error| {
            if error.is_incidental() {
                return Err(error);
            }
            tracing::warn!(%run, ?error, "a run that cannot be read is left out");
            Ok(false)
        })
    }

    /// The ROMs whose path begins with `prefix`, in path order.
    ///
    /// Namespaces that the subject may not read are skipped at no cost. Dumps are not sorted by who may see them, so
    /// all are included, and the caller must check each ROM with [`shows`](Self::shows).
    pub fn roms(&self, prefix: &str, after: Option<RomId>) -> impl Iterator<Item = Result<RomInfo>> + use<'_> {
        self.roms_after_path(prefix, after.map(|id| id.path()))
    }

    fn roms_after_path(&self, prefix: &str, after: Option<String>) -> impl Iterator<Item = Result<RomInfo>> + use<'_> {
        let mut ranges = Vec::new();
        for &kind in RomKind::ALL.iter().filter(|_| self.subject.may(Right::Read)) {
            match &self.subject.namespaces {
                Some(names) if kind != RomKind::Dump => {
                    ranges.extend(names.iter().map(|name| format!("rom/{}/{name}/", kind.scheme())));
                }
                _ => ranges.push(format!("rom/{}/", kind.scheme())),
            }
        }
        ranges.sort();
        let prefix = prefix.to_owned();
        let narrowed = ranges.into_iter().filter_map(move |range| {
            if range.starts_with(&prefix) { Some(range) } else { prefix.starts_with(&range).then(|| prefix.clone()) }
        });
        let list = move |range: String| match &after {
            Some(path) => self.archive().list(&range).after_path(path.clone()),
            None => self.archive().list(&range),
        };
        narrowed.flat_map(list).map(|rom| rom.map_err(|error| self.redacted(error)))
    }

    /// The namespaces that hold a ROM of `kind`. Each namespace costs one seek. `kind` must not be dumps, since their
    /// namespaces would name hidden runs.
    pub fn namespaces(&self, kind: RomKind, after: Option<String>) -> impl Iterator<Item = Result<String>> {
        debug_assert_ne!(kind, RomKind::Dump);
        each_namespace(kind, after, |prefix, last| self.roms_after_path(prefix, last).next())
    }

    /// Refuses an id outside the subject's namespaces. The answer is the same whether or not that id is taken.
    pub fn require_namespace(&self, id: &RomId) -> Result<()> {
        if self.subject.has_namespace(id.namespace()) {
            return Ok(());
        }
        Err(self
            .forbidden(format_args!("save in the namespace `{}`", id.namespace()))
            .with_help(format!("its namespaces are: {}", self.subject.namespace_names().join(", "))))
    }

    pub fn forbidden(&self, what: impl std::fmt::Display) -> Error {
        Error::untrusted(format!("{} may not {what}", self.subject.name())).with_code("PERMISSION_DENIED")
    }

    /// Replaces the text of an error from the archive, unless the subject may read everything. A fault in an index can
    /// name a neighbouring row, which may be in any namespace.
    pub fn redacted(&self, error: Error) -> Error {
        if self.subject.reads_everything() || error.is_incidental() {
            return error;
        }
        tracing::error!(?error, "the archive cannot be read");
        Error::new(error.kind(), "a part of the archive cannot be read; the server's log has the cause")
    }
}
