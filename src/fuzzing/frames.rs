//! The frames of an archive's log.
//!
//! A fuzzer cannot guess checksums, so the input is read from a file whose salt turns them off.

use std::sync::LazyLock;

use super::{MATERIAL, root, streams, trust};
use crate::{Archive, ErrorKind, OpenOptions, Reader, Result, RomId, VerifyOptions};

const PAGE: usize = 4096;

fn options() -> OpenOptions {
    OpenOptions::new().trust(trust()).without_checksums()
}

/// A header that has only the identity.
static HEADER: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let folder = tempfile::tempdir().unwrap();
    drop(options().create(folder.path().join("empty.romdb"), root()).unwrap());
    let mut page = std::fs::read(folder.path().join("empty.romdb")).unwrap()[..512].to_vec();
    page.resize(PAGE, 0);
    page.repeat(2)
});

/// A log. No read gives other bytes than were saved, and an archive that verifies still does after a write.
pub fn frames(bytes: &[u8]) -> bool {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(file.path(), [&HEADER, bytes].concat()).unwrap();
    let used = options().open(file.path(), root()).and_then(|archive| use_archive(&archive));
    used.inspect_err(|error| assert_ne!(error.kind(), ErrorKind::Internal, "{error:?}")).unwrap_or(false)
}

fn use_archive(archive: &Archive) -> Result<bool> {
    let verifies = || Ok(archive.verify_with(&VerifyOptions::new().threads(1))?.is_ok());
    read(archive)?;
    archive.salvage()?.map_or(Ok(()), |salvaged| read(&salvaged.reader))?;
    if !verifies()? {
        return Ok(false);
    }
    archive.save_material(&"material://docs/new".parse()?, "new")?;
    streams::append(archive)?;
    assert!(verifies()?);
    Ok(true)
}

fn read(reader: &Reader) -> Result<()> {
    assert!(reader.load(MATERIAL.0.parse::<RomId>()?).map_or(true, |rom| rom.bytes() == MATERIAL.1.as_bytes()));
    let errors = reader.list("").filter_map(Result::err).chain(reader.runs().filter_map(Result::err));
    errors.chain(streams::read(reader)).filter(|error| error.kind() == ErrorKind::Internal).try_for_each(Err)
}

/// The log of a copy of the archive at `path`, without its index.
#[cfg(test)]
pub(super) fn seed(path: &std::path::Path) -> Result<Vec<u8>> {
    const EXTENT_HEAD: &[u8] = b"\xf7romdb\x02";
    let copy = path.with_extension("copy");
    let _ = options().open_reader(path)?.backup(&copy)?;
    let log = std::fs::read(copy).unwrap().split_off(2 * PAGE);
    Ok(log[..memchr::memmem::find(&log, EXTENT_HEAD).unwrap()].to_vec())
}
