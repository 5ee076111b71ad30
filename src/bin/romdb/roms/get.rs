//! `get`: printing a ROM's content. No byte is written until all of them have been checked.

use std::path::{Path, PathBuf};

use romdb::{Digest, Error, ErrorCause, History, Reader, Result, RomRef};

use crate::context::Context;

#[derive(clap::Args)]
pub struct Get {
    /// Its id, its path or sha256:HEX, which may also be a digest that a dump refers to
    rom: String,
    /// Print nothing unless the ROM has this digest or ROM hash
    #[arg(long, value_name = "HASH")]
    expect: Option<String>,
    /// Write to this file, whole or not at all
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Print a history's records as one JSON array
    #[arg(long)]
    records: bool,
}

impl Get {
    pub fn run(self, context: &Context) -> Result<()> {
        let rom: RomRef = self.rom.parse()?;
        let expected = self.expect.as_deref().map(str::parse::<Digest>).transpose()?;
        let output = self.output.as_deref().unwrap_or(Path::new("-"));
        let reader = context.reader()?;
        if !self.records {
            return context.write_file(output, &content(&reader, &rom, expected)?);
        }
        let history = match expected {
            Some(hash) => History::try_from(reader.load_expecting(&rom, hash)?)?,
            None => reader.load_history(rom)?,
        };
        if history.turns_are_inferred() {
            context.out.note("this history was saved as Markdown, so its records are inferred from its headings");
        }
        let mut records =
            serde_json::to_vec(&history.turns()?).map_err(|error| Error::io("cannot write JSON", error.into()))?;
        records.push(b'\n');
        context.write_file(output, &records)
    }
}

/// A ROM's bytes, or else those that a dump refers to by this digest.
fn content(reader: &Reader, rom: &RomRef, expected: Option<Digest>) -> Result<Vec<u8>> {
    match (expected.map_or_else(|| reader.load(rom), |hash| reader.load_expecting(rom, hash)), rom) {
        (Err(error), &RomRef::Digest(digest)) if error.known_cause() == Some(&ErrorCause::RomNotFound) => {
            let object = reader.dump_object(digest, |_| Ok(true))?;
            if let Some(expected) = expected {
                object.expect_digest(expected)?;
            }
            Ok(object.into_bytes())
        }
        (loaded, _) => Ok(loaded?.into_bytes()),
    }
}
