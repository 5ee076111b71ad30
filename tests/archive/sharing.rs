use std::sync::{Mutex, mpsc};
use std::time::Duration;

use romdb::{Archive, ErrorKind, Key, OpenOptions, PublicKey, Signer};

use crate::{assert_verifies, fixture, material};

#[test]
fn threads_share_commits_and_one_refusal_touches_no_other() {
    let f = fixture();
    std::thread::scope(|scope| {
        let threads: Vec<_> = (0..16)
            .map(|thread| {
                let archive = &f.archive;
                scope.spawn(move || {
                    let wins = (0..8).filter(|round| {
                        archive.save_material(&material(format!("{thread}-{round}")), "same").unwrap();
                        let contested = archive.save_material(&material(round), format!("from {thread}"));
                        contested.inspect_err(|error| assert_eq!(error.kind(), ErrorKind::Conflict)).is_ok()
                    });
                    wins.count()
                })
            })
            .collect();
        assert_eq!(threads.into_iter().map(|thread| thread.join().unwrap()).sum::<usize>(), 8);
    });
    assert_eq!(assert_verifies(&f.archive).roms(), 16 * 8 + 8);
    assert!(f.archive.stats().unwrap().commits < 16 * 8);
}

#[test]
fn separate_handles_write_while_another_verifies() {
    let f = fixture();
    std::thread::scope(|scope| {
        let writers = ["a", "b", "c"].map(|writer| {
            let archive = Archive::open(&f.path, f.key.clone()).unwrap();
            scope.spawn(move || {
                for round in 0..20 {
                    archive.save_material(&material(format!("{writer}{round}")), format!("{round}")).unwrap();
                }
            })
        });
        while !writers.iter().all(|writer| writer.is_finished()) {
            _ = assert_verifies(&f.archive);
        }
    });
    assert_eq!(assert_verifies(&f.archive).roms(), 60);
}

#[test]
fn an_exclusive_handle_makes_others_busy_until_it_closes() {
    let crate::Fixture { archive, key, path, folder: _folder } = fixture();
    let impatient = OpenOptions::new().busy_timeout(Duration::from_millis(20));
    assert_eq!(impatient.clone().exclusive(true).open(&path, key.clone()).unwrap_err().kind(), ErrorKind::Busy);
    drop(archive);
    let alone = OpenOptions::new().exclusive(true).open(&path, key.clone()).unwrap();
    alone.save_material(&material("a"), "one").unwrap();
    _ = assert_verifies(&alone);
    assert_eq!(impatient.open_reader(&path).unwrap_err().kind(), ErrorKind::Busy);
    drop(alone);
    assert_eq!(impatient.trust_root(key.public_key()).open_reader(&path).unwrap().read(material("a")).unwrap(), b"one");
}

#[test]
fn a_reader_of_an_unclosed_file_lets_a_writer_in_and_follows_it() {
    let f = fixture();
    f.archive.save_material(&material("a"), "one").unwrap();
    // A copy taken while the writer is open is what a kill would leave.
    let unclosed = f.folder.path().join("unclosed.romdb");
    std::fs::copy(&f.path, &unclosed).unwrap();
    let reader = romdb::Reader::open(&unclosed, f.archive.verifier_key().clone()).unwrap();
    assert_eq!(assert_verifies(&reader).roms(), 1);
    assert!(std::fs::read(&unclosed).unwrap() == std::fs::read(&f.path).unwrap());
    Archive::open(&unclosed, f.key).unwrap().save_material(&material("b"), "two").unwrap();
    assert_eq!(reader.load(material("b")).unwrap().bytes(), b"two");
}

/// A signer that says when it is asked, and answers only once it is let go.
struct Hanging {
    key: Key,
    asked: mpsc::Sender<()>,
    let_go: Mutex<mpsc::Receiver<()>>,
}

impl Signer for Hanging {
    fn public_key(&self) -> PublicKey {
        self.key.public_key()
    }

    fn sign(&self, message: &[u8]) -> romdb::Result<[u8; 64]> {
        _ = self.asked.send(());
        _ = self.let_go.lock().unwrap().recv_timeout(Duration::from_secs(60));
        self.key.sign(message)
    }
}

#[test]
fn a_thread_behind_a_hung_signer_is_busy_and_writes_nothing() {
    let f = fixture();
    let ((asked, is_asked), (release, let_go)) = (mpsc::channel(), mpsc::channel());
    let signer = Hanging { key: f.key.clone(), asked, let_go: Mutex::new(let_go) };
    let archive = OpenOptions::new().busy_timeout(Duration::from_millis(50)).open(&f.path, signer).unwrap();
    std::thread::scope(|scope| {
        let hung = scope.spawn(|| archive.save_material(&material("first"), "one"));
        is_asked.recv().unwrap();
        let error = archive.save_material(&material("second"), "two").unwrap_err();
        assert!(error.kind() == ErrorKind::Busy && error.message().contains("nothing was written"), "{error}");
        assert_eq!(archive.list("").count(), 0, "reading goes on meanwhile");
        drop(release);
        hung.join().unwrap().unwrap();
    });
    assert_eq!(archive.read(material("second")).unwrap_err().kind(), ErrorKind::NotFound);
    assert!(archive.save_material(&material("second"), "two").unwrap().created());
    assert_eq!(assert_verifies(&archive).roms(), 2);
}
