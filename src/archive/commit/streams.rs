//! The rules for appends, originals and labels.

use std::collections::{HashMap, HashSet};

use super::Change;
use super::rules::{Rules, Step};
use crate::archive::Appended;
use crate::archive::ledger::misdirected;
use crate::archive::streams::{ErasedEvents, NewAppend, NewEvent, NewOriginal, Repeated};
use crate::base::error::{Error, ErrorCause, Result};
use crate::base::id::RomId;
use crate::base::label::Label;
use crate::base::stream_id::{AnyId, StreamId};
use crate::format::leaf::{EraseLeaf, Erasure, EventLeaf, EventRange, LabelLeaf, Leaf, OriginalLeaf, Role, SALT_BYTES};
use crate::format::trust::Authority;

/// What earlier changes of the commit have added, which the tables do not show yet.
#[derive(Default)]
pub(super) struct Written {
    /// The number that each stream's next event gets.
    ends: HashMap<StreamId, u64>,
    /// The streams for which a change was refused. The job's later changes to them may count on that one.
    refused: HashSet<StreamId>,
    labels: HashSet<(AnyId, Label)>,
}

impl Rules<'_> {
    /// Judges `change`, and gives `labels` to what it writes.
    pub(super) fn judge_with_labels(&mut self, change: Change, labels: &[Label]) -> Result<Step> {
        // A history holds what its original does, so it must be found by the same labels.
        let mut inherited = Vec::new();
        if let Change::Imported(leaf, _, original) = &change {
            let of_stream = self.ledger.labels_of(&(&original.append.stream).into(), u64::MAX)?;
            inherited.extend(of_stream.into_iter().map(|label| (AnyId::from(&leaf.id), label)));
        }
        let ids = match &change {
            _ if labels.is_empty() && inherited.is_empty() => return self.judge(change),
            Change::Rom(leaf, _) => vec![AnyId::from(&leaf.id)],
            Change::Imported(leaf, _, original) => vec![(&leaf.id).into(), (&original.append.stream).into()],
            Change::Segment(leaf, _) if leaf.seq == 0 => vec![(&leaf.run).into()],
            Change::Append(append) if !append.events.is_empty() || self.stream_end(&append.stream)? > 0 => {
                vec![(&append.stream).into()]
            }
            _ => Vec::new(),
        };
        // The look-ups come first, since a change that has been judged counts as written.
        let mut missing = Vec::new();
        let given = ids.iter().flat_map(|id| labels.iter().map(move |label| (id, label)));
        for (id, label) in given.chain(inherited.iter().map(|(id, label)| (id, label))) {
            self.require(Role::Write)?;
            if !self.ledger.has_label(id, label)? {
                missing.push((id, label));
            }
        }
        let step = self.judge(change)?;
        Ok(step.then(missing.into_iter().filter_map(|(id, label)| self.new_label(id, label)).collect()))
    }

    /// Labels something that is in the archive already.
    pub(super) fn later_label(&mut self, id: &AnyId, label: &Label) -> Result<Step> {
        self.require(Role::Write)?;
        self.ledger.require_existing(id)?;
        let step = if self.ledger.has_label(id, label)? { None } else { self.new_label(id, label) };
        Ok(step.unwrap_or(Step::Nothing(None)))
    }

    /// `None` if the commit has given that label before.
    fn new_label(&mut self, id: &AnyId, label: &Label) -> Option<Step> {
        let leaf = LabelLeaf { id: id.clone(), label: label.clone(), by: self.subject.clone() };
        self.written.labels.insert((id.clone(), label.clone())).then_some(Step::Bare(Leaf::Label(leaf), None))
    }

    pub(super) fn append(&mut self, append: NewAppend) -> Result<Step> {
        self.extend(append.stream.clone(), |rules| {
            let (receipt, events) = rules.number_events(append)?;
            Ok((receipt.next, Step::Receipt(receipt).then(events)))
        })
    }

    /// Adds `original` to the step that `judge_history` gives for the history `id`.
    pub(super) fn with_original(
        &mut self,
        id: RomId,
        NewOriginal { append, events }: NewOriginal,
        judge_history: impl FnOnce(&mut Self) -> Result<Step>,
    ) -> Result<Step> {
        self.extend(append.stream.clone(), |rules| {
            let (Appended { stream, next, .. }, mut steps) = rules.number_events(append)?;
            let erased = rules.ledger.erased_events(&stream)?;
            if events.iter().any(|range| erased.overlaps(range)) {
                return Err(Error::erased(format!("{id} would be made from events of {stream} that were erased")));
            }
            steps.extend(rules.link(OriginalLeaf { id, stream, events }, next)?);
            Ok((next, judge_history(rules)?.then(steps)))
        })
    }

    /// Links a history and events that are in the archive already.
    pub(super) fn later_original(&self, leaf: OriginalLeaf) -> Result<Step> {
        self.require(Role::Write)?;
        self.ledger.require_existing(&(&leaf.id).into())?;
        let end = self.stream_end(&leaf.stream)?;
        Ok(self.link(leaf, end)?.unwrap_or(Step::Nothing(None)))
    }

    /// The step for `leaf`, unless the archive has that leaf. `end` is where its stream will end.
    fn link(&self, leaf: OriginalLeaf, end: u64) -> Result<Option<Step>> {
        let OriginalLeaf { id, stream, events } = &leaf;
        if events.iter().any(|range| range.is_empty() || range.end > end) {
            return Err(Error::invalid(format!("the original of {id} names events that {stream} lacks")));
        }
        let is_new = !self.ledger.originals_of(id)?.contains(&leaf);
        Ok(is_new.then_some(Step::Bare(Leaf::Original(leaf), None)))
    }

    /// Records events that another archive has erased: their numbers and sizes, with no content.
    pub(super) fn erased_events(&mut self, ErasedEvents { stream, mut events, erasure }: ErasedEvents) -> Result<Step> {
        self.extend(stream.clone(), |rules| {
            let (end, erased) = (rules.stream_end(&stream)?, rules.ledger.erased_events(&stream)?);
            if let Some(held) = events.iter().find(|event| event.seq < end && !erased.contains(event.seq)) {
                let held = EventRange::of_one(&stream, held.seq);
                return Err(Error::conflict(format!("{held} is erased at its source, but is held here"))
                    .with_help("an import never erases; erase the same events here, and import again"));
            }
            events.retain(|event| event.seq >= end);
            let (count, by) = (events.len() as u64, &rules.subject);
            if !events.iter().map(|event| event.seq).eq(end..end + count) {
                return Err(conflict(format!("{stream} has not reached its erased events"), end));
            }
            let range = EventRange::new(&stream, end..end + count);
            let receipt = Appended { stream, first: end, count, added: count, next: range.end, created: count > 0 };
            if count == 0 {
                return Ok((end, Step::Receipt(receipt)));
            }
            rules
                .require(Authority::Root)
                .map_err(|it| it.with_context(format_args!("cannot record {range} as erased")))?;
            let erasure = EraseLeaf { target: Erasure::Events(range), acknowledges: None, by: by.clone(), ..erasure };
            let events =
                events.into_iter().map(|event| Leaf::Event(EventLeaf { repeats: None, by: by.clone(), ..event }));
            let steps = events.chain([Leaf::Erase(erasure)]).map(|leaf| Step::Bare(leaf, None)).collect();
            Ok((receipt.next, Step::Receipt(receipt).then(steps)))
        })
    }

    /// Judges a change to the events of `stream`. `judge` gives the stream's new end, and the step.
    fn extend(&mut self, stream: StreamId, judge: impl FnOnce(&mut Self) -> Result<(u64, Step)>) -> Result<Step> {
        if self.written.refused.contains(&stream) {
            return Err(conflict(format!("an earlier change to {stream} was refused"), self.stream_end(&stream)?));
        }
        let judged = judge(self);
        match &judged {
            Ok((end, _)) => _ = self.written.ends.insert(stream, *end),
            Err(_) => _ = self.written.refused.insert(stream),
        }
        judged.map(|(_, step)| step)
    }

    fn stream_end(&self, stream: &StreamId) -> Result<u64> {
        self.written.ends.get(stream).map_or_else(|| self.ledger.stream_end(stream), |end| Ok(*end))
    }

    /// The receipt of `append`, and a step for each event that the stream lacks. It changes nothing.
    fn number_events(&self, append: NewAppend) -> Result<(Appended, Vec<Step>)> {
        let NewAppend { stream, at, events, erased_seen, .. } = append;
        self.require(Role::Write)?;
        let (end, count) = (self.stream_end(&stream)?, events.len() as u64);
        let (first, conflict) = (at.unwrap_or(end), |what| conflict(what, end));
        if let Some(erased) = erased_seen
            && (first != end || erased != self.ledger.erased_events(&stream)?)
        {
            return Err(conflict(format!("{stream} has changed since it was read")));
        }
        if first > end {
            return Err(conflict(format!("{stream} has not reached number {first}")));
        }
        let after = first.checked_add(count).ok_or_else(|| Error::limit(format!("{stream} has no more numbers")))?;
        let mut steps = Vec::with_capacity(events.len());
        for (seq, event) in (first..after).zip(events) {
            if seq >= end {
                steps.push(self.new_event(&stream, seq, event)?);
            } else if let Some(what) = self.difference(&stream, seq, &event)? {
                return Err(conflict(format!("event {seq} of {stream} {what}")));
            }
        }
        let added = steps.len() as u64;
        Ok((Appended { stream, first, count, added, next: end.max(after), created: added > 0 }, steps))
    }

    fn new_event(&self, stream: &StreamId, seq: u64, event: NewEvent) -> Result<Step> {
        let NewEvent { content, digest, packing, repeats, line } = event;
        let mut repeats = repeats.and_then(|repeated| match repeated {
            Repeated::Stored(earlier) => Some(earlier).filter(|earlier| *earlier < seq),
            Repeated::Back(events) => seq.checked_sub(events),
        });
        // It was chosen before the lock was taken, and may have been erased since.
        if let Some(earlier) = repeats
            && self.is_erased(&Erasure::Events(EventRange::of_one(stream, earlier)))?
        {
            repeats = None;
        }
        let (stream, size, by) = (stream.clone(), (content.len() - SALT_BYTES) as u64, self.subject.clone());
        Ok(Step::Store(Leaf::Event(EventLeaf { stream, seq, digest, size, repeats, line, by }), content, packing))
    }

    /// How the event that the stream has at `seq` differs from `given`, if it does.
    fn difference(&self, stream: &StreamId, seq: u64, given: &NewEvent) -> Result<Option<&'static str>> {
        let view = self.ledger.view;
        let Some(index) = view.event_index(stream, seq)? else { return Ok(Some("was given just before")) };
        let Some(leaf) = self.ledger.trusted_among([Ok(index)].into_iter(), u64::MAX).next().transpose()? else {
            return Ok(Some("was signed by a key that is not trusted"));
        };
        let size = match &leaf {
            Leaf::Event(event) if event.stream == *stream && event.seq == seq => event.size,
            _ => return Err(misdirected(EventRange::of_one(stream, seq))),
        };
        let (place, given) = (view.ledger_row(index)?.place, given.bytes());
        if place.extent().is_none() {
            return Ok(Some("was erased"));
        }
        let is_same = size == given.len() as u64 && self.ledger.content(&leaf, place)?.starts_with(given);
        Ok((!is_same).then_some("has other bytes"))
    }
}

/// The refusal of a change that does not fit a stream which ends at `end`.
fn conflict(what: String, end: u64) -> Error {
    Error::conflict(format!("{what}; its next event is number {end}")).with_cause(ErrorCause::NextEvent(end))
}
