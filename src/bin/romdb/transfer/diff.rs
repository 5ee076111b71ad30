//! `romdb diff`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use romdb::{
    DiffEvent, Difference, Error, ErrorCause, ErrorKind, OpenOptions, PathChange, Reader, Result, RomPrefix, limits,
};

use super::Failures;
use crate::context::Context;
use crate::exit;
use crate::input::Input;
use crate::output::{Unit, count, style};

#[derive(clap::Args)]
pub struct Diff {
    /// A PREFIX/ of the archive, a folder, or an archive's file
    #[arg(value_name = "A")]
    first: PathBuf,
    /// What to compare it with. What only B has counts as added
    #[arg(value_name = "B")]
    second: PathBuf,
    /// For two archives: B's verifier key, or @FILE [default: as for A]
    #[arg(long, value_name = "VERIFIER_KEY")]
    other_trust: Option<String>,
}

enum Side<'a> {
    Prefix(RomPrefix),
    Folder(&'a Path),
    Archive(&'a Path),
}

impl<'a> Side<'a> {
    /// Text with `://` is a prefix. Anything else is a path in the file system, even if it begins with `rom/`.
    fn of(argument: &'a Path) -> Result<Self> {
        if let Some(prefix) = argument.to_str().filter(|text| text.contains("://")) {
            return prefix.parse().map(Self::Prefix);
        }
        let found =
            argument.metadata().map_err(|error| Error::io(format!("cannot read {}", argument.display()), error));
        Ok(if found?.is_dir() { Self::Folder(argument) } else { Self::Archive(argument) })
    }
}

impl Diff {
    pub fn run(self, context: &Context) -> Result<ExitCode> {
        let out = &context.out;
        let events = self.start(context)?;
        let bar = out.progress("comparing", Unit::Items, None);
        let (mut differences, mut failures) = (0, Failures::default());
        for event in events {
            match event {
                Ok(DiffEvent::Differs(difference)) => {
                    differences += 1;
                    bar.inc(1);
                    print(context, &difference)?;
                }
                Ok(DiffEvent::Skipped { path, reason, .. }) => out.note(format_args!("skipped {path}: {reason}")),
                Ok(_) => {}
                Err(error) => failures.report(out, &error),
            }
        }
        drop(bar);
        failures.into_result("item", "compared")?;
        if !out.is_json() {
            out.note(if differences == 0 { "no differences".into() } else { count(differences, "difference") });
        }
        Ok(if differences == 0 { ExitCode::SUCCESS } else { exit::FAILED.into() })
    }

    fn start(&self, context: &Context) -> Result<romdb::Diff> {
        match (Side::of(&self.first)?, Side::of(&self.second)?) {
            (Side::Archive(first), Side::Archive(second)) => {
                let first = open(context, first, context.options()?)?;
                let second = open(context, second, self.other_options(context)?).map_err(|error| {
                    if error.kind() == ErrorKind::Untrusted && self.other_trust.is_none() {
                        error.with_help("give the second archive's verifier key with --other-trust")
                    } else {
                        error
                    }
                })?;
                Ok(first.diff_archive(&second))
            }
            _ if self.other_trust.is_some() => {
                Err(Error::new(ErrorKind::Invalid, "--other-trust is only for comparing two archives"))
            }
            (Side::Prefix(first), Side::Prefix(second)) => {
                Ok(reader(context, &[&first, &second])?.diff(&first, &second))
            }
            (Side::Prefix(prefix), Side::Folder(folder)) => reader(context, &[&prefix])?.diff_folder(&prefix, folder),
            (Side::Folder(folder), Side::Prefix(prefix)) => {
                Ok(reader(context, &[&prefix])?.diff_folder(&prefix, folder)?.reversed())
            }
            _ => {
                let message = format!("{} cannot be compared with {}", self.first.display(), self.second.display());
                Err(Error::new(ErrorKind::Invalid, message)
                    .with_help("give two prefixes, a prefix and a folder, or two archives"))
            }
        }
    }

    fn other_options(&self, context: &Context) -> Result<OpenOptions> {
        let Some(value) = &self.other_trust else { return context.options() };
        let input = Input::inline_or_file("--other-trust", value, limits::NOTE_BYTES)?;
        let key = input.text()?.parse().map_err(|error: Error| error.with_context(&input.name))?;
        Ok(OpenOptions::new().trust(key))
    }
}

/// The archive that holds the `prefixes`. A prefix with no ROM is more likely mistyped than meant, so it is refused.
fn reader(context: &Context, prefixes: &[&RomPrefix]) -> Result<Reader> {
    let reader = context.ledger_reader()?;
    match prefixes.iter().find(|prefix| reader.list(prefix.as_str()).next().is_none()) {
        Some(prefix) => Err(Error::new(ErrorKind::NotFound, format!("the archive has no ROM under {prefix}"))
            .with_cause(ErrorCause::RomNotFound)),
        None => Ok(reader),
    }
}

/// Opens an archive as `ls` would: if no key pins it, with a warning.
fn open(context: &Context, path: &Path, options: OpenOptions) -> Result<Reader> {
    let reader = match options.open_reader(path) {
        // No verifier key was given, and the user's own key is not the root.
        Err(error) if error.known_cause() == Some(&ErrorCause::OtherRoot) => OpenOptions::new().open_reader(path)?,
        opened => opened?,
    };
    if !reader.is_pinned() {
        context.out.warn(format_args!(
            "{} is unpinned: it is checked only against the root key that it names itself; give --trust or --other-trust",
            path.display()
        ));
    }
    Ok(reader)
}

fn print(context: &Context, difference: &Difference) -> Result<()> {
    if context.out.is_json() {
        return context.out.json(difference);
    }
    let change = format!("{:8}", difference.change);
    let change = match difference.change {
        PathChange::Added => style::good(change),
        PathChange::Removed => style::bad(change),
        _ => style::warning(change),
    };
    context.out.line(change + difference.path.as_str())
}
