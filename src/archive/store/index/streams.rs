//! The look-ups for streams and their events. A look-up only says where to look in the ledger.

use std::ops::{Bound, Range};

use super::rows::{erased_events_mark, made_from_mark, original_mark, repeats_mark, stream_key, with_numbers};
use super::table::Table;
use crate::archive::store::View;
use crate::archive::store::fault::damaged;
use crate::base::error::Result;
use crate::base::id::RomId;
use crate::base::stream_id::StreamId;
use crate::format::leaf::EventRange;

impl View {
    /// The `N` numbers of each key that is `prefix` and then those, where the first is within `firsts`.
    fn numbers<const N: usize>(
        &self,
        (table, prefix): (Table, Vec<u8>),
        firsts: Range<u64>,
    ) -> Result<impl Iterator<Item = Result<[u64; N]>> + use<'_, N>> {
        let (length, end) = (prefix.len(), firsts.end.max(firsts.start));
        let (start, end) = (with_numbers(prefix.clone(), &[firsts.start]), with_numbers(prefix, &[end]));
        let rows = self.range(table, (Bound::Included(&start), Bound::Excluded(&end)))?;
        Ok(rows.map(move |row| numbers_after(table, &row?.0, length)))
    }

    /// The number and the leaf of each event of `stream` within `numbers`, in order.
    ///
    /// If a forged leaf gives a number a second time, only the first leaf counts.
    pub(crate) fn event_indexes(
        &self,
        stream: &StreamId,
        numbers: Range<u64>,
    ) -> Result<impl Iterator<Item = Result<(u64, u64)>> + use<'_>> {
        let rows = self.numbers((Table::Events, stream_key(stream)), numbers)?;
        let mut last = None;
        let rows = rows.map(|row| row.map(|[seq, index]| (seq, index)));
        Ok(rows.filter(move |row| !matches!(row, Ok((seq, _)) if last.replace(*seq) == Some(*seq))))
    }

    /// The leaf of one event.
    pub(crate) fn event_index(&self, stream: &StreamId, seq: u64) -> Result<Option<u64>> {
        Ok(self.event_indexes(stream, seq..seq.saturating_add(1))?.next().transpose()?.map(|(_, index)| index))
    }

    /// The number that the stream's next event gets. It is 0 if there is no such stream.
    pub(crate) fn stream_end(&self, stream: &StreamId) -> Result<u64> {
        let (start, end) = (stream_key(stream), with_numbers(stream_key(stream), &[u64::MAX]));
        let last = self.last_of(Table::Events, (Bound::Included(&start), Bound::Excluded(&end)))?;
        last.map_or(Ok(0), |(key, _)| {
            numbers_after(Table::Events, &key, start.len()).map(|[seq, _]| seq.saturating_add(1))
        })
    }

    /// The first stream whose id is within `from` or after it.
    pub(crate) fn next_stream(&self, from: Bound<&str>) -> Result<Option<StreamId>> {
        // Every key of a stream has a zero byte after the id.
        let start = match from {
            Bound::Included(text) => text.as_bytes().to_vec(),
            Bound::Excluded(text) => [text.as_bytes(), &[1]].concat(),
            Bound::Unbounded => Vec::new(),
        };
        let row = self.range(Table::Events, (Bound::Included(&start), Bound::Unbounded))?.next().transpose()?;
        let stream = |key: Vec<u8>| stream_in_key(&key).filter(|id| id.as_str().as_bytes() >= &start[..]);
        row.map(|(key, _)| stream(key).ok_or_else(|| damaged("the table `events` is out of order"))).transpose()
    }

    /// The `erase` leaf that covers all of `events`.
    pub(super) fn erasure_of_events(&self, events: &EventRange) -> Result<Option<u64>> {
        let marks = (Table::Marks, erased_events_mark(&events.stream));
        let first = self.numbers(marks, events.end..u64::MAX)?.next().transpose()?;
        Ok(first.filter(|[_, start, _]| *start <= events.start).map(|[_, _, index]| index))
    }

    /// The numbers and the leaf of each erasure in `stream` that ends after event `seq`, in the order of their ends.
    pub(crate) fn event_erasures(
        &self,
        stream: &StreamId,
        seq: u64,
    ) -> Result<impl Iterator<Item = Result<(Range<u64>, u64)>> + use<'_>> {
        let ends = seq.saturating_add(1)..u64::MAX;
        let rows = self.numbers((Table::Marks, erased_events_mark(stream)), ends)?;
        Ok(rows.map(|row| row.map(|[end, start, index]| (start..end, index))))
    }

    /// For each event that repeats one within `numbers`: the repeated event's number and its own, in that order.
    pub(crate) fn repetitions(
        &self,
        stream: &StreamId,
        numbers: Range<u64>,
    ) -> Result<impl Iterator<Item = Result<(u64, u64)>> + use<'_>> {
        let rows = self.numbers((Table::Marks, repeats_mark(stream)), numbers)?;
        Ok(rows.map(|row| row.map(|[repeated, seq, _]| (repeated, seq))))
    }

    /// The `original` leaves of a history, oldest first.
    pub(crate) fn originals_of(&self, history: &RomId) -> Result<impl Iterator<Item = Result<u64>> + use<'_>> {
        self.owners(Table::Marks, &original_mark(history), 0)
    }

    /// The `original` leaves that name `stream`, oldest first.
    pub(crate) fn originals_in(&self, stream: &StreamId) -> Result<impl Iterator<Item = Result<u64>> + use<'_>> {
        self.owners(Table::Marks, &made_from_mark(stream), 0)
    }
}

/// The stream that a key of the table `events` names.
pub(super) fn stream_in_key(key: &[u8]) -> Option<StreamId> {
    str::from_utf8(key.split_last_chunk::<16>()?.0.strip_suffix(&[0])?).ok()?.parse().ok()
}

/// The `N` numbers that follow the first `length` bytes of a key of `table`.
fn numbers_after<const N: usize>(table: Table, key: &[u8], length: usize) -> Result<[u64; N]> {
    let numbers = key.get(length..).and_then(|rest| <[[u8; 8]; N]>::try_from(rest.as_chunks().0).ok());
    let malformed = || damaged(format_args!("a key of the table `{}` is malformed", table.name()));
    numbers.map(|numbers| numbers.map(u64::from_be_bytes)).ok_or_else(malformed)
}
