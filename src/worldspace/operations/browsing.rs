//! Looking through ROMs and streams together: by folder, by label, by time and by text.

#![allow(clippy::too_many_arguments, reason = "an operation's arguments are named on the wire")]

use wip_interface::{Entry, OperationResult, WipType, interface};

use super::Target;
use super::roms::RomSummary;
use super::streams::with_entry;
use crate::base::error::Result;
use crate::worldspace::browse::{Found, Page, Query, Record};
use crate::worldspace::paging::DEFAULT_LIMIT;
use crate::worldspace::tree::entry_of;
use crate::worldspace::values::{Json, Outcome, attempt};

/// Looking through ROMs and streams together. While a page has `next`, pass that as `after` to get more.
#[interface]
pub trait Browsing {
    /// Lists one level of folders, ROMs and streams. With a label or a time it lists all that match, at any depth, and
    /// with a time the newest ROM comes first.
    fn browse(
        &self,
        /// The start of an id, such as `material://docs/`. Without it, the folders are the schemes.
        prefix: Option<String>,
        /// Only those with all of these labels, each `key=value`.
        labels: Option<Vec<String>>,
        /// Only those written from this date or time on, such as `2026-06-04` or `2026-06-04T09:30:00Z`.
        since: Option<String>,
        /// Only those written at this date or time, or earlier.
        until: Option<String>,
        after: Option<String>,
        limit: Option<usize>,
    ) -> OperationResult<Outcome<BrowsedPage>>;

    /// Finds a text in the lines of ROMs and in the events of streams. The other arguments are as for `browse`.
    fn find(
        &self,
        /// Taken literally, with letters in either case.
        text: String,
        prefix: Option<String>,
        labels: Option<Vec<String>>,
        since: Option<String>,
        until: Option<String>,
        after: Option<String>,
        limit: Option<usize>,
    ) -> OperationResult<Outcome<MatchPage>>;
}

#[derive(WipType)]
pub struct BrowsedPage {
    items: Vec<Browsed>,
    next: Option<String>,
}

/// It has exactly one of its members.
#[derive(Default, WipType)]
pub struct Browsed {
    /// Pass it as `prefix` to look inside.
    folder: Option<String>,
    rom: Option<RomSummary>,
    stream: Option<Json>,
}

impl Browsed {
    fn of(record: Record) -> Result<Self> {
        Ok(match record {
            Record::Folder(prefix) => Self { folder: Some(prefix), ..Self::default() },
            Record::Rom(rom) => Self { rom: Some(RomSummary::of(&rom)?), ..Self::default() },
            Record::Stream(info) => Self { stream: Some(with_entry(&info.stream, &info)?), ..Self::default() },
        })
    }
}

#[derive(WipType)]
pub struct MatchPage {
    items: Vec<Match>,
    next: Option<String>,
    /// The ids of the records that this page could not search, because they are damaged or not to be trusted.
    unsearched: Vec<String>,
}

/// A line, or of a long one the part around the match.
#[derive(WipType)]
pub struct Match {
    entry: Entry,
    id: String,
    /// A ROM's line, from 1, or an event's number.
    position: u64,
    before: String,
    matched: String,
    after: String,
}

impl Match {
    fn of(Found { id, position, before, matched, after }: Found) -> Result<Self> {
        Ok(Self { entry: entry_of(&id)?, id: id.to_string(), position, before, matched, after })
    }
}

impl Browsing for Target {
    fn browse(
        &self,
        prefix: Option<String>,
        labels: Option<Vec<String>>,
        since: Option<String>,
        until: Option<String>,
        after: Option<String>,
        limit: Option<usize>,
    ) -> OperationResult<Outcome<BrowsedPage>> {
        attempt(|| {
            let query = Query::parse(prefix, labels, since, until)?;
            let Page { items, next } = self.view.record_page(&query, after, limit.unwrap_or(DEFAULT_LIMIT))?;
            Ok(BrowsedPage { items: items.into_iter().map(Browsed::of).collect::<Result<_>>()?, next })
        })
    }

    fn find(
        &self,
        text: String,
        prefix: Option<String>,
        labels: Option<Vec<String>>,
        since: Option<String>,
        until: Option<String>,
        after: Option<String>,
        limit: Option<usize>,
    ) -> OperationResult<Outcome<MatchPage>> {
        attempt(|| {
            let query = Query::parse(prefix, labels, since, until)?;
            let (Page { items, next }, unsearched) =
                self.view.search_page(&query, &text, after, limit.unwrap_or(DEFAULT_LIMIT))?;
            let unsearched = unsearched.iter().map(ToString::to_string).collect();
            Ok(MatchPage { items: items.into_iter().map(Match::of).collect::<Result<_>>()?, next, unsearched })
        })
    }
}
