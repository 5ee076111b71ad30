//! Working out what an erasure would remove and report, before anything is changed.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use super::report::{EraseChoice, EraseReport};
use super::versions::Versions;
use super::{EraseOptions, EraseTarget};
use crate::archive::{Reader, RomInfo};
use crate::base::digest::Digest;
use crate::base::error::{Error, ErrorCause, Result};
use crate::base::id::{RomId, RomKind, RomRef, RunId};
use crate::format::leaf::Erasure;

/// The leaves that an erasure writes, and its report.
#[derive(Default)]
pub(super) struct Survey {
    /// The target of each `erase` leaf to write, with that leaf's `conversation`. Targets erased earlier are left out.
    pub(super) erasures: BTreeMap<Erasure, Option<String>>,
    pub(super) report: EraseReport,
    /// The index of the oldest leaf that loses its content, if any does.
    pub(super) oldest_leaf: Option<u64>,
}

/// The ROMs that an erasure would take.
#[derive(Default)]
struct Selection {
    roms: BTreeMap<RomId, RomInfo>,
    /// For each selected digest that is not erased yet, every name that still has those bytes, oldest first.
    names: HashMap<Digest, Vec<RomId>>,
    /// The digests of which every name is selected.
    whole: HashSet<Digest>,
    /// The ROMs that the caller named, and their selected versions and subagents. The rest only share bytes with these.
    intended: HashSet<RomId>,
}

impl Survey {
    pub(super) fn of(reader: &Reader, targets: &[EraseTarget], options: &EraseOptions) -> Result<Self> {
        let (mut survey, mut selection) = (Self::default(), Selection::default());
        for target in targets {
            match target {
                EraseTarget::Run(run) => survey.add_run(reader, run)?,
                EraseTarget::Rom(rom) => selection.add(reader, rom, options)?,
            }
        }
        let histories: Vec<_> = selection.roms.values().filter(|rom| rom.id().kind() == RomKind::History).collect();
        if options.all_versions && histories.is_empty() {
            return Err(Error::invalid("only a history has other versions, and none is named"));
        }
        let mut versions = Versions::of(reader, &histories)?;
        let may_be_different_chats = versions.may_be_different_chats();
        let mut other_versions = Vec::new();
        for (id, digest) in versions.all() {
            if options.all_versions && !may_be_different_chats {
                selection.add(reader, &id.into(), options)?;
            } else if !options.this_name && !selection.names.contains_key(&digest) {
                other_versions.push(id.clone());
            }
        }
        survey.report.subagents = versions.find_subagents(|id| selection.roms.contains_key(id));
        for id in &survey.report.subagents {
            selection.add(reader, &id.into(), options)?;
        }
        other_versions.retain(|id| !selection.roms.contains_key(id));
        // No option lets an erasure past an unfinished run. So that refusal comes before the caller is asked to choose.
        survey.report.used_by = survey.runs_using(reader, &selection)?;
        survey.report.shared = selection.roms.keys().filter(|id| !selection.intended.contains(id)).cloned().collect();
        let other_names = if options.all_names { Vec::new() } else { survey.report.shared.clone() };
        EraseChoice { other_names, other_versions, may_be_different_chats }.require_none(options)?;

        let mut consequences = versions.consequences(|id| selection.roms.contains_key(id), options)?;
        let mut kept_by = BTreeSet::from_iter(consequences.kept_by);
        for (id, rom) in &selection.roms {
            let names = selection.names.get(&rom.digest()).into_iter().flatten();
            let other_names = Vec::from_iter(names.filter(|name| !selection.roms.contains_key(name)).cloned());
            // Empty content has nothing to remove, and erasing it would keep every empty file out for good.
            let is_kept = !other_names.is_empty() || rom.size() == 0;
            kept_by.extend(other_names);
            if rom.is_erased() {
                survey.report.already_erased.push(id.to_string());
            } else if is_kept {
                survey.erasures.insert(Erasure::Name(id.clone()), consequences.traces.remove(&rom.digest()));
                survey.report.roms.push(id.clone());
            } else if let Some(names) = selection.names.remove(&rom.digest()) {
                let erasure = Erasure::Content(rom.digest());
                survey.note_loss(reader, &erasure)?;
                survey.erasures.insert(erasure, consequences.traces.remove(&rom.digest()));
                survey.report.roms.extend(names);
            }
        }
        let without_bars = survey.erasures.len();
        for (bar, history) in consequences.bars {
            let erasure = Erasure::Series(bar);
            if !is_recorded(reader, &erasure)? {
                survey.erasures.insert(erasure, Some(history.to_string()));
            }
        }
        if survey.erasures.len() > without_bars {
            survey.report.conversations = consequences.conversations.into_iter().collect();
        }
        survey.report.kept_by = kept_by.into_iter().collect();
        survey.report.possible_subagents = consequences.possible_subagents;
        survey.report.not_examined = versions.damaged;
        survey.report.broken_plans = plans_broken_by(reader, &survey.report.roms, &mut survey.report.not_examined)?;
        survey.report.dry_run = options.dry_run;
        Ok(survey)
    }

    fn add_run(&mut self, reader: &Reader, run: &RunId) -> Result<()> {
        require_ended(reader, run)?;
        let erasure = Erasure::Run(run.clone());
        if is_recorded(reader, &erasure)? {
            self.report.already_erased.push(run.to_string());
        } else if self.erasures.insert(erasure.clone(), None).is_none() {
            self.report.runs.push(run.clone());
            self.note_loss(reader, &erasure)?;
        }
        Ok(())
    }

    /// Notes that the leaves which `erasure` covers lose their content.
    fn note_loss(&mut self, reader: &Reader, erasure: &Erasure) -> Result<()> {
        if let Some(first) = reader.owners_of(erasure)?.into_iter().min() {
            self.oldest_leaf = Some(self.oldest_leaf.map_or(first, |oldest| oldest.min(first)));
        }
        Ok(())
    }

    /// The runs that used a selected ROM and keep their records. Refuses the erasure if any run that used one has not
    /// ended.
    fn runs_using(&self, reader: &Reader, selection: &Selection) -> Result<Vec<RunId>> {
        let (mut seen, mut users) = (HashSet::new(), BTreeSet::new());
        let (intended, shared): (Vec<_>, Vec<_>) =
            selection.roms.values().partition(|rom| selection.intended.contains(rom.id()));
        for rom in intended.into_iter().chain(shared).filter(|rom| !rom.is_erased() && seen.insert(rom.digest())) {
            for run in reader.runs_using(rom.digest())? {
                if users.insert(run.clone()) {
                    require_ended(reader, &run)
                        .map_err(|error| error.with_context(format_args!("{} is still needed", rom.id())))?;
                }
            }
        }
        let mut kept = Vec::new();
        for run in users {
            let erasure = Erasure::Run(run.clone());
            if !self.erasures.contains_key(&erasure) && !is_recorded(reader, &erasure)? {
                kept.push(run);
            }
        }
        Ok(kept)
    }
}

impl Selection {
    /// Selects a ROM, and the other names that have its bytes unless `options` says to leave them.
    ///
    /// A ROM that is given by digest counts as intended only if no other name has that digest.
    fn add(&mut self, reader: &Reader, rom: &RomRef, options: &EraseOptions) -> Result<()> {
        // This look-up also finds a ROM that a revoked key signed, since what a stolen key wrote must be erasable too.
        let info = reader.info_as_signed(rom)?;
        let has_bytes = !info.is_erased() || !is_recorded(reader, &Erasure::Content(info.digest()))?;
        // Repeating the erasure of one name does not ask about the others again.
        let leaves_others =
            matches!(rom, RomRef::Id(_)) && !options.all_names && (options.this_name || info.is_erased());
        if has_bytes
            && !(self.names.contains_key(&info.digest()) && (leaves_others || self.whole.contains(&info.digest())))
        {
            let all_names = reader.names_of(info.digest())?;
            if !all_names.contains(info.id()) {
                let message = format!("the archive is damaged: its index does not lead to the bytes of {}", info.id());
                return Err(Error::corrupt(message).with_cause(ErrorCause::ArchiveDamaged));
            }
            let mut holders = all_names.iter().map(|name| reader.info_as_signed(name)).collect::<Result<Vec<_>>>()?;
            holders.retain(|holder| !holder.is_erased());
            self.names.insert(info.digest(), holders.iter().map(|holder| holder.id().clone()).collect());
            if !leaves_others {
                self.whole.insert(info.digest());
                self.roms.extend(holders.into_iter().map(|holder| (holder.id().clone(), holder)));
            }
        }
        if matches!(rom, RomRef::Id(_)) || self.names.get(&info.digest()).is_none_or(|names| names.len() == 1) {
            self.intended.insert(info.id().clone());
        }
        self.roms.insert(info.id().clone(), info);
        Ok(())
    }
}

/// Whether the ledger already has an `erase` leaf for `erasure`.
fn is_recorded(reader: &Reader, erasure: &Erasure) -> Result<bool> {
    Ok(reader.erasure(erasure)?.is_some())
}

/// The plans that are kept and that call one of the `erased` plans, directly or through others. Plans that
/// cannot be read are added to `damaged`.
fn plans_broken_by(reader: &Reader, erased: &[RomId], damaged: &mut Vec<String>) -> Result<Vec<RomId>> {
    let mut lost: Vec<RomId> = erased.iter().filter(|id| id.kind() == RomKind::Plan).cloned().collect();
    if lost.is_empty() {
        return Ok(Vec::new());
    }
    let erased: HashSet<_> = erased.iter().collect();
    let mut callers: HashMap<RomId, Vec<RomId>> = HashMap::new();
    for info in reader.list("dsl://") {
        let name = info.as_ref().map_or_else(ToString::to_string, |info| info.id().to_string());
        let noted = info.and_then(|info| {
            if info.is_trusted() && !info.is_erased() && !erased.contains(info.id()) {
                for callee in reader.load_plan(info.id())?.callees() {
                    callers.entry(callee.clone()).or_default().push(info.id().clone());
                }
            }
            Ok(())
        });
        match noted {
            Err(error) if error.has_cause(&ErrorCause::ArchiveDamaged) => damaged.push(name),
            other => other?,
        }
    }
    let mut broken = BTreeSet::new();
    while let Some(plan) = lost.pop() {
        lost.extend(callers.remove(&plan).into_iter().flatten().filter(|caller| broken.insert(caller.clone())));
    }
    Ok(broken.into_iter().collect())
}

/// Refuses a run that can still go on.
///
/// A run that depends on a revoked key's records or approval counts as ended. It can neither go on nor be cancelled.
fn require_ended(reader: &Reader, run: &RunId) -> Result<()> {
    let has_ended = reader.last_segment(run).and_then(|last| match last {
        Some(last) if last.leaf.stage.is_finished() => Ok(true),
        Some(_) => reader.run(run).map(|run| run.status().is_finished()),
        None => Err(Error::not_found(format!("the archive has no run {run}")).with_cause(ErrorCause::RunNotFound)),
    });
    match has_ended {
        Ok(false) => {
            Err(Error::conflict(format!("run {run} has not ended")).with_cause(ErrorCause::RunNotEnded(run.clone())))
        }
        Err(error) if !error.has_cause(&ErrorCause::KeyRevoked) => Err(error),
        _ => Ok(()),
    }
}
