//! The names and bytes of a remote's objects. Nothing here does any I/O or checks a signature.

use std::fmt;
use std::ops::Range;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};

use crate::base::digest::Digest;
use crate::base::error::{Error, ErrorCause, Result};
use crate::base::limits;
use crate::format::leaf::{Erasure, Leaf, Role};
use crate::format::record::{Format, SegmentText};
use crate::format::tlog::{Checkpoint, Signature};

/// The newest format of a remote segment. One that needs nothing of it is written as format 1, which romdb 0.1 reads.
const FORMAT: u64 = 2;
const SIGNATURE_LINE: &[u8] = b"signature ";
const INDEX_DIGITS: usize = 20;
/// The size of a record's header: the leaf's index and the content's length, eight bytes each.
pub(super) const RECORD_HEADER_BYTES: u64 = 16;
/// The size of each piece of a ROM but the last. A ROM that is no larger has no pieces.
pub(super) const PIECE_BYTES: u64 = 16 << 20;

/// The kinds of object. Each has a folder of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Kind {
    /// A [`RemoteSegment`].
    Segment,
    /// A part's leaves and signatures.
    Leaves,
    /// A part's content.
    Content,
    /// Some of the content of one very large ROM. The index in its name is that of the ROM's leaf.
    Piece,
    /// An empty object which marks that the content erased by a remote segment has been purged. Its name includes the
    /// digest of that remote segment's checkpoint. So the mark does not apply to another remote segment that later
    /// takes the same index.
    Purged,
}

impl Kind {
    pub(super) fn folder(self) -> &'static str {
        match self {
            Self::Segment => "ledger",
            Self::Leaves => "leaves",
            Self::Content => "content",
            Self::Piece => "pieces",
            Self::Purged => "purged",
        }
    }

    /// The largest size of an object of this kind. A larger one is neither written nor read.
    pub(super) fn most_bytes(self) -> usize {
        match self {
            Self::Segment => 64 << 20,
            Self::Leaves => 128 << 20,
            Self::Content => 1 << 30,
            Self::Piece => PIECE_BYTES as usize,
            Self::Purged => 0,
        }
    }

    /// The name, with no digest, for the remote segment that starts at `first`.
    pub(super) fn at(self, first: u64) -> Name {
        Name { kind: self, first, digest: None }
    }

    /// The name of the object that has `digest` and belongs to the remote segment that starts at `first`.
    pub(super) fn of(self, first: u64, digest: Digest) -> Name {
        debug_assert_ne!(self, Self::Segment, "a remote segment's name has no digest");
        Name { kind: self, first, digest: Some(digest) }
    }

    /// Parses the name of a file in this kind's folder. `None` unless romdb would spell the name in exactly this way.
    pub(super) fn parse(self, file: &str) -> Option<Name> {
        let (first, rest) = file.split_at_checked(INDEX_DIGITS)?;
        let name = match self {
            Self::Segment => self.at(first.parse().ok()?),
            Self::Leaves | Self::Content | Self::Piece | Self::Purged => {
                let digest = const_hex::decode_to_array(rest.strip_prefix('-')?).ok()?;
                self.of(first.parse().ok()?, Digest::from_bytes(digest))
            }
        };
        (name.file() == file).then_some(name)
    }
}

/// An object's name. The names in a folder sort by `first`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Name {
    pub(super) kind: Kind,
    /// The index of the first leaf of the remote segment to which the object belongs.
    pub(super) first: u64,
    pub(super) digest: Option<Digest>,
}

impl Name {
    pub(super) fn file(&self) -> String {
        let digest = self.digest.map(|digest| format!("-{}", digest.to_hex())).unwrap_or_default();
        format!("{:0INDEX_DIGITS$}{digest}", self.first)
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.kind.folder(), self.file())
    }
}

/// The pieces of one ROM.
#[derive(Clone, Copy)]
pub(super) struct Pieces {
    /// The index of the ROM's leaf.
    pub(super) index: u64,
    pub(super) digest: Digest,
    pub(super) size: u64,
}

impl Pieces {
    /// `None` unless the content of `leaf` goes into pieces. That of romdb 0.1 never does, since it gave no states.
    pub(super) fn of(index: u64, leaf: &Leaf) -> Option<Self> {
        let (digest, size) = leaf.states().and(leaf.content())?;
        (size > PIECE_BYTES && size <= limits::MATERIAL_BYTES).then_some(Self { index, digest, size })
    }

    /// The name of the piece that has the ROM's byte at `offset`, and all the bytes that it has.
    pub(super) fn around(self, offset: u64) -> (Name, Range<u64>) {
        let number = offset / PIECE_BYTES;
        let name = Kind::Piece.of(self.index, Digest::of_parts(&[self.digest.as_bytes(), &number.to_be_bytes()]));
        (name, number * PIECE_BYTES..self.size.min((number + 1) * PIECE_BYTES))
    }

    /// Each piece, as [`around`](Self::around) gives it.
    pub(super) fn each(self) -> impl Iterator<Item = (Name, Range<u64>)> + Send {
        (0..self.size).step_by(PIECE_BYTES as usize).map(move |offset| self.around(offset))
    }
}

/// The oldest format of a remote segment that can have `leaf`, with the `content` that the segment carries for it. A
/// reader of an older format would take the leaf for damage.
pub(super) fn format_for(leaf: &Leaf, content: Option<&[u8]>) -> u64 {
    let is_new = match leaf {
        Leaf::Rom(rom) => {
            rom.id.name().contains(['/', '\\'])
                || rom.id.name().len() > limits::NAME_BYTES
                || Pieces::of(0, leaf).is_some()
        }
        Leaf::Erase(erase) => matches!(erase.target, Erasure::Name(_) | Erasure::Events(_)),
        Leaf::Keys(keys) => keys.iter().any(|key| key.roles.contains(&Role::Erase)),
        Leaf::Event(_) | Leaf::Original(_) | Leaf::Label(_) | Leaf::Hold(_) | Leaf::Release(_) => true,
        Leaf::Run(_) => {
            content.is_some_and(|bytes| SegmentText::parse(bytes).is_ok_and(|it| it.format > Format::First))
        }
        Leaf::Archive(_) | Leaf::Commit(_) => false,
    };
    if is_new { 2 } else { 1 }
}

/// The error for a remote whose objects differ from what a push writes.
pub(super) fn altered(detail: impl fmt::Display) -> Error {
    Error::corrupt(format!("the remote is damaged or was altered: {detail}")).with_cause(ErrorCause::RemoteDamaged)
}

/// The object that lists the parts of some whole commits. Creating it publishes those commits.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct RemoteSegment {
    format: u64,
    pub(super) first: u64,
    /// The signed checkpoint of the tree that ends with this remote segment's last leaf.
    pub(super) checkpoint: Checkpoint,
    parts: Vec<PartEntry>,
}

/// A part as its remote segment stores it: the number of its leaves, and the digests in its objects' names.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct PartEntry {
    pub(super) count: u64,
    pub(super) leaves: Digest,
    pub(super) content: Option<Digest>,
}

/// Consecutive leaves of a remote segment, and the objects that hold those leaves and their content.
#[derive(Clone, Debug)]
pub(super) struct Part {
    pub(super) indexes: Range<u64>,
    pub(super) leaves: Name,
    pub(super) content: Option<Name>,
}

impl RemoteSegment {
    pub(super) fn new(first: u64, checkpoint: Checkpoint, parts: Vec<PartEntry>) -> Self {
        Self { format: 1, first, checkpoint, parts }
    }

    /// Gives it the format that its leaves need, as [`format_for`] tells.
    pub(super) fn in_format(self, format: u64) -> Self {
        Self { format, ..self }
    }

    pub(super) fn name(&self) -> Name {
        Kind::Segment.at(self.first)
    }

    /// The name of the object which marks that this remote segment's erasures have been purged.
    pub(super) fn purge_mark(&self) -> Name {
        Kind::Purged.of(self.first, Digest::of(self.checkpoint.to_string()))
    }

    /// The index at which the next remote segment starts.
    pub(super) fn end(&self) -> u64 {
        self.checkpoint.size()
    }

    pub(super) fn parts(&self) -> impl Iterator<Item = Part> + Send {
        self.parts.iter().scan(self.first, |next, entry| {
            let start = std::mem::replace(next, *next + entry.count);
            let content = entry.content.map(|digest| Kind::Content.of(self.first, digest));
            Some(Part { indexes: start..*next, leaves: Kind::Leaves.of(self.first, entry.leaves), content })
        })
    }

    pub(super) fn encode(&self) -> Result<Vec<u8>> {
        let json = serde_json_canonicalizer::to_string(self)
            .map_err(|error| Error::internal("a remote segment has no canonical JSON form").with_source(error))?;
        Ok((json + "\n").into_bytes())
    }

    /// Parses the object `name`. Its parts must cover exactly the leaves from the index in `name` to its checkpoint.
    pub(super) fn decode(name: Name, bytes: &[u8]) -> Result<Self> {
        #[derive(Deserialize)]
        struct Version {
            format: u64,
        }
        let unreadable = |error| altered(format_args!("{name} is not a ledger segment")).with_source(error);
        let Version { format } = serde_json::from_slice(bytes).map_err(unreadable)?;
        if format > FORMAT {
            let message = format!("{name} has format version {format}, and this romdb reads up to version {FORMAT}");
            return Err(Error::unsupported(message).with_help("use a later romdb"));
        }
        let segment: Self = serde_json::from_slice(bytes).map_err(unreadable)?;
        let mut counts = segment.parts.iter().map(|part| part.count);
        let end = counts.try_fold(name.first, |at, count| at.checked_add(count).filter(|_| count > 0));
        if format == 0 || segment.first != name.first || segment.parts.is_empty() || end != Some(segment.end()) {
            return Err(altered(format_args!("{name} does not lead from the index in its name to its checkpoint")));
        }
        Ok(segment)
    }
}

/// One leaf in a leaves object, exactly as it was hashed. A leaf that ends a commit comes with the commit's signature.
pub(super) struct Line<'a> {
    pub(super) index: u64,
    pub(super) leaf: &'a [u8],
    pub(super) signature: Option<Signature>,
}

impl Line<'_> {
    pub(super) fn encode_into(&self, object: &mut Vec<u8>) -> Result<()> {
        if self.leaf.contains(&b'\n') {
            return Err(Error::corrupt(format!("leaf {} is not one line of canonical JSON", self.index)));
        }
        object.extend_from_slice(self.leaf);
        object.push(b'\n');
        if let Some(signature) = self.signature {
            object.extend([SIGNATURE_LINE, BASE64_STANDARD.encode(signature).as_bytes(), b"\n"].concat());
        }
        Ok(())
    }
}

impl Part {
    /// Parses the part's leaves object, which must have the digest in its name.
    ///
    /// The lines are parsed one at a time, since a [`Line`] can take fifty times the memory of its text.
    pub(super) fn lines<'a>(&self, object: &'a [u8]) -> Result<impl Iterator<Item = Result<Line<'a>>> + use<'a>> {
        let (name, mut indexes) = (self.leaves, self.indexes.clone());
        let fault = move |what: &str| altered(format_args!("{name} {what}"));
        let text = object.strip_suffix(b"\n").filter(|_| Some(Digest::of(object)) == name.digest);
        let mut lines = text.ok_or_else(|| fault("does not match its digest"))?.split(|byte| *byte == b'\n').peekable();
        let read_signature = move |line: &[u8]| {
            let bytes = BASE64_STANDARD.decode(&line[SIGNATURE_LINE.len()..]).ok();
            bytes.and_then(|bytes| bytes.try_into().ok()).ok_or_else(|| fault("has a signature that cannot be read"))
        };
        Ok(std::iter::from_fn(move || {
            Some(match (lines.next(), indexes.next()) {
                (None, None) => return None,
                (None, Some(_)) => Err(fault("has fewer leaves than its segment says")),
                (Some(line), _) if !line.starts_with(b"{") => Err(fault("has a line that is not a leaf")),
                (Some(_), None) => Err(fault("has more leaves than its segment says")),
                (Some(leaf), Some(index)) => {
                    let signature = lines.next_if(|line| line.starts_with(SIGNATURE_LINE)).map(read_signature);
                    signature.transpose().map(|signature| Line { index, leaf, signature })
                }
            })
        }))
    }
}

/// Adds the content of leaf `index` to a content object.
pub(super) fn write_record(object: &mut Vec<u8>, index: u64, bytes: &[u8]) {
    object.extend_from_slice(&index.to_be_bytes());
    object.extend_from_slice(&(bytes.len() as u64).to_be_bytes());
    object.extend_from_slice(bytes);
}

/// Parses a content object into each record's leaf index and bytes. The indexes must ascend and lie in `indexes`.
pub(super) fn records(name: Name, mut indexes: Range<u64>, mut object: &[u8]) -> Result<Vec<(u64, &[u8])>> {
    let mut records = Vec::new();
    while !object.is_empty() {
        let record = object.split_first_chunk().and_then(|(index, rest)| {
            let (size, rest) = rest.split_first_chunk()?;
            let (bytes, rest) = rest.split_at_checked(u64::from_be_bytes(*size).try_into().ok()?)?;
            Some((u64::from_be_bytes(*index), bytes, rest))
        });
        let Some((index, bytes, rest)) = record.filter(|(index, ..)| indexes.contains(index)) else {
            return Err(altered(format_args!("{name} has a record that is cut short or out of place")));
        };
        records.push((index, bytes));
        (indexes.start, object) = (index + 1, rest);
    }
    Ok(records)
}
