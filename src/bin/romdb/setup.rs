//! Commands about the program itself.

use std::process::ExitCode;

use clap::CommandFactory;
use romdb::Result;

use crate::context::Context;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Print shell completions
    #[command(after_help = "Example:\n  romdb completions bash > ~/.local/share/bash-completion/completions/romdb")]
    Completions {
        /// The shell that will read them
        shell: clap_complete::Shell,
    },
}

impl Command {
    pub fn run(self, context: &Context) -> Result<ExitCode> {
        let Self::Completions { shell } = self;
        let mut script = Vec::new();
        clap_complete::generate(shell, &mut crate::Cli::command(), "romdb", &mut script);
        context.out.document(&script)?;
        Ok(ExitCode::SUCCESS)
    }
}
