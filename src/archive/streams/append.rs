//! Appending events, and getting them ready before any lock is taken.

use serde::Serialize;

use super::repeats::{self, Repeated};
use crate::archive::Archive;
use crate::archive::store::{Compression, Packing};
use crate::base::digest::Digest;
use crate::base::error::{Error, Result};
use crate::base::ranges::Ranges;
use crate::base::stream_id::StreamId;
use crate::base::{limits, random, threads};
use crate::format::leaf::SALT_BYTES;

/// Less than this does not shrink by enough to pay for a compressed frame.
const LEAST_COMPRESSED_BYTES: usize = 128;

/// The receipt for events that are durably in a stream.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Appended {
    /// The stream.
    pub stream: StreamId,
    /// The number of the first of the events.
    pub first: u64,
    /// How many events were given.
    pub count: u64,
    /// How many of those are new. The stream had the others already, at their numbers.
    pub added: u64,
    /// The number that the stream's next event gets.
    pub next: u64,
    /// False if no event was added, because the stream had them all at those numbers already.
    pub created: bool,
}

impl Archive {
    /// Appends any bytes, untouched, to a stream, as one durable event. The first event makes the stream.
    ///
    /// ```
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let archive = romdb::Archive::create(folder.path().join("agent.romdb"), romdb::Key::generate()?)?;
    /// let stream = "stream://support/ticket-17".parse()?;
    /// assert_eq!(archive.append(&stream, "user: May I have a refund?")?.first, 0);
    /// assert_eq!(archive.append(&stream, "agent: Yes.")?.first, 1);
    /// assert_eq!(archive.event(&stream, 1)?.bytes(), Some(&b"agent: Yes."[..]));
    /// # Ok::<(), romdb::Error>(())
    /// ```
    ///
    /// # Errors
    /// *Limit* past 64 MiB, and *untrusted* if the key may not write. After *I/O* or *busy* the event may be there or
    /// not. [`append_at`](Self::append_at) is safe to repeat.
    pub fn append(&self, stream: &StreamId, event: impl Into<Vec<u8>>) -> Result<Appended> {
        self.append_all(stream, [event])
    }

    /// As [`append`](Self::append) for several events. All of them are stored, one after another, or none is.
    ///
    /// ```
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let archive = romdb::Archive::create(folder.path().join("agent.romdb"), romdb::Key::generate()?)?;
    /// let appended = archive.append_all(&"stream://support/ticket-17".parse()?, ["opened", "closed"])?;
    /// assert_eq!((appended.first, appended.next), (0, 2));
    /// # Ok::<(), romdb::Error>(())
    /// ```
    ///
    /// # Errors
    /// As `append`.
    pub fn append_all(
        &self,
        stream: &StreamId,
        events: impl IntoIterator<Item = impl Into<Vec<u8>>>,
    ) -> Result<Appended> {
        self.append_one(NewAppend::new(stream, None, events)?)
    }

    /// As [`append_all`](Self::append_all), only if the first event gets the number `first`.
    ///
    /// An event that the stream has already, with the same bytes at the same number, is not added again. So this can be
    /// repeated after a failure whose outcome is unknown.
    ///
    /// ```
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let archive = romdb::Archive::create(folder.path().join("agent.romdb"), romdb::Key::generate()?)?;
    /// let stream = "stream://support/ticket-17".parse()?;
    /// assert!(archive.append_at(&stream, 0, ["opened"])?.created);
    /// assert!(!archive.append_at(&stream, 0, ["opened"])?.created);
    ///
    /// let conflict = archive.append_at(&stream, 0, ["closed"]).unwrap_err();
    /// assert_eq!(conflict.known_cause(), Some(&romdb::ErrorCause::NextEvent(1)));
    /// # Ok::<(), romdb::Error>(())
    /// ```
    ///
    /// # Errors
    /// As `append`, and *conflict* if the stream ends before `first`, or has other or erased events at those numbers. Its
    /// [cause](crate::ErrorCause::NextEvent) gives the next free number.
    pub fn append_at(
        &self,
        stream: &StreamId,
        first: u64,
        events: impl IntoIterator<Item = impl Into<Vec<u8>>>,
    ) -> Result<Appended> {
        self.append_one(NewAppend::new(stream, Some(first), events)?)
    }

    pub(crate) fn append_one(&self, append: NewAppend) -> Result<Appended> {
        let mut batch = self.batch();
        batch.stage_append(append);
        batch.commit_with_events()?.appended.pop().ok_or_else(|| Error::internal("an append has no receipt"))
    }
}

/// Events for one stream.
pub(crate) struct NewAppend {
    pub(crate) stream: StreamId,
    /// The number that the first event must have.
    pub(crate) at: Option<u64>,
    pub(crate) events: Vec<NewEvent>,
    /// Whether an event may be stored against an earlier one, and so be tied to it for erasure.
    pub(crate) may_repeat: bool,
    /// If given, the stream must end exactly at `at`, and must have erased exactly these events.
    pub(crate) erased_seen: Option<Ranges>,
}

pub(crate) struct NewEvent {
    /// The bytes, and then the salt.
    pub(in crate::archive) content: Vec<u8>,
    pub(in crate::archive) digest: Digest,
    pub(in crate::archive) packing: Packing,
    pub(in crate::archive) repeats: Option<Repeated>,
    /// As in the event's leaf.
    pub(crate) line: Option<u64>,
}

impl NewEvent {
    /// *Limit* if `bytes` are too many.
    pub(crate) fn new(mut bytes: Vec<u8>) -> Result<Self> {
        limits::check("an event", bytes.len(), limits::EVENT_BYTES)?;
        bytes.reserve_exact(SALT_BYTES);
        bytes.extend(random::bytes::<SALT_BYTES>()?);
        Ok(Self { digest: Digest::of(&bytes), content: bytes, packing: Packing::Raw, repeats: None, line: None })
    }

    /// Sets the `line` of the event's leaf.
    pub(crate) fn at_line(self, line: Option<u64>) -> Self {
        Self { line, ..self }
    }

    /// The event's own bytes.
    pub(crate) fn bytes(&self) -> &[u8] {
        &self.content[..self.content.len() - SALT_BYTES]
    }
}

impl NewAppend {
    pub(crate) fn new(
        stream: &StreamId,
        at: Option<u64>,
        events: impl IntoIterator<Item = impl Into<Vec<u8>>>,
    ) -> Result<Self> {
        let events = events.into_iter().map(|bytes| NewEvent::new(bytes.into())).collect::<Result<_>>();
        let events = events.map_err(|error| error.with_context(stream))?;
        Ok(Self { stream: stream.clone(), at, events, may_repeat: true, erased_seen: None })
    }

    /// An append, with no event yet, that holds only while the stream has this `end` and these `erased` events.
    pub(crate) fn planned(stream: &StreamId, end: u64, erased: Ranges) -> Self {
        Self { stream: stream.clone(), at: Some(end), events: Vec::new(), may_repeat: false, erased_seen: Some(erased) }
    }

    /// An append, with no event yet, that comes just after this one.
    pub(crate) fn after(&self) -> Self {
        let (at, erased_seen) = (self.at.map(|at| at + self.events.len() as u64), self.erased_seen.clone());
        Self { stream: self.stream.clone(), at, events: Vec::new(), may_repeat: self.may_repeat, erased_seen }
    }

    /// How many bytes the events have.
    pub(crate) fn size(&self) -> usize {
        self.events.iter().map(|event| event.content.len()).sum()
    }

    /// Decides how the events of `appends`, which are committed together, are to be stored.
    pub(in crate::archive) fn pack_all(archive: &Archive, appends: &mut [&mut Self], threads: usize) -> Result<()> {
        if appends.is_empty() || archive.compression_or(Compression::On) == Compression::Off {
            return Ok(());
        }
        let repeated = repeats::find(archive, appends)?;
        let events = Vec::from_iter(appends.iter().flat_map(|append| &append.events).zip(&repeated));
        let packings = threads::map(&events, threads, |(event, repeats)| match repeats {
            Some(_) => Packing::Repeating,
            None if event.content.len() < LEAST_COMPRESSED_BYTES => Packing::Raw,
            None => Packing::unchunked(&event.content, Compression::On),
        });
        let events = appends.iter_mut().flat_map(|append| &mut append.events);
        for ((event, packing), repeats) in events.zip(packings).zip(repeated) {
            (event.packing, event.repeats) = (packing, repeats);
        }
        Ok(())
    }
}
