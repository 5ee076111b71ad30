//! The steps that append events, place holds, and erase events.
//!
//! An erased event keeps only its size. So no two events here have the same size, and the size says which one it is.

use std::ops::Range;
use std::sync::Arc;

use fastrand::Rng;

use super::disk::Failure;
use super::promises::{ErasedEvent, Fact, Secret};
use super::world::World;
use crate::archive::Ledger;
use crate::{Archive, EraseOptions, EraseTarget, ErrorCause, ErrorKind, EventRange, Label, Result, RomId, StreamId};

/// What the next events are made from.
#[derive(Default)]
pub(super) struct Events {
    made: usize,
    /// Seeds the bytes that the versions of the growing state share. It changes whenever they are erased.
    state_seed: u64,
}

fn stream(name: &str) -> Result<StreamId> {
    StreamId::new("simulation", name)
}

fn end_of(archive: &Archive, stream: &StreamId) -> Result<u64> {
    archive.with_ledger(|ledger| ledger.stream_end(stream))
}

fn facts(stream: &StreamId, events: &[Arc<[u8]>]) -> Vec<Fact> {
    events.iter().map(|bytes| Fact::Event(stream.clone(), bytes.clone())).collect()
}

impl World {
    /// Random bytes, which a file has unchanged however it stores them.
    fn next_event(&mut self, seed: u64, least_size: usize) -> Arc<[u8]> {
        self.events.made += 1;
        let mut bytes = vec![0; least_size + 48 * self.events.made];
        Rng::with_seed(seed).fill(&mut bytes);
        bytes.into()
    }

    fn next_events(&mut self, count: usize) -> Vec<Arc<[u8]>> {
        let seeds = Vec::from_iter((0..count).map(|_| self.rng.u64(..)));
        seeds.into_iter().map(|seed| self.next_event(seed, 0)).collect()
    }

    /// Runs `act`. After a failure that the process survives, its user tries again.
    pub(super) fn try_twice<T>(&self, act: impl Fn() -> Result<T>) -> Result<T> {
        act().or_else(|error| if self.disk.struck() == Some(Failure::Sync) { act() } else { Err(error) })
    }

    fn append_to(&self, archive: &Archive, stream: &StreamId, events: &[Arc<[u8]>]) -> Result<Range<u64>> {
        let first = end_of(archive, stream)?;
        let append = || archive.append_at(stream, first, events.iter().map(|bytes| bytes.to_vec()));
        self.write(facts(stream, events), || self.try_twice(append)).map(|()| first..first + events.len() as u64)
    }

    /// Appends one event or several, at the number that it expects.
    pub(super) fn append(&mut self, archive: &Archive) -> Result<()> {
        let count = self.rng.choice([1, 1, 3]).unwrap();
        let events = self.next_events(count);
        self.append_to(archive, &stream("log")?, &events).map(drop)
    }

    /// Appends versions of a state. Each is stored against an earlier one, which may be in the same commit.
    pub(super) fn grow(&mut self, archive: &Archive) -> Result<Range<u64>> {
        // Small seeds give the bytes of saved ROMs, which must not pass for those of an erased state.
        let (count, seed) = (self.rng.usize(1..3), u64::MAX - self.events.state_seed);
        let versions = Vec::from_iter((0..count).map(|_| self.next_event(seed, 4801)));
        self.append_to(archive, &stream("state")?, &versions)
    }

    /// Commits events for two new streams, a ROM, and a new label on all three. Gives the label and the ROM's content.
    pub(super) fn labelled_batch(&mut self, archive: &Archive, name: &str) -> Result<(Label, Secret)> {
        let (label, secret) = (Label::new("customer", name)?, Secret::new(self.rng.u32(..9_999_999), 10));
        let (mut batch, id) = (archive.labelling([label.clone()]).batch(), format!("material://simulation/{name}"));
        let id: RomId = id.parse()?;
        batch.add_material(&id, &*secret.bytes)?;
        let mut all = vec![Fact::Label((&id).into(), label.clone()), Fact::Rom(id, secret.bytes.clone())];
        for (part, count) in [("a", 1), ("b", 2)] {
            let (stream, events) = (stream(&format!("{name}/{part}"))?, self.next_events(count));
            batch.append_all(&stream, events.iter().map(|bytes| bytes.to_vec()))?;
            all.extend(facts(&stream, &events).into_iter().chain([Fact::Label(stream.into(), label.clone())]));
        }
        self.write(all, || batch.commit()).map(|()| (label, secret))
    }

    pub(super) fn hold(&mut self, archive: &Archive, name: &str) -> Result<()> {
        let label = Label::new("case", name)?;
        self.write(vec![Fact::Hold(label.clone())], || archive.hold(label, "sued"))
    }

    /// Erases the middle one of three new events, or else every version of the state.
    pub(super) fn erase_events(&mut self, archive: &Archive) -> Result<()> {
        let range = if self.rng.bool() {
            let (log, events) = (stream("log")?, self.next_events(3));
            let numbers = self.append_to(archive, &log, &events)?;
            EventRange::new(&log, numbers.start + 1..numbers.end - 1)
        } else {
            self.grow(archive)?;
            let end = self.grow(archive)?.end;
            self.events.state_seed += 1;
            EventRange::new(&stream("state")?, 0..end)
        };
        self.erase_target(archive, (&range).into(), &[range])
    }

    /// Erases all that a new label is on. Some of the time the label is held first, and then released.
    pub(super) fn erase_label(&mut self, archive: &Archive, name: &str) -> Result<()> {
        let (label, secret) = self.labelled_batch(archive, name)?;
        if self.rng.bool() {
            archive.hold(label.clone(), "sued")?;
            let refusal = archive.erase([&label], &EraseOptions::new("asked")).unwrap_err();
            if refusal.kind() == ErrorKind::Io {
                return Err(refusal);
            }
            assert_eq!(refusal.known_cause(), Some(&ErrorCause::Held));
            archive.release(label.clone(), "settled")?;
        }
        let ranges = [("a", 0..1), ("b", 0..2)]
            .map(|(part, numbers)| Ok(EventRange::new(&stream(&format!("{name}/{part}"))?, numbers)));
        let ranges = ranges.into_iter().collect::<Result<Vec<_>>>()?;
        self.erasing(secret, |world| world.erase_target(archive, label.into(), &ranges))
    }

    /// Erases `target`, which takes the events in `ranges`.
    fn erase_target(&self, archive: &Archive, target: EraseTarget, ranges: &[EventRange]) -> Result<()> {
        let (doomed, file) =
            (archive.with_ledger(|ledger| unerased(ledger, ranges))?, std::fs::read(&self.path).unwrap());
        assert!(
            !doomed.is_empty() && doomed.iter().all(|event| event.traces().all(|it| super::promises::has(&file, it)))
        );
        let first = self.shared.lock().promises.erased_events.len();
        self.shared.lock().promises.erased_events.extend(doomed);
        self.try_twice(|| archive.erase([target.clone()], &EraseOptions::new("asked")))?;
        for event in &mut self.shared.lock().promises.erased_events[first..] {
            event.is_reported_erased = true;
        }
        Ok(())
    }
}

/// The events in `ranges` that still have their content.
fn unerased(ledger: &Ledger<'_>, ranges: &[EventRange]) -> Result<Vec<ErasedEvent>> {
    let mut events = Vec::new();
    for (stream, seq) in ranges.iter().flat_map(|range| range.numbers().map(|seq| (&range.stream, seq))) {
        let signed = ledger.numbered_event(stream, seq)?;
        if signed.place.extent().is_some() {
            events.push(ErasedEvent {
                content: ledger.content(&signed.leaf, signed.place)?.into(),
                is_reported_erased: false,
            });
        }
    }
    Ok(events)
}
