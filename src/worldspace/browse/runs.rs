//! Listing runs by age, and those that wait for a person.
//!
//! A run's position in these listings is the ledger index of one of its leaves.

use super::{Page, Query};
use crate::archive::{Filter, RunEnd, Series, Timeline};
use crate::base::error::{Error, ErrorCause, ErrorKind, Result};
use crate::base::id::{RomId, RunId};
use crate::base::status::StatusKind;
use crate::base::time::Timestamp;
use crate::run::{Run, Runs};
use crate::worldspace::paging::{Row, in_chunks};
use crate::worldspace::view::View;

const LEAVES_PER_READ: usize = 128;
/// If a prefix has fewer runs than this, they are found by their ids and sorted.
const FEW_RUNS: usize = 1024;

/// Which runs a listing keeps. Whatever is set must all hold.
#[derive(Default)]
pub struct RunQuery {
    /// Its prefix is the start of a run's id, and its times are about a run's start.
    pub query: Query,
    pub status: Option<StatusKind>,
    pub plan: Option<RomId>,
    /// The subject or the key that started the run.
    pub by: Option<String>,
}

/// A run that the subject may see.
pub enum ListedRun {
    Readable(Box<Run>),
    /// The run is damaged or not to be trusted. The error is fit for the subject to see.
    Unreadable {
        id: RunId,
        error: Error,
    },
}

/// A run with an open gate or a call in doubt.
pub struct Waiting {
    pub run: ListedRun,
    /// When its last record was committed.
    pub since: Timestamp,
}

/// Where the leaves come from that stand for the runs of a listing.
enum Source {
    Series(Series),
    /// Every leaf that may be wanted, in no order.
    Gathered(Vec<u64>),
}

impl View {
    /// The runs with an open gate or a call in doubt, in the order in which they began to wait.
    ///
    /// A cancelled run is left out, even if it has a call in doubt.
    pub fn waiting_page(&self, after: Option<String>, limit: usize) -> Result<Page<Waiting>> {
        self.require_right_to("runs", "list runs")?;
        let (archive, after) = (self.archive(), self.position::<u64>(after)?);
        let mut leaves = archive.unfinished_run_leaves().map_err(|error| self.redacted(error))?;
        leaves.retain(|index| Some(*index) > after);
        leaves.sort_unstable();
        let wanted = archive.runs().with_status(StatusKind::Suspended).with_status(StatusKind::InDoubt);
        let rows = leaves.into_iter().map(|index| {
            let (leaf, since) = archive.run_leaf(index).map_err(|error| self.redacted(error))?;
            let is_open = |run: &Run| !run.is_erased() && !run.has_expired_gate();
            let row = self.listed_run(index, &leaf.run, || Ok(wanted.read(&leaf.run)?.filter(is_open)))?;
            row.try_filter_map(|run| Ok(Some(Waiting { run, since })))
        });
        self.page(Some(limit), rows).map(Page::from)
    }

    /// The runs, newest first: by their start, or with a status by their last record.
    pub fn run_page(&self, query: &RunQuery, after: Option<String>, limit: usize) -> Result<Page<ListedRun>> {
        self.require_right_to("runs", "list runs")?;
        let filter = query.by.iter().fold(query.query.filter()?, Filter::by);
        let (before, timeline) = (self.position::<u64>(after)?, self.timeline_for(&query.query)?);
        let end = if query.status.is_some() { RunEnd::Last } else { RunEnd::First };
        let wanted = self.archive().runs().matching(filter.clone());
        let wanted = query.plan.iter().fold(query.status.into_iter().fold(wanted, Runs::with_status), Runs::of_plan);

        let mut source = self.source_of(query, end).map_err(|error| self.redacted(error))?;
        if let Source::Gathered(leaves) = &mut source {
            leaves.sort_unstable();
        }
        let leaves = in_chunks(before, |before| {
            let mut before = before.copied().unwrap_or(u64::MAX);
            // A run that started in the span may have its last leaf anywhere after it.
            match timeline.last_kept(&filter, before) {
                None => return Ok(Vec::new()),
                Some(last) if end == RunEnd::First => before = last + 1,
                Some(_) => {}
            }
            match &source {
                Source::Series(series) => self.archive().series_before(*series, before, LEAVES_PER_READ),
                Source::Gathered(leaves) => {
                    let earlier = &leaves[..leaves.partition_point(|index| *index < before)];
                    Ok(earlier.iter().rev().take(LEAVES_PER_READ).copied().collect())
                }
            }
        });
        let rows = leaves.map(|index| {
            let found = index.and_then(|index| Ok((index, self.run_at(index, end, query, (&filter, &timeline))?)));
            let (index, id) = found.map_err(|error| self.redacted(error))?;
            let Some(id) = id else { return Ok(Row::hidden(index).uncounted()) };
            let has_labels = || filter.keeps_labels(self.archive(), &(&id).into());
            self.listed_run(index, &id, || if has_labels()? { wanted.read(&id) } else { Ok(None) })
        });
        self.filtered_page(&filter, Some(limit), rows).map(Page::from)
    }

    /// The narrowest index that has every run of the query.
    fn source_of(&self, RunQuery { query, status, plan, .. }: &RunQuery, end: RunEnd) -> Result<Source> {
        let archive = self.archive();
        if let Some(label) = query.labels.first() {
            return archive.runs_with_label(label, end).map(Source::Gathered);
        }
        if !query.prefix.is_empty() {
            let leaves = archive.runs_by_id(&query.prefix, end, FEW_RUNS)?;
            if leaves.len() < FEW_RUNS {
                return Ok(Source::Gathered(leaves));
            }
        }
        match (status, plan) {
            (Some(status), _) if status.is_finished() => Ok(Source::Series(Series::Ends(*status))),
            (Some(_), _) => archive.unfinished_run_leaves().map(Source::Gathered),
            (None, Some(plan)) => match self.rom(&plan.into()) {
                Ok(plan) => Ok(Source::Series(Series::StartsUsing(plan.digest()))),
                Err(error) if error.has_cause(&ErrorCause::RomNotFound) => Ok(Source::Gathered(Vec::new())),
                Err(error) => Err(error),
            },
            (None, None) => Ok(Source::Series(Series::Starts)),
        }
    }

    /// The run that has the leaf at `index` as its `end`, unless its id or the timeline rule it out.
    fn run_at(
        &self,
        index: u64,
        end: RunEnd,
        query: &RunQuery,
        (filter, timeline): (&Filter, &Timeline),
    ) -> Result<Option<RunId>> {
        let id = self.archive().run_leaf(index)?.0.run;
        let index_of = |end| self.archive().run_leaf_index(&id, end);
        let is_wanted = id.as_str().starts_with(&query.query.prefix)
            && index_of(end)? == Some(index)
            && (!query.query.has_span()
                || index_of(RunEnd::First)?.is_some_and(|first| timeline.may_keep(filter, first)));
        Ok(is_wanted.then_some(id))
    }

    /// The row of the run `id`, which `read` gives if it is wanted. A run that cannot be read gets an item that says
    /// so, and does not end the listing.
    pub(in crate::worldspace) fn listed_run(
        &self,
        position: impl ToString,
        id: &RunId,
        read: impl FnOnce() -> Result<Option<Run>>,
    ) -> Result<Row<ListedRun>> {
        let error = match self.has_run(id).and_then(|is_shown| is_shown.then(read).transpose()) {
            Ok(Some(run)) => return Ok(Row::shown(position, run.map(|run| ListedRun::Readable(Box::new(run))))),
            Ok(None) => return Ok(Row::hidden(position)),
            Err(error) if error.is_incidental() => return Err(error),
            Err(error) if error.kind() == ErrorKind::Untrusted => error,
            Err(error) => self.redacted(error),
        };
        Ok(Row::shown(position, Some(ListedRun::Unreadable { id: id.clone(), error })))
    }
}
