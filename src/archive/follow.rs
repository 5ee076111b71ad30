//! Extending a follower with leaves that were signed elsewhere.
//!
//! The leaves are trusted for nothing. They are appended in one transaction, which commits only if all of them verify.

use std::collections::HashMap;
use std::fmt::Display;
use std::ops::Range;
use std::path::Path;

use super::check;
use super::head::Head;
use super::ledger::Ledger;
use super::store::{Appender, Compression, Ending, NewContent, Packing, Store};
use super::{Identity, OpenOptions, Reader};
use crate::base::digest::Digest;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::id::{RomId, RomKind};
use crate::base::limits::{CHUNKED_BYTES, EVENT_BYTES};
use crate::format::leaf::{Erasures, Leaf, RomLeaf, SALT_BYTES};
use crate::format::tlog::{Checkpoint, Signature};

/// Makes the empty file at `path` an archive with no leaves yet, for [`Extension::apply`] to fill.
pub(crate) fn create(options: &OpenOptions, path: &Path, identity: Identity) -> Result<Reader> {
    Ok(Reader::new(Store::initialise(path, &options.settings)?, identity))
}

/// Closes `reader`, and opens its file again so that it can be extended.
pub(crate) fn reopen(options: &OpenOptions, reader: Reader) -> Result<Reader> {
    let (path, identity) = (reader.path().to_owned(), reader.identity().clone());
    drop(reader);
    Ok(Reader::new(Store::open(&path, &options.settings)?.reopen(options.settings.access)?, identity))
}

/// Makes a follower, or a restored backup, take over as the writer. `archive` comes from [`reopen`].
pub(crate) fn stop_following(archive: &Reader) -> Result<()> {
    archive.with_writer(|writer| writer.append(|appender| set_role(appender, false).map(Ending::Commit)))
}

/// An archive that takes over is a copy: its old writer may have gone on after its last push.
fn set_role(appender: &mut Appender<'_>, is_follower: bool) -> Result<()> {
    appender.set_follower(is_follower)?;
    if is_follower { Ok(()) } else { appender.set_copied() }
}

/// Where the new leaves come from.
pub(crate) trait Source {
    /// Hands every new leaf to `intake`, in order.
    fn feed(&self, intake: &mut Intake<'_, '_>) -> Result<()>;

    /// Is told the index up to which the new leaves have been verified.
    fn verified_up_to(&self, index: u64);

    /// Makes the source's own last checks of the extended ledger, before it is committed.
    fn confirm(&self, ledger: &Ledger<'_>) -> Result<()>;

    /// The error for a fault in the new leaves. The archive is left without them, so it is the source that is damaged.
    fn blame(detail: &dyn Display) -> Error;
}

/// Leaves to add to an archive.
pub(crate) struct Extension<'e> {
    /// The indexes of the leaves. The archive must end just before the first.
    pub(crate) indexes: Range<u64>,
    /// What the leaves erase. That content is not stored if it is new, and is removed if it is not.
    pub(crate) erasures: &'e Erasures,
    /// Whether the archive is a follower afterwards.
    pub(crate) follower: bool,
}

impl Extension<'_> {
    /// Commits the leaves and the follower flag together, and gives the new checkpoint.
    pub(crate) fn apply<S: Source>(&self, archive: &Reader, source: &S) -> Result<Checkpoint> {
        let Range { start, end } = self.indexes;
        let extend = |appender: &mut Appender<'_>| {
            if appender.size() != start {
                return Err(Error::busy("the archive was written to during the pull"));
            }
            let had_erasures = appender.view().has_erasures();
            let (erasures, names) = (self.erasures, HashMap::new());
            let mut intake = Intake { appender, erasures, had_erasures, names, blame: S::blame };
            source.feed(&mut intake)?;
            intake.flush()?;
            let view = appender.view();

            let blamed =
                |error: Error| if error.kind() == ErrorKind::Corrupt { S::blame(&error.message()) } else { error };
            let identity = archive.identity();
            let faults = check::first_faults(view, identity, start..end, |index| source.verified_up_to(index));
            if let Some(summary) = faults.map_err(blamed)? {
                return Err(S::blame(&summary));
            }
            let head = view.last_signature().and_then(|(_, signature)| Head::load(view, identity, end, signature));
            let head = head.map_err(blamed)?;
            source.confirm(&Ledger::new(view, &head))?;
            Ledger::new(view, &head).require_proper_erasures(start..end)?;
            set_role(appender, self.follower)?;
            Ok(Ending::Commit(head.checkpoint()))
        };
        archive.with_writer(|writer| writer.append(extend))
    }
}

/// A leaf from a [`Source`].
pub(crate) struct ForeignLeaf<'l> {
    /// The leaf exactly as it was hashed.
    pub(crate) bytes: &'l [u8],
    pub(crate) leaf: &'l Leaf,
    /// The content, which comes only with the first leaf that has those bytes.
    pub(crate) content: Option<&'l [u8]>,
    /// For content that is too large to come that way: gives the bytes of one chunk.
    pub(crate) large_content: Option<&'l dyn Fn(Range<u64>) -> Result<Vec<u8>>>,
    /// The signature, if the leaf ends a commit.
    pub(crate) signature: Option<Signature>,
}

/// Takes the leaves of a [`Source`] into the transaction.
pub(crate) struct Intake<'a, 'w> {
    appender: &'a mut Appender<'w>,
    erasures: &'a Erasures,
    had_erasures: bool,
    /// The index of the leaf that holds each name which is not flushed yet.
    names: HashMap<RomId, u64>,
    blame: fn(&dyn Display) -> Error,
}

impl Intake<'_, '_> {
    pub(crate) fn append(&mut self, new: &ForeignLeaf<'_>) -> Result<()> {
        self.claim_name(new.leaf)?;
        let content = if self.is_erased(new.leaf)? { NewContent::Nothing } else { self.content(new)? };
        self.appender.append(new.bytes, new.leaf, content)?;
        if let Some(signature) = &new.signature {
            self.appender.seal(signature)?;
            self.appender.rest()?;
        }
        Ok(())
    }

    /// Lets look-ups find the leaves so far.
    pub(crate) fn flush(&mut self) -> Result<()> {
        self.names.clear();
        self.appender.flush()
    }

    /// The index that the next leaf gets.
    pub(crate) fn size(&self) -> u64 {
        self.appender.size()
    }

    /// Whether the leaves so far end with a whole commit, and their tree has this root.
    pub(crate) fn ends_at(&mut self, root: Digest) -> Result<bool> {
        self.flush()?;
        let last = self.appender.view().ledger_row(self.size().saturating_sub(1))?.leaf()?;
        Ok(matches!(last, Leaf::Commit(_)) && self.appender.root()? == root)
    }

    /// Refuses a leaf that takes a name from another leaf without endorsing it.
    fn claim_name(&mut self, leaf: &Leaf) -> Result<()> {
        let Leaf::Rom(rom) = leaf else { return Ok(()) };
        let index = self.size();
        let holder = match self.names.insert(rom.id.clone(), index) {
            None => self.appender.view().rom_index(&rom.id)?,
            holder => holder,
        };
        if holder == rom.endorses {
            return Ok(());
        }
        Err((self.blame)(&format_args!("leaf {index} writes the name {} a second time", rom.id)))
    }

    fn is_erased(&self, leaf: &Leaf) -> Result<bool> {
        let Some(target) = leaf.erased_by() else { return Ok(false) };
        Ok(self.erasures.covers(&target) || self.had_erasures && self.appender.view().erasure_index(&target)?.is_some())
    }

    /// The content of a leaf that is not erased. The source must have sent it exactly if the archive lacks it.
    fn content<'l>(&self, new: &ForeignLeaf<'l>) -> Result<NewContent<'l>> {
        let is_held = self.appender.has_content(new.leaf)?;
        match (new.leaf.content_id(), new.content) {
            (None, None) => Ok(NewContent::Nothing),
            (Some(_), None) if is_held => Ok(NewContent::AsBefore),
            (Some(_), None) if let (Leaf::Rom(rom), Some(read)) = (new.leaf, new.large_content) => {
                Ok(NewContent::chunks_from(rom.size, compression_for(rom), move |range| read(range).map(Into::into)))
            }
            (Some(_), Some(bytes)) if !is_held => Ok(packing_for(new.leaf, bytes).content(bytes)),
            (Some(id), None) => {
                Err((self.blame)(&format_args!("the content of {id} is missing, and no erasure accounts for it")))
            }
            (_, Some(_)) => {
                Err((self.blame)(&format_args!("leaf {} has content that it should not have", self.size())))
            }
        }
    }
}

/// A mirror has plain bytes, and does not say how they were stored. So a follower compresses what a writer does by
/// default: events, histories, and the files of folders.
fn compression_for(rom: &RomLeaf) -> Compression {
    if rom.id.kind() == RomKind::History || rom.id.name().contains('/') { Compression::On } else { Compression::Off }
}

fn packing_for(leaf: &Leaf, bytes: &[u8]) -> Packing {
    match leaf {
        // Only a leaf that gives the states of its chunks can have chunks, and romdb 0.1 gave none.
        Leaf::Rom(rom) if rom.size == bytes.len() as u64 && (rom.states.is_some() || bytes.len() <= CHUNKED_BYTES) => {
            Packing::of(bytes, compression_for(rom))
        }
        Leaf::Event(event) if bytes.len() <= EVENT_BYTES + SALT_BYTES => match event.repeats {
            Some(_) => Packing::Repeating,
            None => Packing::unchunked(bytes, Compression::On),
        },
        _ => Packing::Raw,
    }
}
