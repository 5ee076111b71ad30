//! Removing content from the file for good, while its names, digests and proofs stay.

mod links;
mod report;
mod subagents;
mod survey;
mod versions;

use std::fmt;
use std::str::FromStr;

pub use links::HardLinks;
pub use report::{EraseChoice, EraseReport};
use survey::Survey;

use crate::archive::{Archive, Change, Reader};
use crate::base::error::{Error, Result};
use crate::base::files;
use crate::base::id::{RomRef, RunId};
use crate::base::limits;
use crate::format::leaf::EraseLeaf;
use crate::format::trust::Authority;

/// Something to erase. It parses from a ROM's id, path or `sha256:HEX`, or from a run's id.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum EraseTarget {
    /// A ROM's bytes. A digest stands for the ROM's name only if no other name has those bytes.
    Rom(RomRef),
    /// A finished run's records.
    Run(RunId),
}

impl<T: Into<RomRef>> From<T> for EraseTarget {
    fn from(rom: T) -> Self {
        Self::Rom(rom.into())
    }
}

impl From<RunId> for EraseTarget {
    fn from(run: RunId) -> Self {
        Self::Run(run)
    }
}

impl From<&RunId> for EraseTarget {
    fn from(run: &RunId) -> Self {
        Self::Run(run.clone())
    }
}

impl fmt::Display for EraseTarget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Rom(rom) => rom.fmt(f),
            Self::Run(run) => run.fmt(f),
        }
    }
}

impl FromStr for EraseTarget {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        if text.contains([':', '/']) { text.parse().map(Self::Rom) } else { text.parse().map(Self::Run) }
    }
}

/// Why and how to erase.
#[derive(Clone, Debug)]
#[must_use]
pub struct EraseOptions {
    reason: String,
    dry_run: bool,
    all_names: bool,
    all_versions: bool,
    this_name: bool,
}

impl EraseOptions {
    /// Erases for `reason`, which goes into the ledger and can never be erased itself.
    pub fn new(reason: impl Into<String>) -> Self {
        Self { reason: reason.into(), dry_run: false, all_names: false, all_versions: false, this_name: false }
    }

    /// Only reports what would be erased.
    pub fn dry_run(mut self, dry_run: bool) -> Self {
        self.dry_run = dry_run;
        self
    }

    /// Also takes the other names that have the same bytes.
    pub fn all_names(mut self, all_names: bool) -> Self {
        self.all_names = all_names;
        self
    }

    /// Also takes the other versions of each conversation named, and keeps later ones out under any name.
    pub fn all_versions(mut self, all_versions: bool) -> Self {
        self.all_versions = all_versions;
        self
    }

    /// Leaves the other versions of each conversation named. Other names with the same bytes are still a refusal.
    pub fn this_name(mut self, this_name: bool) -> Self {
        self.this_name = this_name;
        self
    }

    fn check(&self) -> Result<()> {
        limits::check("the reason", self.reason.len(), limits::NOTE_BYTES)?;
        if self.reason.trim().is_empty() {
            return Err(Error::invalid("an erasure needs a reason"));
        }
        if self.this_name && (self.all_names || self.all_versions) {
            return Err(Error::invalid("an erasure of this name only cannot also take all names or all versions"));
        }
        Ok(())
    }
}

impl Archive {
    /// Removes content from the file for good, free pages included, and records why.
    ///
    /// A conversation's subagents go with it. Names, digests, times and proofs stay; reads answer *erased*; verification
    /// passes. The file is rewritten, which needs room for a second copy, and a kill at any point leaves the old file or
    /// the new one. Backups keep the content.
    ///
    /// ```
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let archive = romdb::Archive::create(folder.path().join("agent.romdb"), romdb::Key::generate()?)?;
    /// use romdb::{EraseOptions, ErrorKind};
    ///
    /// let saved = archive.save_material(&"material://support/letter".parse()?, "My address is…")?;
    /// archive.erase([saved.id()], &EraseOptions::new("erasure request 2026-114"))?;
    /// assert_eq!(archive.load(saved.id()).unwrap_err().kind(), ErrorKind::Erased);
    /// assert_eq!(archive.info(saved.id())?.digest(), saved.digest());
    /// # Ok::<(), romdb::Error>(())
    /// ```
    ///
    /// # Errors
    /// *Conflict*, with an [`EraseChoice`], if other names have the bytes or the conversation has other versions, and
    /// neither `targets` nor `options` say whether they are meant. *Conflict* also for an unfinished run or a ROM that
    /// one needs; *untrusted* without the root key; *busy* while any other handle has the file open; *corrupt* if the
    /// archive has a fault.
    pub fn erase(
        &self,
        targets: impl IntoIterator<Item = impl Into<EraseTarget>>,
        options: &EraseOptions,
    ) -> Result<EraseReport> {
        let targets: Vec<_> = targets.into_iter().map(Into::into).collect();
        options.check()?;
        self.require_role(Authority::Root)?;
        let surveyed = self.checkpoint()?;
        let survey = Survey::of(self, &targets, options)?;
        if options.dry_run || survey.erasures.is_empty() {
            return with_copies(survey.report, survey.oldest_leaf, self);
        }
        self.replace_file(|old, draft| {
            // Something may have been written since the survey began; now nothing can be.
            let Survey { erasures, report, oldest_leaf } =
                if old.checkpoint()? == surveyed { survey } else { Survey::of(old, &targets, options)? };
            let new = self.on(old.copy_verified(draft, &erasures.keys().cloned().collect())?);
            let (reason, by) = (&options.reason, self.subject().map(str::to_owned));
            let leaves = erasures.into_iter().map(|(target, conversation)| {
                Change::Erase(EraseLeaf { target, reason: reason.clone(), conversation, by: by.clone() })
            });
            new.commit_changes(leaves.collect(), true)?;
            let _ = new.verify()?.require_undamaged()?;
            with_copies(report, oldest_leaf, old)
        })
    }
}

/// Adds the places that keep the content, from `oldest_leaf` on, when the file that `reader` has open is replaced.
fn with_copies(mut report: EraseReport, oldest_leaf: Option<u64>, reader: &Reader) -> Result<EraseReport> {
    let Some(oldest_leaf) = oldest_leaf else { return Ok(report) };
    report.hard_links = HardLinks::of(reader.path())?;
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
