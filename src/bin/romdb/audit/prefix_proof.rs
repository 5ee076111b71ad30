//! `check-proof` for the proof of a prefix: holding a folder to it, and printing what was shown.

use std::collections::BTreeSet;
use std::path::Path;

use romdb::{Error, ErrorKind, FolderComparison, PrefixProof, ProvenFile, ProvenPrefix, Result, RomPrefix};
use serde::Serialize;

use super::proofs::{as_of, trust};
use super::verify::rows;
use crate::context::Context;
use crate::output::{Output, Text, Unit, actor, count, size, style, time};

#[derive(Serialize)]
struct Report<'a> {
    ok: bool,
    content_checked: bool,
    #[serde(flatten)]
    comparison: Option<&'a FolderComparison>,
    #[serde(flatten)]
    proven: &'a ProvenPrefix,
}

/// Checks `proof`, and that it is of the `expected` prefix and fits `folder` if those are given.
pub fn check(context: &Context, proof: &PrefixProof, expected: Option<RomPrefix>, folder: Option<&Path>) -> Result<()> {
    if let Some(file) = folder.filter(|path| *path == Path::new("-") || path.is_file()) {
        let message = format!("this is the proof of a prefix, and {} is not a folder", file.display());
        return Err(Error::new(ErrorKind::Invalid, message));
    }
    let out = &context.out;
    let proven = proof.check_leaves(&trust(context, proof.checkpoint().origin())?)?;
    if let Some(expected) = expected.filter(|expected| *expected != proven.prefix) {
        return Err(Error::new(ErrorKind::Corrupt, format!("the proof is of {}, not of {expected}", proven.prefix)));
    }
    let working = out.progress("checking", Unit::Items, None);
    let comparison = folder.map(|folder| proven.compare_folder(folder)).transpose()?;
    drop(working);

    let report = Report {
        ok: comparison.as_ref().is_none_or(FolderComparison::is_ok),
        content_checked: comparison.is_some(),
        comparison: comparison.as_ref(),
        proven: &proven,
    };
    if out.is_json() { out.json(&report) } else { print(out, &report) }?;
    comparison.map_or(Ok(()), |comparison| comparison.into_result().map(drop))
}

fn print(out: &Output, &Report { ok, comparison, proven, .. }: &Report<'_>) -> Result<()> {
    let files = &proven.files;
    let what = format!("{} under {}", count(files.len() as u64, "ROM"), proven.prefix);
    let Some(comparison) = comparison else {
        out.table(&["PATH", ">SIZE", "SAVED", "BY", "DIGEST"], files.iter().map(cells))?;
        out.line(style::good("proved ") + what + style::warning(" (no content was checked)"))?;
        return out.fields(limits(proven));
    };
    out.lines(comparison.differences.iter().map(|it| style::bad(format!("{:9}", it.change)) + it.path.as_str()))?;
    out.line(if ok { style::good("proved ") } else { style::bad("not proved: ") } + what)?;
    let signers = Vec::from_iter(BTreeSet::from_iter(files.iter().map(|file| actor(&file.saved_by, &file.signed_by))));
    let matched = vec![("matched", count(comparison.matched, "file").into())];
    let listed =
        [rows("saved by", &signers), rows("erased", &comparison.erased), rows("not checked", &comparison.skipped)];
    out.fields([matched, listed.concat(), limits(proven)].concat())
}

/// What the proof does not show.
fn limits(proven: &ProvenPrefix) -> Vec<(&'static str, Text)> {
    let mut fields = as_of(&proven.as_of);
    fields.push(("", style::dim("that the archive has no other ROM under the prefix is the prover's word")));
    fields
}

fn cells(file: &ProvenFile) -> Vec<Text> {
    vec![
        file.path.as_str().into(),
        if file.erased { style::warning("erased") } else { size(file.size).into() },
        time(file.saved_at).into(),
        actor(&file.saved_by, &file.signed_by).into(),
        style::dim(file.digest),
    ]
}
