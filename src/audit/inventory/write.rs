//! Writing an inventory: a line for each ROM, for `sha256sum -c` or for a spreadsheet.

use crate::archive::{Reader, RomInfo};
use crate::base::error::{Error, ErrorCause, ErrorKind, Result};
use crate::base::prefix::RomPrefix;

const CSV_COLUMNS: [&str; 9] =
    ["path", "digest", "size", "saved_at", "saved_by", "signed_by", "erased", "trusted", "id"];

/// The form of an [`Inventory`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum InventoryFormat {
    /// What GNU `sha256sum` prints, and `sha256sum -c` checks.
    ///
    /// The format cannot say that a ROM is erased or untrusted. Such a ROM's line is therefore a comment, which begins
    /// with `# erased: ` or `# untrusted: `, and which `sha256sum -c` skips.
    Sha256sum,
    /// RFC 4180, with the columns `path`, `digest`, `size`, `saved_at`, `saved_by`, `signed_by`, `erased`, `trusted`
    /// and `id`. An apostrophe goes before text that a spreadsheet could take for a formula.
    Csv,
}

/// Lays out an inventory one line at a time, so that a listing of any length can be streamed.
/// [`Reader::inventory`] makes one.
///
/// A line gives the ROM's [path](crate::RomId::path), which is where an export puts it, unless the inventory is
/// [relative to a prefix](Self::relative_to).
///
/// ```
/// # let folder = tempfile::tempdir().unwrap();
/// # let archive = romdb::Archive::create(folder.path().join("agent.romdb"), romdb::Key::generate()?)?;
/// use romdb::{InventoryFormat, RomPrefix};
///
/// let prefix: RomPrefix = "material://docs/2026/".parse()?;
/// let saved = archive.save_material(&prefix.join("a/b.txt")?, "Refunds need an approval.")?;
///
/// let mut inventory = archive.inventory(InventoryFormat::Sha256sum)?.relative_to(prefix.clone());
/// let mut text = inventory.header()?;
/// for rom in archive.list(prefix.as_str()) {
///     text += &inventory.line(&rom?)?;
/// }
/// assert_eq!(inventory.finish()?, 0);
/// assert_eq!(text, format!("{}  a/b.txt\n", saved.digest().to_hex()));
/// # Ok::<(), romdb::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Inventory {
    reader: Reader,
    format: InventoryFormat,
    prefix: Option<RomPrefix>,
    /// How many lines are comments because their ROM is erased.
    erased: u64,
    /// How many lines are comments because their ROM's signer is not trusted.
    untrusted: u64,
}

impl Inventory {
    pub(in crate::audit) fn new(reader: &Reader, format: InventoryFormat) -> Result<Self> {
        // A line of `sha256sum` has no place to say that the archive is unpinned.
        if format == InventoryFormat::Sha256sum {
            reader.require_readable()?;
        }
        Ok(Self { reader: reader.clone(), format, prefix: None, erased: 0, untrusted: 0 })
    }

    /// Gives each ROM by its path in a folder that stands for `prefix`. That is the rest of its id, with the extension of
    /// its kind unless it is a material.
    pub fn relative_to(mut self, prefix: RomPrefix) -> Self {
        self.prefix = Some(prefix);
        self
    }

    /// What comes before the first ROM's line. It is empty unless the format has a header.
    ///
    /// # Errors
    /// Only *internal*, for a bug in romdb.
    pub fn header(&self) -> Result<String> {
        match self.format {
            InventoryFormat::Sha256sum => Ok(String::new()),
            InventoryFormat::Csv => csv_record(CSV_COLUMNS),
        }
    }

    /// The line for `rom`, with its line end.
    ///
    /// # Errors
    /// *Invalid* if the inventory is relative to a prefix that `rom` is not under.
    pub fn line(&mut self, rom: &RomInfo) -> Result<String> {
        let id = rom.id();
        let path = match &self.prefix {
            Some(prefix) => {
                prefix.file_path(id).ok_or_else(|| Error::invalid(format!("{id} is not under {prefix}")))?
            }
            None => id.path(),
        };
        match self.format {
            InventoryFormat::Sha256sum => Ok(sha256sum_line(self.comment_for(rom)?, rom, &path)),
            InventoryFormat::Csv => csv_record([
                &path,
                &rom.digest().to_string(),
                &rom.size().to_string(),
                &rom.saved_at().to_string(),
                rom.saved_by(),
                rom.signed_by(),
                &rom.is_erased().to_string(),
                &rom.is_trusted().to_string(),
                id.as_str(),
            ]),
        }
    }

    /// Ends the inventory, and says how many erased ROMs it has only as comments, which `sha256sum -c` skips.
    ///
    /// # Errors
    /// *Untrusted* if it has a ROM only as a comment because the ROM's signer is not trusted.
    pub fn finish(self) -> Result<u64> {
        if self.untrusted == 0 {
            return Ok(self.erased);
        }
        Err(Error::untrusted(format!(
            "the inventory is incomplete: no trusted key vouches for {} of its ROMs, so their lines are comments",
            self.untrusted
        ))
        .with_cause(ErrorCause::KeyRevoked))
    }

    /// What goes before the ROM's line to make it a comment, if it must be one.
    fn comment_for(&mut self, rom: &RomInfo) -> Result<&'static str> {
        if rom.is_erased() {
            self.erased += 1;
            return Ok("# erased: ");
        }
        // No ROM of an unpinned archive is trusted. `info` refuses only those whose signer the archive itself distrusts.
        match (!rom.is_trusted()).then(|| self.reader.info(rom.id())).transpose() {
            Err(error) if error.kind() == ErrorKind::Untrusted => {
                self.untrusted += 1;
                Ok("# untrusted: ")
            }
            checked => checked.map(|_| ""),
        }
    }
}

fn sha256sum_line(comment: &str, rom: &RomInfo, path: &str) -> String {
    let hex = rom.digest().to_hex();
    if path.contains(['\\', '\n', '\r']) {
        // A backslash before the digest says that the name has escapes.
        let path = path.replace('\\', r"\\").replace('\n', r"\n").replace('\r', r"\r");
        return format!("{comment}\\{hex}  {path}\n");
    }
    // `sha256sum` takes a bare `-` for standard input.
    format!("{comment}{hex}  {}\n", if path == "-" { "./-" } else { path })
}

fn csv_record(cells: [&str; CSV_COLUMNS.len()]) -> Result<String> {
    let failed = |error| Error::internal("cannot write CSV to memory").with_source(error);
    let mut bytes = Vec::new();
    let mut writer =
        csv::WriterBuilder::new().terminator(csv::Terminator::CRLF).buffer_capacity(512).from_writer(&mut bytes);
    writer.write_record(cells.map(as_text)).map_err(failed)?;
    writer.flush().map_err(|error| failed(error.into()))?;
    drop(writer);
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

/// `cell` with an apostrophe at each place where a spreadsheet could begin a formula.
///
/// Those places are the cell's start and what follows a semicolon, a tab or a line break, because a spreadsheet that is
/// set up for another separator begins a cell there. An apostrophe that is already at such a place gets one too, so
/// dropping one apostrophe from each place gives the text back.
fn as_text(cell: &str) -> String {
    let mut text = String::with_capacity(cell.len());
    for piece in cell.split_inclusive([';', '\t', '\r', '\n']) {
        let first_shown = piece.trim_start_matches(|c: char| c.is_whitespace() || c == '"');
        if first_shown.starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠'])
            || piece.starts_with(['\'', '\t', '\r'])
        {
            text.push('\'');
        }
        text.push_str(piece);
    }
    text
}
