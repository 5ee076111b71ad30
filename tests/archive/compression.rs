//! Compressed content reads, verifies, copies, mends and erases as any other does.

use romdb::{Digest, EraseOptions, ErrorKind, OpenOptions};

use crate::{assert_verifies, fixture, material, noise};

/// Text that shrinks to about a third.
pub fn prose(seed: u64, length: usize) -> Vec<u8> {
    let mut random = fastrand::Rng::with_seed(seed);
    let words = Vec::from_iter((0..200).map(|_| format!("{:x} ", random.u32(..))));
    let mut text = Vec::from_iter((0..4000).flat_map(|_| words[random.usize(..200)].bytes()));
    text = text.repeat(length.div_ceil(text.len()));
    text.truncate(length);
    text
}

#[test]
fn only_what_is_asked_for_and_shrinks_is_compressed_and_stats_tell_the_three_sizes() {
    let crate::Fixture { archive, folder: _folder, .. } = fixture();
    let sizes =
        || archive.stats().map(|it| [it.materials.plain_bytes, it.materials.bytes, it.materials.stored_bytes]).unwrap();
    archive.save_material(&material("unasked"), prose(1, 10_000)).unwrap();
    archive.compressing(true).save_material(&material("noise"), noise(1, 10_000)).unwrap();
    archive.compressing(true).save_material(&material("twin"), prose(1, 10_000)).unwrap();
    assert_eq!(sizes(), [30_000, 20_000, 20_000]);
    let saved = archive.compressing(true).save_material(&material("asked"), prose(2, 30_000)).unwrap();
    assert_eq!((saved.digest(), saved.size()), (Digest::of(prose(2, 30_000)), 30_000));
    assert!(matches!(sizes(), [60_000, 50_000, 20_001..40_000]), "{:?}", sizes());
}

#[test]
fn compressed_and_raw_roms_are_read_together_and_keep_their_size_in_a_copy() {
    let crate::Fixture { archive, folder: _folder, .. } = fixture();
    let lengths = [0, 1, 5000, 70_000, 1 << 20, 4 << 20, (4 << 20) + 1];
    let contents = Vec::from_iter(lengths.iter().flat_map(|length| [prose(1, *length), noise(2, *length)]));
    let mut batch = archive.compressing(true).batch();
    for (number, bytes) in contents.iter().enumerate() {
        batch.add_material(&material(number), &bytes[..]).unwrap();
    }
    batch.commit().unwrap();
    let before = archive.stats().unwrap().materials;
    assert!(before.stored_bytes < before.bytes * 6 / 10);
    archive.compact().unwrap();
    assert_eq!(archive.stats().unwrap().materials, before);
    let read = archive.read_many((0..contents.len()).map(material)).unwrap();
    assert!(read.into_iter().map(Result::unwrap).eq(contents));
    assert_eq!(assert_verifies(&archive).bytes(), before.bytes);
}

#[test]
fn a_damaged_frame_gives_no_bytes_and_is_mended_by_a_save_or_a_repair_and_erased_whole() {
    let crate::Fixture { archive, key, path, folder } = fixture();
    let (id, bytes, backup) = (material("text"), prose(1, 30_000), folder.path().join("backup"));
    archive.compressing(true).save_material(&id, &bytes[..]).unwrap();
    assert!(archive.backup(&backup).unwrap().is_ok());
    let stored = archive.stats().unwrap().materials.stored_bytes as usize;
    let frame_start = || memchr::memmem::find(&std::fs::read(&path).unwrap(), b"\x28\xb5\x2f\xfd").unwrap();
    let start = frame_start();
    for at in [start + 1, start + stored / 2] {
        crate::large_damage::flip(&path, at as u64);
        assert_eq!(archive.load(&id).unwrap_err().kind(), ErrorKind::Corrupt);
        assert_eq!(archive.verify().unwrap().faults()[0].affects, [id.to_string()]);
        assert!(archive.save_material(&id, &bytes[..]).unwrap().mended());
        _ = assert_verifies(&archive);
    }
    crate::large_damage::flip(&path, start as u64 + 100);
    drop(archive);
    let options = OpenOptions::new().trust_root(key.public_key());
    let report = options.repair(&path, Some(&options.open_reader(&backup).unwrap())).unwrap();
    assert_eq!((report.restored, report.faults), (vec![id.to_string()], vec![]));

    let (archive, start) = (options.open(&path, key).unwrap(), frame_start());
    assert!(archive.read(&id).unwrap() == bytes);
    archive.erase([&id], &EraseOptions::new("asked")).unwrap();
    assert!(std::fs::read(&path).unwrap()[start..][..stored].iter().all(|byte| *byte == 0));
    _ = assert_verifies(&archive);
}
