//! Adding the recent rows to the database, in memory, and then writing the changed pages to free places in the file.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use redb::Builder;

use super::folded::translate_index;
use super::insert::{Failure, add_rows};
use super::overlay::{Base, Changes, Overlay};
use super::pages::{FANOUT, LEVELS, Link, Pages};
use super::recent::Recent;
use super::table::Table;
use crate::archive::store::fault::{translate, unpanicked};
use crate::archive::store::file::{ArchiveFile, CHUNK, PAGE};
use crate::archive::store::rule::Rule;
use crate::base::error::{Error, Result};

/// redb's own cache during a fold. What it writes out is still in memory, so a larger one would only double that.
const CACHE_BYTES: usize = 4 << 20;

/// A new version of the database, which is not in the file yet.
pub(crate) struct Fold {
    old: Option<Arc<Pages>>,
    /// The length of the new database.
    pub(crate) length: u64,
    /// The database pages that differ from the old version's, by number. `None` is a page of zeros.
    changed: BTreeMap<u64, Option<Vec<u8>>>,
}

impl Fold {
    pub(crate) fn new(old: Option<Arc<Pages>>, recent: &Recent) -> Result<Self> {
        let overlay = Overlay::new(old.clone().map(|pages| pages as Arc<dyn Base>));
        let add = || -> Result<(), Failure> {
            let database = Builder::new().set_cache_size(CACHE_BYTES).create_with_backend(overlay.clone())?;
            let transaction = database.begin_write()?;
            for table in Table::ALL {
                add_rows(&transaction, table, recent)?;
            }
            transaction.commit()?;
            Ok(database.close()?)
        };
        unpanicked(add).map_err(translate_index)?.map_err(|failure| match failure {
            Failure::Redb(error) => translate_index(translate(error)),
            Failure::Own(error) => error,
        })?;

        let Changes { length, visible, pages, .. } = overlay.take();
        let cut_off = visible..old.as_ref().map_or(0, |old| old.length().div_ceil(PAGE));
        let mut changed = BTreeMap::from_iter(cut_off.map(|number| (number, None)));
        changed.extend(pages.into_iter().map(|(number, page)| (number, Some(page).filter(|page| !is_zeros(page)))));
        Ok(Self { old, length, changed })
    }

    /// The most pages that [`write`](Self::write) needs, those of the map included.
    pub(crate) fn pages_needed(&self) -> u64 {
        let mut numbers = Vec::from_iter(self.changed.keys().copied());
        let mut needed = self.changed.values().flatten().count();
        for _ in 0..LEVELS {
            numbers = numbers.into_iter().map(|number| number / FANOUT).collect();
            numbers.dedup();
            needed += numbers.len();
        }
        needed as u64
    }

    /// The pages within `extents` that neither the old version nor any reader needs, in ascending order.
    pub(crate) fn free_pages(&self, file: &ArchiveFile, extents: &[Range<u64>]) -> Result<Vec<u64>> {
        let pinned = if file.follows(Rule::KeepPinnedPages) { file.locks.pinned(file.len()?)? } else { Vec::new() };
        let used = self.old.as_ref().map(|old| old.in_use(&pinned)).transpose()?.unwrap_or_default();
        let all = extents.iter().flat_map(|extent| extent.clone().step_by(PAGE as usize));
        Ok(all.filter(|position| !used.contains(position)).collect())
    }

    /// Writes the changed pages and a new map to the `free` positions, and gives the link to the map's top page.
    pub(crate) fn write(self, file: &ArchiveFile, free: Vec<u64>) -> Result<Link> {
        let mut placer = Placer { file, free: free.into_iter(), start: 0, waiting: Vec::new() };
        let mut links = Vec::with_capacity(self.changed.len());
        for (number, page) in self.changed {
            links.push((number, page.map_or(Ok(Link::default()), |page| placer.place(&page))?));
        }
        for level in 1..=LEVELS {
            let mut above = Vec::new();
            for siblings in links.chunk_by(|(a, _), (b, _)| a / FANOUT == b / FANOUT) {
                let number = siblings[0].0 / FANOUT;
                let mut children = match &self.old {
                    Some(old) => old.links(old.link(level, number)?)?.to_vec(),
                    None => vec![Link::default(); FANOUT as usize],
                };
                for (child, link) in siblings {
                    children[(child % FANOUT) as usize] = *link;
                }
                above.push((number, placer.place(&Vec::from_iter(children.into_iter().flat_map(Link::to_bytes)))?));
            }
            links = above;
        }
        placer.flush()?;
        match links[..] {
            [(0, top)] => Ok(top),
            _ => Err(Error::internal("a fold did not end in one top page")),
        }
    }
}

fn is_zeros(page: &[u8]) -> bool {
    *page == [0; PAGE as usize]
}

/// Gives each page a free position, and writes neighbours together.
struct Placer<'f> {
    file: &'f ArchiveFile,
    free: std::vec::IntoIter<u64>,
    /// Where the waiting bytes go.
    start: u64,
    waiting: Vec<u8>,
}

impl Placer<'_> {
    fn place(&mut self, page: &[u8]) -> Result<Link> {
        if is_zeros(page) {
            return Ok(Link::default());
        }
        let position = self.free.next().ok_or_else(|| Error::internal("a fold has run out of free pages"))?;
        let waiting = self.waiting.len() as u64;
        if position != self.start + waiting || waiting >= CHUNK {
            self.flush()?;
            self.start = position;
        }
        self.waiting.extend_from_slice(page);
        Ok(Link::to(position, page))
    }

    fn flush(&mut self) -> Result<()> {
        if !self.waiting.is_empty() {
            self.file.write(self.start, &self.waiting)?;
            self.waiting.clear();
        }
        Ok(())
    }
}
