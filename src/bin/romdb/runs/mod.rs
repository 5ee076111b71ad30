//! Commands that start, decide and list runs.
//!
//! Each command reads its arguments, calls the library and shows the result. Every rule about runs, and a run's JSON,
//! belongs to the library. A command that drives a run exits with a code for the run's status.

mod decide;
mod drive;
mod gate;
mod list;
mod log;
mod report;
mod timeline;

use std::process::ExitCode;

use romdb::{Result, limits};

use crate::context::Context;
use crate::input::Input;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Run a saved plan until it ends or has to wait
    #[command(after_help = "\
Examples:
  romdb run dsl://agent/plan1 --input '{\"order\": \"A-17\"}'
  romdb run dsl://agent/plan1 --run-id order-A-17    # safe to repeat

Ctrl-C, SIGTERM or SIGHUP finishes the current call and leaves the run interrupted; a second Ctrl-C stops at once.
Exits 0 if the run succeeded, 1 if it failed, and 3 if it is not over.")]
    Run(drive::Start),
    /// List runs
    #[command(
        after_help = "Examples:\n  romdb runs --status suspended\n  romdb runs --since 2026-03-01 --until 2026-03-31 --by build-bot"
    )]
    Runs(list::List),
    /// Show what happened in a run
    ///
    /// It reads a bundle too. With --json, it prints the run's AIKernel replay log.
    #[command(after_help = "\
Examples:
  romdb log order-A-17
  romdb log order-A-17 --events --json
  romdb log order-A-17.zip --trust @verifier.key    # needs no archive")]
    Log(log::Log),
    /// Show a gate: a point where a run waits for approval
    #[command(after_help = "Examples:\n  romdb gate order-A-17:1\n  romdb gate order-A-17:1 -o request.json")]
    Gate(gate::Show),
    /// Approve a gate, so that its run can be resumed
    #[command(after_help = "\
Examples:
  romdb approve order-A-17:1 --reason 'looks right' --resume
  romdb approve --request request.json -o decision.json    # needs no archive")]
    Approve(decide::Approve),
    /// Reject a gate, which ends its run
    #[command(after_help = "Example:\n  romdb reject order-A-17:1 --reason 'wrong customer'")]
    Reject(decide::Decide),
    /// Record an approval or a rejection that was signed elsewhere
    #[command(after_help = "Example:\n  romdb submit decision.json")]
    Submit(decide::Submit),
    /// Continue a run that was approved or interrupted
    ///
    /// Its options settle a call in doubt, which is one that may or may not have happened.
    #[command(after_help = "\
Examples:
  romdb resume order-A-17
  romdb resume order-A-17 --retry
  romdb resume --all")]
    Resume(drive::Resume),
    /// End an unfinished run for good
    #[command(after_help = "Example:\n  romdb cancel order-A-17 --reason 'the order was withdrawn'")]
    Cancel(decide::Cancel),
}

impl Command {
    pub fn run(self, context: &Context) -> Result<ExitCode> {
        match self {
            Self::Run(command) => command.run(context),
            Self::Runs(command) => command.run(context),
            Self::Log(command) => command.run(context),
            Self::Gate(command) => command.run(context),
            Self::Approve(command) => command.run(context),
            Self::Reject(command) => command.reject(context),
            Self::Submit(command) => command.run(context),
            Self::Resume(command) => command.run(context),
            Self::Cancel(command) => command.run(context),
        }
    }
}

/// Reads the object that was given to `option` as JSON or `@FILE`.
fn object<T>(option: &str, given: &str, read: impl FnOnce(&[u8]) -> Result<T>) -> Result<T> {
    let input = Input::inline_or_file(option, if given == "-" { "@-" } else { given }, limits::VALUE_BYTES)?;
    read(&input.bytes).map_err(|error| {
        let help = format!(r#"give a JSON object, as in {option} '{{"order": "A-17"}}' or {option} @FILE"#);
        error.with_context(&input.name).with_help(help)
    })
}
