//! The *original* of an imported history: the events that hold its source, byte for byte.

use std::ops::Range;

use super::{Events, NewAppend};
use crate::archive::Reader;
use crate::archive::ledger::{Ledger, misdirected};
use crate::base::error::{Error, ErrorCause, Result};
use crate::base::id::{RomId, RomRef};
use crate::base::stream_id::StreamId;
use crate::format::leaf::{EventRange, Leaf, OriginalLeaf};

/// An original that is stored with its history, or not at all.
pub(crate) struct NewOriginal {
    /// The events that the stream lacks. There may be none.
    pub(crate) append: NewAppend,
    /// The numbers of all the events that make up the source, in order.
    pub(crate) events: Vec<Range<u64>>,
}

/// The source of an imported history, from [`Reader::original`]. It gives the source's bytes, one event at a time.
#[derive(Debug)]
#[must_use = "iterators are lazy"]
pub struct Original {
    reader: Reader,
    ranges: Vec<EventRange>,
    /// How many of the ranges have been begun.
    begun: usize,
    current: Option<Events>,
}

impl Reader {
    /// The source from which an imported history was made, byte for byte.
    ///
    /// If several sources gave the same history, it is the one that was stored last.
    ///
    /// # Errors
    /// As [`load`](Self::load). *Not found* if the ROM has no original, and *erased* if any of that is erased.
    pub fn original(&self, history: impl Into<RomRef>) -> Result<Original> {
        self.with_ledger(|ledger| {
            ledger.require_content()?;
            let signed = ledger.rom(&history.into())?;
            let Leaf::Rom(rom) = &signed.leaf else { return Err(misdirected("a ROM")) };
            if signed.place.extent().is_none() {
                return Err(ledger.absence(&signed.leaf)?);
            }
            let absent = || no_original(&rom.id);
            let OriginalLeaf { stream, events, .. } = ledger.originals_of(&rom.id)?.pop().ok_or_else(absent)?;
            let erased = ledger.erased_events(&stream)?;
            if events.iter().any(|range| erased.overlaps(range)) {
                return Err(Error::erased(format!("events of {stream}, the original of {}, were erased", rom.id)));
            }
            let ranges = events.into_iter().map(|range| EventRange::new(&stream, range)).collect();
            Ok(Original { reader: self.clone(), ranges, begun: 0, current: None })
        })
    }
}

pub(crate) fn no_original(history: &RomId) -> Error {
    Error::not_found(format!("{history} has no original")).with_cause(ErrorCause::NoOriginal)
}

#[cfg(all(test, any(feature = "server", feature = "mcp")))]
impl crate::Archive {
    /// Saves `history` with `events` as its original, in a new stream of any namespace.
    pub(crate) fn save_with_original(&self, history: crate::History, stream: &StreamId, events: &[&str]) -> Result<()> {
        let append = NewAppend::new(stream, Some(0), events.iter().copied())?;
        let original = NewOriginal { append, events: std::iter::once(0..events.len() as u64).collect() };
        let rom = crate::archive::NewRom { original: Some(Box::new(original)), ..history.into() };
        self.save_one(|batch| batch.stage(rom)).map(drop)
    }
}

impl Original {
    /// The events that hold the source, in order.
    pub fn ranges(&self) -> &[EventRange] {
        &self.ranges
    }
}

impl Iterator for Original {
    type Item = Result<Vec<u8>>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            if let Some(event) = self.current.as_mut().and_then(Iterator::next) {
                let erased = || Error::erased("the original has just been erased");
                return Some(event.and_then(|event| event.into_bytes().ok_or_else(erased)));
            }
            let EventRange { stream, start, end } = self.ranges.get(self.begun)?;
            self.current = Some(self.reader.events(stream).starting_at(*start).ending_before(*end));
            self.begun += 1;
        }
    }
}

impl Ledger<'_> {
    /// The `original` leaves of a history that trusted keys signed, oldest first.
    pub(crate) fn originals_of(&self, history: &RomId) -> Result<Vec<OriginalLeaf>> {
        self.originals(self.view.originals_of(history)?, u64::MAX, |leaf| leaf.id == *history)
    }

    /// The same for the histories that were made from `stream`, up to the leaf at `before`.
    pub(crate) fn originals_in(&self, stream: &StreamId, before: u64) -> Result<Vec<OriginalLeaf>> {
        self.originals(self.view.originals_in(stream)?, before, |leaf| leaf.stream == *stream)
    }

    fn originals(
        &self,
        indexes: impl Iterator<Item = Result<u64>>,
        before: u64,
        is_sought: impl Fn(&OriginalLeaf) -> bool,
    ) -> Result<Vec<OriginalLeaf>> {
        let original = |leaf| match leaf {
            Leaf::Original(leaf) if is_sought(&leaf) => Ok(leaf),
            _ => Err(misdirected("an original")),
        };
        self.trusted_among(indexes, before).map(|leaf| leaf.and_then(original)).collect()
    }
}
