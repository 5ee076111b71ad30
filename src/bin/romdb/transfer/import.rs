//! `romdb import`.

use std::path::{Path, PathBuf};

use indicatif::ProgressBar;
use romdb::{
    Archive, Dropped, Error, ErrorKind, ImportEvent, ImportOptions, ImportSource, ImportSummary, OpenOptions, Reader,
    Result, RomId, RomKind, Saved, StreamId, limits,
};
use serde_json::json;

use super::Failures;
use crate::context::{Capabilities, Context};
use crate::input::Input;
use crate::output::{Output, Unit, count, style};
use crate::retention::Labels;

/// How many new ROMs are listed by name, unless the output is JSON. `ls` shows the rest.
const LISTED: u64 = 20;

#[derive(clap::Args)]
pub struct Import {
    /// A file, zip or folder of chats, a folder that holds rom/, another archive, a stream of this one, or - for standard input
    source: PathBuf,
    /// For chats: the namespace of their ids [default: chats, or that of the stream]
    #[arg(long, value_name = "NS")]
    namespace: Option<String>,
    #[command(flatten)]
    labels: Labels,
    /// For chats: the time of messages that have none [default: the Unix epoch]
    #[arg(long, value_name = "TIME", allow_negative_numbers = true)]
    generated_at: Option<String>,
    /// For an archive: its verifier key, or @FILE [default: your key, if it is its root]
    #[arg(long, value_name = "VERIFIER_KEY")]
    source_trust: Option<String>,
    /// For an archive: only the ROMs and streams whose id or path begins with this, and what they need (repeats)
    #[arg(long)]
    prefix: Vec<String>,
    #[command(flatten)]
    capabilities: Capabilities,
}

impl Import {
    pub fn run(self, context: &Context) -> Result<()> {
        let options = self.options(context)?;
        let labels = self.labels.parse()?;
        let labelling = |archive: Archive| archive.labelling(labels.iter().cloned());
        let stream = self.stream()?;
        let other = if stream.is_some() { None } else { self.other_archive(context)? };
        let has_archive = stream.is_some() || context.has_archive() || context.trust()?.is_some();
        let archive = has_archive.then(|| context.archive().map(labelling)).transpose()?;
        let counts_roms = other.is_some() || self.source.join("rom").is_dir() || self.source.ends_with("rom");
        let unit = if counts_roms { Unit::Items } else { Unit::Bytes };
        let mut printer = Printer::new(&context.out, "importing", unit);
        let report = |event| printer.print(event);
        let is_stdin = self.source == Path::new("-");
        let summary = match (&archive, &other) {
            (Some(archive), Some(other)) => archive.import_archive(other, &options, report),
            (Some(archive), None) if let Some(stream) = &stream => archive.import_stream(stream, &options, report),
            (Some(archive), None) if is_stdin => archive.import_chats("stdin", std::io::stdin(), &options, report),
            (Some(archive), None) => archive.import(&self.source, &options, report),
            (None, other) => {
                let source = match other {
                    Some(other) => ImportSource::Archive(other),
                    None if is_stdin => ImportSource::Chats("stdin", Box::new(std::io::stdin())),
                    None => ImportSource::Path(&self.source),
                };
                Archive::import_into_new(|| context.archive_or_create().map(labelling), source, &options, report)
            }
        }?;
        // Commands that follow a successful import count on an archive, even if there was nothing to save.
        if summary.failed == 0 && !context.has_archive() {
            context.archive_or_create()?;
        }

        let mut failures = printer.finish();
        summarise(context, &summary)?;
        // A file that fails its own hash is just bad input. The exit code for damage or distrust is only for archives.
        if other.is_none() && stream.is_none() {
            failures.distrust = None;
        }
        failures.into_result("item", "imported")
    }

    fn options(&self, context: &Context) -> Result<ImportOptions> {
        let mut options = ImportOptions::new();
        if let Some(namespace) = &self.namespace {
            RomId::new(RomKind::History, namespace, "name")?;
            options = options.namespace(namespace);
        }
        options = options.catalog(context.catalog(&self.capabilities)?);
        if let Some(time) = &self.generated_at {
            options = options.generated_at(time.parse().map_err(|error: Error| error.with_context("--generated-at"))?);
        }
        Ok(self.prefix.iter().fold(options, ImportOptions::prefix))
    }

    /// The source, if it is a stream's id.
    fn stream(&self) -> Result<Option<StreamId>> {
        let Some(id) = self.source.to_str().filter(|text| text.starts_with(StreamId::PREFIX)) else { return Ok(None) };
        if self.source_trust.is_some() || !self.prefix.is_empty() {
            return Err(Error::new(ErrorKind::Invalid, format!("{id} is a stream of this archive"))
                .with_help("--source-trust and --prefix are only for importing another archive"));
        }
        id.parse().map(Some)
    }

    /// Opens the source if it is another archive. A missing or untrusted source is refused here, before an archive is
    /// created to import into.
    fn other_archive(&self, context: &Context) -> Result<Option<Reader>> {
        let (source, name) = (&self.source, self.source.display());
        let is_file = source != Path::new("-")
            && source.metadata().map_err(|error| Error::io(format!("cannot read {name}"), error))?.is_file();
        let options = match &self.source_trust {
            Some(value) => {
                let input = Input::inline_or_file("--source-trust", value, limits::NOTE_BYTES)?;
                OpenOptions::new().trust(input.text()?.parse().map_err(|error: Error| error.with_context(&input.name))?)
            }
            None => match context.key_if_any()? {
                Some(key) => OpenOptions::new().trust_root(key.public_key()),
                None => OpenOptions::new(),
            },
        };
        let unpinned = || {
            Error::new(ErrorKind::Untrusted, format!("nothing outside {name} says whose archive it is"))
                .with_help("give the verifier key that you got from its owner with --source-trust")
        };
        match is_file.then(|| options.open_reader(source)) {
            Some(Ok(other)) if other.is_pinned() => Ok(Some(other)),
            Some(Ok(_)) => Err(unpinned()),
            Some(Err(error)) if error.kind() == ErrorKind::Untrusted && self.source_trust.is_none() => {
                Err(unpinned().with_source(error))
            }
            Some(Err(error)) if error.known_cause() != Some(&romdb::ErrorCause::NotAnArchive) => Err(error),
            _ if self.source_trust.is_none() && self.prefix.is_empty() => Ok(None),
            _ => Err(Error::new(ErrorKind::Invalid, format!("{name} is not a romdb archive"))
                .with_help("--source-trust and --prefix are only for importing another archive")),
        }
    }
}

/// Prints the events of an import as they come.
pub(super) struct Printer<'a> {
    out: &'a Output,
    doing: &'static str,
    unit: Unit,
    bar: ProgressBar,
    created: u64,
    failures: Failures,
}

impl<'a> Printer<'a> {
    /// Starts a progress bar, which `doing` labels.
    pub(super) fn new(out: &'a Output, doing: &'static str, unit: Unit) -> Self {
        Self { out, doing, unit, bar: out.progress(doing, unit, None), created: 0, failures: Failures::default() }
    }

    /// Clears the progress bar.
    pub(super) fn finish(self) -> Failures {
        self.failures
    }

    pub(super) fn print(&mut self, event: ImportEvent) -> Result<()> {
        let out = self.out;
        match event {
            ImportEvent::Saved { saved, dropped, original, .. } => self.saved(&saved, dropped, original)?,
            ImportEvent::Stream { stream, next, created, .. } if out.is_json() => {
                out.json(&json!({"stream": stream, "next": next, "created": created}))?
            }
            ImportEvent::Stream { stream, created: true, .. } => self.list(stream.as_str())?,
            ImportEvent::Skipped { item, reason, .. } if out.is_json() => {
                out.json(&json!({"skipped": item, "reason": reason}))?
            }
            ImportEvent::Skipped { item, reason, .. } => {
                out.line(style::warning("skipped ") + format!("{item}: {reason}"))?
            }
            ImportEvent::Failed { item, error, .. } if out.is_json() => {
                self.failures.add(&error);
                let cause = json!({"kind": error.kind().as_str(), "code": error.code()});
                out.json(&json!({"skipped": item, "reason": format!("{error:#}"), "error": cause}))?;
            }
            ImportEvent::Failed { item, error, .. } => {
                self.failures.report(out, &error.with_context(crate::output::safe(&item)))
            }
            ImportEvent::Note(note) => out.note(note),
            ImportEvent::Progress { done, total, .. } => {
                if total.is_some() && self.bar.length().is_none() {
                    self.bar = out.progress(self.doing, self.unit, total);
                }
                self.bar.set_position(done);
            }
            _ => {}
        }
        Ok(())
    }

    fn saved(&mut self, saved: &Saved, dropped: Dropped, original: Option<StreamId>) -> Result<()> {
        if self.out.is_json() {
            let mut line = json!(saved);
            line["dropped"] = json!(dropped);
            if let Some(stream) = original {
                line["original"] = json!(stream);
            }
            return self.out.json(&line);
        }
        if saved.mended() {
            self.out.line(style::good("mended ") + saved.id().as_str())?;
        }
        if saved.created() { self.list(saved.id().as_str()) } else { Ok(()) }
    }

    /// Names something that is new, unless enough have been named.
    fn list(&mut self, id: &str) -> Result<()> {
        self.created += 1;
        match self.created {
            ..=LISTED => self.out.line(style::good("saved ") + id),
            count if count == LISTED + 1 => self.out.line(style::dim("…")),
            _ => Ok(()),
        }
    }
}

/// What follows the number of new ROMs in the last line, such as ", 3 already there, 1 skipped".
pub(super) fn totals(summary: &ImportSummary) -> String {
    let others = [(summary.unchanged, "already there"), (summary.skipped, "skipped"), (summary.failed, "failed")];
    let others = others.iter().filter(|(number, _)| *number > 0);
    others.map(|(number, what)| format!(", {} {what}", indicatif::HumanCount(*number))).collect()
}

fn summarise(context: &Context, summary: &ImportSummary) -> Result<()> {
    let out = &context.out;
    if !out.is_json() {
        let streams = (summary.streams > 0).then(|| format!(" and {}", count(summary.streams, "stream")));
        let (roms, streams) = (count(summary.created, "new ROM"), streams.unwrap_or_default());
        out.line(style::bold(format_args!("imported {roms}{streams}")) + totals(summary))?;
    }
    let Dropped { branches, files, not_shown, .. } = summary.dropped;
    let lost = [
        (branches, if branches == 1 { "other branch" } else { "other branches" }),
        (files, if files == 1 { "image or attached file" } else { "images and attached files" }),
        (not_shown, if not_shown == 1 { "part marked `not shown`" } else { "parts marked `not shown`" }),
    ];
    let lost: Vec<_> =
        lost.iter().filter(|(number, _)| *number > 0).map(|(number, what)| format!("{number} {what}")).collect();
    if !lost.is_empty() {
        out.note(format_args!("only in the originals: {}; `get HISTORY --original` prints one", lost.join(", ")));
    }
    if summary.created > 0 {
        out.next(format_args!("{} ls --long", context.program()));
    }
    Ok(())
}
