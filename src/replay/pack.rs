//! Writing a bundle.

use std::collections::BTreeMap;
use std::io::{self, Write};

use zip::result::ZipError;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, DateTime, System, ZipWriter};

use super::layout::{DUMP, PROOF, check_layout, object_name};
use super::stored;
use crate::archive::Reader;
use crate::base::error::{Error, Result};
use crate::base::id::{RomId, RomRef};
use crate::format::dump::Dump;
use crate::format::leaf::Segment;

/// A member of this size gets 64-bit size fields. The bound is well below 4 GiB, because deflating can make data
/// larger.
const ZIP64_FROM: u64 = 1 << 31;

/// Where a member's bytes come from. ROMs and segments are read only when their member is written.
enum Content {
    Bytes(Vec<u8>),
    Rom(RomId),
    /// The run's segments, one after another.
    Records,
}

struct Member {
    size: u64,
    content: Content,
}

impl From<Vec<u8>> for Member {
    fn from(bytes: Vec<u8>) -> Self {
        Self { size: bytes.len() as u64, content: Content::Bytes(bytes) }
    }
}

/// Checks a saved dump against its run, and then writes its bundle to `out`.
pub(super) fn write_bundle(reader: &Reader, dump: RomRef, out: impl Write) -> Result<()> {
    let dump = stored::load_dump(reader, dump)?;
    let last = stored::last_covered(reader, &dump)?;
    let members = members(reader, &dump, &last)?;
    check_layout(&dump, &members.iter().map(|(name, member)| (name.clone(), member.size)).collect())?;

    // With a fixed time and system, the same members always give the same zip.
    let options = SimpleFileOptions::default().compression_method(CompressionMethod::Deflated);
    let options = options.last_modified_time(DateTime::DEFAULT).system(System::Unix);
    let mut zip = ZipWriter::new_stream(Fused(Some(out)));
    for (name, Member { size, content }) in members {
        zip.start_file(name, options.large_file(size >= ZIP64_FROM)).map_err(unwritable)?;
        let mut write = |bytes: &[u8]| zip.write_all(bytes).map_err(unwritable);
        match content {
            Content::Bytes(bytes) => write(&bytes)?,
            Content::Rom(id) => write(reader.load(&id)?.bytes())?,
            Content::Records => reader.segments(&last).try_for_each(|segment| write(&segment?.bytes))?,
        }
    }
    zip.finish().map_err(unwritable)?.flush().map_err(unwritable)
}

/// The members of the bundle of `dump`, by name. `last` is the last segment that the dump covers.
fn members(reader: &Reader, dump: &Dump, last: &Segment) -> Result<BTreeMap<String, Member>> {
    let frozen = stored::refreeze(reader, dump)?;
    let mut leaves_to_prove = vec![reader.info(dump.id())?.index()];
    for seq in 0..=last.leaf.seq {
        leaves_to_prove.push(reader.numbered_segment(dump.run(), seq)?.index);
    }
    let mut members = BTreeMap::new();
    for pin in dump.pins() {
        let info = reader.info(&pin.id)?;
        leaves_to_prove.push(info.index());
        members.insert(object_name(pin.digest), Member { size: info.size(), content: Content::Rom(pin.id) });
    }
    let records = Member { size: frozen.records_size, content: Content::Records };
    members.insert(object_name(dump.fields().records_hash), records);
    for (digest, bytes) in frozen.objects {
        members.insert(object_name(digest), bytes.into());
    }
    members.insert(DUMP.into(), Vec::from(dump.text()).into());
    members.insert(PROOF.into(), reader.prove_leaves(leaves_to_prove)?.to_bytes().into());
    Ok(members)
}

/// A writer that discards everything after its first failure. A `ZipWriter` tries to finish its zip when it is dropped,
/// and would print to stderr if that failed too.
struct Fused<W>(Option<W>);

impl<W: Write> Write for Fused<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.0.as_mut().map_or(Ok(()), |out| out.write_all(bytes));
        written.map(|()| bytes.len()).inspect_err(|_| self.0 = None)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.as_mut().map_or(Ok(()), W::flush).inspect_err(|_| self.0 = None)
    }
}

fn unwritable(error: impl Into<ZipError>) -> Error {
    let source = match error.into() {
        ZipError::Io(error) => error,
        error => error.into(),
    };
    Error::io("cannot write the bundle", source)
}
