//! Finding a dump's object by its digest. Plans and materials are ROMs; every other object is derived from the run.

use std::fmt;

use super::freeze::Ending;
use super::stored;
use crate::archive::{Reader, RomInfo};
use crate::base::digest::Digest;
use crate::base::error::{Error, ErrorCause, ErrorKind, Result};
use crate::base::id::{RomId, RunId};
use crate::format::dump::Dump;
use crate::format::leaf::Segment;

/// Content that a dump names by digest: the run's input, prompt, policy, probe output or records, or one of the dump's
/// buffers. [`Reader::dump_object`] finds one.
#[derive(Clone)]
pub struct DumpObject {
    dump: RomId,
    run: RunId,
    digest: Digest,
    bytes: Vec<u8>,
}

impl DumpObject {
    /// A dump that refers to the object.
    pub fn dump(&self) -> &RomId {
        &self.dump
    }

    /// The run from whose records the object was derived.
    pub fn run(&self) -> &RunId {
        &self.run
    }

    /// The digest of its bytes.
    pub fn digest(&self) -> Digest {
        self.digest
    }

    /// Checks that it has the digest which the caller knows from elsewhere.
    ///
    /// # Errors
    /// *Corrupt* if it has another.
    pub fn expect_digest(&self, expected: Digest) -> Result<()> {
        if self.digest == expected {
            return Ok(());
        }
        Err(Error::corrupt(format!("{} is not the expected {expected}", self.digest)).with_code("HASH_MISMATCH"))
    }

    /// Its bytes.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// Takes its bytes without copying them.
    pub fn into_bytes(self) -> Vec<u8> {
        self.bytes
    }
}

impl fmt::Debug for DumpObject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("DumpObject").field(&self.dump).field(&self.digest).finish()
    }
}

/// Searches the dumps for one that names `digest` and whose run `may_read` accepts, and derives the object.
pub(crate) fn find_object(
    reader: &Reader,
    digest: Digest,
    mut may_read: impl FnMut(&RunId) -> Result<bool>,
) -> Result<DumpObject> {
    // A failure does not end the search, since a later dump may give the same object. If none does, the failure of a
    // dump that names the digest says more than that of a dump which only might.
    let (mut underivable, mut unreadable) = (None, None);
    for info in reader.list("dump://") {
        match info.and_then(|info| run_referring_to(reader, digest, &info).map(|run| (info, run))) {
            Ok((info, Some(run))) if may_read(&run)? => match derive(reader, info.id(), digest) {
                Ok(bytes) => return Ok(DumpObject { dump: info.id().clone(), run, digest, bytes }),
                Err(error) => _ = underivable.get_or_insert(error),
            },
            Ok(_) => {}
            Err(error) if unreadable.is_none() => {
                tracing::warn!(kind = %error.kind(), code = error.code(), "a search skips a dump that cannot be read");
                unreadable = Some(error);
            }
            Err(_) => {}
        }
    }
    Err(underivable.or(unreadable).unwrap_or_else(|| {
        Error::not_found(format!("the archive has no ROM {digest}, and no dump refers to it"))
            .with_cause(ErrorCause::RomNotFound)
    }))
}

/// The run of the dump `info`, if that dump names `digest`. The dump's signature is checked later, by [`derive()`].
fn run_referring_to(reader: &Reader, digest: Digest, info: &RomInfo) -> Result<Option<RunId>> {
    if info.is_erased() {
        return Ok(None);
    }
    let bytes = reader.read(info.id())?;
    if memchr::memmem::find(&bytes, digest.to_hex().as_bytes()).is_none() {
        return Ok(None);
    }
    let dump = Dump::from_stored(&bytes)?;
    Ok(dump.derived_objects().any(|object| object == digest).then(|| dump.run().clone()))
}

/// Derives one object of a dump. Only the expression buffer needs the run to be executed again.
fn derive(reader: &Reader, dump: &RomId, digest: Digest) -> Result<Vec<u8>> {
    let dump = stored::load_dump(reader, dump.into())?;
    let last = stored::last_covered(reader, &dump)?;
    let survey = stored::survey(reader, &last)?;
    let frozen = survey.freeze(dump.id(), Ending::claimed_by(&dump))?;
    dump.require_same(&frozen.dump, ErrorKind::Corrupt)?;
    let bytes = match frozen.objects.into_iter().find(|(object, _)| *object == digest) {
        Some((_, bytes)) => bytes,
        None if digest == dump.fields().records_hash => records(reader, &last)?,
        None => stored::reexecute(reader, &survey, &last)?.buffer,
    };
    if Digest::of(&bytes) != digest {
        return Err(Error::corrupt(format!("{} refers to {digest}, which its run does not give", dump.id())));
    }
    Ok(bytes)
}

/// The bytes of a run's segments up to `last`, one after another.
fn records(reader: &Reader, last: &Segment) -> Result<Vec<u8>> {
    let mut records = Vec::new();
    for segment in reader.segments(last) {
        records.extend(segment?.bytes);
    }
    Ok(records)
}
