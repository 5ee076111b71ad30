//! Reading one stream: its events in pages, as they arrive or in parts, and their proofs.
//!
//! Nothing here uses the read cache, so every answer is checked against the ledger as it is at that moment.

use std::ops::Range;
use std::time::{Duration, Instant};

use serde::Serialize;
use serde_json::json;
use wip_interface::{OperationResult, WipType, interface};

use super::Target;
use super::roms::{Content, READ_BYTES};
use super::streams::with_entry;
use crate::archive::Event;
use crate::base::digest::Digest;
use crate::base::error::{Error, Result};
use crate::base::limits;
use crate::worldspace::paging::{PAGE_BYTES, Row};
use crate::worldspace::values::{Json, Outcome, attempt};

/// How often a waiting request looks whether the server is shutting down.
const STOP_POLL: Duration = Duration::from_millis(100);

/// An append-only log of events, which are numbered from 0.
#[interface]
pub trait Stream {
    /// Tells about it: `next` is how many events it has had, and `erased` how many of those are erased. It also gives
    /// `labels`, the times `first_at` and `last_at`, and who wrote the first event.
    fn info(&self) -> OperationResult<Outcome<Json>>;

    /// Gives a page of its events, oldest first. To go on, or to follow the stream, pass `next_from` as `from`.
    fn events(
        &self,
        /// The number of the first event to give; 0 unless given.
        from: Option<u64>,
        /// Stop before the event with this number.
        end: Option<u64>,
        /// Begin this many events before the end. With 0 and `wait_ms`, only what is appended from now on.
        last: Option<u64>,
        /// The most events to give: 100 unless given, and at most 1,000.
        limit: Option<usize>,
        /// The most bytes of content to give in all, up to 8 MiB.
        length: Option<usize>,
        /// If there is no such event yet, wait this long for one, up to 10 seconds. The page is empty if none comes.
        wait_ms: Option<u64>,
    ) -> OperationResult<Outcome<EventPage>>;

    /// Gives one event's exact bytes, or a part of them. Use it for an event that `events` calls `too_large`.
    fn read(
        &self,
        /// The event's number.
        seq: u64,
        /// The byte to start from.
        offset: Option<usize>,
        /// The most bytes to give, up to 32 MiB.
        length: Option<usize>,
    ) -> OperationResult<Outcome<Content>>;

    /// Gives a proof of one event, which anyone can check with its bytes and the verifier key. It shows no other event.
    fn prove(
        &self,
        /// The event's number.
        seq: u64,
    ) -> OperationResult<Outcome<String>>;
}

#[derive(WipType)]
pub struct EventPage {
    /// Each has `seq`, `saved_at`, `saved_by`, `signed_by` and `size`, and then one of: `text`; `base64`, if it is not
    /// UTF-8; `erased`; `too_large`, if it alone is longer than `length`. An event that is damaged or not to be trusted
    /// has only `seq` and `problem`.
    pub items: Vec<Json>,
    /// The number after the last of `items`.
    pub next_from: u64,
    /// Whether there are more of the events that were asked for already.
    pub more: bool,
}

impl Stream for Target {
    fn info(&self) -> OperationResult<Outcome<Json>> {
        attempt(|| {
            let stream = self.stream_id()?;
            with_entry(stream, &self.view.archive().stream_info(stream).map_err(|error| self.view.redacted(error))?)
        })
    }

    fn events(
        &self,
        from: Option<u64>,
        end: Option<u64>,
        last: Option<u64>,
        limit: Option<usize>,
        length: Option<usize>,
        wait_ms: Option<u64>,
    ) -> OperationResult<Outcome<EventPage>> {
        attempt(|| {
            let (stream, length, end) = (self.stream_id()?, length.unwrap_or(PAGE_BYTES), end.unwrap_or(u64::MAX));
            limits::check("`length`", length, PAGE_BYTES)?;
            let end_now = || Ok::<_, Error>(self.view.stream_end(stream)?.min(end));
            let stored_end = end_now()?;
            let start = from.unwrap_or(0).max(last.map_or(0, |last| stored_end.saturating_sub(last)));
            let (page, wait) = (self.event_page(start..stored_end, limit, length)?, self.wait(wait_ms.unwrap_or(0)));
            if !page.items.is_empty() || start >= end || wait.is_zero() {
                return Ok(page);
            }
            self.await_event(start, wait)?;
            self.event_page(start..end_now()?, limit, length)
        })
    }

    fn read(&self, seq: u64, offset: Option<usize>, length: Option<usize>) -> OperationResult<Outcome<Content>> {
        attempt(|| {
            let (stream, length) = (self.stream_id()?, length.unwrap_or(READ_BYTES));
            limits::check("`length`", length, READ_BYTES)?;
            let event = self.view.archive().event(stream, seq).map_err(|error| self.view.redacted_if_damage(error))?;
            let bytes = event.bytes().ok_or_else(|| Error::erased(format!("event {seq} of {stream} was erased")))?;
            Content::of(bytes, Digest::of(bytes), offset.unwrap_or(0), length)
        })
    }

    fn prove(&self, seq: u64) -> OperationResult<Outcome<String>> {
        attempt(|| {
            let proof = self.view.archive().prove_event(self.stream_id()?, seq);
            Ok(proof.map_err(|error| self.view.redacted_if_damage(error))?.to_string())
        })
    }
}

impl Target {
    /// The first of the events with these `numbers`, with up to `length` bytes of content in all.
    fn event_page(&self, numbers: Range<u64>, limit: Option<usize>, length: usize) -> Result<EventPage> {
        let (view, mut room) = (&self.view, length);
        let events = view.archive().events(self.stream_id()?).starting_at(numbers.start).ending_before(numbers.end);
        let rows = numbers.clone().zip(events).map_while(|(seq, event)| {
            let item = match event {
                Ok(event) if event.bytes().is_some_and(|bytes| bytes.len() > length) => too_large(&event),
                Ok(event) => {
                    room = room.checked_sub(event.bytes().map_or(0, <[u8]>::len))?;
                    Json::of(&event)
                }
                Err(error) if error.is_incidental() => Err(error),
                // One bad event must not keep a client from those after it.
                Err(error) => Json::of(&json!({"seq": seq, "problem": view.redacted_if_damage(error).message()})),
            };
            Some(item.map(|item| Row::shown(seq, Some(item))))
        });
        let (items, _) = view.page(limit, rows)?;
        let next_from = numbers.start + items.len() as u64;
        Ok(EventPage { items, next_from, more: next_from < numbers.end })
    }

    /// Returns once the stream has the event `seq`, `wait` has passed, or the server is shutting down.
    fn await_event(&self, seq: u64, wait: Duration) -> Result<()> {
        let (view, end) = (&self.view, Instant::now() + wait);
        let _place = view.space.waiters.admit(view.subject.name())?;
        let mut events = view.archive().events(self.stream_id()?).starting_at(seq);
        loop {
            let left = end.saturating_duration_since(Instant::now());
            if left.is_zero()
                || view.space.drivers.pause.is_requested()
                || events.wait(left.min(STOP_POLL)).map_err(|error| view.redacted(error))?
            {
                return Ok(());
            }
        }
    }
}

/// An event without its content.
fn too_large(event: &Event) -> Result<Json> {
    #[derive(Serialize)]
    struct TooLarge<T> {
        #[serde(flatten)]
        heading: T,
        too_large: bool,
    }

    Json::of(&TooLarge { heading: event.heading(), too_large: true })
}
