//! Commands that append to streams, and read and list them.

mod append;
mod events;
mod lines;
pub mod list;

use std::process::ExitCode;

use romdb::Result;

use crate::context::Context;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Add an event to a stream, or one for each line as it arrives
    #[command(after_help = "\
Examples:
  romdb append stream://support/ticket-17 reply.json --label customer=4711
  romdb append stream://support/ticket-17 reply.json --at 12    # safe to repeat
  ./agent | romdb append stream://agent/monday --lines")]
    Append(append::Append),
    /// Print a stream's events
    ///
    /// They are given only once they and their signatures check.
    #[command(after_help = "\
Examples:
  romdb events stream://support/ticket-17 --last 10
  romdb events stream://support/ticket-17 --follow --json
  romdb events stream://support/ticket-17 --from 12 --count 1 --raw > reply.json")]
    Events(events::Events),
    /// List streams
    ///
    /// They are in the order of their ids.
    #[command(after_help = "Examples:\n  romdb streams stream://support/\n  romdb streams --label customer=4711")]
    Streams(list::List),
}

impl Command {
    pub fn run(self, context: &Context) -> Result<ExitCode> {
        match self {
            Self::Append(append) => append.run(context).map(|()| ExitCode::SUCCESS),
            Self::Events(events) => events.run(context),
            Self::Streams(list) => list.run(context),
        }
    }
}
