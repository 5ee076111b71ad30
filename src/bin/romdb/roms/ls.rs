//! `ls`: listing ROMs. The list is streamed, so its memory does not grow with the archive.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::process::ExitCode;

use romdb::{
    Digest, Error, ErrorKind, Filter, Inventory, InventoryFormat, Reader, Result, RomInfo, RomKind, RomPrefix,
};

use crate::context::Context;
use crate::exit;
use crate::filter::Filters;
use crate::output::{Output, Text, actor, count, size, style, time};

/// Terminal columns for a title.
const TITLE_WIDTH: usize = 60;
/// How much of an inventory is written together.
const BATCH_BYTES: usize = 64 << 10;

#[derive(clap::Args)]
pub struct Ls {
    /// The start of an id or a path, such as dsl://agent/; or sha256:HEX, for the names of those bytes
    prefix: Option<String>,
    /// Also give each ROM's digest, and each history's title and start
    #[arg(short, long)]
    long: bool,
    /// Print an inventory, whose paths are relative to a PREFIX that ends in a slash
    #[arg(long, conflicts_with = "long")]
    format: Option<Format>,
    #[command(flatten)]
    filters: Filters,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Sha256sum,
    Csv,
}

impl From<Format> for InventoryFormat {
    fn from(format: Format) -> Self {
        match format {
            Format::Sha256sum => Self::Sha256sum,
            Format::Csv => Self::Csv,
        }
    }
}

#[derive(serde::Serialize)]
struct Row {
    #[serde(flatten)]
    info: RomInfo,
    #[serde(flatten)]
    about: Option<About>,
}

/// What a history's front matter says of its conversation.
#[derive(serde::Serialize)]
struct About {
    title: Option<String>,
    source_id: Option<String>,
    started_at: Option<String>,
}

impl Ls {
    pub fn run(self, context: &Context) -> Result<ExitCode> {
        let (out, filter) = (&context.out, self.filters.parse()?);
        if self.format.is_some() && out.is_json() {
            return Err(Error::new(ErrorKind::Invalid, "--format and --json each choose the output; give only one"));
        }
        let needs_pin = self.long || self.format == Some(Format::Sha256sum);
        let reader = if needs_pin { context.reader() } else { context.ledger_reader() }?;
        let scope = Scope::parse(self.prefix.as_deref().unwrap_or_default())?;
        let problems = Problems { out, code: Cell::new(ExitCode::SUCCESS) };
        let roms = scope.list(&reader, filter)?.filter_map(|rom| rom.map_err(|error| problems.report(&error)).ok());
        let listed = match self.format {
            Some(format) => print_inventory(out, reader.inventory(format.into())?, &scope, roms)?,
            None => self.print_rows(&reader, &problems, roms)?,
        };
        if listed == 0 && problems.code.get() == ExitCode::SUCCESS && !out.is_json() {
            match (&scope, &self.prefix) {
                (_, Some(prefix)) if prefix.starts_with("stream:") => {
                    out.note("a stream is not a ROM; `romdb streams` lists those")
                }
                _ if self.filters.are_given() => out.note("no ROM matches"),
                (Scope::Digest(digest), _) => out.note(format_args!("no ROM has the digest {digest}")),
                (_, Some(prefix)) => out.note(format_args!("no ROM's id or path starts with `{prefix}`")),
                (_, None) if reader.streams("").next().is_some() => {
                    out.note("the archive has no ROMs; `romdb streams` lists its streams")
                }
                (_, None) => out.note("the archive has no ROMs"),
            }
        }
        Ok(problems.code.get())
    }

    /// Prints a table or JSON, and returns how many ROMs that was.
    fn print_rows(
        &self,
        reader: &Reader,
        problems: &Problems<'_>,
        roms: impl Iterator<Item = RomInfo>,
    ) -> Result<usize> {
        let rows = roms.map(|info| {
            let about = (self.long && info.id().kind() == RomKind::History).then(|| {
                About::of(reader.history_fields(info.id()).unwrap_or_else(|error| {
                    // The row itself says that a ROM is erased or untrusted.
                    if !matches!(error.kind(), ErrorKind::Erased | ErrorKind::Untrusted) {
                        problems.report(&error);
                    }
                    BTreeMap::new()
                }))
            });
            Ok(Row { info, about })
        });
        let headers = ["ID", ">SIZE", "SAVED", "BY", "DIGEST", "STARTED", "TITLE"];
        problems.out.list(&headers[..if self.long { 7 } else { 4 }], rows, Row::cells)
    }
}

/// What the argument selects.
enum Scope<'a> {
    /// The names of some bytes.
    Digest(Digest),
    /// The ROMs under a prefix that ends in a slash.
    Folder(RomPrefix),
    /// The ROMs whose id or path starts with any other text.
    Start(&'a str),
}

impl<'a> Scope<'a> {
    fn parse(text: &'a str) -> Result<Self> {
        if text.get(.."sha256:".len()).is_some_and(|start| start.eq_ignore_ascii_case("sha256:")) {
            return text.parse().map(Self::Digest);
        }
        // No id or path starts with 64 hex digits.
        let digest = text.parse().map(Self::Digest);
        Ok(digest.or_else(|_| text.parse().map(Self::Folder)).unwrap_or(Self::Start(text)))
    }

    fn list(&self, reader: &Reader, filter: Filter) -> Result<Box<dyn Iterator<Item = Result<RomInfo>>>> {
        Ok(match self {
            Self::Digest(digest) => {
                let (names, reader) = (reader.list_digest(*digest)?.into_iter(), reader.clone());
                Box::new(names.filter_map(move |rom| {
                    filter.keeps(&reader, &rom).map(|is_kept| is_kept.then_some(rom)).transpose()
                }))
            }
            Self::Folder(prefix) => Box::new(reader.list(prefix.as_str()).matching(filter)),
            Self::Start(start) => Box::new(reader.list(start).matching(filter)),
        })
    }
}

/// Reports errors as the listing goes on, so that one damaged ROM does not hide the others.
struct Problems<'a> {
    out: &'a Output,
    code: Cell<ExitCode>,
}

impl Problems<'_> {
    fn report(&self, error: &Error) {
        self.out.error(error);
        self.code.set(exit::of(error));
    }
}

/// Prints an inventory, and returns how many ROMs it has.
fn print_inventory(
    out: &Output,
    mut inventory: Inventory,
    scope: &Scope<'_>,
    roms: impl Iterator<Item = RomInfo>,
) -> Result<usize> {
    if let Scope::Folder(prefix) = scope {
        inventory = inventory.relative_to(prefix.clone());
    }
    let (mut text, mut listed) = (inventory.header()?, 0);
    for rom in roms.take_while(|_| !out.is_closed()) {
        text += &inventory.line(&rom)?;
        listed += 1;
        if text.len() >= BATCH_BYTES {
            out.document(std::mem::take(&mut text).as_bytes())?;
        }
    }
    out.document(text.as_bytes())?;
    let erased = inventory.finish().map_err(|error| error.with_help("`romdb verify` lists them"))?;
    if erased > 0 {
        let erased = count(erased, "erased ROM");
        out.warn(format_args!("the inventory has {erased} only in comments, which `sha256sum -c` skips"));
    }
    Ok(listed)
}

impl About {
    fn of(mut fields: BTreeMap<String, String>) -> Self {
        let [title, source_id, started_at] = ["title", "source_id", "started_at"].map(|key| fields.remove(key));
        Self { title, source_id, started_at }
    }
}

impl Row {
    fn cells(&self) -> Vec<Text> {
        let info = &self.info;
        let mut cells = vec![
            info.id().as_str().into(),
            if info.is_erased() { style::warning("erased") } else { size(info.size()).into() },
            time(info.saved_at()).into(),
            Text::from(actor(info.saved_by(), info.signed_by()))
                + style::bad(if info.is_trusted() { "" } else { " (untrusted)" }),
            style::dim(format_args!("{:.12}", info.digest().to_hex())),
        ];
        if let Some(About { title, started_at, .. }) = &self.about {
            let started = started_at.as_deref().and_then(|text| text.parse().ok()).map(time);
            cells.push(started.unwrap_or_default().into());
            cells.push(Text::from(title.as_deref().unwrap_or_default()).truncated(TITLE_WIDTH));
        }
        cells
    }
}
