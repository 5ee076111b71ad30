//! Direct calls on ROMs, streams and holds.

use serde::Deserialize;

use super::result_of;
use crate::archive::Hold;
use crate::archive::{RomInfo, StreamInfo};
use crate::base::error::{Error, Result};
use crate::base::id::RomId;
use crate::base::label::Label;
use crate::base::stream_id::{AnyId, StreamId};
use crate::base::time::Timestamp;
use crate::worldspace::browse::Page;
use crate::worldspace::operations::events::Stream;
use crate::worldspace::operations::roms::{Content, History, RecordPage, Rom};
use crate::worldspace::view::View;

/// Some bytes of a ROM or an event.
pub(crate) struct Part {
    pub(crate) bytes: Vec<u8>,
    /// The size of the whole.
    pub(crate) size: u64,
    /// Where the rest begins, if there is more.
    pub(crate) next_offset: Option<usize>,
}

impl Part {
    pub(crate) fn whole(bytes: impl Into<Vec<u8>>) -> Self {
        let bytes = bytes.into();
        Self { size: bytes.len() as u64, bytes, next_offset: None }
    }

    fn of(Content { text, bytes, size, next_offset, .. }: Content) -> Self {
        let bytes = text.map(String::into_bytes).or(bytes.map(|bytes| bytes.0)).unwrap_or_default();
        Self { bytes, size, next_offset }
    }
}

/// The arguments of the operation `events`.
pub(crate) struct EventsRequest {
    pub(crate) from: u64,
    pub(crate) limit: usize,
    pub(crate) length: usize,
    pub(crate) wait_ms: u64,
}

/// The result of that operation.
pub(crate) struct Events {
    pub(crate) items: Vec<EventItem>,
    pub(crate) next_from: u64,
    pub(crate) more: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct EventItem {
    pub(crate) seq: u64,
    pub(crate) saved_at: Option<Timestamp>,
    pub(crate) saved_by: Option<String>,
    pub(crate) signed_by: Option<String>,
    pub(crate) size: u64,
    pub(crate) text: Option<String>,
    pub(crate) erased: bool,
    pub(crate) too_large: bool,
    pub(crate) problem: Option<String>,
}

impl View {
    pub(crate) fn rom_info(&self, id: &RomId) -> Result<RomInfo> {
        self.object(id, "rom")?.rom().cloned()
    }

    pub(crate) fn read_rom(&self, id: &RomId, offset: usize, length: usize) -> Result<Part> {
        result_of(Rom::read(&self.object(id, "rom")?, None, Some(offset), Some(length))).map(Part::of)
    }

    pub(crate) fn prove_rom(&self, id: &RomId) -> Result<String> {
        result_of(Rom::prove(&self.object(id, "rom")?))
    }

    pub(crate) fn messages(&self, history: &RomId, after: Option<String>, limit: usize) -> Result<RecordPage> {
        result_of(self.object(history, "history")?.records(after, Some(limit)))
    }

    pub(crate) fn labels(&self, id: &AnyId) -> Result<Vec<Label>> {
        self.object(id.clone(), "labels")?;
        self.archive().labels(id.clone())
    }

    pub(crate) fn stream_info(&self, id: &StreamId) -> Result<StreamInfo> {
        self.object(id, "stream")?;
        self.archive().stream_info(id)
    }

    pub(crate) fn events(&self, id: &StreamId, request: EventsRequest) -> Result<Events> {
        let (stream, EventsRequest { from, limit, length, wait_ms }) = (self.object(id, "stream")?, request);
        let page = result_of(stream.events(Some(from), None, None, Some(limit), Some(length), Some(wait_ms)))?;
        let items =
            page.items.into_iter().map(|item| serde_json::from_value(item.into_json())).collect::<Result<_, _>>();
        let items = items.map_err(|error| Error::internal("an event's JSON cannot be read back").with_source(error))?;
        Ok(Events { items, next_from: page.next_from, more: page.more })
    }

    pub(crate) fn read_event(&self, id: &StreamId, seq: u64, offset: usize, length: usize) -> Result<Part> {
        result_of(Stream::read(&self.object(id, "stream")?, seq, Some(offset), Some(length))).map(Part::of)
    }

    pub(crate) fn prove_event(&self, id: &StreamId, seq: u64) -> Result<String> {
        result_of(Stream::prove(&self.object(id, "stream")?, seq))
    }

    pub(crate) fn holds(&self, after: Option<String>, limit: usize) -> Result<Page<Hold>> {
        self.require_right_to("holds", "list the holds")?;
        self.hold_page(after, Some(limit), Ok).map(|(items, next)| Page { items, next })
    }
}
