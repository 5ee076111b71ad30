//! Reading a bundle: a zip of a dump, all that it refers to, and the proof that leads to the root key.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt;
use std::fs::File;
use std::io::{self, BufReader, Read, Seek};
use std::path::Path;

use parking_lot::Mutex;
use sha2::{Digest as _, Sha256};
use zip::ZipArchive;
use zip::result::ZipError;

use super::freeze::Frozen;
use super::replay::{ReplayStage, Segments, Source};
use crate::base::digest::Digest;
use crate::base::error::{Error, Result};
use crate::base::key::VerifierKey;
use crate::base::limits;
use crate::format::dump::Dump;
use crate::format::leaf::{Leaf, Role, Segment};
use crate::format::proof::{AsOf, Evidence};
use crate::format::record::{Pin, SegmentFacts};
use crate::format::trust::Keyring;

pub(super) const DUMP: &str = "dump.md";
pub(super) const PROOF: &str = "proof";
const OBJECTS: &str = "objects/";

const PROOF_BYTES: usize = 256 << 20;
/// JSON may spell each byte of a value with six.
const OBJECT_BYTES: usize = 8 * limits::VALUE_BYTES;

trait Stream: Read + Seek + Send {}

impl<T: Read + Seek + Send> Stream for T {}

/// A zip that replays with no archive, from [`Reader::write_bundle`](crate::Reader::write_bundle).
///
/// Opening one checks its layout and limits only. [`Replayer::replay_bundle`](super::Replayer::replay_bundle) checks
/// the rest, reading one member at a time, and has an example.
pub struct Bundle {
    dump: Dump,
    zip: Mutex<ZipArchive<Box<dyn Stream>>>,
    /// The size that each member declares. No more than that is ever expanded.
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

    /// The dump in it, for which nothing vouches until a replay has matched.
    pub fn claimed_dump(&self) -> &Dump {
        &self.dump
    }

    /// Traces the dump, its plans and materials and its run's segments to the root key.
    pub(super) fn trusting(&self, trust: &VerifierKey) -> Result<(Trusted<'_>, AsOf)> {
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
            pin.require_digest(rom.digest)?;
            self.require_size(pin.digest, rom.size)?;
        }
        let segments = proven.segments(dump.run());
        for Segment { leaf, index, .. } in &segments {
            leaf.decider.iter().try_for_each(|key| proven.keyring.require(key, Role::Approve, *index).map(drop))?;
        }
        let size = segments.iter().fold(0_u64, |sum, segment| sum.saturating_add(segment.leaf.size));
        self.require_size(dump.fields().records_hash, size)?;
        Ok((Trusted { bundle: self, keyring: proven.keyring, segments }, proven.as_of))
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

/// A bundle whose proof holds.
pub(super) struct Trusted<'a> {
    bundle: &'a Bundle,
    keyring: Keyring,
    segments: Vec<Segment>,
}

impl Source for Trusted<'_> {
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

    fn check(&self, frozen: &Frozen) -> Result<()> {
        let mut objects = frozen.dump.objects();
        objects.remove(&frozen.dump.fields().records_hash);
        objects.into_iter().try_for_each(|digest| {
            self.bundle.member(&object_name(digest), |member| {
                let (mut hasher, mut buffer) = (Sha256::new(), [0; 32 << 10]);
                while let filled @ 1.. = member.read(&mut buffer).map_err(unreadable)? {
                    hasher.update(&buffer[..filled]);
                }
                require_object(digest, Digest::from_bytes(hasher.finalize().into()))
            })
        })
    }

    fn rom(&self, pin: &Pin) -> Result<Vec<u8>> {
        // The file may have changed since the integrity stage.
        let bytes = self.bundle.bytes(&object_name(pin.digest))?;
        require_object(pin.digest, Digest::of(&bytes)).map(|()| bytes)
    }
}

pub(super) fn object_name(digest: Digest) -> String {
    format!("{OBJECTS}{}", digest.to_hex())
}

/// Refuses members that are not exactly those of `dump`, or are past a limit. The writer obeys this too.
pub(super) fn check_layout(dump: &Dump, sizes: &BTreeMap<String, u64>) -> Result<()> {
    let records = object_name(dump.fields().records_hash);
    let mut wanted: BTreeSet<_> = dump.objects().into_iter().map(object_name).collect();
    wanted.extend([DUMP.to_owned(), PROOF.to_owned()]);
    for (name, &size) in sizes {
        if !wanted.remove(name) {
            return Err(Error::corrupt(format!("the bundle has `{name:.200}`, which its dump does not refer to")));
        }
        if *name != records {
            let limit = if name == PROOF { PROOF_BYTES } else { OBJECT_BYTES };
            limits::check(format_args!("the bundle's {name}"), saturate(size), limit)?;
        }
    }
    if sizes.values().fold(0_u64, |sum, size| sum.saturating_add(*size)) > limits::BUNDLE_BYTES {
        return Err(Error::limit(format!("the bundle expands past the limit of {} GiB", limits::BUNDLE_BYTES >> 30)));
    }
    wanted.first().map_or(Ok(()), |name| Err(lacks(name)))
}

/// Each member's name and declared size.
fn list(zip: &mut ZipArchive<Box<dyn Stream>>) -> Result<BTreeMap<String, u64>> {
    // Either would let another tool unpack something other than what is checked here.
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

/// Gives `read` a member's declared bytes, all of which it must take, and refuses a member that goes on past them.
fn read_member<T>(
    zip: &mut ZipArchive<Box<dyn Stream>>,
    name: &str,
    size: u64,
    read: impl FnOnce(&mut dyn Read) -> Result<T>,
) -> Result<T> {
    let in_member = |error: Error| error.with_context(name);
    let mut member = zip.by_name(name).map_err(unreadable).map_err(in_member)?.take(size);
    let value = read(&mut member)?;
    match (member.limit(), member.into_inner().read(&mut [0]).map_err(unreadable).map_err(in_member)?) {
        (0, 0) => Ok(value),
        _ => Err(Error::corrupt(format!("{name} does not have the {size} bytes that the bundle declares"))),
    }
}

/// Up to `size` bytes. Memory grows with what is really there.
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

fn saturate(size: u64) -> usize {
    usize::try_from(size).unwrap_or(usize::MAX)
}

fn lacks(name: &str) -> Error {
    Error::corrupt(format!("the bundle lacks {name}"))
}

fn unreadable(error: impl Into<ZipError>) -> Error {
    match error.into() {
        // A seek to a damaged offset is the one refusal of the system's that is the zip's fault.
        ZipError::Io(error) if error.raw_os_error().is_some() && error.kind() != io::ErrorKind::InvalidInput => {
            Error::io("cannot read the bundle", error)
        }
        ZipError::Io(error) => Error::corrupt(format!("the bundle is damaged: {error}")),
        error => Error::corrupt(format!("the bundle is damaged, cut short or not a zip: {error}")),
    }
}
