//! Searching the content of ROMs and of streams' events, a page at a time.

use std::cell::{Cell, RefCell};
use std::iter;
use std::ops::Range;
use std::rc::Rc;
use std::str::FromStr;

use regex::bytes::Regex;

use super::{Page, Query, Record};
use crate::archive::{Filter, RomInfo};
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::limits;
use crate::base::stream_id::{AnyId, StreamId};
use crate::transfer::{Lines, Search, SearchHit, first_hit_in_event};
use crate::worldspace::paging::{Row, unknown_position};
use crate::worldspace::view::View;

/// How much of a matching line is given before the start of the match, and after that start.
const BEFORE_BYTES: usize = 200;
const AFTER_BYTES: usize = 400;

/// A line that matches. Of a long line, the three texts are only the part around the match.
pub struct Found {
    pub id: AnyId,
    /// A ROM's line, or an event's number.
    pub position: u64,
    pub before: String,
    pub matched: String,
    pub after: String,
}

impl Found {
    fn new(id: AnyId, position: u64, line: &str, found: Range<usize>) -> Self {
        let last = found.start.saturating_add(AFTER_BYTES);
        let cuts = [found.start.saturating_sub(BEFORE_BYTES), found.start, found.end.clamp(found.start, last), last];
        let cuts = cuts.map(|at| line.floor_char_boundary(at));
        let [before, matched, after] = [0, 1, 2].map(|part| line[cuts[part]..cuts[part + 1]].to_owned());
        Self { id, position, before, matched, after }
    }
}

/// The records that a search could not read, or not all of, because they are damaged or not to be trusted.
#[derive(Default)]
pub struct Unsearched(RefCell<Vec<AnyId>>);

impl Unsearched {
    fn note(&self, id: AnyId) {
        if self.0.borrow().last() != Some(&id) {
            self.0.borrow_mut().push(id);
        }
    }
}

/// What a search does about a record that it cannot read. With no list, damage fails the search.
type Noting<'v> = Option<&'v Unsearched>;

/// Notes that `id` is passed over for `error`, or else gives the error back.
fn pass_over(unsearched: Noting<'_>, id: AnyId, error: Error) -> Result<()> {
    match (unsearched, error.kind()) {
        (Some(unsearched), ErrorKind::Corrupt | ErrorKind::Untrusted) => unsearched.note(id),
        (None, ErrorKind::Untrusted) => {}
        _ => return Err(error),
    }
    Ok(())
}

/// How far a search has come, written `SEEN:RECORD`.
pub struct SearchPosition {
    /// How many lines or events of the record have been searched. 0 means all of them.
    pub seen: u64,
    /// The record's position in the listing that is searched.
    pub record: String,
}

impl FromStr for SearchPosition {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        let (seen, record) = text.split_once(':').ok_or(())?;
        Ok(Self { seen: seen.parse().map_err(drop)?, record: record.to_owned() })
    }
}

type Hits<'v> = Box<dyn Iterator<Item = Result<Row<Found>>> + 'v>;

/// The ROM of the latest hit, and the state of its lines just before that hit. If the page ends in that ROM, this state
/// is cached for the next page.
type BeforeHit = Cell<Option<(Rc<RomInfo>, Lines)>>;

impl View {
    /// The lines of ROMs, and the events, that have `text` in either case. The records come in the order of a flat
    /// [`record_page`](Self::record_page). An event gives only its first such line. Also gives the
    /// ids of the records that could not be searched.
    pub fn search_page(
        &self,
        query: &Query,
        text: &str,
        after: Option<String>,
        limit: usize,
    ) -> Result<(Page<Found>, Vec<AnyId>)> {
        let filter = self.record_filter(query)?;
        limits::check("the text to find", text.len(), limits::NOTE_BYTES)?;
        let regex = Search::literal(text).ignore_case(true).compile()?;
        let after = self.position::<SearchPosition>(after)?;
        let unfinished = after.as_ref().filter(|after| after.seen > 0 && after.record.starts_with(&query.prefix));
        let unfinished = unfinished.map(|after| Ok((self.record(&after.record)?, after.seen))).transpose()?;
        let records = self.flat_records(query, &filter, after.map(|after| after.record).unwrap_or_default())?;
        // Most records have no hit, so only the time that a page has taken ends it.
        let records = records.map(|row| row.map(Row::uncounted));
        let unsearched = Unsearched::default();
        let page = self.search(&regex, &filter, unfinished, records, Some(limit), Some(&unsearched))?;
        Ok((page, unsearched.0.into_inner()))
    }

    /// The ROM or the stream with this id. Whatever else is there, the answer is the same.
    fn record(&self, id: &str) -> Result<Record> {
        let record = match id.parse() {
            Ok(AnyId::Rom(rom)) => self.rom(&rom.into()).map(|rom| Record::Rom(Box::new(rom))),
            Ok(AnyId::Stream(stream)) if self.reads(stream.namespace()) => {
                self.archive().stream_info(&stream).map(|stream| Record::Stream(Box::new(stream)))
            }
            _ => Err(unknown_position()),
        };
        record.map_err(|error| if error.is_incidental() { error } else { unknown_position() })
    }

    /// One page of the hits in `records`. If the last page ended inside a record, this one begins with the rest of that
    /// `unfinished` record. Events outside the span of `filter` are left out.
    pub(in crate::worldspace) fn search(
        &self,
        regex: &Regex,
        filter: &Filter,
        unfinished: Option<(Record, u64)>,
        records: impl Iterator<Item = Result<Row<Record>>>,
        limit: Option<usize>,
        unsearched: Noting<'_>,
    ) -> Result<Page<Found>> {
        let before_hit = &BeforeHit::new(None);
        let unfinished = unfinished.map(|(record, seen)| Ok((record.into_row(), seen)));
        let rows = unfinished.into_iter().chain(records.map(|row| Ok((row?, 0)))).flat_map(|scan: Result<_>| {
            // Each record gives a row for each hit, and then one for its end, at which a page may stop.
            let rows = scan.map(|(row, seen): (Row<Record>, u64)| {
                let (record, end) = row.split(|position| format!("0:{position}"));
                let hits: Hits<'_> = match record {
                    Some(Record::Rom(rom)) if !rom.is_erased() => {
                        let id = AnyId::from(rom.id());
                        let untrusted = || Err(Error::untrusted("a stolen key signed it"));
                        let hits = if rom.is_trusted() {
                            self.hits_in_rom(*rom, seen, regex, before_hit)
                        } else {
                            untrusted()
                        };
                        let hits = hits.unwrap_or_else(|error| Box::new(iter::once(Err(error))));
                        // A ROM's hits end at its first error.
                        Box::new(hits.map_while(move |hit| match hit {
                            Err(error) => pass_over(unsearched, id.clone(), error).err().map(Err),
                            hit => Some(hit),
                        }))
                    }
                    Some(Record::Stream(info)) => self.hits_in_stream(info.stream, seen, regex, filter, unsearched),
                    _ => Box::new(iter::empty()),
                };
                Box::new(hits.chain([Ok(end)])) as Hits<'_>
            });
            rows.unwrap_or_else(|error| Box::new(iter::once(Err(error))))
        });
        let page = Page::from(self.filtered_page(filter, limit, rows)?);
        let inside = page.next.as_ref().and_then(|next| next.parse::<SearchPosition>().ok());
        if let (Some(position), Some((rom, lines))) = (inside.filter(|position| position.seen > 0), before_hit.take())
            && position.record == rom.id().as_str()
        {
            self.space.read_cache.keep_lines(&rom, position.seen, lines);
        }
        Ok(page)
    }

    fn hits_in_rom<'v>(
        &self,
        rom: RomInfo,
        seen: u64,
        regex: &'v Regex,
        before_hit: &'v BeforeHit,
    ) -> Result<Hits<'v>> {
        let (mut lines, rom) = (self.space.read_cache.lines(self.archive(), &rom, seen)?, Rc::new(rom));
        let next_hit = move || {
            let (before, hit) = (lines.clone(), lines.next_hit(regex)?);
            before_hit.set(Some((rom.clone(), before)));
            Some(hit)
        };
        let is_seen = move |hit: &Result<SearchHit>| hit.as_ref().is_ok_and(|hit| hit.line <= seen);
        let row = |SearchHit { id, line, text, range, .. }| {
            Row::shown(format!("{line}:{id}"), Some(Found::new(id.into(), line, &text, range)))
        };
        Ok(Box::new(iter::from_fn(next_hit).skip_while(is_seen).map(move |hit| hit.map(row))))
    }

    fn hits_in_stream<'v>(
        &'v self,
        stream: StreamId,
        seen: u64,
        regex: &'v Regex,
        filter: &'v Filter,
        unsearched: Noting<'v>,
    ) -> Hits<'v> {
        let events = self.archive().events(&stream).starting_at(seen).zip(seen..u64::MAX);
        Box::new(events.map(move |(event, seq)| {
            let hit = match event {
                Ok(event) if filter.keeps_time(event.saved_at()) => first_hit_in_event(event, regex),
                Ok(_) => None,
                Err(error) => {
                    pass_over(unsearched, (&stream).into(), error).map(|()| None).map_err(|it| self.redacted(it))?
                }
            };
            let found = hit.map(|hit| Found::new(hit.id, seq, &hit.text, hit.range));
            Ok(Row::shown(format!("{}:{stream}", seq + 1), found).uncounted())
        }))
    }
}
