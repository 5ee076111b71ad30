//! Where a replay reads a dump's segments, plans and materials. An archive is one source, and a bundle is the other.

use super::freeze::Frozen;
use super::stored::require_pinned_digest;
use crate::archive::Reader;
use crate::base::error::{ErrorKind, Result};
use crate::format::leaf::Segment;
use crate::format::record::{Pin, SegmentFacts};

pub(super) type Segments<'a> = &'a mut dyn Iterator<Item = Result<SegmentFacts>>;

/// The content that one dump refers to. All that a source returns has been checked against signatures that lead to the
/// root key.
pub(super) trait Source {
    /// Gives `read` the segments that the dump covers, one at a time. If a segment holds a gate's decision, the
    /// deciding key has been checked for the `approve` role.
    fn with_segments<T>(&self, read: impl FnOnce(Segments<'_>) -> Result<T>) -> Result<T>;

    /// Checks the digest of each object, other than the segments, that the source stores for the dump. No object is
    /// kept in memory.
    fn check_objects(&self, frozen: &Frozen) -> Result<()>;

    /// A plan's or material's bytes.
    fn rom(&self, pin: &Pin) -> Result<Vec<u8>>;
}

/// A run in its archive, up to the segment `last`.
pub(super) struct StoredRun<'a> {
    pub(super) archive: &'a Reader,
    pub(super) last: Segment,
}

impl Source for StoredRun<'_> {
    fn with_segments<T>(&self, read: impl FnOnce(Segments<'_>) -> Result<T>) -> Result<T> {
        read(&mut self.archive.segments(&self.last))
    }

    fn check_objects(&self, frozen: &Frozen) -> Result<()> {
        frozen.dump.pins().try_for_each(|pin| match self.rom(&pin) {
            // An erased ROM is not damage, so it passes the integrity stage. The unfreezing stage then refuses it.
            Err(error) if error.kind() == ErrorKind::Erased => Ok(()),
            loaded => loaded.map(drop),
        })
    }

    fn rom(&self, pin: &Pin) -> Result<Vec<u8>> {
        let rom = self.archive.load(&pin.id)?;
        require_pinned_digest(pin, rom.info().digest())?;
        Ok(rom.into_bytes())
    }
}
