//! `demo`: a tour of romdb in a scratch folder. It touches none of the user's keys, archives or settings.

mod narrator;
mod plans;
mod shop;
mod store;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use narrator::Narrator;
use romdb::{Archive, Error, Key, Result};

use crate::context::Context;
use crate::output::{Output, quote};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Take a short tour of romdb, in a scratch folder
    ///
    /// The tour saves files and events, verifies them and catches a forgery. It then runs, approves and replays a plan.
    #[command(after_help = "Examples:\n  romdb demo\n  romdb demo --keep tour")]
    Demo {
        /// Work in this new folder and keep it, with more in it to look at in the console
        #[arg(long, value_name = "FOLDER")]
        keep: Option<PathBuf>,
    },
}

impl Command {
    pub fn run(self, context: &Context) -> Result<ExitCode> {
        let Self::Demo { keep } = self;
        let out = &context.out;
        if let Some(folder) = keep {
            fs::create_dir(&folder).map_err(failed("create", &folder))?;
            shop::add(&tell(out, &folder)?, &folder)?;
            let romdb = format!("cd {} && romdb --key key.pem", quote(folder.display()));
            out.next(format_args!("{romdb} log demo"));
            let needs = if cfg!(feature = "server") { "" } else { "; this takes a build with the feature `server`" };
            out.next(format_args!("{romdb} serve    # a refund waits for you in the console{needs}"));
        } else {
            tell(out, tempfile::tempdir().map_err(failed("create a folder in", &std::env::temp_dir()))?.path())?;
            out.next("romdb demo --keep tour    # the same, with the files left to look at");
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// Tells the story, and gives its archive.
fn tell(out: &Output, folder: &Path) -> Result<Archive> {
    let key = Key::generate()?;
    key.save(folder.join("key.pem"))?;
    let archive = Archive::create(folder.join("archive.romdb"), key)?;
    let mut narrator = Narrator::new(out);
    let damaged = store::show(&mut narrator, &archive, folder)?;
    let plans::Outcome { run, outcome_hash } = plans::show(&mut narrator, &archive, folder)?;
    if out.is_json() {
        out.json(&serde_json::json!({ "run": run, "damaged": damaged, "outcome_hash": outcome_hash }))?;
    }
    Ok(archive)
}

fn failed(doing: &str, path: &Path) -> impl FnOnce(std::io::Error) -> Error + use<> {
    let message = format!("cannot {doing} {}", path.display());
    move |error| Error::io(message, error)
}
