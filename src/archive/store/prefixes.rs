//! Events that are compressed against earlier ones, as the versions of a growing state are.
//!
//! The *chain* of such an event is the event, the one that is its prefix, and so on down to one that is stored whole.
//! Reading the event decodes all of its chain, so chains are kept short. A new version skips the links at the top of the
//! chain for as long as they are no larger than what it adds to them. The links then at least double in size towards
//! the bottom, and `n` versions have chains of about log₂ `n` links.

use super::compression::{MOST_PREFIXED_BYTES, compress_after, decompress_after};
use super::content::{Checked, Object, room_for};
use super::fault::unless_damaged;
use super::packing::{Compression, NewContent, Packing};
use super::row::{Codec, Extent};
use super::view::View;
use crate::base::digest::Digest;
use crate::base::error::Result;
use crate::format::leaf::{EventLeaf, Leaf};

/// The most links that a new chain has. Twice as many are read, since a repair may join the chains of two files.
const MOST_LINKS: usize = 24;
/// No frame with a prefix is longer, even if it saves nothing.
const MOST_STORED_BYTES: u64 = 2 * MOST_PREFIXED_BYTES as u64;
/// Smaller content is compressed alone. A prefix would save little, and would cost every append a read.
const LEAST_PREFIXED_BYTES: u64 = 2048;

/// Whether this build would give a prefix to content of this size.
pub(crate) fn may_have_prefix(size: u64) -> bool {
    cfg!(feature = "zstd") && (LEAST_PREFIXED_BYTES..=MOST_PREFIXED_BYTES as u64).contains(&size)
}

impl View {
    /// The chain that begins at `top`. `None` if damage has broken it.
    fn chain(&self, top: Extent) -> Result<Option<Vec<Extent>>> {
        let mut chain = vec![top];
        while let Some(index) = chain[chain.len() - 1].prefix_leaf() {
            let below = self.ledger_row(index)?.stored.extent();
            match below.filter(|below| below.size <= MOST_PREFIXED_BYTES as u64 && chain.len() < 2 * MOST_LINKS) {
                Some(below) => chain.push(below),
                None => return Ok(None),
            }
        }
        Ok(Some(chain))
    }

    /// The index of the leaf at the bottom of the chain that begins at `top`. `None` if `top` is stored whole.
    pub(crate) fn chain_bottom(&self, top: Extent) -> Result<Option<u64>> {
        Ok(self.chain(top)?.and_then(|chain| chain.iter().rev().find_map(|link| link.prefix_leaf())))
    }

    /// Whether `event` repeats the leaf at `prefix`, directly or through other events. Only such a leaf cannot be
    /// erased without it.
    pub(crate) fn repeats(&self, event: &EventLeaf, prefix: u64) -> Result<bool> {
        let repeated = |event: &EventLeaf| event.repeats.map_or(Ok(None), |seq| self.event_index(&event.stream, seq));
        let mut next = repeated(event)?;
        while let Some(index) = next.filter(|index| *index > prefix) {
            let row = self.ledger_row(index)?;
            // An earlier event's own link is checked in its turn. Following it keeps this walk as short as a chain.
            let link = row.stored.extent().and_then(Extent::prefix_leaf).filter(|link| *link >= prefix);
            next = match (link, row.leaf()?) {
                (None, Leaf::Event(earlier)) => repeated(&earlier)?,
                (link, _) => link,
            };
            next = next.filter(|next| *next < index);
        }
        Ok(next == Some(prefix))
    }

    /// As [`read_unchecked`](Self::read_unchecked), for a frame that has a prefix.
    pub(super) fn read_prefixed(&self, extent: Extent) -> Result<Vec<u8>> {
        let mut chain = self.chain(extent)?.unwrap_or_default();
        let Some(bottom) = chain.pop() else { return Ok(Vec::new()) };
        // Two buffers take turns, so that a link costs no allocation.
        let mut prefix = self.read_unchecked(bottom)?;
        let mut plain = room_for(extent.size, MOST_PREFIXED_BYTES as u64)?;
        for link in chain.into_iter().rev() {
            let mut frame = room_for(link.length, MOST_STORED_BYTES)?;
            self.fill(link.position, &mut frame)?;
            plain.resize(link.size as usize, 0);
            if !decompress_after(&prefix, &frame, &mut plain) {
                return Ok(Vec::new());
            }
            std::mem::swap(&mut prefix, &mut plain);
        }
        Ok(prefix)
    }

    /// How to store `plain`, the content of `event`. The view must show the event that it repeats.
    pub(super) fn pack_repeating<'c>(&self, event: &EventLeaf, plain: &'c [u8]) -> Result<NewContent<'c>> {
        let prefixed = unless_damaged(self.prefixed(event, plain))?.flatten();
        Ok(prefixed.unwrap_or_else(|| Packing::unchunked(plain, Compression::On).content(plain)))
    }

    /// The content of `event`, for a new file whose earlier leaves this view shows. `source` has it at `extent`, as a
    /// frame with a prefix. `None` if it can be made whole in neither file.
    ///
    /// The frame is tried on the new file's prefix, which may be whole although that of `source` is not.
    pub(crate) fn take_over<'c>(
        &self,
        event: &EventLeaf,
        source: &View,
        extent: Extent,
    ) -> Result<Option<NewContent<'c>>> {
        if let Some(Some(frame)) = unless_damaged(self.fitting_frame(event, source, extent))? {
            return Ok(Some(NewContent::Prefixed(frame, extent.link)));
        }
        let Some(Checked::Whole(plain)) = unless_damaged(source.read(Object { extent, digest: event.digest }))? else {
            return Ok(None);
        };
        Ok(Some(match self.pack_repeating(event, &plain)? {
            NewContent::Prefixed(frame, prefix_leaf) => NewContent::Prefixed(frame, prefix_leaf),
            NewContent::Compressed(frame) => NewContent::Compressed(frame.into_owned().into()),
            _ => NewContent::Bytes(plain.clone().into()),
        }))
    }

    /// The frame at `extent` in `source`, if it gives `event` when it is stored here.
    fn fitting_frame(&self, event: &EventLeaf, source: &View, extent: Extent) -> Result<Option<Vec<u8>>> {
        let Some(prefix) = self.ledger_row(extent.link)?.stored.extent() else { return Ok(None) };
        if !self.repeats(event, extent.link)? || self.chain(extent)?.is_none() {
            return Ok(None);
        }
        let mut frame = room_for(extent.length, MOST_STORED_BYTES)?;
        source.fill(extent.position, &mut frame)?;
        let mut plain = room_for(extent.size, MOST_PREFIXED_BYTES as u64)?;
        let fits =
            decompress_after(&self.read_unchecked(prefix)?, &frame, &mut plain) && Digest::of(plain) == event.digest;
        Ok(fits.then_some(frame))
    }

    /// `None` if no earlier event can serve as the prefix.
    fn prefixed<'c>(&self, event: &EventLeaf, plain: &[u8]) -> Result<Option<NewContent<'c>>> {
        let Some(repeated) = event.repeats.filter(|_| may_have_prefix(plain.len() as u64)) else { return Ok(None) };
        let Some(previous) = self.event_index(&event.stream, repeated)? else { return Ok(None) };
        let Some((frame, top)) = self.frame_after(previous, plain)? else { return Ok(None) };
        let Some(chain) = self.chain(top)? else { return Ok(None) };
        let (mut base, mut added) = (previous, frame.len() as u64);
        for (skipped, link) in chain.iter().enumerate().take_while(|(_, link)| link.codec == Codec::PREFIXED) {
            if link.length > added + added / 2 && chain.len() - skipped < MOST_LINKS {
                break;
            }
            (base, added) = (link.link, added + link.length);
        }
        let frame = if base == previous { Some(frame) } else { self.frame_after(base, plain)?.map(|(frame, _)| frame) };
        Ok(frame.map(|frame| NewContent::Prefixed(frame, base)))
    }

    /// The frame for `plain` whose prefix is the event at `index`, and where that event is. `None` unless it is whole.
    fn frame_after(&self, index: u64, plain: &[u8]) -> Result<Option<(Vec<u8>, Extent)>> {
        let row = self.ledger_row(index)?;
        let extent = row.place.extent().filter(|extent| extent.size <= MOST_PREFIXED_BYTES as u64);
        let (Leaf::Event(event), Some(extent)) = (row.leaf()?, extent) else { return Ok(None) };
        let Checked::Whole(prefix) = self.read(Object { extent, digest: event.digest })? else { return Ok(None) };
        Ok(compress_after(&prefix, plain).map(|frame| (frame, extent)))
    }
}
