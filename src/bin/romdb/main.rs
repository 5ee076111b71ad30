//! The `romdb` command. This file parses the arguments and hands each command to the module of its group.
//!
//! The command line uses only the library's public API. Every command gets a [`Context`], which holds the global
//! options and opens the archive. Results and errors are printed through [`Output`], and `exit` has the exit codes.

#![cfg_attr(not(any(test, fuzzing)), warn(clippy::unwrap_used, clippy::expect_used, clippy::panic))]

// The Python package compiles this file as a module, whose parent must see these.
pub(crate) mod bug;
pub(crate) mod config;
pub(crate) mod context;
pub(crate) mod exit;
pub(crate) mod filter;
pub(crate) mod help;
pub(crate) mod input;
#[cfg(any(feature = "server", feature = "mcp"))]
pub(crate) mod log;
pub(crate) mod open;
pub(crate) mod output;
pub(crate) mod output_file;

pub(crate) mod audit;
pub(crate) mod demo;
#[cfg(feature = "mcp")]
pub(crate) mod mcp;
pub(crate) mod missing;
pub(crate) mod plans;
#[cfg(feature = "mcp")]
pub(crate) mod proxy;
#[cfg(feature = "s3")]
pub(crate) mod remote;
pub(crate) mod replay;
pub(crate) mod retention;
pub(crate) mod roms;
pub(crate) mod runs;
#[cfg(feature = "server")]
pub(crate) mod serve;
pub(crate) mod setup;
pub(crate) mod signals;
pub(crate) mod streams;
pub(crate) mod transfer;

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use romdb::Result;

use crate::context::{Context, Globals};
use crate::output::Output;

#[derive(Parser)]
#[command(
    name = "romdb",
    version,
    about = "\
One signed file for an AI agent's immutable plans, histories and runs

That file is the archive. A ROM is a file, a chat history or a plan that is saved in it, under a
name that is written once. A stream is a list of events that only grows.",
    after_help = "\
Examples:
  romdb demo
  romdb put material://docs/v1/ ./docs
  ./agent | romdb append stream://agent/monday --lines
  romdb verify
  romdb put dsl://agent/plan1 plan.json
  romdb run dsl://agent/plan1
  romdb help put    # more about one command"
)]
pub(crate) struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    globals: Globals,
}

impl Cli {
    /// Parses the arguments. A request for the help or the version comes back as an error too.
    fn from_arguments(arguments: &[OsString]) -> Result<Self, clap::Error> {
        let mut definition = help::with_grouped_commands(Self::command());
        let mut matches = definition.try_get_matches_from_mut(arguments)?;
        Self::from_arg_matches_mut(&mut matches).map_err(|error| error.format(&mut definition))
    }
}

#[derive(Subcommand)]
#[allow(clippy::large_enum_variant, reason = "one value exists, once")]
enum Command {
    #[command(flatten)]
    Demo(demo::Command),
    #[command(flatten)]
    Roms(roms::Command),
    #[command(flatten)]
    Streams(streams::Command),
    #[command(flatten)]
    Plans(plans::Command),
    #[command(flatten)]
    Transfer(transfer::Command),
    #[command(flatten)]
    Runs(runs::Command),
    #[command(flatten)]
    Replay(replay::Command),
    #[command(flatten)]
    Audit(audit::Command),
    #[command(flatten)]
    Retention(retention::Command),
    #[cfg(feature = "s3")]
    #[command(flatten)]
    Remote(remote::Command),
    #[cfg(feature = "server")]
    #[command(flatten)]
    Serve(serve::Command),
    #[cfg(feature = "mcp")]
    #[command(flatten)]
    Mcp(mcp::Command),
    #[cfg(feature = "mcp")]
    #[command(flatten)]
    Proxy(proxy::Command),
    #[command(flatten)]
    Missing(missing::Command),
    #[command(flatten)]
    Setup(setup::Command),
}

impl Command {
    fn run(self, context: &Context) -> Result<ExitCode> {
        match self {
            Self::Demo(command) => command.run(context),
            Self::Roms(command) => command.run(context),
            Self::Streams(command) => command.run(context),
            Self::Plans(command) => command.run(context),
            Self::Transfer(command) => command.run(context),
            Self::Runs(command) => command.run(context),
            Self::Replay(command) => command.run(context),
            Self::Audit(command) => command.run(context),
            Self::Retention(command) => command.run(context),
            #[cfg(feature = "s3")]
            Self::Remote(command) => command.run(context),
            #[cfg(feature = "server")]
            Self::Serve(command) => command.run(context),
            #[cfg(feature = "mcp")]
            Self::Mcp(command) => command.run(context),
            #[cfg(feature = "mcp")]
            Self::Proxy(command) => command.run(context),
            Self::Missing(command) => command.run(context),
            Self::Setup(command) => command.run(context),
        }
    }
}

/// Runs the command with the process's own arguments.
pub fn main() -> ExitCode {
    run(Invocation { program: None, arguments: std::env::args_os().collect() })
}

/// How the command was started. The Python package starts it from a script.
#[derive(Debug)]
pub struct Invocation {
    /// The file that starts the command, if that is not the process's own program.
    pub program: Option<PathBuf>,
    /// The command's name, and then its arguments.
    pub arguments: Vec<OsString>,
}

/// Runs the command. It takes over the process's signals and panics, so the process should then exit.
pub fn run(Invocation { program, arguments }: Invocation) -> ExitCode {
    signals::keep_exit_statuses();
    // With a handler, a write past the file size limit fails like any other instead of killing the process.
    #[cfg(unix)]
    let _ = signal_hook::flag::register(
        signal_hook::consts::SIGXFSZ,
        std::sync::Arc::new(std::sync::atomic::AtomicBool::new(false)),
    );
    let Cli { command, globals } = match Cli::from_arguments(&arguments) {
        Ok(cli) => cli,
        Err(error) => {
            let out = Output::new(arguments.iter().any(|arg| arg == "--json"));
            context::note_empty_variables(&out);
            return transfer::hook::never_blocking(&arguments, out.usage(&error));
        }
    };
    let context = Context::new(globals, program);
    let outcome = bug::catch_panic(|| command.run(&context));
    outcome.unwrap_or_else(|error| {
        context::note_empty_variables(&context.out);
        context.out.error(&error);
        transfer::hook::never_blocking(&arguments, exit::of(&error))
    })
}
