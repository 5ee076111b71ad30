//! `romdb export`.

use std::path::PathBuf;

use romdb::{ExportEvent, Result};
use serde_json::json;

use super::Failures;
use crate::context::Context;
use crate::output::{Unit, count, style};

#[derive(clap::Args)]
pub struct Export {
    /// Where rom/ goes. No file that is already there is replaced
    folder: PathBuf,
    /// Only the ROMs whose id or path begins with this
    prefix: Option<String>,
}

impl Export {
    pub fn run(self, context: &Context) -> Result<()> {
        let (reader, out) = (context.reader()?, &context.out);
        let prefix = self.prefix.unwrap_or_default();
        let bar = out.progress("exporting", Unit::Items, None);
        let mut failures = Failures::default();
        let summary = reader.export(&self.folder, &prefix, |event| {
            if let ExportEvent::Failed { error, .. } = event {
                failures.report(out, &error);
            }
            bar.inc(1);
            Ok(())
        })?;
        drop(bar);

        let files = summary.written + summary.unchanged;
        if summary.erased > 0 {
            out.note(format_args!("left out {}", count(summary.erased, "erased ROM")));
        }
        if out.is_json() {
            let mut totals = json!(summary);
            totals["files"] = files.into();
            out.json(&totals)?;
        } else {
            let already =
                if summary.unchanged > 0 { format!(" ({} already there)", summary.unchanged) } else { String::new() };
            let place = self.folder.join("rom");
            out.line(style::good("exported") + format!(" {} to {}{already}", count(files, "file"), place.display()))?;
        }
        failures.into_result("ROM", "exported")
    }
}
