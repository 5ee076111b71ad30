//! Choosing the events that an erasure takes: those that are named or match, and the originals of erased histories.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use super::report::EraseReport;
use crate::archive::{Ledger, Reader, RomInfo, no_such_stream};
use crate::base::error::{Error, ErrorCause, Result};
use crate::base::id::{RomId, RomKind};
use crate::base::ranges::Ranges;
use crate::base::stream_id::StreamId;
use crate::format::leaf::{EventRange, OriginalLeaf};

/// The events to erase, by stream. Some may be erased already.
#[derive(Default)]
pub(super) struct EventChoice(BTreeMap<StreamId, Ranges>);

/// How much of its stream goes with an erased history, apart from what a kept history was made from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Reach {
    /// The events that it was made from.
    OwnEvents,
    /// Also those that no history was made from.
    WholeStream,
}

impl EventChoice {
    pub(super) fn add(&mut self, stream: &StreamId, numbers: impl IntoIterator<Item = Range<u64>>) {
        self.0.entry(stream.clone()).or_default().extend(numbers);
    }

    pub(super) fn absorb(&mut self, other: Self) {
        for (stream, numbers) in other.0 {
            self.add(&stream, numbers.iter());
        }
    }

    /// Adds the events with these `numbers`, or all that the stream has.
    pub(super) fn add_named(
        &mut self,
        reader: &Reader,
        stream: &StreamId,
        numbers: Option<Range<u64>>,
        report: &mut EraseReport,
    ) -> Result<()> {
        let (end, erased) =
            reader.with_ledger(|ledger| Ok((ledger.stream_end(stream)?, ledger.erased_events(stream)?)))?;
        let numbers = numbers.unwrap_or(0..end);
        if end == 0 {
            return Err(no_such_stream(stream));
        }
        if numbers.is_empty() {
            return Err(Error::invalid(format!("the range {numbers:?} has no event"))
                .with_help("a range leaves out its end, so 5..6 is event 5"));
        }
        if numbers.end > end {
            return Err(Error::not_found(format!(
                "the last event of {stream} is number {}, so it lacks some of {numbers:?}",
                end - 1
            ))
            .with_cause(ErrorCause::StreamNotFound));
        }
        if Ranges::from(numbers.clone()).without(erased.iter()).is_empty() {
            report.already_erased.push(stream.to_string());
        }
        self.add(stream, [numbers]);
        Ok(())
    }

    /// Adds the originals of the `erased` histories, and the streams of the same conversations that are `related`.
    /// Gives the histories that stay, and were made from one of those streams or from any other event that is chosen.
    pub(super) fn add_originals(
        &mut self,
        reader: &Reader,
        erased: &BTreeMap<RomId, RomInfo>,
        related: &BTreeSet<StreamId>,
        reach: Reach,
    ) -> Result<BTreeSet<RomId>> {
        reader.with_ledger(|ledger| {
            let (mut originals, mut kept_by) = (Self::default(), BTreeSet::new());
            for history in erased.values().filter(|rom| rom.id().kind() == RomKind::History) {
                for original in ledger.originals_of(history.id())? {
                    let is_whole = reach == Reach::WholeStream && !is_in_parents_stream(&original);
                    let whole = is_whole.then(|| ledger.stream_end(&original.stream)).transpose()?;
                    originals.add(&original.stream, original.events.into_iter().chain(whole.map(|end| 0..end)));
                }
            }
            for stream in related {
                originals.add(stream, std::iter::once(0..ledger.stream_end(stream)?));
            }
            for stream in BTreeSet::from_iter(self.0.keys().chain(originals.0.keys()).cloned()) {
                let (chosen, of_erased) =
                    (self.0.entry(stream.clone()).or_default(), originals.0.remove(&stream).unwrap_or_default());
                let mut of_kept = Ranges::default();
                for original in ledger.originals_in(&stream, u64::MAX)? {
                    if erased.contains_key(&original.id) || ledger.was_erased(&original.id, ledger.now())? {
                        continue;
                    }
                    if original.events.iter().any(|range| chosen.overlaps(range) || of_erased.overlaps(range)) {
                        kept_by.insert(original.id);
                    }
                    of_kept.extend(original.events);
                }
                chosen.extend(of_erased.without(of_kept.iter()).iter());
            }
            Ok(kept_by)
        })
    }

    /// The streams from which events are chosen, or would be but for a history that stays.
    pub(super) fn streams(&self) -> impl Iterator<Item = &StreamId> {
        self.0.keys()
    }

    /// Those of `streams` that hold events and are no part of this choice, in order.
    pub(super) fn untouched(&self, reader: &Reader, streams: impl Iterator<Item = StreamId>) -> Result<Vec<StreamId>> {
        let mut untouched = BTreeSet::new();
        reader.with_ledger(|ledger| {
            for stream in streams.filter(|stream| !self.0.contains_key(stream)) {
                let kept = ledger.unerased_events(&stream)?;
                untouched.extend((!kept.is_empty()).then_some(stream));
            }
            Ok(untouched.into_iter().collect())
        })
    }

    /// The chosen events that are not erased yet, in order. Refuses them if an event that would stay repeats one.
    ///
    /// The choice began when the ledger had `began_at` leaves. It could not know of a later event, so none refuses it.
    pub(super) fn unerased(&self, reader: &Reader, began_at: u64) -> Result<Vec<EventRange>> {
        reader.with_ledger(|ledger| {
            let mut ranges = Vec::new();
            for (stream, chosen) in &self.0 {
                let erased = ledger.erased_events(stream)?;
                for numbers in chosen.clone().without(erased.iter()).iter() {
                    let stays = |seq: u64| !chosen.contains(seq) && !erased.contains(seq);
                    let repeating = ledger.repetitions(stream, numbers.clone())?.into_iter().map(|(_, seq)| seq);
                    if let Some(oldest) = repeating.filter(|seq| stays(*seq)).min()
                        && ledger.numbered_event(stream, oldest)?.index < began_at
                    {
                        return Err(refusal(ledger, stream, numbers, &erased)?);
                    }
                    ranges.push(EventRange::new(stream, numbers));
                }
            }
            Ok(ranges)
        })
    }
}

/// Whether `original` is that of a subagent whose lines were in its parent's file. The rest of that stream is the parent's.
///
/// A subagent's id is its parent's and then its own, and so its name begins with the last segment of the stream's name.
pub(super) fn is_in_parents_stream(OriginalLeaf { id, stream, .. }: &OriginalLeaf) -> bool {
    let parent = stream.name().rsplit_once('/').map(|(_, id)| id);
    parent.and_then(|parent| id.name().strip_prefix(parent)).is_some_and(|rest| rest.starts_with('_'))
}

/// The error for `numbers`, which later events repeat. It gives the shortest range from their start that can be erased.
fn refusal(ledger: &Ledger<'_>, stream: &StreamId, numbers: Range<u64>, erased: &Ranges) -> Result<Error> {
    let Range { start, mut end } = numbers;
    for (repeated, seq) in ledger.repetitions(stream, start..u64::MAX)? {
        if repeated < end && !erased.contains(seq) {
            end = end.max(seq.saturating_add(1));
        }
    }
    let named = EventRange::new(stream, numbers);
    let message =
        format!("nothing was erased, because later events repeat {named}; they go together as {start}..{end}");
    Ok(Error::conflict(message).with_cause(ErrorCause::EventsRepeated { start, end }))
}
