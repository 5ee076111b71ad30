//! `romdb put PREFIX/ FOLDER` and `romdb get PREFIX/ -o FOLDER`, which report as `import` and `export` do.

use std::path::Path;

use romdb::{Archive, Reader, Result, RomPrefix};

use super::export::write_files;
use super::import::{Printer, totals};
use crate::context::Context;
use crate::output::{Unit, count, quote, style};

pub fn save(context: &Context, archive: &Archive, prefix: &RomPrefix, folder: &Path) -> Result<()> {
    let out = &context.out;
    let mut printer = Printer::new(out, "saving", Unit::Bytes);
    let summary = archive.save_folder(prefix, folder, |event| printer.print(event))?;
    let failures = printer.finish();
    if !out.is_json() {
        let saved = format!("saved {} under {prefix}", count(summary.created, "new file"));
        out.line(style::bold(saved) + totals(&summary))?;
    }
    if summary.created > 0 {
        out.next(format_args!("{} ls {}", context.program(), quote(prefix)));
    }
    failures.into_result("file", "saved")
}

pub fn write(context: &Context, reader: &Reader, prefix: &RomPrefix, folder: &Path) -> Result<()> {
    write_files(&context.out, "writing", "wrote", folder, |report| reader.write_folder(prefix, folder, report))?
        .into_result("ROM", "written")
}
