//! What users have been told, and checking that an archive keeps to it.

use std::sync::Arc;

use crate::{Checkpoint, Error, ErrorKind, Reader, Result, RomId, RunId, VerifyOptions};

/// Something that a write adds.
#[derive(Clone)]
pub(super) enum Fact {
    Rom(RomId, Arc<[u8]>),
    Run(RunId),
    Key(String),
    Note(RunId),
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
        memchr::memmem::find(file, &self.bytes[..Self::MARKER_BYTES]).is_some()
    }
}

#[derive(Clone, Default)]
pub(super) struct Promises {
    /// What each write that was begun holds, and whether it was acknowledged.
    pub(super) writes: Vec<(Vec<Fact>, bool)>,
    /// The content whose erasure was begun.
    pub(super) erasures: Vec<Secret>,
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
        if self.erasures.iter().any(|secret| secret.is_reported_erased && secret.is_in(file)) {
            return Err(broken("what was reported erased is in the file".into()));
        }
        let mut seen = Self { shown: report.checkpoint().cloned(), ..self.clone() };
        for (number, (facts, is_acknowledged)) in seen.writes.iter_mut().enumerate() {
            let held = facts.iter().map(|fact| self.holds(reader, fact).map(usize::from)).sum::<Result<usize>>()?;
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
            let is_in_file = memchr::memmem::find(file, &bytes[..Secret::MARKER_BYTES]).is_some();
            if is_in_file && reader.names_of(crate::Digest::of(bytes))?.is_empty() {
                return Err(broken("the pieces of a save that left no ROM are in the file".into()));
            }
        }
        Ok(())
    }

    fn holds(&self, reader: &Reader, fact: &Fact) -> Result<bool> {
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
        }
    }
}
