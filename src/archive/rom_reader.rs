//! Reading a ROM of any size as a stream.

use std::fmt;
use std::io::{self, BufRead, Read, Seek, SeekFrom};

use super::ledger::{Ledger, SignedLeaf, object_of, require_whole};
use super::store::{Checked, Chunks};
use super::{Reader, RomInfo};
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::id::RomRef;
use crate::format::chunks::CHUNK_BYTES;
use crate::format::leaf::Leaf;

/// A ROM's bytes as [`Read`], [`BufRead`] and [`Seek`], from [`Reader::open_rom`].
///
/// It gives no byte before that byte has been checked against the signed ledger. A large ROM is read and checked one MiB
/// at a time, so any part of it is quick to reach. An [`io::Error`] from here holds an [`Error`], which
/// [`io::Error::downcast`] gives back.
///
/// ```
/// # let folder = tempfile::tempdir().unwrap();
/// # let archive = romdb::Archive::create(folder.path().join("agent.romdb"), romdb::Key::generate()?)?;
/// use std::io::{Read, Seek, SeekFrom};
///
/// let saved = archive.save_from(&"material://video/intro".parse()?, std::io::repeat(7).take(20_000_000))?;
///
/// let (mut rom, mut part) = (archive.open_rom(saved.id())?, [0; 100]);
/// rom.seek(SeekFrom::Start(15_000_000))?;
/// rom.read_exact(&mut part)?;
/// assert_eq!(part, [7; 100]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct RomReader {
    archive: Reader,
    info: RomInfo,
    /// `None` if the ROM is not stored in chunks. All of it is then in `checked`.
    chunks: Option<Chunks>,
    /// Bytes that have been checked, and where in the ROM they begin.
    checked: Vec<u8>,
    checked_from: u64,
    position: u64,
    /// Whether it stops once the ROM's name alone is erased.
    heeds_name: bool,
}

impl Reader {
    /// Opens a ROM of any size for reading in parts, with the checks of [`load`](Self::load).
    ///
    /// The archive's file stays open for as long as the result lives.
    ///
    /// ```
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let archive = romdb::Archive::create(folder.path().join("agent.romdb"), romdb::Key::generate()?)?;
    /// # let id: romdb::RomId = "material://docs/policy".parse()?;
    /// use std::io::{Seek, SeekFrom};
    ///
    /// archive.save_material(&id, "No refunds.")?;
    /// let mut rom = archive.open_rom(&id)?;
    /// rom.seek(SeekFrom::Start(3)).unwrap();
    /// assert_eq!(std::io::read_to_string(rom).unwrap(), "refunds.");
    /// # Ok::<(), romdb::Error>(())
    /// ```
    ///
    /// # Errors
    /// As `load`. Damage to a part of a large ROM is reported when that part is read.
    pub fn open_rom(&self, rom: impl Into<RomRef>) -> Result<RomReader> {
        self.require_readable()?;
        let rom = rom.into();
        self.read_past_damage(|reader| reader.with_ledger(|ledger| self.open_signed(ledger, &ledger.rom(&rom)?)))
    }

    /// As [`open_rom`](Self::open_rom) for the ROM whose leaf is at `index`, whoever signed it.
    pub(crate) fn open_leaf(&self, index: u64) -> Result<RomReader> {
        self.require_readable()?;
        self.with_ledger(|ledger| self.open_signed(ledger, &ledger.signed(index)?))
    }

    /// As [`open_leaf`](Self::open_leaf), even if that name alone is erased. A mirror needs the bytes for the others.
    #[cfg(feature = "s3")]
    pub(crate) fn open_content(&self, index: u64) -> Result<RomReader> {
        let opened = self.with_ledger(|ledger| {
            self.open_signed(ledger, &SignedLeaf { place: ledger.row(index)?.0.place, ..ledger.signed(index)? })
        });
        Ok(RomReader { heeds_name: false, ..opened? })
    }

    fn open_signed(&self, ledger: &Ledger<'_>, signed: &SignedLeaf) -> Result<RomReader> {
        let object = object_of(&signed.leaf, signed.place)?;
        let chunks = object.map(|it| ledger.view.chunks(it, signed.leaf.states())).transpose()?.flatten();
        let checked = if chunks.is_some() { Vec::new() } else { ledger.content(&signed.leaf, signed.place)? };
        let (archive, info) = (self.clone(), RomInfo::new(ledger, signed)?);
        Ok(RomReader { archive, info, chunks, checked, checked_from: 0, position: 0, heeds_name: true })
    }
}

impl RomReader {
    /// What the ledger says about the ROM.
    pub fn info(&self) -> &RomInfo {
        &self.info
    }

    /// Gives the next bytes, and moves past them. It is empty only at the end.
    ///
    /// This is [`BufRead`] with romdb's own errors.
    ///
    /// # Errors
    /// *Corrupt* if those bytes are damaged, and *erased* if they had not been read yet when the ROM was erased.
    pub fn next_bytes(&mut self) -> Result<&[u8]> {
        let count = self.ahead()?.len();
        self.position += count as u64;
        Ok(&self.checked[self.checked.len() - count..])
    }

    /// The bytes in `range`, as far as the ROM goes.
    #[cfg(any(feature = "server", feature = "mcp", feature = "s3"))]
    pub(crate) fn read_range(mut self, range: std::ops::Range<u64>) -> Result<Vec<u8>> {
        let wanted = range.end.min(self.info.size()).saturating_sub(range.start) as usize;
        let mut bytes = Vec::with_capacity(wanted);
        self.position = range.start;
        while bytes.len() < wanted
            && let more @ [_, ..] = self.next_bytes()?
        {
            bytes.extend_from_slice(&more[..more.len().min(wanted - bytes.len())]);
        }
        Ok(bytes)
    }

    /// The checked bytes from the position on. If there are none, the chunk at that position is read.
    fn ahead(&mut self) -> Result<&[u8]> {
        self.archive.require_own()?;
        if self.position >= self.info.size() {
            return Ok(&[]);
        }
        let is_at_hand = (self.checked_from..self.checked_from + self.checked.len() as u64).contains(&self.position);
        if let Some(chunks) = self.chunks.as_mut().filter(|_| !is_at_hand) {
            let id = self.info.id();
            if self.heeds_name && self.archive.with_view(|view| view.is_name_erased(id))? {
                return Err(Error::erased(format!("{id} has just been erased")));
            }
            let (number, mut chunk) = (self.position / CHUNK_BYTES, std::mem::take(&mut self.checked));
            match chunks.read(number, &mut chunk) {
                Ok(Checked::Whole(())) => (self.checked, self.checked_from) = (chunk, number * CHUNK_BYTES),
                failed => {
                    let leaf = Leaf::Rom(self.info.leaf.clone());
                    self.archive.with_view(|view| require_whole(view, &leaf, failed))?;
                }
            }
        }
        Ok(self.checked.get((self.position - self.checked_from) as usize..).unwrap_or_default())
    }
}

fn io_error(error: Error) -> io::Error {
    let kind = match error.kind() {
        ErrorKind::Corrupt => io::ErrorKind::InvalidData,
        ErrorKind::Erased => io::ErrorKind::NotFound,
        _ => io::ErrorKind::Other,
    };
    io::Error::new(kind, error)
}

impl BufRead for RomReader {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        self.ahead().map_err(io_error)
    }

    fn consume(&mut self, amount: usize) {
        self.position = self.position.saturating_add(amount as u64);
    }
}

impl Read for RomReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.fill_buf()?.read(buffer)?;
        self.consume(count);
        Ok(count)
    }
}

/// As in a file, a position past the end is allowed, and has no bytes.
impl Seek for RomReader {
    fn seek(&mut self, target: SeekFrom) -> io::Result<u64> {
        let position = match target {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::End(offset) => self.info.size().checked_add_signed(offset),
            SeekFrom::Current(offset) => self.position.checked_add_signed(offset),
        };
        let outside = || io::Error::new(io::ErrorKind::InvalidInput, Error::invalid("a ROM has no such position"));
        self.position = position.ok_or_else(outside)?;
        Ok(self.position)
    }
}

impl fmt::Debug for RomReader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RomReader")
            .field("id", self.info.id())
            .field("position", &self.position)
            .finish_non_exhaustive()
    }
}
