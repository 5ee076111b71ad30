//! The pages of the redb database, as one fold left them.
//!
//! A *map* leads from the number of a database page to where the page lies in the file. The map is a tree of pages, each
//! holding 256 links. A link has the checksum of the page that it leads to, so no damaged page ever reaches redb.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use xxhash_rust::xxh3::xxh3_64;

use super::overlay::Base;
use crate::archive::store::fault::{index_damaged, unless_damaged};
use crate::archive::store::file::{ArchiveFile, PAGE};
use crate::base::error::Result;
use crate::base::sync::RwLock;

/// The number of links in a page of the map.
pub(super) const FANOUT: u64 = PAGE / 16;
/// The levels of the map. Database pages are at level 0, and the top page is at this level.
pub(super) const LEVELS: u32 = 4;

/// Leads to a page. The default link stands for a page of zeros, which is not stored.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Link {
    pub(crate) position: u64,
    pub(crate) checksum: u64,
}

impl Link {
    pub(super) fn to(position: u64, page: &[u8]) -> Self {
        Self { position, checksum: xxh3_64(page) }
    }

    pub(super) fn to_bytes(self) -> [u8; 16] {
        (u128::from(self.position) << 64 | u128::from(self.checksum)).to_be_bytes()
    }

    fn all_in(page: &[u8]) -> Arc<[Self]> {
        let words = page.as_chunks().0.iter().copied().map(u128::from_be_bytes);
        words.map(|word| Self { position: (word >> 64) as u64, checksum: word as u64 }).collect()
    }

    pub(super) fn is_zeros(self) -> bool {
        self.position == 0
    }
}

/// One version of the database. While this exists, no fold reuses its pages.
#[derive(Debug)]
pub(crate) struct Pages {
    file: Arc<ArchiveFile>,
    top: Link,
    length: u64,
    /// The pages of the map that have been read.
    map: RwLock<HashMap<Link, Arc<[Link]>>>,
}

impl Pages {
    /// Pins the version whose map begins at `top`. The caller then makes sure that it is still the newest.
    pub(crate) fn pin(file: Arc<ArchiveFile>, top: Link, length: u64) -> Result<Self> {
        file.locks.pin(top.position)?;
        Ok(Self { file, top, length, map: RwLock::default() })
    }

    fn read_page(&self, link: Link, page: &mut [u8]) -> Result<()> {
        if link.is_zeros() {
            page.fill(0);
            return Ok(());
        }
        self.read_pages(&[link], page)
    }

    /// Fills `pages` with those that `links` lead to, which lie one after another in the file.
    fn read_pages(&self, links: &[Link], pages: &mut [u8]) -> Result<()> {
        let read = unless_damaged(self.file.read_up_to(links[0].position, pages))?.unwrap_or(0);
        let mut whole = pages[..read].chunks_exact(PAGE as usize);
        match links.iter().find(|link| whole.next().is_none_or(|page| Link::to(link.position, page) != **link)) {
            Some(link) => {
                Err(index_damaged(format_args!("the page at byte {} does not match its checksum", link.position)))
            }
            None => Ok(()),
        }
    }

    /// The links in a page of the map.
    pub(super) fn links(&self, link: Link) -> Result<Arc<[Link]>> {
        if let Some(links) = self.map.read().get(&link) {
            return Ok(links.clone());
        }
        let mut page = [0; PAGE as usize];
        self.read_page(link, &mut page)?;
        Ok(self.map.write().entry(link).or_insert(Link::all_in(&page)).clone())
    }

    /// The link to the page that has this number among those of its level.
    pub(super) fn link(&self, level: u32, number: u64) -> Result<Link> {
        let child = |link, above: u32| Ok(self.links(link)?[(number / FANOUT.pow(above) % FANOUT) as usize]);
        (0..LEVELS - level).rev().try_fold(self.top, child)
    }

    /// Calls `visit` with the level and link of each stored page under `link`, which is at `level`. The pages under one
    /// for which `visit` answers false are left out.
    fn descend(&self, link: Link, level: u32, visit: &mut impl FnMut(u32, Link) -> Result<bool>) -> Result<()> {
        if link.is_zeros() || !visit(level, link)? || level == 0 {
            return Ok(());
        }
        self.links(link)?.iter().try_for_each(|child| self.descend(*child, level - 1, visit))
    }

    /// Reads every page, and compares it with its checksum.
    pub(crate) fn check(&self) -> Result<()> {
        const PAGES_AT_ONCE: usize = 32;
        let (mut pages, mut seen) = (vec![0; PAGES_AT_ONCE * PAGE as usize], HashSet::new());
        self.descend(self.top, LEVELS, &mut |level, link| {
            let is_new = seen.insert(link);
            if is_new && level == 1 {
                let stored = Vec::from_iter(self.links(link)?.iter().copied().filter(|link| !link.is_zeros()));
                let neighbours = stored.chunk_by(|a, b| a.position.checked_add(PAGE) == Some(b.position));
                for links in neighbours.flat_map(|links| links.chunks(PAGES_AT_ONCE)) {
                    self.read_pages(links, &mut pages[..links.len() * PAGE as usize])?;
                }
            }
            Ok(is_new && level > 1)
        })
    }

    /// The positions of the pages of this version, and of each version whose top page is at one of `pinned`.
    pub(super) fn in_use(&self, pinned: &[u64]) -> Result<HashSet<u64>> {
        let mut used = HashSet::new();
        let mut note = |_, link: Link| Ok(used.insert(link.position));
        self.descend(self.top, LEVELS, &mut note)?;
        for &position in pinned.iter().filter(|position| **position != self.top.position) {
            // A reader may have pinned a version that is gone already. It finds that out by itself.
            if let Some(page) = unless_damaged(self.file.read(position, PAGE))?.flatten() {
                unless_damaged(self.descend(Link::to(position, &page), LEVELS, &mut note))?;
            }
        }
        Ok(used)
    }
}

impl Base for Pages {
    fn length(&self) -> u64 {
        self.length
    }

    fn read_page(&self, number: u64, page: &mut [u8]) -> Result<()> {
        Self::read_page(self, self.link(0, number)?, page)
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        self.file.locks.unpin(self.top.position);
    }
}
