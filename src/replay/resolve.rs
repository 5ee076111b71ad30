//! Finding by its digest what a dump refers to. Plans and materials are ROMs; the rest is worked out from the run.

use std::fmt;

use super::freeze::{Ending, Survey};
use crate::archive::{Reader, RomInfo};
use crate::base::digest::Digest;
use crate::base::error::{Error, ErrorCause, ErrorKind, Result};
use crate::base::id::{RomId, RunId};
use crate::format::dump::Dump;
use crate::format::leaf::Segment;

/// A run's input, prompt, policy, probe output or records, or a buffer of its dump. From [`Reader::dump_object`].
#[derive(Clone)]
pub struct DumpObject {
    dump: RomId,
    run: RunId,
    digest: Digest,
    bytes: Vec<u8>,
}

impl DumpObject {
    /// A dump that refers to it.
    pub fn dump(&self) -> &RomId {
        &self.dump
    }

    /// The run whose records it comes from.
    pub fn run(&self) -> &RunId {
        &self.run
    }

    /// The digest of its bytes.
    pub fn digest(&self) -> Digest {
        self.digest
    }

    /// Its bytes.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// Its bytes, with no copy.
    pub fn into_bytes(self) -> Vec<u8> {
        self.bytes
    }
}

impl fmt::Debug for DumpObject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("DumpObject").field(&self.dump).field(&self.digest).finish()
    }
}

impl Reader {
    /// The bytes with this digest: a ROM's, as [`load`](Self::load) gives them, or else those of
    /// [anything that a dump refers to](Self::dump_object).
    ///
    /// ```
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let archive = romdb::Archive::create(folder.path().join("agent.romdb"), romdb::Key::generate()?)?;
    /// let host = romdb::Host::new(&archive);
    /// let json = r#"{"type": "Pipeline", "steps": [{"type": "Step", "name": "Greet"}]}"#;
    /// let run = host.run(host.save_plan(&"dsl://agent/greet".parse()?, json)?.id()).prompt("Be brief.").start()?;
    /// archive.dump(run.id())?;
    /// assert_eq!(archive.resolve(romdb::Digest::of("Be brief."))?, b"Be brief.");
    /// # Ok::<(), romdb::Error>(())
    /// ```
    ///
    /// # Errors
    /// Those of `load` and `dump_object`.
    pub fn resolve(&self, digest: Digest) -> Result<Vec<u8>> {
        match self.load(digest) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(self.dump_object(digest, |_| Ok(true))?.bytes),
            loaded => Ok(loaded?.into_bytes()),
        }
    }

    /// What a saved dump refers to by this digest, other than a plan or a material, from its run's signed records.
    ///
    /// This is a run's content, and several runs may share it. Only those that `may_read` accepts count. The search
    /// reads each dump's Markdown, and a run's records only if its dump has the digest.
    ///
    /// # Errors
    /// *Not found*; *erased* if every such run is; *corrupt* or *untrusted* if the dump or its run does not check, or
    /// if a damaged dump might have had the digest; those of `may_read`.
    pub fn dump_object(&self, digest: Digest, mut may_read: impl FnMut(&RunId) -> Result<bool>) -> Result<DumpObject> {
        let (mut refusal, mut damage) = (None, None);
        for info in self.list("dump://") {
            match info.and_then(|info| self.run_referring_to(digest, &info).map(|run| (info, run))) {
                Ok((info, Some(run))) if may_read(&run)? => match self.derive(info.id(), digest) {
                    Ok(bytes) => return Ok(DumpObject { dump: info.id().clone(), run, digest, bytes }),
                    Err(error) => _ = refusal.get_or_insert(error),
                },
                Ok(_) => {}
                Err(error) => _ = damage.get_or_insert(error),
            }
        }
        Err(refusal.or(damage).unwrap_or_else(|| {
            Error::not_found(format!("the archive has no ROM {digest}, and no dump refers to it"))
                .with_cause(ErrorCause::RomNotFound)
        }))
    }

    /// The run of this dump, if the dump has `digest`. Nothing vouches for the dump yet.
    fn run_referring_to(&self, digest: Digest, info: &RomInfo) -> Result<Option<RunId>> {
        if info.is_erased() {
            return Ok(None);
        }
        let bytes = self.read(info.id())?;
        if memchr::memmem::find(&bytes, digest.to_hex().as_bytes()).is_none() {
            return Ok(None);
        }
        let dump = Dump::from_stored(&bytes)?;
        Ok(dump.derived_objects().any(|object| object == digest).then(|| dump.run().clone()))
    }

    /// Works out one object of a dump. Only the expression buffer needs the run to be executed again.
    fn derive(&self, dump: &RomId, digest: Digest) -> Result<Vec<u8>> {
        let dump = self.load_dump(dump)?;
        let last = self.last_covered(&dump)?;
        let survey = Survey::of(self.verifier_key(), self.first_leaf_hash(), self.segments(&last))?;
        let frozen = survey.freeze(dump.id(), Ending::claimed_by(&dump))?;
        dump.require_same(&frozen.dump, ErrorKind::Corrupt)?;
        let bytes = match frozen.objects.into_iter().find(|(object, _)| *object == digest) {
            Some((_, bytes)) => bytes,
            None if digest == dump.fields().records_hash => self.records(&last)?,
            None => self.ending(&survey, &last)?.1,
        };
        if Digest::of(&bytes) != digest {
            return Err(Error::corrupt(format!("{} refers to {digest}, which its run does not give", dump.id())));
        }
        Ok(bytes)
    }

    /// A run's segments as far as `last`, one after another.
    fn records(&self, last: &Segment) -> Result<Vec<u8>> {
        let mut records = Vec::new();
        self.segments(last).try_for_each(|segment| segment.map(|segment| records.extend(segment.bytes)))?;
        Ok(records)
    }
}
