//! Streaming the ledger's leaves.

use std::collections::VecDeque;
use std::time::Duration;

use super::Reader;
use super::ledger::Ledger;
use super::store::Place;
use crate::base::digest::Digest;
use crate::base::error::{Error, Result};
use crate::base::id::{RomId, RunId};
use crate::base::stream_id::StreamId;
use crate::format::leaf::Leaf;

const PAGE_LEAVES: usize = 1024;
const PAGE_BYTES: usize = 1 << 20;

impl Reader {
    /// The ledger's leaves from index `from` to its present end, each checked to be under the newest checkpoint.
    ///
    /// No content is read. The iterator ends at its first error.
    ///
    /// ```
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let archive = romdb::Archive::create(folder.path().join("agent.romdb"), romdb::Key::generate()?)?;
    /// # let id: romdb::RomId = "material://docs/policy".parse()?;
    /// let seen = archive.checkpoint()?.size();
    /// archive.save_material(&id, "No refunds.")?;
    /// let news = archive.ledger(seen).collect::<romdb::Result<Vec<_>>>()?;
    /// assert_eq!(news[0].rom(), Some(&id));
    /// # Ok::<(), romdb::Error>(())
    /// ```
    pub fn ledger(&self, from: u64) -> Leaves {
        Leaves { reader: self.clone(), next: from, end: None, ready: VecDeque::new() }
    }
}

/// One leaf of the ledger.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LedgerLeaf {
    index: u64,
    hash: Digest,
    json: String,
    pub(crate) leaf: Leaf,
    pub(super) place: Place,
    /// Whether it is a ROM whose name was erased alone, so that its content is still in its place.
    pub(super) is_name_erased: bool,
}

impl LedgerLeaf {
    /// Its place in the ledger, from 0.
    pub fn index(&self) -> u64 {
        self.index
    }

    /// Its RFC 6962 leaf hash.
    pub fn hash(&self) -> Digest {
        self.hash
    }

    /// The line of canonical JSON, exactly as hashed.
    pub fn json(&self) -> &str {
        &self.json
    }

    /// `archive`, `rom`, `run`, `event`, `original`, `label`, `hold`, `release`, `keys`, `erase` or `commit`.
    pub fn kind(&self) -> &str {
        self.leaf.kind()
    }

    /// The ROM that it saves.
    pub fn rom(&self) -> Option<&RomId> {
        if let Leaf::Rom(rom) = &self.leaf { Some(&rom.id) } else { None }
    }

    /// The run that it adds records to.
    pub fn run(&self) -> Option<&RunId> {
        if let Leaf::Run(run) = &self.leaf { Some(&run.run) } else { None }
    }

    /// The stream that it adds an event to.
    pub fn stream(&self) -> Option<&StreamId> {
        if let Leaf::Event(event) = &self.leaf { Some(&event.stream) } else { None }
    }

    /// Whether the archive has content for it. It has none for an erased leaf, or for one that stands for no content.
    pub(crate) fn has_content(&self) -> bool {
        self.place != Place::Nowhere
    }

    /// The digest of the ROM, of the records, or of the event and its salt.
    pub fn digest(&self) -> Option<Digest> {
        self.leaf.content().map(|(digest, _)| digest)
    }
}

/// An iterator over the ledger, from [`Reader::ledger`].
#[derive(Debug)]
#[must_use = "iterators are lazy"]
pub struct Leaves {
    reader: Reader,
    next: u64,
    /// The ledger's size when the first page was read.
    end: Option<u64>,
    ready: VecDeque<Result<LedgerLeaf>>,
}

impl Leaves {
    /// Waits until there is another leaf to give, which the iterator then goes on with. False if `timeout` has passed.
    ///
    /// # Errors
    /// If the archive cannot be read.
    pub fn wait(&mut self, timeout: Duration) -> Result<bool> {
        self.reader.clone().wait_until(timeout, |ledger| {
            self.end = Some(ledger.head.size());
            Ok(!self.ready.is_empty() || self.next < ledger.head.size())
        })
    }

    fn read_page(&mut self, ledger: &Ledger<'_>) -> Result<()> {
        let (end, mut bytes) = (*self.end.get_or_insert(ledger.head.size()), 0);
        while self.next < end && self.ready.len() < PAGE_LEAVES && bytes < PAGE_BYTES {
            let (row, hash) = ledger.row(self.next)?;
            let leaf = row.leaf()?;
            let json = String::from_utf8(row.bytes().to_vec()).map_err(|_| Error::corrupt("a leaf is not UTF-8"))?;
            bytes += json.len();
            let is_name_erased = matches!(&leaf, Leaf::Rom(rom) if ledger.view.is_name_erased(&rom.id)?);
            self.ready.push_back(Ok(LedgerLeaf {
                index: self.next,
                hash,
                json,
                leaf,
                place: row.place,
                is_name_erased,
            }));
            self.next += 1;
        }
        Ok(())
    }
}

impl Iterator for Leaves {
    type Item = Result<LedgerLeaf>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.ready.is_empty()
            && self.end.is_none_or(|end| self.next < end)
            && let Err(error) = self.reader.clone().with_ledger(|ledger| self.read_page(ledger))
        {
            self.ready.push_back(Err(error));
            self.end = Some(0);
        }
        self.ready.pop_front().map(|leaf| self.reader.require_own().and(leaf))
    }
}
