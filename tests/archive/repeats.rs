//! A handle remembers where the ROMs are that it has read. Reading one again must still give what the file says now.

use romdb::{Digest, EraseOptions, ErrorKind, OpenOptions, Reader, RomRef};

use crate::{Fixture, fixture, material};

fn reader(f: &Fixture) -> Reader {
    Reader::open(&f.path, f.archive.verifier_key().clone()).unwrap()
}

/// What `read` gives for the ROM, by id and by digest. `read_many` must agree.
fn answers(reader: &Reader, name: &str, text: &str) -> [Result<Vec<u8>, ErrorKind>; 2] {
    [RomRef::from(material(name)), Digest::of(text).into()].map(|rom| {
        let single = reader.read(&rom).map_err(|error| error.kind());
        assert_eq!(reader.read_many([rom]).unwrap().remove(0).map_err(|error| error.kind()), single);
        single
    })
}

/// Erasing leaves zeros, so content that is empty or all zeros still matches its digest afterwards.
#[test]
fn an_erased_rom_is_not_read_again_even_if_its_bytes_still_match() {
    for text in ["private", "", "\0\0\0"] {
        let f = fixture();
        f.archive.save_material(&material("a"), text).unwrap();
        let readers = [reader(&f), f.archive.reader().clone()];
        for reader in &readers {
            assert_eq!(answers(reader, "a", text), [Ok(text.into()), Ok(text.into())]);
        }
        f.archive.erase([material("a")], &EraseOptions::new("asked")).unwrap();
        for reader in &readers {
            assert_eq!(answers(reader, "a", text), [Err(ErrorKind::Erased), Err(ErrorKind::Erased)]);
        }
    }
}

#[test]
fn damage_after_the_first_read_is_found_by_the_second() {
    let f = fixture();
    f.archive.save_material(&material("a"), "the policy").unwrap();
    let reader = reader(&f);
    assert!(answers(&reader, "a", "the policy").iter().all(Result::is_ok));
    let mut bytes = std::fs::read(&f.path).unwrap();
    let at = memchr::memmem::find(&bytes, b"the policy").unwrap();
    bytes[at] = b'T';
    std::fs::write(&f.path, bytes).unwrap();
    assert_eq!(answers(&reader, "a", "the policy"), [Err(ErrorKind::Corrupt), Err(ErrorKind::Corrupt)]);
    assert!(reader.read(material("a")).unwrap_err().message().contains("material://t/a"));
}

#[test]
fn a_rom_is_found_again_after_a_compaction_has_moved_it() {
    let f = fixture();
    for text in ["one", "two"] {
        f.archive.save_material(&material(text), text).unwrap();
    }
    f.archive.erase([material("one")], &EraseOptions::new("asked")).unwrap();
    let before = answers(&f.archive, "two", "two");
    f.archive.compact().unwrap();
    assert_eq!([before, answers(&f.archive, "two", "two")].concat(), vec![Ok(b"two".to_vec()); 4]);
}

#[test]
fn every_size_of_cache_gives_the_right_bytes() {
    let f = fixture();
    let texts = Vec::from_iter((0..20).map(|number| number.to_string()));
    for text in &texts {
        f.archive.save_material(&material(text), text.as_str()).unwrap();
    }
    for bytes in [0, 2000, 1 << 20] {
        let options = OpenOptions::new().trust_root(f.key.public_key()).cache_bytes(bytes);
        let reader = options.open_reader(&f.path).unwrap();
        for text in texts.iter().chain(&texts) {
            assert_eq!(answers(&reader, text, text), [Ok(text.clone().into()), Ok(text.clone().into())]);
        }
    }
}
