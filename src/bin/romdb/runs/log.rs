//! `log`: what happened in a run, from the archive or from a bundle.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use romdb::{Bundle, Error, ErrorKind, Progress, Result, RunId, RunLog};

use super::{report, timeline};
use crate::audit::proofs;
use crate::context::Context;
use crate::output::{Output, Unit, count, style};
use crate::replay::seekable;

#[derive(clap::Args)]
pub struct Log {
    /// A run's id; or a bundle's file, or - for standard input, which needs no archive
    #[arg(value_name = "RUN_OR_BUNDLE")]
    run: PathBuf,
    /// Give the timeline as one line for each event; with --json, with every value in full
    #[arg(long)]
    events: bool,
}

impl Log {
    pub fn run(self, context: &Context) -> Result<ExitCode> {
        match self.run_id(context)? {
            Some(id) => self.stored(context, &id),
            None => self.bundled(context),
        }
        .map(|()| ExitCode::SUCCESS)
    }

    /// The run that the argument names, or `None` if it names a file. If it could be either, a run of the archive wins.
    fn run_id(&self, context: &Context) -> Result<Option<RunId>> {
        let (text, is_file) = (self.run.to_string_lossy(), self.run.exists() && !self.run.is_dir());
        let is_meant_as_file = is_file || text == "-" || text.ends_with(".zip");
        let id = match text.parse::<RunId>() {
            Err(_) if is_meant_as_file => return Ok(None),
            id => id?,
        };
        if !is_meant_as_file {
            return Ok(Some(id));
        }
        let is_stored = context
            .reader_quiet()
            .is_ok_and(|reader| !reader.run(&id).is_err_and(|error| error.kind() == ErrorKind::NotFound));
        if is_stored && is_file {
            context.out.note(format_args!("this is the archive's run {id}; for the file of that name, write ./{id}"));
        }
        Ok(is_stored.then_some(id))
    }

    fn stored(&self, context: &Context, id: &RunId) -> Result<()> {
        let (reader, out) = (context.reader()?, &context.out);
        if self.events {
            return reader.timeline(id, |progress| print_event(out, progress));
        }
        if out.is_json() {
            return print_entries(out, &reader.run_log(id)?);
        }
        let run = reader.run(id)?;
        out.line(report::status(run.status().kind()) + " " + style::bold(id) + format!(" of {}", run.plan()))?;
        reader.timeline(id, |progress| out.lines(timeline::block(progress)))?;
        out.lines(run.log_hash().map(|log| style::dim(format!("{}, {log}", count(log.count(), "step")))))
    }

    fn bundled(&self, context: &Context) -> Result<()> {
        let out = &context.out;
        let name = if self.run == Path::new("-") { "standard input".into() } else { self.run.to_string_lossy() };
        let file = seekable(&self.run).map_err(|error| Error::io(format!("cannot read {name}"), error))?;
        let bundle = Bundle::from_reader(file).map_err(|error| error.with_context(&name))?;
        let trust = proofs::trust(context, bundle.claimed_dump().claimed_verifier_key().origin())?;
        let working = out.progress("checking", Unit::Items, None);
        let run = bundle.run(&trust)?;
        drop(working);

        let dump = run.replay().dump();
        if !dump.status().is_finished() {
            out.note("the run was dumped at a gate, and may have gone on since");
        }
        if self.events {
            return run.timeline(|progress| print_event(out, progress));
        }
        if out.is_json() {
            return print_entries(out, run.log());
        }
        out.line(report::status(dump.status()) + " " + style::bold(dump.run()) + format!(" of {}", dump.plan()))?;
        run.timeline(|progress| out.lines(timeline::block(progress)))?;
        let log = run.log().hash();
        out.line(style::dim(format!("{}, {log}", count(log.count(), "step"))))?;
        out.fields(run.replay().as_of().map(proofs::as_of).unwrap_or_default())
    }
}

fn print_event(out: &Output, progress: &Progress<'_>) -> Result<()> {
    if out.is_json() { out.json(progress) } else { out.line(timeline::line(progress)) }
}

fn print_entries(out: &Output, log: &RunLog) -> Result<()> {
    out.list(&[], log.entries().map(Ok), |_| Vec::new()).map(drop)
}
