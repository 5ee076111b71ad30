//! Reading a stream's events: forwards, from the end, and as they arrive.

use std::collections::VecDeque;
use std::ops::Range;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Serialize, Serializer};

use super::no_such_stream;
use crate::archive::Reader;
use crate::archive::ledger::{Ledger, SignedLeaf, misdirected, tampered};
use crate::base::error::{Error, ErrorCause, ErrorKind, Result};
use crate::base::stream_id::StreamId;
use crate::base::time::Timestamp;
use crate::format::leaf::{Committed, EventLeaf, EventRange, Leaf, SALT_BYTES};
use crate::format::proof::EventProof;

/// The most that one transaction reads. The first pages are shorter, for callers who want only a few events.
const PAGE_EVENTS: u64 = 1024;
const PAGE_BYTES: u64 = 4 << 20;

/// One event of a stream, checked against a trusted signature.
///
/// It serializes as `seq`, `saved_at`, `saved_by`, `signed_by` and `size`, and then `text` if its bytes are UTF-8, `base64`
/// if they are not, or `erased`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Event {
    pub(crate) leaf: EventLeaf,
    index: u64,
    commit: Committed,
    bytes: Option<Vec<u8>>,
}

impl Event {
    /// Its number in the stream, from 0.
    pub fn seq(&self) -> u64 {
        self.leaf.seq
    }

    /// Its bytes, exactly as they were appended. `None` if it is erased.
    pub fn bytes(&self) -> Option<&[u8]> {
        self.bytes.as_deref()
    }

    /// Takes the [bytes](Self::bytes).
    pub fn into_bytes(self) -> Option<Vec<u8>> {
        self.bytes
    }

    /// Its length in bytes, which is known even if it is erased.
    pub fn size(&self) -> u64 {
        self.leaf.size
    }

    /// The index of its leaf in the ledger.
    pub fn index(&self) -> u64 {
        self.index
    }

    /// When it was committed, by the writer's clock.
    pub fn saved_at(&self) -> Timestamp {
        self.commit.time
    }

    /// The subject for whom it was appended, or else the name of the key that committed it.
    pub fn saved_by(&self) -> &str {
        self.leaf.by.as_deref().unwrap_or(&self.commit.name)
    }

    /// The name of the key that committed it. [`saved_by`](Self::saved_by) is only that key's word.
    pub fn signed_by(&self) -> &str {
        &self.commit.name
    }

    /// The members of its JSON that do not depend on its bytes.
    pub(crate) fn heading(&self) -> impl Serialize {
        #[derive(Serialize)]
        struct Heading<'a> {
            seq: u64,
            saved_at: Timestamp,
            saved_by: &'a str,
            signed_by: &'a str,
            size: u64,
        }
        let (saved_at, saved_by, signed_by) = (self.saved_at(), self.saved_by(), self.signed_by());
        Heading { seq: self.seq(), saved_at, saved_by, signed_by, size: self.size() }
    }
}

impl Serialize for Event {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        #[serde(rename_all = "snake_case")]
        enum Data<'a> {
            Text(&'a str),
            Base64(String),
            Erased(bool),
        }
        #[derive(Serialize)]
        struct Json<'a, H> {
            #[serde(flatten)]
            heading: H,
            #[serde(flatten)]
            data: Data<'a>,
        }
        let data = match self.bytes() {
            Some(bytes) => {
                str::from_utf8(bytes).map_or_else(|_| Data::Base64(BASE64_STANDARD.encode(bytes)), Data::Text)
            }
            None => Data::Erased(true),
        };
        Json { heading: self.heading(), data }.serialize(serializer)
    }
}

impl Reader {
    /// A stream's events, oldest first, up to where it ends when the first is read. [`Events`] has the other ways.
    ///
    /// An erased event is given without its bytes. One that is damaged, or that a stolen key signed, is an error in its
    /// place, and the others still follow. A stream that does not exist gives one *not found* error. In an archive
    /// that has lost commits, the events that still check come first, and then the damage, since later ones may be lost.
    ///
    /// ```
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let archive = romdb::Archive::create(folder.path().join("agent.romdb"), romdb::Key::generate()?)?;
    /// let stream = "stream://support/ticket-17".parse()?;
    /// archive.append_all(&stream, ["opened", "answered", "closed"])?;
    /// let last_two = archive.events(&stream).keep_last(2).collect::<romdb::Result<Vec<_>>>()?;
    /// assert_eq!((last_two[0].seq(), last_two[0].bytes()), (1, Some(&b"answered"[..])));
    /// # Ok::<(), romdb::Error>(())
    /// ```
    pub fn events(&self, stream: &StreamId) -> Events {
        let (reader, stream, ready) = (self.clone(), stream.clone(), VecDeque::new());
        let (tail, end, damage) = (None, None, None);
        Events { reader, stream, wanted: 0..u64::MAX, tail, end, is_live: false, page_events: 8, ready, damage }
    }

    /// One event, which may be erased.
    ///
    /// # Errors
    /// *Not found*, *corrupt*, or *untrusted* if a stolen key signed it or nothing [pins](Self::is_pinned) the archive.
    pub fn event(&self, stream: &StreamId, seq: u64) -> Result<Event> {
        self.read_past_damage(|reader| reader.with_ledger(|ledger| ledger.event(ledger.numbered_event(stream, seq)?)))
    }

    /// Proves one event under the newest checkpoint. [`EventProof`] has an example.
    ///
    /// # Errors
    /// As [`event`](Self::event), and *erased* if the event is. An event is hashed with a random salt, which is erased
    /// with it, so no bytes could match the proof.
    pub fn prove_event(&self, stream: &StreamId, seq: u64) -> Result<EventProof> {
        self.with_ledger(|ledger| {
            let signed = ledger.numbered_event(stream, seq)?;
            let content = ledger.content(&signed.leaf, signed.place)?;
            let (bytes, salt) = content.split_last_chunk().ok_or_else(|| tampered("an event has no salt"))?;
            let proof = EventProof::of(ledger, signed.index, *salt)?;
            proof.check(self.verifier_key(), bytes).map(|_| proof)
        })
    }
}

impl Ledger<'_> {
    /// The leaf of an event, whoever signed it.
    pub(crate) fn numbered_event(&self, stream: &StreamId, seq: u64) -> Result<SignedLeaf> {
        if let Some(index) = self.view.event_index(stream, seq)? {
            return self.event_at(stream, seq, index);
        }
        self.view.require_whole()?;
        Err(match self.view.stream_end(stream)? {
            0 => no_such_stream(stream),
            end if seq < end => missing(stream, seq),
            end => Error::not_found(format!("{stream} has no event {seq}: its last is {}", end - 1))
                .with_cause(ErrorCause::StreamNotFound),
        })
    }

    fn event_at(&self, stream: &StreamId, seq: u64, index: u64) -> Result<SignedLeaf> {
        let signed = self.signed(index)?;
        match &signed.leaf {
            Leaf::Event(event) if event.stream == *stream && event.seq == seq => Ok(signed),
            _ => Err(misdirected(EventRange::of_one(stream, seq))),
        }
    }

    fn event(&self, signed: SignedLeaf) -> Result<Event> {
        let bytes = match self.content(&signed.leaf, signed.place) {
            // Erasing a forged event is how its owner deals with it, so it then reads as erased.
            Err(error) if error.kind() == ErrorKind::Erased => None,
            content => {
                let mut bytes = signed.standing.and(content)?;
                bytes.truncate(bytes.len().saturating_sub(SALT_BYTES));
                Some(bytes)
            }
        };
        let Leaf::Event(leaf) = signed.leaf else { return Err(misdirected("an event")) };
        Ok(Event { leaf, index: signed.index, commit: signed.commit, bytes })
    }
}

fn missing(stream: &StreamId, seq: u64) -> Error {
    tampered(format_args!("the index lacks event {seq} of {stream}"))
}

/// An iterator over a stream's events, from [`Reader::events`]. With [`rev`](Iterator::rev) it gives the newest first.
#[derive(Debug)]
#[must_use = "iterators are lazy"]
pub struct Events {
    reader: Reader,
    stream: StreamId,
    /// The numbers that are asked for, and not read yet.
    wanted: Range<u64>,
    tail: Option<u64>,
    /// Where the stream was seen to end.
    end: Option<u64>,
    is_live: bool,
    page_events: u64,
    ready: VecDeque<Result<Event>>,
    /// The damage because of which `reader` reads only what is left of the archive.
    damage: Option<Error>,
}

impl Events {
    /// Leaves out the events before number `seq`.
    pub fn starting_at(mut self, seq: u64) -> Self {
        self.wanted.start = seq;
        self
    }

    /// Leaves out the events from number `seq` on.
    pub fn ending_before(mut self, seq: u64) -> Self {
        self.wanted.end = seq;
        self
    }

    /// Keeps only the last `count` of the events. That takes no longer in a long stream than in a short one.
    pub fn keep_last(mut self, count: u64) -> Self {
        self.tail = Some(count);
        self
    }

    /// Also gives the events that are appended later, by any process. The stream need not exist yet.
    ///
    /// The iterator gives `None` whenever it has caught up, and goes on once there is more.
    ///
    /// ```
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let archive = romdb::Archive::create(folder.path().join("agent.romdb"), romdb::Key::generate()?)?;
    /// let stream = "stream://support/ticket-17".parse()?;
    /// let mut events = archive.events(&stream).follow();
    /// assert!(events.next().is_none());
    ///
    /// archive.append(&stream, "opened")?;
    /// assert!(events.wait(std::time::Duration::from_secs(60))?);
    /// assert_eq!(events.next().transpose()?.map(|event| event.seq()), Some(0));
    /// # Ok::<(), romdb::Error>(())
    /// ```
    pub fn follow(mut self) -> Self {
        self.is_live = true;
        self
    }

    /// Begins to [follow](Self::follow) the stream, and waits until there is an event to give. False if `timeout` has
    /// passed.
    ///
    /// # Errors
    /// If the archive cannot be read.
    pub fn wait(&mut self, timeout: Duration) -> Result<bool> {
        self.is_live = true;
        self.reader.clone().wait_until(timeout, |ledger| Ok(!self.ready.is_empty() || !self.unread(ledger)?.is_empty()))
    }

    /// The numbers that can be read now.
    fn unread(&mut self, ledger: &Ledger<'_>) -> Result<Range<u64>> {
        ledger.require_content()?;
        let end = match self.end.filter(|_| !self.is_live) {
            Some(end) => end,
            None => *self.end.insert(ledger.view.stream_end(&self.stream)?),
        };
        if end == 0 && !self.is_live {
            return Err(no_such_stream(&self.stream));
        }
        let end = end.min(self.wanted.end);
        if let Some(count) = self.tail.take() {
            self.wanted.start = self.wanted.start.max(end.saturating_sub(count));
        }
        Ok(self.wanted.start..end)
    }

    fn read_page(&mut self, ledger: &Ledger<'_>) -> Result<()> {
        self.page_events = (self.page_events * 2).min(PAGE_EVENTS);
        let unread = self.unread(ledger)?;
        let numbers = unread.start..unread.end.min(unread.start.saturating_add(self.page_events));
        let (mut indexes, mut bytes) = (ledger.view.event_indexes(&self.stream, numbers.clone())?, 0);
        for seq in numbers {
            let found = indexes.next().transpose()?.filter(|(found, _)| *found == seq);
            let Some((_, index)) = found else {
                // One error stands for a whole gap, which may be of any length.
                let after_gap = ledger.view.event_indexes(&self.stream, seq + 1..unread.end)?.next().transpose()?;
                self.wanted.start = after_gap.map_or(unread.end, |(seq, _)| seq);
                self.ready.push_back(Err(missing(&self.stream, seq)));
                break;
            };
            let event = ledger.event_at(&self.stream, seq, index).and_then(|signed| ledger.event(signed));
            bytes += event.as_ref().map_or(0, |event| event.bytes().map_or(0, <[u8]>::len)) as u64;
            self.ready.push_back(event);
            self.wanted.start = seq + 1;
            if bytes >= PAGE_BYTES {
                break;
            }
        }
        Ok(())
    }

    fn read_last(&mut self, ledger: &Ledger<'_>) -> Result<Option<Result<Event>>> {
        let Some(seq) = self.unread(ledger)?.next_back() else { return Ok(self.ready.pop_back()) };
        self.wanted.end = seq;
        // A gap ends the iterator, since a forged one may be of any length.
        let index = ledger.view.event_index(&self.stream, seq)?.ok_or_else(|| missing(&self.stream, seq))?;
        Ok(Some(ledger.event_at(&self.stream, seq, index).and_then(|signed| ledger.event(signed))))
    }

    /// Whether no later look at the archive can find more.
    fn has_ended(&self) -> bool {
        let end = self.end.filter(|_| !self.is_live).unwrap_or(u64::MAX);
        self.wanted.start >= end.min(self.wanted.end)
    }

    /// Ends the iterator with an error that is about more than one event.
    fn stop(&mut self, error: Error) -> Result<Event> {
        self.wanted = 0..0;
        Err(self.damage.take().unwrap_or(error))
    }
}

impl Iterator for Events {
    type Item = Result<Event>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.ready.is_empty()
            && !self.has_ended()
            && let Err(error) = self.reader.clone().with_ledger(|ledger| self.read_page(ledger))
        {
            // What is left of an archive cannot say which events are the last, and never grows.
            let may_salvage = self.tail.is_none() && !self.is_live;
            if let Some(left) = may_salvage.then(|| self.reader.left_despite(&error)).flatten() {
                (self.reader, self.damage) = (left, Some(error));
                return self.next();
            }
            let error = self.stop(error);
            self.ready.push_back(error);
        }
        let ready = self.ready.pop_front().map(|event| self.reader.require_own().and(event));
        ready.or_else(|| self.damage.take().filter(|_| !self.wanted.is_empty()).map(Err))
    }
}

impl DoubleEndedIterator for Events {
    fn next_back(&mut self) -> Option<Self::Item> {
        if self.has_ended() {
            return self.ready.pop_back().map(|event| self.reader.require_own().and(event));
        }
        self.reader.clone().with_ledger(|ledger| self.read_last(ledger)).unwrap_or_else(|error| Some(self.stop(error)))
    }
}
