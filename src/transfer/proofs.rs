//! Holding files to a proof: one file of any size, or a whole folder. No archive is needed.

use std::io::{self, Read};
use std::path::Path;

use serde::Serialize;
use sha2::{Digest as _, Sha256};

use super::folder::{Entry, Fingerprint, Found, OpenFile, Walk};
use super::{Difference, PathChange};
use crate::base::digest::Digest;
use crate::base::error::{Error, ErrorCause, Result};
use crate::base::id::RomKind;
use crate::base::key::VerifierKey;
use crate::base::limits;
use crate::format::proof::{Proof, ProvenFile, ProvenPrefix, ProvenRom};

const BUFFER_BYTES: usize = 256 << 10;

impl Proof {
    /// As [`check`](Self::check), for a file of any size, as an editor or a shell may have saved it.
    ///
    /// Plans, histories and dumps are stored as UTF-8 with no byte order mark, so such a file is decoded first. A
    /// material's bytes are compared as they are, in constant memory, and are read only to one byte past the proved size.
    ///
    /// ```
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let archive = romdb::Archive::create(folder.path().join("agent.romdb"), romdb::Key::generate()?)?;
    /// let saved = archive.save_material(&"material://docs/policy".parse()?, "No refunds.")?;
    /// let proof = archive.prove(saved.id())?;
    /// assert_eq!(proof.check_file(archive.verifier_key(), &b"No refunds."[..])?.size, 11);
    /// # Ok::<(), romdb::Error>(())
    /// ```
    ///
    /// # Errors
    /// As `check`; *I/O* if `file` fails; *limit* if the ROM is no material and `file` has more than
    /// [`limits::ROM_BYTES`].
    pub fn check_file(&self, trust: &VerifierKey, file: impl Read) -> Result<ProvenRom> {
        let unreadable = |error| Error::io("cannot read the file", error);
        let rom = self.check_leaf(trust)?;
        if rom.id.kind() != RomKind::Material {
            let mut bytes = Vec::new();
            file.take(limits::ROM_BYTES as u64 + 1).read_to_end(&mut bytes).map_err(unreadable)?;
            limits::check("the file", bytes.len(), limits::ROM_BYTES)?;
            return rom.require_file(&bytes);
        }
        let Fingerprint { digest, size } = hash(file.take(rom.size.saturating_add(1))).map_err(unreadable)?;
        if size > rom.size {
            let message = format!("these bytes are not {}, which has only {} and is {}", rom.id, rom.size, rom.digest);
            return Err(Error::corrupt(message).with_cause(ErrorCause::OtherBytes));
        }
        rom.require_content(digest, size)
    }
}

fn hash(mut stream: impl Read) -> io::Result<Fingerprint> {
    let (mut hasher, mut size, mut buffer) = (Sha256::new(), 0, vec![0; BUFFER_BYTES]);
    loop {
        match stream.read(&mut buffer) {
            Ok(0) => return Ok(Fingerprint { digest: Digest::from_bytes(hasher.finalize().into()), size }),
            Ok(filled) => {
                hasher.update(&buffer[..filled]);
                size += filled as u64;
            }
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
}

/// How a folder compares with a proof, from [`ProvenPrefix::compare_folder`]. Each list is in path order.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[must_use = "differences are reported here, not as an error"]
#[non_exhaustive]
pub struct FolderComparison {
    /// How many files have the bytes that the proof gives for their path.
    pub matched: u64,
    /// The files that only the folder has (*added*), that only the proof has (*removed*), or whose bytes differ.
    pub differences: Vec<Difference>,
    /// The paths that the folder lacks, and that the proof shows to be erased. They are no difference.
    pub erased: Vec<String>,
    /// The paths of the folder's links, special files and empty folders. No ROM can stand for those, so they are neither
    /// proved nor a difference.
    pub skipped: Vec<String>,
}

impl FolderComparison {
    /// Whether there is no [difference](Self::differences).
    pub fn is_ok(&self) -> bool {
        self.differences.is_empty()
    }

    /// The comparison if it [is ok](Self::is_ok), for use with `?`.
    ///
    /// # Errors
    /// *Corrupt*, with the first difference.
    pub fn into_result(self) -> Result<Self> {
        let Some((Difference { path, change }, others)) = self.differences.split_first() else { return Ok(self) };
        let how = match change {
            PathChange::Added => "is not in the proof",
            PathChange::Removed => "is missing",
            PathChange::Changed => "has other bytes",
        };
        let more = if others.is_empty() { String::new() } else { format!(", and {} more differ", others.len()) };
        Err(Error::corrupt(format!("the folder is not what was proved: `{path}` {how}{more}")))
    }

    fn add_absent(&mut self, file: &ProvenFile) {
        match file.erased {
            true => self.erased.push(file.path.clone()),
            false => self.differences.push(Difference { path: file.path.clone(), change: PathChange::Removed }),
        }
    }
}

impl ProvenPrefix {
    /// Compares every file in `folder`, at any depth, with the proved ROM of its path. Every byte counts. No link inside
    /// the folder is followed, and files of any size are read in constant memory.
    ///
    /// [`PrefixProof`](crate::PrefixProof) has an example.
    ///
    /// # Errors
    /// *Not found* or *I/O* if the folder or something in it cannot be read, and *conflict* if a file changes while it is
    /// read. A file that differs is no error, but a [difference](FolderComparison::differences).
    pub fn compare_folder(&self, folder: impl AsRef<Path>) -> Result<FolderComparison> {
        let (mut comparison, mut unseen) = (FolderComparison::default(), self.files.iter().peekable());
        for Entry { path, location, found } in Walk::new(folder.as_ref(), &self.prefix)? {
            let has_text_name = match found {
                Found::Unreadable(error) => return Err(error.with_context(location.display())),
                Found::Omitted(_) => {
                    comparison.skipped.push(path);
                    continue;
                }
                Found::File(_) => true,
                // The path shows U+FFFD for bytes that are not UTF-8, and must not pass for a name that has U+FFFD.
                Found::BadName(_) => location.file_name().is_some_and(|name| name.to_str().is_some()),
            };
            if !has_text_name {
                comparison.differences.push(Difference { path, change: PathChange::Added });
                continue;
            }
            while let Some(absent) = unseen.next_if(|file| file.path < path) {
                comparison.add_absent(absent);
            }
            match unseen.next_if(|file| file.path == path) {
                Some(file) if has_bytes_of(&location, file)? => comparison.matched += 1,
                Some(_) => comparison.differences.push(Difference { path, change: PathChange::Changed }),
                None => comparison.differences.push(Difference { path, change: PathChange::Added }),
            }
        }
        for absent in unseen {
            comparison.add_absent(absent);
        }
        comparison.differences.sort_by(|a, b| a.path.cmp(&b.path));
        Ok(comparison)
    }
}

fn has_bytes_of(location: &Path, proved: &ProvenFile) -> Result<bool> {
    let content = Fingerprint { digest: proved.digest, size: proved.size };
    OpenFile::open(location)
        .and_then(|file| file.matches(content))
        .map_err(|error| error.with_context(location.display()))
}
