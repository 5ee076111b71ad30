//! Listing and searching ROMs, and listing namespaces.

use std::cell::Cell;
use std::rc::Rc;
use std::str::FromStr;

use regex::bytes::RegexBuilder;
use wip_interface::{Entry, OperationResult, WipType, interface};

use super::Target;
use super::roms::RomSummary;
use crate::base::error::{Error, Result};
use crate::base::id::RomId;
use crate::base::limits;
use crate::transfer::SearchHit;
use crate::worldspace::paging::Row;
use crate::worldspace::tree::{Node, entry, path_of, rom_entry};
use crate::worldspace::values::{Outcome, attempt};

/// How much of a line is given, around the start of its match.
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

/// One kind of ROM.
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
        after: Option<String>,
        limit: Option<usize>,
    ) -> OperationResult<Outcome<RomPage>> {
        attempt(|| {
            let (view, prefix) = (&self.view, prefix.unwrap_or_default());
            limits::check("`prefix`", prefix.len(), limits::NOTE_BYTES)?;
            let prefix = format!("{}/{prefix}", self.path);
            let rows = view.roms(&prefix[1..], view.position(after)?).map(|rom| {
                let rom = rom?;
                if !view.shows(&rom) {
                    return Ok(Row::hidden(rom.id()));
                }
                // A stored path has an extension, which the prefix must not match.
                let summary = path_of(rom.id()).starts_with(&prefix).then(|| RomSummary::of(&rom));
                Ok(Row::shown(rom.id(), summary.transpose()?))
            });
            view.page(limit, rows).map(|(items, next)| RomPage { items, next })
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
            let (view, after) = (&self.view, self.view.position::<Place>(after)?);

            // A page that ended inside a ROM goes on there.
            let unfinished = after.as_ref().filter(|place| place.line > 0);
            let unfinished = unfinished.filter(|place| path_of(&place.id).starts_with(&format!("{}/", self.path)));
            let unfinished = unfinished.map(|place| Ok((view.rom(&(&place.id).into())?, place.line)));
            let rest = view.roms(&format!("{}/", &self.path[1..]), after.map(|place| place.id));
            // The ROM of the latest hit, and its lines as they were before that hit was found.
            let before_hit = &Cell::new(None);
            let rows = unfinished.into_iter().chain(rest.map(|rom| Ok((rom?, 0)))).flat_map(|rom: Result<_>| {
                let mut scan = None;
                let end = rom.and_then(|(rom, seen)| {
                    let place = format!("0:{}", rom.id());
                    if !view.shows(&rom) {
                        return Ok(Row::hidden(place));
                    }
                    if !rom.is_erased() && rom.is_trusted() {
                        scan = Some((view.space.kept.lines(view.archive(), &rom, seen)?, Rc::new(rom), seen));
                    }
                    Ok(Row::shown(place, None))
                });
                let hits = scan.into_iter().flat_map(move |(mut lines, rom, seen)| {
                    let next_hit = move || {
                        let (before, hit) = (lines.clone(), lines.next_hit(regex)?);
                        before_hit.set(Some((rom.clone(), before)));
                        Some(hit)
                    };
                    std::iter::from_fn(next_hit).skip_while(move |hit| hit.line <= seen)
                });
                hits.map(|hit| Ok(Row::shown(format!("{}:{}", hit.line, hit.id), Some(Hit::of(hit)?)))).chain([end])
            });
            let (items, next) = view.page(limit, rows)?;
            let inside = next.as_ref().and_then(|next| next.parse::<Place>().ok()).filter(|place| place.line > 0);
            if let (Some(place), Some((rom, lines))) = (inside, before_hit.take())
                && place.id == *rom.id()
            {
                view.space.kept.keep_lines(&rom, place.line, lines);
            }
            Ok(HitPage { items, next })
        })
    }
}

/// How far a search has come: `LINE:ID`, where line 0 means the whole ROM.
struct Place {
    line: u64,
    id: RomId,
}

impl FromStr for Place {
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
            let Node::Kind(kind) = self.node else { return Err(Error::invalid("this object is not a kind")) };
            let rows = self
                .view
                .namespaces(kind, after)
                .map(|name| name.and_then(|name| Ok(Row::shown(&name, Some(entry(format!("{}/{name}", self.path))?)))));
            self.view.page(limit, rows).map(|(items, next)| EntryPage { items, next })
        })
    }
}
