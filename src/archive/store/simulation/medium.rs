//! What a disk holds of one file, as opposed to what reads of the file show.

use std::sync::Arc;

use fastrand::Rng;

#[derive(Clone)]
pub(super) enum Change {
    Write(usize, Arc<[u8]>),
    Truncate(usize),
}

/// A file's durable bytes, and the changes that no sync has covered yet.
#[derive(Clone)]
pub(super) struct Medium {
    durable: Vec<u8>,
    pending: Vec<Change>,
}

impl Medium {
    pub(super) fn new(durable: Vec<u8>) -> Self {
        Self { durable, pending: Vec::new() }
    }

    pub(super) fn change(&mut self, change: Change) {
        self.pending.push(change);
    }

    pub(super) fn sync(&mut self) {
        for change in self.pending.drain(..) {
            apply(&mut self.durable, &change, |bytes| Some(0..bytes.len()));
        }
    }

    /// As on Linux, what a failed sync did not write is never tried again. The file's length is not lost.
    pub(super) fn fail_to_sync(&mut self, rng: &mut Rng) {
        let luck = rng.u8(..3);
        for change in self.pending.drain(..) {
            apply(&mut self.durable, &change, |bytes| Some(surviving(bytes, luck, rng).unwrap_or(0..0)));
        }
    }

    /// The file after a power loss now. Each pending change is kept, dropped or torn, whatever became of the others.
    pub(super) fn after_power_loss(&self, rng: &mut Rng) -> Vec<u8> {
        let (mut file, luck) = (self.durable.clone(), rng.u8(..5));
        for change in &self.pending {
            if matches!(change, Change::Write(..)) || rng.u8(..4) < luck {
                apply(&mut file, change, |bytes| surviving(bytes, luck, rng));
            }
        }
        // The length may have reached the disk before the bytes, or after only some of them.
        if file.len() > self.durable.len() && rng.u8(..8) == 0 {
            file.truncate(rng.usize(self.durable.len()..file.len()));
        }
        file
    }
}

/// Applies a change. `kept` gives the part of a write that arrives, or `None` if not even the length does.
fn apply(file: &mut Vec<u8>, change: &Change, mut kept: impl FnMut(&[u8]) -> Option<std::ops::Range<usize>>) {
    match change {
        Change::Truncate(length) => file.resize(*length, 0),
        Change::Write(at, bytes) => {
            let Some(part) = kept(bytes) else { return };
            let before = file.get(*at..).unwrap_or_default().iter().copied().chain(std::iter::repeat(0));
            let mut after: Vec<u8> = before.take(bytes.len()).collect();
            // A range that runs backwards stands for all but a hole.
            if part.start <= part.end {
                after[part.clone()].copy_from_slice(&bytes[part]);
            } else {
                after[..part.end].copy_from_slice(&bytes[..part.end]);
                after[part.start..].copy_from_slice(&bytes[part.start..]);
            }
            file.resize(file.len().max(at + bytes.len()), 0);
            file[*at..][..bytes.len()].copy_from_slice(&after);
        }
    }
}

/// The part of a write that survives. `luck` is how many times in four it is all of it.
fn surviving(bytes: &[u8], luck: u8, rng: &mut Rng) -> Option<std::ops::Range<usize>> {
    if rng.u8(..4) < luck {
        return Some(0..bytes.len());
    }
    let [start, end] = [(); 2].map(|()| rng.usize(..=bytes.len()));
    rng.choice([None, Some(0..0), Some(0..end), Some(start..bytes.len()), Some(start..end), Some(start..end)]).flatten()
}
