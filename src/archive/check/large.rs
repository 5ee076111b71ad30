//! Checking the chunks of large ROMs. All threads share each ROM, a *span* of its chunks at a time.

use std::ops::Range;

use super::Tally;
use crate::archive::store::{Checked, Object, View};
use crate::base::digest::Digest;
use crate::base::error::{Error, Result};
use crate::base::sync::Mutex;
use crate::base::threads;
use crate::format::chunks::chunk_count;

const SPAN_CHUNKS: u64 = 64;

/// The chunked content of the ROM at `index`, and the member `states` of its leaf.
pub(super) struct LargeRom {
    pub(super) index: u64,
    pub(super) object: Object,
    pub(super) states: Digest,
}

/// How far the check of one ROM has come.
struct Verdict {
    spans_left: u64,
    /// The first failure, or else *whole*.
    checked: Result<Checked<()>>,
}

impl LargeRom {
    fn span_count(&self) -> u64 {
        chunk_count(self.object.extent.size()).div_ceil(SPAN_CHUNKS).max(1)
    }

    fn check(&self, view: &View, Range { start, end }: Range<u64>) -> Result<Checked<()>> {
        let chunks = view.chunks(self.object, Some(self.states))?;
        let mut chunks = chunks.ok_or_else(|| Error::internal("a large ROM has no chunks"))?;
        chunks.check(start..end.min(chunks.count()))
    }
}

impl Tally {
    /// Checks the large ROMs that have been met, on up to `threads` threads. `on_done` is called after each ROM.
    pub(super) fn check_large_roms(&mut self, view: &View, threads: usize, on_done: impl Fn() + Sync) -> Result<()> {
        let mut roms = std::mem::take(&mut self.large);
        roms.sort_by_key(|rom| rom.index);
        let begin = |rom: &LargeRom| Verdict { spans_left: rom.span_count(), checked: Ok(Checked::Whole(())) };
        let verdicts = Mutex::new(Vec::from_iter(roms.iter().map(begin)));
        // The ROM that is being handed out, and its next span.
        let next = Mutex::new((0, 0));
        let take = || {
            let (at, span) = &mut *next.lock();
            let taken = (*at, roms.get(*at)?, *span);
            // The rest of a damaged ROM is skipped. A damaged size might otherwise make the check endless.
            let mut verdicts = verdicts.lock();
            if !matches!(verdicts[*at].checked, Ok(Checked::Whole(()))) {
                verdicts[*at].spans_left -= taken.1.span_count() - *span - 1;
                *span = taken.1.span_count() - 1;
            }
            (*at, *span) = if *span + 1 < taken.1.span_count() { (*at, *span + 1) } else { (*at + 1, 0) };
            Some(taken)
        };
        threads::run(if roms.is_empty() { 1 } else { threads }, || {
            while view.require_wanted().is_ok()
                && let Some((at, rom, span)) = take()
            {
                let checked = rom.check(view, span * SPAN_CHUNKS..(span + 1) * SPAN_CHUNKS);
                let verdict = &mut verdicts.lock()[at];
                if matches!(verdict.checked, Ok(Checked::Whole(()))) {
                    verdict.checked = checked;
                }
                verdict.spans_left -= 1;
                if verdict.spans_left == 0 && view.require_wanted().is_ok() {
                    on_done();
                }
            }
        });
        view.require_wanted()?;
        let mut outcomes = roms.iter().zip(verdicts.into_inner());
        outcomes.try_for_each(|(rom, verdict)| self.add_hashed(view, rom.index, rom.object, verdict.checked))
    }
}
