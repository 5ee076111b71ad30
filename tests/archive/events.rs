//! What the engine tells a host through `tracing`.

use std::io::Write;
use std::path::Path;
use std::sync::{Mutex, Once};

use romdb::{Archive, Reader};

use crate::{fixture, material};

static LOG: Mutex<Vec<u8>> = Mutex::new(Vec::new());

struct ToLog;

impl Write for ToLog {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        LOG.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

/// The events about the file at `path` that `work` causes. Other tests log at the same time, about other files.
fn events(path: &Path, work: impl FnOnce()) -> String {
    static START: Once = Once::new();
    START.call_once(|| tracing_subscriber::fmt().with_ansi(false).with_writer(|| ToLog).init());
    let start = LOG.lock().unwrap().len();
    work();
    let folder = path.parent().unwrap().file_name().unwrap().to_str().unwrap();
    let log = String::from_utf8(LOG.lock().unwrap()[start..].to_vec()).unwrap();
    log.lines().filter(|line| line.contains(folder)).collect::<Vec<_>>().join("\n")
}

#[test]
fn ordinary_work_logs_nothing() {
    let f = fixture();
    let log = events(&f.path, || {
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

    let log = events(&left, || drop(Reader::open(&left, f.archive.verifier_key().clone()).unwrap()));
    assert!(log.contains("repair in memory"), "{log}");
    let log = events(&left, || drop(Archive::open(&left, f.key.clone()).unwrap()));
    assert!(log.contains("WARN") && log.contains("recovered the archive"), "{log}");
    assert_eq!(events(&left, || drop(Archive::open(&left, f.key.clone()).unwrap())), "");
}

#[test]
fn replacing_the_file_and_opening_it_again_are_reported() {
    let f = fixture();
    let log = events(&f.path, || _ = f.archive.compact().unwrap());
    assert!(log.contains("replaced the archive's file"), "{log}");

    let (copy, reader) = (f.folder.path().join("copy.romdb"), f.archive.reader());
    assert!(reader.backup(&copy).unwrap().is_ok());
    std::fs::rename(&copy, &f.path).unwrap();
    let log = events(&f.path, || drop(reader.checkpoint().unwrap()));
    assert!(log.contains("opening the archive again"), "{log}");
}
