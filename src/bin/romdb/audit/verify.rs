//! `verify`: checking the whole archive, and printing what was found.

use std::fmt::Display;
use std::path::PathBuf;

use romdb::{Changes, Error, ErrorCause, ErrorKind, Finding, FindingKind, Result, VerifyOptions, VerifyReport};

use crate::context::Context;
use crate::output::{Output, Text, Unit, count, size, style};

/// How many findings, and how many ids in one list, people are shown. `--json` has them all.
const SHOWN: usize = 50;

const RESTORE: &str = "`romdb repair` mends what it can by itself, and the rest with `--from BACKUP_OR_REMOTE`; keep a copy of this file if it may have been tampered with";

#[derive(clap::Args)]
pub struct Verify {
    /// Also parse every plan, history and dump again, and re-execute every run from its records
    #[arg(long)]
    deep: bool,
    /// Require the archive to extend this checkpoint, and say what came after it
    #[arg(long, value_name = "CHECKPOINT_FILE")]
    since: Option<PathBuf>,
    /// How many threads scan [default: one for each core]
    #[arg(long, value_name = "N")]
    threads: Option<usize>,
}

impl Verify {
    pub fn run(self, context: &Context) -> Result<()> {
        let since = self.since.as_deref().map(super::read_checkpoint).transpose()?;
        // The usual advice on damage is to run `verify`, which the user has just done.
        let advise = |error: Error| if error.kind() == ErrorKind::Corrupt { error.with_help(RESTORE) } else { error };
        let reader = context.reader().map_err(advise)?;
        let out = &context.out;
        let bar = out.progress("verifying", Unit::Items, Some(0));
        let mut options = VerifyOptions::new().deep(self.deep).threads(self.threads.unwrap_or(0));
        if let Some(checkpoint) = since {
            options = options.since(checkpoint);
        }
        let options = options.progress(move |done, total| {
            bar.set_length(total);
            bar.set_position(done);
        });
        let report = reader.verify_with(&options).map_err(advise)?;
        drop(options);
        if out.is_json() { out.json(&report) } else { print(out, &report) }?;
        if !report.unfinished_erasures().is_empty() {
            out.warn("an erasure is not finished, so its bytes may still be in the file; the next write finishes it");
        }
        match report.faults().len() as u64 {
            0 => report.into_result().map(drop),
            // No repair helps with these, so they get other advice.
            faults if report.faults().iter().all(|fault| fault.kind == FindingKind::Erasure) => Err(Error::new(
                ErrorKind::Corrupt,
                format!("{} does not verify: {}", context.db().display(), count(faults, "improper erasure")),
            )
            .with_cause(ErrorCause::ImproperErasure)),
            faults => Err(Error::new(
                ErrorKind::Corrupt,
                format!("{} does not verify: {}", context.db().display(), count(faults, "fault")),
            )
            .with_help(RESTORE)),
        }
    }
}

/// What was verified, in a few words.
pub(super) fn extent(report: &VerifyReport) -> String {
    let streams = match report.streams() {
        0 => String::new(),
        streams => format!("{} with {}, ", count(streams, "stream"), count(report.events(), "event")),
    };
    format!("{}, {}, {streams}{}", count(report.roms(), "ROM"), count(report.runs(), "run"), size(report.bytes()))
}

fn print(out: &Output, report: &VerifyReport) -> Result<()> {
    out.lines(findings(style::bad("fault: "), report.faults()))?;
    out.lines(findings(style::bad("distrusted: "), report.distrusted()))?;
    out.fields(rows("being erased", report.unfinished_erasures()))?;
    out.line(match (report.is_ok(), report.is_pinned()) {
        (true, true) => style::good("verified ") + extent(report),
        (true, false) => style::warning("undamaged but unpinned: ") + extent(report),
        (false, _) => style::bad("does not verify; ") + format!("checked {}", extent(report)),
    })?;
    let checkpoint = report.checkpoint().map(|checkpoint| {
        ("checkpoint", style::plain(format_args!("{}, size {}", checkpoint.origin(), checkpoint.size())))
    });
    out.fields(checkpoint.into_iter().chain(report.changes().map(changes).unwrap_or_default()))
}

pub fn findings(label: Text, findings: &[Finding]) -> Vec<Text> {
    let mut lines = Vec::new();
    for Finding { message, affects, .. } in findings.iter().take(SHOWN) {
        lines.push(label.clone() + message.as_str());
        lines.extend(rows("  affects ", affects).into_iter().map(|(name, id)| style::dim(format!("{name:10}")) + id));
    }
    if let Some(more) = how_many_more(findings.len()) {
        lines.push(more);
    }
    lines
}

fn changes(changes: &Changes) -> Vec<(&'static str, Text)> {
    let all = [
        rows("saved since", &changes.roms),
        rows("ran since", &changes.runs),
        rows("appended to", &changes.streams),
        rows("erased since", &changes.erased),
        rows("held since", &changes.held),
        rows("released since", &changes.released),
        rows("keys added", &changes.keys_added),
        rows("keys revoked", &changes.keys_revoked),
    ]
    .concat();
    if all.is_empty() { vec![("since", "nothing has changed".into())] } else { all }
}

/// Fields that give `items` one a line, with `name` before the first.
pub(super) fn rows(name: &'static str, items: &[impl Display]) -> Vec<(&'static str, Text)> {
    let lines = items.iter().take(SHOWN).map(style::plain).chain(how_many_more(items.len()));
    [name].into_iter().chain(std::iter::repeat("")).zip(lines).collect()
}

fn how_many_more(total: usize) -> Option<Text> {
    (total > SHOWN).then(|| style::dim(format_args!("and {} more; --json lists them all", total - SHOWN)))
}
