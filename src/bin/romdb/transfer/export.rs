//! `romdb export`.

use std::path::{Path, PathBuf};

use romdb::{Error, ErrorKind, ExportEvent, ExportSummary, Result, StreamId};

use super::Failures;
use crate::context::Context;
use crate::output::{Output, Unit, count, size, style};
use crate::signals;

#[derive(clap::Args)]
pub struct Export {
    /// Where rom/ goes. No file that is already there is replaced
    folder: PathBuf,
    /// Only the ROMs whose id or path begins with this
    prefix: Option<String>,
}

impl Export {
    pub fn run(self, context: &Context) -> Result<()> {
        let (reader, prefix) = (context.reader()?, self.prefix.unwrap_or_default());
        if prefix.starts_with(StreamId::PREFIX) {
            let message = format!("`{prefix}` names streams, and only ROMs are exported");
            return Err(Error::new(ErrorKind::Invalid, message)
                .with_help("`romdb events STREAM --raw` prints a stream's bytes"));
        }
        let export = |report: Report<'_>| reader.export(&self.folder, &prefix, report);
        write_files(&context.out, "exporting", "exported", &self.folder.join("rom"), export)?
            .into_result("ROM", "exported")
    }
}

type Report<'a> = &'a mut dyn FnMut(ExportEvent) -> Result<()>;

/// Has `write` write files to `place`, and prints its progress, failures and totals. `doing` and `done` are the verbs.
pub(super) fn write_files(
    out: &Output,
    doing: &'static str,
    done: &str,
    place: &Path,
    write: impl FnOnce(Report<'_>) -> Result<ExportSummary>,
) -> Result<Failures> {
    let bar = out.progress(doing, Unit::Items, None);
    let mut failures = Failures::default();
    let summary = signals::tidily(|go_on| {
        write(&mut |event| {
            match event {
                ExportEvent::Progress { written, .. } => {
                    bar.set_message(format!("and {} of the next", size(written)));
                    return go_on();
                }
                ExportEvent::Failed { error, .. } => failures.report(out, &error),
                ExportEvent::Erased { id, .. } => out.note(format_args!("{id} is erased")),
                _ => {}
            }
            bar.set_message("");
            bar.inc(1);
            go_on()
        })
    })?;
    drop(bar);

    if summary.erased > 0 {
        out.note(format_args!("left out {}", count(summary.erased, "erased ROM")));
    }
    if out.is_json() {
        out.json(&summary)?;
    } else {
        let already =
            if summary.unchanged > 0 { format!(" ({} already there)", summary.unchanged) } else { String::new() };
        out.line(style::good(done) + format!(" {} to {}{already}", count(summary.files(), "file"), place.display()))?;
    }
    Ok(failures)
}
