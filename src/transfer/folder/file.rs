//! Reading one file of a folder that others may be changing.
//!
//! No error here names the file. The caller knows the name that people should see.

use std::fs::{File, Metadata};
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;
use std::time::SystemTime;

use sha2::{Digest as _, Sha256};

use crate::archive::RomInfo;
use crate::base::digest::Digest;
use crate::base::error::{Error, ErrorCause, Result};

const BUFFER_BYTES: u64 = 256 << 10;

/// What tells one content from another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Fingerprint {
    pub(crate) digest: Digest,
    pub(crate) size: u64,
}

impl Fingerprint {
    pub(crate) fn of(rom: &RomInfo) -> Self {
        Self { digest: rom.digest(), size: rom.size() }
    }
}

/// A regular file, with its state at the time that it was opened.
pub(crate) struct OpenFile {
    pub(crate) file: File,
    pub(crate) metadata: Metadata,
}

impl OpenFile {
    /// Opens a file that a listing showed. If a link or a pipe has taken its place since, that is neither followed nor
    /// waited for.
    pub(crate) fn open(location: &Path) -> Result<Self> {
        let mut options = File::options();
        #[cfg(unix)]
        {
            use rustix::fs::OFlags;
            let flags = (OFlags::NOFOLLOW | OFlags::NONBLOCK).bits().cast_signed();
            std::os::unix::fs::OpenOptionsExt::custom_flags(&mut options, flags);
        }
        Self::of(options.read(true).open(location))
    }

    /// As [`open`](Self::open), for the result of opening the file some other way.
    pub(crate) fn of(opened: io::Result<File>) -> Result<Self> {
        let file = opened.map_err(cannot_read)?;
        let metadata = file.metadata().map_err(cannot_read)?;
        if metadata.is_file() { Ok(Self { file, metadata }) } else { Err(changed()) }
    }

    pub(crate) fn size(&self) -> u64 {
        self.metadata.len()
    }

    /// Reads the whole file into memory. The caller has checked its [`size`](Self::size).
    pub(crate) fn read(&self) -> Result<Vec<u8>> {
        let mut bytes = Vec::with_capacity(self.size() as usize + 1);
        self.content().read_to_end(&mut bytes).map_err(cannot_read)?;
        self.require_unchanged(bytes.len() as u64)?;
        Ok(bytes)
    }

    /// Whether the file has this content. A file of another size is not read.
    pub(crate) fn matches(&self, content: Fingerprint) -> Result<bool> {
        Ok(self.size() == content.size && self.fingerprint()? == content)
    }

    /// Hashes the whole file, in constant memory. It is a *conflict* if the file changes meanwhile.
    pub(crate) fn fingerprint(&self) -> Result<Fingerprint> {
        let mut content = BufReader::with_capacity(BUFFER_BYTES.min(self.size() + 1) as usize, self.content());
        let (mut hasher, mut size) = (Sha256::new(), 0);
        loop {
            let length = match content.fill_buf() {
                Ok([]) => break,
                Ok(bytes) => {
                    hasher.update(bytes);
                    bytes.len()
                }
                Err(error) if error.kind() == io::ErrorKind::Interrupted => 0,
                Err(error) => return Err(cannot_read(error)),
            };
            content.consume(length);
            size += length as u64;
        }
        self.require_unchanged(size)?;
        Ok(Fingerprint { digest: Digest::from_bytes(hasher.finalize().into()), size })
    }

    /// The file's bytes. One byte more shows that the file has grown, so a file that keeps growing is not read for ever.
    fn content(&self) -> impl Read {
        (&self.file).take(self.size().saturating_add(1))
    }

    fn require_unchanged(&self, bytes_read: u64) -> Result<()> {
        let now = self.file.metadata().map_err(cannot_read)?;
        if bytes_read == self.size() && version(&now) == version(&self.metadata) { Ok(()) } else { Err(changed()) }
    }
}

/// What a write to a file changes.
fn version(metadata: &Metadata) -> (u64, Option<SystemTime>) {
    (metadata.len(), metadata.modified().ok())
}

fn cannot_read(error: io::Error) -> Error {
    Error::io("cannot read it", error)
}

fn changed() -> Error {
    Error::conflict("it changed while it was being read").with_cause(ErrorCause::FileChanged)
}
