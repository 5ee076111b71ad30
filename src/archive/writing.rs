//! What every change to the file goes through: the upgrade, the write lock, and finishing what others left undone.

use std::collections::HashSet;

use super::Reader;
use super::ledger::{Ledger, misdirected, object_of, tampered};
use super::store::{Extent, Writer};
use crate::base::error::Result;
use crate::format::leaf::{Erasure, EventRange, Leaf};

impl Reader {
    /// Runs `body` under the write lock. The content that its commits erase is out of the file when this returns.
    pub(super) fn with_writer<T>(&self, body: impl FnOnce(&Writer<'_>) -> Result<T>) -> Result<T> {
        self.upgrade()?;
        self.store().write(|writer| {
            if writer.has_unfinished_erasures() && writer.repeats_erasures() {
                tracing::warn!(path = ?self.path(), "finishing an erasure that its writer did not finish");
                self.finish_erasures(writer)?;
            }
            writer.free_abandoned_uploads()?;
            let size_before = writer.size();
            let value = body(writer)?;
            if writer.has_unfinished_erasures() && writer.size() > size_before {
                self.finish_erasures(writer)?;
                writer.fold_if_overdue();
            } else {
                writer.fold_if_due(writer.size() - size_before);
            }
            Ok(value)
        })
    }

    /// Whether the newest commit erases content that may still be in the file.
    pub(crate) fn has_unfinished_erasure(&self) -> Result<bool> {
        self.with_view(|view| Ok(!view.unfinished_erasures().is_empty()))
    }

    /// Finishes an erasure that a writer has left unfinished, if there is one.
    pub(crate) fn finish_earlier_erasure(&self) -> Result<()> {
        if self.has_unfinished_erasure()? { self.with_writer(|_| Ok(())) } else { Ok(()) }
    }

    /// Removes the content that the last write erases. An `erase` leaf whose signer lacks the role removes nothing.
    fn finish_erasures(&self, writer: &Writer<'_>) -> Result<()> {
        let extents = writer.read(|view| {
            let head = self.head(view)?;
            let (ledger, mut extents) = (Ledger::new(view, &head), Vec::new());
            for index in view.unfinished_erasures() {
                let signed = ledger.signed(*index)?;
                if let (Leaf::Erase(erase), Ok(())) = (signed.leaf, signed.standing) {
                    extents.extend(ledger.stored_extents(&erase.target)?);
                }
            }
            Ok(extents)
        })?;
        writer.finish_erasures(&extents)
    }
}

impl Ledger<'_> {
    /// Where the index says that the leaves of `events` are. It fails if it lacks one that the stream has.
    pub(super) fn event_leaves(&self, events: &EventRange) -> Result<Vec<u64>> {
        let numbers = events.start..events.end.min(self.view.stream_end(&events.stream)?);
        let found = self.view.event_indexes(&events.stream, numbers.clone())?.map(|row| row.map(|(_, index)| index));
        let found = found.collect::<Result<Vec<_>>>()?;
        let is_whole = found.len() as u64 == numbers.end.saturating_sub(numbers.start);
        if is_whole { Ok(found) } else { Err(tampered(format_args!("the index lacks some of {events}"))) }
    }

    /// Where the content that `target` names was put. Each place comes from the log, beside a leaf that is under the
    /// newest checkpoint, so a wrong row of the index cannot make an erasure hit other bytes.
    pub(super) fn stored_extents(&self, target: &Erasure) -> Result<HashSet<Extent>> {
        let indexes: Vec<u64> = match target {
            Erasure::Content(digest) => self.view.objects(digest)?.collect::<Result<_>>()?,
            Erasure::Run(run) => {
                let count = self.view.last_segment_index(run)?.map_or(0, |(last, _)| last.saturating_add(1));
                let lost = || tampered(format_args!("the index lacks a segment of run {run}"));
                (0..count).map(|seq| self.view.segment_index(run, seq)?.ok_or_else(lost)).collect::<Result<_>>()?
            }
            Erasure::Events(events) => self.event_leaves(events)?,
            Erasure::Name(_) | Erasure::Series(_) => Vec::new(),
        };
        let mut extents = HashSet::new();
        for index in indexes {
            let row = self.row(index)?.0;
            let leaf = row.leaf()?;
            if !leaf.erased_by().is_some_and(|own| target.covers(&own)) {
                return Err(misdirected("some erased content"));
            }
            extents.extend(object_of(&leaf, row.stored)?.map(|object| object.extent));
        }
        extents.iter().try_for_each(|extent| self.view.ranges_of(*extent).map(drop))?;
        Ok(extents)
    }
}
