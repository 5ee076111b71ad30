//! Streams, and batches of events and materials.

use std::time::Duration;

use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use romdb::{Error, ErrorKind, Event, Result, RomId, StreamId};

use crate::arguments::{Conditions, Parsed};
use crate::call::{released, released_json};
use crate::handle::Handle;
use crate::items::{Items, Pager};

/// An event's number, bytes, size, time in microseconds since 1970, subject and signer. JSON would copy the bytes twice.
type EventRow = (u64, Option<Vec<u8>>, u64, i64, String, String);

fn row(event: Event) -> EventRow {
    let (seq, size, microseconds) = (event.seq(), event.size(), event.saved_at().unix_ticks().div_euclid(10));
    let (saved_by, signed_by) = (event.saved_by().to_owned(), event.signed_by().to_owned());
    (seq, event.into_bytes(), size, microseconds, saved_by, signed_by)
}

fn slices(events: &[PyBackedBytes]) -> impl Iterator<Item = &[u8]> {
    events.iter().map(|event| &**event)
}

#[pymethods]
impl Handle {
    fn append(
        &self,
        py: Python<'_>,
        stream: Parsed<StreamId>,
        events: Vec<PyBackedBytes>,
        at: Option<u64>,
    ) -> PyResult<String> {
        let archive = self.archive(py)?;
        released_json(py, || match at {
            Some(at) => archive.append_at(&stream.0, at, slices(&events)),
            None => archive.append_all(&stream.0, slices(&events)),
        })
    }

    fn event(&self, py: Python<'_>, stream: Parsed<StreamId>, seq: u64) -> PyResult<EventRow> {
        let reader = self.reader(py)?;
        released(py, || reader.event(&stream.0, seq).map(row))
    }

    fn events(
        &self,
        py: Python<'_>,
        stream: Parsed<StreamId>,
        start: u64,
        end: Option<u64>,
        last: Option<u64>,
        live: bool,
    ) -> PyResult<Events> {
        let events = self.reader(py)?.events(&stream.0).starting_at(start);
        let events = end.into_iter().fold(events, romdb::Events::ending_before);
        let events = last.into_iter().fold(events, romdb::Events::keep_last);
        Ok(Events { events: if live { events.follow() } else { events }, pager: Pager::default() })
    }

    fn streams(&self, py: Python<'_>, prefix: &str, conditions: Conditions) -> PyResult<Items> {
        let reader = self.reader(py)?;
        released(py, || Ok(Items::new(reader.streams(prefix).matching(conditions.filter()?))))
    }

    fn stream_info(&self, py: Python<'_>, stream: Parsed<StreamId>) -> PyResult<String> {
        let reader = self.reader(py)?;
        released_json(py, || reader.stream_info(&stream.0))
    }

    fn batch(&self, py: Python<'_>) -> PyResult<Batch> {
        Ok(Batch(Some(self.archive(py)?.batch())))
    }
}

#[pyclass(module = "romdb._native")]
pub struct Events {
    events: romdb::Events,
    pager: Pager,
}

#[pymethods]
impl Events {
    fn page(&mut self, py: Python<'_>, from_end: bool) -> PyResult<Vec<EventRow>> {
        released(py, || {
            let next = || if from_end { self.events.next_back() } else { self.events.next() };
            let events = self.pager.page(std::iter::from_fn(next), |event| event.bytes().map_or(0, <[u8]>::len))?;
            Ok(events.into_iter().map(row).collect())
        })
    }

    fn wait(&mut self, py: Python<'_>, timeout: Duration) -> PyResult<bool> {
        released(py, || self.events.wait(timeout))
    }
}

/// `None` once it is committed or discarded.
#[pyclass(module = "romdb._native")]
pub struct Batch(Option<romdb::Batch>);

impl Batch {
    fn open(&mut self) -> Result<&mut romdb::Batch> {
        self.0.as_mut().ok_or_else(ended)
    }
}

fn ended() -> Error {
    Error::new(ErrorKind::Invalid, "the batch is already committed or discarded").with_help("begin another")
}

#[pymethods]
impl Batch {
    fn append(
        &mut self,
        py: Python<'_>,
        stream: Parsed<StreamId>,
        events: Vec<PyBackedBytes>,
        at: Option<u64>,
    ) -> PyResult<()> {
        released(py, || match at {
            Some(at) => self.open()?.append_at(&stream.0, at, slices(&events)),
            None => self.open()?.append_all(&stream.0, slices(&events)),
        })
    }

    fn add_material(&mut self, py: Python<'_>, id: Parsed<RomId>, data: &[u8]) -> PyResult<()> {
        released(py, || self.open()?.add_material(&id.0, data))
    }

    fn commit(&mut self, py: Python<'_>) -> PyResult<String> {
        released_json(py, || self.0.take().ok_or_else(ended)?.commit_with_events())
    }

    fn discard(&mut self, py: Python<'_>) {
        py.detach(|| self.0 = None);
    }

    fn is_open(&self) -> bool {
        self.0.is_some()
    }
}
