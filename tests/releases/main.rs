//! What every later release owes to files and programs made with an earlier one.
//!
//! `tests/data/format-1` stands for the archives, bundles, proofs and remotes that users have. It is never written again:
//! a new format gets a folder of its own beside it.

#![cfg(feature = "cli")]

mod answers;
#[path = "../common/mod.rs"]
mod common;
mod stored;
mod upgrade;

use std::path::Path;

use common::Scratch;
use romdb::{Digest, Key};

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/format-1");

/// The name and bytes of each file of the release, in order.
fn files() -> Vec<(String, Vec<u8>)> {
    let entries = walkdir::WalkDir::new(FOLDER).sort_by_file_name().into_iter().map(Result::unwrap);
    let name = |path: &Path| path.strip_prefix(FOLDER).unwrap().to_str().unwrap().replace('\\', "/");
    let files = entries.filter(|entry| entry.file_type().is_file());
    files.map(|file| (name(file.path()), std::fs::read(file.path()).unwrap())).collect()
}

fn key(name: &str) -> Key {
    let seed = ["root", "builder", "reviewer", "retired", "stolen"].iter().position(|known| *known == name).unwrap();
    Key::from_seed(&[seed as u8 + 1; 32])
}

/// A copy of the release's files, and the keys that are still in use.
fn copy() -> Scratch {
    let scratch = Scratch::new();
    for (name, bytes) in files() {
        scratch.write(&name, bytes);
    }
    for name in ["root", "builder", "reviewer"] {
        key(name).save(scratch.path(&format!("{name}.pem"))).unwrap();
    }
    scratch
}

#[test]
fn the_files_are_those_that_the_release_wrote() {
    let listing: String = files().iter().map(|(name, bytes)| format!("{} {name}\n", Digest::of(bytes))).collect();
    assert_eq!(
        Digest::of(&listing).to_hex(),
        "5f2233558adb25572b342ac2a2f094d15148065a06af625af8f956eb8726fb65",
        "{listing}"
    );
}
