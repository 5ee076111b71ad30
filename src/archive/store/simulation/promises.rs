//! What users have been told, and checking that an archive keeps to it.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::format::leaf::SALT_BYTES;
use crate::{AnyId, Checkpoint, Error, ErrorKind, Event, Label, Reader, Result, RomId, RunId, StreamId, VerifyOptions};

/// Something that a write adds.
#[derive(Clone)]
pub(super) enum Fact {
    Rom(RomId, Arc<[u8]>),
    Run(RunId),
    Key(String),
    Note(RunId),
    /// No other event has its size.
    Event(StreamId, Arc<[u8]>),
    Label(AnyId, Label),
    Hold(Label),
}

pub(super) fn has(file: &[u8], bytes: &[u8]) -> bool {
    memchr::memmem::find(file, bytes).is_some()
}

/// An event whose erasure was begun.
#[derive(Clone)]
pub(super) struct ErasedEvent {
    /// Its bytes, and then its salt.
    pub(super) content: Arc<[u8]>,
    pub(super) is_reported_erased: bool,
}

impl ErasedEvent {
    /// Its salt, and its last bytes, which no earlier event has.
    pub(super) fn traces(&self) -> impl Iterator<Item = &[u8]> {
        self.content.rchunks(SALT_BYTES).take(2)
    }
}

/// Content that is to be erased. It is one marker over and over, so that any part of it can be found in a file.
#[derive(Clone)]
pub(super) struct Secret {
    pub(super) bytes: Arc<[u8]>,
    pub(super) is_reported_erased: bool,
}

impl Secret {
    const MARKER_BYTES: usize = 16;

    pub(super) fn new(number: u32, repeats: usize) -> Self {
        Self { bytes: format!("<secret {number:07}>").repeat(repeats).into_bytes().into(), is_reported_erased: false }
    }

    /// One that is stored in chunks. Compression leaves its marker whole at the start of each.
    pub(super) fn large(number: u32) -> Self {
        Self::new(number, crate::limits::CHUNKED_BYTES / Self::MARKER_BYTES + 1000)
    }

    pub(super) fn is_in(&self, file: &[u8]) -> bool {
        has(file, &self.bytes[..Self::MARKER_BYTES])
    }
}

#[derive(Clone, Default)]
pub(super) struct Promises {
    /// What each write that was begun holds, and whether it was acknowledged.
    pub(super) writes: Vec<(Vec<Fact>, bool)>,
    /// The content whose erasure was begun.
    pub(super) erasures: Vec<Secret>,
    pub(super) erased_events: Vec<ErasedEvent>,
    /// The newest checkpoint that a reader was shown.
    pub(super) shown: Option<Checkpoint>,
}

fn broken(promise: String) -> Error {
    Error::new(ErrorKind::Internal, promise)
}

impl Promises {
    /// Checks the archive that `reader` has open, whose bytes are `file`. Gives what the reader has now been promised.
    pub(super) fn check(&self, reader: &Reader, file: &[u8]) -> Result<Self> {
        let options = self.shown.iter().cloned().fold(VerifyOptions::new().threads(1), VerifyOptions::since);
        let report = reader.verify_with(&options)?;
        if let Some(fault) = report.faults().first() {
            return Err(broken(format!("it does not verify: {}", fault.message)));
        }
        let mut traces = self.erased_events.iter().filter(|it| it.is_reported_erased).flat_map(ErasedEvent::traces);
        if self.erasures.iter().any(|secret| secret.is_reported_erased && secret.is_in(file))
            || traces.any(|it| has(file, it))
        {
            return Err(broken("what was reported erased is in the file".into()));
        }
        let events = Self::events_in(reader)?;
        let mut seen = Self { shown: report.checkpoint().cloned(), ..self.clone() };
        for (number, (facts, is_acknowledged)) in seen.writes.iter_mut().enumerate() {
            let held =
                facts.iter().map(|fact| self.holds(reader, &events, fact).map(usize::from)).sum::<Result<usize>>()?;
            match held {
                _ if held == facts.len() => *is_acknowledged = true,
                0 if !*is_acknowledged => {}
                0 => return Err(broken(format!("write {number} was acknowledged, and is lost"))),
                _ => return Err(broken(format!("write {number} is there in part"))),
            }
        }
        Ok(seen)
    }

    /// Checks an archive that a writer has recovered: a large save that left no ROM must have left no bytes either.
    pub(super) fn check_freed(&self, reader: &Reader, file: &[u8]) -> Result<()> {
        if reader.with_view(|view| Ok(view.has_open_uploads()))? {
            return Err(broken("an upload is still open".into()));
        }
        let contents = self.writes.iter().flat_map(|(facts, _)| facts).filter_map(|fact| match fact {
            Fact::Rom(_, bytes) if bytes.len() > crate::limits::CHUNKED_BYTES => Some(bytes),
            _ => None,
        });
        for bytes in contents {
            let is_in_file = has(file, &bytes[..Secret::MARKER_BYTES]);
            if is_in_file && reader.names_of(crate::Digest::of(bytes))?.is_empty() {
                return Err(broken("the pieces of a save that left no ROM are in the file".into()));
            }
        }
        Ok(())
    }

    /// Every event of the archive, by its size. Each must be there once, and in the order in which they were appended.
    fn events_in(reader: &Reader) -> Result<BTreeMap<u64, (StreamId, Event)>> {
        let mut events = BTreeMap::new();
        for info in reader.streams("") {
            let (stream, mut last_size) = (info?.stream, 0);
            for event in reader.events(&stream) {
                let event = event?;
                // Each event is longer than the one before it.
                if std::mem::replace(&mut last_size, event.size()) >= event.size() {
                    return Err(broken(format!("event {} of {stream} is repeated or out of order", event.seq())));
                }
                events.insert(event.size(), (stream.clone(), event));
            }
        }
        Ok(events)
    }

    /// Checks `event`, which was appended with `bytes`.
    fn check_event(&self, event: &Event, bytes: &[u8]) -> Result<()> {
        let mut erasures = self.erased_events.iter().filter(|it| it.content.len() == bytes.len() + SALT_BYTES);
        let fault = match event.bytes() {
            Some(_) if erasures.any(|erasure| erasure.is_reported_erased) => "is no longer erased",
            Some(stored) if stored != bytes => "has other bytes",
            None if erasures.next().is_none() => "is erased, and nobody asked for that",
            _ => return Ok(()),
        };
        Err(broken(format!("event {} {fault}", event.seq())))
    }

    fn holds(&self, reader: &Reader, events: &BTreeMap<u64, (StreamId, Event)>, fact: &Fact) -> Result<bool> {
        match fact {
            Fact::Rom(id, bytes) => match (reader.read(id), self.erasures.iter().find(|secret| secret.bytes == *bytes))
            {
                (Ok(_), Some(secret)) if secret.is_reported_erased => Err(broken(format!("{id} is no longer erased"))),
                (Ok(stored), _) if *stored == **bytes => Ok(true),
                (Ok(_), _) => Err(broken(format!("{id} has other bytes"))),
                (Err(error), Some(_)) if error.kind() == ErrorKind::Erased => Ok(true),
                (Err(error), _) if error.kind() == ErrorKind::NotFound => Ok(false),
                (Err(error), _) => Err(error),
            },
            Fact::Run(run) => Ok(reader.segment(run, 0)?.is_some()),
            Fact::Key(name) => Ok(reader.keys()?.iter().any(|key| key.name == *name)),
            Fact::Note(run) => Ok(reader.processes_of(run)?.is_some()),
            Fact::Event(stream, bytes) => match events.get(&(bytes.len() as u64)) {
                Some((found_in, event)) if found_in == stream => self.check_event(event, bytes).map(|()| true),
                _ => Ok(false),
            },
            Fact::Label(id, label) => Ok(reader.labelled(label)?.contains(id)),
            Fact::Hold(label) => Ok(reader.holds()?.iter().any(|hold| hold.target == label.clone().into())),
        }
    }
}
