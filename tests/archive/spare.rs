//! Spare room: the zeros that a busy writer keeps after the log, so that its syncs are quick.

use std::ops::Range;
use std::path::Path;

use romdb::{Archive, EraseOptions, Key, Reader, Role};

use crate::logged::events;
use crate::{Fixture, assert_verifies, fixture, material, noise};

/// How many zeros the file ends with. A mark's own last bytes may be among them.
fn spare(path: &Path) -> usize {
    std::fs::read(path).unwrap().iter().rev().take_while(|byte| **byte == 0).count()
}

fn save(archive: &Archive, numbers: Range<u64>) {
    for number in numbers {
        archive.save_material(&material(number), noise(number, 2000)).unwrap();
    }
}

/// An archive with 12 ROMs, and room for several more.
fn with_spare() -> Fixture {
    let f = fixture();
    save(&f.archive, 0..12);
    assert!(spare(&f.path) > 16 << 10);
    f
}

#[test]
fn a_busy_writer_seldom_makes_the_file_longer_and_gives_the_room_back() {
    let f = fixture();
    let reader = Reader::open(&f.path, f.archive.verifier_key().clone()).unwrap();
    let mut lengths = Vec::from_iter((0..300).map(|number| {
        save(&f.archive, number..number + 1);
        assert_eq!(reader.load(material(number)).unwrap().bytes(), noise(number, 2000));
        f.path.metadata().unwrap().len()
    }));
    lengths.dedup();
    assert!(lengths.len() < 16, "{lengths:?}");
    assert!((8..=512 << 10).contains(&spare(&f.path)));
    drop(f.archive);
    assert!(spare(&f.path) < 8);
    assert_eq!(assert_verifies(&reader).roms(), 300);
}

#[test]
fn two_writers_take_turns_in_the_same_room() {
    let f = with_spare();
    let (other, length) = (Archive::open(&f.path, f.key.clone()).unwrap(), f.path.metadata().unwrap().len());
    for (number, archive) in (12..).zip([&other, &f.archive, &other, &f.archive]) {
        save(archive, number..number + 1);
    }
    assert_eq!(f.path.metadata().unwrap().len(), length);
    drop(other);
    save(&f.archive, 16..20);
    assert_eq!(assert_verifies(&f.archive).roms(), 20);
}

#[test]
fn the_room_that_a_killed_writer_left_is_no_fault_and_no_news() {
    let f = with_spare();
    let left = f.folder.path().join("left.romdb");
    std::fs::copy(&f.path, &left).unwrap();
    let log = events(f.folder.path(), || {
        let archive = Archive::open(&left, f.key.clone()).unwrap();
        assert_eq!(assert_verifies(&archive).roms(), 12);
        save(&archive, 12..13);
        assert_eq!(assert_verifies(&archive).roms(), 13);
    });
    assert_eq!(log, "");
}

#[test]
fn damage_before_the_room_is_still_damage() {
    let f = with_spare();
    let (left, mut bytes) = (f.folder.path().join("left.romdb"), std::fs::read(&f.path).unwrap());
    let head = memchr::memmem::find(&bytes, &noise(10, 2000)).unwrap() - 80;
    bytes[head..head + 2080].fill(0);
    std::fs::write(&left, &bytes).unwrap();
    let archive = Archive::open(&left, f.key.clone()).unwrap();
    assert_eq!(archive.save_material(&material("new"), "one").unwrap_err().kind(), romdb::ErrorKind::Corrupt);
    assert!(!archive.verify().unwrap().is_ok());
    assert_eq!(archive.read(material(11)).unwrap(), noise(11, 2000));
    assert!(std::fs::read(&left).unwrap() == bytes);
}

/// A large write gets its first head last. If it is killed before that, a live handle sees no change.
#[test]
fn what_a_killed_write_left_inside_the_room_does_not_outlast_an_erasure() {
    const SECRET: &[u8] = b"the account number is 4417";
    for adds_extent in [false, true] {
        let f = with_spare();
        let mut bytes = std::fs::read(&f.path).unwrap();
        let at = bytes.len() - 100;
        bytes[at..at + SECRET.len()].copy_from_slice(SECRET);
        std::fs::write(&f.path, &bytes).unwrap();
        f.archive.save_material(&material("secret"), SECRET).unwrap();
        if adds_extent {
            // A change of keys is folded at once, and the first extent has no room for a second index.
            f.archive.add_key("other", Key::from_seed(&[2; 32]).public_key(), &[Role::Write]).unwrap();
            assert!(f.path.metadata().unwrap().len() > bytes.len() as u64);
        }
        f.archive.erase([material("secret")], &EraseOptions::new("asked")).unwrap();
        assert_eq!(memchr::memmem::find(&std::fs::read(&f.path).unwrap(), SECRET), None);
        assert_eq!(assert_verifies(&f.archive).roms(), 13);
    }
}
