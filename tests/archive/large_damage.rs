//! Damage to a large ROM costs only the chunks that it hits, and can be mended.

use std::io::{Read, Seek, SeekFrom, Write};
use std::path::Path;

use romdb::{Archive, Digest, EraseOptions, ErrorCause, ErrorKind, OpenOptions, VerifyOptions};

use crate::compression::prose;
use crate::large::{MIB, has_any_of, part};
use crate::{Fixture, assert_verifies, fixture, material, noise};

pub fn flip(path: &Path, position: u64) {
    let (mut file, mut byte) = (std::fs::File::options().read(true).write(true).open(path).unwrap(), [0]);
    file.seek(SeekFrom::Start(position)).and_then(|_| file.read_exact(&mut byte)).unwrap();
    file.seek(SeekFrom::Start(position)).and_then(|_| file.write_all(&[byte[0] ^ 0x10])).unwrap();
}

fn position_of(path: &Path, needle: &[u8]) -> u64 {
    memchr::memmem::find(&std::fs::read(path).unwrap(), needle).unwrap() as u64
}

fn flip_chunk(path: &Path, bytes: &[u8], number: usize) {
    flip(path, position_of(path, &bytes[number * MIB + 500..][..32]));
}

/// Where the last row of the table of `bytes` ends. That row's state is their digest.
fn end_of_rows(path: &Path, bytes: &[u8]) -> u64 {
    position_of(path, Digest::of(bytes).as_bytes()) + 32
}

fn affected(archive: &Archive, threads: usize) -> Vec<String> {
    let report = archive.verify_with(&VerifyOptions::new().threads(threads)).unwrap();
    report.faults().iter().flat_map(|fault| fault.affects.clone()).collect()
}

#[test]
fn a_flipped_bit_in_any_chunk_is_found_and_stops_only_the_reads_of_that_chunk() {
    let Fixture { archive, path, folder: _folder, .. } = fixture();
    let (id, bytes) = (material("large"), noise(1, 19 * MIB + 1000));
    archive.save_from(&id, &bytes[..]).unwrap();
    for number in [0, 7, 15, 16, 18, 19] {
        let position = position_of(&path, &bytes[number * MIB + 500..][..32]);
        flip(&path, position);
        assert_eq!([affected(&archive, 1), affected(&archive, 3)], [[id.to_string()], [id.to_string()]]);
        assert_eq!(part(&archive, &id, number * MIB, 1).unwrap_err().kind(), ErrorKind::Corrupt);
        assert_eq!(archive.load(&id).unwrap_err().kind(), ErrorKind::Corrupt);
        assert_eq!(part(&archive, &id, 3 * MIB, 9).unwrap(), bytes[3 * MIB..][..9]);
        flip(&path, position);
    }
    _ = assert_verifies(&archive);
}

#[test]
fn damage_to_any_field_of_the_table_is_found_and_gives_no_wrong_byte() {
    let Fixture { archive, path, folder: _folder, .. } = fixture();
    let (id, bytes) = (material("large"), noise(1, 4 * MIB + 1000));
    archive.save_from(&id, &bytes[..]).unwrap();
    let end = end_of_rows(&path, &bytes);
    // The second row's position, length and state; the last row's length and state; and the hash of the group.
    for position in [end - 176, end - 169, end - 168, end - 167, end - 150, end - 33, end - 1, end + 5] {
        flip(&path, position);
        assert_eq!(affected(&archive, 2), [id.to_string()], "{}", end + 32 - position);
        assert_eq!(part(&archive, &id, 0, bytes.len()).unwrap_err().kind(), ErrorKind::Corrupt);
        assert!(archive.save_from(&id, &bytes[..]).unwrap().mended());
        _ = assert_verifies(&archive);
    }
}

#[test]
fn saving_the_bytes_again_mends_them_from_memory_a_stream_or_a_file() {
    for compress in [false, true] {
        let Fixture { archive, path, folder, .. } = fixture();
        let (id, bytes, file) = (material("large"), prose(1, 5 * MIB), folder.path().join("file"));
        std::fs::write(&file, &bytes).unwrap();
        let start = archive.stats().unwrap().file_bytes;
        archive.compressing(compress).save_from(&id, &bytes[..]).unwrap();
        let saves: [&dyn Fn() -> romdb::Result<romdb::Saved>; 3] =
            [&|| archive.save_material(&id, &bytes[..]), &|| archive.save_from(&id, &bytes[..]), &|| {
                archive.save_file(&material("twin"), &file)
            }];
        for save in saves {
            flip(&path, start + 1000);
            assert!(!archive.verify().unwrap().is_ok());
            assert!(save().unwrap().mended());
            _ = assert_verifies(&archive);
        }
    }
}

#[test]
fn a_repair_takes_each_chunk_from_whichever_copy_has_it_whole() {
    let Fixture { archive, key, path, folder } = fixture();
    let (id, bytes, backup) = (material("large"), noise(1, 6 * MIB), folder.path().join("backup"));
    archive.save_from(&id, &bytes[..]).unwrap();
    flip_chunk(&path, &bytes, 1);
    // The backup is written all the same, with the damage.
    assert_eq!(archive.backup(&backup).unwrap_err().known_cause(), Some(&ErrorCause::ContentLost));
    assert!(archive.save_from(&id, &bytes[..]).unwrap().mended());
    flip_chunk(&path, &bytes, 4);
    drop(archive);
    let options = OpenOptions::new().trust_root(key.public_key());
    assert_eq!(options.repair(&path, None).unwrap().faults.len(), 1);
    let report = options.repair(&path, Some(&options.open_reader(&backup).unwrap())).unwrap();
    assert_eq!((report.restored, report.faults), (vec![id.to_string()], vec![]));
    assert!(options.open_reader(&path).unwrap().read(&id).unwrap() == bytes);
}

#[test]
fn a_repair_needs_no_copy_for_a_lost_table_of_raw_chunks_or_the_states_of_compressed_ones() {
    let Fixture { archive, key, path, folder: _folder } = fixture();
    let (raw, compressed) = (noise(1, 5 * MIB), prose(1, 5 * MIB));
    archive.save_from(&material("raw"), &raw[..]).unwrap();
    archive.compressing(true).save_from(&material("compressed"), &compressed[..]).unwrap();
    drop(archive);
    let (raw_end, compressed_end) = (end_of_rows(&path, &raw), end_of_rows(&path, &compressed));
    (raw_end - 5 * 44..raw_end + 32).chain([compressed_end - 50]).for_each(|position| flip(&path, position));
    let options = OpenOptions::new().trust_root(key.public_key());
    let report = options.repair(&path, None).unwrap();
    assert_eq!((report.repaired.len(), report.faults), (2, vec![]));
    assert!(options.open_reader(&path).unwrap().read(material("raw")).unwrap() == raw);
}

#[test]
fn an_erasure_does_not_rest_on_the_table_and_refuses_a_lost_piece_until_a_repair() {
    let Fixture { archive, key, path, folder: _folder } = fixture();
    let [first, second] = [1, 2].map(|seed| noise(seed, 5 * MIB));
    archive.save_from(&material("first"), &first[..]).unwrap();
    archive.save_from(&material("second"), &second[..]).unwrap();
    // The position in the first row now leads elsewhere.
    flip(&path, end_of_rows(&path, &first) - 5 * 44 + 5);
    archive.erase([material("first")], &EraseOptions::new("asked")).unwrap();
    assert!(!has_any_of(&archive, &first));
    _ = assert_verifies(&archive);

    flip(&path, position_of(&path, &second[..32]) - 20);
    let erase = |archive: &Archive| archive.erase([material("second")], &EraseOptions::new("asked"));
    assert_eq!(erase(&archive).unwrap_err().kind(), ErrorKind::Corrupt);
    assert!(!archive.verify().unwrap().is_ok());
    drop(archive);
    let options = OpenOptions::new().trust_root(key.public_key());
    assert!(options.repair(&path, None).unwrap().is_ok());
    let archive = options.open(&path, key).unwrap();
    assert!(archive.read(material("second")).unwrap() == second);
    erase(&archive).unwrap();
    assert!(!has_any_of(&archive, &second));
}
