//! Reading a list of digests as people and their tools save one.
//!
//! A line that is skipped or misread would let a missing file pass as present. So a line is either blank, a comment,
//! a table's header, or exactly one digest, and any other line is an error.

use crate::base::digest::Digest;
use crate::base::error::{Error, Result};
use crate::base::limits;

/// What a table's column of digests may be called, the surest name first.
const DIGEST_COLUMNS: [&str; 5] = ["sha256", "sha-256", "digest", "hash", "checksum"];
const DELIMITERS: [u8; 3] = *b",;\t";
/// What BSD's tools and OpenSSL print before a file's name. Old versions of OpenSSL print nothing for standard input.
const TAGS: [&str; 4] = ["SHA256", "SHA2-256", "SHA-256", ""];
/// No path is this long, so a longer line has lost its line ends.
const LINE_BYTES: usize = 64 << 10;

/// Reads a list of SHA-256 digests, in order and with any repeats.
///
/// | A line may be | As written by |
/// |---|---|
/// | `HEX` or `sha256:HEX`, in either letter case, in quotes or not | People, and scripts |
/// | `HEX  NAME`, `HEX *NAME` or `\HEX  NAME` | `sha256sum`, `shasum` |
/// | `SHA256 (NAME) = HEX` or `SHA2-256(NAME)= HEX` | BSD's `sha256`, `sha256sum --tag`, OpenSSL |
/// | A row of a table, under a header with a column `sha256`, `digest`, `hash` or `checksum` | An [`Inventory`](crate::Inventory), a spreadsheet |
/// | Blank, or a comment that begins with `#` | |
///
/// The text may be UTF-8, or UTF-16 with a byte order mark, and have any line ends. Names are not read, so they may be
/// in any encoding.
///
/// ```
/// let digest = romdb::Digest::of("abc");
/// let list = format!("# release 7\r\n{}  notes.txt\r\n\r\n{digest}\r\n", digest.to_hex());
/// assert_eq!(romdb::parse_digest_list(list.as_bytes())?, [digest, digest]);
/// # Ok::<(), romdb::Error>(())
/// ```
///
/// # Errors
/// *Invalid* for any other line, which the message names, and for a list with no digest. *Limit* past
/// [`limits::DIGEST_LIST_BYTES`].
pub fn parse_digest_list(bytes: &[u8]) -> Result<Vec<Digest>> {
    limits::check("the list", bytes.len(), limits::DIGEST_LIST_BYTES)?;
    let (text, ..) = encoding_rs::UTF_8.decode(bytes);
    let (mut digests, mut offset) = (Vec::new(), 0);
    for piece in text.split_inclusive(['\r', '\n']) {
        let start = offset;
        offset += piece.len();
        let line = trim(piece);
        if line.len() > LINE_BYTES {
            return Err(bad_line(&text, start, "is too long to be one line of a list"));
        }
        if line.starts_with('#') || line.bytes().all(|byte| DELIMITERS.contains(&byte)) {
            continue;
        }
        if let Some(digest) = digest_in(line) {
            digests.push(digest);
        } else if let Some(table) = digests.is_empty().then(|| Table::under(piece)).flatten() {
            digests = table.read(&text, start)?;
            break;
        } else if !is_separator_hint(line) {
            return Err(bad_line(&text, start, "does not give one SHA-256 digest"));
        }
    }
    if digests.is_empty() {
        return Err(Error::invalid("the list has no digest").with_help("check the command or the file that made it"));
    }
    Ok(digests)
}

/// Drops white space, and the byte order mark that is left in the middle where two files were joined.
fn trim(text: &str) -> &str {
    text.trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}')
}

/// Whether `line` is one like `sep=;`, which tells Excel a table's delimiter.
fn is_separator_hint(line: &str) -> bool {
    line.strip_prefix("sep=").is_some_and(|delimiter| delimiter.len() <= 1)
}

/// The one digest that `line` gives.
fn digest_in(line: &str) -> Option<Digest> {
    // Some tools put a NUL between entries, so such a line may hold many.
    if line.contains('\0') {
        return None;
    }
    // In the formats that give a name, the digest has a fixed place. The name may then be anything, even a digest.
    let unescaped = line.strip_prefix('\\').unwrap_or(line);
    if let Some((hex, name)) = unescaped.split_at_checked(64)
        && (name.starts_with("  ") || name.starts_with(" *"))
        && let Ok(digest) = hex.parse()
    {
        return Some(digest);
    }
    if let Some((tag, rest)) = unescaped.split_once('(')
        && TAGS.iter().any(|known| known.eq_ignore_ascii_case(tag.trim_end()))
    {
        return rest.rsplit_once(')')?.1.trim_start().strip_prefix('=')?.parse().ok();
    }
    // Any other line begins with its digest, and has no second one.
    let uncommented = line.split_once('#').map_or(line, |(before, _)| before);
    let words = uncommented.split(|c: char| c.is_whitespace() || ",;\"'“”‘’".contains(c));
    let mut words = words.filter(|word| !word.is_empty());
    let digest = words.next()?.parse().ok()?;
    words.all(|word| word.parse::<Digest>().is_err()).then_some(digest)
}

/// A table whose header names a column of digests.
struct Table {
    delimiter: u8,
    column: usize,
}

impl Table {
    /// The table that begins with `header`, if that is a header.
    fn under(header: &str) -> Option<Self> {
        let with = |delimiter| {
            let cells = rows(header, delimiter).next()?.ok()?;
            let named = |name: &&str| cells.iter().position(|cell| trim(cell).eq_ignore_ascii_case(name));
            Some((cells.len(), Self { delimiter, column: DIGEST_COLUMNS.iter().find_map(named)? }))
        };
        DELIMITERS.into_iter().rev().filter_map(with).max_by_key(|(cells, _)| *cells).map(|(_, table)| table)
    }

    /// The digests of the table whose header is at `start` in `text`.
    fn read(&self, text: &str, start: usize) -> Result<Vec<Digest>> {
        let (mut digests, mut header) = (Vec::new(), None);
        for row in rows(&text[start..], self.delimiter) {
            let row = row.map_err(|error| Error::invalid("the table cannot be read").with_source(error))?;
            let header = header.get_or_insert_with(|| row.clone());
            let offset = start + row.position().map_or(0, |position| position.byte() as usize);
            if row.iter().any(hides_rows) {
                return Err(bad_line(text, offset, "opens a quote that takes in the rows after it"));
            }
            let (cell, name) = (trim(row.get(self.column).unwrap_or_default()), &header[self.column]);
            match cell.parse() {
                Ok(digest) => digests.push(digest),
                Err(_) if cell == trim(name) || row.iter().all(|cell| trim(cell).is_empty()) => {}
                // A path may begin with `#` too, so only a row with no other cell is a comment.
                Err(_) if row[0].starts_with('#') && row.iter().skip(1).all(str::is_empty) => {}
                Err(_) => return Err(bad_line(text, offset, &format!("has no SHA-256 digest under `{name}`"))),
            }
        }
        Ok(digests)
    }
}

fn rows(text: &str, delimiter: u8) -> csv::StringRecordsIntoIter<&[u8]> {
    csv::ReaderBuilder::new()
        .delimiter(delimiter)
        .has_headers(false)
        .flexible(true)
        .from_reader(text.as_bytes())
        .into_records()
}

/// Whether a later line of `cell` has a digest. That is a row which a quote that was never closed has taken in.
fn hides_rows(cell: &str) -> bool {
    let later_lines = cell.split_once(['\r', '\n']).map_or("", |(_, later)| later);
    later_lines.split(|c: char| !c.is_ascii_hexdigit()).any(|digits| digits.len() == 64)
}

/// The error for the first line that is not empty, from `offset` on.
fn bad_line(text: &str, offset: usize, fault: &str) -> Error {
    let rest = text[text.floor_char_boundary(offset)..].trim_start_matches(['\r', '\n']);
    let before = &text[..text.len() - rest.len()];
    let number = before.matches(['\r', '\n']).count() - before.matches("\r\n").count() + 1;
    let line = rest.split(['\r', '\n']).next().unwrap_or_default();
    Error::invalid(format!("line {number} {fault}: `{line:.160}`")).with_help(
        "give one digest of 64 hex digits a line, bare or as `sha256sum` prints it, or a table with a `sha256` column; \
         begin a comment with `#`",
    )
}
