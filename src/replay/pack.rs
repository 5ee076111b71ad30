//! Writing a bundle.

use std::collections::BTreeMap;
use std::io::{self, Write};

use zip::result::ZipError;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, DateTime, System, ZipWriter};

use super::bundle::{DUMP, PROOF, check_layout, object_name};
use crate::archive::Reader;
use crate::base::error::{Error, Result};
use crate::base::id::{RomId, RomRef};

/// Deflate can grow what it cannot shrink, so a member takes 64-bit sizes well before 4 GiB.
const LARGE: u64 = 1 << 31;

enum Content {
    Bytes(Vec<u8>),
    Rom(RomId),
    Records,
}

impl Reader {
    /// Writes a saved dump as a [`Bundle`](super::Bundle), holding one ROM or segment in memory at a time.
    ///
    /// A bundle has everything that the run read and wrote, in the clear, and no erasure reaches it. Its proof is under
    /// the newest checkpoint, so its bytes are the same until the archive next changes.
    ///
    /// # Errors
    /// Those of [`load_dump`](Self::load_dump); *erased* if the run, a plan or a material is; *corrupt* or *untrusted*
    /// if one does not check; *limit*. These are found before anything is written. After *I/O*, discard the output.
    pub fn write_bundle(&self, dump: impl Into<RomRef>, out: impl Write) -> Result<()> {
        let dump = self.load_dump(dump)?;
        let (last, (survey, frozen)) = (self.last_covered(&dump)?, self.refreeze(&dump)?);
        let mut leaves = vec![self.info(dump.id())?.index()];
        for seq in 0..=last.leaf.seq {
            leaves.push(self.numbered_segment(dump.run(), seq)?.index);
        }
        let mut members = BTreeMap::new();
        for pin in dump.pins() {
            let info = self.info(&pin.id)?;
            leaves.push(info.index());
            members.insert(object_name(pin.digest), (info.size(), Content::Rom(pin.id)));
        }
        members.insert(object_name(dump.fields().records_hash), (survey.records_size(), Content::Records));
        let held = frozen.objects.into_iter().map(|(digest, bytes)| (object_name(digest), bytes));
        let held =
            held.chain([(DUMP.into(), dump.text().into()), (PROOF.into(), self.prove_leaves(leaves)?.to_bytes())]);
        members.extend(held.map(|(name, bytes)| (name, (bytes.len() as u64, Content::Bytes(bytes)))));
        check_layout(&dump, &members.iter().map(|(name, (size, _))| (name.clone(), *size)).collect())?;

        let options = SimpleFileOptions::default().compression_method(CompressionMethod::Deflated);
        let options = options.last_modified_time(DateTime::DEFAULT).system(System::Unix);
        let mut zip = ZipWriter::new_stream(Fused(Some(out)));
        for (name, (size, content)) in members {
            zip.start_file(name, options.large_file(size >= LARGE)).map_err(unwritable)?;
            let mut write = |bytes: &[u8]| zip.write_all(bytes).map_err(unwritable);
            match content {
                Content::Bytes(bytes) => write(&bytes)?,
                Content::Rom(id) => write(self.load(&id)?.bytes())?,
                Content::Records => self.segments(&last).try_for_each(|segment| write(&segment?.bytes))?,
            }
        }
        zip.finish().map_err(unwritable)?.flush().map_err(unwritable)
    }
}

/// Discards everything after a failure. A `ZipWriter` tries to finish when dropped, and prints to stderr if it cannot.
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
