//! Blocking access to a remote's objects, whether a folder or a server keeps them.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use object_store::{PutMode, PutPayload, UpdateVersion};

use super::folder::Folder;
use super::layout::{Kind, Name, RemoteSegment, altered};
use super::s3::S3;
use super::{Address, Remote};
use crate::archive::{Identity, Mirror};
use crate::base::error::{Error, Result};
use crate::base::files::Audience;
use crate::base::limits;

/// How often a conditional write is tried while others' writes get in its way.
const ATTEMPTS: u32 = 5;

/// Takes an object's bytes, piece by piece.
pub(super) type Sink<'a> = &'a mut dyn FnMut(&[u8]) -> Result<()>;

/// An object in a listing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Listed {
    pub(super) name: Name,
    pub(super) size: u64,
}

/// What keeps a remote's objects.
pub(super) trait Storage: Sync {
    /// The first `most` objects of a kind whose segment starts in `firsts`, by that index. Other names are ignored.
    fn list(&self, kind: Kind, firsts: Range<u64>, most: usize) -> Result<Vec<Listed>>;

    /// Hands an object's bytes to `sink`, and gives its version. `None` if there is no such object.
    fn read(&self, name: Name, sink: Sink<'_>) -> Result<Option<UpdateVersion>>;

    /// The version of an object, if there is one.
    fn version(&self, name: Name) -> Result<Option<UpdateVersion>>;

    /// Writes a whole object. False if it was refused because of `mode`, or of another write to the same name.
    fn write(&self, name: Name, payload: &PutPayload, mode: PutMode) -> Result<bool>;

    /// Deletes an object, if there is one.
    fn delete(&self, name: Name) -> Result<()>;

    /// The server's address, if the remote's URL does not tell it.
    fn endpoint(&self) -> Option<String> {
        None
    }
}

/// A remote, for the length of one transfer.
pub(super) struct Bucket<'r> {
    pub(super) remote: &'r Remote,
    storage: Box<dyn Storage>,
    sent: AtomicU64,
    received: AtomicU64,
}

impl<'r> Bucket<'r> {
    pub(super) fn for_reading(remote: &'r Remote) -> Result<Self> {
        let storage: Box<dyn Storage> = match &remote.address {
            Address::S3 { bucket, prefix } => Box::new(S3::open(remote, bucket, prefix)?),
            Address::Folder(path) => Box::new(Folder::for_reading(path)),
        };
        Ok(Self::new(remote, storage))
    }

    /// In a folder, only `audience` may open what is written.
    pub(super) fn for_writing(remote: &'r Remote, audience: Audience) -> Result<Self> {
        let Address::Folder(path) = &remote.address else { return Self::for_reading(remote) };
        Ok(Self::new(remote, Box::new(Folder::for_writing(path, audience, remote.timeout)?)))
    }

    fn new(remote: &'r Remote, storage: Box<dyn Storage>) -> Self {
        Self { remote, storage, sent: 0.into(), received: 0.into() }
    }

    /// How an archive's list of mirrors names this remote.
    pub(super) fn as_mirror_of(&self, archive: &Identity) -> Mirror {
        let url = self.remote.url.as_str().trim_end_matches('/');
        Mirror::new(archive.first_leaf, url.to_owned(), self.storage.endpoint())
    }

    /// The bytes of the objects written so far.
    pub(super) fn sent(&self) -> u64 {
        self.sent.load(Ordering::Relaxed)
    }

    /// The bytes of the objects read so far.
    pub(super) fn received(&self) -> u64 {
        self.received.load(Ordering::Relaxed)
    }

    /// The objects of a kind whose segment starts at `from` or later, by that index. It takes a request a thousand.
    pub(super) fn list(&self, kind: Kind, from: u64) -> Result<Vec<Name>> {
        Ok(self.list_some(kind, from..u64::MAX, usize::MAX)?.iter().map(|object| object.name).collect())
    }

    /// The first `most` objects of a kind whose segment starts in `firsts`, with their sizes.
    pub(super) fn list_some(&self, kind: Kind, firsts: Range<u64>, most: usize) -> Result<Vec<Listed>> {
        self.storage.list(kind, firsts, most)
    }

    /// Hands an object's bytes to `sink` piece by piece, and gives its version. `None` if there is no such object.
    pub(super) fn stream(
        &self,
        name: Name,
        mut sink: impl FnMut(&[u8]) -> Result<()>,
    ) -> Result<Option<UpdateVersion>> {
        let mut size = 0;
        self.storage.read(name, &mut |piece| {
            size += piece.len() as u64;
            require_possible_size(name, size)?;
            self.received.fetch_add(piece.len() as u64, Ordering::Relaxed);
            sink(piece)
        })
    }

    pub(super) fn get(&self, name: Name) -> Result<Option<(Vec<u8>, UpdateVersion)>> {
        let mut bytes = Vec::new();
        let version = self.stream(name, |piece| {
            bytes.extend_from_slice(piece);
            Ok(())
        })?;
        Ok(version.map(|version| (bytes, version)))
    }

    /// An object that a listing or a segment names.
    pub(super) fn require(&self, name: Name) -> Result<Vec<u8>> {
        Ok(self.get(name)?.ok_or_else(|| missing(name))?.0)
    }

    pub(super) fn segment(&self, name: Name) -> Result<RemoteSegment> {
        RemoteSegment::decode(name, &self.require(name)?)
    }

    /// The condition for a write that replaces the object as it is now, and no later version.
    pub(super) fn unless_changed(&self, name: Name) -> Result<PutMode> {
        Ok(self.storage.version(name)?.map_or(PutMode::Create, PutMode::Update))
    }

    /// Asks once for an object to be written. False if that was refused, which says nothing of what the name holds.
    pub(super) fn try_put(&self, name: Name, payload: &PutPayload, mode: PutMode) -> Result<bool> {
        let size = payload.content_length();
        limits::check(name, size, name.kind.most_bytes())?;
        let written = self.storage.write(name, payload, mode)?;
        self.sent.fetch_add(if written { size as u64 } else { 0 }, Ordering::Relaxed);
        Ok(written)
    }

    /// Sees to it that the object has these bytes. *Busy* if `mode` or other writes keep it from that.
    pub(super) fn put(&self, name: Name, payload: &PutPayload, mode: PutMode) -> Result<()> {
        for attempt in 0..ATTEMPTS {
            if self.try_put(name, payload, mode.clone())? || self.holds(name, payload)? == Some(true) {
                return Ok(());
            }
            back_off(attempt);
        }
        Err(contended(name))
    }

    /// Whether the object has these bytes, if there is one.
    pub(super) fn holds(&self, name: Name, payload: &PutPayload) -> Result<Option<bool>> {
        let (mut expected, mut same) = (payload.iter().flatten(), true);
        let found = self.stream(name, |piece| {
            same &= piece.iter().eq(expected.by_ref().take(piece.len()));
            Ok(())
        })?;
        Ok(found.map(|_| same && expected.next().is_none()))
    }

    /// Makes an object unless there is one. False if that one has other bytes.
    pub(super) fn create(&self, name: Name, payload: &PutPayload) -> Result<bool> {
        for attempt in 0..ATTEMPTS {
            match self.try_put(name, payload, PutMode::Create) {
                Ok(true) => return Ok(true),
                // After a retry, the object in the way may be this very one; in a race, it may not be there yet.
                Ok(false) => match self.holds(name, payload)? {
                    Some(same) => return Ok(same),
                    None => back_off(attempt),
                },
                // A server may refuse an object that it has by hanging up on the upload.
                Err(error) => return self.holds(name, payload).ok().flatten().ok_or(error),
            }
        }
        Err(contended(name))
    }

    /// Replaces an object with what `edit` makes of it, if anything, without undoing another's edit.
    pub(super) fn edit(&self, name: Name, edit: impl Fn(&[u8]) -> Result<Option<Vec<u8>>>) -> Result<()> {
        for attempt in 0..ATTEMPTS {
            let (old, version) = self.get(name)?.ok_or_else(|| missing(name))?;
            let Some(new) = edit(&old)? else { return Ok(()) };
            if self.try_put(name, &new.into(), PutMode::Update(version))? {
                return Ok(());
            }
            back_off(attempt);
        }
        Err(contended(name))
    }

    pub(super) fn delete(&self, name: Name) -> Result<()> {
        self.storage.delete(name)
    }
}

/// Waits before another attempt, twice as long after each.
pub(super) fn back_off(attempt: u32) {
    std::thread::sleep(Duration::from_millis(50 << attempt));
}

pub(super) fn require_possible_size(name: Name, size: u64) -> Result<()> {
    if size <= name.kind.most_bytes() as u64 {
        return Ok(());
    }
    Err(altered(format_args!("{name} is larger than a push would make it")))
}

fn contended(name: Name) -> Error {
    Error::busy(format!("other pushes keep writing {name}"))
}

pub(super) fn missing(name: Name) -> Error {
    altered(format_args!("{name} is missing"))
}
