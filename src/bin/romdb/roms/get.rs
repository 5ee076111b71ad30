//! `get`: printing a ROM's content, or writing a prefix to a folder.
//!
//! No byte is written before it has been checked. A file appears whole or not at all. A pipe cannot take back what it
//! was given, so it gets nothing until all the bytes have been checked, unless they are too many to hold.

use std::io::{self, IsTerminal, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::str::FromStr;

use romdb::{
    Digest, Error, ErrorCause, ErrorKind, History, Reader, Result, RomId, RomPrefix, RomReader, RomRef, limits,
};

use super::suggest_prefix;
use crate::context::Context;
use crate::output::{Unit, size};
use crate::output_file::cannot_write;
use crate::signals;
use crate::transfer::folder;

/// The most bytes that are held back until all have been checked.
const HELD_BYTES: u64 = limits::ROM_BYTES as u64;

#[derive(clap::Args)]
pub struct Get {
    /// Its id, its path or sha256:HEX, which may also be a digest that a dump refers to. With -o, also a PREFIX/
    rom: String,
    /// Print nothing unless the ROM has this digest or ROM hash
    #[arg(long, value_name = "HASH")]
    expect: Option<String>,
    /// Write to this file, whole or not at all. For a PREFIX/, write into this folder and replace no file
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Print a history's records as one JSON array
    #[arg(long)]
    records: bool,
    /// Print the source from which a history was imported, byte for byte
    #[arg(long, conflicts_with_all = ["records", "range"])]
    original: bool,
    /// Only these bytes, counted from 0 and without END. Either end may be left out
    #[arg(long, value_name = "START..END", conflicts_with = "records")]
    range: Option<ByteRange>,
}

impl Get {
    pub fn run(self, context: &Context) -> Result<()> {
        let output = self.output.as_deref().unwrap_or(Path::new("-"));
        if let Ok(prefix) = self.rom.parse::<RomPrefix>()
            && self.means_prefix(context, &prefix)?
        {
            return self.write_folder(context, &prefix, output);
        }
        let rom: RomRef = self.rom.parse()?;
        let expected = self.expect.as_deref().map(str::parse::<Digest>).transpose()?;
        let reader = context.reader()?;
        if self.records {
            return context.write_file(output, &records(context, &reader, &rom, expected)?);
        }
        if self.original {
            if let Some(expected) = expected {
                reader.info(&rom)?.expect_hash(expected)?;
            }
            return write_original(context, output, &reader, &rom);
        }
        let range = self.range.unwrap_or_default();
        match (reader.open_rom(&rom), &rom) {
            (Err(error), &RomRef::Digest(digest)) if error.known_cause() == Some(&ErrorCause::RomNotFound) => {
                let object = reader.dump_object(digest)?;
                if let Some(expected) = expected {
                    object.expect_digest(expected)?;
                }
                let range = range.within(&rom, object.bytes().len() as u64)?;
                context.write_file(output, &object.bytes()[range.start as usize..range.end as usize])
            }
            (opened, _) => {
                let mut content = opened.map_err(|error| suggest_prefix(&reader, &rom, error))?;
                if let Some(expected) = expected {
                    content.info().expect_hash(expected)?;
                }
                let range = range.within(&rom, content.info().size())?;
                content.seek(SeekFrom::Start(range.start)).map_err(|error| Error::io("cannot seek", error))?;
                write(context, output, content, range.end - range.start)
            }
        }
    }

    /// Whether the argument, which ends in a slash, is meant as a prefix. `material://a/b/` is also a way to write the
    /// id `material://a/b`, and means that unless it has ROMs under it.
    fn means_prefix(&self, context: &Context, prefix: &RomPrefix) -> Result<bool> {
        Ok(self.rom.parse::<RomId>().is_err() || context.reader_quiet()?.list(prefix.as_str()).next().is_some())
    }

    fn write_folder(&self, context: &Context, prefix: &RomPrefix, output: &Path) -> Result<()> {
        let refusal =
            |help| Error::new(ErrorKind::Invalid, format!("{prefix} is a prefix, not one ROM")).with_help(help);
        if output == Path::new("-") {
            return Err(refusal("name a folder for its files with -o FOLDER"));
        }
        if self.expect.is_some() || self.records || self.original || self.range.is_some() {
            return Err(refusal("leave out --expect, --records, --original and --range"));
        }
        folder::write(context, &context.reader()?, prefix, output)
    }
}

/// A history's records, as one line of JSON.
fn records(context: &Context, reader: &Reader, rom: &RomRef, expected: Option<Digest>) -> Result<Vec<u8>> {
    let history = match expected {
        Some(hash) => History::try_from(reader.load_expecting(rom, hash)?)?,
        None => reader.load_history(rom)?,
    };
    if history.turns_are_inferred() {
        context.out.note("this history was saved as Markdown, so its records are inferred from its headings");
    }
    let mut records =
        serde_json::to_vec(&history.turns()?).map_err(|error| Error::io("cannot write JSON", error.into()))?;
    records.push(b'\n');
    Ok(records)
}

/// Writes the source of an imported history to the file `output`, or to stdout for `-`.
fn write_original(context: &Context, output: &Path, reader: &Reader, history: &RomRef) -> Result<()> {
    let (mut pieces, mut held) = (reader.original(history)?, Vec::new());
    while held.len() as u64 <= HELD_BYTES {
        match pieces.next() {
            Some(piece) => held.extend(piece?),
            None => return context.write_file(output, &held),
        }
    }
    let mut pieces = std::iter::once(Ok(held)).chain(pieces).take_while(|_| !context.out.is_closed());
    if output != Path::new("-") {
        return signals::tidily(|go_on| {
            context.write_file_with(output, |file| {
                let mut write = |bytes: Vec<u8>| file.write_all(&bytes).map_err(|error| cannot_write(output, error));
                pieces.try_for_each(|piece| go_on().and_then(|()| write(piece?)))
            })
        });
    }
    if io::stdout().is_terminal() {
        return Err(Error::new(ErrorKind::Invalid, "the original is too much for a terminal")
            .with_help("redirect the output to a file"));
    }
    pieces.try_for_each(|piece| context.out.document(&piece?))
}

/// Writes the next `length` bytes of `content` to the file `output`, or to stdout for `-`.
fn write(context: &Context, output: &Path, content: RomReader, length: u64) -> Result<()> {
    let is_stdout = output == Path::new("-");
    let is_stream = is_stdout || output.metadata().is_ok_and(|existing| !existing.is_file());
    if is_stream && length <= HELD_BYTES {
        let mut held = Vec::with_capacity(length as usize);
        copy(context, content, length, |bytes| {
            held.extend_from_slice(bytes);
            Ok(())
        })?;
        return context.write_file(output, &held);
    }
    if !is_stdout {
        return signals::tidily(|go_on| {
            context.write_file_with(output, |file| {
                let mut write = |bytes: &[u8]| file.write_all(bytes).map_err(|error| cannot_write(output, error));
                copy(context, content, length, |bytes| go_on().and_then(|()| write(bytes)))
            })
        });
    }
    if io::stdout().is_terminal() {
        return Err(Error::new(ErrorKind::Invalid, format!("{} is too much for a terminal", size(length)))
            .with_help("redirect the output to a file, or ask for a part with --range"));
    }
    copy(context, content, length, |bytes| context.out.document(bytes))
}

/// Passes the next `length` bytes of `content` to `take`, piece by piece. It stops early once nobody reads stdout.
fn copy(
    context: &Context,
    mut content: RomReader,
    length: u64,
    mut take: impl FnMut(&[u8]) -> Result<()>,
) -> Result<()> {
    let bar =
        (length > limits::CHUNKED_BYTES as u64).then(|| context.out.progress("reading", Unit::Bytes, Some(length)));
    let mut left = length;
    while left > 0 && !context.out.is_closed() {
        let bytes = content.next_bytes()?;
        if bytes.is_empty() {
            return Err(Error::new(ErrorKind::Internal, "romdb has a bug: a ROM ended before its size"));
        }
        let bytes = &bytes[..left.min(bytes.len() as u64) as usize];
        take(bytes)?;
        left -= bytes.len() as u64;
        if let Some(bar) = &bar {
            bar.set_position(length - left);
        }
    }
    Ok(())
}

/// The value of `--range`. The default is every byte.
#[derive(Clone, Copy, Default)]
struct ByteRange {
    start: u64,
    end: Option<u64>,
}

impl ByteRange {
    /// The range within the `size` bytes of `rom`. It is never cut short in silence.
    fn within(self, rom: &RomRef, size: u64) -> Result<std::ops::Range<u64>> {
        let end = self.end.unwrap_or(size);
        if self.start.max(end) <= size {
            return Ok(self.start..end);
        }
        Err(Error::new(ErrorKind::Invalid, format!("the range goes past the end of {rom}, which has {size} bytes"))
            .with_help("START.. gives every byte from START on"))
    }
}

impl FromStr for ByteRange {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const FORM: &str = "write two numbers of bytes, as in 100..200, 100.. or ..200";
        let (start, end) = text.split_once("..").ok_or(FORM)?;
        let number = |text: &str| (!text.is_empty()).then(|| text.parse::<u64>()).transpose().or(Err(FORM));
        let (start, end) = (number(start)?.unwrap_or(0), number(end)?);
        if end.is_some_and(|end| end < start) { Err("END is before START") } else { Ok(Self { start, end }) }
    }
}
