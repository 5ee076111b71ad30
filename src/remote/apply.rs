//! Handing downloaded remote segments to the archive, which adds their leaves only if all of them verify.

use std::fmt::Display;
use std::ops::Range;

use super::compare::is_own_checkpoint;
use super::layout::{Line, Part, Pieces, RemoteSegment, altered, records};
use super::pull::Afterwards;
use super::spool::Spool;
use super::{Remote, TransferPhase};
use crate::archive::follow::{Extension, ForeignLeaf, Intake, Source};
use crate::archive::{Ledger, Reader};
use crate::base::error::{Error, ErrorKind, Result};
use crate::format::leaf::{Erasures, Leaf};
use crate::format::tlog::Checkpoint;

/// Remote segments whose objects are in the spool. No signature of theirs has been checked yet.
pub(super) struct Download<'a> {
    pub(super) remote: &'a Remote,
    pub(super) spool: &'a Spool,
    pub(super) segments: &'a [RemoteSegment],
    /// The indexes of the leaves that the archive lacks. The first remote segment may start before them.
    pub(super) indexes: Range<u64>,
    /// What those leaves erase.
    pub(super) erasures: Erasures,
}

impl Download<'_> {
    /// The parts of `segment` that have leaves which the archive lacks.
    pub(super) fn new_parts(&self, segment: &RemoteSegment) -> impl Iterator<Item = Part> + Send {
        let start = self.indexes.start;
        segment.parts().filter(move |part| part.indexes.end > start)
    }

    /// Tells the caller's progress function that `phase` has reached the leaf at index `reached`.
    pub(super) fn report(&self, phase: TransferPhase, reached: u64) {
        let Range { start, end } = self.indexes;
        (self.remote.progress)(phase, reached.saturating_sub(start), end - start);
    }

    /// Commits the leaves and the follower flag together, and gives the new checkpoint.
    pub(super) fn apply(&self, archive: &Reader, afterwards: Afterwards) -> Result<Checkpoint> {
        let follower = afterwards == Afterwards::Follower;
        Extension { indexes: self.indexes.clone(), erasures: &self.erasures, follower }.apply(archive, self)
    }

    /// Hands each new leaf of `part` to the archive, with its content and its signature.
    fn feed_part(&self, intake: &mut Intake<'_, '_>, part: &Part) -> Result<()> {
        let leaves = self.spool.read(part.leaves)?;
        let object = part.content.map(|name| self.spool.read(name)).transpose()?;
        let content = match (part.content, &object) {
            (Some(name), Some(object)) => records(name, part.indexes.clone(), object)?,
            _ => Vec::new(),
        };
        let mut content = content.into_iter().peekable();
        for line in part.lines(&leaves)? {
            let line = line?;
            let content = content.next_if(|(index, _)| *index == line.index).map(|(_, bytes)| bytes);
            if line.index >= self.indexes.start {
                let leaf = &decode(&line)?;
                let read_chunk =
                    Pieces::of(line.index, leaf).map(|pieces| move |range| self.spool.read_chunk(pieces, range));
                if read_chunk.is_some() && content.is_some() {
                    return Err(altered(format_args!("leaf {} has a record in place of its pieces", line.index)));
                }
                let large_content = read_chunk.as_ref().map(|read| read as _);
                intake.append(&ForeignLeaf {
                    bytes: line.leaf,
                    leaf,
                    content,
                    large_content,
                    signature: line.signature,
                })?;
            }
        }
        intake.flush()
    }
}

impl Source for Download<'_> {
    fn feed(&self, intake: &mut Intake<'_, '_>) -> Result<()> {
        for segment in self.segments {
            for part in self.new_parts(segment) {
                self.feed_part(intake, &part)?;
                self.report(TransferPhase::Storing, intake.size());
            }
            if !intake.ends_at(segment.checkpoint.root())? {
                return Err(altered(format_args!("the leaves up to {} do not lead to its checkpoint", segment.name())));
            }
        }
        Ok(())
    }

    fn verified_up_to(&self, index: u64) {
        self.report(TransferPhase::Checking, index);
    }

    fn confirm(&self, ledger: &Ledger<'_>) -> Result<()> {
        for segment in self.segments {
            if !is_own_checkpoint(ledger, &segment.checkpoint).map_err(blame_remote)? {
                return Err(altered(format_args!("the checkpoint of {} is not validly signed", segment.name())));
            }
        }
        Ok(())
    }

    fn blame(detail: &dyn Display) -> Error {
        altered(detail)
    }
}

/// Decodes a line's leaf. A `commit` leaf must come with a signature, and no other leaf may.
pub(super) fn decode(line: &Line<'_>) -> Result<Leaf> {
    let leaf = Leaf::decode(line.leaf)
        .map_err(|error| blame_remote(error.with_context(format_args!("leaf {}", line.index))))?;
    if matches!(leaf, Leaf::Commit(_)) != line.signature.is_some() {
        return Err(altered(format_args!("a signature is missing or out of place at leaf {}", line.index)));
    }
    Ok(leaf)
}

/// Reports a fault in pulled leaves as damage to the remote, not to this archive.
fn blame_remote(error: Error) -> Error {
    if error.kind() == ErrorKind::Corrupt { altered(error.message()) } else { error }
}
