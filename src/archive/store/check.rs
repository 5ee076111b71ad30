//! Checking the file's own structure: the header, the index's pages, every frame, and that the index follows the log.

use std::ops::Bound;

use super::commits::Notes;
use super::fault::{damaged, index_damaged, unless_damaged};
use super::index::{EVERY_KEY, Table};
use super::log::{CommitBody, Found, Head, Header, Kind, Log, NoteBody, Passage, Walk};
use super::row::{is_copied, location};
use super::upload::{OpenUploads, UploadChange};
use super::view::View;
use crate::base::error::{Error, Result};
use crate::format::tlog::Peaks;

/// After this many faults, the rest of the log is left unchecked.
const MOST_FAULTS: usize = 1000;

impl View {
    /// Compares every page of the index with its checksum.
    pub(crate) fn check_pages(&self) -> Result<()> {
        match self.folded.as_ref().and_then(|folded| folded.pages.as_ref()) {
            Some(pages) => pages.check(),
            None if self.is_index_lost => self.require_whole(),
            None => Ok(()),
        }
    }

    /// The faults of the header and the frames, and the rows for them that the index has wrong.
    pub(crate) fn check_log(&self) -> Result<Vec<Error>> {
        let Some(log) = &self.log else { return Ok(Vec::new()) };
        let mut faults = Vec::new();
        let Found::Header(header) = Header::read(&log.file)? else { return Ok(vec![damaged("its header is lost")]) };
        if !header.is_whole {
            faults.push(damaged("one of the two copies of its header is lost"));
        }
        let (mut walk, mut found) = (Walk::new(log, self.end), Totals::default());
        while faults.len() < MOST_FAULTS
            && let Some(passage) = walk.next()?
        {
            faults.extend(match passage {
                Passage::Frame(head, body) => self.check_frame(log, &head, &body, &mut found).err(),
                Passage::Damaged(range) => {
                    Some(damaged(format_args!("its log cannot be read from byte {} to {}", range.start, range.end)))
                }
            });
        }
        if faults.is_empty() {
            faults.extend(self.check_totals(&found, &header).err());
        }
        Ok(faults)
    }

    fn check_frame(&self, log: &Log, head: &Head, body: &[u8], found: &mut Totals) -> Result<()> {
        match head.kind {
            Kind::COMMIT => {}
            Kind::NOTE => return NoteBody::parse(head, body).map(|note| found.notes.apply(note)),
            Kind::EXTENT => found.extents.push(head.pages()),
            Kind::PIECE | Kind::FREED => found.change_uploads(UploadChange::of_frame(head.kind, head.position, body)?),
            _ => {}
        }
        if head.kind != Kind::COMMIT {
            return Ok(());
        }
        let CommitBody { roots, records, signature } = CommitBody::parse(log.salt, head, body)?;
        let end = head.first + records.len() as u64;
        (found.commits, found.leaves) = (found.commits + 1, found.leaves + records.len() as u64);
        found.change_uploads(records.iter().filter_map(|record| UploadChange::of_entry(record.entry)));
        let differs = |what: &str| {
            Err(index_damaged(format_args!("it differs from the log in {what} of the commit at leaf {}", head.first)))
        };
        let mut rows = self.range(Table::Ledger, (Bound::Included(&head.first.to_be_bytes()), Bound::Unbounded))?;
        for record in records {
            // A row need not have a copy of the entry, unless the database should keep one.
            let row = rows.lend()?.and_then(|(_, row)| row.strip_prefix(&location(record)));
            if !row.is_some_and(|copy| copy == record.entry || (copy.is_empty() && !is_copied(record.entry))) {
                return differs("a leaf");
            }
        }
        if self.get(Table::Signatures, &end.to_be_bytes())?.as_deref() != Some(&signature) {
            return differs("the signature");
        }
        // A tree that cannot be read is reported by the scan of the ledger.
        if !roots.is_empty() && unless_damaged(Peaks::of(self, head.first))?.is_some_and(|peaks| peaks.roots() != roots)
        {
            return differs("the tree");
        }
        Ok(())
    }

    /// Checks that the index has nothing that a whole log lacks.
    fn check_totals(&self, found: &Totals, header: &Header) -> Result<()> {
        if found.has_stray_piece {
            return Err(damaged("a frame names a piece of a large ROM that is missing, or belongs to another"));
        }
        let extents = header.index.iter().flat_map(|index| &index.extents).filter(|extent| extent.end <= self.end);
        let has_more = self.ledger_size()? != found.leaves
            || self.range(Table::Signatures, EVERY_KEY)?.nth(found.commits).is_some()
            || self.notes()? != found.notes
            || self.indexed_uploads()? != found.uploads
            || extents.into_iter().any(|extent| !found.extents.contains(extent));
        if has_more { Err(index_damaged("it has rows or pages that the log does not give it")) } else { Ok(()) }
    }
}

/// What the frames so far add up to.
#[derive(Default)]
struct Totals {
    commits: usize,
    leaves: u64,
    notes: Notes,
    extents: Vec<std::ops::Range<u64>>,
    uploads: OpenUploads,
    /// Whether a frame has closed an upload that was not open.
    has_stray_piece: bool,
}

impl Totals {
    fn change_uploads(&mut self, changes: impl Iterator<Item = UploadChange>) {
        for change in changes {
            self.has_stray_piece |= !self.uploads.apply(change);
        }
    }
}
