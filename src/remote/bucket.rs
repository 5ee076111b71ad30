//! Blocking access to a remote's objects, in a folder or on a server, with conditional writes that survive races.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use backon::{BlockingRetryable, ExponentialBuilder};
use object_store::{PutMode, PutPayload, UpdateVersion};

use super::folder::Folder;
use super::layout::{Kind, Name, RemoteSegment, altered};
use super::s3::S3;
use super::{Address, Remote};
use crate::archive::{Identity, Mirror};
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::files::Audience;
use crate::base::limits;

/// How a conditional write is repeated while other pushes get in its way: five tries, with pauses that double.
const RETRIES: ExponentialBuilder =
    ExponentialBuilder::new().with_min_delay(Duration::from_millis(50)).with_max_times(4);

/// Receives an object's bytes, piece by piece.
pub(super) type Sink<'a> = &'a mut dyn FnMut(&[u8]) -> Result<()>;

/// An object in a listing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Listed {
    pub(super) name: Name,
    pub(super) size: u64,
}

/// The answer to one request to write an object.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum WriteOutcome {
    Written,
    /// The write's condition failed, or another write to the same name was under way. The name may hold anything.
    Refused,
}

/// How the object under a name compares with some bytes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Comparison {
    Missing,
    Same,
    Different,
}

/// The result of creating an object.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Creation {
    /// The object has the given bytes, whether this call wrote them or an earlier one did.
    Done,
    /// An object with other bytes has the name.
    NameTaken,
}

/// The operations that a folder and an S3 server both provide.
pub(super) trait Storage: Sync {
    /// Lists up to `most` objects of a kind whose remote segment starts in `firsts`, in the order of that index. Names
    /// that are not romdb's are ignored.
    fn list(&self, kind: Kind, firsts: Range<u64>, most: usize) -> Result<Vec<Listed>>;

    /// Hands an object's bytes to `sink`, and gives its version. `None` if there is no such object.
    fn read(&self, name: Name, sink: Sink<'_>) -> Result<Option<UpdateVersion>>;

    /// The version of an object, if there is one.
    fn version(&self, name: Name) -> Result<Option<UpdateVersion>>;

    /// Writes a whole object, on the condition `mode`.
    fn write(&self, name: Name, payload: &PutPayload, mode: PutMode) -> Result<WriteOutcome>;

    /// Deletes an object, if there is one.
    fn delete(&self, name: Name) -> Result<()>;

    /// The server's address, if the remote's URL does not tell it.
    fn endpoint(&self) -> Option<String> {
        None
    }
}

/// A remote that is open for one push or pull. It counts the bytes transferred, and enforces the objects' size limits.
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

    /// Opens a remote for a push. If the remote is a folder, only `audience` may open what is written there.
    pub(super) fn for_writing(remote: &'r Remote, audience: Audience) -> Result<Self> {
        let Address::Folder(path) = &remote.address else { return Self::for_reading(remote) };
        Ok(Self::new(remote, Box::new(Folder::for_writing(path, audience, remote.timeout)?)))
    }

    fn new(remote: &'r Remote, storage: Box<dyn Storage>) -> Self {
        Self { remote, storage, sent: 0.into(), received: 0.into() }
    }

    /// The entry that names this remote in the archive's list of mirrors.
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

    /// The names of all objects of a kind whose remote segment starts at `from` or later, in the order of that index.
    /// On S3, each thousand objects take one request.
    pub(super) fn list(&self, kind: Kind, from: u64) -> Result<Vec<Name>> {
        Ok(self.list_some(kind, from..u64::MAX, usize::MAX)?.iter().map(|object| object.name).collect())
    }

    /// The first `most` objects of a kind whose remote segment starts in `firsts`, with their sizes.
    pub(super) fn list_some(&self, kind: Kind, firsts: Range<u64>, most: usize) -> Result<Vec<Listed>> {
        let listed = self.storage.list(kind, firsts, most)?;
        debug_assert!(listed.is_sorted_by_key(|object| object.name.first), "each storage sorts its listings");
        Ok(listed)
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

    /// Reads an object's bytes and its version. `None` if there is no such object.
    pub(super) fn get(&self, name: Name) -> Result<Option<(Vec<u8>, UpdateVersion)>> {
        let mut bytes = Vec::new();
        let version = self.stream(name, |piece| {
            bytes.extend_from_slice(piece);
            Ok(())
        })?;
        Ok(version.map(|version| (bytes, version)))
    }

    /// Reads an object that must exist, because a listing or a remote segment names it.
    pub(super) fn require(&self, name: Name) -> Result<Vec<u8>> {
        Ok(self.get(name)?.ok_or_else(|| missing(name))?.0)
    }

    pub(super) fn segment(&self, name: Name) -> Result<RemoteSegment> {
        RemoteSegment::decode(name, &self.require(name)?)
    }

    /// A condition for a later write, which holds only while the object stays as it is now, or stays missing.
    pub(super) fn unless_changed(&self, name: Name) -> Result<PutMode> {
        Ok(self.storage.version(name)?.map_or(PutMode::Create, PutMode::Update))
    }

    /// Makes one attempt to write an object on the condition `mode`.
    pub(super) fn try_put(&self, name: Name, payload: &PutPayload, mode: PutMode) -> Result<WriteOutcome> {
        let size = payload.content_length();
        limits::check(name, size, name.kind.most_bytes())?;
        let outcome = self.storage.write(name, payload, mode)?;
        if outcome == WriteOutcome::Written {
            self.sent.fetch_add(size as u64, Ordering::Relaxed);
        }
        Ok(outcome)
    }

    /// Ensures that the object has these bytes. *Busy* if the condition `mode`, or other writes, keep preventing that.
    pub(super) fn put(&self, name: Name, payload: &PutPayload, mode: PutMode) -> Result<()> {
        retry_while_busy(|| match self.try_put(name, payload, mode.clone())? {
            WriteOutcome::Refused if self.compare(name, payload)? != Comparison::Same => Err(contended(name)),
            _ => Ok(()),
        })
    }

    /// Downloads an object and compares it with `payload`.
    pub(super) fn compare(&self, name: Name, payload: &PutPayload) -> Result<Comparison> {
        let (mut expected, mut same) = (payload.iter().flatten(), true);
        let found = self.stream(name, |piece| {
            same &= piece.iter().eq(expected.by_ref().take(piece.len()));
            Ok(())
        })?;
        Ok(match found {
            None => Comparison::Missing,
            Some(_) if same && expected.next().is_none() => Comparison::Same,
            Some(_) => Comparison::Different,
        })
    }

    /// Creates an object, and never overwrites one.
    pub(super) fn create(&self, name: Name, payload: &PutPayload) -> Result<Creation> {
        retry_while_busy(|| {
            let (found, error_if_missing) = match self.try_put(name, payload, PutMode::Create) {
                Ok(WriteOutcome::Written) => return Ok(Creation::Done),
                // If the request was repeated, the object in the way may be this push's own. If another push is still
                // writing the name, there may be no object yet.
                Ok(WriteOutcome::Refused) => (self.compare(name, payload)?, contended(name)),
                // A server that has the object already may refuse the upload by hanging up.
                Err(error) => (self.compare(name, payload).unwrap_or(Comparison::Missing), error),
            };
            match found {
                Comparison::Same => Ok(Creation::Done),
                Comparison::Different => Ok(Creation::NameTaken),
                Comparison::Missing => Err(error_if_missing),
            }
        })
    }

    /// Replaces a content object with the result of `edit`, unless that is `None`.
    ///
    /// If another push changes the object meanwhile, `edit` runs again on the new bytes, so neither edit is lost.
    pub(super) fn edit(&self, name: Name, edit: impl Fn(&[u8]) -> Result<Option<Vec<u8>>>) -> Result<()> {
        debug_assert_eq!(name.kind, Kind::Content, "only content objects are edited");
        retry_while_busy(|| {
            let (old, version) = self.get(name)?.ok_or_else(|| missing(name))?;
            let Some(new) = edit(&old)? else { return Ok(()) };
            match self.try_put(name, &new.into(), PutMode::Update(version))? {
                WriteOutcome::Written => Ok(()),
                WriteOutcome::Refused => Err(contended(name)),
            }
        })
    }

    pub(super) fn delete(&self, name: Name) -> Result<()> {
        debug_assert!(matches!(name.kind, Kind::Content | Kind::Piece), "only content is deleted");
        self.storage.delete(name)
    }
}

fn retry_while_busy<T>(write: impl FnMut() -> Result<T>) -> Result<T> {
    write.retry(RETRIES).when(|error| error.kind() == ErrorKind::Busy).call()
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
