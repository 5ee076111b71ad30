//! Listing streams, and appending to them.

#![allow(clippy::too_many_arguments, reason = "an operation's arguments are named on the wire")]

use serde::Serialize;
use wip_interface::{OperationResult, WipType, interface};

use super::Target;
use super::labels::filter_of;
use crate::archive::StreamInfo;
use crate::base::error::{Error, ErrorCause, Result};
use crate::base::limits;
use crate::base::stream_id::StreamId;
use crate::worldspace::Right;
use crate::worldspace::browse::Query;
use crate::worldspace::documents::{EventEncoding, ValueText};
use crate::worldspace::paging::Row;
use crate::worldspace::tree::{STREAMS_PATH, path_of_stream};
use crate::worldspace::values::{Json, Outcome, attempt};

/// The streams below this object. A stream is an append-only log of events, such as the steps of an agent's session.
#[interface]
pub trait Streams {
    /// Lists the streams, in the order of their ids. Each is as `info` gives it, and `events` on its `entry` reads it.
    /// While a page has `next`, pass that as `after` to get more.
    fn list(
        &self,
        /// Only those whose path, from this object on, begins with this.
        prefix: Option<String>,
        /// Only those with all of these labels, each `key=value`.
        labels: Option<Vec<String>>,
        /// Only those whose last event is from this date or time on, such as `2026-06-04` or `2026-06-04T09:30:00Z`.
        since: Option<String>,
        /// Only those whose first event is from this date or time, or earlier.
        until: Option<String>,
        after: Option<String>,
        limit: Option<usize>,
    ) -> OperationResult<Outcome<StreamPage>>;
}

/// Recording events.
#[interface]
pub trait Appending {
    /// Appends events to a stream: all of them, or none. The first append makes the stream. Events are numbered from 0
    /// and can never be changed. Gives `entry`, `stream`, `first`, `count`, `added`, `next` and `created`.
    fn append(
        &self,
        /// `stream://NAMESPACE/NAME`. The name may have several segments.
        id: String,
        /// An array of 1 to 10,000 events. A string is stored as its text, and any other value as its JSON, as written.
        events: ValueText,
        /// Whether every event is a string of base64, which stands for its bytes.
        base64: Option<bool>,
        /// The number that the first event must get: 0, or the `next` of your last append. It makes the call safe to
        /// repeat, since the same events at that number change nothing. Anything else is a conflict that gives `next`.
        at: Option<u64>,
        /// Labels for the whole stream, each `key=value`. They take the right `label`. A label stays for good, so it
        /// should hold an opaque id and no personal data.
        labels: Option<Vec<String>>,
    ) -> OperationResult<Outcome<Json>>;
}

#[derive(WipType)]
pub struct StreamPage {
    items: Vec<Json>,
    next: Option<String>,
}

/// The library's JSON of something about `stream`, with the stream's path added as `entry`.
pub(super) fn with_entry(stream: &StreamId, value: &impl Serialize) -> Result<Json> {
    #[derive(Serialize)]
    struct WithEntry<T> {
        entry: String,
        #[serde(flatten)]
        value: T,
    }

    Json::of(&WithEntry { entry: path_of_stream(stream), value })
}

impl Streams for Target {
    fn list(
        &self,
        prefix: Option<String>,
        labels: Option<Vec<String>>,
        since: Option<String>,
        until: Option<String>,
        after: Option<String>,
        limit: Option<usize>,
    ) -> OperationResult<Outcome<StreamPage>> {
        attempt(|| {
            let (view, query) = (&self.view, Query::parse(prefix, None, since, until)?);
            let (span, prefix) = (query.filter()?, query.prefix);
            let path = format!("{}/{prefix}", self.path);
            let prefix = path.replacen(STREAMS_PATH, StreamId::PREFIX, 1);
            let after = view.position::<StreamId>(after)?.map(|id| id.to_string());
            // No index has the times. So each stream outside the span is a row, at which a page can end.
            let row = |info: StreamInfo| {
                let item = span.keeps_stream(&info).then(|| with_entry(&info.stream, &info)).transpose()?;
                Ok(Row::shown(&info.stream, item).weighing(info.labels.len() * limits::LABEL_BYTES))
            };
            let rows = view.streams(&prefix, after, filter_of(labels)?).map(|info| info.and_then(row));
            view.page(limit, rows).map(|(items, next)| StreamPage { items, next })
        })
    }
}

impl Appending for Target {
    fn append(
        &self,
        id: String,
        events: ValueText,
        base64: Option<bool>,
        at: Option<u64>,
        labels: Option<Vec<String>>,
    ) -> OperationResult<Outcome<Json>> {
        attempt(|| {
            let (view, stream) = (&self.view, id.parse::<StreamId>()?);
            view.require_namespace(stream.namespace())?;
            let host = self.labelling(labels)?;
            let events =
                events.events(if base64 == Some(true) { EventEncoding::Base64 } else { EventEncoding::Text })?;
            let appended = match at {
                Some(first) => self
                    .require_no_guess(&stream, first, events.len() as u64)
                    .and_then(|()| host.archive().append_at(&stream, first, events)),
                None => host.archive().append_all(&stream, events),
            };
            with_entry(&stream, &appended.map_err(|error| view.redacted_if_damage(error))?)
        })
    }
}

impl Target {
    /// An append at a number that is taken succeeds only with the same bytes, so it can confirm a guess of them. A
    /// subject that may not read may therefore repeat only its own events.
    fn require_no_guess(&self, stream: &StreamId, first: u64, count: u64) -> Result<()> {
        if self.view.subject.may(Right::Read) {
            return Ok(());
        }
        self.view.archive().with_ledger(|ledger| {
            let (end, mut foreign) = (ledger.stream_end(stream)?, None);
            let taken = first.min(end)..first.saturating_add(count).min(end);
            ledger.each_event_write(stream, taken, |(seq, _), _, subject| {
                if subject != self.view.subject.name() {
                    foreign.get_or_insert(seq);
                }
            })?;
            let Some(seq) = foreign else { return Ok(()) };
            Err(Error::conflict(format!("event {seq} of {stream} is someone else's; its next event is number {end}"))
                .with_cause(ErrorCause::NextEvent(end))
                .with_help("append at the next number"))
        })
    }
}
