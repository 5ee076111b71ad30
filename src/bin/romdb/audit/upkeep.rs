//! `compact` and `backup`: giving free space back, and writing a verified copy.

use std::path::Path;

use romdb::{Error, ErrorKind, Result};
use serde_json::json;

use super::verify::extent;
use crate::context::Context;
use crate::output::{Output, Unit, count, size, style};

pub fn compact(context: &Context) -> Result<()> {
    let (out, archive) = (&context.out, context.archive()?);
    let working = out.progress("compacting", Unit::Items, None);
    let done = archive.compact()?;
    drop(working);
    warn_of_hard_links(out, done.hard_links);
    if out.is_json() {
        return out.json(&done);
    }
    let change = format!("{} from {} to {}", context.db().display(), size(done.bytes_before), size(done.bytes_after));
    out.line(style::good("compacted ") + change)
}

pub fn backup(context: &Context, file: &Path) -> Result<()> {
    if file == Path::new("-") {
        return Err(Error::new(
            ErrorKind::Invalid,
            "a backup is verified where it lies, so it cannot go to standard output",
        )
        .with_help("name a file"));
    }
    let (out, reader) = (&context.out, context.reader_quiet()?);
    let working = out.progress("copying", Unit::Items, None);
    let report = reader.backup(file).map_err(|error| match error.kind() {
        ErrorKind::Conflict if file.exists() => error.with_help("a backup never replaces a file; choose a new name"),
        _ => error,
    })?;
    drop(working);
    if !report.distrusted().is_empty() {
        out.warn("the copy, like the archive, holds what a stolen key signed; `romdb verify` lists it");
    }
    if !report.faults().is_empty() {
        out.warn("the copy, like the archive, has an improper erasure; keep older backups, which may have the content");
    }
    if out.is_json() {
        let mut json = json!(report);
        json["file"] = file.display().to_string().into();
        return out.json(&json);
    }
    out.line(style::good("backed up ") + format!("{} to {}", extent(&report), file.display()))
}

/// Warns that a file which was replaced had `links` other names.
pub fn warn_of_hard_links(out: &Output, links: u64) {
    if links > 0 {
        let links = count(links, "other hard link");
        out.warn(format_args!("the old file lives on under {links}, as a copy that no erasure will reach"));
    }
}
