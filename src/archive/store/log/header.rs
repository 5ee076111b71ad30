//! The file's first two pages, which say what the file is and where its index is.
//!
//! Each page has up to five records, which are written apart, so that a torn write costs only its own record:
//!
//! | Offset | Record | Written |
//! |---|---|---|
//! | 0 | The identity: magic, version and salt | Once, in both pages |
//! | 512 | Where the log ended when a writer last closed it | In the first page |
//! | 768 | Whether the file is a follower or a copy | In both pages, by the fold after that changes |
//! | 1024 | The index | By each fold, in the page that has the older one |
//! | 2688 | A copy of the first leaf, which says whose archive it is | Once, in both pages |
//!
//! Only the identity is needed. The other records make opening quick, and let more be saved of a damaged file.

use std::ops::Range;

use super::{RECORD_PREFIX, Record, Salt};
use crate::archive::store::FORMAT_VERSION;
use crate::archive::store::fault::unless_damaged;
use crate::archive::store::file::{ArchiveFile, PAGE};
use crate::archive::store::index::Link;
use crate::base::digest::Digest;
use crate::base::error::Result;

/// Where the log begins.
pub(crate) const LOG_START: u64 = 2 * PAGE;
/// The most extents that an index record can list.
pub(crate) const MOST_EXTENTS: usize = 96;

const MAGIC: [u64; 2] = [u64::from_be_bytes(*b"romdb ar"), u64::from_be_bytes(*b"chive\r\n\x1a")];
const END_OFFSET: u64 = 512;
const ROLE_OFFSET: u64 = 768;
const INDEX_OFFSET: u64 = 1024;
const FIRST_LEAF_OFFSET: u64 = 2688;
const END_WORDS: usize = 8;
const INDEX_WORDS: usize = END_WORDS + 4 + 2 * MOST_EXTENTS;
/// No position or length in a file is this large, so sums of a few of them cannot overflow.
pub(super) const TOO_FAR: u64 = 1 << 56;

/// A place between two writes, up to which the log is durable.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct LogEnd {
    pub(crate) position: u64,
    /// The checksum of the head of the frame before it.
    pub(crate) last_head: u64,
    /// The number of ROMs before it.
    pub(crate) names: u64,
    /// The size and root of the tree there.
    pub(crate) size: u64,
    pub(crate) root: Digest,
}

/// What a fold left.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct IndexRecord {
    /// Counts the folds. Its lowest bit says which page of the header has the record.
    pub(crate) number: u64,
    /// The index has the rows of every frame before this place.
    pub(crate) end: LogEnd,
    /// The length of the redb database.
    pub(crate) length: u64,
    /// The top page of the map of the database's pages.
    pub(crate) top: Link,
    /// The ranges of the file that are set aside for the index.
    pub(crate) extents: Vec<Range<u64>>,
}

/// What the notes say of the file's part among its copies.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct FileRole {
    pub(crate) is_follower: bool,
    /// The size of the ledger when the file became a copy.
    pub(crate) copied_at: Option<u64>,
}

/// The file's role at a position of the log. A repair needs it if the notes themselves are lost.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct RoleRecord {
    pub(crate) position: u64,
    pub(crate) role: FileRole,
}

#[derive(Clone, Debug)]
pub(crate) struct Header {
    pub(crate) salt: Salt,
    /// The furthest place that any record names.
    pub(crate) end: Option<LogEnd>,
    pub(crate) index: Option<IndexRecord>,
    /// Whether both pages have the identity.
    pub(crate) is_whole: bool,
}

/// What a file's first two pages turn out to be.
pub(crate) enum Found {
    Header(Box<Header>),
    LaterVersion(u64),
    /// The magic is there, but no identity matches its checksum.
    Damaged,
    OtherFile,
}

pub(crate) type HeaderPages = [[u8; PAGE as usize]; 2];

impl Header {
    /// Begins a new archive in an empty file.
    pub(crate) fn create(file: &ArchiveFile, salt: Salt) -> Result<()> {
        let mut page = Salt(0).seal(0, &[MAGIC[0], MAGIC[1], FORMAT_VERSION, salt.0]);
        page.resize(PAGE as usize, 0);
        [0, PAGE].into_iter().try_for_each(|position| file.write(position, &page))
    }

    pub(crate) fn read(file: &ArchiveFile) -> Result<Found> {
        Self::read_pages(file).map(|pages| Self::parse(&pages))
    }

    /// The header's bytes. Zeros stand for a page that cannot be read.
    pub(crate) fn read_pages(file: &ArchiveFile) -> Result<Box<HeaderPages>> {
        let mut pages = Box::new([[0; PAGE as usize]; 2]);
        if unless_damaged(file.read_up_to(0, pages.as_flattened_mut()))?.is_none() {
            unless_damaged(file.read_up_to(PAGE, &mut pages[1]))?;
        }
        Ok(pages)
    }

    pub(crate) fn parse(pages: &HeaderPages) -> Found {
        let identities =
            pages.each_ref().map(|page| Salt(0).unseal::<4>(0, page).filter(|(words, _)| words[..2] == MAGIC));
        let salt = match identities.iter().flatten().next() {
            Some(([_, _, FORMAT_VERSION, salt], _)) => Salt(*salt),
            Some(([_, _, version, _], _)) if *version > FORMAT_VERSION => return Found::LaterVersion(*version),
            _ if pages.iter().any(|page| page[..8] == MAGIC[0].to_be_bytes()) => return Found::Damaged,
            _ => return Found::OtherFile,
        };
        let closed =
            salt.unseal(END_OFFSET, &pages[0][END_OFFSET as usize..]).and_then(|(words, _)| LogEnd::from_words(words));
        let mut indexes = Vec::new();
        for (page, start) in pages.iter().zip([0, PAGE]) {
            let index = salt.unseal(start + INDEX_OFFSET, &page[INDEX_OFFSET as usize..]);
            indexes.extend(index.and_then(|(words, _)| IndexRecord::from_words(&words)));
        }
        let index = indexes.into_iter().max_by_key(|index| index.number);
        let end = closed.into_iter().chain(index.as_ref().map(|index| index.end)).max_by_key(|end| end.position);
        Found::Header(Box::new(Self { salt, end, index, is_whole: identities[0] == identities[1] }))
    }

    /// Keeps a copy of the first leaf's entry in both pages, if it fits.
    pub(crate) fn write_first_leaf(file: &ArchiveFile, salt: Salt, entry: &[u8]) -> Result<()> {
        if (RECORD_PREFIX + entry.len()) as u64 > PAGE - FIRST_LEAF_OFFSET {
            return Ok(());
        }
        let write = |position| file.write(position, &[&Record { position, entry }.prefix(salt), entry].concat());
        [FIRST_LEAF_OFFSET, PAGE + FIRST_LEAF_OFFSET].into_iter().try_for_each(write)
    }

    /// The first leaf's entry, if either page has a whole copy of it.
    pub(crate) fn read_first_leaf(file: &ArchiveFile, salt: Salt) -> Option<Vec<u8>> {
        [FIRST_LEAF_OFFSET, PAGE + FIRST_LEAF_OFFSET].into_iter().find_map(|position| {
            let bytes = file.read(position, PAGE - FIRST_LEAF_OFFSET).ok()??;
            Some(Record::parse(salt, position, &bytes)?.entry.to_vec()).filter(|entry| !entry.is_empty())
        })
    }

    /// The position up to which the header says that the log is durable.
    pub(crate) fn durable(&self) -> u64 {
        self.end.map_or(LOG_START, |end| end.position)
    }
}

impl LogEnd {
    /// Records this place. The log must be durable up to here. One copy is enough, because the record matters only when
    /// the log's last page is lost.
    pub(crate) fn write(self, file: &ArchiveFile, salt: Salt) -> Result<()> {
        file.write(END_OFFSET, &salt.seal(END_OFFSET, &self.words()))
    }

    fn words(self) -> Vec<u64> {
        let root = self.root.as_bytes().as_chunks().0.iter().copied().map(u64::from_be_bytes);
        [self.position, self.last_head, self.names, self.size].into_iter().chain(root).collect()
    }

    fn from_words([position, last_head, names, size, root @ ..]: [u64; END_WORDS]) -> Option<Self> {
        let root = Digest::from_bytes(root.map(u64::to_be_bytes).as_flattened().try_into().ok()?);
        ((LOG_START..TOO_FAR).contains(&position) && size.max(names) < TOO_FAR).then_some(Self {
            position,
            last_head,
            names,
            size,
            root,
        })
    }
}

impl RoleRecord {
    const OFFSETS: [u64; 2] = [ROLE_OFFSET, PAGE + ROLE_OFFSET];

    /// The newer of the two pages' records. With none, the file has no role, as at the start of its log.
    pub(crate) fn read(file: &ArchiveFile, salt: Salt) -> Result<Self> {
        let [first, second] = Self::OFFSETS.map(|offset| Self::read_at(file, salt, offset));
        Ok(std::cmp::max_by_key(first?, second?, |record| record.position))
    }

    fn read_at(file: &ArchiveFile, salt: Salt, offset: u64) -> Result<Self> {
        let mut bytes = [0; 32];
        unless_damaged(file.read_up_to(offset, &mut bytes))?;
        Ok(salt.unseal(offset, &bytes).map_or_else(Self::default, |([position, is_follower, copied_at], _)| Self {
            position,
            role: FileRole { is_follower: is_follower != 0, copied_at: Some(copied_at).filter(|size| *size > 0) },
        }))
    }

    /// Writes the record into each page that gives another role. The log must be durable up to its position.
    pub(crate) fn write_if_changed(self, file: &ArchiveFile, salt: Salt) -> Result<()> {
        let words = [self.position, self.role.is_follower.into(), self.role.copied_at.unwrap_or(0)];
        for offset in Self::OFFSETS {
            if Self::read_at(file, salt, offset)?.role != self.role {
                file.write(offset, &salt.seal(offset, &words))?;
            }
        }
        Ok(())
    }
}

impl IndexRecord {
    pub(crate) fn write(&self, file: &ArchiveFile, salt: Salt) -> Result<()> {
        let mut words = self.end.words();
        words.extend([self.number, self.length, self.top.position, self.top.checksum]);
        words.extend(self.extents.iter().flat_map(|extent| [extent.start, extent.end]));
        debug_assert!(words.len() <= INDEX_WORDS);
        words.resize(INDEX_WORDS, 0);
        let position = self.number % 2 * PAGE + INDEX_OFFSET;
        file.write(position, &salt.seal(position, &words))
    }

    fn from_words(words: &[u64; INDEX_WORDS]) -> Option<Self> {
        let (end, rest) = words.split_first_chunk()?;
        let (&[number, length, position, checksum], extents) = rest.split_first_chunk()?;
        let end = LogEnd::from_words(*end)?;
        let extents = extents.as_chunks().0.iter().map(|&[start, end]| start..end).take_while(|extent| extent.end > 0);
        let extents: Vec<_> = extents.collect();
        let is_sane = [number, length, position].iter().all(|word| *word < TOO_FAR)
            && extents.iter().all(|extent| LOG_START < extent.start && extent.start < extent.end)
            && extents.iter().all(|extent| extent.end < end.position);
        is_sane.then_some(Self { number, end, length, top: Link { position, checksum }, extents })
    }
}
