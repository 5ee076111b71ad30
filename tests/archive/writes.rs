//! How much a change writes, and when the index is brought up to date.

use romdb::{Archive, EraseOptions, Reader};

use crate::{assert_verifies, fixture, folds, material, noise};

/// How many bytes this thread passes to the system's write calls during `body`.
fn written_by(body: impl FnOnce()) -> u64 {
    let so_far = || {
        let counters = std::fs::read_to_string("/proc/thread-self/io").unwrap();
        counters.lines().find_map(|line| line.strip_prefix("wchar: ")).unwrap().parse::<u64>().unwrap()
    };
    let before = so_far();
    body();
    so_far() - before
}

#[test]
fn a_small_save_or_erasure_writes_little_however_large_the_archive_is() {
    let f = fixture();
    let mut batch = f.archive.batch();
    for number in 0..2000 {
        batch.add_material(&material(number), noise(number, 2000)).unwrap();
    }
    batch.commit().unwrap();
    drop(f.archive);
    let open = || Archive::open(&f.path, f.key.clone()).unwrap();
    let beside = open();
    let saved = written_by(|| drop(open().save_material(&material("small"), noise(1 << 20, 1000)).unwrap()));
    let erased = written_by(|| drop(open().erase([material(7)], &EraseOptions::new("asked")).unwrap()));
    assert!((1000..4096).contains(&saved) && (2000..6000).contains(&erased), "{saved} and {erased} bytes");
    assert_eq!(assert_verifies(&beside).roms(), 2001);
}

#[test]
fn erasing_gives_whole_blocks_back() {
    let f = fixture();
    f.archive.save_material(&material("large"), noise(1, 4 << 20)).unwrap();
    let before = f.archive.stats().unwrap().disk_bytes;
    f.archive.erase([material("large")], &EraseOptions::new("asked")).unwrap();
    assert!(f.archive.stats().unwrap().disk_bytes < before - (3 << 20));
}

#[test]
fn single_saves_are_folded_and_the_room_of_older_indexes_is_used_again() {
    let f = fixture();
    let idle = Reader::open(&f.path, f.archive.verifier_key().clone()).unwrap();
    for number in 0..2100 {
        f.archive.save_material(&material(number), number.to_string()).unwrap();
    }
    assert_eq!(folds(&f.path), 2);
    assert_eq!((idle.list("").count(), assert_verifies(&idle).roms()), (2100, 2100));

    let keys = |seeds: std::ops::Range<u8>| {
        for seed in seeds {
            let key = romdb::Key::from_seed(&[seed; 32]).public_key();
            f.archive.add_key(&format!("key-{seed}"), key, &[romdb::Role::Write]).unwrap();
        }
        f.archive.stats().unwrap().file_bytes
    };
    let (after_three, after_thirteen) = (keys(10..13), keys(13..23));
    assert!(after_thirteen < after_three * 5 / 4, "{after_three} and then {after_thirteen}");
}

#[test]
fn a_long_import_folds_less_often_and_the_next_small_write_catches_up() {
    let f = fixture();
    let import = |numbers: std::ops::Range<u64>| {
        let mut batch = f.archive.batch();
        for number in numbers {
            batch.add_material(&material(number), number.to_string()).unwrap();
        }
        batch.commit().unwrap();
        folds(&f.path)
    };
    assert_eq!(import(0..132_000), 1);
    assert_eq!(import(132_000..166_000), 1);
    assert_eq!(import(166_000..166_001), 2);
    assert_eq!(f.archive.read(material(150_000)).unwrap(), b"150000");
}
