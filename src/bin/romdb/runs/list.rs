//! `runs`: listing runs.

use std::process::ExitCode;

use romdb::{Result, Run, StatusKind};

use super::report;
use crate::context::Context;
use crate::exit;
use crate::filter::Filters;
use crate::output::{Text, actor, style, time};

#[derive(clap::Args)]
pub struct List {
    /// Only runs that are running, interrupted, suspended, approved, in_doubt, succeeded, failed, rejected or cancelled
    /// (repeats)
    #[arg(long = "status", value_name = "STATUS", value_delimiter = ',', value_parser = status)]
    statuses: Vec<StatusKind>,
    /// Only runs of this plan
    #[arg(long, value_name = "ID")]
    plan: Option<String>,
    #[command(flatten)]
    filters: Filters,
}

fn status(name: &str) -> Result<StatusKind, String> {
    name.parse().map_err(|error: romdb::Error| error.help().unwrap_or(error.message()).to_owned())
}

/// A table row. It leaves out the run's output, which may be large.
#[derive(serde::Serialize)]
struct Row {
    #[serde(skip)]
    cells: Vec<Text>,
}

impl List {
    /// Lists the runs. A run that cannot be read is reported as an error, and the other runs are still listed.
    pub fn run(self, context: &Context) -> Result<ExitCode> {
        let out = &context.out;
        let filter = self.filters.parse()?;
        let mut runs = self
            .statuses
            .iter()
            .fold(context.reader()?.runs().matching(filter), |runs, status| runs.with_status(*status));
        if let Some(plan) = &self.plan {
            runs = runs.of_plan(&plan.parse()?);
        }
        let mut code = None;
        let mut readable = runs.take_while(|_| !out.is_closed()).filter_map(|run| {
            let unreadable = |error| {
                out.error(&error);
                code.get_or_insert(exit::of(&error));
            };
            run.map_err(unreadable).ok()
        });
        if out.is_json() {
            readable.try_for_each(|run| out.json(&run))?;
        } else {
            let headers = ["RUN", "STATUS", "PLAN", "STARTED", "BY", ">STEPS", ""];
            if out.list(&headers, readable.map(|run| Ok(row(&run))), |row| row.cells.clone())? == 0 && code.is_none() {
                out.note(if self.statuses.is_empty() && self.plan.is_none() && !self.filters.are_given() {
                    "there are no runs"
                } else {
                    "no run matches"
                });
            }
        }
        Ok(code.unwrap_or(ExitCode::SUCCESS))
    }
}

fn row(run: &Run) -> Row {
    let cells = vec![
        style::plain(run.id()),
        report::status(run.status().kind()),
        style::plain(run.plan()),
        time(run.started_at()).into(),
        actor(run.started_by(), run.signed_by()).into(),
        run.log_hash().map(|log| style::plain(log.count())).unwrap_or_default(),
        style::dim(report::detail(run)).truncated(48),
    ];
    Row { cells }
}
