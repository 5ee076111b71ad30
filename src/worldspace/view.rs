//! The archive as one subject may see it. Every operation finds its ROMs, runs and streams here.
//!
//! A request for something hidden gets exactly the answer that it would get if the thing did not exist.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::{Right, Subject, Worldspace};
use crate::archive::{Archive, Filter, RomInfo, StreamInfo, each_namespace};
use crate::base::error::{Error, ErrorCause, ErrorKind, Result};
use crate::base::id::{RomId, RomKind, RomRef, RunId};
use crate::base::stream_id::{AnyId, StreamId};
use crate::format::plan::Plan;
use crate::format::trust::Authority;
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

    pub fn reads(&self, namespace: &str) -> bool {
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

    /// Whether the subject may see `id`, which the archive is known to have.
    pub fn has(&self, id: &AnyId) -> Result<bool> {
        match id {
            _ if self.subject.reads_everything() => Ok(true),
            AnyId::Rom(dump) if dump.kind() == RomKind::Dump => {
                Ok(self.shows(&self.archive().info_as_signed(dump).map_err(|error| self.redacted(error))?))
            }
            AnyId::Rom(rom) => Ok(self.reads(rom.namespace())),
            AnyId::Run(run) => self.has_run(run),
            AnyId::Stream(stream) => Ok(self.reads(stream.namespace())),
        }
    }

    /// The number that the stream's next event gets. It is 0 if there is no such stream, or the subject may not read
    /// it.
    pub fn stream_end(&self, stream: &StreamId) -> Result<u64> {
        if !self.reads(stream.namespace()) {
            return Ok(0);
        }
        self.archive().with_ledger(|ledger| ledger.stream_end(stream)).map_err(|error| self.redacted(error))
    }

    /// The streams whose id begins with `prefix` and comes after the text `after`, and that `filter` keeps, in order.
    /// Namespaces that the subject may not read are never looked at.
    pub fn streams(
        &self,
        prefix: &str,
        after: Option<String>,
        filter: Filter,
    ) -> impl Iterator<Item = Result<StreamInfo>> + use<'_> {
        let ranges = match &self.subject.namespaces {
            _ if !self.subject.may(Right::Read) => Vec::new(),
            Some(names) => names.iter().map(|name| format!("{}{name}/", StreamId::PREFIX)).collect(),
            None => vec![StreamId::PREFIX.to_owned()],
        };
        let list = move |range: String| {
            self.archive().streams(&range).matching(filter.clone()).after_text(after.clone().unwrap_or_default())
        };
        narrowed(ranges, prefix).flat_map(list).map(|stream| stream.map_err(|error| self.redacted(error)))
    }

    /// The namespaces that hold a stream. Each costs one seek.
    pub fn stream_namespaces(&self, mut after: Option<String>) -> impl Iterator<Item = Result<String>> {
        std::iter::from_fn(move || {
            // `0` is the byte after `/`, so this sorts just after every id of the namespace.
            let last = after.as_ref().map(|namespace| format!("{}{namespace}0", StreamId::PREFIX));
            let first = self.streams(StreamId::PREFIX, last, Filter::new()).next()?;
            Some(first.map(|info| after.insert(info.stream.namespace().to_owned()).clone()))
        })
    }

    /// The ROMs whose path begins with `prefix`, and that `filter` keeps, in path order.
    ///
    /// Namespaces that the subject may not read are skipped at no cost. Dumps are not sorted by who may see them, so
    /// all are included, and the caller must check each ROM with [`shows`](Self::shows).
    pub fn roms(
        &self,
        prefix: &str,
        after: Option<RomId>,
        filter: Filter,
    ) -> impl Iterator<Item = Result<RomInfo>> + use<'_> {
        self.roms_after_path(prefix, after.map(|id| id.path()), filter)
    }

    /// As [`roms`](Self::roms), after a path that may be any text.
    pub(super) fn roms_after_path(
        &self,
        prefix: &str,
        after: Option<String>,
        filter: Filter,
    ) -> impl Iterator<Item = Result<RomInfo>> + use<'_> {
        let mut ranges = Vec::new();
        for &kind in RomKind::ALL.iter().filter(|_| self.subject.may(Right::Read)) {
            match &self.subject.namespaces {
                Some(names) if kind != RomKind::Dump => {
                    ranges.extend(names.iter().map(|name| format!("rom/{}/{name}/", kind.scheme())));
                }
                _ => ranges.push(format!("rom/{}/", kind.scheme())),
            }
        }
        let list = move |range: String| {
            self.archive().list(&range).matching(filter.clone()).after_path(after.clone().unwrap_or_default())
        };
        narrowed(ranges, prefix).flat_map(list).map(|rom| rom.map_err(|error| self.redacted(error)))
    }

    /// The namespaces that hold a ROM of `kind`. Each namespace costs one seek. `kind` must not be dumps, since their
    /// namespaces would name hidden runs.
    pub fn namespaces(&self, kind: RomKind, after: Option<String>) -> impl Iterator<Item = Result<String>> {
        debug_assert_ne!(kind, RomKind::Dump);
        each_namespace(kind, after, |prefix, last| self.roms_after_path(prefix, last, Filter::new()).next())
    }

    /// Refuses a write outside the subject's namespaces. The answer is the same whatever that namespace holds.
    pub fn require_namespace(&self, namespace: &str) -> Result<()> {
        if self.subject.has_namespace(namespace) {
            return Ok(());
        }
        Err(self
            .forbidden(format_args!("save in the namespace `{namespace}`"))
            .with_help(format!("its namespaces are: {}", self.subject.namespace_names().join(", "))))
    }

    /// Refuses to do `what` unless the server's own key may. A subject's right cannot stand in for the key's role.
    pub fn require_server_key(&self, need: Authority, what: &str) -> Result<()> {
        let refused = |error| self.redacted_if_damage(error).with_context(format_args!("this server cannot {what}"));
        self.archive().require_role(need).map_err(refused)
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

    /// As [`redacted`](Self::redacted), for a call whose errors name only what the subject gave, unless it meets
    /// damage.
    pub fn redacted_if_damage(&self, error: Error) -> Error {
        if error.kind() == ErrorKind::Corrupt { self.redacted(error) } else { error }
    }
}

/// The parts of `ranges` that begin with `prefix`, in order. Each range is itself a prefix, and none includes another.
pub(super) fn narrowed(mut ranges: Vec<String>, prefix: &str) -> impl Iterator<Item = String> + use<> {
    ranges.sort();
    let prefix = prefix.to_owned();
    ranges.into_iter().filter_map(move |range| {
        if range.starts_with(&prefix) { Some(range) } else { prefix.starts_with(&range).then(|| prefix.clone()) }
    })
}
