//! The archive as one subject may see it. Every operation finds its ROMs and runs here.
//!
//! What is hidden gets the very answer that it would get if it did not exist.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::{Right, Subject, Worldspace};
use crate::archive::{Archive, RomInfo};
use crate::base::error::{Error, ErrorCause, Result};
use crate::base::id::{RomId, RomKind, RomRef, RunId};
use crate::base::limits;
use crate::format::plan::Plan;
use crate::run::Host;

/// One request's subject, host and deadline.
#[derive(Clone)]
pub struct View {
    pub space: Arc<Worldspace>,
    pub subject: Arc<Subject>,
    /// Acts as the subject.
    pub host: Host,
    pub deadline: Instant,
}

impl View {
    pub fn archive(&self) -> &Archive {
        self.host.archive()
    }

    /// `wish`, cut down so that the answer still leaves in time.
    pub fn patience(&self, wish: Duration) -> Duration {
        wish.min(self.deadline.saturating_duration_since(Instant::now()) / 2)
    }

    fn reads(&self, namespace: &str) -> bool {
        self.subject.may(Right::Read) && self.subject.has_namespace(namespace)
    }

    /// A ROM, trusted or not. For a digest, the oldest name that the subject may read, and one whose content can be
    /// had before any other.
    pub fn rom(&self, rom: &RomRef) -> Result<RomInfo> {
        let names = match rom {
            RomRef::Id(id) => vec![id.clone()],
            RomRef::Digest(digest) => self.archive().names_of(*digest).map_err(|error| self.veiled(error))?,
        };
        let mut unusable = None;
        for id in names.into_iter().filter(|id| id.kind() == RomKind::Dump || self.reads(id.namespace())) {
            match self.archive().info_as_signed(&id) {
                Ok(info) if !self.shows(&info) => {}
                Ok(info) if info.is_trusted() && !info.is_erased() => return Ok(info),
                Ok(info) => _ = unusable.get_or_insert(info),
                Err(error) if error.has_cause(&ErrorCause::RomNotFound) => {}
                Err(error) => return Err(self.veiled(error)),
            }
        }
        unusable.ok_or_else(|| Error::not_found(format!("there is no ROM {rom}")).with_cause(ErrorCause::RomNotFound))
    }

    /// A dump is where its run is, whatever its name.
    pub fn shows(&self, rom: &RomInfo) -> bool {
        match rom.id().kind() {
            _ if self.subject.reads_everything() => true,
            RomKind::Dump => rom.leaf.run.as_ref().is_some_and(|run| self.has_run(run).unwrap_or(false)),
            _ => self.reads(rom.id().namespace()),
        }
    }

    /// A plan to link against.
    pub fn plan(&self, id: &RomId) -> Result<Plan> {
        self.archive().load_plan(self.rom(&id.into())?.id())
    }

    /// Whether a run may pin this ROM and still be shown.
    pub fn shows_pin(&self, id: &RomId) -> bool {
        self.subject.reads_everything() || (id.kind() != RomKind::Dump && self.reads(id.namespace()))
    }

    /// Whether the run exists and the subject may read every plan and material that it pins, since its values may
    /// hold copies of any of them. What an erased run pinned is no longer known by name, so it takes every namespace.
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

    /// The ROMs whose path begins with `prefix`, in path order. Ask [`shows`](Self::shows) about each: dumps are not
    /// sorted by who may see them, while other namespaces cost nothing.
    pub fn roms(&self, prefix: &str, after: Option<RomId>) -> impl Iterator<Item = Result<RomInfo>> + use<'_> {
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
            Some(id) => self.archive().list(&range).after(id),
            None => self.archive().list(&range),
        };
        narrowed.flat_map(list).map(|rom| rom.map_err(|error| self.veiled(error)))
    }

    /// The namespaces that hold a ROM of `kind`, which is not that of dumps. Each costs one seek.
    pub fn namespaces(&self, kind: RomKind, mut after: Option<String>) -> impl Iterator<Item = Result<String>> {
        let last_name = char::MAX.to_string().repeat(limits::NAME_BYTES / char::MAX.len_utf8());
        let prefix = format!("rom/{}/", kind.scheme());
        std::iter::from_fn(move || {
            let mut seek = || {
                let last = after.as_ref().map(|namespace| RomId::new(kind, namespace, &last_name)).transpose()?;
                after = self.roms(&prefix, last).next().transpose()?.map(|rom| rom.id().namespace().to_owned());
                Ok(after.clone())
            };
            seek().transpose()
        })
    }

    /// Refuses to save outside the subject's namespaces, whatever is there.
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

    /// A fault met in an index can name a neighbouring row, which may be anyone's.
    pub fn veiled(&self, error: Error) -> Error {
        if self.subject.reads_everything() || error.is_incidental() {
            return error;
        }
        tracing::error!(?error, "the archive cannot be read");
        Error::new(error.kind(), "a part of the archive cannot be read; the server's log has the cause")
    }
}
