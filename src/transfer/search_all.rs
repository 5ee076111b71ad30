//! Searching everything that has content: ROMs, then the events of streams, then the records of runs.

use std::iter;
use std::ops::{Deref, Range};
use std::sync::Arc;

use encoding_rs::Encoding;
use regex::bytes::Regex;

use super::lines::matching_part;
use super::search::{self, Search, SearchHit};
use crate::archive::{Event, Reader};
use crate::base::error::Result;
use crate::base::id::RunId;
use crate::base::stream_id::{AnyId, StreamId};

/// A line of a ROM, an event or a run's records that matches a [`Search`].
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
#[non_exhaustive]
pub struct AnyHit {
    /// The ROM, the stream or the run.
    pub id: AnyId,
    /// In a stream, the event's number.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub seq: Option<u64>,
    /// In a run, the number of the segment, which is the records of one commit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub segment: Option<u64>,
    /// The line's number in the ROM, the event or the segment, from 1.
    pub line: u64,
    /// As [`SearchHit::text`].
    pub text: String,
    /// As [`SearchHit::trusted`].
    pub trusted: bool,
    /// Where in `text` the first match is.
    #[serde(skip)]
    pub range: Range<usize>,
}

impl From<SearchHit> for AnyHit {
    fn from(SearchHit { id, line, text, trusted, range }: SearchHit) -> Self {
        Self { id: id.into(), seq: None, segment: None, line, text, trusted, range }
    }
}

pub(super) fn hits(reader: &Reader, search: &Search) -> Result<impl Iterator<Item = Result<AnyHit>> + Send + use<>> {
    let in_roms = search::hits(reader, search)?.map(|hit| hit.map(AnyHit::from));
    let (regex, trusted) = (Arc::new(search.compile()?), reader.is_pinned());
    let (for_streams, for_runs) = (reader.clone(), reader.clone());
    let events = flatten(reader.streams(&search.prefix), move |info| Ok(events_of(&for_streams, info.stream)));
    let segments = flatten(runs_starting_with(reader, &search.prefix), move |run| segments_of(&for_runs, run));
    Ok(in_roms.chain(flatten(events.chain(segments), move |piece| Ok(piece.hits(regex.clone(), trusted)))))
}

/// The items that `open` gives for each of `sources`. An error from either takes the place of a source's items.
fn flatten<S, T, I: Iterator<Item = Result<T>>>(
    sources: impl Iterator<Item = Result<S>>,
    mut open: impl FnMut(S) -> Result<I>,
) -> impl Iterator<Item = Result<T>> {
    sources.flat_map(move |source| {
        let (items, error) = source.and_then(&mut open).map_or_else(|error| (None, Some(error)), |it| (Some(it), None));
        items.into_iter().flatten().chain(error.map(Err))
    })
}

/// An event or a segment.
struct Piece {
    id: AnyId,
    seq: Option<u64>,
    segment: Option<u64>,
    bytes: Vec<u8>,
}

impl Piece {
    /// `None` if the event is erased.
    fn of_event(event: Event) -> Option<Self> {
        let (id, seq) = ((&event.leaf.stream).into(), Some(event.seq()));
        Some(Self { id, seq, segment: None, bytes: event.into_bytes()? })
    }

    fn hits(self, regex: impl Deref<Target = Regex>, trusted: bool) -> impl Iterator<Item = Result<AnyHit>> {
        let Self { id, seq, segment, mut bytes } = self;
        if let Some((encoding, _)) = Encoding::for_bom(&bytes) {
            bytes = encoding.decode_with_bom_removal(&bytes).0.into_owned().into_bytes();
        }
        let (mut offset, mut line) = (0, 0);
        iter::from_fn(move || {
            while let Some(rest @ [_, ..]) = bytes.get(offset..) {
                let length = memchr::memchr(b'\n', rest).unwrap_or(rest.len());
                (offset, line) = (offset + length + 1, line + 1);
                // A segment's first line is its header, whose random salt would match by chance.
                let is_header = segment.is_some() && line == 1;
                if !is_header && let Some((text, range)) = matching_part(&rest[..length], &regex) {
                    return Some(Ok(AnyHit { id: id.clone(), seq, segment, line, text, trusted, range }));
                }
            }
            None
        })
    }
}

fn events_of(reader: &Reader, stream: StreamId) -> impl Iterator<Item = Result<Piece>> + use<> {
    reader.events(&stream).filter_map(|event| event.map(Piece::of_event).transpose())
}

/// The first line that matches in a trusted event.
#[cfg(any(feature = "server", feature = "mcp"))]
pub(crate) fn first_hit_in_event(event: Event, regex: &Regex) -> Option<AnyHit> {
    Piece::of_event(event)?.hits(regex, true).next()?.ok()
}

fn segments_of(reader: &Reader, run: RunId) -> Result<impl Iterator<Item = Result<Piece>> + use<>> {
    let count = if reader.is_run_erased(&run)? { 0 } else { reader.newest_segment(&run)?.leaf.seq + 1 };
    let reader = reader.clone();
    Ok((0..count).map(move |seq| {
        let bytes = reader.segment_bytes(&reader.numbered_segment(&run, seq)?)?;
        Ok(Piece { id: (&run).into(), seq: None, segment: Some(seq), bytes })
    }))
}

/// The runs whose id begins with `prefix`, in order. The iterator ends at its first error.
fn runs_starting_with(reader: &Reader, prefix: &str) -> impl Iterator<Item = Result<RunId>> + use<> {
    let (reader, prefix) = (reader.clone(), prefix.to_owned());
    // The start of a run's id is a valid id itself, and sorts before all others that begin with it.
    let first = match prefix.parse::<RunId>() {
        Ok(run) if reader.last_segment(&run).is_ok_and(|last| last.is_none()) => run_after(&reader, Some(&run)),
        Ok(run) => Some(Ok(run)),
        Err(_) if prefix.is_empty() => run_after(&reader, None),
        Err(_) => None,
    };
    iter::successors(first, move |run| run_after(&reader, Some(run.as_ref().ok()?)))
        .take_while(move |run| run.as_ref().map_or(true, |run| run.as_str().starts_with(&prefix)))
}

fn run_after(reader: &Reader, after: Option<&RunId>) -> Option<Result<RunId>> {
    reader.run_ids(&[], after, 1).map(|mut runs| runs.pop()).transpose()
}
