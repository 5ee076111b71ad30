//! Commands that verify, prove and keep up an archive.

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
