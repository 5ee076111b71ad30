//! Erasing, and keeping an erasure and its report within a subject's namespaces.
//!
//! A subject that lacks some namespace erases only streams. An event is stored for one stream alone, but a ROM's bytes
//! are shared by all namespaces. Erasing a ROM would bar those bytes from every namespace, and could break a hidden
//! plan. Its outcome would also show whether a hidden name or run has those bytes. A run belongs to no one namespace,
//! and such a subject cannot see a run once it is erased.

#![allow(clippy::too_many_arguments, reason = "an operation's arguments are named on the wire")]

use wip_interface::{OperationResult, interface};

use super::Target;
use super::labels::filter_of;
use crate::audit::{EraseChoice, EraseOptions, EraseReport, EraseTarget, Leftover};
use crate::base::error::{Error, ErrorCause, Result};
use crate::base::limits;
use crate::base::stream_id::StreamId;
use crate::format::leaf::{EventRange, Role};
use crate::worldspace::Right;
use crate::worldspace::values::{Json, Outcome, attempt};
use crate::worldspace::view::View;

/// Removing content for good. Ids, labels, sizes and times stay in the ledger.
#[interface]
pub trait Erasure {
    /// Erases either `ids`, or whatever matches `labels` and `older_than`. It cannot be undone: call it with `dry_run`
    /// first. If a hold keeps any of it, nothing is erased. Without every namespace, you can erase only streams. The
    /// report lists the erased `roms`, `runs`, `streams` and `events`, what matches but was `left`, and in `kept_by`
    /// the ROMs that still hold some of the content.
    fn erase(
        &self,
        /// Why. It stays in the ledger for good, so it should hold no personal data.
        reason: String,
        /// The ids of ROMs, runs and streams. A stream loses its events so far, and can still be appended to.
        ids: Option<Vec<String>>,
        /// If `ids` is one stream, together with `end`: erase only from the event with this number on.
        start: Option<u64>,
        /// The number after the last event to erase.
        end: Option<u64>,
        /// Erase what has all of these labels, each `key=value`.
        labels: Option<Vec<String>>,
        /// Erase what is at least this old, such as `90d` or `7y`. In a stream, those are single events.
        older_than: Option<String>,
        /// Where `labels` and `older_than` apply: one id, or the start of ids up to a slash, such as
        /// `stream://support/`. The whole archive unless given.
        scope: Option<String>,
        /// Only report what would be erased.
        dry_run: Option<bool>,
        /// With `labels` or `older_than`: leave what is held, and erase the rest.
        skip_held: Option<bool>,
        /// Also erase the other names of a ROM's bytes.
        all_names: Option<bool>,
        /// Also erase the other versions of a conversation, and refuse later ones.
        all_versions: Option<bool>,
        /// Erase only the names in `ids`, and keep other names and versions.
        this_name: Option<bool>,
    ) -> OperationResult<Outcome<Json>>;
}

impl Erasure for Target {
    fn erase(
        &self,
        reason: String,
        ids: Option<Vec<String>>,
        start: Option<u64>,
        end: Option<u64>,
        labels: Option<Vec<String>>,
        older_than: Option<String>,
        scope: Option<String>,
        dry_run: Option<bool>,
        skip_held: Option<bool>,
        all_names: Option<bool>,
        all_versions: Option<bool>,
        this_name: Option<bool>,
    ) -> OperationResult<Outcome<Json>> {
        attempt(|| {
            let view = &self.view;
            if !view.subject.may(Right::Read) {
                return Err(view.forbidden("erase without the right `read`"));
            }
            let is_matching = labels.is_some() || older_than.is_some();
            let targets = match ids {
                Some(ids) if !ids.is_empty() && !is_matching && scope.is_none() => named(&ids, start, end)?,
                None if is_matching && start.or(end).is_none() => vec![matching(scope, labels, older_than)?],
                _ => {
                    return Err(Error::invalid("give either `ids`, or `labels` or `older_than` or both")
                        .with_help("`start` and `end` go with `ids`, and `scope` goes with the others"));
                }
            };
            targets.iter().try_for_each(|target| view.require_erasable(target))?;
            view.require_server_key(Role::Erase.into(), "erase")?;
            let options = EraseOptions::new(reason)
                .dry_run(dry_run == Some(true))
                .skip_held(skip_held == Some(true))
                .all_names(all_names == Some(true))
                .all_versions(all_versions == Some(true))
                .this_name(this_name == Some(true));
            let report = view.archive().erase(targets, &options).map_err(|error| view.shown_refusal(error))?;
            if !report.dry_run {
                // The cache would never serve erased content, but it would keep that in memory for minutes.
                view.space.read_cache.clear();
            }
            Json::of(&view.shown_report(report))
        })
    }
}

fn named(ids: &[String], start: Option<u64>, end: Option<u64>) -> Result<Vec<EraseTarget>> {
    let targets = ids.iter().map(|id| id.parse()).collect::<Result<Vec<EraseTarget>>>()?;
    match (&targets[..], start, end) {
        (_, None, None) => Ok(targets),
        ([EraseTarget::Stream(stream)], Some(start), Some(end)) => Ok(vec![EventRange::new(stream, start..end).into()]),
        _ => Err(Error::invalid("a range of events takes both `start` and `end`, and one stream in `ids`")),
    }
}

fn matching(scope: Option<String>, labels: Option<Vec<String>>, older_than: Option<String>) -> Result<EraseTarget> {
    // A client's list may be empty by mistake, and would then match everything.
    if labels.as_ref().is_some_and(Vec::is_empty) {
        return Err(Error::invalid("`labels` is empty").with_help("give a label, or leave `labels` out"));
    }
    let mut filter = filter_of(labels)?;
    if let Some(age) = older_than {
        filter = filter.older_than(age.parse()?);
    }
    let scope = scope.unwrap_or_default();
    limits::check("`scope`", scope.len(), limits::NOTE_BYTES)?;
    Ok(EraseTarget::Matching { scope, filter })
}

impl View {
    /// Refuses a target that can reach beyond the subject's namespaces. The answer does not depend on the archive.
    fn require_erasable(&self, target: &EraseTarget) -> Result<()> {
        let namespace = match target {
            EraseTarget::Stream(stream) | EraseTarget::Events(EventRange { stream, .. }) => Some(stream.namespace()),
            EraseTarget::Matching { scope, .. } => {
                scope.strip_prefix(StreamId::PREFIX).and_then(|rest| rest.split_once('/')).map(|(first, _)| first)
            }
            EraseTarget::Rom(_) | EraseTarget::Run(_) => None,
        };
        if self.subject.reads_everything() || namespace.is_some_and(|namespace| self.subject.has_namespace(namespace)) {
            return Ok(());
        }
        let namespaces = self.subject.namespace_names().join(", ");
        Err(self.forbidden("erase anything but the streams of its own namespaces").with_help(format!(
            "name streams in `ids`, or give a `scope` such as stream://NAMESPACE/; its namespaces are: {namespaces}. \
             Erasing ROMs and runs takes every namespace"
        )))
    }

    /// The error of a refused erasure, as the subject may see it.
    fn shown_refusal(&self, error: Error) -> Error {
        if !self.subject.reads_everything() && error.has_cause(&ErrorCause::Held) {
            // The library's message quotes the hold's reason, and may name a history in any namespace.
            return Error::conflict("nothing was erased, because a hold or the least age keeps some of it")
                .with_cause(ErrorCause::Held)
                .with_help("an erasure by label or age can set `skip_held`; only the root key can release a hold");
        }
        match EraseChoice::of(&error) {
            // A client is not given an error's source, and needs these names in order to choose.
            Some(choice) if self.subject.reads_everything() => {
                let message = format!("{}: {choice}", error.message());
                Error::new(error.kind(), message).with_code(error.code().to_owned()).restating(&error)
            }
            _ => self.redacted_if_damage(error),
        }
    }

    /// The report as the subject may see it. Without every namespace, that is only the members which are named here.
    fn shown_report(&self, mut report: EraseReport) -> EraseReport {
        if let Some(cause) = &mut report.mirrors_unknown {
            tracing::error!(cause, "the list of mirrors cannot be read");
            *cause = "the list of mirrors cannot be read; the server's log has the cause".into();
        }
        if self.subject.reads_everything() {
            return report;
        }
        let EraseReport { dry_run, streams, events, already_erased, left, mut kept_by, mut kept_streams, .. } = report;
        let EraseReport { mirrors, mirrors_unknown, downloads, hard_links, .. } = report;
        let has_copies =
            !mirrors.is_empty() || mirrors_unknown.is_some() || downloads.is_some() || hard_links.is_some();
        if has_copies && !dry_run {
            tracing::warn!(?mirrors, ?downloads, ?hard_links, "copies of the archive may still hold erased events");
        }
        kept_by.retain(|history| self.subject.has_namespace(history.namespace()));
        kept_streams.retain(|stream| self.subject.has_namespace(stream.namespace()));
        let reason = "a hold or the least age keeps some of its events, or later events that stay repeat them";
        EraseReport {
            dry_run,
            streams,
            events,
            already_erased,
            left: left.into_iter().map(|Leftover { id, .. }| Leftover { id, reason: reason.into() }).collect(),
            kept_by,
            kept_streams,
            mirrors_unknown: has_copies
                .then(|| "copies of the archive may still hold the content; ask the server's operator".into()),
            ..EraseReport::default()
        }
    }
}
