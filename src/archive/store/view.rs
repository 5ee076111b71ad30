//! The archive at one moment. The other files of this folder add its methods, by topic.

use std::sync::{Arc, OnceLock, Weak};

use super::connection::Connection;
use super::fault::damaged;
use super::index::{EVERY_KEY, Folded, Recent, Table};
use super::log::{FileRole, Log};
use super::places::Places;
use super::upload::OpenUploads;
use crate::base::error::{Error, Result};
use crate::base::id::RunId;
use crate::format::tlog::Signature;

/// The archive as one read sees it. Later commits do not change it.
#[derive(Clone)]
pub(crate) struct View {
    /// The log, which a format 1 file does not have.
    pub(super) log: Option<Log>,
    /// Where the part of the log that this view shows ends.
    pub(super) end: u64,
    pub(super) folded: Option<Arc<Folded>>,
    /// The database that has the content of a format 1 file.
    pub(super) packs: Option<Arc<Folded>>,
    pub(super) recent: Recent,
    /// How many names there are, not counting those in a format 1 file's database.
    pub(super) names: u64,
    pub(super) has_erasures: bool,
    pub(super) places: Places,
    /// The last row of the signatures, which every read asks for. Whatever adds rows empties this.
    pub(super) last_signature: OnceLock<(u64, Signature)>,
    /// The `erase` leaves of the last write. Their content may still be in the file.
    pub(super) unfinished_erasures: Vec<u64>,
    pub(super) uploads: OpenUploads,
    /// Why the view shows only the start of the archive.
    pub(super) damage: Option<Error>,
    /// Whether that damage kept the index from opening, so that the view has no rows at all.
    pub(super) is_index_lost: bool,
    /// Leads to newer views.
    pub(super) connection: Weak<Connection>,
}

/// An unsigned fact about the file.
#[derive(Clone, Copy)]
pub(crate) enum Note<'n> {
    /// The archive mirrors another, and so takes no writes of its own.
    Follower,
    /// The file is a copy, made when the ledger had this many leaves. The value is a big-endian number.
    Copied,
    /// The processes that a run's driver has at work.
    Processes(&'n RunId),
}

impl Note<'_> {
    /// Whether the note with this key is part of the [`FileRole`].
    pub(super) fn is_about_role(key: &[u8]) -> bool {
        [Self::Follower, Self::Copied].iter().any(|note| note.key() == key)
    }

    pub(super) fn key(self) -> Vec<u8> {
        match self {
            Self::Follower => b"follower".to_vec(),
            Self::Copied => b"copied".to_vec(),
            Self::Processes(run) => [b"processes\0", run.as_str().as_bytes()].concat(),
        }
    }
}

impl View {
    /// A view with no rows.
    pub(super) fn empty(log: Option<Log>, end: u64, connection: Weak<Connection>) -> Self {
        let (folded, packs, recent, names, has_erasures, unfinished_erasures, damage, is_index_lost) =
            Default::default();
        Self {
            log,
            end,
            folded,
            packs,
            recent,
            names,
            has_erasures,
            places: Places::default(),
            last_signature: OnceLock::new(),
            unfinished_erasures,
            uploads: OpenUploads::default(),
            damage,
            is_index_lost,
            connection,
        }
    }

    /// The version of the file's format.
    pub(crate) fn format(&self) -> u64 {
        if self.log.is_some() { super::FORMAT_VERSION } else { 1 }
    }

    /// Whether the tables are those of a format 1 file. A salvage of such a file makes its rows as format 2 does.
    pub(super) fn has_format1_rows(&self) -> bool {
        self.log.is_none() && self.folded.is_some()
    }

    /// Where the view's part of the log ends. It grows with every write.
    pub(crate) fn log_end(&self) -> u64 {
        self.end
    }

    /// Fails if damage hides the newer part of the archive, so that what the view lacks may exist all the same.
    pub(crate) fn require_whole(&self) -> Result<()> {
        self.damage.clone().map_or(Ok(()), Err)
    }

    /// Fails once the scan that this view serves has been stopped. Every read of the file does that too, so this is for
    /// loops that may read only memory, or that go on after an error.
    pub(crate) fn require_wanted(&self) -> Result<()> {
        self.log.as_ref().map_or(Ok(()), |log| log.file.require_wanted())
    }

    /// The indexes of the `erase` leaves whose content may still be in the file.
    pub(crate) fn unfinished_erasures(&self) -> &[u64] {
        &self.unfinished_erasures
    }

    /// Runs `body` on the archive as it is now. `None` for a format 1 file, which cannot change under a view.
    pub(crate) fn with_newest<T>(&self, body: impl FnOnce(&Self) -> Result<T>) -> Result<Option<T>> {
        let Some(connection) = self.connection.upgrade() else { return Ok(None) };
        connection.snapshot(connection.file.len()?)?.map(|snapshot| body(&snapshot.view)).transpose()
    }

    pub(crate) fn note(&self, note: Note<'_>) -> Result<Option<Vec<u8>>> {
        self.require_whole()?;
        // Every commit asks, and most archives have no note at all.
        if self.is_without_rows(Table::Notes)? {
            return Ok(None);
        }
        Ok(self.get(Table::Notes, &note.key())?.map(|value| value.to_vec()))
    }

    /// Whether the archive mirrors another, and so takes no writes of its own.
    pub(crate) fn is_follower(&self) -> Result<bool> {
        if self.log.is_some() {
            return Ok(self.note(Note::Follower)?.is_some());
        }
        match self.get(Table::Meta, b"follower")?.as_deref() {
            Some([0]) => Ok(false),
            Some([1]) => Ok(true),
            _ => Err(damaged("it does not say whether it is a follower")),
        }
    }

    /// If the file is a copy, the size of the ledger when it was made. The original may have gone on from there.
    pub(crate) fn copied_at(&self) -> Result<Option<u64>> {
        self.note(Note::Copied)?.map(|value| super::tables::number(&value)).transpose()
    }

    /// The open uploads that the tables have.
    pub(super) fn indexed_uploads(&self) -> Result<OpenUploads> {
        let rows = self.range(Table::Uploads, EVERY_KEY)?;
        rows.map(|row| super::tables::number(&row?.0)).collect::<Result<_>>().map(OpenUploads)
    }

    pub(super) fn role(&self) -> Result<FileRole> {
        Ok(FileRole { is_follower: self.is_follower()?, copied_at: self.copied_at()? })
    }
}
