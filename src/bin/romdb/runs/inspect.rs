//! `runs` and `log`: reading runs.

use std::process::ExitCode;

use romdb::{Call, Failure, Progress, Result, Run, RunEvent, StatusKind, Value};

use super::report::{self, SHOWN_BYTES, labelled, members, pairs};
use crate::context::Context;
use crate::exit;
use crate::output::{Text, actor, count, style, time};

#[derive(clap::Args)]
pub struct List {
    /// Only runs that are running, interrupted, suspended, approved, in_doubt, succeeded, failed, rejected or cancelled
    /// (repeats)
    #[arg(long = "status", value_name = "STATUS", value_delimiter = ',', value_parser = status)]
    statuses: Vec<StatusKind>,
    /// Only runs of this plan
    #[arg(long, value_name = "ID")]
    plan: Option<String>,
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
        let mut runs = self.statuses.iter().fold(context.reader()?.runs(), |runs, status| runs.with_status(*status));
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
                out.note(if self.statuses.is_empty() && self.plan.is_none() {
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
        report::status(run.status()),
        style::plain(run.plan()),
        time(run.started_at()).into(),
        actor(run.started_by(), run.signed_by()).into(),
        run.log_hash().map(|log| style::plain(log.count())).unwrap_or_default(),
        style::dim(report::detail(run)).truncated(48),
    ];
    Row { cells }
}

#[derive(clap::Args)]
pub struct Log {
    /// The run's id
    run: String,
}

impl Log {
    pub fn run(self, context: &Context) -> Result<ExitCode> {
        let (id, reader, out) = (self.run.parse()?, context.reader()?, &context.out);
        if out.is_json() {
            out.list(&[], reader.run_log(&id)?.entries().map(Ok), |_| Vec::new())?;
            return Ok(ExitCode::SUCCESS);
        }
        let run = reader.run(&id)?;
        out.line(report::status(run.status()) + " " + style::bold(&id) + format!(" of {}", run.plan()))?;
        reader.timeline(&id, |progress| {
            let (headline, details) = describe(progress);
            let indented = details.into_iter().map(|(name, text)| style::dim(format!("{name:>28}  ")) + text);
            out.lines([style::dim(time(progress.time)) + "  " + headline].into_iter().chain(indented))
        })?;
        if let Some(log) = run.log_hash() {
            out.line(style::dim(format!("{}, {log}", count(log.count(), "step"))))?;
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// The lines under an event's headline, each with its label.
type Details = Vec<(&'static str, Text)>;

fn describe(progress: &Progress<'_>) -> (Text, Details) {
    let by = actor(progress.by, progress.signed_by);
    let value = |name, value: &Value| {
        labelled(name, members(value, SHOWN_BYTES)).filter(|_| !value.is_empty()).collect::<Details>()
    };
    let said = |reason: &str| labelled("reason", reason.lines().take(40).map(style::plain)).collect::<Details>();
    let named = |call: &Call| style::bold(call.capability()).truncated(200);
    match progress.event {
        RunEvent::Started { input, .. } => (format!("started by {by}").into(), value("input", input)),
        RunEvent::Calling { call, effect, .. } => {
            let about = style::dim(format!("  call {}, {effect}, id {}", call.number(), call.id()));
            (Text::from("calling ") + named(call) + about, value("args", call.args()))
        }
        RunEvent::Returned { call, result, .. } => outcome(named(call), call, result),
        RunEvent::Settled { call, result, .. } => outcome(named(call) + format!(", as settled by {by},"), call, result),
        RunEvent::Interrupted { reason, .. } => (style::warning("interrupted"), said(reason)),
        RunEvent::InDoubt { call, reason, .. } => (named(call) + style::bad(" is in doubt"), said(reason)),
        RunEvent::Recovered => (format!("taken up again by {by}").into(), Vec::new()),
        RunEvent::Suspended { number, reason, .. } => {
            (style::warning(format!("suspended at gate {number}")), said(reason))
        }
        RunEvent::Decided { decision, .. } => {
            let removed = labelled("removes", decision.removed_keys().map(style::accent));
            let headline = style::bold(format!("gate {} {} by {by}", decision.gate().number(), decision.verdict()));
            (
                headline + style::dim(format!("  {}", decision.key())),
                [said(decision.reason()), value("sets", decision.input()), removed.collect()].concat(),
            )
        }
        RunEvent::Resumed => (format!("resumed by {by}").into(), Vec::new()),
        RunEvent::Ended { result: Ok(output), .. } => (style::good("succeeded"), value("output", output)),
        RunEvent::Ended { result: Err(failure), .. } => {
            (style::bad(format!("failed with {}", failure.code())), said(failure.message()))
        }
        RunEvent::Cancelled { reason, .. } => (style::bad(format!("cancelled by {by}")), said(reason)),
        _ => (style::dim(count(progress.steps, "step")), Vec::new()),
    }
}

/// Describes a call's result by the keys that the call changed.
fn outcome(headline: Text, call: &Call, result: Result<&Value, &Failure>) -> (Text, Details) {
    let input = call.input();
    match result {
        Ok(output) => {
            let changed = output.iter().filter(|(key, text)| input.get(key) != Some(text));
            let set = pairs(changed, SHOWN_BYTES);
            let unset = input.iter().filter(|(key, _)| output.get(key).is_none()).map(|(key, _)| style::accent(key));
            (headline + " returned", labelled("sets", set).chain(labelled("removes", unset)).collect())
        }
        Err(failure) => {
            let reason = labelled("reason", failure.message().lines().take(40).map(style::plain));
            (headline + style::bad(format!(" failed with {}", failure.code())), reason.collect())
        }
    }
}
