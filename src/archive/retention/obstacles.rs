//! Judging an erasure by the holds and the least age that were in force when it was made.

use std::ops::Range;

use super::Holds;
use crate::archive::ledger::{Ledger, misdirected};
use crate::base::error::Result;
use crate::base::id::{RomId, RunId};
use crate::base::stream_id::{AnyId, StreamId};
use crate::base::time::Timestamp;
use crate::format::leaf::{Committed, Erasure, EventRange, HoldTarget, Leaf};

/// When an erasure is made.
#[derive(Clone, Copy)]
pub(crate) struct Moment {
    /// The index of the first leaf of its commit. What that same commit adds has never had any content to lose.
    pub(crate) index: u64,
    pub(crate) time: Timestamp,
}

impl Ledger<'_> {
    /// The moment of an erasure that is committed next.
    pub(crate) fn now(&self) -> Moment {
        Moment { index: self.head.size(), time: Timestamp::now() }
    }

    /// Why `erasure` may not be made at `moment`, if there is a reason.
    pub(crate) fn obstacle(&self, holds: &Holds, erasure: &Erasure, moment: Moment) -> Result<Option<String>> {
        if holds.is_empty() {
            return Ok(None);
        }
        let mut leaves = Vec::new();
        match erasure {
            Erasure::Events(events) => return self.obstacle_to_events(holds, events, moment),
            Erasure::Content(digest) => leaves = self.view.objects(digest)?.collect::<Result<_>>()?,
            Erasure::Name(id) => leaves.extend(self.holder_before(id, moment)?),
            Erasure::Run(run) => leaves.extend(self.last_segment_before(run, moment)?),
            Erasure::Series(_) => {}
        }
        for index in leaves.into_iter().filter(|index| *index < moment.index) {
            let signed = self.signed(index)?;
            let id = match signed.leaf {
                Leaf::Rom(rom) if self.was_erased(&rom.id, moment)? => continue,
                Leaf::Rom(rom) => AnyId::Rom(rom.id),
                Leaf::Run(segment) => AnyId::Run(segment.run),
                _ => return Err(misdirected("some content")),
            };
            let obstacle =
                self.hold_on(holds, &id, moment)?.or_else(|| too_young(holds, &id, signed.commit.time, moment));
            if obstacle.is_some() {
                return Ok(obstacle);
            }
        }
        Ok(None)
    }

    /// The leaf that had the name `id` at `moment`. An endorsement may have taken the name over since.
    fn holder_before(&self, id: &RomId, moment: Moment) -> Result<Option<u64>> {
        let mut holder = self.view.rom_index(id)?;
        while let Some(index) = holder.filter(|index| *index >= moment.index) {
            let Leaf::Rom(rom) = self.row(index)?.0.leaf()? else { return Err(misdirected(id)) };
            holder = rom.endorses.filter(|endorsed| *endorsed < index);
        }
        Ok(holder)
    }

    /// The leaf of the newest segment that `run` had at `moment`.
    fn last_segment_before(&self, run: &RunId, moment: Moment) -> Result<Option<u64>> {
        let mut segments = (0..).map_while(|seq| self.view.segment_index(run, seq).transpose());
        segments.try_fold(None, |last, index| Ok(Some(index?).filter(|index| *index < moment.index).or(last)))
    }

    fn obstacle_to_events(&self, holds: &Holds, events: &EventRange, moment: Moment) -> Result<Option<String>> {
        let stream = &events.stream;
        if self.view.event_index(stream, events.start)?.is_none_or(|index| index >= moment.index) {
            return Ok(None);
        }
        let mut obstacle = self.hold_on(holds, &stream.into(), moment)?;
        for original in self.originals_in(stream, moment.index)? {
            let overlaps = original.events.iter().any(|range| range.start < events.end && events.start < range.end);
            if obstacle.is_none() && overlaps && !self.was_erased(&original.id, moment)? {
                let hold = self.hold_on(holds, &original.id.into(), moment)?;
                obstacle = hold.map(|hold| format!("{stream} has the original of a history that must be kept: {hold}"));
            }
        }
        if obstacle.is_none() && holds.least_age(moment.index).is_some() {
            self.each_event_write(stream, events.numbers(), |(seq, index), commit, _| {
                if obstacle.is_none() && index < moment.index {
                    obstacle = too_young(holds, &format_args!("event {seq} of {stream}"), commit.time, moment);
                }
            })?;
        }
        Ok(obstacle)
    }

    /// Describes a hold on `id` or on one of its labels, if there is one.
    fn hold_on(&self, holds: &Holds, id: &AnyId, moment: Moment) -> Result<Option<String>> {
        let labels = self.labels_of(id, moment.index)?.into_iter().map(HoldTarget::Label);
        let hold = [id.into()].into_iter().chain(labels).find_map(|target| holds.on(&target, moment.index));
        Ok(hold.map(|hold| match &hold.target {
            HoldTarget::Label(label) => format!("{id} is held by its label {label} ({})", hold.reason),
            _ => format!("{id} is held ({})", hold.reason),
        }))
    }

    /// Whether the ROM had lost its name or its bytes before `moment`.
    pub(crate) fn was_erased(&self, id: &RomId, moment: Moment) -> Result<bool> {
        let content = self.view.rom_row(id)?.map(|row| row.leaf()).transpose()?.and_then(|leaf| leaf.erased_by());
        for erasure in content.into_iter().chain([Erasure::Name(id.clone())]) {
            if self.view.erasure_index(&erasure)?.is_some_and(|index| index < moment.index) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Tells `visit` of each event within `numbers`: its number and its leaf's index, its commit, and its subject.
    ///
    /// The leaves are checked to be under the newest checkpoint. Each commit's own signature is not, which would take
    /// far longer than the rest.
    pub(crate) fn each_event_write(
        &self,
        stream: &StreamId,
        numbers: Range<u64>,
        mut visit: impl FnMut((u64, u64), &Committed, &str),
    ) -> Result<()> {
        let mut current: Option<(u64, Committed)> = None;
        for found in self.view.event_indexes(stream, numbers)? {
            let (seq, index) = found?;
            let subject = match self.row(index)?.0.leaf()? {
                Leaf::Event(event) if event.stream == *stream && event.seq == seq => event.by,
                _ => return Err(misdirected(EventRange::of_one(stream, seq))),
            };
            let (_, commit) = match current.take().filter(|(end, _)| index < *end) {
                Some(known) => current.insert(known),
                None => current.insert(self.stored_commit(index).map(|(end, leaf, _)| (end, self.committed(&leaf)))?),
            };
            visit((seq, index), commit, subject.as_deref().unwrap_or(&commit.name));
        }
        Ok(())
    }
}

/// Says so if `what`, which was `written` then, is younger than the least age.
fn too_young(holds: &Holds, what: &dyn std::fmt::Display, written: Timestamp, moment: Moment) -> Option<String> {
    let (age, hold) = holds.least_age(moment.index).filter(|(age, _)| written > age.before(moment.time))?;
    Some(format!("{what} is younger than the least age of {age} ({})", hold.reason))
}
