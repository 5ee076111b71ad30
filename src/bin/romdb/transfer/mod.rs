//! The commands `import`, `export`, `diff` and `grep`, and what `put` and `get` do with a folder.
//!
//! Each reports an item that fails and goes on with the others. The failures decide the exit code at the end.

mod diff;
mod export;
pub mod folder;
mod grep;
pub mod hook;
mod import;

use std::process::ExitCode;

use romdb::{Error, Result};

use crate::context::Context;
use crate::output::Output;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Import a chat export, an AIKernel folder or another archive
    ///
    /// An AIKernel folder is one that holds rom/. Given a stream that `hook` filled, this makes a history from it.
    #[command(after_help = "\
Chat formats: ChatGPT and Claude.ai (JSON, zip or unzipped), OpenAI-style messages, ShareGPT, Claude Code, Codex,
Gemini CLI, LibreChat and AIKernel's scraper. Importing again adds only what is new. If some items fail, the others are
saved and the exit code is 5. Each conversation's source is kept too, and `romdb get HISTORY --original` prints it.

Examples:
  romdb import chatgpt-export.zip --namespace personal
  romdb import stream://chats/claude-code/SESSION
  romdb import ./aikernel-data --capability Observe
  romdb import shared.romdb --source-trust @shared.key --prefix dsl://agent/")]
    Import(import::Import),
    /// Store a Claude Code or Codex transcript as it is written
    ///
    /// The coding agent runs this as a hook. Each call stores what is new in the transcript.
    #[command(after_help = "\
It reads the hook's JSON on standard input and prints nothing. Every failure exits 1, so it never blocks the agent.

Examples:
  romdb --db ~/agents.romdb hook --settings claude-code
  romdb --db ~/agents.romdb hook --settings codex --label project=apollo")]
    Hook(hook::Hook),
    /// Write ROMs to a folder that AIKernel reads
    ///
    /// They go into its rom/ tree.
    #[command(after_help = "Example:\n  romdb export ./aikernel-data dsl://agent/")]
    Export(export::Export),
    /// Compare saved folders, a saved folder with one on disk, or two archives
    ///
    /// A saved folder is named by its prefix. This exits 1 if the two differ.
    #[command(after_help = "\
Examples:
  romdb diff material://site/v1/ material://site/v2/
  romdb diff material://site/v2/ ./public
  romdb diff archive.romdb backup.romdb")]
    Diff(diff::Diff),
    /// Search the content of ROMs, line by line
    ///
    /// With --all, this searches streams and runs too.
    #[command(
        after_help = "Examples:\n  romdb grep -i 'refund|chargeback' history://support/\n  romdb grep --all --list -F A-17"
    )]
    Grep(grep::Grep),
}

impl Command {
    pub fn run(self, context: &Context) -> Result<ExitCode> {
        match self {
            Self::Import(import) => import.run(context),
            Self::Hook(hook) => hook.run(context),
            Self::Export(export) => export.run(context),
            Self::Diff(diff) => return diff.run(context),
            Self::Grep(grep) => grep.run(context),
        }
        .map(|()| ExitCode::SUCCESS)
    }
}

/// A tally of the items that a command failed on.
#[derive(Default)]
struct Failures {
    count: u64,
    /// The kind of the first failure that shows an archive to be corrupt or untrusted. It sets the exit code.
    distrust: Option<romdb::ErrorKind>,
}

impl Failures {
    fn report(&mut self, out: &Output, error: &Error) {
        self.add(error);
        out.error(error);
    }

    fn add(&mut self, error: &Error) {
        self.count += 1;
        let distrusts = matches!(error.kind(), romdb::ErrorKind::Corrupt | romdb::ErrorKind::Untrusted);
        self.distrust = self.distrust.or(distrusts.then_some(error.kind()));
    }

    /// The error that sets the exit code, such as "2 ROMs could not be exported".
    fn into_result(self, noun: &str, verb: &str) -> Result<()> {
        if self.count == 0 {
            return Ok(());
        }
        let message = format!("{} could not be {verb}", crate::output::count(self.count, noun));
        Err(Error::new(self.distrust.unwrap_or(romdb::ErrorKind::Invalid), message))
    }
}
