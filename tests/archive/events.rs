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
fn a_file_that_its_writer_did_not_close_is_reported_by_readers_and_writers() {
    let f = fixture();
    f.archive.save_material(&material("a"), "one").unwrap();
    let left = f.folder.path().join("left.romdb");
    std::fs::copy(&f.path, &left).unwrap();

    let log = events(f.folder.path(), || drop(Reader::open(&left, f.archive.verifier_key().clone()).unwrap()));
    assert!(log.contains("repair in memory"), "{log}");
    let log = events(f.folder.path(), || drop(Archive::open(&left, f.key.clone()).unwrap()));
    assert!(log.contains("WARN") && log.contains("recovered the archive"), "{log}");
    assert_eq!(events(f.folder.path(), || drop(Archive::open(&left, f.key.clone()).unwrap())), "");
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
