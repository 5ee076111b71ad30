//! Working out what an erasure would remove and report, before anything is changed.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use super::events::{EventChoice, Reach};
use super::matching::{self, Matched};
use super::relatives::Relatives;
use super::report::{EraseChoice, EraseReport};
use super::versions::Versions;
use super::{EraseOptions, EraseTarget};
use crate::archive::{Holds, Reader, RomInfo};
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
        let (mut survey, mut selection, mut events) = (Self::default(), Selection::default(), EventChoice::default());
        let began_at = reader.with_ledger(|ledger| Ok(ledger.now().index))?;
        let is_matching = matches!(targets.first(), Some(EraseTarget::Matching { .. }));
        let options = &options.clone().this_name(options.this_name || is_matching);
        for target in targets {
            match target {
                EraseTarget::Run(run) => survey.add_run(reader, run)?,
                EraseTarget::Rom(rom) => selection.add(reader, rom, options)?,
                EraseTarget::Stream(stream) => events.add_named(reader, stream, None, &mut survey.report)?,
                EraseTarget::Events(range) => {
                    events.add_named(reader, &range.stream, Some(range.numbers()), &mut survey.report)?
                }
                EraseTarget::Matching { scope, filter } => {
                    let Matched { roms, runs, events: matched } =
                        matching::find(reader, scope, filter, options, &mut survey.report)?;
                    roms.into_iter().try_for_each(|rom| selection.add(reader, &rom.into(), options))?;
                    runs.iter().try_for_each(|run| survey.add_run(reader, run))?;
                    events.absorb(matched);
                }
            }
        }
        survey.add_roms(reader, &mut selection, options, is_matching)?;
        let reach = if is_matching { Reach::OwnEvents } else { Reach::WholeStream };
        let twins = Relatives::of_streams(reader, events.streams())?;
        let mut relatives = Relatives::of_histories(reader, &selection.roms, !is_matching)?;
        let related = if options.all_versions { std::mem::take(&mut relatives.certain) } else { BTreeSet::new() };
        let mut kept_by = events.add_originals(reader, &selection.roms, &related, reach)?;
        survey.report.kept_streams = events.untouched(reader, relatives.into_all().chain(twins.into_all()))?;
        survey.add_events(reader, &events, began_at)?;
        for run in &survey.report.runs {
            let dumps = reader.dumps_of(run, None, usize::MAX)?.into_iter().filter(|dump| !dump.is_erased());
            kept_by.extend(dumps.map(|dump| dump.id().clone()).filter(|id| !selection.roms.contains_key(id)));
        }
        kept_by.extend(std::mem::take(&mut survey.report.kept_by));
        survey.report.kept_by = kept_by.into_iter().collect();
        survey.require_unheld(reader).map(|()| survey)
    }

    fn add_events(&mut self, reader: &Reader, events: &EventChoice, began_at: u64) -> Result<()> {
        for range in events.unerased(reader, began_at)? {
            let first = reader.with_ledger(|ledger| ledger.numbered_event(&range.stream, range.start))?.index;
            self.oldest_leaf = Some(self.oldest_leaf.map_or(first, |oldest| oldest.min(first)));
            self.erasures.insert(Erasure::Events(range.clone()), None);
            self.report.streams.push(range.stream.clone());
            self.report.events.push(range);
        }
        self.report.streams.dedup();
        Ok(())
    }

    /// Refuses the whole erasure if a hold or the least age keeps any of it.
    fn require_unheld(&self, reader: &Reader) -> Result<()> {
        reader.with_ledger(|ledger| {
            let (holds, now) = (Holds::load(ledger)?, ledger.now());
            match self.erasures.keys().find_map(|erasure| ledger.obstacle(&holds, erasure, now).transpose()) {
                Some(obstacle) => {
                    Err(Error::conflict(format!("nothing was erased, because {}", obstacle?))
                        .with_cause(ErrorCause::Held))
                }
                None => Ok(()),
            }
        })
    }

    /// Selects the versions and subagents that go with the selected ROMs, and adds the erasures of all of them.
    ///
    /// With `is_matching` nothing more is selected, and only the histories that an index leads to are read.
    fn add_roms(
        &mut self,
        reader: &Reader,
        selection: &mut Selection,
        options: &EraseOptions,
        is_matching: bool,
    ) -> Result<()> {
        let histories: Vec<_> = selection.roms.values().filter(|rom| rom.id().kind() == RomKind::History).collect();
        if options.all_versions && histories.is_empty() {
            return Err(Error::invalid("only a history has other versions, and none is named"));
        }
        let mut versions = if is_matching {
            Versions::of(reader, &histories, matching::relatives(reader, &histories)?.into_values().map(Ok))?
        } else {
            Versions::of(reader, &histories, reader.list("history://"))?
        };
        let may_be_different_chats = versions.may_be_different_chats();
        let mut other_versions = Vec::new();
        for (id, digest) in versions.all() {
            if options.all_versions && !may_be_different_chats {
                selection.add(reader, &id.into(), options)?;
            } else if !options.this_name && !selection.names.contains_key(&digest) {
                other_versions.push(id.clone());
            }
        }
        if !is_matching {
            self.report.subagents = versions.find_subagents(|id| selection.roms.contains_key(id));
        }
        for id in &self.report.subagents {
            selection.add(reader, &id.into(), options)?;
        }
        other_versions.retain(|id| !selection.roms.contains_key(id));
        // No option lets an erasure past an unfinished run. So that refusal comes before the caller is asked to choose.
        self.report.used_by = self.runs_using(reader, selection)?;
        self.report.shared = selection.roms.keys().filter(|id| !selection.intended.contains(id)).cloned().collect();
        let other_names = if options.all_names { Vec::new() } else { self.report.shared.clone() };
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
                self.report.already_erased.push(id.to_string());
            } else if is_kept {
                self.erasures.insert(Erasure::Name(id.clone()), consequences.traces.remove(&rom.digest()));
                self.report.roms.push(id.clone());
            } else if let Some(names) = selection.names.remove(&rom.digest()) {
                let erasure = Erasure::Content(rom.digest());
                self.note_loss(reader, &erasure)?;
                self.erasures.insert(erasure, consequences.traces.remove(&rom.digest()));
                self.report.roms.extend(names);
            }
        }
        let without_bars = self.erasures.len();
        for (bar, history) in consequences.bars {
            let erasure = Erasure::Series(bar);
            if !is_recorded(reader, &erasure)? {
                self.erasures.insert(erasure, Some(history.to_string()));
            }
        }
        if self.erasures.len() > without_bars {
            self.report.conversations = consequences.conversations.into_iter().collect();
        }
        self.report.kept_by = kept_by.into_iter().collect();
        self.report.possible_subagents = consequences.possible_subagents;
        self.report.not_examined = versions.damaged;
        self.report.broken_plans = plans_broken_by(reader, &self.report.roms, &mut self.report.not_examined)?;
        Ok(())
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
pub(super) fn require_ended(reader: &Reader, run: &RunId) -> Result<()> {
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
