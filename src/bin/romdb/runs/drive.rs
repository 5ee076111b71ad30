//! `run` and `resume`: the commands that call capabilities.

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use romdb::{
    Archive, ErrorKind, Host, Pause, Result, RomRef, Run, RunDriver, RunEvent, RunId, Settlement, Status, Value, limits,
};
use signal_hook::consts::SIGINT;

use super::{object, report};
use crate::context::Context;
use crate::exit;
use crate::input::Input;
use crate::output::{Output, Unit, count, safe};
use crate::plans::tell_how_to_declare;
use crate::retention::Labels;
use crate::signals::Switch;

#[derive(clap::Args)]
pub struct Start {
    /// The plan's id, path or digest
    plan: String,
    /// The first value: a JSON object, or @FILE
    #[arg(long, value_name = "JSON")]
    input: Option<String>,
    /// Name the run. Giving the same name, plan and input again reports the run and calls nothing
    #[arg(long, value_name = "ID")]
    run_id: Option<String>,
    /// Refuse unless the plan has this hash
    #[arg(long, value_name = "HASH")]
    expect: Option<String>,
    /// Fail with STEP_LIMIT past this many log entries, those of called plans included
    #[arg(long, value_name = "N", default_value_t = limits::DEFAULT_MAX_STEPS)]
    max_steps: u64,
    /// Use a fixed clock that starts at this time
    #[arg(long, value_name = "TIME", allow_negative_numbers = true)]
    clock: Option<String>,
    /// How far the fixed clock moves with each reading [default: 0]
    #[arg(long, value_name = "MS", requires = "clock")]
    tick: Option<u64>,
    /// Freeze this file's text into the run, for its capabilities
    #[arg(long, value_name = "FILE")]
    prompt: Option<PathBuf>,
    /// Pin a ROM to the run, for its capabilities (repeats)
    #[arg(long = "material", value_name = "ROM")]
    materials: Vec<String>,
    /// Lock this provider of romdb.toml [default: the first]
    #[arg(long, value_name = "ID")]
    provider: Option<String>,
    #[command(flatten)]
    labels: Labels,
}

impl Start {
    pub fn run(self, context: &Context) -> Result<ExitCode> {
        let (plan, labels) = (self.plan.parse::<RomRef>()?, self.labels.parse()?);
        let session = Session::new(context, &context.archive()?.labelling(labels))?;
        let mut run = session.host.run(plan).max_steps(self.max_steps);
        if let Some(input) = &self.input {
            run = run.input(object("--input", input, Value::from_json)?);
        }
        if let Some(id) = &self.run_id {
            run = run.id(id.parse()?);
        }
        if let Some(digest) = &self.expect {
            run = run.expect(digest.parse()?);
        }
        if let Some(start) = &self.clock {
            run = run.fixed_clock(start.parse()?, Duration::from_millis(self.tick.unwrap_or(0)));
        }
        if let Some(path) = &self.prompt {
            run = run.prompt(Input::read(path, limits::VALUE_BYTES)?.text()?);
        }
        for material in &self.materials {
            run = run.material(material.parse::<RomRef>()?);
        }
        if let Some(provider) = self.provider {
            run = run.provider(provider);
        }
        let driver = run.begin().map_err(|error| tell_how_to_declare(error, "in romdb.toml"))?;
        if !driver.will_advance() {
            context.out.note(format_args!("run {} already exists, so nothing was called", driver.id()));
        }
        report::outcome(context, &session.drive(driver)?)
    }
}

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("settlement").conflicts_with("all"))]
pub struct Resume {
    /// The run's id
    #[arg(required_unless_present = "all")]
    run: Option<String>,
    /// Resume every run that is approved or interrupted, and cancel those whose gate has expired
    #[arg(long, conflicts_with = "run")]
    all: bool,
    /// Make the call in doubt again, under the same call id
    #[arg(long, group = "settlement")]
    retry: bool,
    /// The call in doubt happened, and this is its whole output: a JSON object, or @FILE
    #[arg(long, group = "settlement", value_name = "JSON")]
    result: Option<String>,
    /// Fail the call in doubt with this code
    #[arg(long, group = "settlement", value_name = "CODE")]
    fail: Option<String>,
    /// Settle only the call with this id, so that repeating the command cannot settle a later one
    #[arg(long, requires = "settlement", value_name = "ID")]
    call: Option<String>,
}

impl Resume {
    pub fn run(self, context: &Context) -> Result<ExitCode> {
        let session = Session::new(context, &context.archive()?)?;
        let Some(run) = &self.run else { return session.resume_all(context) };
        let settlement = match (self.result, self.fail) {
            (Some(result), _) => {
                Some(Settlement::Result(object("--result", &result, |json| Value::new().with_json(json))?))
            }
            (_, Some(code)) => Some(Settlement::Fail(code)),
            _ => self.retry.then_some(Settlement::Retry),
        };
        let run = run.parse()?;
        let call = match self.call {
            None if settlement.is_some() => session.host.archive().run(&run)?.call_in_doubt().map(|it| it.id.clone()),
            call => call.map(|id| id.trim().to_ascii_lowercase()),
        };
        let driver = match settlement {
            // If no call is in doubt, the id is empty. The claim then fails with an error that gives the run's status.
            Some(settlement) => session.host.claim_settling(&run, &call.unwrap_or_default(), settlement)?,
            None => session.host.claim(&run)?,
        };
        report::outcome(context, &session.drive(driver)?)
    }
}

/// A host with the configured capabilities. It pauses on a signal, and shows its progress.
pub struct Session<'a> {
    pub host: Host,
    out: &'a Output,
    pause: Pause,
    spinner: indicatif::ProgressBar,
    switch: Switch,
    /// Whether the signal handlers are installed.
    catches_signals: std::cell::Cell<bool>,
}

impl<'a> Session<'a> {
    pub fn new(context: &'a Context, archive: &Archive) -> Result<Self> {
        let host = Host::new(archive).config(&context.config()?);
        let spinner = context.out.progress("running, steps:", Unit::Items, None);
        let shown = spinner.clone();
        let host = match spinner.is_hidden() {
            true => host,
            false => host.watch(move |progress| {
                shown.set_position(progress.steps);
                match progress.event {
                    RunEvent::Calling { call, .. } => {
                        shown.set_message(format!("calling {:.60}", safe(call.capability())))
                    }
                    RunEvent::Retrying { call, .. } => {
                        shown.set_message(format!("waiting to retry {:.60}", safe(call.capability())))
                    }
                    _ => shown.set_message(""),
                }
            }),
        };
        let switch = Switch::default();
        let pause = switch.pause();
        Ok(Self {
            host: host.pause_on(&pause),
            out: &context.out,
            pause,
            spinner,
            switch,
            catches_signals: Default::default(),
        })
    }

    /// Installs the signal handlers, once. This waits until a run is driven, because before then there is no call to
    /// finish.
    fn catch_signals(&self) -> Result<()> {
        if self.catches_signals.replace(true) {
            return Ok(());
        }
        self.switch.connect(&[SIGINT])
    }

    /// Claims a run that was just approved. If a server that resumes runs by itself was quicker, this waits for it.
    pub fn claim_once_free(&self, run: &RunId) -> Result<RunDriver> {
        loop {
            let claimed = self.host.claim(run);
            let is_busy = claimed.as_ref().is_err_and(|error| error.kind() == ErrorKind::Busy);
            if !is_busy || *self.host.archive().run(run)?.status() != Status::Running {
                return if is_busy { self.host.claim(run) } else { claimed };
            }
            std::thread::sleep(Duration::from_millis(100));
        }
    }

    pub fn drive(&self, driver: RunDriver) -> Result<Run> {
        self.catch_signals()?;
        self.spinner.reset();
        let (pause, out) = (&self.pause, self.out);
        let run = std::thread::scope(|scope| {
            // A separate thread prints the note. A signal handler cannot print, and the driver may stay in its call for
            // minutes.
            let (_driving, driven) = mpsc::channel::<()>();
            scope.spawn(move || {
                while driven.recv_timeout(Duration::from_millis(200)) == Err(RecvTimeoutError::Timeout) {
                    if pause.is_requested() {
                        return out.note("pausing once the current call has finished; Ctrl-C again stops at once");
                    }
                }
            });
            driver.drive()
        });
        self.spinner.finish_and_clear();
        run
    }

    /// Shows [`Host::resume_all`]. The exit code is that of the first error. With no error, the code is 1 if any run
    /// failed, 3 if any run is not over or is in doubt, and otherwise 0.
    fn resume_all(&self, context: &Context) -> Result<ExitCode> {
        let mut runs = self.host.resume_all();
        let (mut codes, mut first_error, mut doubts) = (Vec::new(), None, Vec::new());
        while let Some(resumed) = runs.next_with(|driver| self.drive(driver)) {
            match resumed {
                Ok(run) => {
                    report::brief(context, &run)?;
                    codes.push(report::exit_code(&run));
                    if *run.status() == Status::InDoubt {
                        doubts.push(run.id().to_string());
                    }
                }
                Err(error) if error.kind() == ErrorKind::Busy => {
                    context.out.warn(&error);
                    codes.push(exit::UNFINISHED);
                }
                Err(error) => {
                    context.out.error(&error);
                    first_error.get_or_insert(exit::of(&error));
                }
            }
        }
        if runs.was_paused() {
            codes.push(exit::UNFINISHED);
        }
        if !doubts.is_empty() {
            let (program, runs, names) = (context.program(), count(doubts.len() as u64, "run"), doubts.join(", "));
            context.out.note(format_args!("{runs} in doubt: {names}; `{program} resume RUN` shows how to settle one"));
        } else if codes.is_empty() && first_error.is_none() {
            context.out.note("no run is approved or interrupted");
        }
        let worst = [exit::FAILED, exit::UNFINISHED].into_iter().find(|code| codes.contains(code));
        Ok(first_error.or(worst.map(ExitCode::from)).unwrap_or(ExitCode::SUCCESS))
    }
}
