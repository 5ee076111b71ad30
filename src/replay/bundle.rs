//! Reading a bundle: a zip of a dump, all that it refers to, and the proof that leads to the root key.

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::fs::File;
use std::io::{self, BufReader, Read, Seek};
use std::path::Path;

use sha2::{Digest as _, Sha256};
use zip::ZipArchive;
use zip::result::ZipError;

use super::ReplayStage;
use super::freeze::Frozen;
use super::layout::{DUMP, OBJECTS, PROOF, check_layout, lacks, object_name, saturate};
use super::source::{Segments, Source};
use super::stored::require_pinned_digest;
use crate::base::digest::Digest;
use crate::base::error::{Error, Result};
use crate::base::key::VerifierKey;
use crate::base::limits;
use crate::base::sync::Mutex;
use crate::format::dump::Dump;
use crate::format::leaf::{Leaf, Role, Segment};
use crate::format::proof::{AsOf, Evidence};
use crate::format::record::{Pin, SegmentFacts};
use crate::format::trust::Keyring;

trait Stream: Read + Seek + Send {}

impl<T: Read + Seek + Send> Stream for T {}

/// A zip that holds a dump and all that is needed to replay it without its archive.
/// [`Reader::write_bundle`](crate::Reader::write_bundle) writes one.
///
/// Opening a bundle checks only its layout and limits. [`Replayer::replay_bundle`](super::Replayer::replay_bundle)
/// checks the rest, reading one member at a time, and has an example.
pub struct Bundle {
    dump: Dump,
    zip: Mutex<ZipArchive<Box<dyn Stream>>>,
    /// The expanded size that each member declares. Reading a member stops at that size.
    sizes: BTreeMap<String, u64>,
}

impl Bundle {
    /// Opens a bundle's file.
    ///
    /// # Errors
    /// *Not found* or *I/O*; otherwise as [`from_reader`](Self::from_reader).
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        Self::from_reader(
            File::open(path).map_err(|error| Error::io(format!("cannot read {}", path.display()), error))?,
        )
    }

    /// Opens a bundle from anything that seeks, such as a `Cursor` over its bytes.
    ///
    /// # Errors
    /// Refusals of the [integrity](ReplayStage::Integrity) stage: *corrupt* for a damaged zip or dump, or a member that
    /// is missing, repeated or not referred to; *unsupported version* for another `dump_format`; *limit*.
    pub fn from_reader(zip: impl Read + Seek + Send + 'static) -> Result<Self> {
        ReplayStage::Integrity.run(|| {
            let mut zip = ZipArchive::new(Box::new(BufReader::new(zip)) as Box<dyn Stream>).map_err(unreadable)?;
            let sizes = list(&mut zip)?;
            let size = *sizes.get(DUMP).ok_or_else(|| lacks(DUMP))?;
            limits::check(DUMP, saturate(size), limits::DUMP_BYTES)?;
            let dump = Dump::from_stored(&read_member(&mut zip, DUMP, size, |member| take(member, size))?)?;
            check_layout(&dump, &sizes)?;
            Ok(Self { dump, zip: Mutex::new(zip), sizes })
        })
    }

    /// The dump in the bundle. Do not trust it until a replay of the bundle has matched.
    pub fn claimed_dump(&self) -> &Dump {
        &self.dump
    }

    /// Checks that the proof leads from the root key of `trust` to the dump, its plans and materials, and its run's
    /// segments.
    pub(super) fn check_proof(&self, trust: &VerifierKey) -> Result<ProvenBundle<'_>> {
        let (dump, claimed) = (&self.dump, self.dump.claimed_verifier_key());
        if claimed != trust {
            return Err(Error::untrusted(format!("the bundle says that it is from {claimed}, not from {trust}")));
        }
        let proven = Evidence::from_bytes(&self.bytes(PROOF)?)?.check(trust)?;
        let roms = proven.leaves.iter().filter_map(|it| if let Leaf::Rom(rom) = &it.leaf { Some(rom) } else { None });
        let roms: HashMap<_, _> = roms.map(|rom| (&rom.id, rom)).collect();
        let signed = |id| roms.get(id).ok_or_else(|| Error::corrupt(format!("the proof does not show {id}")));
        dump.require_leaf(signed(dump.id())?)?;
        if proven.first_leaf != dump.fields().first_leaf {
            return Err(Error::corrupt("the dump and the proof are from different archives"));
        }
        let pins: Vec<_> = dump.pins().collect();
        for pin in &pins {
            let rom = signed(&pin.id)?;
            require_pinned_digest(pin, rom.digest)?;
            self.require_size(pin.digest, rom.size)?;
        }
        let segments = proven.segments(dump.run());
        for Segment { leaf, index, .. } in &segments {
            if let Some(decider) = &leaf.decider {
                proven.keyring.require(decider, Role::Approve, *index)?;
            }
        }
        let size = segments.iter().fold(0_u64, |sum, segment| sum.saturating_add(segment.leaf.size));
        self.require_size(dump.fields().records_hash, size)?;
        Ok(ProvenBundle { bundle: self, keyring: proven.keyring, segments, as_of: proven.as_of })
    }

    fn require_size(&self, object: Digest, signed: u64) -> Result<()> {
        match self.size(&object_name(object))? {
            size if size == signed => Ok(()),
            size => Err(Error::corrupt(format!("{} has {size} bytes, not {signed}", object_name(object)))),
        }
    }

    fn size(&self, name: &str) -> Result<u64> {
        self.sizes.get(name).copied().ok_or_else(|| lacks(name))
    }

    fn member<T>(&self, name: &str, read: impl FnOnce(&mut dyn Read) -> Result<T>) -> Result<T> {
        read_member(&mut self.zip.lock(), name, self.size(name)?, read)
    }

    fn bytes(&self, name: &str) -> Result<Vec<u8>> {
        self.member(name, |member| take(member, self.size(name)?))
    }
}

impl fmt::Debug for Bundle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Bundle").field("dump", self.dump.id()).field("members", &self.sizes.len()).finish()
    }
}

/// A bundle whose proof has been checked. Each member is checked against that proof when it is read.
pub(super) struct ProvenBundle<'a> {
    bundle: &'a Bundle,
    keyring: Keyring,
    segments: Vec<Segment>,
    pub(super) as_of: AsOf,
}

impl Source for ProvenBundle<'_> {
    fn with_segments<T>(&self, read: impl FnOnce(Segments<'_>) -> Result<T>) -> Result<T> {
        let name = object_name(self.bundle.dump.fields().records_hash);
        self.bundle.member(&name, |member| {
            read(&mut self.segments.iter().map(|Segment { hash, leaf, commit, .. }| {
                let bytes = take(member, leaf.size)?;
                if Digest::of(&bytes) != leaf.digest {
                    return Err(Error::corrupt(format!("segment {} in {name} is not what was signed", leaf.seq)));
                }
                let key = leaf.decider.unwrap_or(commit.key);
                let signer = self.keyring.name_of(&key).map_or_else(|| key.to_string(), str::to_owned);
                Ok(SegmentFacts { leaf: leaf.clone(), hash: *hash, time: commit.time, key: commit.key, signer, bytes })
            }))
        })
    }

    fn check_objects(&self, frozen: &Frozen) -> Result<()> {
        let mut objects = frozen.dump.objects();
        // `with_segments` checks the records.
        objects.remove(&frozen.dump.fields().records_hash);
        for digest in objects {
            self.bundle.member(&object_name(digest), |member| {
                let (mut hasher, mut buffer) = (Sha256::new(), [0; 32 << 10]);
                while let filled @ 1.. = member.read(&mut buffer).map_err(unreadable)? {
                    hasher.update(&buffer[..filled]);
                }
                require_object(digest, Digest::from_bytes(hasher.finalize().into()))
            })?;
        }
        Ok(())
    }

    fn rom(&self, pin: &Pin) -> Result<Vec<u8>> {
        // The file may have changed since the integrity stage.
        let bytes = self.bundle.bytes(&object_name(pin.digest))?;
        require_object(pin.digest, Digest::of(&bytes)).map(|()| bytes)
    }
}

/// Each member's name and declared size.
fn list(zip: &mut ZipArchive<Box<dyn Stream>>) -> Result<BTreeMap<String, u64>> {
    // Repeated names or inconsistent headers would let another tool unpack other bytes than those that are checked
    // here.
    if zip.has_duplicate_names() {
        return Err(Error::corrupt("the bundle has two members of one name"));
    }
    zip.validate_header_consistency().map_err(unreadable)?;
    let mut sizes = BTreeMap::new();
    for index in 0..zip.len() {
        let member = zip.by_index_data(index).map_err(unreadable)?;
        let (name, size) = (String::from_utf8_lossy(member.name_raw()), member.size());
        // Zip programs add an entry for the folder when they pack the members again.
        if (&*name, size) != (OBJECTS, 0) {
            sizes.insert(name.into_owned(), size);
        }
    }
    Ok(sizes)
}

/// Lets `read` read the member `name`, and refuses a member that is shorter or longer than its declared `size`. `read`
/// must read to the end.
fn read_member<T>(
    zip: &mut ZipArchive<Box<dyn Stream>>,
    name: &str,
    size: u64,
    read: impl FnOnce(&mut dyn Read) -> Result<T>,
) -> Result<T> {
    let in_member = |error: Error| error.with_context(name);
    let mut member = zip.by_name(name).map_err(unreadable).map_err(in_member)?.take(size);
    let value = read(&mut member)?;
    let missing = member.limit();
    let surplus = member.into_inner().read(&mut [0]).map_err(unreadable).map_err(in_member)?;
    if missing > 0 || surplus > 0 {
        return Err(Error::corrupt(format!("{name} does not have the {size} bytes that the bundle declares")));
    }
    Ok(value)
}

/// Reads up to `size` bytes. Nothing is reserved ahead, so a false size cannot exhaust memory.
fn take(member: &mut dyn Read, size: u64) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    member.take(size).read_to_end(&mut bytes).map(|_| bytes).map_err(unreadable)
}

fn require_object(named: Digest, found: Digest) -> Result<()> {
    if named == found {
        return Ok(());
    }
    Err(Error::corrupt(format!("{} was changed: its digest is {found}", object_name(named))))
}

fn unreadable(error: impl Into<ZipError>) -> Error {
    match error.into() {
        // An error of the operating system is not the zip's fault. The exception is `InvalidInput`, which a seek to a
        // damaged offset gives.
        ZipError::Io(error) if error.raw_os_error().is_some() && error.kind() != io::ErrorKind::InvalidInput => {
            Error::io("cannot read the bundle", error)
        }
        ZipError::Io(error) => Error::corrupt(format!("the bundle is damaged: {error}")),
        error => Error::corrupt(format!("the bundle is damaged, cut short or not a zip: {error}")),
    }
}
