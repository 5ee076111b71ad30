//! Listing ROMs in path order.

use std::collections::{BTreeMap, VecDeque};
use std::ops::{Bound, RangeBounds};

use super::ledger::{Ledger, misdirected, tampered};
use super::store::NameRow;
use super::{Filter, Reader, RomInfo};
use crate::base::error::Result;
use crate::base::id::{RomId, RomKind};
use crate::base::stream_id::AnyId;
use crate::format::leaf::Leaf;

/// The most rows read in one transaction. The first reads are shorter, for callers who want only a few.
const PAGE_ROWS: usize = 1024;

impl Reader {
    /// The ROMs whose id or path begins with `prefix`, in path order, without their content.
    ///
    /// Each is checked against the signed ledger. One that fails is an error in its place, and the listing goes on.
    ///
    /// ```
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let archive = romdb::Archive::create(folder.path().join("agent.romdb"), romdb::Key::generate()?)?;
    /// archive.save_material(&"material://docs/policy".parse()?, "No refunds.")?;
    /// archive.save_material(&"material://mail/letter".parse()?, "Dear Sir,")?;
    /// let docs = archive.list("material://docs/").collect::<romdb::Result<Vec<_>>>()?;
    /// assert_eq!(docs.iter().map(|info| info.id().name()).collect::<Vec<_>>(), ["policy"]);
    /// # Ok::<(), romdb::Error>(())
    /// ```
    pub fn list(&self, prefix: &str) -> Roms {
        let is_path = prefix.starts_with("rom/") || "rom/".starts_with(prefix);
        let (path_prefix, id_prefix) = match prefix.split_once("://") {
            _ if is_path => (prefix.to_owned(), ""),
            Some((scheme, rest)) => (format!("rom/{scheme}/{rest}"), prefix),
            None => (format!("rom/{}", prefix.trim_end_matches([':', '/'])), prefix),
        };
        Roms {
            reader: self.clone(),
            next: Some(Bound::Included(path_prefix.clone().into_bytes())),
            expected: None,
            is_whole: "rom/".starts_with(prefix),
            path_prefix,
            id_prefix: id_prefix.to_owned(),
            page_rows: 2,
            filter: Filter::new(),
            labelled: None,
            ready: VecDeque::new(),
        }
    }

    /// The namespaces that hold a ROM of `kind`, in path order. Each costs one look-up, however many ROMs it holds.
    ///
    /// The iterator ends at its first error.
    pub fn namespaces(&self, kind: RomKind) -> impl Iterator<Item = Result<String>> + use<> {
        let reader = self.clone();
        each_namespace(kind, None, move |prefix, last| match last {
            Some(last) => reader.list(prefix).after_path(last).next(),
            None => reader.list(prefix).next(),
        })
    }
}

/// The namespaces of `kind` that come after `after`. `first_rom` gives the first ROM under a path prefix that comes
/// after a path.
pub(crate) fn each_namespace(
    kind: RomKind,
    mut after: Option<String>,
    mut first_rom: impl FnMut(&str, Option<String>) -> Option<Result<RomInfo>>,
) -> impl Iterator<Item = Result<String>> {
    let (prefix, mut has_failed) = (format!("rom/{}/", kind.scheme()), false);
    let mut seek = move || {
        let inside = after.as_ref().map(|namespace| RomId::new(kind, namespace, "name")).transpose()?;
        // `0` is the byte after `/`, so this sorts just after every path of the namespace. It is no ROM's path itself.
        let last = inside.map(|id| format!("{prefix}{}0", id.namespace()));
        after = first_rom(&prefix, last).transpose()?.map(|rom| rom.id().namespace().to_owned());
        Ok(after.clone())
    };
    let namespaces =
        std::iter::from_fn(
            move || if has_failed { None } else { seek().inspect_err(|_| has_failed = true).transpose() },
        );
    namespaces.fuse()
}

/// An iterator over ROMs, from [`Reader::list`]. It reads in short transactions, so it may show ROMs saved meanwhile.
#[derive(Debug)]
#[must_use = "iterators are lazy"]
pub struct Roms {
    reader: Reader,
    path_prefix: String,
    id_prefix: String,
    /// Where the next page begins, until the listing has ended.
    next: Option<Bound<Vec<u8>>>,
    /// Whether it lists every ROM of the archive.
    is_whole: bool,
    /// In a listing of everything, how many more rows there must at least be.
    expected: Option<u64>,
    page_rows: usize,
    filter: Filter,
    /// If the filter has labels, the ROMs that have them and are still to come.
    labelled: Option<std::vec::IntoIter<RomId>>,
    ready: VecDeque<Result<RomInfo>>,
}

impl Roms {
    /// Starts after `id`, which need not exist. This is how to page.
    pub fn after(self, id: &RomId) -> Self {
        self.after_path(id.path())
    }

    /// Starts after `path`, which may be any text.
    pub(crate) fn after_path(mut self, path: String) -> Self {
        if path >= self.path_prefix {
            (self.next, self.is_whole) = (Some(Bound::Excluded(path.into_bytes())), false);
        }
        self
    }

    /// Keeps only the ROMs that `filter` keeps. With a label, no other ROM is looked at.
    pub fn matching(self, filter: Filter) -> Self {
        Self { filter, ..self }
    }

    /// The ROMs from `start` on that have the filter's labels, in path order. `None` if it has none.
    fn labelled_from(&self, start: Bound<&[u8]>) -> Result<Option<Vec<RomId>>> {
        // The index of labels goes by ids. Up to its last slash, a path tells how the id begins.
        let folder = self.path_prefix.strip_prefix("rom/").and_then(|path| path[..=path.rfind('/')?].split_once('/'));
        let id_prefix = match folder {
            Some((scheme, rest)) if self.id_prefix.is_empty() => format!("{scheme}://{rest}"),
            _ => self.id_prefix.clone(),
        };
        let Some(ids) = self.filter.labelled_ids(&self.reader, &id_prefix)? else { return Ok(None) };
        let roms = ids.into_iter().filter_map(|id| if let AnyId::Rom(id) = id { Some((id.path(), id)) } else { None });
        let is_listed = |path: &str| {
            path.starts_with(&self.path_prefix)
                && RangeBounds::<[u8]>::contains(&(start, Bound::Unbounded), path.as_bytes())
        };
        Ok(Some(BTreeMap::from_iter(roms.filter(|(path, _)| is_listed(path))).into_values().collect()))
    }

    /// The next ROM, whatever its time and its writer.
    fn next_of_any_time(&mut self) -> Option<Result<RomInfo>> {
        while self.ready.is_empty() && self.labelled.is_none() {
            let (start, reader) = (self.next.take()?, self.reader.clone());
            let start = start.as_ref().map(Vec::as_slice);
            let read = self.labelled_from(start).and_then(|labelled| {
                self.labelled = labelled.map(Vec::into_iter);
                if self.labelled.is_some() {
                    Ok(())
                } else {
                    reader.with_ledger(|ledger| self.read_page(ledger, start))
                }
            });
            self.ready.extend(read.err().map(Err));
        }
        self.ready.pop_front().or_else(|| Some(self.reader.info_as_signed(self.labelled.as_mut()?.next()?)))
    }

    fn read_page(&mut self, ledger: &Ledger<'_>, start: Bound<&[u8]>) -> Result<()> {
        if self.is_whole && self.expected.is_none() {
            self.expected = Some(ledger.view.name_count()?);
        }
        if let Bound::Included(prefix) = start
            && let Err(error) = ledger.view.confirm_first_name(prefix)
        {
            self.ready.push_back(Err(error));
        }
        self.page_rows = (self.page_rows * 2).min(PAGE_ROWS);
        for (read, row) in (1..).zip(ledger.view.names((start, Bound::Unbounded))?) {
            let row = row?;
            let path = row.path();
            if read == 1 && !RangeBounds::<[u8]>::contains(&(start, Bound::Unbounded), path) {
                return Err(tampered("the index of paths is out of order"));
            }
            if !path.starts_with(self.path_prefix.as_bytes()) {
                // A damaged key would end the listing early, so the row that ends it must be a real one.
                return match ledger.view.ledger_row(row.index()?)?.leaf()? {
                    Leaf::Rom(rom) if rom.id.path().as_bytes() == path => Ok(()),
                    _ => Err(misdirected(String::from_utf8_lossy(path))),
                };
            }
            let info = info_at(ledger, &row);
            if info.as_ref().map_or(true, |info| info.id().as_str().starts_with(&self.id_prefix)) {
                self.ready.push_back(info);
            }
            self.expected = self.expected.map(|rows| rows.saturating_sub(1));
            if read == self.page_rows {
                if matches!(start, Bound::Excluded(start) if *start >= *path) {
                    return Err(tampered("the index of paths is out of order"));
                }
                self.next = Some(Bound::Excluded(path.to_vec()));
                return Ok(());
            }
        }
        if self.expected > Some(0) { Err(tampered("rows are missing from the index of paths")) } else { Ok(()) }
    }
}

fn info_at(ledger: &Ledger<'_>, row: &NameRow) -> Result<RomInfo> {
    let path = row.path();
    let info = row.index().and_then(|index| RomInfo::new(ledger, &ledger.signed(index)?));
    let shown = || String::from_utf8_lossy(path);
    match info {
        Ok(info) if info.id().path().as_bytes() == path => Ok(info),
        Ok(_) => Err(misdirected(shown())),
        Err(error) => Err(error.with_context(shown())),
    }
}

impl Iterator for Roms {
    type Item = Result<RomInfo>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            let rom = self.reader.require_own().and(self.next_of_any_time()?);
            if rom.as_ref().map_or(true, |rom| self.filter.keeps_save(rom)) {
                return Some(rom);
            }
        }
    }
}
