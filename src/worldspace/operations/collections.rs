//! Listing and searching ROMs, and listing namespaces.

use regex::bytes::RegexBuilder;
use wip_interface::{Entry, OperationResult, WipType, interface};

use super::Target;
use super::labels::filter_of;
use super::roms::RomSummary;
use crate::archive::Filter;
use crate::base::error::{Error, Result};
use crate::base::id::RomId;
use crate::base::limits;
use crate::worldspace::browse::{Found, Page, Record, SearchPosition};
use crate::worldspace::paging::{Row, unknown_position};
use crate::worldspace::tree::{Node, entry, entry_of, path_of};
use crate::worldspace::values::{Outcome, attempt};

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

            let id_of = |after: &SearchPosition| after.record.parse::<RomId>().map_err(|_| unknown_position());
            let (seen, last) = (after.as_ref().map_or(0, |after| after.seen), after.as_ref().map(id_of).transpose()?);
            let folder = format!("{}/", self.path);
            let unfinished = last.as_ref().filter(|id| seen > 0 && path_of(id).starts_with(&folder));
            let unfinished = unfinished.map(|id| view.rom(&id.into())).transpose()?;
            let unfinished = unfinished.map(|rom| (Record::Rom(Box::new(rom)), seen));
            let roms = view.roms(&folder[1..], last, Filter::new()).map(|rom| Ok(view.rom_row(rom?, |_| true)));
            let Page { items, next } = view.search(regex, &Filter::new(), unfinished, roms, limit, None)?;
            Ok(HitPage { items: items.into_iter().map(Hit::of).collect::<Result<_>>()?, next })
        })
    }
}

impl Hit {
    fn of(Found { id, position, before, matched, after }: Found) -> Result<Self> {
        Ok(Self { entry: entry_of(&id)?, id: id.to_string(), line: position, text: [before, matched, after].concat() })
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
