//! Which file a path names, and how long it is. Every read and every write asks.

use std::fs::{File, Metadata};
use std::io;
use std::path::Path;

#[derive(Clone, Copy, Debug)]
pub(super) struct Status {
    pub(super) identity: Identity,
    pub(super) length: u64,
    pub(super) is_file: bool,
}

/// The device and the inode.
#[cfg(unix)]
type Identity = (u64, u64);
/// When the file was created.
#[cfg(windows)]
type Identity = Option<std::time::SystemTime>;

impl Status {
    pub(super) fn of_path(path: &Path) -> io::Result<Self> {
        #[cfg(target_os = "linux")]
        if let Some(status) = Self::without_times(rustix::fs::CWD, path, rustix::fs::AtFlags::empty()) {
            return Ok(status);
        }
        path.metadata().map(Self::from)
    }

    pub(super) fn of_file(file: &File) -> io::Result<Self> {
        #[cfg(target_os = "linux")]
        if let Some(status) = Self::without_times(file, Path::new(""), rustix::fs::AtFlags::EMPTY_PATH) {
            return Ok(status);
        }
        file.metadata().map(Self::from)
    }

    /// Once anyone has asked for a file's times, Linux records the next write's time exactly. The sync after that write
    /// then has to store the inode too, and can take half as long again. `None` if the system cannot answer in this way.
    #[cfg(target_os = "linux")]
    fn without_times(start: impl std::os::fd::AsFd, path: &Path, flags: rustix::fs::AtFlags) -> Option<Self> {
        use rustix::fs::{FileType, StatxFlags, makedev, statx};
        let wanted = StatxFlags::TYPE | StatxFlags::INO | StatxFlags::SIZE;
        let found = statx(start, path, flags, wanted).ok()?;
        StatxFlags::from_bits_retain(found.stx_mask).contains(wanted).then(|| Self {
            identity: (makedev(found.stx_dev_major, found.stx_dev_minor), found.stx_ino),
            length: found.stx_size,
            is_file: FileType::from_raw_mode(found.stx_mode.into()).is_file(),
        })
    }
}

impl From<Metadata> for Status {
    fn from(metadata: Metadata) -> Self {
        #[cfg(unix)]
        let identity = (std::os::unix::fs::MetadataExt::dev(&metadata), std::os::unix::fs::MetadataExt::ino(&metadata));
        #[cfg(windows)]
        let identity = metadata.created().ok();
        Self { identity, length: metadata.len(), is_file: metadata.is_file() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_way_of_asking_gives_the_same_answer() {
        let (file, folder) = (tempfile::NamedTempFile::new().unwrap(), tempfile::tempdir().unwrap());
        std::fs::write(&file, "three").unwrap();
        let usual = Status::from(file.path().metadata().unwrap());
        for status in [Status::of_path(file.path()).unwrap(), Status::of_file(file.as_file()).unwrap()] {
            assert_eq!((status.identity, status.length, status.is_file), (usual.identity, 5, true));
        }
        let other = Status::of_path(folder.path()).unwrap();
        assert!(!other.is_file && other.identity != usual.identity);
        assert_eq!(Status::of_path(&folder.path().join("none")).unwrap_err().kind(), io::ErrorKind::NotFound);
    }
}
