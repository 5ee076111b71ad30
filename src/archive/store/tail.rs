//! Finding where the log ends: reading new writes, and telling an unfinished write from a damaged one.
//!
//! Nothing here changes the file. Readers and writers judge the end of the log alike.

use super::fault::{cut_short, damaged, unless_damaged};
use super::lock::{self, Mode};
use super::log::{HEAD_BYTES, Head, MARK_BYTES};
use super::rule::Rule;
use super::snapshot::{Snapshot, Waiting};
use crate::base::error::{Error, ErrorKind, Result};

const SEAM_BYTES: usize = (MARK_BYTES + HEAD_BYTES) as usize;

/// The file around a snapshot's end. While it stays the same, the snapshot is the newest.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct Seam {
    /// The file's length. `None` while another handle is writing, so that the next read looks again.
    length: Option<u64>,
    /// The last write's mark, and the next frame's head. Zeros stand for bytes past the end of the file.
    bytes: [u8; SEAM_BYTES],
}

impl Default for Seam {
    fn default() -> Self {
        Self { length: None, bytes: [0; _] }
    }
}

impl Seam {
    /// The seam of a file of `length` bytes that has only spare room after `mark`.
    pub(super) fn clean(length: u64, mark: &[u8]) -> Self {
        let mut seam = Self { length: Some(length), ..Self::default() };
        seam.bytes[..mark.len()].copy_from_slice(mark);
        seam
    }

    /// The file's length, unless another handle was writing.
    pub(super) fn length(&self) -> Option<u64> {
        self.length
    }

    pub(super) fn mark(&self) -> &[u8] {
        &self.bytes[..MARK_BYTES as usize]
    }
}

/// The frames of one write, each with its body.
type Write = Vec<(Head, Vec<u8>)>;

/// Whether anyone else can be adding to the log.
enum Others<'l> {
    NotAsked,
    Writing,
    KeptOut { _lock: lock::Held<'l> },
}

impl Snapshot {
    /// The seam of the file, whose length is `length`, at this snapshot's end.
    pub(super) fn read_seam(&self, length: Option<u64>) -> Result<Seam> {
        let mut seam = Seam { length, ..Seam::default() };
        let start = self.view.end - MARK_BYTES;
        // Asking for bytes past the end of the file would cost every read a second call to the system.
        let count = length.map_or(SEAM_BYTES, |length| length.saturating_sub(start).min(SEAM_BYTES as u64) as usize);
        unless_damaged(self.log.file.read_up_to(start, &mut seam.bytes[..count]))?;
        Ok(seam)
    }

    /// Adds the writes after the snapshot's end. The log is known to be durable up to `durable`.
    ///
    /// Damage is no error here. It ends the view, which then reports it to each read that it could affect.
    pub(super) fn catch_up(&mut self, durable: u64) -> Result<()> {
        let mut waiting = Waiting::default();
        let read = self.add_writes(&mut waiting, durable);
        self.show(&mut waiting);
        match read {
            Err(error) if error.kind() == ErrorKind::Corrupt => self.end_at_damage(error, durable),
            other => other,
        }
    }

    /// Ends the view at `damage`. A file that ends before `durable` explains whatever else could not be read.
    pub(super) fn end_at_damage(&mut self, damage: Error, durable: u64) -> Result<()> {
        let length = self.log.file.len()?;
        self.view.damage = Some(if length < durable.max(self.view.end) { cut_short() } else { damage });
        self.read_seam(Some(length)).map(|seam| self.seam = seam)
    }

    fn add_writes(&mut self, waiting: &mut Waiting, mut durable: u64) -> Result<()> {
        let (log, is_opening) = (self.log.clone(), self.seam == Seam::default());
        let mut others = Others::NotAsked;
        loop {
            let end = self.view.end;
            let heads = log.write_at(end)?.filter(|heads| heads[0].previous == self.last_head);
            if let Some(last) = heads.as_ref().and_then(|heads| heads.last())
                && (end < durable || log.is_confirmed(last)?)
            {
                let write = self.with_bodies(heads.unwrap_or_default())?;
                self.add_write(waiting, write.ok_or_else(|| lost_write(end))?)?;
                continue;
            }
            let length = log.file.len()?;
            if end < durable || length < end {
                return Err(lost_write(end));
            }
            let seam = self.read_seam(Some(length))?;
            if (seam == self.seam && !self.has_leftover) || log.file.is_spare(end..length)? {
                (self.seam, self.has_leftover) = (Seam::clean(length, seam.mark()), false);
                return Ok(());
            }
            // What follows the end has no mark. It is looked at again once it is known whether it can still change.
            if matches!(others, Others::NotAsked) {
                others = match log.file.locks.try_hold(lock::APPEND, Mode::Shared)? {
                    Some(_lock) => Others::KeptOut { _lock },
                    None => Others::Writing,
                };
                continue;
            }
            let is_still = matches!(others, Others::KeptOut { .. }) || !log.file.follows(Rule::HideWriteInProgress);
            if (is_still || is_opening)
                && let Some(proven) = log.durable_after(end)?
            {
                durable = proven;
                continue;
            }
            if is_still && let Some(write) = self.whole_unmarked(heads, length)? {
                // Its writer may have died before the sync. A checkpoint of a commit that a power loss then took back
                // would look like a fork. Where a reader cannot sync, as on read-only media, it can still read.
                let _ = log.file.sync(Rule::SyncBeforeShowing);
                self.add_write(waiting, write)?;
                continue;
            }
            (self.seam, self.has_leftover) = (self.read_seam(is_still.then_some(length))?, true);
            return Ok(());
        }
    }

    /// `None` unless every body matches its checksum.
    fn with_bodies(&self, heads: Vec<Head>) -> Result<Option<Write>> {
        heads.into_iter().map(|head| Ok(self.log.body(&head)?.map(|body| (head, body)))).collect()
    }

    /// The write with these heads, if all of it has reached a file of `length` bytes.
    fn whole_unmarked(&self, heads: Option<Vec<Head>>, length: u64) -> Result<Option<Write>> {
        let Some(heads) = heads else { return Ok(None) };
        for head in &heads {
            let is_checked = self.log.file.follows(Rule::CheckUnmarkedContent);
            if head.next() > length || (is_checked && !self.log.has_content(head)?) {
                return Ok(None);
            }
        }
        self.with_bodies(heads)
    }

    fn add_write(&mut self, waiting: &mut Waiting, write: Write) -> Result<()> {
        self.begin_write();
        for (head, body) in write {
            self.add_frame(waiting, &head, &body)?;
            if head.ends_write {
                self.end_write(&head);
            }
        }
        Ok(())
    }
}

fn lost_write(position: u64) -> Error {
    damaged(format_args!("what was written at byte {position} cannot be read"))
}
