//! HistoryROM Markdown, byte for byte as AIKernel writes and reads it.

mod bar;
mod body;
mod canonical;
mod conversation;
mod front_matter;
mod identity;
mod options;
mod records;
mod stages;
mod turn;
mod yaml;

pub(crate) use bar::{Bar, Remains, imported_name, series_of};
pub(crate) use body::Heading;
pub(crate) use conversation::{Conversation, Mark, Reach};
pub(crate) use front_matter::FrontMatter;
pub(crate) use identity::{CLAUDE_CODE, Identity, PARENT_KEY};
pub use options::HistoryOptions;
pub(crate) use stages::{PLAIN_KEY, ShortHash, each_beginning, plain_messages};
pub use turn::Turn;
pub(crate) use turn::{EachTurn, TurnText, with_lf_only, without_crlf};

use crate::base::digest::Digest;
use crate::base::error::{Error, ErrorCause, Location, Result};
use crate::base::id::{RomId, RomKind};
use crate::base::{limits, text};
use crate::format::plan::Warning;

const SOURCE_KIND: &str = "chat_history";
const RECORDS_ERROR: &str = "CHAT_HISTORY_ROM_ERROR";
/// The line of a front matter that marks a `.rom` file of AIKernel's scraper.
const SCRAPER_TAG: &str = "\n    - 'scraped'\n";
/// What follows the digits of the hash.
const CLOSING: &str = "'\n---\n";

/// A chat history whose embedded hash, id and `source_kind` have been checked.
///
/// ```
/// use romdb::{History, HistoryOptions, Turn};
///
/// let id = "history://agent/demo".parse()?;
/// let turns = [Turn::new("user", "What follows\n\n## Turn:2?", "2026-06-04T09:30:00Z".parse()?)];
/// let history = History::from_turns(&id, &turns, &HistoryOptions::new().field("title", "Headings"))?;
/// assert_eq!(history.turns()?, turns);
///
/// let copy = History::from_markdown(&id, history.markdown())?;
/// assert_eq!((copy.rom_hash(), copy.title()), (history.rom_hash(), Some("Headings")));
/// assert!(copy.turns_are_inferred());
/// # Ok::<(), romdb::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct History {
    id: RomId,
    markdown: String,
    hash: Digest,
    front: FrontMatter,
    boundaries: Option<Vec<u64>>,
    warnings: Vec<Warning>,
}

impl History {
    /// Writes a history. Its turns read back exactly, whatever they hold.
    ///
    /// # Errors
    /// *Invalid* if there is no turn, a role is blank, or an option cannot stand in the front matter. *Limit* past
    /// 256 MiB, or 1 MiB of front matter.
    pub fn from_turns(id: &RomId, turns: &[Turn], options: &HistoryOptions) -> Result<Self> {
        Self::from_texts(id, turns.iter().map(Turn::text), options)
    }

    /// As [`from_turns`](Self::from_turns), for contents whose lines end in LF.
    pub(crate) fn from_texts<'a>(
        id: &RomId,
        turns: impl Iterator<Item = TurnText<'a>> + Clone,
        options: &HistoryOptions,
    ) -> Result<Self> {
        let each_turn = |visit: &mut dyn FnMut(TurnText<'_>)| {
            turns.clone().for_each(|turn| visit(turn.trimmed()));
            Ok(Vec::new())
        };
        Self::write(id, each_turn, options)
    }

    /// Goes through the turns twice, to measure and to write, so that they need not all be in memory at once.
    fn write(
        id: &RomId,
        each_turn: impl Fn(&mut dyn FnMut(TurnText<'_>)) -> Result<Vec<Warning>>,
        options: &HistoryOptions,
    ) -> Result<Self> {
        require_history(id)?;
        let (mut count, mut body_size, mut last_time) = (0, body::TITLE.len(), None);
        let (mut blank_role, mut ambiguous_role) = (None, None);
        let mut warnings = each_turn(&mut |turn| {
            count += 1;
            body_size += body::turn_size(turn, count);
            last_time = Some(turn.timestamp);
            blank_role = blank_role.or(turn.role.is_empty().then_some(count));
            // AIKernel hashes this as two line ends when it writes and as one when it reads.
            ambiguous_role = ambiguous_role.or(turn.role.contains("\r\r\n").then_some(count));
        })?;
        let last_time = last_time.ok_or_else(|| bad_records("a history needs at least one record"))?;
        if let Some(number) = blank_role {
            return Err(bad_records(format!("record {number} has a blank role")));
        }
        if let Some(number) = ambiguous_role {
            return Err(bad_records(format!("the role of record {number} holds CR CR LF")));
        }
        let (mut markdown, front) = options.write(id, last_time)?;
        let hash_at = markdown.len();
        let body_at = hash_at + 64 + CLOSING.len();
        let size = body_at + body_size;
        limits::check("the history", size, limits::ROM_BYTES)?;
        markdown.reserve_exact(size - hash_at);
        markdown.extend(std::iter::repeat_n("00000000", 8).chain([CLOSING]));
        let mut body = body::Body::begin(&mut markdown, count);
        each_turn(&mut |turn| body.push(turn))?;
        let boundaries = body.boundaries;
        let hash = canonical::hash(&front, with_lf_only(&markdown[body_at..]).trim());
        markdown.replace_range(hash_at..hash_at + 64, &hash.to_hex());
        if options.has_tag_of_several_lines() {
            FrontMatter::split(&without_crlf(&markdown))
                .map_err(|error| error.with_context("a tag has a line break"))?;
        }
        warnings.extend(options.keys_that_aikernel_misreads(id).map(|key| misread(&markdown, key)));
        Ok(Self { id: id.clone(), markdown, hash, front, boundaries: Some(boundaries), warnings })
    }

    /// Checks Markdown that AIKernel or romdb signed. Only a leading byte order mark is not kept.
    ///
    /// # Errors
    /// *Corrupt* if the text does not match its embedded hash. *Invalid* if the front matter is malformed or has
    /// another id or `source_kind`. *Limit* past 256 MiB, or 1 MiB or 64 levels of front matter.
    pub fn from_markdown(id: &RomId, markdown: impl Into<String>) -> Result<Self> {
        let mut markdown = markdown.into();
        if markdown.starts_with('\u{feff}') {
            markdown.remove(0);
        }
        Self::checked(id, markdown)
    }

    /// Reads the content of a file, in UTF-8 or UTF-16: signed Markdown, or a JSON array of
    /// `{role, content, timestamp}` with keys in any letter case. A record with no timestamp takes `generated_at`.
    ///
    /// # Errors
    /// Those of [`from_turns`](Self::from_turns) and [`from_markdown`](Self::from_markdown). *Invalid* if the file is
    /// neither, or if it is Markdown and `options` would change it.
    pub fn from_bytes(id: &RomId, bytes: &[u8], options: &HistoryOptions) -> Result<Self> {
        require_history(id)?;
        limits::check("the history", bytes.len(), limits::ROM_BYTES)?;
        let text = text::decode("the history", bytes).map_err(|error| RomKind::History.coded(error))?;
        if text.trim_start().starts_with('[') {
            return Self::write(id, |visit| records::each_turn(&text, options.generated_at, visit), options);
        }
        if !text.starts_with("---") {
            let found =
                text.chars().next().map_or("this is empty".into(), |first| format!("this begins with {first:?}"));
            return Err(refused(format!(
                "a history is a JSON array of records, or signed Markdown that begins with `---`; {found}"
            ))
            .with_cause(ErrorCause::NotAHistory));
        }
        if *options != HistoryOptions::new() {
            return Err(refused(
                "signed Markdown is saved as it is, so its time, type, version and tags cannot be set",
            ));
        }
        Self::checked(id, text.into_owned())
    }

    /// Checks stored bytes, and the boundaries that their leaf gives.
    pub(crate) fn from_stored(id: &RomId, bytes: Vec<u8>, boundaries: Option<&[u64]>) -> Result<Self> {
        Self::from_parts(id, bytes, boundaries.map(<[u64]>::to_vec))
    }

    /// As [`from_stored`](Self::from_stored), for what [`into_parts`](Self::into_parts) gives. Nothing is copied.
    pub(crate) fn from_parts(id: &RomId, bytes: Vec<u8>, boundaries: Option<Vec<u64>>) -> Result<Self> {
        let markdown = String::from_utf8(bytes).map_err(|_| refused("the history is not UTF-8"))?;
        let history = Self { boundaries, ..Self::checked(id, markdown)? };
        history.boundaries.iter().try_for_each(|boundaries| history.cut(boundaries, |_| Some(())))?;
        Ok(history)
    }

    fn checked(id: &RomId, markdown: String) -> Result<Self> {
        require_history(id)?;
        limits::check("the history", markdown.len(), limits::ROM_BYTES)?;
        let text = without_crlf(&markdown);
        let (front, body) = FrontMatter::split(&text)?;
        for (key, value) in [("rom_id", &front.id), ("signature.hash", &front.hash)] {
            if value.is_empty() {
                return Err(refused(format!("the front matter has no `{key}`")));
            }
        }
        let yaml = &text[..text.len() - body.len()];
        let (front, hash) = require_hash(front, yaml, with_lf_only(body).trim())?;
        if front.id != id.as_str() {
            return Err(refused(format!("the history is signed as {:.600}, not {id}", front.id))
                .with_help("its hash covers its id, so save it under that one"));
        }
        if front.field("source_kind") != Some(SOURCE_KIND) {
            return Err(refused(format!("the front matter's `source_kind` must be `{SOURCE_KIND}`")));
        }
        Ok(Self { id: id.clone(), markdown, hash, front, boundaries: None, warnings: Vec::new() })
    }

    /// The id that the history is signed under.
    pub fn id(&self) -> &RomId {
        &self.id
    }

    /// The exact text that an archive stores.
    pub fn markdown(&self) -> &str {
        &self.markdown
    }

    /// AIKernel's hash, which is embedded in the front matter. It is not the digest of the stored bytes.
    pub fn rom_hash(&self) -> Digest {
        self.hash
    }

    /// The text of a key in the front matter, such as `version`, `source`, `source_id` or `started_at`.
    pub fn field(&self, key: &str) -> Option<&str> {
        self.front.field(key)
    }

    /// The `title` in the front matter, which an imported conversation usually has.
    pub fn title(&self) -> Option<&str> {
        self.field("title")
    }

    /// What was suspect in the records and options that it was written from: a key of a record that is not saved, or
    /// a name with which AIKernel cannot load it. A history that was loaded has no warnings.
    ///
    /// ```
    /// use romdb::{History, HistoryOptions};
    ///
    /// let records = br#"[{"role": "assistant", "content": "", "timestamp": 0, "tool_calls": []}]"#;
    /// let history = History::from_bytes(&"history://agent/demo".parse()?, records, &HistoryOptions::new())?;
    /// assert!(history.warnings()[0].message().contains("`tool_calls`"));
    /// assert!(history.strict().is_err());
    /// # Ok::<(), romdb::Error>(())
    /// ```
    pub fn warnings(&self) -> &[Warning] {
        &self.warnings
    }

    /// The history, unless it has a [warning](Self::warnings).
    ///
    /// # Errors
    /// *Invalid*, with the first warning.
    pub fn strict(self) -> Result<Self> {
        let Some(warning) = self.warnings.first() else { return Ok(self) };
        let error = bad_records(warning.message()).with_help("this is only a warning unless the check is strict");
        // Only a warning about a record has a path, and a place in the caller's input.
        let location = Some(warning.location()).filter(|location| location.path.is_some());
        Err(location.into_iter().cloned().fold(error, Error::with_location))
    }

    /// Whether the history came as Markdown, so that [`turns`](Self::turns) has only its headings to go by. A message
    /// that quotes a whole heading with the next number then reads as two turns.
    pub fn turns_are_inferred(&self) -> bool {
        self.boundaries.is_none()
    }

    /// The turns, in order. Markdown with no turn heading has none.
    ///
    /// # Errors
    /// *Corrupt* if a stored history's boundaries do not fit its text.
    pub fn turns(&self) -> Result<Vec<Turn>> {
        let mut turns = Vec::with_capacity(self.boundaries.as_ref().map_or(0, |boundaries| boundaries.len() / 2));
        self.each_turn(&mut |turn| turns.push(Turn::new(turn.role, turn.content, turn.timestamp)))?;
        Ok(turns)
    }

    /// As [`turns`](Self::turns), with no copy of them.
    pub(crate) fn each_turn(&self, visit: &mut dyn FnMut(TurnText<'_>)) -> Result<()> {
        let Some(boundaries) = &self.boundaries else {
            let text = without_crlf(&self.markdown);
            let body = ["\n\n", &with_lf_only(FrontMatter::split(&text)?.1)].concat();
            Heading::ROM.split(&body).into_iter().for_each(|turn| visit(turn.trimmed()));
            return Ok(());
        };
        self.cut(boundaries, |[role, stamp, content]| {
            visit(TurnText { role, content, timestamp: stamp.parse().ok()? });
            Some(())
        })
    }

    fn cut<'a>(&'a self, boundaries: &[u64], visit: impl FnMut([&'a str; 3]) -> Option<()>) -> Result<()> {
        let body = self.markdown.split_once("\n---\n").map(|(_, body)| body);
        body.and_then(|body| body::cut(body, boundaries, visit)).ok_or_else(|| self.misfit())
    }

    /// The keys of its front matter that say which conversation it is.
    pub(crate) fn origin(&self) -> HistoryOptions {
        let keys = ["source", "source_id", PARENT_KEY, "title", "started_at"];
        let fields = keys.into_iter().filter_map(|key| Some((key, self.field(key)?)));
        fields.fold(HistoryOptions::new(), |origin, (key, text)| origin.field(key, text))
    }

    fn misfit(&self) -> Error {
        Error::corrupt(format!("the turn boundaries recorded for {} do not fit its text", self.id))
    }

    /// The id, the bytes to store and the boundaries for the leaf.
    pub(crate) fn into_parts(self) -> (RomId, Vec<u8>, Option<Vec<u64>>) {
        (self.id, self.markdown.into_bytes(), self.boundaries)
    }
}

/// The reading of the front matter that gives its embedded hash, and that hash.
fn require_hash(front: FrontMatter, yaml: &str, body: &str) -> Result<(FrontMatter, Digest)> {
    let is_embedded = |hash: Digest| front.hash.strip_prefix("sha256:").is_some_and(|it| it.as_bytes() == hash.hex());
    let hash = canonical::hash(&front, body);
    if is_embedded(hash) {
        return Ok((front, hash));
    }
    let earlier = front.as_first_release_read_it().map(|front| (canonical::hash(&front, body), front));
    if let Some((hash, front)) = earlier.filter(|&(hash, _)| is_embedded(hash)) {
        return Ok((front, hash));
    }
    if yaml.contains(SCRAPER_TAG) {
        return Err(
            refused("it has the scraper's tag, and not the hash of a history").with_cause(ErrorCause::ScraperFile)
        );
    }
    let message = format!("the history says that its hash is {:.80}, but it is {hash}", front.hash);
    Err(match front.oddity {
        Some(oddity) => refused(format!("{message}; its front matter has {oddity}, which AIKernel may read otherwise"))
            .with_help("write each key and value as plain or quoted text, and sign it again"),
        None => RomKind::History.coded(Error::corrupt(message)).with_help("it was changed after it was signed"),
    })
}

/// The warning for a key of the front matter that AIKernel would read as other text.
fn misread(markdown: &str, key: &str) -> Warning {
    let message = format!(
        "AIKernel cannot load this history: its `{key}` holds U+2028 or U+2029 beside a space, or before `--- ` or `... `"
    );
    let line = markdown.find(&format!("\n{key}: ")).map_or(0, |at| at + 1);
    Warning::new(message, Location::at(markdown, line, None))
}

fn require_history(id: &RomId) -> Result<()> {
    if id.kind() == RomKind::History { Ok(()) } else { Err(refused(format!("{id} is not a history:// id"))) }
}

/// Markdown or an id that AIKernel would not save.
fn refused(message: impl Into<String>) -> Error {
    RomKind::History.coded(Error::invalid(message))
}

/// Records or options that AIKernel would not write.
fn bad_records(message: impl Into<String>) -> Error {
    Error::invalid(message).with_code(RECORDS_ERROR)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{ErrorKind, Timestamp};

    #[test]
    fn boundaries_that_do_not_fit_are_corrupt() {
        let id = "history://t/chat".parse().unwrap();
        let turns = [Turn::new("é", "añb", Timestamp::UNIX_EPOCH), Turn::new("tool", "", Timestamp::UNIX_EPOCH)];
        let (_, bytes, boundaries) = History::from_turns(&id, &turns, &HistoryOptions::new()).unwrap().into_parts();
        assert_eq!(boundaries.unwrap(), [2, 4, 4, 0]);
        assert_eq!(History::from_stored(&id, bytes.clone(), Some(&[2, 4, 4, 0])).unwrap().turns().unwrap(), turns);
        for wrong in [&[][..], &[2], &[2, 4], &[1, 4, 4, 0], &[2, 2, 4, 0], &[2, u64::MAX], &[2, 4, 4, 0, 0, 0]] {
            let error = History::from_stored(&id, bytes.clone(), Some(wrong)).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::Corrupt, "{wrong:?}");
        }
    }
}
