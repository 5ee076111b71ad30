//! States that grow: each version is stored against earlier ones, and is tied to them for erasure.

use romdb::{EraseOptions, ErrorCause, EventRange, Filter, Reader, StreamId};

use crate::{assert_verifies, fixture, noise, stream};

const STEP: usize = 3000;

/// Version `seq` of a state of noise, which only a prefix can shrink.
fn version(seq: u64) -> Vec<u8> {
    [&seq.to_be_bytes()[..], &noise(1, STEP * (seq as usize + 2))].concat()
}

fn assert_has_versions(reader: &Reader, id: &StreamId, count: u64) {
    let large = reader.events(id).filter_map(|event| event.unwrap().into_bytes()).filter(|bytes| bytes.len() > STEP);
    assert!(large.eq((0..count).map(version)));
}

#[test]
fn versions_take_little_room_singly_in_one_append_and_between_small_events() {
    let f = fixture();
    f.archive.append_all(&stream("together"), (0..70).map(version)).unwrap();
    for seq in 0..70 {
        f.archive.append(&stream("singly"), version(seq)).unwrap();
        f.archive.append_all(&stream("singly"), ["a call", "its result"]).unwrap();
    }
    for _ in 0..2 {
        let events = f.archive.stats().unwrap().events;
        assert!(events.stored_bytes < events.plain_bytes / 8, "{events:?}");
        assert_has_versions(&f.archive, &stream("together"), 70);
        assert_has_versions(&f.archive, &stream("singly"), 70);
        assert!(assert_verifies(&f.archive).is_ok());
        f.archive.compact().unwrap();
    }
}

#[test]
fn a_version_is_erased_only_with_the_later_ones_that_repeat_it() {
    let (f, id) = (fixture(), stream(1));
    f.archive.append_all(&id, (0..8).map(version).chain([noise(2, 40_000)])).unwrap();
    let erase = |numbers| f.archive.erase([EventRange::new(&id, numbers)], &EraseOptions::new("asked"));
    for start in 0..7 {
        let refusal = erase(start..start + 1).unwrap_err();
        assert_eq!(refusal.known_cause(), Some(&ErrorCause::EventsRepeated { start, end: 8 }));
    }
    let (kept, erased) = (&version(4)[5 * STEP + 500..][..64], &version(5)[6 * STEP + 500..][..64]);
    assert!(f.file_has(erased));
    erase(5..8).unwrap();
    assert!(f.file_has(kept) && !f.file_has(erased));
    assert!((0..5).all(|seq| f.archive.event(&id, seq).unwrap().bytes() == Some(&version(seq))));

    assert_eq!(f.archive.append(&id, version(5)).unwrap().first, 9);
    assert_eq!(f.archive.event(&id, 9).unwrap().bytes(), Some(&version(5)[..]));
    assert!(assert_verifies(&f.archive).is_ok());
}

#[test]
fn an_erasure_by_age_leaves_the_old_versions_that_a_young_one_repeats() {
    let (f, id) = (fixture(), stream(1));
    f.archive.append_all(&id, [b"old".to_vec(), version(0), version(1), b"old too".to_vec()]).unwrap();
    let old = Filter::new().until(f.archive.event(&id, 0).unwrap().saved_at());
    f.archive.append(&id, version(2)).unwrap();
    let report = f.archive.erase([old], &EraseOptions::new("retention")).unwrap();
    assert_eq!(report.events, [EventRange::new(&id, 0..1), EventRange::new(&id, 3..4)]);
    assert_eq!(report.left[0].id, (&id).into());
    assert_has_versions(&f.archive, &id, 3);
}

#[test]
fn a_handle_that_does_not_compress_ties_no_event_to_another() {
    let (f, id) = (fixture(), stream(1));
    f.archive.compressing(false).append_all(&id, (0..3).map(version)).unwrap();
    assert_eq!(f.archive.erase([EventRange::new(&id, 0..1)], &EraseOptions::new("asked")).unwrap().streams, [id]);
}
