//! Saving, reading and listing through the library, and sharing the file.

#[cfg(unix)]
mod continuity;
mod digests;
mod errors;
mod events;
mod files;
mod links;
#[path = "../common/events.rs"]
mod logged;
mod pinning;
mod roms;
mod sharing;
#[cfg(target_os = "linux")]
mod writes;

use std::path::PathBuf;

use romdb::{Archive, Key, RomId};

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

fn noise(seed: u64, length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes
}

fn assert_verifies(reader: &romdb::Reader) -> romdb::VerifyReport {
    let report = reader.verify_with(&romdb::VerifyOptions::new().deep(true)).unwrap();
    assert_eq!(report.faults(), []);
    report
}
