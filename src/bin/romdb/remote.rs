//! Commands that mirror an archive through object storage.

use std::process::ExitCode;
use std::time::Duration;

use indicatif::{HumanCount, ProgressBar};
use romdb::{Error, ErrorKind, Remote, Result, TransferPhase};

use crate::context::Context;
use crate::output::{Unit, size, style};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Mirror the archive to S3 or to a folder
    ///
    /// This uploads what the remote lacks, removes from it what was erased, and mends what is damaged.
    #[command(after_help = "\
S3 is reached with AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY, AWS_REGION, AWS_ENDPOINT_URL and the like.

Examples:
  romdb push s3://fleet/plans
  romdb push file:///mnt/mirror/plans --check-all")]
    Push {
        #[command(flatten)]
        target: Target,
        /// Download every object and compare its bytes, not only the names and sizes of a page of them
        #[arg(long)]
        check_all: bool,
    },
    /// Make or update a read-only copy from a remote
    ///
    /// Such a copy is a follower. Everything is checked before the follower takes it.
    #[command(after_help = "\
Examples:
  romdb pull s3://fleet/plans --db plans.romdb --trust @plans.key
  romdb pull s3://fleet/hosts/web-7 --trust @web-7.key --take-over")]
    Pull {
        #[command(flatten)]
        target: Target,
        /// Also make this archive the writer. Only once the old writer is gone for good
        #[arg(long)]
        take_over: bool,
    },
}

#[derive(clap::Args)]
pub struct Target {
    /// s3://BUCKET/PREFIX or file:///FOLDER
    url: String,
    /// How long the remote may stay silent
    #[arg(long, value_name = "SECONDS", default_value_t = 30, value_parser = clap::value_parser!(u32).range(1..))]
    timeout: u32,
}

impl Command {
    pub fn run(self, context: &Context) -> Result<ExitCode> {
        match self {
            Self::Push { target, check_all } => push(context, &target, check_all),
            Self::Pull { target, take_over } => pull(context, &target, take_over),
        }
        .map(|()| ExitCode::SUCCESS)
    }
}

impl Target {
    /// Runs `transfer` on the remote, with a progress bar.
    fn with<T>(&self, context: &Context, transfer: impl FnOnce(&Remote) -> Result<T>) -> Result<T> {
        let remote = Remote::new(&self.url)?.timeout(Duration::from_secs(self.timeout.into()));
        let bar = context.out.progress("comparing", Unit::Items, Some(0));
        transfer(&remote.progress(move |phase, done, total| show(&bar, phase, done, total)))
    }
}

fn show(bar: &ProgressBar, phase: TransferPhase, done: u64, total: u64) {
    bar.set_prefix(match phase {
        TransferPhase::Uploading => "uploading",
        TransferPhase::Downloading => "downloading",
        TransferPhase::Storing => "storing",
        _ => "checking",
    });
    bar.set_length(total);
    bar.set_position(done);
}

fn leaves(count: u64) -> String {
    format!("{} {}", HumanCount(count), if count == 1 { "leaf" } else { "leaves" })
}

fn push(context: &Context, target: &Target, check_all: bool) -> Result<()> {
    let out = &context.out;
    let pushed = target.with(context, |remote| context.reader_quiet()?.push(&remote.clone().check_all(check_all)))?;
    if pushed.behind {
        out.warn("the remote goes on past this archive, so another copy is being written; writing here would fork it");
    }
    if !pushed.remembered {
        let db = context.db().display();
        out.warn(format_args!("cannot update {db}.mirrors, so an erasure may not name this mirror"));
    }
    if out.is_json() {
        return out.json(&pushed);
    }
    out.line(match pushed.leaves {
        0 => style::good("up to date: ") + format!("{} has all {}", target.url, leaves(pushed.checkpoint.size())),
        added => style::good("pushed ") + format!("{} ({}) to {}", leaves(added), size(pushed.bytes), target.url),
    })?;
    out.lines(pushed.mended.iter().map(|name| style::warning("mended ") + name.clone()))?;
    let (what, count) = (if check_all { "bytes" } else { "names and sizes" }, HumanCount(pushed.checked));
    out.line(style::dim(if pushed.checked_all {
        format!("checked the {what} of all {count} objects")
    } else {
        format!("checked the {what} of {count} objects; the next push checks others, and --check-all every one")
    }))
}

fn pull(context: &Context, target: &Target, take_over: bool) -> Result<()> {
    let (out, db) = (&context.out, context.db());
    let pulled = target.with(context, |remote| {
        if context.trust()?.is_none() && context.key_if_any()?.is_none() {
            return Err(Error::new(ErrorKind::Untrusted, "a pull needs the archive's verifier key")
                .with_help("give it with --trust; `romdb key show` prints it where the archive is written"));
        }
        let options = context.options()?;
        if take_over { options.take_over(db, remote) } else { options.pull(db, remote) }
    })?;
    if out.is_json() {
        return out.json(&pulled);
    }
    out.line(match pulled.leaves {
        0 => style::good("up to date: ") + format!("{} has all {}", db.display(), leaves(pulled.checkpoint.size())),
        added => style::good("pulled ") + format!("{} ({}) into {}", leaves(added), size(pulled.bytes), db.display()),
    })?;
    let verb = |id: &str| if id.starts_with(romdb::StreamId::PREFIX) { "erased events of " } else { "erased " };
    out.lines(pulled.erased.iter().map(|id| style::warning(verb(id)) + id.clone()))?;
    if !pulled.follower {
        out.note(format_args!("{} is the writer; no other copy may be written to", db.display()));
    } else if pulled.leaves > 0 {
        out.note(format_args!("{} is a follower, and takes no writes of its own", db.display()));
    }
    Ok(())
}
