//! The rules for appends, originals and labels.

use std::collections::{HashMap, HashSet};

use super::Change;
use super::rules::{Rules, Step};
use crate::archive::Appended;
use crate::archive::ledger::misdirected;
use crate::archive::streams::{NewAppend, NewEvent, NewOriginal, Repeated};
use crate::base::error::{Error, ErrorCause, Result};
use crate::base::id::RomId;
use crate::base::label::Label;
use crate::base::stream_id::{AnyId, StreamId};
use crate::format::leaf::{Erasure, EventLeaf, EventRange, LabelLeaf, Leaf, OriginalLeaf, Role, SALT_BYTES};

/// What a job's earlier changes have added, which the tables do not show yet.
#[derive(Default)]
pub(super) struct Written {
    /// The number that each stream's next event gets.
    ends: HashMap<StreamId, u64>,
    labels: HashSet<(AnyId, Label)>,
}

impl Rules<'_> {
    /// Judges `change`, and gives `labels` to what it writes.
    pub(super) fn judge_with_labels(&mut self, change: Change, labels: &[Label]) -> Result<Step> {
        let ids = match &change {
            _ if labels.is_empty() => return self.judge(change),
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
        for (id, label) in ids.iter().flat_map(|id| labels.iter().map(move |label| (id, label))) {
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

    /// `None` if the job has given that label before.
    fn new_label(&mut self, id: &AnyId, label: &Label) -> Option<Step> {
        let leaf = LabelLeaf { id: id.clone(), label: label.clone(), by: self.subject.clone() };
        self.written.labels.insert((id.clone(), label.clone())).then_some(Step::Bare(Leaf::Label(leaf), None))
    }

    pub(super) fn append(&mut self, append: NewAppend) -> Result<Step> {
        let (receipt, events) = self.number_events(append)?;
        self.written.ends.insert(receipt.stream.clone(), receipt.next);
        Ok(Step::Receipt(receipt).then(events))
    }

    /// Adds `original` to the step that `judge_history` gives for the history `id`.
    pub(super) fn with_original(
        &mut self,
        id: RomId,
        NewOriginal { append, events }: NewOriginal,
        judge_history: impl FnOnce(&mut Self) -> Result<Step>,
    ) -> Result<Step> {
        let (Appended { stream, next, .. }, mut steps) = self.number_events(append)?;
        if events.iter().any(|range| range.is_empty() || range.end > next) {
            return Err(Error::internal(format_args!("the original of {id} names events that {stream} lacks")));
        }
        let erased = self.ledger.erased_events(&stream)?;
        if events.iter().any(|range| erased.overlaps(range)) {
            return Err(Error::erased(format!("{id} would be made from events of {stream} that were erased")));
        }
        let leaf = OriginalLeaf { id, stream: stream.clone(), events };
        if self.ledger.originals_of(&leaf.id)?.last() != Some(&leaf) {
            steps.push(Step::Bare(Leaf::Original(leaf), None));
        }
        let history = judge_history(self)?;
        self.written.ends.insert(stream, next);
        Ok(history.then(steps))
    }

    fn stream_end(&self, stream: &StreamId) -> Result<u64> {
        self.written.ends.get(stream).map_or_else(|| self.ledger.stream_end(stream), |end| Ok(*end))
    }

    /// The receipt of `append`, and a step for each event that the stream lacks. It changes nothing.
    fn number_events(&self, NewAppend { stream, at, events, .. }: NewAppend) -> Result<(Appended, Vec<Step>)> {
        self.require(Role::Write)?;
        let (end, count) = (self.stream_end(&stream)?, events.len() as u64);
        let conflict = |what: String| {
            Error::conflict(format!("{what}; its next event is number {end}")).with_cause(ErrorCause::NextEvent(end))
        };
        let first = at.unwrap_or(end);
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
        Ok((Appended { stream, first, count, next: end.max(after), created: !steps.is_empty() }, steps))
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
