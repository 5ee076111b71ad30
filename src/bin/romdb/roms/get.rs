//! `get`. No byte is written until all of them have been checked.

use std::path::{Path, PathBuf};

use romdb::{Digest, Error, History, Result, RomRef};

use crate::context::Context;

#[derive(clap::Args)]
pub struct Get {
    /// Its id, its path or sha256:HEX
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
        let expected = expected.map(|hash| reader.load_expecting(&rom, hash)).transpose()?;
        if !self.records {
            return context.write_file(output, expected.map_or_else(|| reader.load(rom), Ok)?.bytes());
        }
        let history = expected.map_or_else(|| reader.load_history(rom), History::try_from)?;
        if history.turns_are_inferred() {
            context.out.note("this history was saved as Markdown, so its records are inferred from its headings");
        }
        let mut records =
            serde_json::to_vec(&history.turns()?).map_err(|error| Error::io("cannot write JSON", error.into()))?;
        records.push(b'\n');
        context.write_file(output, &records)
    }
}
