//! Listing runs, and reading one.

#![allow(clippy::too_many_arguments, reason = "an operation's arguments are named on the wire")]

use std::time::{Duration, Instant};

use wip_interface::{Entry, OperationResult, WipType, interface};

use super::Target;
use super::collections::EntryPage;
use super::labels::filter_of;
use crate::archive::RomInfo;
use crate::base::digest::Digest;
use crate::base::error::{Error, Result};
use crate::base::id::{RomId, RunId};
use crate::base::status::StatusKind;
use crate::base::stream_id::AnyId;
use crate::format::record::{CapabilityChange, GateRequest};
use crate::run::{self, Progress, RunDescription, Status};
use crate::worldspace::browse::{ListedRun, Page, Query, RunQuery, Waiting};
use crate::worldspace::paging::{DEFAULT_LIMIT, Row, in_chunks, unknown_position};
use crate::worldspace::raw_json::write_json;
use crate::worldspace::state::wire_limits;
use crate::worldspace::tree::{rom_entry, run_entry};
use crate::worldspace::values::{Json, Outcome, attempt};
use crate::worldspace::view::View;

const IDS_PER_TRANSACTION: usize = 128;
const LONGEST_WAIT: Duration = Duration::from_secs(10);
const POLL: Duration = Duration::from_millis(25);

/// All runs. While a page has `next`, pass that as `after` to get more.
#[interface]
pub trait Runs {
    /// Lists runs in the order of their ids, which for generated ids is by time.
    fn list(
        &self,
        /// Only runs with this status, such as `suspended`.
        status: Option<String>,
        /// Only runs with all of these labels, each `key=value`.
        labels: Option<Vec<String>>,
        after: Option<String>,
        limit: Option<usize>,
    ) -> OperationResult<Outcome<RunPage>>;

    /// Lists runs newest first: by their start, or with `status` by their last record.
    fn newest(
        &self,
        status: Option<String>,
        /// Only runs of the plan with this id.
        plan: Option<String>,
        /// Only runs that this subject or key started.
        by: Option<String>,
        /// Only runs whose id begins with this.
        prefix: Option<String>,
        /// Only runs with all of these labels, each `key=value`.
        labels: Option<Vec<String>>,
        /// Only runs started from this date or time on, such as `2026-06-04` or `2026-06-04T09:30:00Z`.
        since: Option<String>,
        /// Only runs started at this date or time, or earlier.
        until: Option<String>,
        after: Option<String>,
        limit: Option<usize>,
    ) -> OperationResult<Outcome<RunPage>>;

    /// Lists the runs that wait for a person, at an open gate or with a call in doubt. The longest wait comes first.
    fn waiting(&self, after: Option<String>, limit: Option<usize>) -> OperationResult<Outcome<RunPage>>;
}

/// One run of a plan.
#[interface]
pub trait Run {
    /// Tells where it stands, with its output once it has succeeded.
    fn inspect(
        &self,
        /// While it is `running`, wait this long for it to stop, up to 10 seconds.
        wait_ms: Option<u64>,
    ) -> OperationResult<Outcome<RunSummary>>;

    /// Shows what is being approved at its open gate. A decision on it can be signed elsewhere, and given to `submit`.
    /// If it has `call`, an approval covers that one call. `changed` and `changed_now` list the capabilities that are
    /// served by something other than when the run began, by its records and on this server now.
    fn gate(&self) -> OperationResult<Outcome<Json>>;

    /// Lists the entries of its replay log.
    fn log(&self, after: Option<String>, limit: Option<usize>) -> OperationResult<Outcome<LogPage>>;

    /// Lists what happened in it, in order: each call with its values, skipped calls, retries, gates and decisions.
    fn timeline(&self, after: Option<String>, limit: Option<usize>) -> OperationResult<Outcome<LogPage>>;

    /// Gives its plan.
    fn plan(&self) -> OperationResult<Outcome<Entry>>;

    /// Lists its dumps, oldest first.
    fn dumps(&self, after: Option<String>, limit: Option<usize>) -> OperationResult<Outcome<EntryPage>>;
}

#[derive(WipType)]
pub struct RunPage {
    pub items: Vec<RunRow>,
    pub next: Option<String>,
    /// In a listing by status: the runs that this page passed over because their status cannot be told.
    pub unreadable: Option<Vec<Entry>>,
}

#[derive(WipType)]
pub struct RunRow {
    entry: Entry,
    run: String,
    plan: Option<String>,
    /// As in `inspect`, or `unreadable` for a run that is damaged or not to be trusted.
    status: String,
    gate: Option<String>,
    started_at: Option<String>,
    started_by: Option<String>,
    signed_by: Option<String>,
    /// In `waiting`: when it began to wait.
    waiting_since: Option<String>,
    /// Why it is `unreadable`. The row then has no plan and no start.
    problem: Option<String>,
}

impl View {
    /// A run's row at `position`, with no item if the run is hidden.
    pub(super) fn run_row(&self, position: impl ToString, id: &RunId) -> Result<Row<RunRow>> {
        self.look_up_run(position, id)?.try_filter_map(|run| RunRow::of(run).map(Some))
    }

    fn look_up_run(&self, position: impl ToString, id: &RunId) -> Result<Row<ListedRun>> {
        self.listed_run(position, id, || self.archive().run(id).map(Some))
    }
}

impl RunRow {
    fn of(listed: ListedRun) -> Result<Self> {
        Ok(match listed {
            ListedRun::Readable(run) => {
                let run = RunDescription::of(&run);
                Self {
                    entry: run_entry(run.run)?,
                    run: run.run.to_string(),
                    plan: Some(run.plan.to_string()),
                    status: run.status.into(),
                    gate: run.gate.map(ToString::to_string),
                    started_at: Some(run.started_at.to_string()),
                    started_by: Some(run.started_by.into()),
                    signed_by: Some(run.signed_by.into()),
                    waiting_since: None,
                    problem: None,
                }
            }
            ListedRun::Unreadable { id, error } => Self {
                entry: run_entry(&id)?,
                run: id.to_string(),
                plan: None,
                status: "unreadable".into(),
                gate: None,
                started_at: None,
                started_by: None,
                signed_by: None,
                waiting_since: None,
                problem: Some(error.message().into()),
            },
        })
    }
}

impl RunPage {
    fn of<T>(Page { items, next }: Page<T>, row: impl Fn(T) -> Result<RunRow>) -> Result<Self> {
        Ok(Self { items: items.into_iter().map(row).collect::<Result<_>>()?, next, unreadable: None })
    }
}

#[derive(WipType)]
pub struct RunSummary {
    entry: Entry,
    run: String,
    plan: String,
    plan_digest: String,
    /// running, interrupted, suspended, approved, in_doubt, succeeded, failed, rejected or cancelled.
    status: String,
    output: Option<Json>,
    error_code: Option<String>,
    message: Option<String>,
    /// The gate at which it waits for a decision.
    gate: Option<String>,
    /// When that gate can no longer be decided.
    gate_expires_at: Option<String>,
    call_in_doubt: Option<Json>,
    replay_log_count: Option<u64>,
    replay_log_hash: Option<String>,
    called_plans: Json,
    materials: Json,
    started_at: String,
    /// The subject, on the word of the key `signed_by`.
    started_by: String,
    signed_by: String,
    /// When its latest record was committed.
    updated_at: String,
    ended_at: Option<String>,
    decisions: Json,
    erased: bool,
}

impl RunSummary {
    /// Puts the library's description of a run into WIP's types. The pattern names every member, so a member that the
    /// library gains cannot be left out here.
    pub fn of(run: &run::Run) -> Result<Self> {
        let RunDescription {
            run,
            plan,
            status,
            output,
            error_code,
            message,
            gate,
            gate_expires_at,
            call_in_doubt,
            replay_log_count,
            replay_log_hash,
            plan_digest,
            called_plans,
            materials,
            started_at,
            started_by,
            signed_by,
            updated_at,
            ended_at,
            decisions,
            erased,
        } = RunDescription::of(run);
        Ok(Self {
            entry: run_entry(run)?,
            run: run.to_string(),
            plan: plan.to_string(),
            plan_digest: plan_digest.to_string(),
            status: status.into(),
            output: output.map(Json::of).transpose()?,
            error_code: error_code.map(str::to_owned),
            message: message.map(str::to_owned),
            gate: gate.map(ToString::to_string),
            gate_expires_at: gate_expires_at.map(|time| time.to_string()),
            call_in_doubt: call_in_doubt.map(Json::of).transpose()?,
            replay_log_count,
            replay_log_hash,
            called_plans: Json::of(&called_plans)?,
            materials: Json::of(&materials)?,
            started_at: started_at.to_string(),
            started_by: started_by.into(),
            signed_by: signed_by.into(),
            updated_at: updated_at.to_string(),
            ended_at: ended_at.map(|time| time.to_string()),
            decisions: Json::of(&decisions)?,
            erased,
        })
    }
}

/// A gate's request, and beside its members one that no decision signs.
#[derive(serde::Serialize)]
pub(super) struct ShownGate {
    #[serde(flatten)]
    pub(super) request: GateRequest,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) changed_now: Vec<CapabilityChange>,
}

#[derive(WipType)]
pub struct LogPage {
    items: Vec<Json>,
    next: Option<String>,
}

/// A place in a log, for paging: the number of entries seen, the last entry's step id, and a checksum.
///
/// The next step id follows from the last, so earlier entries need not be hashed again. The checksum keeps a mistyped
/// position, or a position in another run, from giving wrong step ids.
fn log_position(run: &RunId, seen: usize, step: &str) -> String {
    format!("{seen}.{step}.{:.8}", Digest::of(format!("{run} {seen} {step}")).to_hex())
}

fn read_log_position(run: &RunId, position: &str) -> Option<(usize, Digest)> {
    let mut parts = position.split('.');
    let (seen, step) = (parts.next()?.parse().ok()?, parts.next()?);
    (log_position(run, seen, step) == position).then_some((seen, step.parse().ok()?))
}

impl Target {
    /// How long to wait for a run to stop, or for an event.
    pub(super) fn wait(&self, milliseconds: u64) -> Duration {
        self.view.time_to_wait(Duration::from_millis(milliseconds).min(LONGEST_WAIT))
    }

    pub(super) fn shown_gate(&self) -> Result<ShownGate> {
        let run = self.view.archive().run(self.run_id()?)?;
        let closed = || Error::conflict(format!("run {} is at no gate: it is {}", run.id(), run.status()));
        // A subject sees a run only if it may read all that the run pins, so the request names nothing hidden.
        let request = self.view.archive().gate(run.gate().ok_or_else(closed)?)?;
        Ok(ShownGate { request, changed_now: self.view.host.changed_capabilities(run.id())? })
    }

    /// A page of the run's events. `item` gives what stands for an event, and the bytes that this takes.
    pub(super) fn timeline_page<T>(
        &self,
        after: Option<String>,
        limit: Option<usize>,
        item: impl Fn(&Progress<'_>) -> Result<(T, usize)>,
    ) -> Result<(Vec<T>, Option<String>)> {
        let (run, seen, mut count) = (self.run_id()?, self.view.position::<u64>(after)?.unwrap_or(0), 0_u64);
        self.view.page_of_walk(limit, |take| {
            self.view.archive().timeline(run, |event| {
                count += 1;
                if count <= seen {
                    return Ok(());
                }
                let (item, bytes) = item(event)?;
                take(Row::shown(count, Some(item)).weighing(bytes))
            })
        })
    }

    /// The run as it stands when it is no longer running, or when the wait is over.
    pub(super) fn summary_once_stopped(&self, wait_ms: u64) -> Result<RunSummary> {
        let end = Instant::now() + self.wait(wait_ms);
        loop {
            // The run's driver may be in another process, so the archive is polled.
            let run = self.view.archive().run(self.run_id()?)?;
            if *run.status() != Status::Running || Instant::now() >= end {
                return RunSummary::of(&run);
            }
            std::thread::sleep(POLL);
        }
    }
}

impl Runs for Target {
    fn list(
        &self,
        status: Option<String>,
        labels: Option<Vec<String>>,
        after: Option<String>,
        limit: Option<usize>,
    ) -> OperationResult<Outcome<RunPage>> {
        attempt(|| {
            let (view, archive) = (&self.view, self.view.archive());
            let status = status.as_deref().map(str::parse::<StatusKind>).transpose()?;
            let filter = filter_of(labels)?;
            let labelled = filter.labelled_ids(archive, "").map_err(|error| view.redacted(error))?;
            let ids = in_chunks(view.position::<RunId>(after)?, |after| match &labelled {
                Some(ids) => {
                    let runs = ids.iter().filter_map(|id| if let AnyId::Run(run) = id { Some(run) } else { None });
                    Ok(runs.filter(|run| Some(*run) > after).cloned().collect())
                }
                None => archive.run_ids(status.as_slice(), after, IDS_PER_TRANSACTION),
            });
            let mut unreadable = Vec::new();
            let rows = ids.map(|id| {
                let id = id.map_err(|error| view.redacted(error))?;
                view.look_up_run(&id, &id)?.try_filter_map(|listed| match (&listed, status) {
                    (ListedRun::Readable(run), Some(status)) if run.status().kind() != status => Ok(None),
                    (ListedRun::Unreadable { .. }, Some(_)) => {
                        unreadable.push(run_entry(&id)?);
                        Ok(None)
                    }
                    _ => RunRow::of(listed).map(Some),
                })
            });
            let (items, next) = view.filtered_page(&filter, limit, rows)?;
            Ok(RunPage { items, next, unreadable: Some(unreadable).filter(|runs| !runs.is_empty()) })
        })
    }

    fn newest(
        &self,
        status: Option<String>,
        plan: Option<String>,
        by: Option<String>,
        prefix: Option<String>,
        labels: Option<Vec<String>>,
        since: Option<String>,
        until: Option<String>,
        after: Option<String>,
        limit: Option<usize>,
    ) -> OperationResult<Outcome<RunPage>> {
        attempt(|| {
            let status = status.as_deref().map(str::parse).transpose()?;
            let plan = plan.as_deref().map(str::parse).transpose()?;
            let query = RunQuery { query: Query::parse(prefix, labels, since, until)?, status, plan, by };
            RunPage::of(self.view.run_page(&query, after, limit.unwrap_or(DEFAULT_LIMIT))?, RunRow::of)
        })
    }

    fn waiting(&self, after: Option<String>, limit: Option<usize>) -> OperationResult<Outcome<RunPage>> {
        let row = |Waiting { run, since }| Ok(RunRow { waiting_since: Some(since.to_string()), ..RunRow::of(run)? });
        attempt(|| RunPage::of(self.view.waiting_page(after, limit.unwrap_or(DEFAULT_LIMIT))?, row))
    }
}

impl Run for Target {
    fn inspect(&self, wait_ms: Option<u64>) -> OperationResult<Outcome<RunSummary>> {
        attempt(|| self.summary_once_stopped(wait_ms.unwrap_or(0)))
    }

    fn gate(&self) -> OperationResult<Outcome<Json>> {
        attempt(|| Json::of(&self.shown_gate()?))
    }

    fn log(&self, after: Option<String>, limit: Option<usize>) -> OperationResult<Outcome<LogPage>> {
        attempt(|| {
            let run = self.run_id()?;
            let after = after.map(|after| read_log_position(run, &after).ok_or_else(unknown_position)).transpose()?;
            let (seen, log) =
                (after.map_or(0, |(seen, _)| seen), self.view.space.read_cache.log(self.view.archive(), run)?);
            let rows = log.entries_after(after).enumerate().map(|(position, entry)| {
                let step = entry.step_id.rsplit(':').next().unwrap_or_default();
                let bytes = entry.metadata.iter().map(|(key, text)| key.len() + text.len()).sum();
                Ok(Row::shown(log_position(run, seen + position + 1, step), Some(Json::of(&entry)?)).weighing(bytes))
            });
            let (items, next) = self.view.page(limit, rows)?;
            self.view.space.read_cache.keep_if(&log, next.is_some());
            Ok(LogPage { items, next })
        })
    }

    fn timeline(&self, after: Option<String>, limit: Option<usize>) -> OperationResult<Outcome<LogPage>> {
        let item = |event: &Progress<'_>| {
            Ok((Json::of(event)?, write_json("the event", event, wire_limits().max_response_bytes())?.len()))
        };
        attempt(|| self.timeline_page(after, limit, item).map(|(items, next)| LogPage { items, next }))
    }

    fn plan(&self) -> OperationResult<Outcome<Entry>> {
        attempt(|| rom_entry(self.view.archive().run(self.run_id()?)?.plan()))
    }

    fn dumps(&self, after: Option<String>, limit: Option<usize>) -> OperationResult<Outcome<EntryPage>> {
        attempt(|| {
            let (view, run) = (&self.view, self.run_id()?);
            // The position may come from another listing and stand for a hidden dump. No error may name that dump.
            let after = view
                .position::<RomId>(after)?
                .map(|id| view.rom(&id.into()).map_err(|_| unknown_position()))
                .transpose()?;
            let dumps =
                in_chunks(after, |after| view.archive().dumps_of(run, after.map(RomInfo::id), IDS_PER_TRANSACTION));
            let rows = dumps.map(|dump| {
                let dump = dump.map_err(|error| view.redacted(error))?;
                Ok(Row::shown(dump.id(), Some(rom_entry(dump.id())?)))
            });
            view.page(limit, rows).map(|(items, next)| EntryPage { items, next })
        })
    }
}
