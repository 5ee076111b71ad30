//! The command that stands between an MCP client and a server.

use std::process::{ExitCode, ExitStatus};
use std::time::Duration;

use romdb::{Age, Proxy, Result};
use tracing::level_filters::LevelFilter;

use crate::context::Context;
use crate::exit;
use crate::log::Log;
use crate::retention::Labels;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Record an MCP server's tool calls, and make some wait for approval
    #[command(after_help = "\
Examples:
  romdb proxy -- python3 server.py
  romdb --db /srv/agent.romdb proxy --approve refund --stream stream://shop/calls -- npx -y shop-server")]
    Proxy {
        /// Make each call to this tool wait at a gate (repeats)
        #[arg(long, value_name = "TOOL")]
        approve: Vec<String>,
        /// How long a call waits for a decision before the agent is told to call again: 30s, 5min [default: 50s]
        #[arg(long, value_name = "AGE")]
        wait: Option<String>,
        /// The stream that records the calls [default: stream://proxy/calls]
        #[arg(long, value_name = "STREAM")]
        stream: Option<String>,
        #[command(flatten)]
        labels: Labels,
        /// The server's program and its arguments, after --. No shell reads them
        #[arg(last = true, required = true, value_name = "COMMAND")]
        command: Vec<String>,
    },
}

impl Command {
    pub fn run(self, context: &Context) -> Result<ExitCode> {
        let Self::Proxy { approve, wait, stream, labels, command } = self;
        // The settings come first, so that a refusal of one leaves no new archive or key.
        let mut proxy = Proxy::new(command)?.config(&context.config()?).labels(labels.parse()?);
        proxy = approve.into_iter().fold(proxy, Proxy::approve);
        if let Some(wait) = wait {
            proxy = proxy.wait(Duration::from_secs(wait.parse::<Age>()?.seconds()));
        }
        if let Some(stream) = stream {
            proxy = proxy.stream(stream.parse()?);
        }
        let _log = Log::start(LevelFilter::INFO);
        let archive = context.archive_or_create()?;
        proxy.stop_on(&crate::signals::shutdown()?).serve_stdio(&archive).map(exit_code)
    }
}

/// The server's status as a shell gives it: its exit code, or 128 and the signal that ended it.
fn exit_code(status: ExitStatus) -> ExitCode {
    #[cfg(unix)]
    let code = status.code().or(std::os::unix::process::ExitStatusExt::signal(&status).map(|signal| 128 + signal));
    #[cfg(not(unix))]
    let code = status.code();
    code.and_then(|code| u8::try_from(code).ok()).unwrap_or(exit::FAILED).into()
}
