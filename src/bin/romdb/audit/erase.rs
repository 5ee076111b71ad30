//! `erase`.

use romdb::{EraseOptions, EraseReport, EraseTarget, Result};

use super::verify::rows;
use crate::context::Context;
use crate::output::{Output, Unit, count, style};

#[derive(clap::Args)]
pub struct Erase {
    /// A ROM's id, path or sha256:HEX, or a finished run's id
    #[arg(required = true, value_name = "ROM_OR_RUN")]
    targets: Vec<String>,
    /// Why. It stays in the ledger for good, so keep out of it whatever must be erased
    #[arg(long, value_name = "TEXT", required_unless_present = "dry_run")]
    reason: Option<String>,
    /// Only say what would be erased
    #[arg(long)]
    dry_run: bool,
    /// Take every import of each conversation named, past and future
    #[arg(long)]
    all_versions: bool,
}

impl Erase {
    pub fn run(self, context: &Context) -> Result<()> {
        let targets = self.targets.iter().map(|target| target.parse()).collect::<Result<Vec<EraseTarget>>>()?;
        // Only a dry run may lack a reason, and it records none.
        let options = EraseOptions::new(self.reason.as_deref().unwrap_or("dry run"));
        let (out, archive) = (&context.out, context.archive()?);
        let working = out.progress("erasing", Unit::Items, None);
        let report = archive.erase(targets, &options.dry_run(self.dry_run).all_versions(self.all_versions))?;
        drop(working);
        if out.is_json() { out.json(&report) } else { print(out, &report) }
    }
}

fn print(out: &Output, report: &EraseReport) -> Result<()> {
    let EraseReport { dry_run, roms, shared, runs, used_by, conversations, already_erased, .. } = report;
    let verb = if *dry_run { style::warning("would erase ") } else { style::good("erased ") };
    out.line(verb + format!("{} and {}", count(roms.len() as u64, "ROM"), count(runs.len() as u64, "run")))?;
    let shared_set: std::collections::HashSet<_> = shared.iter().collect();
    let named: Vec<_> = roms.iter().filter(|id| !shared_set.contains(id)).collect();
    let fields = [
        rows("ROMs", &named),
        rows("same bytes", shared),
        rows("runs", runs),
        rows("barred for good", conversations),
        rows("erased before", already_erased),
        rows("used by", used_by),
    ];
    out.fields(fields.concat())?;
    if !used_by.is_empty() {
        out.warn("the runs that used this content keep their records, which may hold copies; erase them too");
    }
    if !dry_run && roms.len() + runs.len() > 0 {
        out.note("backups and bundles made before now still have the content");
    }
    Ok(())
}
