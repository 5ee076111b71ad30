//! Listing runs, and reading one.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use wip_interface::{Entry, OperationResult, WipType, interface};

use super::Target;
use super::collections::EntryPage;
use crate::archive::RomInfo;
use crate::base::digest::Digest;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::id::{RomId, RunId};
use crate::base::status::StatusKind;
use crate::run::{self, Status};
use crate::worldspace::paging::{Row, in_chunks, lost};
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
        after: Option<String>,
        limit: Option<usize>,
    ) -> OperationResult<Outcome<RunPage>>;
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

    /// Shows what is being approved at its open gate. `romdb approve --request` can sign this elsewhere.
    fn gate(&self) -> OperationResult<Outcome<Json>>;

    /// Lists the entries of its replay log.
    fn log(&self, after: Option<String>, limit: Option<usize>) -> OperationResult<Outcome<LogPage>>;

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
    /// Why it is `unreadable`. The row then has no plan and no start.
    problem: Option<String>,
}

impl View {
    /// A run's row, unless the run is hidden. One that cannot be read is flagged, so that a listing gets past it.
    pub(super) fn run_row(&self, id: &RunId) -> Result<Option<RunRow>> {
        let (entry, run) = (run_entry(id)?, id.to_string());
        let found = self.has_run(id).and_then(|is_shown| is_shown.then(|| self.archive().run(id)).transpose());
        match found {
            Ok(found) => Ok(found.map(|found| RunRow {
                entry,
                run,
                plan: Some(found.plan().to_string()),
                status: found.status().to_string(),
                gate: found.gate().map(ToString::to_string),
                started_at: Some(found.started_at().to_string()),
                started_by: Some(found.started_by().into()),
                signed_by: Some(found.signed_by().into()),
                problem: None,
            })),
            Err(error) if error.is_incidental() => Err(error),
            Err(error) => {
                let error = if error.kind() == ErrorKind::Untrusted { error } else { self.veiled(error) };
                let (status, problem) = ("unreadable".into(), Some(error.message().into()));
                Ok(Some(RunRow {
                    entry,
                    run,
                    plan: None,
                    status,
                    gate: None,
                    started_at: None,
                    started_by: None,
                    signed_by: None,
                    problem,
                }))
            }
        }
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
    call_in_doubt: Option<Json>,
    replay_log_count: Option<u64>,
    replay_log_hash: Option<String>,
    called_plans: Json,
    materials: Json,
    started_at: String,
    /// The subject, on the word of the key `signed_by`.
    started_by: String,
    signed_by: String,
    ended_at: Option<String>,
    decisions: Json,
    erased: bool,
}

impl RunSummary {
    pub fn of(run: &run::Run) -> Result<Self> {
        Ok(Self {
            entry: run_entry(run.id())?,
            run: run.id().to_string(),
            plan: run.plan().to_string(),
            plan_digest: run.plan_digest().to_string(),
            status: run.status().to_string(),
            output: run.output().map(Json::of).transpose()?,
            error_code: run.error_code().map(str::to_owned),
            message: run.message().map(str::to_owned),
            gate: run.gate().map(ToString::to_string),
            call_in_doubt: run.call_in_doubt().map(Json::of).transpose()?,
            replay_log_count: run.log_hash().map(|log| log.count()),
            replay_log_hash: run.log_hash().map(|log| log.to_string()),
            called_plans: Json::of(&run.called_plans().collect::<BTreeMap<_, _>>())?,
            materials: Json::of(&run.materials().collect::<BTreeMap<_, _>>())?,
            started_at: run.started_at().to_string(),
            started_by: run.started_by().into(),
            signed_by: run.signed_by().into(),
            ended_at: run.ended_at().map(|time| time.to_string()),
            decisions: Json::of(&run.decisions())?,
            erased: run.is_erased(),
        })
    }
}

#[derive(WipType)]
pub struct LogPage {
    items: Vec<Json>,
    next: Option<String>,
}

/// A place in a log. It carries the last step id, from which the next follows without hashing those before, and a
/// check that keeps a mistyped position, or another run's, from giving wrong ids.
fn log_position(run: &RunId, seen: usize, step: &str) -> String {
    format!("{seen}.{step}.{:.8}", Digest::of(format!("{run} {seen} {step}")).to_hex())
}

fn read_log_position(run: &RunId, position: &str) -> Option<(usize, Digest)> {
    let mut parts = position.split('.');
    let (seen, step) = (parts.next()?.parse().ok()?, parts.next()?);
    (log_position(run, seen, step) == position).then_some((seen, step.parse().ok()?))
}

impl Target {
    /// How long to wait for a run to stop.
    pub(super) fn wait(&self, milliseconds: u64) -> Duration {
        self.view.patience(Duration::from_millis(milliseconds).min(LONGEST_WAIT))
    }
}

impl Runs for Target {
    fn list(
        &self,
        status: Option<String>,
        after: Option<String>,
        limit: Option<usize>,
    ) -> OperationResult<Outcome<RunPage>> {
        attempt(|| {
            let (view, archive) = (&self.view, self.view.archive());
            let status = status.as_deref().map(str::parse::<StatusKind>).transpose()?;
            let ids = in_chunks(view.position::<RunId>(after)?, |after| archive.run_ids(after, IDS_PER_TRANSACTION));
            let mut unreadable = Vec::new();
            let rows = ids.map(|id| {
                let id = id.map_err(|error| view.veiled(error))?;
                let Some(row) = view.run_row(&id)? else { return Ok(Row::hidden(id)) };
                if status.is_some() && row.problem.is_some() {
                    unreadable.push(run_entry(&id)?);
                }
                Ok(Row::shown(id, Some(row).filter(|row| status.is_none_or(|status| status.as_str() == row.status))))
            });
            let (items, next) = view.page(limit, rows)?;
            Ok(RunPage { items, next, unreadable: Some(unreadable).filter(|runs| !runs.is_empty()) })
        })
    }
}

impl Run for Target {
    fn inspect(&self, wait_ms: Option<u64>) -> OperationResult<Outcome<RunSummary>> {
        attempt(|| {
            let end = Instant::now() + self.wait(wait_ms.unwrap_or(0));
            loop {
                // Its driver may be in another process, so there is nothing to wait on but the archive.
                let run = self.view.archive().run(self.run_id()?)?;
                if *run.status() != Status::Running || Instant::now() >= end {
                    return RunSummary::of(&run);
                }
                std::thread::sleep(POLL);
            }
        })
    }

    fn gate(&self) -> OperationResult<Outcome<Json>> {
        attempt(|| {
            let run = self.view.archive().run(self.run_id()?)?;
            let closed = || Error::conflict(format!("run {} is at no gate: it is {}", run.id(), run.status()));
            Json::of(&self.view.archive().gate(run.gate().ok_or_else(closed)?)?)
        })
    }

    fn log(&self, after: Option<String>, limit: Option<usize>) -> OperationResult<Outcome<LogPage>> {
        attempt(|| {
            let run = self.run_id()?;
            let after = after.map(|after| read_log_position(run, &after).ok_or_else(lost)).transpose()?;
            let (seen, log) = (after.map_or(0, |(seen, _)| seen), self.view.space.kept.log(self.view.archive(), run)?);
            let rows = log.entries_after(after).enumerate().map(|(position, entry)| {
                let step = entry.step_id.rsplit(':').next().unwrap_or_default();
                let bytes = entry.metadata.iter().map(|(key, text)| key.len() + text.len()).sum();
                Ok(Row::shown(log_position(run, seen + position + 1, step), Some(Json::of(&entry)?)).weighing(bytes))
            });
            let (items, next) = self.view.page(limit, rows)?;
            self.view.space.kept.keep_if(&log, next.is_some());
            Ok(LogPage { items, next })
        })
    }

    fn plan(&self) -> OperationResult<Outcome<Entry>> {
        attempt(|| rom_entry(self.view.archive().run(self.run_id()?)?.plan()))
    }

    fn dumps(&self, after: Option<String>, limit: Option<usize>) -> OperationResult<Outcome<EntryPage>> {
        attempt(|| {
            let (view, run) = (&self.view, self.run_id()?);
            // The position may stand for a hidden dump of another listing, which no error may name.
            let after =
                view.position::<RomId>(after)?.map(|id| view.rom(&id.into()).map_err(|_| lost())).transpose()?;
            let dumps =
                in_chunks(after, |after| view.archive().dumps_of(run, after.map(RomInfo::id), IDS_PER_TRANSACTION));
            let rows = dumps.map(|dump| {
                let dump = dump.map_err(|error| view.veiled(error))?;
                Ok(Row::shown(dump.id(), Some(rom_entry(dump.id())?)))
            });
            view.page(limit, rows).map(|(items, next)| EntryPage { items, next })
        })
    }
}
