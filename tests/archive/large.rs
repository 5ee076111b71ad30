//! Saving from streams and files, and reading in parts.

use std::io::{self, Read, Seek, SeekFrom, Write};

use romdb::{Archive, Digest, EraseOptions, ErrorCause, ErrorKind, Key, RomId, limits};

use crate::{Fixture, assert_verifies, fixture, material, noise};

pub const MIB: usize = 1 << 20;

pub fn part(archive: &Archive, id: &RomId, start: usize, length: usize) -> romdb::Result<Vec<u8>> {
    let (mut rom, mut bytes) = (archive.open_rom(id)?, Vec::new());
    rom.seek(SeekFrom::Start(start as u64)).unwrap();
    rom.take(length as u64).read_to_end(&mut bytes).map_err(|error| error.downcast::<romdb::Error>().unwrap())?;
    Ok(bytes)
}

/// Whether the file has any of the chunks of `bytes`.
pub fn has_any_of(archive: &Archive, bytes: &[u8]) -> bool {
    let file = std::fs::read(archive.path()).unwrap();
    bytes.chunks(MIB).any(|chunk| memchr::memmem::find(&file, &chunk[..chunk.len().min(32)]).is_some())
}

/// A source with no bytes, which calls a function when it is read.
struct Then<F>(F);

impl<F: FnMut() -> io::Result<()>> Read for Then<F> {
    fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
        self.0().map(|()| 0)
    }
}

#[test]
fn every_size_around_a_chunk_and_a_piece_has_its_digest_and_gives_any_part() {
    let Fixture { archive, folder: _folder, .. } = fixture();
    let (all, mut random) = (noise(1, 17 * MIB), fastrand::Rng::with_seed(1));
    for size in [0, 1, 4 * MIB, 4 * MIB + 1, 5 * MIB - 1, 5 * MIB, 16 * MIB, 16 * MIB + 1] {
        let (id, bytes) = (material(size), &all[..size]);
        let saved = archive.save_from(&id, bytes).unwrap();
        assert_eq!((saved.digest(), saved.size(), saved.created()), (Digest::of(bytes), size as u64, true));
        assert!(archive.load(&id).unwrap().bytes() == bytes);
        for start in [0, size.saturating_sub(10), size, size + 1, random.usize(..=size), (2 * MIB - 5).min(size)] {
            assert_eq!(part(&archive, &id, start, 100).unwrap(), bytes[start.min(size)..(start + 100).min(size)]);
        }
        // The same bytes from memory give the same leaf, and so are the same ROM.
        assert!(!archive.save_material(&id, bytes).unwrap().created());
        archive.prove(&id).unwrap().check(archive.verifier_key(), bytes).unwrap();
    }
    _ = assert_verifies(&archive);
}

#[test]
fn a_rom_seeks_as_a_file_does() {
    let Fixture { archive, folder: _folder, .. } = fixture();
    let bytes = noise(1, 5 * MIB);
    archive.save_material(&material("a"), &bytes[..]).unwrap();
    let (mut rom, mut file) = (archive.open_rom(material("a")).unwrap(), io::Cursor::new(&bytes));
    for seek in [
        SeekFrom::End(-3),
        SeekFrom::Current(-3_000_000),
        SeekFrom::End(9),
        SeekFrom::Current(-9_000_000),
        SeekFrom::Start(7),
    ] {
        assert_eq!(rom.seek(seek).ok(), file.seek(seek).ok());
        let [mut from_rom, mut from_file] = [[0; 3]; 2];
        assert_eq!((rom.read(&mut from_rom).unwrap(), from_rom), (file.read(&mut from_file).unwrap(), from_file));
    }
}

#[test]
fn more_than_can_be_loaded_is_saved_read_and_imported_as_a_stream() {
    let Fixture { archive, folder, .. } = fixture();
    // More than a GiB, so that the states have two groups.
    let (id, size) = (material("huge"), (1 << 30) + 3 * MIB);
    archive.compressing(true).save_from(&id, io::repeat(7).take(size as u64 - 3).chain(&b"end"[..])).unwrap();
    for refusal in [archive.load(&id).unwrap_err(), archive.read(&id).unwrap_err()] {
        assert_eq!((refusal.kind(), refusal.known_cause()), (ErrorKind::Limit, Some(&ErrorCause::TooLargeToLoad)));
    }
    assert_eq!(part(&archive, &id, (1 << 30) - 2, 4).unwrap(), [7; 4]);
    assert_eq!(part(&archive, &id, size - 4, 100).unwrap(), b"\x07end");

    let source = Archive::create(folder.path().join("source.romdb"), Key::generate().unwrap()).unwrap();
    source.compressing(true).save_from(&material("b"), io::repeat(8).take(limits::ROM_BYTES as u64 + 1)).unwrap();
    assert_eq!(archive.import_archive(&source, &romdb::ImportOptions::new(), |_| Ok(())).unwrap().failed, 0);
    let imported = archive.info(material("b")).unwrap();
    assert_eq!(imported.digest(), source.info(material("b")).unwrap().digest());
    assert!(imported.provenance().is_some());
}

#[test]
fn other_writers_commit_and_erase_while_a_save_waits_for_its_input() {
    let Fixture { archive, key, path, folder: _folder } = fixture();
    let (bytes, other) = (noise(1, 34 * MIB), Archive::open(&path, key).unwrap());
    let meanwhile = Then(|| {
        for (name, writer) in [("same handle", &archive), ("other handle", &other)] {
            writer.save_material(&material(name), name).unwrap();
            writer.erase([material(name)], &EraseOptions::new("asked")).unwrap();
        }
        assert_eq!(other.info(material("large")).unwrap_err().kind(), ErrorKind::NotFound);
        assert!(has_any_of(&other, &bytes[..MIB]));
        _ = assert_verifies(&other);
        Ok(())
    });
    archive.save_from(&material("large"), bytes[..33 * MIB].chain(meanwhile).chain(&bytes[33 * MIB..])).unwrap();
    assert!(other.read(material("large")).unwrap() == bytes);
    _ = assert_verifies(&other);
}

#[test]
fn a_save_that_fails_or_is_refused_leaves_no_rom_and_no_bytes() {
    let Fixture { archive, folder: _folder, .. } = fixture();
    let (id, bytes, taken) = (material("large"), noise(1, 17 * MIB), material("taken"));
    archive.save_material(&taken, "small").unwrap();
    let broken = bytes.chain(Then(|| Err(io::Error::other("the line dropped"))));
    let taken_meanwhile =
        bytes.chain(Then(|| archive.save_material(&material("raced"), "first").map(drop).map_err(io::Error::other)));
    let refusals = [
        archive.save_from(&id, broken),
        archive.saving(&id).expect(Digest::of("other")).save_from(&bytes[..]),
        archive.save_from(&taken, &bytes[..]),
        archive.save_from(&material("raced"), taken_meanwhile),
        archive.save_from(&"dsl://t/plan".parse().unwrap(), &bytes[..]),
    ];
    let kinds = [ErrorKind::Io, ErrorKind::Corrupt, ErrorKind::Conflict, ErrorKind::Conflict, ErrorKind::Invalid];
    assert_eq!(refusals.map(|refusal| refusal.unwrap_err().kind()), kinds);
    assert_eq!(archive.list("").count(), 2);
    assert!(!has_any_of(&archive, &bytes));
    #[cfg(target_os = "linux")]
    assert!(archive.stats().unwrap().disk_bytes < MIB as u64);
    _ = assert_verifies(&archive);
}

#[test]
fn bytes_that_the_archive_has_are_stored_once_and_a_file_of_them_is_not_even_written() {
    let Fixture { archive, folder, .. } = fixture();
    let (file, bytes) = (folder.path().join("file"), noise(1, 6 * MIB));
    std::fs::write(&file, &bytes).unwrap();
    archive.save_file(&material("first"), &file).unwrap();
    assert!(archive.save_file(&material("second"), &file).unwrap().created());
    assert!(!archive.save_from(&material("second"), &bytes[..]).unwrap().created());
    assert!(archive.stats().unwrap().file_bytes < 7 * MIB as u64);
    archive.save_from(&material("streamed"), &bytes[..]).unwrap();
    assert_eq!(memchr::memmem::find_iter(&std::fs::read(archive.path()).unwrap(), &bytes[..32]).count(), 1);

    // The same size, and other bytes.
    std::fs::write(&file, noise(2, 6 * MIB)).unwrap();
    archive.save_file(&material("other"), &file).unwrap();
    assert!(archive.read(material("other")).unwrap() == noise(2, 6 * MIB));
    assert!(archive.read(material("streamed")).unwrap() == bytes);
    assert_eq!(assert_verifies(&archive).bytes(), 12 * MIB as u64);
}

#[test]
fn a_file_that_changes_while_it_is_read_is_refused() {
    let Fixture { archive, folder, .. } = fixture();
    for size in [1000, 6 * MIB] {
        let path = folder.path().join("growing");
        std::fs::write(&path, noise(1, size)).unwrap();
        let grow = |_| std::fs::File::options().append(true).open(&path).unwrap().write_all(b"more").unwrap();
        let saving = archive.saving(&material("growing")).progress(grow);
        let refusal = saving.save_file(&std::fs::File::open(&path).unwrap()).unwrap_err();
        assert_eq!(refusal.known_cause(), Some(&ErrorCause::FileChanged));
    }
    assert_eq!(archive.list("").count(), 0);
    // This file grows as fast as it is read.
    archive.save_material(&material("filling"), noise(2, 40 * MIB)).unwrap();
    let refusal = archive.save_file(&material("itself"), archive.path()).unwrap_err();
    assert_eq!(refusal.known_cause(), Some(&ErrorCause::FileChanged));
}

#[test]
fn a_file_past_the_limit_is_refused_without_being_read() {
    let Fixture { archive, folder, .. } = fixture();
    let file = std::fs::File::create(folder.path().join("sparse")).unwrap();
    file.set_len(limits::MATERIAL_BYTES + 1).unwrap();
    // The file is not open for reading.
    assert_eq!(archive.saving(&material("a")).save_file(&file).unwrap_err().kind(), ErrorKind::Limit);
}

#[test]
fn erasing_removes_every_piece_also_from_under_a_reader_and_keeps_the_bytes_out() {
    let Fixture { archive, folder, .. } = fixture();
    let (id, bytes, file) = (material("large"), noise(1, 18 * MIB), folder.path().join("file"));
    archive.save_from(&id, &bytes[..]).unwrap();
    archive.save_material(&material("after"), "kept").unwrap();
    let mut rom = archive.open_rom(&id).unwrap();
    assert!(rom.next_bytes().unwrap() == &bytes[..MIB]);
    archive.erase([&id], &EraseOptions::new("asked")).unwrap();
    assert_eq!(rom.next_bytes().unwrap_err().kind(), ErrorKind::Erased);
    std::fs::write(&file, &bytes).unwrap();
    for again in [archive.save_from(&material("again"), &bytes[..]), archive.save_file(&material("again"), &file)] {
        assert_eq!(again.unwrap_err().kind(), ErrorKind::Erased);
    }
    assert!(!has_any_of(&archive, &bytes));
    assert_eq!(archive.read(material("after")).unwrap(), b"kept");
    _ = assert_verifies(&archive);
}

#[test]
fn erased_bytes_whose_digest_is_given_are_refused_before_they_are_read() {
    let Fixture { archive, folder: _folder, .. } = fixture();
    let saved = archive.save_material(&material("a"), "secret").unwrap();
    archive.erase([saved.id()], &EraseOptions::new("asked")).unwrap();
    let refusal = archive.saving(&material("b")).expect(saved.digest()).save_from(Then(|| panic!("it was read")));
    assert_eq!(refusal.unwrap_err().kind(), ErrorKind::Erased);
}

#[test]
fn a_reader_stops_once_its_name_alone_is_erased() {
    let Fixture { archive, folder: _folder, .. } = fixture();
    let mut roms = ["gone", "kept"].map(|name| {
        archive.save_material(&material(name), noise(1, 5 * MIB)).unwrap();
        archive.open_rom(material(name)).unwrap()
    });
    archive.erase([material("gone")], &EraseOptions::new("asked").this_name(true)).unwrap();
    assert_eq!(roms[0].next_bytes().unwrap_err().kind(), ErrorKind::Erased);
    assert_eq!(roms[1].next_bytes().unwrap().len(), MIB);
}

#[test]
fn an_open_rom_makes_a_compaction_busy_and_both_it_and_its_exclusive_handle_go_on() {
    let (folder, bytes) = (tempfile::tempdir().unwrap(), noise(1, 5 * MIB));
    let options = romdb::OpenOptions::new().exclusive(true).busy_timeout(std::time::Duration::from_secs(1));
    let archive = options.create(folder.path().join("a.romdb"), Key::generate().unwrap()).unwrap();
    archive.save_from(&material("a"), &bytes[..]).unwrap();
    let mut rom = archive.open_rom(material("a")).unwrap();
    assert_eq!(archive.compact().unwrap_err().kind(), ErrorKind::Busy);
    archive.save_material(&material("b"), "later").unwrap();
    assert!(rom.next_bytes().unwrap() == &bytes[..MIB]);
    drop(rom);
    archive.compact().unwrap();
    assert_eq!(assert_verifies(&archive).roms(), 2);
}
