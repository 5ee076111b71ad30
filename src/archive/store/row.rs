//! How a leaf and the place of its content are laid out, in the log and in the ledger table.

use bincode::de::Decoder;
use bincode::enc::Encoder;
use bincode::error::{DecodeError, EncodeError};
use bincode::{Decode, Encode};

use super::fault::damaged;
use super::log::Record;
use crate::base::digest::Digest;
use crate::base::error::Result;
use crate::format::leaf::{Leaf, PlainEvent, PlainRom};
use crate::format::tlog::LeafMessage;

/// A row of the ledger table begins with the position and the length of its leaf's record.
pub(super) const LOCATION_BYTES: usize = 12;
pub(super) type Location = [u8; LOCATION_BYTES];
/// The first byte of a `rom` leaf and of an `event` leaf in its compact form. No JSON begins with either.
const COMPACT_ROM: u8 = 1;
const COMPACT_EVENT: u8 = 2;

/// How some content is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Encode, Decode)]
pub(super) struct Codec(pub(super) u8);

impl Codec {
    /// The bytes as they are.
    pub(super) const RAW: Self = Self(0);
    /// Zstandard frames.
    pub(super) const ZSTD: Self = Self(1);
    /// Chunks, each raw or compressed, and their table.
    pub(super) const CHUNKED: Self = Self(2);
    /// A Zstandard frame whose prefix is the content of an earlier event.
    pub(super) const PREFIXED: Self = Self(3);
}

/// Where some content's bytes are. Outside the store it can only be compared, measured and handed back.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Extent {
    pub(super) codec: Codec,
    pub(super) position: u64,
    pub(super) length: u64,
    /// The size of the content itself.
    pub(super) size: u64,
    /// For chunks that were uploaded, the position of their last piece. For a prefixed frame, the index of the leaf
    /// whose content is the prefix. Otherwise 0.
    pub(super) link: u64,
}

impl Extent {
    pub(super) fn raw(position: u64, length: u64) -> Self {
        Self { codec: Codec::RAW, position, length, size: length, link: 0 }
    }

    /// The size of the content itself, as its leaf should give it.
    pub(crate) fn size(self) -> u64 {
        self.size
    }

    /// The room that the content takes in the file. `None` if it has pieces, which only a view can measure.
    pub(crate) fn stored_bytes(self) -> Option<u64> {
        self.last_piece().is_none().then_some(self.length)
    }

    pub(crate) fn is_chunked(self) -> bool {
        self.codec == Codec::CHUNKED
    }

    /// The stored bytes, without any pieces.
    pub(super) fn range(self) -> std::ops::Range<u64> {
        self.position..self.position.saturating_add(self.length)
    }

    /// The index of the leaf whose content this was compressed against.
    pub(crate) fn prefix_leaf(self) -> Option<u64> {
        (self.codec == Codec::PREFIXED).then_some(self.link)
    }

    pub(super) fn last_piece(self) -> Option<u64> {
        (self.is_chunked() && self.link != 0).then_some(self.link)
    }
}

/// Raw content, which is the commonest, needs no size and no link.
impl Encode for Extent {
    fn encode<E: Encoder>(&self, encoder: &mut E) -> Result<(), EncodeError> {
        (self.codec, self.position, self.length).encode(encoder)?;
        if self.codec == Codec::RAW { Ok(()) } else { (self.size, self.link).encode(encoder) }
    }
}

impl<C> Decode<C> for Extent {
    fn decode<D: Decoder<Context = C>>(decoder: &mut D) -> Result<Self, DecodeError> {
        let (codec, position, length) = Decode::decode(decoder)?;
        let (size, link) = if codec == Codec::RAW { (length, 0) } else { Decode::decode(decoder)? };
        Ok(Self { codec, position, length, size, link })
    }
}

bincode::impl_borrow_decode!(Extent);

/// Where a leaf's content is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub(crate) enum Place {
    /// The leaf stands for no content, or its content was erased.
    Nowhere,
    /// This is the first leaf with these bytes.
    Own(Extent),
    /// An earlier leaf has the same bytes.
    Shared(Extent),
}

impl Place {
    pub(crate) fn extent(self) -> Option<Extent> {
        match self {
            Self::Nowhere => None,
            Self::Own(extent) | Self::Shared(extent) => Some(extent),
        }
    }

    fn encode_into(self, bytes: &mut Vec<u8>) {
        encode_into(self, bytes);
    }

    /// Reads a place from the front of `bytes`, and gives its length too.
    fn decode(bytes: &[u8]) -> Result<(Self, usize)> {
        decode(bytes).ok_or_else(|| damaged("a row's location cannot be read"))
    }
}

fn encode_into(value: impl Encode, bytes: &mut Vec<u8>) {
    // Writing to a vector cannot fail.
    let _ = bincode::encode_into_std_write(value, bytes, bincode::config::standard());
}

/// Reads a value from the front of `bytes`, and gives its length too.
pub(super) fn decode<T: Decode<()>>(bytes: &[u8]) -> Option<(T, usize)> {
    bincode::decode_from_slice(bytes, bincode::config::standard().with_limit::<64>()).ok()
}

/// The start of the ledger table's row for `record`. In a recent row, the record's entry follows.
pub(super) fn location(record: Record<'_>) -> Location {
    let mut bytes = [0; _];
    bytes[..8].copy_from_slice(&record.position.to_be_bytes());
    bytes[8..].copy_from_slice(&(record.entry.len() as u32).to_be_bytes());
    bytes
}

/// Whether the database keeps a copy of this entry.
///
/// It keeps one of each leaf that has no content. Those are the leaves on which trust in the others rests, so no
/// single page of the log is the only way to the root.
pub(super) fn is_copied(entry: &[u8]) -> bool {
    !matches!(entry, [1..=u8::MAX, ..])
}

/// What the database keeps of a recent row of the ledger table.
pub(super) fn folded_row(row: &[u8]) -> &[u8] {
    row.split_at_checked(LOCATION_BYTES).filter(|(_, entry)| !is_copied(entry)).map_or(row, |(location, _)| location)
}

/// Adds the entry of a record to `entry`: the place, and then the leaf whose hashed form is `leaf`.
///
/// A plain `rom` or `event` leaf is stored as its values, which take half the room of its JSON.
pub(super) fn write_entry(place: Place, leaf: &[u8], entry: &mut Vec<u8>) {
    place.encode_into(entry);
    let rest = if let Some(PlainRom { digest, size, id }) = PlainRom::parse(leaf) {
        encode_into((COMPACT_ROM, digest.as_bytes(), size), entry);
        id
    } else if let Some(PlainEvent { digest, seq, size, stream }) = PlainEvent::parse(leaf) {
        encode_into((COMPACT_EVENT, digest.as_bytes(), size, seq), entry);
        stream
    } else {
        leaf
    };
    entry.extend_from_slice(rest);
}

/// A leaf as it was hashed, and the place of its content.
pub(crate) struct LedgerRow {
    /// [`Place::Nowhere`] if an `erase` leaf covers the content.
    pub(crate) place: Place,
    /// Where the content was put, even if it has been erased since.
    pub(crate) stored: Place,
    /// Where the index says that its record is.
    pub(super) location: Option<Location>,
    leaf: LeafMessage,
    /// The digest and the size, if the leaf is a ROM's and was stored in its compact form.
    compact: Option<(Digest, u64)>,
}

impl LedgerRow {
    /// Reads what [`write_entry`] wrote. No erasure is taken into account.
    pub(super) fn from_entry(entry: &[u8]) -> Result<Self> {
        let (place, length) = Place::decode(entry)?;
        let [form @ (COMPACT_ROM | COMPACT_EVENT), members @ ..] = &entry[length..] else {
            return Ok(Self::new(place, &entry[length..]));
        };
        let malformed = || damaged("a leaf's compact form cannot be read");
        let (digest, rest) = members.split_first_chunk().ok_or_else(malformed)?;
        let (size, length) = decode(rest).ok_or_else(malformed)?;
        let (digest, rest) = (Digest::from_bytes(*digest), &rest[length..]);
        if *form == COMPACT_EVENT {
            let (seq, length) = decode(rest).ok_or_else(malformed)?;
            let event = PlainEvent { digest, seq, size, stream: &rest[length..] };
            let leaf = LeafMessage::new(event.most_bytes(), |bytes| event.write(bytes));
            return Ok(Self { place, stored: place, location: None, leaf, compact: None });
        }
        let rom = PlainRom { digest, size, id: rest };
        let leaf = LeafMessage::new(rom.most_bytes(), |bytes| rom.write(bytes));
        Ok(Self { place, stored: place, location: None, leaf, compact: Some((rom.digest, size)) })
    }

    /// The place at the start of an entry.
    pub(super) fn place_in(entry: &[u8]) -> Result<Place> {
        Place::decode(entry).map(|(place, _)| place)
    }

    pub(super) fn new(place: Place, leaf: &[u8]) -> Self {
        let leaf = LeafMessage::new(leaf.len(), |bytes| bytes.extend_from_slice(leaf));
        Self { place, stored: place, location: None, leaf, compact: None }
    }

    /// The leaf exactly as it was hashed.
    pub(crate) fn bytes(&self) -> &[u8] {
        self.leaf.bytes()
    }

    pub(crate) fn message(&self) -> &LeafMessage {
        &self.leaf
    }

    /// The leaf, which nothing has vouched for yet.
    pub(crate) fn leaf(&self) -> Result<Leaf> {
        let plain = self.compact.and_then(|(digest, size)| PlainRom::written_as(self.bytes(), digest, size)?.to_leaf());
        plain.map_or_else(|| Leaf::decode(self.bytes()), |rom| Ok(Leaf::Rom(rom)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn places_have_the_documented_bytes() {
        let extent = Extent::raw(9000, 70_000);
        let compressed = Extent { codec: Codec::ZSTD, length: 200, ..extent };
        let golden: [(Place, &[u8]); 4] = [
            (Place::Own(compressed), &[1, 1, 251, 40, 35, 200, 252, 112, 17, 1, 0, 0]),
            (Place::Nowhere, &[0]),
            (Place::Own(extent), &[1, 0, 251, 40, 35, 252, 112, 17, 1, 0]),
            (Place::Shared(extent), &[2, 0, 251, 40, 35, 252, 112, 17, 1, 0]),
        ];
        for (place, bytes) in golden {
            let mut written = Vec::new();
            place.encode_into(&mut written);
            assert_eq!(written, bytes);
            assert_eq!(Place::decode(bytes).unwrap(), (place, bytes.len()));
        }
    }
}
