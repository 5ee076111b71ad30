//! Contents whose digests begin alike. The index has only the first six bytes of a digest, and must not confuse them.

use romdb::{Archive, Digest, EraseOptions, ErrorKind, RomId};

use crate::{Fixture, assert_verifies, fixture, folds, material};

/// The SHA-256 of each begins with `281b19517f2c`. They have the same size too.
const TWINS: [&str; 2] = ["fbbb1c9ea05d", "f6c8b58d1ae6"];

/// Saves so many leaves that closing folds every row into the index, and opens the archive again.
fn folded(f: Fixture) -> Fixture {
    let (mut batch, leaves) = (f.archive.batch(), f.archive.checkpoint().unwrap().size());
    for number in leaves..leaves + 1024 {
        batch.add_material(&material(format!("filler-{number}")), number.to_string()).unwrap();
    }
    batch.commit().unwrap();
    let Fixture { archive, key, path, folder } = f;
    let before = folds(&path);
    drop(archive);
    assert_eq!(folds(&path), before + 1);
    Fixture { archive: Archive::open(&path, key.clone()).unwrap(), key, path, folder }
}

/// Two names for `text`, so that one leaf owns the bytes and one shares them. Neither name has the whole text.
fn names(text: &str) -> [RomId; 2] {
    ["owner", "sharer"].map(|part| material(format!("{part}-{}", &text[..4])))
}

fn save(f: &Fixture, text: &str) {
    for name in names(text) {
        let saved = f.archive.save_material(&name, text).unwrap();
        assert!(saved.created() && !saved.mended());
    }
}

/// How often the file has `text`.
fn copies(f: &Fixture, text: &str) -> usize {
    memchr::memmem::find_iter(&std::fs::read(&f.path).unwrap(), text).count()
}

#[track_caller]
fn assert_has(f: &Fixture, text: &str) {
    let (digest, names) = (Digest::of(text), names(text));
    assert_eq!(f.archive.read(digest).unwrap(), text.as_bytes());
    let loaded = f.archive.load(digest).unwrap();
    assert_eq!((loaded.info().id(), loaded.bytes()), (&names[0], text.as_bytes()));
    for name in &names {
        assert_eq!(f.archive.read(name).unwrap(), text.as_bytes());
        assert_eq!(f.archive.load(name).unwrap().bytes(), text.as_bytes());
    }
    assert_eq!(f.archive.names_of(digest).unwrap(), names);
    assert_eq!(copies(f, text), 1);
}

#[track_caller]
fn assert_lacks(f: &Fixture, digest: Digest) {
    assert_eq!(f.archive.read(digest).unwrap_err().kind(), ErrorKind::NotFound);
    assert_eq!(f.archive.load(digest).unwrap_err().kind(), ErrorKind::NotFound);
    assert_eq!(f.archive.names_of(digest).unwrap(), []);
}

#[track_caller]
fn assert_tells_them_apart(f: &Fixture) {
    let mut third = *Digest::of(TWINS[0]).as_bytes();
    third[31] ^= 1;
    assert_lacks(f, Digest::from_bytes(third));
    for text in TWINS {
        assert_has(f, text);
    }
    _ = assert_verifies(&f.archive);
}

#[test]
fn digests_that_begin_alike_are_told_apart_before_and_after_a_fold() {
    let [first, second] = TWINS.map(Digest::of);
    assert!(first != second && first.as_bytes()[..6] == second.as_bytes()[..6]);
    for folds_between in [false, true] {
        let f = fixture();
        save(&f, TWINS[0]);
        let f = if folds_between { folded(f) } else { f };
        assert_lacks(&f, second);
        save(&f, TWINS[1]);
        assert_tells_them_apart(&f);
        assert_tells_them_apart(&folded(f));
    }
}

#[test]
fn digests_that_begin_alike_share_no_content_within_one_commit() {
    let f = fixture();
    let mut batch = f.archive.batch();
    for text in TWINS {
        for name in names(text) {
            batch.add_material(&name, text).unwrap();
        }
    }
    batch.commit().unwrap();
    assert_tells_them_apart(&f);
}

#[test]
fn an_erasure_leaves_the_content_whose_digest_only_begins_alike() {
    for (is_folded, place) in [(false, 0), (false, 1), (true, 0), (true, 1)] {
        let (erased, kept) = (TWINS[place], TWINS[1 - place]);
        let f = fixture();
        for text in TWINS {
            save(&f, text);
        }
        let f = if is_folded { folded(f) } else { f };
        f.archive.erase(names(erased), &EraseOptions::new("asked")).unwrap();
        let check = |f: &Fixture| {
            assert_eq!(f.archive.read(Digest::of(erased)).unwrap_err().kind(), ErrorKind::Erased);
            assert_eq!(f.archive.load(&names(erased)[0]).unwrap_err().kind(), ErrorKind::Erased);
            assert_eq!(copies(f, erased), 0);
            assert_has(f, kept);
            _ = assert_verifies(&f.archive);
        };
        check(&f);
        check(&folded(f));
    }
}
