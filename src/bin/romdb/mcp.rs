//! The command that serves an archive to agents over MCP.

use std::process::ExitCode;

use romdb::{Error, ErrorKind, Host, McpServer, Result, Right, Subject};
use tracing::level_filters::LevelFilter;

use crate::context::Context;
use crate::log::Log;

/// A token on the command line would show in the list of processes.
const TOKEN_VARIABLE: &str = "ROMDB_TOKEN";
const RUN_HELP: &str = "Running takes the right `run`, or `romdb mcp --allow-run`.";

#[derive(clap::Subcommand)]
pub enum Command {
    /// Serve the archive to an agent over MCP
    ///
    /// The agent talks to it on stdin and stdout.
    #[command(after_help = "\
Examples:
  romdb mcp --namespace agent --allow-run
  ROMDB_TOKEN=romdb_... romdb mcp --url http://127.0.0.1:7668")]
    Mcp {
        /// Use this `romdb serve`, with the token in ROMDB_TOKEN, in place of the local archive
        #[arg(long, conflicts_with_all = ["allow_run", "allow_append", "allow_label", "namespaces", "subject"])]
        url: Option<String>,
        /// Let the agent start, resume, cancel and dump runs, beside reading and proposing
        #[arg(long)]
        allow_run: bool,
        /// Let the agent append events to streams
        #[arg(long)]
        allow_append: bool,
        /// Let the agent give labels, by which things can later be erased or held
        #[arg(long)]
        allow_label: bool,
        /// Keep the agent to this namespace (repeats)
        #[arg(long = "namespace", value_name = "NS", default_value = "*")]
        namespaces: Vec<String>,
        /// The name that is recorded in what the agent saves and starts
        #[arg(long, value_name = "NAME", default_value = "agent")]
        subject: String,
    },
}

impl Command {
    pub fn run(self, context: &Context) -> Result<ExitCode> {
        let Self::Mcp { url, allow_run, allow_append, allow_label, namespaces, subject } = self;
        let shutdown = crate::signals::shutdown()?;
        let _log = Log::start(LevelFilter::WARN);
        let server = match url {
            Some(url) => {
                let token = std::env::var(TOKEN_VARIABLE).map_err(|_| {
                    Error::new(ErrorKind::Untrusted, format!("--url needs a token in the variable {TOKEN_VARIABLE}"))
                })?;
                McpServer::remote(&url, &token)?
            }
            None => {
                let optional = [(Right::Run, allow_run), (Right::Append, allow_append), (Right::Label, allow_label)];
                let allowed = optional.into_iter().filter_map(|(right, is_allowed)| is_allowed.then_some(right));
                let subject = Subject::new(subject)?.rights([Right::Read, Right::Propose]).rights(allowed);
                let subject = namespaces.iter().try_fold(subject, |subject, name| subject.namespace(name))?;
                McpServer::local(
                    &Host::new(&context.archive()?).config(&context.config()?).pause_on(&shutdown),
                    subject,
                )?
            }
        };
        server.run_help(RUN_HELP).stop_on(&shutdown).serve_stdio().map(|()| ExitCode::SUCCESS)
    }
}
