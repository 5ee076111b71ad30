//! Listing streams, without their events.

use std::ops::{Bound, Range};

use serde::Serialize;

use super::no_such_stream;
use crate::archive::ledger::{Ledger, misdirected};
use crate::archive::{Filter, Reader};
use crate::base::error::Result;
use crate::base::label::Label;
use crate::base::ranges::Ranges;
use crate::base::stream_id::{AnyId, StreamId};
use crate::base::time::Timestamp;
use crate::format::leaf::{EraseLeaf, Erasure, EventRange, Leaf};

/// What the signed ledger says about a stream.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct StreamInfo {
    /// The stream's id.
    pub stream: StreamId,
    /// The number that its next event gets, which is how many it has had.
    pub next: u64,
    /// How many of those are erased.
    pub erased: u64,
    /// Its labels, in order.
    pub labels: Vec<Label>,
    /// When its first event was committed, by the writer's clock.
    pub first_at: Timestamp,
    /// When its last event was.
    pub last_at: Timestamp,
    /// The subject for whom its first event was appended, or else the name of the key that committed that.
    pub saved_by: String,
    /// The name of the key that committed its first event.
    pub signed_by: String,
}

impl Reader {
    /// What the ledger says about a stream. No event's bytes are read.
    ///
    /// # Errors
    /// *Not found* if it has never had an event.
    pub fn stream_info(&self, stream: &StreamId) -> Result<StreamInfo> {
        self.with_ledger(|ledger| ledger.stream_info(stream))
    }

    /// The streams whose id begins with `prefix`, in the order of their ids.
    ///
    /// One that cannot be read is an error in its place, and the listing goes on.
    ///
    /// ```
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let archive = romdb::Archive::create(folder.path().join("agent.romdb"), romdb::Key::generate()?)?;
    /// archive.append_all(&"stream://support/ticket-17".parse()?, ["opened", "closed"])?;
    /// let streams = archive.streams("stream://support/").collect::<romdb::Result<Vec<_>>>()?;
    /// assert_eq!((streams[0].stream.name(), streams[0].next), ("ticket-17", 2));
    /// # Ok::<(), romdb::Error>(())
    /// ```
    pub fn streams(&self, prefix: &str) -> Streams {
        let (reader, prefix, filter) = (self.clone(), prefix.to_owned(), Filter::new());
        Streams { reader, from: Some(Bound::Included(prefix.clone())), prefix, filter, labelled: None }
    }
}

impl Ledger<'_> {
    /// The number that the stream's next event gets. It is 0 if there is no such stream.
    pub(crate) fn stream_end(&self, stream: &StreamId) -> Result<u64> {
        self.view.stream_end(stream)
    }

    /// The numbers of the stream's events that are not erased.
    pub(crate) fn unerased_events(&self, stream: &StreamId) -> Result<Ranges> {
        Ok(Ranges::from(0..self.stream_end(stream)?).without(self.erased_events(stream)?.iter()))
    }

    /// The numbers of the stream's erased events.
    pub(crate) fn erased_events(&self, stream: &StreamId) -> Result<Ranges> {
        if !self.view.has_erasures() {
            return Ok(Ranges::default());
        }
        let confirmed = |(numbers, index): (Range<u64>, u64)| {
            let events = EventRange::new(stream, numbers.clone());
            match self.row(index)?.0.leaf()? {
                Leaf::Erase(EraseLeaf { target: Erasure::Events(erased), .. }) if erased == events => Ok(numbers),
                _ => Err(misdirected(format_args!("the erasure of {events}"))),
            }
        };
        self.view.event_erasures(stream, 0)?.map(|row| row.and_then(confirmed)).collect()
    }

    /// For each event that repeats one within `numbers`: the repeated event's number and its own, in that order.
    pub(crate) fn repetitions(&self, stream: &StreamId, numbers: Range<u64>) -> Result<Vec<(u64, u64)>> {
        self.view.repetitions(stream, numbers)?.collect()
    }

    pub(crate) fn stream_info(&self, stream: &StreamId) -> Result<StreamInfo> {
        let next = self.view.stream_end(stream)?;
        let last = self.numbered_event(stream, next.checked_sub(1).ok_or_else(|| no_such_stream(stream))?)?;
        let first = self.numbered_event(stream, 0)?;
        let by = if let Leaf::Event(event) = first.leaf { event.by } else { None };
        Ok(StreamInfo {
            stream: stream.clone(),
            next,
            erased: self.erased_events(stream)?.iter().map(|range| range.end - range.start).sum(),
            labels: self.labels_of(&stream.into(), u64::MAX)?,
            first_at: first.commit.time,
            last_at: last.commit.time,
            saved_by: by.unwrap_or_else(|| first.commit.name.clone()),
            signed_by: first.commit.name,
        })
    }
}

/// An iterator over streams, from [`Reader::streams`]. It reads in short transactions, so it may show later streams too.
#[derive(Debug)]
#[must_use = "iterators are lazy"]
pub struct Streams {
    reader: Reader,
    prefix: String,
    /// Where the next id is looked for, until the listing has ended.
    from: Option<Bound<String>>,
    filter: Filter,
    /// If the filter has labels, the ids that have them and are still to come.
    labelled: Option<std::vec::IntoIter<AnyId>>,
}

impl Streams {
    /// Starts after `stream`, which need not exist. This is how to page.
    pub fn after(self, stream: &StreamId) -> Self {
        self.after_text(stream.to_string())
    }

    /// Starts after `text`, which may be any.
    pub(crate) fn after_text(mut self, text: String) -> Self {
        if text >= self.prefix {
            self.from = Some(Bound::Excluded(text));
        }
        self
    }

    /// Keeps only the streams that `filter` keeps.
    pub fn matching(mut self, filter: Filter) -> Self {
        (self.filter, self.labelled) = (filter, None);
        self
    }

    fn next_id(&mut self) -> Result<Option<StreamId>> {
        let Some(from) = self.from.take() else { return Ok(None) };
        if self.labelled.is_none() {
            self.labelled = self.filter.labelled_ids(&self.reader, &self.prefix)?.map(Vec::into_iter);
        }
        let id = match &mut self.labelled {
            Some(ids) => ids.find_map(|id| match (id, &from) {
                (AnyId::Stream(id), Bound::Excluded(after)) if id.as_str() <= after.as_str() => None,
                (AnyId::Stream(id), _) => Some(id),
                _ => None,
            }),
            None => self.reader.with_ledger(|ledger| ledger.view.next_stream(from.as_ref().map(String::as_str)))?,
        };
        let id = id.filter(|id| id.as_str().starts_with(&self.prefix));
        self.from = id.as_ref().map(|id| Bound::Excluded(id.to_string()));
        Ok(id)
    }
}

impl Iterator for Streams {
    type Item = Result<StreamInfo>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            let info = self.next_id().transpose()?.and_then(|id| self.reader.stream_info(&id));
            if info.as_ref().map_or(true, |info| self.filter.keeps_stream(info)) {
                return Some(info);
            }
        }
    }
}
