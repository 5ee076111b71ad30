//! What a disk may hold if the power fails: everything synced, and any part of the rest in any order.

use std::sync::Arc;

use fastrand::Rng;

use super::disk::Event;

const SECTOR: usize = 512;

/// A disk's state at one point in its events.
#[derive(Clone)]
pub(super) struct Medium {
    synced: Vec<u8>,
    unsynced: Vec<Event>,
    /// The numbers of the commits acknowledged so far.
    pub(super) acknowledged: Vec<usize>,
}

impl Medium {
    pub(super) fn new(synced: Vec<u8>, acknowledged: Vec<usize>) -> Self {
        Self { synced, unsynced: Vec::new(), acknowledged }
    }

    pub(super) fn advance(&mut self, event: &Event, rng: &mut Rng) {
        match event {
            Event::Write(..) | Event::Resize(_) => self.unsynced.push(event.clone()),
            Event::Acknowledged(commit) => self.acknowledged.push(*commit),
            Event::Sync => self.unsynced.drain(..).for_each(|change| apply(&mut self.synced, &change)),
            // What did not get through is never tried again. The length is the file system's to keep, and it does.
            Event::FailedSync => {
                let share = rng.f32();
                self.unsynced.retain(|change| matches!(change, Event::Resize(_)) || rng.f32() < share);
                self.advance(&Event::Sync, rng);
            }
        }
    }

    /// One of the files that a power failure could leave now.
    pub(super) fn after_power_loss(&self, rng: &mut Rng) -> Vec<u8> {
        let mut file = self.synced.clone();
        let (resizes, mut writes): (Vec<_>, Vec<_>) =
            self.unsynced.iter().partition(|change| matches!(change, Event::Resize(_)));
        resizes[..rng.usize(..=resizes.len())].iter().for_each(|resize| apply(&mut file, resize));
        rng.shuffle(&mut writes);
        // Nearly whole commits are the hardest to tell from whole ones, and the header decides which one counts.
        let (kept, torn) = ([0.0, 0.5, 0.9, 1.0][rng.usize(..4)], [0.0, 0.1, 0.5][rng.usize(..3)]);
        for write in writes {
            let Event::Write(offset, data) = write else { continue };
            if rng.f32() >= if *offset == 0 { 0.7 } else { kept } {
                continue;
            }
            match rng.f32() < torn {
                true => tear(*offset, data, rng).iter().for_each(|piece| apply(&mut file, piece)),
                false => apply(&mut file, write),
            }
        }
        file
    }
}

/// The pieces of a write that get through: some of its sectors, or its bytes before or after any point.
fn tear(offset: u64, data: &[u8], rng: &mut Rng) -> Vec<Event> {
    let piece = |start: usize, bytes: &[u8]| Event::Write(offset + start as u64, Arc::from(bytes));
    let cut = rng.usize(..=data.len());
    match rng.u8(..3) {
        0 => vec![piece(0, &data[..cut])],
        1 => vec![piece(cut, &data[cut..])],
        _ => {
            data.chunks(SECTOR).enumerate().filter(|_| rng.bool()).map(|(n, bytes)| piece(n * SECTOR, bytes)).collect()
        }
    }
}

fn apply(file: &mut Vec<u8>, change: &Event) {
    match change {
        Event::Resize(length) => {
            // `resize` fills byte by byte in a debug build.
            file.extend_from_slice(&vec![0; (*length as usize).saturating_sub(file.len())]);
            file.truncate(*length as usize);
        }
        Event::Write(offset, data) => {
            let target = file.get_mut(*offset as usize..).unwrap_or_default();
            let fitting = target.len().min(data.len());
            target[..fitting].copy_from_slice(&data[..fitting]);
        }
        _ => {}
    }
}
