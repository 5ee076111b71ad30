//! Finding what an erasure by label, age or prefix takes. With a label, nothing is read that lacks it.

use std::collections::{BTreeMap, BTreeSet};

use super::EraseOptions;
use super::events::EventChoice;
use super::report::{EraseReport, Leftover};
use super::survey::require_ended;
use crate::archive::{Filter, Holds, Ledger, Reader, RomInfo};
use crate::base::error::{Error, ErrorCause, Result};
use crate::base::id::{RomId, RunId};
use crate::base::prefix::RomPrefix;
use crate::base::ranges::Ranges;
use crate::base::stream_id::{AnyId, StreamId};
use crate::format::history::series_of;
use crate::format::leaf::{Erasure, EventRange, Leaf};

/// What matches, and is to be erased.
#[derive(Default)]
pub(super) struct Matched {
    pub(super) roms: Vec<RomId>,
    pub(super) runs: Vec<RunId>,
    pub(super) events: EventChoice,
}

/// Finds what `filter` keeps within `scope`. What is left, or was erased before, goes into `report`.
pub(super) fn find(
    reader: &Reader,
    scope: &str,
    filter: &Filter,
    options: &EraseOptions,
    report: &mut EraseReport,
) -> Result<Matched> {
    if scope.is_empty() && *filter == Filter::new() {
        return Err(Error::invalid("an erasure of whatever matches needs a label, an age or a prefix"));
    }
    let holds = options.skip_held.then(|| reader.with_ledger(Holds::load)).transpose()?;
    let mut finder = Finder { reader, filter, holds, report, matched: Matched::default() };
    for id in candidates(reader, scope, filter)? {
        match &id {
            AnyId::Rom(rom) => finder.rom(rom)?,
            AnyId::Run(run) => finder.run(run)?,
            AnyId::Stream(stream) => reader.with_ledger(|ledger| finder.stream(ledger, stream))?,
        }
    }
    Ok(finder.matched)
}

/// The ids within `scope` that have the filter's labels. It is an error if a label or a scope names nothing, since that
/// may be a slip in typing it.
fn candidates(reader: &Reader, scope: &str, filter: &Filter) -> Result<Vec<AnyId>> {
    let only = (!scope.is_empty() && !scope.ends_with('/')).then(|| scope.parse::<AnyId>()).transpose()?;
    let prefix = match &only {
        Some(id) => reader.with_ledger(|ledger| ledger.require_existing(id)).map(|()| id.to_string())?,
        None if scope.is_empty() || scope.starts_with(StreamId::PREFIX) => scope.to_owned(),
        None => scope.parse::<RomPrefix>()?.to_string(),
    };
    let ids = match (filter.labelled_ids(reader, &prefix)?, only) {
        (Some(labelled), only) => {
            labelled.into_iter().filter(|id| only.as_ref().is_none_or(|only| id == only)).collect()
        }
        (None, Some(only)) => vec![only],
        (None, None) => {
            let runs = if prefix.is_empty() { reader.run_ids(&[], None, usize::MAX)? } else { Vec::new() };
            let roms = reader.list(&prefix).map(|rom| Ok(rom?.id().into()));
            let streams = reader.streams(&prefix).map(|info| Ok(info?.stream.into()));
            roms.chain(streams).chain(runs.into_iter().map(|run| Ok(run.into()))).collect::<Result<Vec<_>>>()?
        }
    };
    let labels = Vec::from_iter(filter.labels.iter().map(|label| label.as_str())).join(" and ");
    match (ids.is_empty(), scope, labels.as_str()) {
        (false, ..) | (true, "", "") => Ok(ids),
        (true, _, "") => Err(Error::not_found(format!("the archive has nothing under {scope}"))),
        (true, ..) => {
            let within = if scope.is_empty() { "the archive" } else { scope };
            Err(Error::not_found(format!("nothing in {within} is labelled {labels}"))
                .with_cause(ErrorCause::LabelNotFound))
        }
    }
}

struct Finder<'f> {
    reader: &'f Reader,
    filter: &'f Filter,
    /// The holds, if what they keep is to be left.
    holds: Option<Holds>,
    report: &'f mut EraseReport,
    matched: Matched,
}

impl Finder<'_> {
    fn rom(&mut self, id: &RomId) -> Result<()> {
        let info = self.reader.info_as_signed(id)?;
        if !self.filter.keeps_save(&info) {
            return Ok(());
        }
        if info.is_erased() {
            self.note_erased(id.as_str());
            return Ok(());
        }
        let mut reason = self.reader.with_ledger(|ledger| {
            let originals = ledger.originals_of(id)?.into_iter().flat_map(|original| {
                original.events.into_iter().map(move |range| Erasure::Events(EventRange::new(&original.stream, range)))
            });
            self.hold_against(ledger, [Erasure::Name(id.clone())].into_iter().chain(originals))
        })?;
        for run in self.reader.runs_using(info.digest())? {
            reason = reason.or(self.unfinished(&run)?.map(|reason| format!("it is still needed: {reason}")));
        }
        if self.is_taken(id.into(), reason) {
            self.matched.roms.push(id.clone());
        }
        Ok(())
    }

    fn run(&mut self, run: &RunId) -> Result<()> {
        let [first, last] = self.reader.with_ledger(|ledger| ledger.ends_of_run(run))?;
        let subject = if let Leaf::Run(leaf) = &first.leaf { leaf.by.as_deref() } else { None };
        let key_name = &first.commit.name;
        if !self.filter.keeps_write(first.commit.time, key_name, subject.unwrap_or(key_name))
            || !self.filter.keeps_time(last.commit.time)
        {
            return Ok(());
        }
        if self.reader.is_run_erased(run)? {
            self.note_erased(run.as_str());
            return Ok(());
        }
        let held = self.reader.with_ledger(|ledger| self.hold_against(ledger, [Erasure::Run(run.clone())]))?;
        if self.is_taken(run.into(), held.or(self.unfinished(run)?)) {
            self.matched.runs.push(run.clone());
        }
        Ok(())
    }

    fn stream(&mut self, ledger: &Ledger<'_>, stream: &StreamId) -> Result<()> {
        let unerased = ledger.unerased_events(stream)?;
        if unerased.is_empty() {
            self.note_erased(stream.as_str());
            return Ok(());
        }
        let matching = events_kept_by(ledger, stream, &unerased, self.filter)?;
        let (mut chosen, mut reason, now) = (matching.clone(), None, ledger.now());
        if let Some((age, hold)) = self.holds.as_ref().and_then(|holds| holds.least_age(now.index)) {
            chosen = events_kept_by(ledger, stream, &matching, &Filter::new().until(age.before(now.time)))?;
            reason = (chosen != matching)
                .then(|| format!("some events are younger than the least age of {age} ({})", hold.reason));
        }
        // An event is repeated only by later ones, so the newest is settled first.
        let from_first = chosen.iter().next().map_or(0..0, |first| first.start..u64::MAX);
        for (repeated, seq) in ledger.repetitions(stream, from_first)?.into_iter().rev() {
            if chosen.contains(repeated) && unerased.contains(seq) && !chosen.contains(seq) {
                chosen.remove(repeated..repeated + 1);
                reason.get_or_insert_with(|| "some events are repeated by later ones that stay".to_owned());
            }
        }
        let erasures = chosen.iter().map(|numbers| Erasure::Events(EventRange::new(stream, numbers)));
        let held = self.hold_against(ledger, erasures)?;
        if held.is_none() && !chosen.is_empty() {
            self.matched.events.add(stream, chosen.iter());
        }
        self.is_taken(stream.into(), held.or(reason));
        Ok(())
    }

    /// True unless there is a `reason` to leave `id`, which is then reported.
    fn is_taken(&mut self, id: AnyId, reason: Option<String>) -> bool {
        reason.map(|reason| self.report.left.push(Leftover { id, reason })).is_none()
    }

    /// An erasure by age runs again and again, so it does not list all that it has ever taken.
    fn note_erased(&mut self, id: &str) {
        if self.filter.until.is_none() {
            self.report.already_erased.push(id.to_owned());
        }
    }

    /// What keeps any of `erasures` from being made, if what is held is to be left. Otherwise the survey refuses it.
    fn hold_against(&self, ledger: &Ledger<'_>, erasures: impl IntoIterator<Item = Erasure>) -> Result<Option<String>> {
        let Some(holds) = &self.holds else { return Ok(None) };
        erasures.into_iter().find_map(|erasure| ledger.obstacle(holds, &erasure, ledger.now()).transpose()).transpose()
    }

    /// In an erasure by age, says so if the run has not ended. In any other, the survey refuses such a run.
    fn unfinished(&self, run: &RunId) -> Result<Option<String>> {
        match self.filter.until.map(|_| require_ended(self.reader, run)) {
            Some(Err(error)) if matches!(error.known_cause(), Some(ErrorCause::RunNotEnded(_))) => {
                Ok(Some(error.to_string()))
            }
            ended => ended.transpose().map(|_| None),
        }
    }
}

/// Those of the events `among` whose time and writer `filter` keeps.
fn events_kept_by(ledger: &Ledger<'_>, stream: &StreamId, among: &Ranges, filter: &Filter) -> Result<Ranges> {
    if !filter.is_about_writes() {
        return Ok(among.clone());
    }
    let mut kept = Ranges::default();
    for numbers in among.iter() {
        ledger.each_event_write(stream, numbers, |(seq, _), commit, subject| {
            if filter.keeps_write(commit.time, &commit.name, subject) {
                kept.insert(seq..seq + 1);
            }
        })?;
    }
    Ok(kept)
}

/// `histories`, and the others that were imported under the same name or made from the same stream.
pub(super) fn relatives(reader: &Reader, histories: &[&RomInfo]) -> Result<BTreeMap<RomId, RomInfo>> {
    let mut found = BTreeMap::from_iter(histories.iter().map(|&info| (info.id().clone(), info.clone())));
    let (mut series, mut streams) = (BTreeSet::new(), BTreeSet::new());
    for info in histories {
        series.extend(series_of(info.id()));
        streams.extend(
            reader.with_ledger(|ledger| ledger.originals_of(info.id()))?.into_iter().map(|original| original.stream),
        );
    }
    let mut add = |info: RomInfo| _ = found.insert(info.id().clone(), info);
    for series in series {
        reader.list(&format!("{series}-")).try_for_each(|info| info.map(&mut add))?;
    }
    for stream in streams {
        let originals = reader.with_ledger(|ledger| ledger.originals_in(&stream, u64::MAX))?;
        originals.into_iter().try_for_each(|original| reader.info_as_signed(original.id).map(&mut add))?;
    }
    Ok(found)
}
