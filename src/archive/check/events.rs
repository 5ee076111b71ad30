//! Checking that each event continues its stream, and that other leaves name only what exists.

use std::ops::Range;

use super::leaves::Checker;
use crate::base::error::{Error, Result};
use crate::base::limits;
use crate::base::stream_id::{AnyId, StreamId};
use crate::format::leaf::{EventLeaf, EventRange, OriginalLeaf};

impl Checker<'_> {
    pub(super) fn event(&mut self, index: u64, event: &EventLeaf) -> Result<()> {
        let EventLeaf { stream, seq, .. } = event;
        let fault = |what: &str| Err(Error::corrupt(format!("event {seq} of {stream}, at leaf {index}, {what}")));
        self.tally.streams += u64::from(*seq == 0);
        self.tally.events += 1;
        // Most events follow one of the same stream, and then need no look-up.
        let last =
            self.last_event.take().filter(|(last, last_seq)| last == stream && seq.checked_sub(1) == Some(*last_seq));
        if last.is_none() {
            if self.view.event_index(stream, *seq)?.is_some_and(|first| first < index) {
                return fault("has the number of an earlier event");
            }
            if *seq > 0 && self.view.event_index(stream, seq - 1)?.is_none_or(|before| before > index) {
                return fault("does not follow the one before it");
            }
        }
        self.last_event = Some((last.map_or_else(|| stream.clone(), |(stream, _)| stream), *seq));
        if event.repeats.is_some_and(|earlier| earlier >= *seq) {
            return fault("repeats an event that is not earlier");
        }
        if event.size > limits::EVENT_BYTES as u64 { fault("is larger than any event may be") } else { Ok(()) }
    }

    /// Checks that the `erase` leaf at `index` names events which existed, and which no earlier leaf has erased.
    pub(super) fn erased_events(&self, index: u64, events: &EventRange) -> Result<()> {
        self.require_earlier(index, &events.stream, &events.numbers())?;
        for other in self.view.event_erasures(&events.stream, events.start)? {
            match other? {
                (numbers, _) if numbers.start >= events.end => break,
                (_, other) if other < index => {
                    return Err(Error::corrupt(format!("leaf {index} erases events that leaf {other} has erased")));
                }
                _ => {}
            }
        }
        Ok(())
    }

    pub(super) fn original(&self, index: u64, original: &OriginalLeaf) -> Result<()> {
        self.require_known(index, &(&original.id).into())?;
        original.events.iter().try_for_each(|range| self.require_earlier(index, &original.stream, range))
    }

    /// Checks that the archive has `id`, which the leaf at `index` is about.
    pub(super) fn require_known(&self, index: u64, id: &AnyId) -> Result<()> {
        if self.view.has_id(id)? {
            return Ok(());
        }
        Err(Error::corrupt(format!("leaf {index} is about {id}, which the archive does not have")))
    }

    /// Checks that the leaf at `index`, which names these events, comes after all of them.
    fn require_earlier(&self, index: u64, stream: &StreamId, numbers: &Range<u64>) -> Result<()> {
        let last = numbers.clone().next_back().map(|seq| self.view.event_index(stream, seq)).transpose()?.flatten();
        if last.is_some_and(|last| last < index) {
            return Ok(());
        }
        Err(Error::corrupt(format!("leaf {index} names events that {stream} did not have")))
    }
}
