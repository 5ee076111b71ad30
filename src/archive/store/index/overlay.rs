//! The storage that redb is given: some pages that it can read, and memory for whatever it writes.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::sync::Arc;

use redb::{BackendError, StorageBackend};

use crate::archive::store::fault::{damaged, own_code};
use crate::archive::store::file::PAGE;
use crate::base::error::Result;
use crate::base::sync::RwLock;

/// The bytes under an overlay.
pub(crate) trait Base: Debug + Send + Sync {
    fn length(&self) -> u64;

    /// Fills `page` with the page that has this number.
    fn read_page(&self, number: u64, page: &mut [u8]) -> Result<()>;
}

/// A private, changeable copy of a [`Base`]. Clones share the changes.
#[derive(Clone, Debug)]
pub(crate) struct Overlay(Arc<RwLock<Changes>>);

#[derive(Debug, Default)]
pub(crate) struct Changes {
    base: Option<Arc<dyn Base>>,
    pub(super) length: u64,
    /// How many pages of the base still show through. A copy that shrank and grew again has zeros after them.
    pub(super) visible: u64,
    /// The pages that were written, by number.
    pub(super) pages: BTreeMap<u64, Vec<u8>>,
}

impl Overlay {
    /// With no base, the copy starts empty.
    pub(crate) fn new(base: Option<Arc<dyn Base>>) -> Self {
        let length = base.as_ref().map_or(0, |base| base.length());
        Self(Arc::new(RwLock::new(Changes { base, length, visible: length.div_ceil(PAGE), pages: BTreeMap::new() })))
    }

    /// Takes the changes out. The copy is then empty, so whatever redb still does with it fails.
    pub(crate) fn take(&self) -> Changes {
        std::mem::take(&mut self.0.write())
    }
}

/// The part of one page that a read or write touches.
struct Piece {
    page: u64,
    in_page: std::ops::Range<usize>,
    in_buffer: std::ops::Range<usize>,
}

impl Changes {
    fn pieces(&self, offset: u64, length: usize) -> Result<impl Iterator<Item = Piece> + use<>> {
        let end = offset.checked_add(length as u64).filter(|end| *end <= self.length);
        let end = end.ok_or_else(|| damaged("a table refers to a page past its end"))?;
        Ok((offset / PAGE..end.div_ceil(PAGE)).map(move |page| {
            let (start, end) = (offset.max(page * PAGE), end.min((page + 1) * PAGE));
            let from = |origin: u64| (start - origin) as usize..(end - origin) as usize;
            Piece { page, in_page: from(page * PAGE), in_buffer: from(offset) }
        }))
    }

    fn read_page(&self, number: u64, page: &mut [u8]) -> Result<()> {
        match (self.pages.get(&number), &self.base) {
            (Some(written), _) => page.copy_from_slice(written),
            (None, Some(base)) if number < self.visible => base.read_page(number, page)?,
            (None, _) => page.fill(0),
        }
        Ok(())
    }

    fn page(&self, number: u64) -> Result<Vec<u8>> {
        let mut page = vec![0; PAGE as usize];
        self.read_page(number, &mut page).map(|()| page)
    }
}

impl StorageBackend for Overlay {
    fn len(&self) -> Result<u64, BackendError> {
        Ok(self.0.read().length)
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Result<(), BackendError> {
        own_code(|| {
            let changes = self.0.read();
            for Piece { page, in_page, in_buffer } in changes.pieces(offset, out.len())? {
                match &mut out[in_buffer] {
                    whole if whole.len() as u64 == PAGE => changes.read_page(page, whole)?,
                    part => part.copy_from_slice(&changes.page(page)?[in_page]),
                }
            }
            Ok(())
        })
    }

    fn set_len(&self, length: u64) -> Result<(), BackendError> {
        let mut changes = self.0.write();
        let pages = length.div_ceil(PAGE);
        (changes.length, changes.visible) = (length, changes.visible.min(pages));
        changes.pages.split_off(&pages);
        Ok(())
    }

    fn sync_data(&self) -> Result<(), BackendError> {
        Ok(())
    }

    fn write(&self, offset: u64, data: &[u8]) -> Result<(), BackendError> {
        own_code(|| {
            let mut changes = self.0.write();
            for Piece { page, in_page, in_buffer } in changes.pieces(offset, data.len())? {
                let mut bytes =
                    if in_page.len() as u64 == PAGE { vec![0; in_page.len()] } else { changes.page(page)? };
                bytes[in_page].copy_from_slice(&data[in_buffer]);
                changes.pages.insert(page, bytes);
            }
            Ok(())
        })
    }
}
