//! Iterators, which Python takes in pages. Getting the GIL back can take milliseconds while other threads run, which
//! would be too slow for each item.

use std::sync::Mutex;

use pyo3::prelude::*;
use romdb::{Error, Result};
use serde::Serialize;

use crate::call::{json, locked, released};

const MOST_ITEMS: usize = 256;
/// A page ends with the item that takes it past this size.
const MOST_BYTES: usize = 1 << 20;

/// How far an iterator has been paged.
#[derive(Default)]
pub struct Pager {
    /// Each page is one longer than all those before it, so a caller who wants only the first item pays for one.
    given: usize,
    /// The error that ended the last page. It is the next thing to give.
    error: Option<Error>,
}

impl Pager {
    /// The next items. There are none at the end.
    pub fn page<T>(&mut self, items: impl Iterator<Item = Result<T>>, size: impl Fn(&T) -> usize) -> Result<Vec<T>> {
        if let Some(error) = self.error.take() {
            return Err(error);
        }
        let (mut page, mut bytes) = (Vec::new(), 0);
        for item in items.take(MOST_ITEMS.min(self.given + 1)) {
            match item {
                Ok(item) => {
                    bytes += size(&item);
                    page.push(item);
                }
                Err(error) if page.is_empty() => return Err(error),
                Err(error) => self.error = Some(error),
            }
            if bytes > MOST_BYTES || self.error.is_some() {
                break;
            }
        }
        self.given += page.len();
        Ok(page)
    }
}

/// The JSON of each item of a listing.
#[pyclass(module = "romdb._native")]
pub struct Items {
    /// The mutex only makes the iterator `Sync`. PyO3 already refuses a second thread's call.
    items: Mutex<Box<dyn Iterator<Item = Result<String>> + Send>>,
    pager: Pager,
}

impl Items {
    pub fn new<T: Serialize>(items: impl Iterator<Item = Result<T>> + Send + 'static) -> Self {
        Self { items: Mutex::new(Box::new(items.map(|item| json(&item?)))), pager: Pager::default() }
    }
}

#[pymethods]
impl Items {
    fn page(&mut self, py: Python<'_>) -> PyResult<Vec<String>> {
        released(py, || self.pager.page(&mut *locked(&self.items), String::len))
    }
}
