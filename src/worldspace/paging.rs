//! Cutting listings into pages of bounded size and cost.
//!
//! A listing is a sequence of *rows*, each with a *position*. A page's `next` is the position of its last row, which
//! the client passes back as `after`. A position is a name or a number, so a row that is hidden from the subject must
//! not be given as `next`. A page that has to end on a hidden row gives a random *bookmark* instead.

use std::collections::VecDeque;
use std::str::FromStr;
use std::time::{Duration, Instant};

use super::view::View;
use crate::archive::Filter;
use crate::base::error::{Error, Result};
use crate::base::random;
use crate::base::sync::Mutex;

pub const DEFAULT_LIMIT: usize = 100;
const MAX_LIMIT: usize = 1000;
/// A page ends early once it has passed over this many rows that give no item, or has taken [`SCAN_TIME`].
const SCAN_ROWS: usize = 4096;
const SCAN_TIME: Duration = Duration::from_secs(2);
/// A page ends early once its items hold this much text.
pub const PAGE_BYTES: usize = 8 << 20;
const MOST_BOOKMARKS: usize = 4096;
/// Begins every bookmark. No id or number begins with this character.
const BOOKMARK: char = '~';

/// A position in a listing, and the item that the subject gets from it, if any.
pub struct Row<T> {
    position: String,
    item: Option<T>,
    is_hidden: bool,
    /// Whether it counts towards [`SCAN_ROWS`] if it has no item.
    is_counted: bool,
    bytes: usize,
}

impl<T> Row<T> {
    /// A row that the subject may know of. It has no item if a filter passed over it.
    pub fn shown(position: impl ToString, item: Option<T>) -> Self {
        Self { position: position.to_string(), item, is_hidden: false, is_counted: true, bytes: 0 }
    }

    pub fn hidden(position: impl ToString) -> Self {
        Self { is_hidden: true, ..Self::shown(position, None) }
    }

    /// Lets a page pass over any number of such rows, for as long as it has time.
    pub fn uncounted(self) -> Self {
        Self { is_counted: false, ..self }
    }

    pub fn item(&self) -> Option<&T> {
        self.item.as_ref()
    }

    /// The row with the item that `convert` makes of this row's, if any.
    pub fn try_filter_map<U>(self, convert: impl FnOnce(T) -> Result<Option<U>>) -> Result<Row<U>> {
        let (item, row) = self.split(|position| position);
        Ok(Row { item: item.map(convert).transpose()?.flatten(), ..row })
    }

    /// The item, and the row without it, at the position that `rename` makes of this row's.
    pub fn split<U>(self, rename: impl FnOnce(String) -> String) -> (Option<T>, Row<U>) {
        let Self { position, item, is_hidden, is_counted, bytes } = self;
        (item, Row { position: rename(position), item: None, is_hidden, is_counted, bytes })
    }

    /// Counts `bytes` towards [`PAGE_BYTES`]. Use it for an item that can be large.
    pub fn weighing(self, bytes: usize) -> Self {
        Self { bytes, ..self }
    }
}

/// The latest bookmarks, newest first.
#[derive(Default)]
pub struct Bookmarks(Mutex<VecDeque<Bookmark>>);

struct Bookmark {
    /// What the subject gets as `next`.
    mark: String,
    position: String,
}

impl Bookmarks {
    /// Gives a new mark for `position`. The oldest bookmark makes room for it.
    fn add(&self, position: String) -> Result<String> {
        let mark = format!("{BOOKMARK}{}", const_hex::encode(random::bytes::<16>()?));
        let mut bookmarks = self.0.lock();
        bookmarks.truncate(MOST_BOOKMARKS - 1);
        bookmarks.push_front(Bookmark { mark: mark.clone(), position });
        Ok(mark)
    }

    fn position_of(&self, mark: &str) -> Option<String> {
        self.0.lock().iter().find(|bookmark| bookmark.mark == mark).map(|bookmark| bookmark.position.clone())
    }
}

impl View {
    /// The position that a page's `next` stands for.
    pub fn position<P: FromStr>(&self, after: Option<String>) -> Result<Option<P>> {
        let Some(after) = after else { return Ok(None) };
        let position = if after.starts_with(BOOKMARK) { self.space.bookmarks.position_of(&after) } else { Some(after) };
        position.and_then(|position| position.parse().ok()).map(Some).ok_or_else(unknown_position)
    }

    /// As [`page`](Self::page), for rows that `filter` has chosen. If it chose them by label, hidden rows cannot end
    /// the page. A page that ended early would show that the label is in use in another namespace.
    pub fn filtered_page<T>(
        &self,
        filter: &Filter,
        limit: Option<usize>,
        rows: impl Iterator<Item = Result<Row<T>>>,
    ) -> Result<(Vec<T>, Option<String>)> {
        self.page(limit, rows.filter(|row| filter.labels.is_empty() || !row.as_ref().is_ok_and(|row| row.is_hidden)))
    }

    /// As [`page`](Self::page), for rows that `walk` hands to a callback. The callback fails once it has enough rows.
    pub fn page_of_walk<T>(
        &self,
        limit: Option<usize>,
        walk: impl FnOnce(&mut dyn FnMut(Row<T>) -> Result<()>) -> Result<()>,
    ) -> Result<(Vec<T>, Option<String>)> {
        let (most, mut rows, mut bytes, mut has_enough) =
            (limit.unwrap_or(DEFAULT_LIMIT).min(MAX_LIMIT), Vec::new(), 0, false);
        let walked = walk(&mut |row| {
            // One row past the page shows that there is a next page.
            has_enough = rows.len() >= most || bytes >= PAGE_BYTES;
            bytes += row.bytes;
            rows.push(Ok(row));
            if has_enough { Err(Error::limit("the page is full")) } else { Ok(()) }
        });
        rows.extend(walked.err().filter(|_| !has_enough).map(Err));
        self.page(limit, rows.into_iter())
    }

    /// The items of one page of `rows`, and the page's `next` unless the rows have ended.
    pub fn page<T>(
        &self,
        limit: Option<usize>,
        rows: impl Iterator<Item = Result<Row<T>>>,
    ) -> Result<(Vec<T>, Option<String>)> {
        let limit = limit.unwrap_or(DEFAULT_LIMIT);
        if !(1..=MAX_LIMIT).contains(&limit) {
            return Err(Error::limit(format!("`limit` must be from 1 to {MAX_LIMIT}")));
        }
        let end = Instant::now() + self.time_to_wait(SCAN_TIME);
        let (mut items, mut last, mut passed, mut bytes) = (Vec::new(), None, 0, 0);
        for row in rows {
            let is_full = items.len() == limit || bytes >= PAGE_BYTES;
            let row = match row {
                Ok(Row { item: Some(_), .. }) | Err(_) if is_full => return Ok((items, last)),
                row => row?,
            };
            (passed, bytes) = (passed + usize::from(row.item.is_none() && row.is_counted), bytes + row.bytes);
            if let Some(item) = row.item {
                items.push(item);
            }
            if passed >= SCAN_ROWS || Instant::now() >= end {
                let next = if row.is_hidden { self.space.bookmarks.add(row.position)? } else { row.position };
                return Ok((items, Some(next)));
            }
            if !row.is_hidden {
                last = Some(row.position);
            }
        }
        Ok((items, None))
    }
}

/// The error for an `after` that leads nowhere. It does not quote the position, which may be a hidden row's.
pub fn unknown_position() -> Error {
    Error::invalid("`after` is not the `next` of a page of this listing, or it has expired")
        .with_help("leave it out to start from the beginning")
}

/// Reads a listing a few items at a time. `read` gives the next items after the one that it is passed, and an empty
/// list at the end.
pub fn in_chunks<T: Clone>(
    mut after: Option<T>,
    mut read: impl FnMut(Option<&T>) -> Result<Vec<T>>,
) -> impl Iterator<Item = Result<T>> {
    let mut chunk = Vec::new().into_iter();
    std::iter::from_fn(move || {
        if chunk.len() == 0 {
            chunk = match read(after.as_ref()) {
                Ok(items) => items.into_iter(),
                Err(error) => return Some(Err(error)),
            };
            after = chunk.as_slice().last().cloned();
        }
        chunk.next().map(Ok)
    })
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::worldspace::{Subject, Worldspace};
    use crate::{Archive, Host, Key, RomId};

    #[test]
    fn a_page_that_ends_among_hidden_rows_does_not_name_one() {
        let folder = tempfile::tempdir().unwrap();
        let host = Host::new(&Archive::create(folder.path().join("a.romdb"), Key::generate().unwrap()).unwrap());
        let (space, subject) = (Worldspace::new(&host, 1, 1).unwrap(), Arc::new(Subject::new("member").unwrap()));
        let view = View { space, subject, host, deadline: Instant::now() + Duration::from_secs(600) };
        let last = 2 * SCAN_ROWS + 10;
        let page = |after| {
            let row = |at| if at == 1 || at == last { Row::shown(at, Some(at)) } else { Row::hidden(at) };
            view.page(None, (view.position(after).unwrap().unwrap_or(0) + 1..=last).map(row).map(Ok)).unwrap()
        };

        let (mut items, mut next) = page(None);
        assert_eq!(items, [1]);
        while let Some(mark) = next {
            assert!(mark.starts_with(BOOKMARK), "{mark}");
            assert_eq!(view.position::<RomId>(Some(mark.clone())).unwrap_err().message(), unknown_position().message());
            let more;
            (more, next) = page(Some(mark));
            items.extend(more);
        }
        assert_eq!(items, [1, last]);

        let (labelled, rows) = (Filter::new().label("a=b".parse().unwrap()), (0..last).map(Row::<()>::hidden).map(Ok));
        assert_eq!(view.filtered_page(&labelled, None, rows).unwrap(), (Vec::new(), None));
    }
}
