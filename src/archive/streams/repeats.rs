//! Finding the earlier event, if any, that a new one mostly repeats, as each version of a growing state does.
//!
//! Such an event is stored as little more than what it adds. In return, the earlier event cannot be erased without it.
//! That would not remove the earlier event's data from the archive anyway.

use std::collections::HashMap;

use memchr::memmem;

use super::NewAppend;
use crate::archive::Reader;
use crate::archive::ledger::Ledger;
use crate::archive::store::may_have_prefix;
use crate::base::age::Age;
use crate::base::error::Result;
use crate::base::stream_id::StreamId;
use crate::base::time::Timestamp;

/// How many earlier events are looked at. Small ones, such as tool calls, often lie between two versions of a state.
const LOOK_BACK: usize = 16;
/// How many of those, newest first, are compared with the new event. Only those of a fitting size count.
const MOST_COMPARED: usize = 2;
/// The comparison looks for this many pieces of the new event, of this size each.
const SAMPLES: usize = 16;
const SAMPLE_BYTES: usize = 64;
/// No event joins a chain that began longer ago. So a chain delays an erasure by age by no more than this.
const LONGEST_CHAIN_SECONDS: u64 = 86_400;

/// Which earlier event a new one repeats.
#[derive(Clone, Copy)]
pub(in crate::archive) enum Repeated {
    /// The stored event with this number.
    Stored(u64),
    /// The one that many events before it, in the same batch.
    Back(u64),
}

/// What each event of `appends` repeats, in order.
pub(super) fn find(reader: &Reader, appends: &[&mut NewAppend]) -> Result<Vec<Option<Repeated>>> {
    let (mut found, mut staged) = (Vec::new(), HashMap::<&StreamId, Vec<&[u8]>>::new());
    for append in appends {
        let earlier = staged.entry(&append.stream).or_default();
        for event in &append.events {
            let mut search = Search { new: &event.content, comparisons_left: MOST_COMPARED };
            found.push(match append.may_repeat && may_have_prefix(event.content.len() as u64) {
                true => search.among(reader, &append.stream, earlier)?,
                false => None,
            });
            earlier.push(&event.content);
        }
    }
    Ok(found)
}

struct Search<'e> {
    new: &'e [u8],
    comparisons_left: usize,
}

impl Search<'_> {
    /// Looks among the batch's `earlier` events for the stream, and then among its stored ones.
    fn among(&mut self, reader: &Reader, stream: &StreamId, earlier: &[&[u8]]) -> Result<Option<Repeated>> {
        for (back, old) in (1..).zip(earlier.iter().rev().take(LOOK_BACK)) {
            if self.would_compare(old.len() as u64) && is_mostly_in(self.new, old) {
                return Ok(Some(Repeated::Back(back)));
            }
        }
        match LOOK_BACK.saturating_sub(earlier.len()) as u64 {
            count if count == 0 || self.comparisons_left == 0 => Ok(None),
            count => reader.with_ledger(|ledger| self.among_stored(ledger, stream, count)),
        }
    }

    fn among_stored(&mut self, ledger: &Ledger<'_>, stream: &StreamId, count: u64) -> Result<Option<Repeated>> {
        let end = ledger.view.stream_end(stream)?;
        let recent = ledger.view.event_indexes(stream, end.saturating_sub(count)..end)?.collect::<Result<Vec<_>>>()?;
        for (seq, index) in recent.into_iter().rev() {
            match self.repeats_stored(ledger, index) {
                Ok(true) => return Ok(Some(Repeated::Stored(seq))),
                Err(error) if error.is_incidental() => return Err(error),
                // An event that is damaged or distrusted must not stop an append. It is only of no use as a prefix.
                _ if self.comparisons_left == 0 => break,
                _ => {}
            }
        }
        Ok(None)
    }

    fn repeats_stored(&mut self, ledger: &Ledger<'_>, index: u64) -> Result<bool> {
        let extent = ledger.view.ledger_row(index)?.place.extent();
        let Some(extent) = extent.filter(|extent| self.would_compare(extent.size())) else { return Ok(false) };
        let old = ledger.trusted(index)?;
        if !is_mostly_in(self.new, &ledger.content(&old.leaf, old.place)?) {
            return Ok(false);
        }
        let began = ledger.signed(ledger.view.chain_bottom(extent)?.unwrap_or(index))?.commit.time;
        Ok(began >= Age::from_seconds(LONGEST_CHAIN_SECONDS).before(Timestamp::now()))
    }

    /// Whether an event of this size is to be compared. If so, that uses up a comparison.
    fn would_compare(&mut self, size: u64) -> bool {
        let new = self.new.len() as u64;
        let is_wanted =
            self.comparisons_left > 0 && may_have_prefix(size.max(new)) && (new / 2..4 * new).contains(&size);
        self.comparisons_left -= usize::from(is_wanted);
        is_wanted
    }
}

/// Whether more than half of `new` seems to be in `old`. `new` is longer than all the samples together.
fn is_mostly_in(new: &[u8], old: &[u8]) -> bool {
    let samples = new.chunks(new.len().div_ceil(SAMPLES)).filter_map(|part| part.get(..SAMPLE_BYTES));
    samples.filter(|sample| memmem::find(old, sample).is_none()).nth(SAMPLES / 2 - 1).is_none()
}
