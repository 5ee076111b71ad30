//! Saving, reading and listing through the library, and sharing the file.

mod compression;
#[cfg(unix)]
mod continuity;
mod digests;
mod errors;
mod events;
mod files;
mod labels;
mod large;
mod large_damage;
#[path = "../common/events.rs"]
mod logged;
mod pinning;
mod repeats;
mod retention;
mod roms;
mod sharing;
mod spare;
#[cfg(feature = "zstd")]
mod states;
mod streams;
#[cfg(target_os = "linux")]
mod writes;

use std::path::PathBuf;

use romdb::{Archive, Key, Label, OpenOptions, Reader, Role, RomId, StreamId};

struct Fixture {
    archive: Archive,
    key: Key,
    path: PathBuf,
    folder: tempfile::TempDir,
}

fn fixture() -> Fixture {
    let (folder, key) = (tempfile::tempdir().unwrap(), Key::from_seed(&[1; 32]));
    let path = folder.path().join("test.romdb");
    Fixture { archive: Archive::create(&path, key.clone()).unwrap(), key, path, folder }
}

fn material(name: impl std::fmt::Display) -> RomId {
    format!("material://t/{name}").parse().unwrap()
}

fn stream(name: impl std::fmt::Display) -> StreamId {
    format!("stream://t/{name}").parse().unwrap()
}

fn label(text: &str) -> Label {
    text.parse().unwrap()
}

/// Each event of the stream as text, with `-` for one that is erased.
fn texts(reader: &Reader, stream: &StreamId) -> Vec<String> {
    let text = |event: romdb::Event| event.into_bytes().map_or("-".into(), |bytes| String::from_utf8(bytes).unwrap());
    reader.events(stream).map(|event| text(event.unwrap())).collect()
}

impl Fixture {
    /// A handle with a new key that has these roles.
    fn service(&self, name: &str, roles: &[Role]) -> Archive {
        let key = Key::generate().unwrap();
        self.archive.add_key(name, key.public_key(), roles).unwrap();
        OpenOptions::new().trust(self.archive.verifier_key().clone()).open(&self.path, key).unwrap()
    }

    fn file_has(&self, bytes: &[u8]) -> bool {
        memchr::memmem::find(&std::fs::read(&self.path).unwrap(), bytes).is_some()
    }
}

fn noise(seed: u64, length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes
}

/// How many times the archive at `path` has been folded since its creation.
/// Each page of the header has an index record.
fn folds(path: &std::path::Path) -> u64 {
    let mut header = [0; 8192];
    std::io::Read::read_exact(&mut std::fs::File::open(path).unwrap(), &mut header).unwrap();
    header.chunks(4096).map(|page| u64::from_be_bytes(*page[1024 + 8 * 8..].first_chunk().unwrap())).max().unwrap()
}

fn assert_verifies(reader: &romdb::Reader) -> romdb::VerifyReport {
    let report = reader.verify_with(&romdb::VerifyOptions::new().deep(true)).unwrap();
    assert_eq!(report.faults(), []);
    report
}
