//! The command that serves an archive to agents over MCP.

use std::process::ExitCode;

use romdb::Result;

use crate::context::Context;

#[derive(clap::Subcommand)]
pub enum Command {}

impl Command {
    pub fn run(self, _context: &Context) -> Result<ExitCode> {
        match self {}
    }
}
