//! Erasing: removing content from the file for good, while its names, digests and proofs stay.
//!
//! An erasure first makes a *survey*, which works out what to erase and changes nothing. It then commits the `erase`
//! leaves, and the archive overwrites their content where it lies.
//!
//! # Terms
//!
//! - The *named* ROMs are the caller's targets. The *selected* ROMs are all those that the erasure would take: the
//!   named ones, the other names of their bytes, their subagents and, on request, their other versions.
//! - Two histories are *versions* of one conversation if their source gives them the same id, or if one *continues* the
//!   other, which means that it begins with all of the other's messages.
//! - A *subagent* is a conversation that another conversation, its *parent*, started.
//! - A *bar* is a text in an `erase` leaf that keeps a conversation from being saved again.
//! - A *trace* is the `conversation` in the `erase` leaf of a history. It lets a later erasure find the other versions.
//! - The *remains* of an erased history are what the ledger still shows of it: its name and the lengths of its turns.
//!
//! # Invariants
//!
//! - An erasure does not guess. If it is unclear whether other names or versions are meant, nothing is erased.
//! - Nothing is erased that a run which can still go on has used.
//! - Nothing is erased that a hold or the least age keeps.
//! - An erasure by label or age takes no name that does not match.
//! - The survey that is carried out describes the archive as it is while the erasure holds the write lock.

mod events;
mod links;
mod matching;
mod relatives;
mod report;
mod subagents;
mod survey;
mod target;
mod versions;

pub use links::HardLinks;
pub use report::{EraseChoice, EraseReport, Leftover};
use survey::Survey;
pub use target::EraseTarget;

use crate::archive::{Archive, Reader, check_reason};
use crate::base::error::{Error, Result};
use crate::base::files;
use crate::format::leaf::{EraseLeaf, Role};

/// Why and how to erase.
#[derive(Clone, Debug)]
#[must_use]
pub struct EraseOptions {
    reason: String,
    dry_run: bool,
    all_names: bool,
    all_versions: bool,
    this_name: bool,
    skip_held: bool,
}

impl EraseOptions {
    /// Erases for `reason`, which goes into the ledger and can never be erased itself.
    pub fn new(reason: impl Into<String>) -> Self {
        Self {
            reason: reason.into(),
            dry_run: false,
            all_names: false,
            all_versions: false,
            this_name: false,
            skip_held: false,
        }
    }

    /// Only reports what would be erased.
    pub fn dry_run(mut self, dry_run: bool) -> Self {
        self.dry_run = dry_run;
        self
    }

    /// Also erases the other names that have the same bytes.
    pub fn all_names(mut self, all_names: bool) -> Self {
        self.all_names = all_names;
        self
    }

    /// Also erases the other versions of each named conversation, and refuses later versions under any name.
    pub fn all_versions(mut self, all_versions: bool) -> Self {
        self.all_versions = all_versions;
        self
    }

    /// Erases only the names that are given, and keeps the other versions of each named conversation.
    ///
    /// Bytes that another name has too stay in the file, and [`EraseReport::kept_by`] lists those names. They go with
    /// the last name that has them.
    pub fn this_name(mut self, this_name: bool) -> Self {
        self.this_name = this_name;
        self
    }

    /// In an erasure of [whatever matches](EraseTarget::Matching), leaves what a hold or the least age keeps, and erases
    /// the rest. [`EraseReport::left`] lists what was left. Without this, one hold stops the whole erasure.
    pub fn skip_held(mut self, skip_held: bool) -> Self {
        self.skip_held = skip_held;
        self
    }

    fn check(&self, targets: &[EraseTarget]) -> Result<()> {
        let matching = targets.iter().filter(|target| matches!(target, EraseTarget::Matching { .. })).count();
        if matching > 0 && (matching < targets.len() || self.all_names || self.all_versions) {
            return Err(Error::invalid("an erasure by label, age or prefix takes only what matches")
                .with_help("erase other ids, all names or all versions separately"));
        }
        if self.skip_held && matching < targets.len() {
            return Err(Error::invalid("only an erasure by label, age or prefix can skip what is held"));
        }
        if self.this_name && (self.all_names || self.all_versions) {
            return Err(Error::invalid("an erasure of this name only cannot also take all names or all versions"));
        }
        Ok(())
    }
}

pub(super) fn erase(archive: &Archive, targets: &[EraseTarget], options: &EraseOptions) -> Result<EraseReport> {
    check_reason("an erasure", &options.reason)?;
    options.check(targets)?;
    archive.require_role(Role::Erase)?;
    if options.dry_run {
        return dry_run(archive, targets, options);
    }
    let surveyed = archive.checkpoint()?;
    let survey = Survey::of(archive, targets, options)?;
    let hard_links = links_left_behind(archive, &survey)?;
    // An erasure that was cut short reads as done, so repeating it must finish it.
    archive.finish_earlier_erasure()?;
    if survey.erasures.is_empty() {
        return with_copies(EraseReport { hard_links, ..survey.report }, survey.oldest_leaf, archive);
    }
    let (report, oldest_leaf) = archive.commit_erasures(|| {
        // If anything was written since the survey began, the survey is made again.
        let Survey { erasures, report, oldest_leaf } =
            if archive.checkpoint()? == surveyed { survey } else { Survey::of(archive, targets, options)? };
        let (reason, by) = (&options.reason, archive.subject().map(str::to_owned));
        let leaves = erasures.into_iter().map(|(target, conversation)| EraseLeaf {
            target,
            reason: reason.clone(),
            conversation,
            acknowledges: None,
            by: by.clone(),
        });
        Ok((leaves.collect(), (report, oldest_leaf)))
    })?;
    let report = with_copies(EraseReport { hard_links, ..report }, oldest_leaf, archive)?;
    let (roms, runs, conversations) = (report.roms.len(), report.runs.len(), report.conversations.len());
    let (streams, mirrors) = (report.streams.len(), report.mirrors.len());
    tracing::info!(path = ?archive.path(), roms, runs, streams, conversations, mirrors, "an erasure is done");
    Ok(report)
}

pub(super) fn dry_run(reader: &Reader, targets: &[EraseTarget], options: &EraseOptions) -> Result<EraseReport> {
    options.check(targets)?;
    let survey = Survey::of(reader, targets, options)?;
    let hard_links = links_left_behind(reader, &survey)?;
    with_copies(EraseReport { dry_run: true, hard_links, ..survey.report }, survey.oldest_leaf, reader)
}

/// An erasure in place reaches every name of the file, but an upgrade leaves the old file to its other names.
fn links_left_behind(reader: &Reader, survey: &Survey) -> Result<Option<HardLinks>> {
    let is_upgrading = survey.oldest_leaf.is_some() && reader.format()? == 1;
    if is_upgrading { HardLinks::of(reader.path()) } else { Ok(None) }
}

/// Adds to the report the copies that still hold the erased content: mirrors and downloads.
///
/// `oldest_leaf` is the index of the first leaf that loses its content. A mirror that ends before it holds none of the
/// erased content.
fn with_copies(mut report: EraseReport, oldest_leaf: Option<u64>, reader: &Reader) -> Result<EraseReport> {
    let Some(oldest_leaf) = oldest_leaf else { return Ok(report) };
    match reader.mirrors() {
        Ok(mirrors) => {
            let holding = mirrors.iter().filter(|mirror| oldest_leaf < mirror.leaves);
            report.mirrors = holding.map(ToString::to_string).collect();
        }
        Err(error) => report.mirrors_unknown = Some(format!("{error:#}")),
    }
    let downloads = files::with_suffix(reader.path(), ".pull");
    report.downloads = downloads.exists().then(|| downloads.display().to_string());
    Ok(report)
}
