//! A release's folder in `tests/data`, and opening a copy of it.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use romdb::{Archive, Digest, ErrorKind, Key, OpenOptions, Reader, RomId, RunId, VerifierKey, VerifyOptions};
use serde_json::Value;

use crate::common::Scratch;

/// The ending of a file that is kept compressed. A copy has the plain bytes, under the name without it.
pub const COMPRESSED: &str = ".zst";

/// A file's path below its folder, with forward slashes, and its bytes.
pub type NamedFile = (String, Vec<u8>);

pub struct Release {
    folder: &'static str,
    /// Changes the release's answer to a command as `CHANGELOG.md` says that it has changed.
    pub apply_changelog: fn(&mut Value),
    expanded: OnceLock<Vec<NamedFile>>,
}

impl Release {
    pub const fn new(folder: &'static str, apply_changelog: fn(&mut Value)) -> Self {
        Self { folder, apply_changelog, expanded: OnceLock::new() }
    }

    pub fn folder(&self) -> PathBuf {
        Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/data").join(self.folder)
    }

    /// The files as they are kept.
    fn kept(&self) -> impl Iterator<Item = NamedFile> {
        files_in(&self.folder()).into_iter().filter(|(name, _)| name != "README.md")
    }

    /// The files as the release wrote them.
    pub fn files(&self) -> &[NamedFile] {
        self.expanded.get_or_init(|| self.kept().map(expand).collect())
    }

    /// A copy of the files, and the keys that are still in use.
    pub fn copy(&self) -> Scratch {
        let scratch = Scratch::new();
        for (name, bytes) in self.files() {
            scratch.write(name, bytes);
        }
        for name in ["root", "builder", "reviewer"] {
            key(name).save(scratch.path(&format!("{name}.pem"))).unwrap();
        }
        scratch
    }

    /// Asserts the hash of the list of each kept file's digest and name.
    #[track_caller]
    pub fn assert_hash(&self, expected: &str) {
        let listing: String = self.kept().map(|(name, bytes)| format!("{} {name}\n", Digest::of(bytes))).collect();
        assert_eq!(Digest::of(&listing).to_hex(), expected, "{listing}");
    }
}

/// Every file below `folder`, in order.
pub fn files_in(folder: &Path) -> Vec<NamedFile> {
    let entries = walkdir::WalkDir::new(folder).sort_by_file_name().into_iter().map(Result::unwrap);
    let name = |path: &Path| path.strip_prefix(folder).unwrap().to_str().unwrap().replace('\\', "/");
    let files = entries.filter(|entry| entry.file_type().is_file());
    files.map(|file| (name(file.path()), std::fs::read(file.path()).unwrap())).collect()
}

fn expand((name, bytes): NamedFile) -> NamedFile {
    let Some(plain_name) = name.strip_suffix(COMPRESSED) else { return (name, bytes) };
    let mut plain = Vec::new();
    ruzstd::decoding::StreamingDecoder::new(&bytes[..]).unwrap().read_to_end(&mut plain).unwrap();
    (plain_name.to_owned(), plain)
}

/// The key that has this name in every release's archive.
pub fn key(name: &str) -> Key {
    let names = ["root", "builder", "reviewer", "retired", "stolen", "eraser"];
    Key::from_seed(&[names.iter().position(|known| *known == name).unwrap() as u8 + 1; 32])
}

pub fn id(text: &str) -> RomId {
    text.parse().unwrap()
}

pub fn run(text: &str) -> RunId {
    text.parse().unwrap()
}

pub fn verifier_key(scratch: &Scratch) -> VerifierKey {
    str::from_utf8(&scratch.read("verifier.key")).unwrap().trim().parse().unwrap()
}

pub fn trusting(scratch: &Scratch) -> OpenOptions {
    OpenOptions::new().trust(verifier_key(scratch))
}

pub fn open(scratch: &Scratch, signer: &str) -> Archive {
    trusting(scratch).open(scratch.db(), key(signer)).unwrap()
}

#[track_caller]
pub fn assert_verifies(archive: &Reader) {
    assert_eq!(archive.verify_with(&VerifyOptions::new().deep(true)).unwrap().faults(), []);
}

/// Loads each ROM that `ls` lists, and asserts that its bytes have the listed digest. Gives the outcome of each load.
pub fn load_every_rom(scratch: &Scratch, archive: &Reader) -> Vec<Result<(), ErrorKind>> {
    let load = |rom: &Value| {
        let loaded = archive.load(id(rom["id"].as_str().unwrap())).map_err(|error| error.kind())?;
        assert_eq!(rom["digest"], Digest::of(loaded.bytes()).to_string());
        Ok(())
    };
    scratch.lines(&["ls", "--trust", "@verifier.key"]).iter().map(load).collect()
}
