//! An open handle whose file is swapped for an older copy, a fork or another archive.

use std::fs;
use std::path::{Path, PathBuf};

use romdb::{Archive, ErrorKind, OpenOptions, Reader};

use crate::{Fixture, assert_verifies, fixture, material};

/// The two ways in which people put one file in another's place.
const SWAPS: [fn(&Path, &Path); 2] =
    [|from, to| fs::rename(from, to).unwrap(), |from, to| fs::write(to, fs::read(from).unwrap()).unwrap()];

/// An archive with the ROMs `a` and `b`, and a copy from before `b` to which `more` other ROMs were saved.
fn with_copy(more: usize) -> (Fixture, PathBuf) {
    let f = fixture();
    let copy = f.folder.path().join("copy.romdb");
    f.archive.save_material(&material("a"), "one").unwrap();
    _ = f.archive.backup(&copy).unwrap();
    f.archive.save_material(&material("b"), "two").unwrap();
    let fork = Archive::open(&copy, f.key.clone()).unwrap();
    (0..more).for_each(|number| drop(fork.save_material(&material(number), "forked").unwrap()));
    (f, copy)
}

#[track_caller]
fn assert_refuses_reads(reader: &Reader, code: &str) {
    let outcomes = [
        reader.read(material("a")).map(drop),
        reader.read(material("b")).map(drop),
        reader.read_many([material("a")]).map(drop),
        reader.load(material("a")).map(drop),
        reader.list("").next().unwrap().map(drop),
        reader.runs().next().unwrap().map(drop),
        reader.checkpoint().map(drop),
        reader.prove(material("a")).map(drop),
        reader.stats().map(drop),
    ];
    for (way, outcome) in outcomes.into_iter().enumerate() {
        let error = outcome.unwrap_err();
        assert_eq!((error.kind(), error.code()), (ErrorKind::Diverged, code), "way {way}: {error}");
    }
    assert!(!reader.verify().unwrap().is_ok());
}

#[test]
fn an_older_copy_or_a_fork_is_refused_by_every_read_and_write() {
    for (more, code) in [(0, "ROLLED_BACK"), (1, "FORKED"), (20, "FORKED")] {
        for swap in SWAPS {
            let (f, copy) = with_copy(more);
            let idle = Reader::open(&f.path, f.archive.verifier_key().clone()).unwrap();
            swap(&copy, &f.path);

            assert_refuses_reads(&idle, code);
            assert_refuses_reads(&f.archive, code);
            assert_eq!(f.archive.save_material(&material("b"), "other").unwrap_err().code(), code);
            assert!(f.archive.backup(f.folder.path().join("backup")).is_err());
            drop(idle);
            assert!(f.archive.compact().is_err());

            drop(f.archive);
            let anew = Archive::open(&f.path, f.key).unwrap();
            assert_eq!(assert_verifies(&anew).roms(), 1 + more as u64, "nothing was signed on top");
        }
    }
}

/// Twins have the same salt, index and length.
#[test]
fn a_write_does_not_go_on_top_of_a_twin_that_was_copied_over_the_file() {
    for exclusive in [false, true] {
        let Fixture { archive, key, path, folder } = fixture();
        drop(archive);
        let twin = folder.path().join("twin.romdb");
        fs::copy(&path, &twin).unwrap();
        let [archive, _twins_handle] = [(&path, "mine"), (&twin, "twin")].map(|(path, text)| {
            let archive = OpenOptions::new().exclusive(exclusive).open(path, key.clone()).unwrap();
            archive.save_material(&material("a"), text).map(|_| archive).unwrap()
        });
        fs::write(&path, fs::read(&twin).unwrap()).unwrap();

        assert_eq!(archive.save_material(&material("b"), "two").unwrap_err().code(), "FORKED");
        drop(archive);
        let anew = Archive::open(&path, key).unwrap();
        assert_eq!((assert_verifies(&anew).roms(), anew.read(material("a")).unwrap()), (1, b"twin".to_vec()));
    }
}

#[test]
fn another_archive_is_refused_by_every_read_and_write() {
    for swap in SWAPS {
        let (f, _) = with_copy(0);
        let Fixture { archive: other, path, folder: _folder, .. } = fixture();
        for name in ["a", "b", "c"] {
            other.save_material(&material(name), "forged").unwrap();
        }
        drop(other);
        swap(&path, &f.path);
        assert_refuses_reads(&f.archive, "FORKED");
        assert_eq!(f.archive.save_material(&material("d"), "four").unwrap_err().code(), "FORKED");
    }
}

#[test]
fn a_write_goes_to_an_equal_copy_that_took_the_files_place() {
    let (f, _) = with_copy(0);
    let copy = f.folder.path().join("equal.romdb");
    _ = f.archive.backup(&copy).unwrap();
    fs::rename(&copy, &f.path).unwrap();
    f.archive.save_material(&material("c"), "three").unwrap();
    let reader = Reader::open(&f.path, f.archive.verifier_key().clone()).unwrap();
    assert_eq!(reader.load(material("c")).unwrap().bytes(), b"three");
}

#[test]
fn a_write_to_a_deleted_file_is_not_acknowledged() {
    let f = fixture();
    fs::remove_file(&f.path).unwrap();
    assert_eq!(f.archive.save_material(&material("a"), "one").unwrap_err().kind(), ErrorKind::NotFound);
}
