//! Commands that verify, prove and keep up an archive.

mod bench;
mod erase;
mod erase_selection;
mod event_proof;
mod has;
mod keys;
mod ledger;
mod prefix_proof;
pub mod proofs;
mod repair;
mod upkeep;
mod verify;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use romdb::{Checkpoint, Result, limits};
pub use upkeep::warn_of_hard_links;
pub use verify::findings;

use crate::context::Context;
use crate::input::Input;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Check the whole archive for damage and forgery
    ///
    /// This checks every ROM, event, run record, signature and index row. It never writes to the file.
    #[command(after_help = "\
Examples:
  romdb verify --trust @verifier.key
  romdb verify --deep --since march.checkpoint")]
    Verify(verify::Verify),
    /// Look up SHA-256 digests, and say which names have them
    #[command(after_help = "\
Examples:
  sha256sum *.pdf | romdb has
  romdb has SHA256SUMS --json --trust @verifier.key

Exits 0 if all are present, 6 if any is absent or erased, and 4 if only a distrusted key vouches for one.")]
    Has(has::Has),
    /// Measure how fast this archive verifies and loads
    ///
    /// This never writes to the file.
    #[command(after_help = "Example:\n  romdb bench --json")]
    Bench(bench::Bench),
    /// Print a signed summary of the archive, to keep somewhere else
    ///
    /// That summary is the newest checkpoint. `verify --since` later shows that the archive has only grown from it.
    #[command(after_help = "Example:\n  romdb checkpoint -o march.checkpoint")]
    Checkpoint {
        /// Write to this file, whole or not at all
        #[arg(short, long, value_name = "FILE")]
        output: Option<PathBuf>,
    },
    /// Print the signed list of everything that was ever written
    ///
    /// That list is the ledger. Each line is one of its leaves, exactly as it was hashed.
    #[command(after_help = "Example:\n  romdb ledger --from 1200 | jq 'select(.kind == \"erase\")'")]
    Ledger {
        /// The index of the first leaf to print
        #[arg(long, value_name = "N", default_value_t = 0)]
        from: u64,
        /// Go on printing leaves as they are committed
        #[arg(short, long)]
        follow: bool,
    },
    /// Print a proof that something is in the archive, or that it has only grown
    ///
    /// A proof can be of a ROM, of an event, or of the ROMs under a prefix.
    #[command(after_help = "\
Examples:
  romdb prove dsl://agent/plan1 -o plan1.proof
  romdb prove material://docs/2026/ -o docs.proof
  romdb prove stream://support/ticket-17 --event 12 -o reply.proof
  romdb prove --since march.checkpoint -o april.proof")]
    Prove(proofs::Prove),
    /// Check a proof, without the archive
    ///
    /// This needs only the archive's public verifier key.
    #[command(after_help = "\
Examples:
  romdb check-proof plan1.proof plan1.json --trust @verifier.key
  romdb check-proof docs.proof ./docs --prefix material://docs/2026/ --trust @verifier.key
  romdb check-proof april.proof march.checkpoint --trust @verifier.key")]
    CheckProof(proofs::CheckProof),
    /// Make keys, and choose which keys are trusted
    #[command(subcommand)]
    #[command(after_help = "\
Examples:
  romdb key new alice.pem
  romdb key add ed25519:HEX --name alice --role approve
  romdb key ls")]
    Key(keys::Command),
    /// Remove the content of ROMs, runs or events for good
    ///
    /// The bytes in the file are overwritten. Names, digests and proofs stay.
    #[command(after_help = "\
Examples:
  romdb erase history://support/chat-17 --dry-run
  romdb erase history://support/chat-17 refund-4 --reason 'erasure request 2026-114'
  romdb erase stream://support/ticket-17 --events 3..5 --reason 'a pasted password'
  romdb erase --label customer=4711 --reason 'erasure request 2026-114'
  romdb erase stream://support/ --older-than 90d --skip-held --reason 'kept for 90 days'

An erasure that meets a hold erases nothing, and exits 5.")]
    Erase(erase::Erase),
    /// Give the archive's unused space back
    ///
    /// This rewrites the file, in the newest format. Every digest and proof stays the same.
    #[command(after_help = "Example:\n  romdb compact")]
    Compact,
    /// Mend a damaged archive
    ///
    /// This makes the index anew, and restores what is damaged from a backup or a remote.
    #[command(after_help = "\
Examples:
  romdb repair
  romdb repair --from monday.romdb
  romdb repair --from s3://fleet/plans")]
    Repair(repair::Repair),
    /// Write a verified copy of the archive
    ///
    /// Other processes can go on writing meanwhile.
    #[command(after_help = "Example:\n  romdb backup monday.romdb")]
    Backup {
        /// The new file
        file: PathBuf,
    },
}

impl Command {
    pub fn run(self, context: &Context) -> Result<ExitCode> {
        match self {
            Self::Verify(verify) => verify.run(context),
            Self::Has(has) => has.run(context),
            Self::Bench(bench) => bench.run(context),
            Self::Checkpoint { output } => ledger::checkpoint(context, output.as_deref()),
            Self::Ledger { from, follow } => ledger::leaves(context, from, follow),
            Self::Prove(prove) => prove.run(context),
            Self::CheckProof(check) => check.run(context),
            Self::Key(command) => command.run(context),
            Self::Erase(erase) => erase.run(context),
            Self::Compact => upkeep::compact(context),
            Self::Repair(repair) => repair.run(context),
            Self::Backup { file } => upkeep::backup(context, &file),
        }
        .map(|()| ExitCode::SUCCESS)
    }
}

fn read_checkpoint(path: &Path) -> Result<Checkpoint> {
    let input = Input::read(path, limits::CHECKPOINT_BYTES)?;
    Checkpoint::from_bytes(&input.bytes).map_err(|error| error.with_context(&input.name))
}

/// Writes `text` to the file named by `-o` or to stdout. With `--json`, stdout gets `json` instead.
fn emit(context: &Context, output: Option<&Path>, text: &str, json: &serde_json::Value) -> Result<()> {
    if let Some(file) = output.filter(|path| *path != Path::new("-")) {
        context.write_file(file, text.as_bytes())?;
    } else if !context.out.is_json() {
        context.out.document(text.as_bytes())?;
    }
    if context.out.is_json() { context.out.json(json) } else { Ok(()) }
}
