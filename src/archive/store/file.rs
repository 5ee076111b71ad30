//! One open of the archive's file. Every read, write and sync of the log and of the index goes through here.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::path::Path;

use super::fault::{cannot_open, damaged, io_failure, missing_content};
use super::lock::Locks;
use super::rule::Rule;
#[cfg(test)]
use super::simulation::{Attached, Operation};
use super::status::Status;
use super::{Access, Settings};
use crate::base::error::Result;
use crate::base::files;
use crate::base::fork::Unshared;
use crate::base::threads::Pause;

/// The unit in which disks lose data, and the size of a page of the index.
pub(super) const PAGE: u64 = 4096;
/// How much is read or written at once when a long range is gone through.
pub(super) const CHUNK: u64 = 1 << 20;

#[derive(Debug)]
pub(super) struct ArchiveFile {
    file: Unshared<File>,
    pub(super) locks: Locks,
    /// Which file was opened. The path may come to name another.
    opened: Status,
    /// A draft needs no sync, because whoever gives it its name syncs it first.
    is_draft: bool,
    stop: Option<Pause>,
    #[cfg(test)]
    disk: Attached,
}

impl ArchiveFile {
    pub(super) fn open(path: &Path, settings: &Settings) -> Result<Self> {
        let open = || {
            let is_writable = settings.access != Access::Read;
            let file = Unshared::open(|| File::options().read(true).write(is_writable).open(path), |file| file)?;
            let own = file.get().map_err(io::Error::other)?;
            let (locks, opened) = (Locks::of(own)?, Status::of_file(own)?);
            Ok(Self {
                #[cfg(test)]
                disk: Attached::new(settings, own)?,
                file,
                locks,
                opened,
                is_draft: settings.access == Access::Draft,
                stop: settings.stop.clone(),
            })
        };
        open().map_err(|error| cannot_open(path, error))
    }

    /// Whether this is a forked child's copy of the open. Every use of such a copy fails.
    pub(super) fn is_inherited(&self) -> bool {
        !self.file.is_here()
    }

    /// Whether this is the file that `named` describes.
    pub(super) fn is(&self, named: &Status) -> bool {
        self.opened.identity == named.identity
    }

    /// Whether `path` names this file.
    pub(super) fn is_at(&self, path: &Path) -> Result<bool> {
        Ok(self.is(&Status::of_path(path).map_err(|error| cannot_open(path, error))?))
    }

    pub(super) fn len(&self) -> Result<u64> {
        Ok(Status::of_file(self.file.get()?).map_err(io_failure)?.length)
    }

    /// Fails once the scan that this open serves has been stopped.
    pub(super) fn require_wanted(&self) -> Result<()> {
        self.stop.as_ref().map_or(Ok(()), Pause::require_off)
    }

    /// Fills `buffer` from `position` on, as far as the file goes, and tells how many bytes that was.
    pub(super) fn read_up_to(&self, position: u64, buffer: &mut [u8]) -> Result<usize> {
        self.require_wanted()?;
        let mut filled = 0;
        while filled < buffer.len() {
            match read_at(self.file.get()?, &mut buffer[filled..], position.saturating_add(filled as u64)) {
                Ok(0) => break,
                Ok(count) => filled += count,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) if error.kind() == io::ErrorKind::InvalidInput => break,
                Err(error) if is_bad_sector(&error) => {
                    return Err(damaged(format_args!("the disk cannot read it at byte {position}")).with_source(error));
                }
                Err(error) => return Err(io_failure(error)),
            }
        }
        Ok(filled)
    }

    /// The `length` bytes at `position`, or `None` if the file ends before they do.
    pub(super) fn read(&self, position: u64, length: u64) -> Result<Option<Vec<u8>>> {
        // A stored length must not be able to ask for more memory than the file has bytes.
        if length > CHUNK && position.saturating_add(length) > self.len()? {
            return Ok(None);
        }
        let mut bytes = vec![0; length as usize];
        Ok((self.read_up_to(position, &mut bytes)? == bytes.len()).then_some(bytes))
    }

    /// Fills `buffer` with content from `position` on.
    pub(super) fn fill(&self, position: u64, buffer: &mut [u8]) -> Result<()> {
        if self.read_up_to(position, buffer)? < buffer.len() { Err(missing_content()) } else { Ok(()) }
    }

    /// The content in `range`.
    pub(super) fn read_whole(&self, range: Range<u64>) -> Result<Vec<u8>> {
        self.read(range.start, range.end - range.start)?.ok_or_else(missing_content)
    }

    pub(super) fn write(&self, position: u64, bytes: &[u8]) -> Result<()> {
        #[cfg(test)]
        self.disk.before(Operation::Write(position, bytes.into()), self.file.get()?).map_err(io_failure)?;
        write_all_at(self.file.get()?, bytes, position).map_err(io_failure)
    }

    pub(super) fn write_zeros(&self, range: Range<u64>) -> Result<()> {
        let zeros = vec![0; (range.end - range.start).min(CHUNK) as usize];
        chunks(range).try_for_each(|chunk| self.write(chunk.start, &zeros[..(chunk.end - chunk.start) as usize]))
    }

    /// Gives the disk back the whole blocks within `range`, which holds only zeros. Not every system can.
    pub(super) fn free(&self, range: Range<u64>) {
        let blocks = range.start.next_multiple_of(PAGE)..range.end / PAGE * PAGE;
        if !blocks.is_empty() {
            // The bytes are gone either way, so a failure only costs space.
            let _ = self.file.get().map(|file| punch_hole(file, blocks));
        }
    }

    /// Makes `range` read as zeros. Where the system can, the disk gets the space back and nothing is written.
    pub(super) fn discard(&self, range: Range<u64>) -> Result<()> {
        #[cfg(test)]
        if self.disk.is_simulated() {
            return self.write_zeros(range);
        }
        punch_hole(self.file.get()?, range.clone()).or_else(|_| self.write_zeros(range))
    }

    /// Lets the disk begin on `range`, which was just written, so that the next sync has less to wait for.
    pub(super) fn begin_writing_back(&self, range: Range<u64>) {
        // It is only a hint, and the sync reports any failure.
        let _ = self.file.get().map(|file| begin_writing_back(file, range));
    }

    pub(super) fn truncate(&self, length: u64) -> Result<()> {
        #[cfg(test)]
        self.disk.before(Operation::Truncate(length), self.file.get()?).map_err(io_failure)?;
        self.file.get()?.set_len(length).map_err(io_failure)
    }

    /// Makes every earlier write durable, as `rule` requires.
    pub(super) fn sync(&self, rule: Rule) -> Result<()> {
        self.sync_by(File::sync_data, rule)
    }

    /// As [`sync`](Self::sync), and also for who may open the file.
    pub(super) fn sync_with_access(&self, rule: Rule) -> Result<()> {
        self.sync_by(File::sync_all, rule)
    }

    fn sync_by(&self, sync: fn(&File) -> io::Result<()>, rule: Rule) -> Result<()> {
        if self.is_draft || !self.follows(rule) {
            return Ok(());
        }
        #[cfg(test)]
        if self.disk.is_simulated() {
            return self.disk.before(Operation::Sync, self.file.get()?).map_err(io_failure);
        }
        sync(self.file.get()?).map_err(io_failure)
    }

    /// Gives this file, which is at `from`, the name `to`.
    pub(super) fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        #[cfg(test)]
        self.disk.before(Operation::Rename, self.file.get().map_err(io::Error::other)?)?;
        std::fs::rename(from, to)
    }

    /// Makes this file's name durable. It is at `path`.
    pub(super) fn sync_name(&self, path: &Path) -> io::Result<()> {
        if self.is_draft || !self.follows(Rule::SyncFolder) {
            return Ok(());
        }
        #[cfg(test)]
        if self.disk.is_simulated() {
            return self.disk.before(Operation::SyncFolder, self.file.get().map_err(io::Error::other)?);
        }
        files::sync_folder_of(path)
    }

    /// Always true, except in a simulation that takes `rule` out.
    #[cfg(not(test))]
    pub(super) fn follows(&self, _: Rule) -> bool {
        true
    }

    #[cfg(test)]
    pub(super) fn follows(&self, rule: Rule) -> bool {
        self.disk.follows(rule)
    }
}

/// `range`, in pieces of at most [`CHUNK`] bytes.
pub(super) fn chunks(range: Range<u64>) -> impl Iterator<Item = Range<u64>> {
    let end = range.end;
    range.step_by(CHUNK as usize).map(move |start| start..end.min(start.saturating_add(CHUNK)))
}

#[cfg(target_os = "linux")]
fn punch_hole(file: &File, range: Range<u64>) -> io::Result<()> {
    use rustix::fs::{FallocateFlags, fallocate};
    Ok(fallocate(file, FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE, range.start, range.end - range.start)?)
}

#[cfg(not(target_os = "linux"))]
fn punch_hole(_: &File, _: Range<u64>) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

/// On this advice, Linux starts to write the dirty pages, and keeps them in its cache.
#[cfg(target_os = "linux")]
fn begin_writing_back(file: &File, range: Range<u64>) -> io::Result<()> {
    let Some(length) = std::num::NonZero::new(range.end - range.start) else { return Ok(()) };
    Ok(rustix::fs::fadvise(file, range.start, Some(length), rustix::fs::Advice::DontNeed)?)
}

#[cfg(not(target_os = "linux"))]
fn begin_writing_back(_: &File, _: Range<u64>) -> io::Result<()> {
    Ok(())
}

#[cfg(unix)]
use unix::{is_bad_sector, read_at, write_all_at};
#[cfg(windows)]
use windows::{is_bad_sector, read_at, write_all_at};

#[cfg(unix)]
mod unix {
    use std::fs::File;
    use std::io;
    use std::os::unix::fs::FileExt;

    pub(super) fn read_at(file: &File, buffer: &mut [u8], position: u64) -> io::Result<usize> {
        Ok(rustix::io::pread(file, buffer, position)?)
    }

    pub(super) fn write_all_at(file: &File, bytes: &[u8], position: u64) -> io::Result<()> {
        file.write_all_at(bytes, position)
    }

    pub(super) fn is_bad_sector(error: &io::Error) -> bool {
        rustix::io::Errno::from_io_error(error) == Some(rustix::io::Errno::IO)
    }
}

#[cfg(windows)]
mod windows {
    use std::fs::File;
    use std::io;
    use std::os::windows::fs::FileExt;

    pub(super) fn read_at(file: &File, buffer: &mut [u8], position: u64) -> io::Result<usize> {
        file.seek_read(buffer, position)
    }

    pub(super) fn write_all_at(file: &File, bytes: &[u8], position: u64) -> io::Result<()> {
        let mut written = 0;
        while written < bytes.len() {
            match file.seek_write(&bytes[written..], position + written as u64)? {
                0 => return Err(io::ErrorKind::WriteZero.into()),
                count => written += count,
            }
        }
        Ok(())
    }

    pub(super) fn is_bad_sector(error: &io::Error) -> bool {
        const ERROR_CRC: i32 = 23;
        error.raw_os_error() == Some(ERROR_CRC)
    }
}
