//! The command that serves an archive over HTTP.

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
