//! Removing content from the file for good, while its names, digests and proofs stay.

use std::collections::{BTreeSet, HashSet};
use std::fmt;
use std::str::FromStr;

use serde::Serialize;

use crate::archive::{Archive, Change, Ledger, Reader};
use crate::digest::Digest;
use crate::error::{Error, Result};
use crate::id::{RomId, RomRef, RunId};
use crate::leaf::{EraseLeaf, Erasure, Leaf, series_of};
use crate::limits;
use crate::trust::Need;

/// Something to erase. It parses from a ROM's id, path or `sha256:HEX`, or from a run's id.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum EraseTarget {
    /// A ROM's bytes, under every name that has them.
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
    all_versions: bool,
}

impl EraseOptions {
    /// Erases for `reason`, which goes into the ledger and can never be erased itself.
    pub fn new(reason: impl Into<String>) -> Self {
        Self { reason: reason.into(), dry_run: false, all_versions: false }
    }

    /// Only reports what would be erased.
    pub fn dry_run(mut self, dry_run: bool) -> Self {
        self.dry_run = dry_run;
        self
    }

    /// Takes every import of each conversation named, and keeps later ones out.
    pub fn all_versions(mut self, all_versions: bool) -> Self {
        self.all_versions = all_versions;
        self
    }
}

/// What an erasure removed, or in a dry run would remove.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct EraseReport {
    /// Whether nothing was changed because this was a dry run.
    pub dry_run: bool,
    /// Every ROM that loses its bytes.
    pub roms: Vec<RomId>,
    /// Those of `roms` that were not asked for, but have the same bytes as one that was.
    pub shared: Vec<RomId>,
    /// The runs that lose their records.
    pub runs: Vec<RunId>,
    /// The runs that used an erased ROM and keep their records, which may hold copies of its content.
    pub used_by: Vec<RunId>,
    /// The conversations of which no version can be saved any more.
    pub conversations: Vec<String>,
    /// The ids of the targets that were erased before.
    pub already_erased: Vec<String>,
}

impl Archive {
    /// Removes content from the file for good, free pages included, and records why.
    ///
    /// Names, digests, times and proofs stay; reads answer *erased*; verification passes. The file is rewritten, which
    /// needs room for a second copy, and a kill at any point leaves the old file or the new one. Backups keep the content.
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
    /// *Untrusted* without the root key; *conflict* for an unfinished run or a ROM that one needs; *busy* while any
    /// other handle has the file open; *corrupt* if the archive has a fault.
    pub fn erase(
        &self,
        targets: impl IntoIterator<Item = impl Into<EraseTarget>>,
        options: &EraseOptions,
    ) -> Result<EraseReport> {
        let targets: Vec<_> = targets.into_iter().map(Into::into).collect();
        limits::check("the reason", options.reason.len(), limits::NOTE_BYTES)?;
        if options.reason.trim().is_empty() {
            return Err(Error::invalid("an erasure needs a reason"));
        }
        self.require_role(Need::Root)?;
        let survey = Survey::of(self, &targets, options)?;
        if options.dry_run || survey.erasures.is_empty() {
            return Ok(survey.report);
        }
        self.replace_file(|old, draft| {
            // A run may have started since the first survey; now nothing can.
            let Survey { erasures, report } = Survey::of(old, &targets, options)?;
            let new = self.on(old.copy_verified(draft, &erasures.iter().cloned().collect::<HashSet<_>>())?);
            let (reason, by) = (&options.reason, self.subject().map(str::to_owned));
            let leaves =
                erasures.into_iter().map(|target| EraseLeaf { target, reason: reason.clone(), by: by.clone() });
            new.commit_changes(leaves.map(Change::Erase).collect(), true)?;
            new.verify()?.into_result().map(|_| report)
        })
    }
}

/// What an erasure comes to.
#[derive(Default)]
struct Survey {
    erasures: BTreeSet<Erasure>,
    report: EraseReport,
}

impl Survey {
    fn of(reader: &Reader, targets: &[EraseTarget], options: &EraseOptions) -> Result<Self> {
        let (mut survey, mut named) = (Self::default(), BTreeSet::new());
        for target in targets {
            match target {
                EraseTarget::Run(run) => survey.add_run(reader, run)?,
                EraseTarget::Rom(rom) => {
                    let (id, digest) = reader.with_ledger(|ledger| identify(ledger, rom))?;
                    if options.all_versions {
                        named.extend(survey.add_series(reader, &id)?);
                    }
                    named.insert((id, digest));
                }
            }
        }
        let (asked, mut users): (HashSet<_>, _) = (named.iter().map(|(id, _)| id).collect(), BTreeSet::new());
        for (id, digest) in &named {
            if survey.add(reader, Erasure::Content(*digest), id.as_str())? {
                survey.report.roms.extend(reader.names_of(*digest)?);
                for run in reader.runs_using(*digest)? {
                    require_ended(reader, &run)
                        .map_err(|error| error.with_context(format_args!("{id} is still needed")))?;
                    users.insert(run);
                }
            }
        }
        for run in users {
            let erasure = Erasure::Run(run.clone());
            if !survey.erasures.contains(&erasure) && reader.with_ledger(|ledger| ledger.erasure(&erasure))?.is_none() {
                survey.report.used_by.push(run);
            }
        }
        survey.report.shared = survey.report.roms.iter().filter(|id| !asked.contains(id)).cloned().collect();
        survey.report.dry_run = options.dry_run;
        Ok(survey)
    }

    /// Adds `erasure`, unless the archive or this survey has it already.
    fn add(&mut self, reader: &Reader, erasure: Erasure, id: &str) -> Result<bool> {
        if reader.with_ledger(|ledger| ledger.erasure(&erasure))?.is_some() {
            self.report.already_erased.push(id.to_owned());
            return Ok(false);
        }
        Ok(self.erasures.insert(erasure))
    }

    fn add_run(&mut self, reader: &Reader, run: &RunId) -> Result<()> {
        require_ended(reader, run)?;
        if self.add(reader, Erasure::Run(run.clone()), run.as_str())? {
            self.report.runs.push(run.clone());
        }
        Ok(())
    }

    /// Bars the conversation that `id` is a version of, and gives every version.
    fn add_series(&mut self, reader: &Reader, id: &RomId) -> Result<Vec<(RomId, Digest)>> {
        let series = series_of(id).ok_or_else(|| {
            Error::invalid(format!("{id} is not an imported conversation, so it has no other versions"))
                .with_help("the name of an imported conversation ends in `-` and 12 hex digits")
        })?;
        if self.add(reader, Erasure::Series(series.to_owned()), series)? {
            self.report.conversations.push(series.to_owned());
        }
        let versions =
            reader.list(series).filter(|rom| rom.as_ref().map_or(true, |rom| series_of(rom.id()) == Some(series)));
        versions.map(|rom| rom.map(|rom| (rom.id().clone(), rom.digest()))).collect()
    }
}

/// A ROM's name and digest, whoever signed it: what a stolen key wrote must be erasable too.
fn identify(ledger: &Ledger<'_, '_>, rom: &RomRef) -> Result<(RomId, Digest)> {
    ledger.rom_as_signed(rom).and_then(|signed| match signed.leaf {
        Leaf::Rom(leaf) => Ok((leaf.id, leaf.digest)),
        _ => Err(Error::corrupt(format!("{rom} leads to a leaf of another kind"))),
    })
}

/// Refuses a run that can still go on. One that rests on a stolen key's records or approval cannot, nor be cancelled.
fn require_ended(reader: &Reader, run: &RunId) -> Result<()> {
    let has_ended = reader.last_segment(run).and_then(|last| match last {
        Some(last) if last.leaf.stage.is_finished() => Ok(true),
        Some(_) => reader.run(run).map(|run| run.status().is_finished()),
        None => Err(Error::not_found(format!("the archive has no run {run}"))),
    });
    match has_ended {
        Ok(false) => Err(Error::conflict(format!("run {run} has not ended"))
            .with_help(format!("let it finish, or end it with `romdb cancel {run}`"))),
        Err(error) if error.code() != crate::trust::KEY_REVOKED => Err(error),
        _ => Ok(()),
    }
}
