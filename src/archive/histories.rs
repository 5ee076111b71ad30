//! Saving and loading histories.

use std::collections::BTreeMap;

use super::ledger::Ledger;
use super::{Archive, Batch, NewRom, Reader, Rom, RomInfo, Saved};
use crate::base::error::{Error, ErrorCause, ErrorKind, Result};
use crate::base::id::{RomId, RomKind, RomRef};
use crate::format::history::{FrontMatter, History};

impl Archive {
    /// Saves a history under the id that it is signed with. One made from turns keeps them exactly.
    ///
    /// ```
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let archive = romdb::Archive::create(folder.path().join("agent.romdb"), romdb::Key::generate()?)?;
    /// use romdb::{History, HistoryOptions, Timestamp, Turn};
    ///
    /// let turns = [Turn::new("user", "What is a ROM?", Timestamp::now())];
    /// let history = History::from_turns(&"history://agent/demo".parse()?, &turns, &HistoryOptions::new())?;
    /// let saved = archive.save_history(history)?;
    /// assert_eq!(archive.load_history(saved.id())?.turns()?, turns);
    /// # Ok::<(), romdb::Error>(())
    /// ```
    ///
    /// # Errors
    /// *Conflict* if the name holds other text, or the same text split into other turns; *erased* if it was erased.
    pub fn save_history(&self, history: History) -> Result<Saved> {
        self.save_one(|batch| batch.add_history(history))
    }
}

impl Batch {
    /// Adds a history under the id that it is signed with.
    ///
    /// # Errors
    /// *Limit* past 256 MiB.
    pub fn add_history(&mut self, history: History) -> Result<()> {
        self.stage(history.into())
    }
}

impl From<History> for NewRom {
    fn from(history: History) -> Self {
        let rom_hash = Some(history.rom_hash());
        let (id, bytes, turns) = history.into_parts();
        Self { rom_hash, turns, ..Self::new(id, bytes) }
    }
}

impl Reader {
    /// A saved history, checked as in [`load`](Self::load) and against its embedded hash.
    ///
    /// # Errors
    /// Those of `load`, and *invalid* if the ROM is not a history.
    pub fn load_history(&self, rom: impl Into<RomRef>) -> Result<History> {
        self.load_as_history(rom.into())?.try_into()
    }

    /// The keys of a saved history's front matter, such as `title`, `source_id` and `started_at`, for a listing.
    ///
    /// The bytes are checked as in [`load`](Self::load), which takes all of them, but the body is not parsed or hashed
    /// a second time.
    ///
    /// # Errors
    /// As for [`load_history`](Self::load_history).
    pub fn history_fields(&self, rom: impl Into<RomRef>) -> Result<BTreeMap<String, String>> {
        let rom = self.load_as_history(rom.into())?;
        FrontMatter::fields_of(rom.bytes()).map_err(|error| unusable(rom.info().id(), error))
    }

    /// Visits each history that is not erased, whoever signed it. A ROM whose bytes are not a history is passed over.
    ///
    /// Gives the histories that are damaged, each with its error. One whose leaf is damaged has no id.
    pub(crate) fn each_history(
        &self,
        visit: impl FnMut(&RomInfo, History) -> Result<()>,
    ) -> Result<Vec<(Option<RomId>, Error)>> {
        self.each_history_among(self.list("history://"), visit)
    }

    /// As [`each_history`](Self::each_history), for `histories` alone.
    pub(crate) fn each_history_among(
        &self,
        histories: impl Iterator<Item = Result<RomInfo>>,
        mut visit: impl FnMut(&RomInfo, History) -> Result<()>,
    ) -> Result<Vec<(Option<RomId>, Error)>> {
        let mut damaged = Vec::new();
        for info in histories.filter(|info| !info.as_ref().is_ok_and(RomInfo::is_erased)) {
            let id = info.as_ref().ok().map(|info| info.id().clone());
            let read = |ledger: &Ledger<'_>, info: RomInfo| {
                let signed = ledger.signed(info.index())?;
                Ok((info, ledger.content(&signed.leaf, signed.place)?))
            };
            let (info, bytes) = match info.and_then(|info| self.with_ledger(|ledger| read(ledger, info))) {
                Ok(read) => read,
                // Another process has erased it since it was listed.
                Err(error) if error.kind() == ErrorKind::Erased => continue,
                Err(error) if error.has_cause(&ErrorCause::ArchiveDamaged) => {
                    damaged.push((id, error));
                    continue;
                }
                Err(error) => return Err(error),
            };
            // A stolen key can have signed anything under a history's name, and that must not stop its erasure.
            if let Ok(history) = History::from_stored(info.id(), bytes, info.turns())
                && (info.is_trusted() || history.each_turn(&mut |_| {}).is_ok())
            {
                visit(&info, history)?;
            }
        }
        Ok(damaged)
    }

    fn load_as_history(&self, rom: RomRef) -> Result<Rom> {
        let mut loaded = self.load(&rom)?;
        if let (RomRef::Digest(digest), false) = (rom, loaded.info().id().kind() == RomKind::History) {
            // The same bytes may have been saved as a material first.
            let history = self.name_of_kind(digest, RomKind::History)?;
            loaded = history.map_or(Ok(loaded), |id| self.load(id))?;
        }
        loaded.info().id().require_kind(RomKind::History).map(|()| loaded)
    }
}

/// Reads a history that was loaded some other way, such as by [`Reader::load_expecting`].
impl TryFrom<Rom> for History {
    type Error = Error;

    fn try_from(Rom { info, bytes }: Rom) -> Result<Self> {
        info.id().require_kind(RomKind::History)?;
        checked(&info, bytes).map_err(|error| unusable(info.id(), error))
    }
}

fn checked(info: &RomInfo, bytes: Vec<u8>) -> Result<History> {
    let history = History::from_stored(info.id(), bytes, info.turns())?;
    if info.leaf.rom_hash == Some(history.rom_hash()) {
        return Ok(history);
    }
    Err(Error::corrupt("its leaf gives another hash"))
}

fn unusable(id: &RomId, cause: Error) -> Error {
    Error::corrupt(format!("{id} is signed, but is not a history as romdb saves one")).with_source(cause)
}
