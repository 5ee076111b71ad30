//! Listing and searching ROMs, and listing namespaces.

use std::cell::Cell;
use std::rc::Rc;
use std::str::FromStr;

use regex::bytes::RegexBuilder;
use wip_interface::{Entry, OperationResult, WipType, interface};

use super::Target;
use super::labels::filter_of;
use super::roms::RomSummary;
use crate::archive::{Filter, RomInfo};
use crate::base::error::{Error, Result};
use crate::base::id::RomId;
use crate::base::limits;
use crate::transfer::SearchHit;
use crate::worldspace::paging::Row;
use crate::worldspace::tree::{Node, entry, path_of, rom_entry};
use crate::worldspace::values::{Outcome, attempt};

/// How much of a matching line is given before the start of the match, and after that start.
const BEFORE_BYTES: usize = 200;
const AFTER_BYTES: usize = 400;

/// The ROMs below this object, a page at a time. While a page has `next`, pass that as `after` to get more.
#[interface]
pub trait Collection {
    /// Lists the ROMs, in the order of their paths.
    fn list(
        &self,
        /// Only those whose path, from this object on, begins with this.
        prefix: Option<String>,
        /// Only those with all of these labels, each `key=value`.
        labels: Option<Vec<String>>,
        after: Option<String>,
        limit: Option<usize>,
    ) -> OperationResult<Outcome<RomPage>>;

    /// Finds the lines of their content that match.
    fn search(
        &self,
        /// A regular expression.
        pattern: String,
        ignore_case: Option<bool>,
        after: Option<String>,
        limit: Option<usize>,
    ) -> OperationResult<Outcome<HitPage>>;
}

/// One kind of ROM, or the streams.
#[interface]
pub trait Kind {
    /// Lists the namespaces. Up to 64 are also this object's children; of more, none is.
    fn namespaces(&self, after: Option<String>, limit: Option<usize>) -> OperationResult<Outcome<EntryPage>>;
}

#[derive(WipType)]
pub struct RomPage {
    pub items: Vec<RomSummary>,
    pub next: Option<String>,
}

#[derive(WipType)]
pub struct EntryPage {
    pub items: Vec<Entry>,
    pub next: Option<String>,
}

#[derive(WipType)]
pub struct HitPage {
    items: Vec<Hit>,
    next: Option<String>,
}

#[derive(WipType)]
pub struct Hit {
    entry: Entry,
    id: String,
    line: u64,
    /// The line, or of a long one the part around the match.
    text: String,
}

impl Collection for Target {
    fn list(
        &self,
        prefix: Option<String>,
        labels: Option<Vec<String>>,
        after: Option<String>,
        limit: Option<usize>,
    ) -> OperationResult<Outcome<RomPage>> {
        attempt(|| {
            let (view, prefix) = (&self.view, prefix.unwrap_or_default());
            limits::check("`prefix`", prefix.len(), limits::NOTE_BYTES)?;
            let (prefix, filter) = (format!("{}/{prefix}", self.path), filter_of(labels)?);
            let rows = view.roms(&prefix[1..], view.position(after)?, filter.clone()).map(|rom| {
                let rom = rom?;
                if !view.shows(&rom) {
                    return Ok(Row::hidden(rom.id()));
                }
                // A stored path has an extension, which the prefix must not match.
                let summary = path_of(rom.id()).starts_with(&prefix).then(|| RomSummary::of(&rom));
                Ok(Row::shown(rom.id(), summary.transpose()?))
            });
            view.filtered_page(&filter, limit, rows).map(|(items, next)| RomPage { items, next })
        })
    }

    fn search(
        &self,
        pattern: String,
        ignore_case: Option<bool>,
        after: Option<String>,
        limit: Option<usize>,
    ) -> OperationResult<Outcome<HitPage>> {
        attempt(|| {
            limits::check("`pattern`", pattern.len(), limits::NOTE_BYTES)?;
            let regex = RegexBuilder::new(&pattern).case_insensitive(ignore_case.unwrap_or(false)).build();
            let regex = &regex.map_err(|error| Error::invalid(format!("`pattern`: {:.400}", error.to_string())))?;
            let (view, after) = (&self.view, self.view.position::<SearchPosition>(after)?);

            // If the last page ended inside a ROM, this page begins with the rest of that ROM.
            let unfinished = after.as_ref().filter(|position| position.line > 0);
            let unfinished =
                unfinished.filter(|position| path_of(&position.id).starts_with(&format!("{}/", self.path)));
            let unfinished =
                unfinished.map(|position| Ok(Scan { rom: view.rom(&(&position.id).into())?, seen: position.line }));
            let rest = view.roms(&format!("{}/", &self.path[1..]), after.map(|position| position.id), Filter::new());
            let scans = unfinished.into_iter().chain(rest.map(|rom| Ok(Scan { rom: rom?, seen: 0 })));
            // The ROM of the latest hit, and the state of its lines just before that hit. If the page ends in that ROM,
            // this state is cached for the next page.
            let before_hit = &Cell::new(None);
            let rows = scans.flat_map(|scan: Result<Scan>| {
                let mut hits = None;
                // Each ROM gives a row for each hit, and then one for its end, at which a page may stop.
                let end = scan.and_then(|Scan { rom, seen }| {
                    let position = format!("0:{}", rom.id());
                    if !view.shows(&rom) {
                        return Ok(Row::hidden(position));
                    }
                    if !rom.is_erased() && rom.is_trusted() {
                        let (mut lines, rom) = (view.space.read_cache.lines(view.archive(), &rom, seen)?, Rc::new(rom));
                        let next_hit = move || {
                            let (before, hit) = (lines.clone(), lines.next_hit(regex)?);
                            before_hit.set(Some((rom.clone(), before)));
                            Some(hit)
                        };
                        let is_seen = move |hit: &Result<SearchHit>| hit.as_ref().is_ok_and(|hit| hit.line <= seen);
                        hits = Some(std::iter::from_fn(next_hit).skip_while(is_seen));
                    }
                    Ok(Row::shown(position, None))
                });
                let row = |hit: SearchHit| Ok(Row::shown(format!("{}:{}", hit.line, hit.id), Some(Hit::of(hit)?)));
                hits.into_iter().flatten().map(move |hit| hit.and_then(row)).chain([end])
            });
            let (items, next) = view.page(limit, rows)?;
            let inside =
                next.as_ref().and_then(|next| next.parse::<SearchPosition>().ok()).filter(|position| position.line > 0);
            if let (Some(position), Some((rom, lines))) = (inside, before_hit.take())
                && position.id == *rom.id()
            {
                view.space.read_cache.keep_lines(&rom, position.line, lines);
            }
            Ok(HitPage { items, next })
        })
    }
}

/// A ROM that is still to be searched.
struct Scan {
    rom: RomInfo,
    /// How many of its lines earlier pages have covered.
    seen: u64,
}

/// How far a search has come, written `LINE:ID`. Line 0 means that the whole ROM has been searched.
struct SearchPosition {
    line: u64,
    id: RomId,
}

impl FromStr for SearchPosition {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        let (line, id) = text.split_once(':').ok_or(())?;
        Ok(Self { line: line.parse().map_err(drop)?, id: id.parse().map_err(drop)? })
    }
}

impl Hit {
    fn of(SearchHit { id, line, text, range, .. }: SearchHit) -> Result<Self> {
        let start = text.floor_char_boundary(range.start.saturating_sub(BEFORE_BYTES));
        let text = text[start..text.floor_char_boundary(range.start + AFTER_BYTES)].to_owned();
        Ok(Self { entry: rom_entry(&id)?, id: id.to_string(), line, text })
    }
}

impl Kind for Target {
    fn namespaces(&self, after: Option<String>, limit: Option<usize>) -> OperationResult<Outcome<EntryPage>> {
        attempt(|| {
            let names: Box<dyn Iterator<Item = Result<String>>> = match self.node {
                Node::Kind(kind) => Box::new(self.view.namespaces(kind, after)),
                Node::Streams => Box::new(self.view.stream_namespaces(after)),
                _ => return Err(Error::internal("the interface of kinds is exposed on another object")),
            };
            let rows = names
                .map(|name| name.and_then(|name| Ok(Row::shown(&name, Some(entry(format!("{}/{name}", self.path))?)))));
            self.view.page(limit, rows).map(|(items, next)| EntryPage { items, next })
        })
    }
}
