//! Commands that create an archive, and save, read and list its ROMs.

mod get;
mod ls;
pub mod put;
mod show;
mod stats;

use std::process::ExitCode;

use romdb::{Error, ErrorKind, Reader, Result, RomRef};
use serde_json::json;

use crate::context::Context;
use crate::output::{quote, style};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Create an empty archive
    ///
    /// Your key becomes its root key, which may do everything and cannot be replaced.
    #[command(after_help = "Example:\n  romdb init --origin example.com/agents")]
    Init {
        /// The archive's name in its checkpoints, for good [default: a random one]
        #[arg(long, value_name = "NAME")]
        origin: Option<String>,
    },
    /// Save a file, a folder, a chat history or a plan under a name
    ///
    /// A name is written once. The files of a folder are saved under a prefix.
    #[command(after_help = "\
Examples:
  romdb put dsl://agent/plan1 plan.json --strict
  romdb put history://agent/kickoff records.json --tag planning
  romdb put material://agent/handbook handbook.pdf
  romdb put material://site/v1/ ./public")]
    Put(put::Put),
    /// Print a ROM, or write a saved folder back
    ///
    /// The bytes are exactly those that were saved. They are given only once they and their signature check.
    #[command(after_help = "\
Examples:
  romdb get dsl://agent/plan1 -o plan.json
  romdb get history://agent/kickoff --records
  romdb get material://data/big.bin --range 1000..1100
  romdb get material://site/v1/ -o ./public")]
    Get(get::Get),
    /// List ROMs
    ///
    /// They are in the order of their paths.
    #[command(after_help = "\
Examples:
  romdb ls history://agent/ --long
  romdb ls --since 2026-03-01 --until 2026-03-31 --by build-bot
  romdb ls material://docs/2026/ --format sha256sum > SHA256SUMS")]
    Ls(ls::Ls),
    /// Describe a ROM or a stream: who saved it, when, and what is in it
    ///
    /// This shows its labels too. A plan is shown as a tree, and a history as a transcript.
    #[command(after_help = "Example:\n  romdb show dsl://agent/plan1 --mermaid")]
    Show(show::Show),
    /// Show the space used by each kind of record
    #[command(after_help = "Example:\n  romdb stats --json")]
    Stats,
}

impl Command {
    pub fn run(self, context: &Context) -> Result<ExitCode> {
        match self {
            Self::Init { origin } => init(context, origin.as_deref())?,
            Self::Put(put) => put.run(context)?,
            Self::Get(get) => get.run(context)?,
            Self::Ls(ls) => return ls.run(context),
            Self::Show(show) => show.run(context)?,
            Self::Stats => stats::run(context)?,
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn init(context: &Context, origin: Option<&str>) -> Result<()> {
    if context.trust()?.is_some() {
        return Err(Error::new(
            ErrorKind::Invalid,
            "a trust key names an archive that exists, and `init` makes a new one",
        )
        .with_help("leave out --trust and unset ROMDB_TRUST, or fetch that archive with `romdb pull`"));
    }
    let archive = context.create(origin)?;
    let (out, key) = (&context.out, archive.verifier_key());
    if out.is_json() {
        return out.json(&json!({ "origin": key.origin(), "verifier_key": key }));
    }
    out.line(style::good("created ") + style::plain(context.db().display()))?;
    out.fields([("origin", key.origin().into()), ("verifier key", style::plain(key))])?;
    out.next(format_args!("{} put dsl://NAMESPACE/NAME plan.json", context.program()));
    Ok(())
}

/// If `rom` was not found but is a folder of ROMs, says so in `error`.
pub fn suggest_prefix(reader: &Reader, rom: &RomRef, error: Error) -> Error {
    match prefix_meant(reader, rom, &error) {
        Some(prefix) => error.with_help(format!("there are ROMs under {prefix}; end it with that slash to mean them")),
        None => error,
    }
}

/// `rom` with a last slash, quoted for a shell, if `error` says that it was not found and there are ROMs under it.
fn prefix_meant(reader: &Reader, rom: &RomRef, error: &Error) -> Option<String> {
    let prefix = format!("{rom}/");
    (error.kind() == ErrorKind::NotFound && reader.list(&prefix).next().is_some()).then(|| quote(prefix))
}
