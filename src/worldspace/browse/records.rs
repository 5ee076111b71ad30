//! Listing ROMs and streams together: one folder at a time, or all that have a label.
//!
//! A *range* is the start of an id, with a whole scheme. A listing reads only the ranges that the subject may read, so
//! other namespaces cost nothing and leave no trace. Dumps are the exception, since they are not sorted by who may see
//! them. A record's position is its id.

use std::iter;
use std::sync::Arc;

use super::{Page, Query};
use crate::archive::{Filter, RomInfo, StreamInfo, Timeline, path_prefix};
use crate::base::error::Result;
use crate::base::id::{RomId, RomKind};
use crate::base::label::Label;
use crate::base::limits;
use crate::base::stream_id::{AnyId, StreamId};
use crate::worldspace::paging::{Row, in_chunks, unknown_position};
use crate::worldspace::view::{View, narrowed};

const IDS_PER_READ: usize = 64;
/// How many dumps are looked at to tell whether the subject may see any.
const DUMPS_TRIED: usize = 256;

/// An item of a listing of ROMs and streams.
pub enum Record {
    /// The start of some ids. It ends in `/`.
    Folder(String),
    Rom(Box<RomInfo>),
    Stream(Box<StreamInfo>),
}

impl Record {
    pub(super) fn id(&self) -> &str {
        match self {
            Self::Folder(prefix) => prefix,
            Self::Rom(rom) => rom.id().as_str(),
            Self::Stream(stream) => stream.stream.as_str(),
        }
    }

    pub(super) fn into_row(self) -> Row<Self> {
        let labels = if let Self::Stream(stream) = &self { stream.labels.len() } else { 0 };
        Row::shown(self.id().to_owned(), Some(self)).weighing(labels * limits::LABEL_BYTES)
    }
}

pub(super) type Records<'v> = Box<dyn Iterator<Item = Result<Row<Record>>> + 'v>;

impl View {
    /// The ROMs and streams that the query keeps.
    ///
    /// With no label and no time, this is one level, in which a folder stands for all that is below it. Otherwise it is
    /// flat. With a time the ROMs come newest first. Everything else is in the order of the names, and streams come last.
    pub fn record_page(&self, query: &Query, after: Option<String>, limit: usize) -> Result<Page<Record>> {
        let (filter, after) = (self.record_filter(query)?, self.position::<String>(after)?.unwrap_or_default());
        let rows = match &query.prefix {
            _ if filter != Filter::new() => self.flat_records(query, &filter, after)?,
            prefix if prefix.contains("://") => self.level(prefix.clone(), after)?,
            prefix => self.schemes(prefix.clone(), after),
        };
        self.filtered_page(&filter, Some(limit), rows).map(Page::from)
    }

    /// The query's filter, if the subject may list ROMs and streams.
    pub(super) fn record_filter(&self, query: &Query) -> Result<Filter> {
        self.require_right_to("collection", "list ROMs")?;
        self.require_right_to("streams", "list streams")?;
        query.filter()
    }

    /// Every ROM and stream after the position `after` that the query keeps. `filter` is the query's.
    pub(super) fn flat_records<'v>(&'v self, query: &Query, filter: &'v Filter, after: String) -> Result<Records<'v>> {
        let (streams, roms): (Vec<_>, Vec<_>) =
            self.ranges(&query.prefix).partition(|range| range.starts_with(StreamId::PREFIX));
        let timeline = self.timeline_for(query)?;
        let mut parts = Vec::new();
        if !after.starts_with(StreamId::PREFIX) && !roms.is_empty() {
            match filter.labels.first() {
                _ if query.has_span() => parts.push(self.roms_by_time(roms, filter, timeline.clone(), &after)?),
                Some(label) => parts.extend(roms.into_iter().map(|range| self.labelled(label, range, filter, &after))),
                None => parts = roms.iter().map(|range| self.in_order(range, &after)).collect::<Result<_>>()?,
            }
        }
        // Whatever else a position is, it comes before every stream.
        let after = if after.starts_with(StreamId::PREFIX) { after } else { String::new() };
        parts.extend(streams.into_iter().map(|range| match filter.labels.first() {
            Some(label) => self.labelled(label, range, filter, &after),
            None => self.streams_in_span(range, filter, timeline.clone(), after.clone()),
        }));
        Ok(Box::new(parts.into_iter().flatten()))
    }

    /// The ranges within `prefix` that the subject may read, in order.
    fn ranges(&self, prefix: &str) -> impl Iterator<Item = String> + use<> {
        let of_scheme = |scheme: String| match &self.subject.namespaces {
            Some(names) if !is_about_dumps(&scheme) => names.iter().map(|name| format!("{scheme}{name}/")).collect(),
            _ => vec![scheme],
        };
        narrowed(every_scheme().flat_map(of_scheme).collect(), prefix)
    }

    /// A folder for each scheme that begins with `prefix` and has something that the subject may see.
    fn schemes(&self, prefix: String, after: String) -> Records<'_> {
        let row = |scheme: String| {
            for row in self.in_order(&scheme, "")?.take(DUMPS_TRIED) {
                if row?.item().is_some() {
                    return Ok(Some(Record::Folder(scheme).into_row()));
                }
            }
            Ok(None)
        };
        let schemes = every_scheme().filter(move |scheme| scheme.starts_with(&prefix) && *scheme > after);
        Box::new(schemes.filter_map(move |scheme| row(scheme).transpose()))
    }

    /// The records whose id has no `/` after `prefix`, and a folder for the others. Each folder costs one seek.
    fn level(&self, prefix: String, mut after: String) -> Result<Records<'_>> {
        let mut rows = self.in_order(&prefix, &after)?;
        let mut next = move || {
            let Some(row) = rows.next().transpose()? else { return Ok(None) };
            let below = row.item().and_then(|record| record.id().strip_prefix(&prefix)?.split_once('/'));
            let Some(folder) = below.map(|(segment, _)| format!("{prefix}{segment}/")) else { return Ok(Some(row)) };
            if folder == after {
                // The seek lands inside the folder only if a name there begins with the last of all characters.
                return Ok(Some(Row::shown(folder, None)));
            }
            (rows, after) = (self.in_order(&prefix, &folder)?, folder.clone());
            Ok(Some(Record::Folder(folder).into_row()))
        };
        Ok(Box::new(iter::from_fn(move || next().transpose())))
    }

    /// The records of one scheme whose id begins with `prefix`, after the id or the whole folder `after`.
    fn in_order(&self, prefix: &str, after: &str) -> Result<Records<'_>> {
        let past_folder = after.ends_with('/').then(|| format!("{after}{}", char::MAX));
        if prefix.starts_with(StreamId::PREFIX) {
            let streams = self.streams(prefix, past_folder.or(Some(after.to_owned())), Filter::new());
            return Ok(Box::new(streams.map(|stream| Ok(Record::Stream(Box::new(stream?)).into_row()))));
        }
        let after = match past_folder {
            _ if after.is_empty() => None,
            Some(text) => Some(path_prefix(&text)),
            None => Some(after.parse::<RomId>().map_err(|_| unknown_position())?.path()),
        };
        let (roms, prefix) = (self.roms_after_path(&path_prefix(prefix), after, Filter::new()), prefix.to_owned());
        // A stored path has an extension, which the prefix must not match.
        Ok(Box::new(roms.map(move |rom| Ok(self.rom_row(rom?, |rom| rom.id().as_str().starts_with(&prefix))))))
    }

    pub(in crate::worldspace) fn rom_row(&self, rom: RomInfo, is_wanted: impl FnOnce(&RomInfo) -> bool) -> Row<Record> {
        match rom {
            rom if !self.shows(&rom) => Row::hidden(rom.id()),
            rom if is_wanted(&rom) => Record::Rom(Box::new(rom)).into_row(),
            rom => Row::shown(rom.id(), None),
        }
    }

    fn stream_row(&self, stream: &StreamId, filter: &Filter) -> Result<Row<Record>> {
        Ok(match self.archive().stream_info(stream)? {
            info if filter.keeps_stream(&info) => Record::Stream(Box::new(info)).into_row(),
            _ => Row::shown(stream, None),
        })
    }

    /// The records in `range` that `filter` keeps, from the index of `label`, which is one of its labels.
    fn labelled<'v>(&'v self, label: &'v Label, range: String, filter: &'v Filter, after: &str) -> Records<'v> {
        let (archive, after) = (self.archive(), after.to_owned());
        let ids = in_chunks(None, move |last: Option<&AnyId>| {
            archive.ids_with_label(label, &range, last.map_or(&after, AnyId::as_str), IDS_PER_READ)
        });
        let row = move |id: AnyId| match (&id, filter.keeps_labels(archive, &id)?) {
            (AnyId::Rom(rom), is_kept) => Ok(self.rom_row(archive.info_as_signed(rom)?, |_| is_kept)),
            (AnyId::Stream(stream), true) => self.stream_row(stream, filter),
            (AnyId::Stream(_), false) => Ok(Row::shown(&id, None)),
            (AnyId::Run(_), _) => Ok(Row::hidden(&id)),
        };
        Box::new(ids.map(move |id| id.and_then(row).map_err(|error| self.redacted(error))))
    }

    /// The streams in `range` that meet the span of `filter`. No index has their times, but the timeline rules most of
    /// the others out with no leaf read.
    fn streams_in_span<'v>(
        &'v self,
        range: String,
        filter: &'v Filter,
        timeline: Arc<Timeline>,
        after: String,
    ) -> Records<'v> {
        let archive = self.archive();
        let ids = in_chunks(None, move |last: Option<&StreamId>| {
            archive.stream_after(&range, last.map_or(&after, StreamId::as_str)).map(Vec::from_iter)
        });
        let row = move |id: StreamId| match archive.may_keep_stream(&id, filter, &timeline)? {
            true => self.stream_row(&id, filter),
            false => Ok(Row::shown(id, None).uncounted()),
        };
        Box::new(ids.map(move |id| id.and_then(&row).map_err(|error| self.redacted(error))))
    }
}

/// Each scheme with its `://`, in order.
fn every_scheme() -> impl Iterator<Item = String> {
    RomKind::ALL.iter().map(|kind| format!("{}://", kind.scheme())).chain([StreamId::PREFIX.to_owned()])
}

fn is_about_dumps(range: &str) -> bool {
    range.split_once("://").is_some_and(|(scheme, _)| scheme == RomKind::Dump.scheme())
}
