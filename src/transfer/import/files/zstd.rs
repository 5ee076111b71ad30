//! Reading a file that Zstandard may have compressed (RFC 8878), as Codex does with its older rollouts.

use std::io::{self, BufRead, BufReader, Read};

use ruzstd::decoding::errors::{FrameDecoderError, ReadFrameHeaderError};
use ruzstd::decoding::{BlockDecodingStrategy, FrameDecoder};

use super::Seekable;
use crate::base::error::{Error, Result};

/// Whether a file that begins with these bytes is compressed. They may begin a Zstandard frame or a skippable frame.
pub(crate) fn is_compressed(magic: &[u8]) -> bool {
    matches!(magic, [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..])
}

/// The content of `file`, decompressed if need be. A compressed file is first checked to its end, because a saved ROM
/// is permanent.
pub(crate) fn unpacked<'a>(mut file: impl Seekable + 'a) -> Result<Box<dyn Read + 'a>> {
    let unreadable = |error| Error::io("cannot read it", error);
    let magic = super::magic(&mut file).and_then(|magic| file.rewind().map(|()| magic)).map_err(unreadable)?;
    if !is_compressed(&magic) {
        return Ok(Box::new(file));
    }
    io::copy(&mut Frames::new(&mut file), &mut io::sink()).map_err(|error| match error.raw_os_error() {
        Some(_) => unreadable(error),
        None => Error::invalid("its Zstandard compression is damaged or cut short").with_source(error),
    })?;
    file.rewind().map_err(unreadable)?;
    Ok(Box::new(Frames::new(file)))
}

/// Reads the content of all of a file's frames. `ruzstd`'s own reader stops after the first frame, and compares no
/// checksum.
struct Frames<R> {
    file: BufReader<R>,
    frame: FrameDecoder,
}

impl<R: Read> Frames<R> {
    fn new(file: R) -> Self {
        Self { file: BufReader::new(file), frame: FrameDecoder::new() }
    }

    fn begin_next_frame(&mut self) -> io::Result<()> {
        match self.frame.reset(&mut self.file) {
            Err(FrameDecoderError::ReadFrameHeaderError(ReadFrameHeaderError::SkipFrame { length, .. })) => {
                let skipped = io::copy(&mut (&mut self.file).take(length.into()), &mut io::sink())?;
                if skipped < length.into() { Err(io::ErrorKind::UnexpectedEof.into()) } else { Ok(()) }
            }
            begun => begun.map_err(io::Error::other),
        }
    }
}

impl<R: Read> Read for Frames<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.frame.can_collect() == 0 {
            if !self.frame.is_finished() {
                let one_block = BlockDecodingStrategy::UptoBlocks(1);
                self.frame.decode_blocks(&mut self.file, one_block).map_err(io::Error::other)?;
            } else if self
                .frame
                .get_checksum_from_data()
                .is_some_and(|sum| Some(sum) != self.frame.get_calculated_checksum())
            {
                return Err(io::Error::other("a checksum does not match"));
            } else if self.file.fill_buf()?.is_empty() {
                return Ok(0);
            } else {
                self.begin_next_frame()?;
            }
        }
        self.frame.read(buffer)
    }
}
