//! What the engine tells a host through `tracing`.

use romdb::{Archive, EraseOptions, Reader};

use crate::logged::events;
use crate::{fixture, material};

#[test]
fn ordinary_work_logs_nothing() {
    let f = fixture();
    let log = events(f.folder.path(), || {
        let archive = Archive::open(&f.path, f.key.clone()).unwrap();
        archive.save_material(&material("a"), "one").unwrap();
        archive.load(material("a")).unwrap();
        assert!(archive.verify().unwrap().is_ok());
    });
    assert_eq!(log, "");
}

#[test]
fn what_a_killed_writer_left_is_reported_by_the_writer_that_deals_with_it() {
    let f = fixture();
    f.archive.save_material(&material("a"), "one").unwrap();
    let (left, whole) = (f.folder.path().join("left.romdb"), std::fs::read(&f.path).unwrap());
    let unmarked = [&whole[..whole.len() - 40], &[0; 40]].concat();
    for (file, words) in [(unmarked, "a write that has no mark"), (whole[..whole.len() - 50].into(), "did not finish")]
    {
        std::fs::write(&left, file).unwrap();
        let read = || drop(Reader::open(&left, f.archive.verifier_key().clone()).unwrap());
        let save = || drop(Archive::open(&left, f.key.clone()).unwrap().save_material(&material("b"), "two").unwrap());
        assert_eq!(events(f.folder.path(), read), "");
        let log = events(f.folder.path(), save);
        assert!(log.contains("WARN") && log.contains(words), "{log}");
        assert_eq!(events(f.folder.path(), save), "");
    }
}

#[test]
fn replacing_the_file_and_opening_it_again_are_reported() {
    let f = fixture();
    let log = events(f.folder.path(), || _ = f.archive.compact().unwrap());
    assert!(log.contains("replaced the archive's file"), "{log}");

    let (copy, reader) = (f.folder.path().join("copy.romdb"), f.archive.reader());
    assert!(reader.backup(&copy).unwrap().is_ok());
    std::fs::rename(&copy, &f.path).unwrap();
    let log = events(f.folder.path(), || drop(reader.checkpoint().unwrap()));
    assert!(log.contains("opening the archive again"), "{log}");
}

#[test]
fn an_erasure_is_reported_without_its_reason() {
    let f = fixture();
    f.archive.save_material(&material("a"), "one").unwrap();
    let options = EraseOptions::new("a private reason");
    let log = events(f.folder.path(), || _ = f.archive.erase([material("a")], &options).unwrap());
    assert!(log.contains("an erasure is done") && log.contains("roms=1"), "{log}");
    assert!(!log.contains("a private reason"), "{log}");
}
