//! Commands that label records, keep them from being erased, and deal with an erasure that ignored that.

mod acknowledge;
mod holds;
mod labels;

use std::process::ExitCode;

pub use labels::{Labels, label_rows, parse_labels};
use romdb::Result;

use crate::context::Context;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Label a ROM, a run or a stream for good, or list its labels
    #[command(after_help = "\
Examples:
  romdb label stream://support/ticket-17 customer=4711 region=eu
  romdb label stream://support/ticket-17")]
    Label(labels::Add),
    /// Protect records from being erased
    ///
    /// A hold keeps one id, whatever has a label, or everything below an age. This takes the root key.
    #[command(after_help = "\
Examples:
  romdb hold stream://support/ticket-17 --reason 'case 2026-9'
  romdb hold --label customer=4711 --reason 'case 2026-9'
  romdb hold --least-age 30d --reason 'retention policy 4.2'")]
    Hold(holds::Place),
    /// End a hold
    ///
    /// This takes the root key.
    #[command(after_help = "\
Examples:
  romdb release --label customer=4711 --reason 'case 2026-9 is closed'
  romdb release --least-age --reason 'policy 4.2 is withdrawn'")]
    Release(holds::Release),
    /// List the holds that are in force
    ///
    /// The list includes the least age, below which nothing may be erased.
    #[command(after_help = "Example:\n  romdb holds --json")]
    Holds,
    /// Accept an erasure that broke a hold, or that a stolen key signed
    ///
    /// This takes the root key.
    #[command(after_help = "\
Mirrors and followers keep the content until then, and lose it afterwards. Copy what you need from them first.

Examples:
  romdb acknowledge 1207 --reason 'incident 31'
  romdb acknowledge --all --reason 'incident 31'")]
    Acknowledge(acknowledge::Acknowledge),
}

impl Command {
    pub fn run(self, context: &Context) -> Result<ExitCode> {
        match self {
            Self::Label(command) => command.run(context),
            Self::Hold(command) => command.run(context),
            Self::Release(command) => command.run(context),
            Self::Holds => holds::list(context),
            Self::Acknowledge(command) => command.run(context),
        }
        .map(|()| ExitCode::SUCCESS)
    }
}
