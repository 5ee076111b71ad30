//! `repair`: making the index anew, and restoring what is damaged from a backup or a remote.

use std::path::{Path, PathBuf};

use romdb::{Error, ErrorCause, ErrorKind, OpenOptions, RepairReport, Result};

use super::upkeep::warn_of_hard_links;
use super::verify::{findings, rows};
use crate::context::Context;
use crate::output::{Output, Unit, count, style};

#[derive(clap::Args)]
pub struct Repair {
    /// A backup or a follower's file, or a remote as s3://BUCKET/PREFIX or file:///FOLDER
    #[arg(long, value_name = "BACKUP_OR_REMOTE")]
    from: Option<PathBuf>,
}

impl Repair {
    pub fn run(self, context: &Context) -> Result<()> {
        let restore = "name it with --db; if it is gone, put a backup in its place, or `romdb pull` a remote";
        context.require_archive().map_err(|error| error.with_help(restore))?;
        let (out, options) = (&context.out, context.options()?);
        let working = out.progress("repairing", Unit::Items, None);
        let report = match &self.from {
            None => options.repair(context.db(), None),
            Some(from) => match from.to_str().filter(|from| from.contains("://")) {
                Some(url) => from_remote(&options, context.db(), url),
                None if from.is_dir() => Err(Error::new(ErrorKind::Invalid, format!("{} is a folder", from.display()))
                    .with_help("name a backup's file, or a remote in a folder as file:// and its absolute path")),
                None => options.open_reader(from).and_then(|copy| options.repair(context.db(), Some(&copy))),
            },
        }?;
        drop(working);
        warn_of_hard_links(out, report.hard_links);
        if out.is_json() { out.json(&report) } else { print(out, context.db(), &report) }?;
        report.into_result().map(drop).map_err(|error| match error.known_cause() {
            Some(ErrorCause::ContentLost) if self.from.is_some() => error.with_help(
                "the copy lacks these bytes too, so try a newer one; `romdb ls` on the copy shows if they were erased there",
            ),
            Some(ErrorCause::LeavesLost) if self.from.is_some() => error.with_help(
                "try a newer copy. If there is none, move the damaged file away and restore this copy; \
                 `romdb import DAMAGED_FILE` then adds the later ROMs that can still be read. A restore undoes every \
                 revocation, erasure and hold that is newer than the copy, so make those again at once",
            ),
            _ => error,
        })
    }
}

#[cfg(feature = "s3")]
fn from_remote(options: &OpenOptions, db: &Path, url: &str) -> Result<RepairReport> {
    options.repair_from_remote(db, &romdb::Remote::new(url)?)
}

#[cfg(not(feature = "s3"))]
fn from_remote(_: &OpenOptions, _: &Path, _: &str) -> Result<RepairReport> {
    Err(crate::missing::without_feature("s3"))
}

fn print(out: &Output, db: &Path, report: &RepairReport) -> Result<()> {
    out.lines(findings(style::good("repaired this fault: "), &report.repaired))?;
    out.lines(findings(style::bad("fault: "), &report.faults))?;
    out.fields(rows("from the copy", &report.restored))?;
    let (db, repaired) = (db.display(), count(report.repaired.len() as u64, "fault"));
    out.line(match (report.replaced, report.is_ok()) {
        (false, _) => style::bad("not repaired: ") + format!("{db} is unchanged"),
        (true, false) => {
            let outcome = if report.repaired.is_empty() { "not repaired: " } else { "partly repaired: " };
            style::warning(outcome) + format!("{db} has a new index, and still does not verify")
        }
        (true, true) if report.repaired.is_empty() => {
            style::good("nothing to repair: ") + format!("{db} verifies, and its index was made anew")
        }
        (true, true) => style::good("repaired ") + format!("{repaired} in {db}, which now verifies"),
    })
}
