//! Adding downloaded segments to an archive in one transaction, which commits only if all of it verifies.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use super::compare::is_ours;
use super::layout::{Line, Part, Segment, altered, records};
use super::spool::Spool;
use super::{Remote, TransferPhase};
use crate::archive::store::{Appender, Place, Store, View};
use crate::archive::{Head, Identity, Ledger};
use crate::audit::verify::{Standard, Stretch};
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::id::RomId;
use crate::format::leaf::{Erasure, Leaf};
use crate::format::tlog::Checkpoint;

/// Checks leaves, their signatures, roles and content as verification does. `reached` is told how far it has come.
pub(super) fn check_leaves(
    view: &View<'_>,
    identity: &Identity,
    mut indexes: Range<u64>,
    reached: impl Fn(u64),
) -> Result<()> {
    let standard = Standard::load(view, identity)?;
    while !indexes.is_empty() {
        let stretch = Stretch::read(view, indexes.clone());
        indexes.start = stretch.indexes.end;
        stretch.check(view, &standard)?.faults.require_none()?;
        reached(indexes.start);
    }
    Ok(())
}

/// Segments whose objects are in the spool. Nothing has vouched for them yet.
pub(super) struct Download<'a> {
    pub(super) remote: &'a Remote,
    pub(super) spool: &'a Spool,
    pub(super) segments: &'a [Segment],
    /// The leaves that the archive lacks. The first segment may start before them.
    pub(super) indexes: Range<u64>,
    /// What those leaves erase.
    pub(super) erasures: HashSet<Erasure>,
}

impl Download<'_> {
    /// The parts of `segment` that have leaves which the archive lacks.
    pub(super) fn new_parts(&self, segment: &Segment) -> impl Iterator<Item = Part> + Send {
        let start = self.indexes.start;
        segment.parts().filter(move |part| part.indexes.end > start)
    }

    pub(super) fn report(&self, phase: TransferPhase, reached: u64) {
        let Range { start, end } = self.indexes;
        (self.remote.progress)(phase, reached.saturating_sub(start), end - start);
    }

    /// Commits the leaves and the follower mark together, and gives the new checkpoint. The store must hold none of
    /// the content that the leaves erase.
    pub(super) fn apply(&self, store: &Store, identity: &Identity, follower: bool) -> Result<Checkpoint> {
        store.write(|view| {
            if view.ledger_size()? != self.indexes.start {
                return Err(Error::busy("the archive was written to during the pull"));
            }
            let frontier = view.frontier(self.indexes.start)?;
            let mut appender = Appender::new(view, frontier);
            for segment in self.segments {
                self.append_segment(&mut appender, segment)?;
            }
            let checked = check_leaves(view, identity, self.indexes.clone(), |reached| {
                self.report(TransferPhase::Checking, reached);
            });
            let head = checked.and_then(|()| Head::load(view, identity, self.indexes.end, view.last_signature()?.1));
            let head = head.map_err(refused)?;
            let ledger = Ledger::new(view, &head);
            for segment in self.segments {
                if !is_ours(&ledger, &segment.checkpoint).map_err(refused)? {
                    return Err(altered(format_args!("the checkpoint of {} is not validly signed", segment.name())));
                }
            }
            let checkpoint = ledger.checkpoint();
            view.set_follower(follower).map(|()| (checkpoint, true))
        })
    }

    fn append_segment(&self, appender: &mut Appender<'_, '_>, segment: &Segment) -> Result<()> {
        for part in self.new_parts(segment) {
            self.append_part(appender, &part)?;
            self.report(TransferPhase::Storing, appender.size());
        }
        let ends_commit = matches!(appender.view().ledger_row(appender.size() - 1)?.leaf()?, Leaf::Commit(_));
        if !ends_commit || appender.root()? != segment.checkpoint.root() {
            return Err(altered(format_args!("the leaves up to {} do not lead to its checkpoint", segment.name())));
        }
        Ok(())
    }

    fn append_part(&self, appender: &mut Appender<'_, '_>, part: &Part) -> Result<()> {
        let leaves = self.spool.read(part.leaves)?;
        let content = part.content.map(|name| self.spool.read(name).map(|object| (name, object))).transpose()?;
        let content = content.as_ref().map(|(name, object)| records(*name, part.indexes.clone(), object));
        let mut content = content.transpose()?.into_iter().flatten().peekable();
        let (mut names, erased_before) = (HashMap::new(), appender.view().has_erasures()?);
        for line in part.lines(&leaves)? {
            let line = line?;
            let bytes = content.next_if(|(index, _)| *index == line.index).map(|(_, bytes)| bytes);
            if line.index < self.indexes.start {
                continue;
            }
            let leaf = decode(&line)?;
            require_free_name(appender, &mut names, &leaf)?;
            let erased = match leaf.erased_by() {
                Some(erasure) if self.erasures.contains(&erasure) => true,
                Some(erasure) if erased_before => appender.view().erasure_index(&erasure)?.is_some(),
                _ => false,
            };
            let place = if erased { Place::Nowhere } else { place(appender, &leaf, bytes)? };
            appender.append(line.leaf, &leaf, place)?;
            line.signature.iter().for_each(|signature| appender.seal(signature));
        }
        appender.flush()
    }
}

/// Reads a leaf, which must have a signature if it ends a commit, and only then.
pub(super) fn decode(line: &Line<'_>) -> Result<Leaf> {
    let leaf =
        Leaf::decode(line.leaf).map_err(|error| refused(error.with_context(format_args!("leaf {}", line.index))))?;
    if matches!(leaf, Leaf::Commit(_)) != line.signature.is_some() {
        return Err(altered(format_args!("a signature is missing or out of place at leaf {}", line.index)));
    }
    Ok(leaf)
}

/// Refuses a leaf that takes a name from another without endorsing it. `waiting` has the names not yet flushed.
fn require_free_name(appender: &Appender<'_, '_>, waiting: &mut HashMap<RomId, u64>, leaf: &Leaf) -> Result<()> {
    let Leaf::Rom(rom) = leaf else { return Ok(()) };
    let holder = match waiting.insert(rom.id.clone(), appender.size()) {
        None => appender.view().rom_index(&rom.id)?,
        holder => holder,
    };
    if holder == rom.endorses {
        return Ok(());
    }
    Err(altered(format_args!("leaf {} writes the name {} a second time", appender.size(), rom.id)))
}

/// Stores the content of the next leaf, which is not erased.
fn place(appender: &mut Appender<'_, '_>, leaf: &Leaf, bytes: Option<&[u8]>) -> Result<Place> {
    let twin = if let Leaf::Rom(rom) = leaf { appender.object(&rom.digest)? } else { None };
    match (leaf.subject(), twin, bytes) {
        (None, _, None) => Ok(Place::Nowhere),
        (Some(_), Some(twin), None) => Ok(Place::Shared(twin)),
        (Some(_), None, Some(bytes)) => appender.store(bytes).map(Place::Own),
        (Some(subject), None, None) => {
            Err(altered(format_args!("the content of {subject} is missing, and no erasure accounts for it")))
        }
        _ => Err(altered(format_args!("leaf {} has content that it should not have", appender.size()))),
    }
}

/// Lays a fault in the new leaves at the remote's door, since the archive is left without them.
fn refused(error: Error) -> Error {
    match error.kind() {
        ErrorKind::Corrupt => altered(error.message().trim_start_matches("the archive does not verify: ")),
        _ => error,
    }
}
