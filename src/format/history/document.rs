//! A checked history: the ways to make one, and what can be read from it.

use super::body::{self, CutTurn, Heading};
use super::front_matter::FrontMatter;
use super::turn::{Turn, TurnText, with_lf_only, without_crlf};
use super::{HistoryOptions, PARENT_KEY, bad_records, read, records, refused, require_history, write};
use crate::base::digest::Digest;
use crate::base::error::{Error, ErrorCause, Result};
use crate::base::id::{RomId, RomKind};
use crate::base::{limits, text};
use crate::format::plan::Warning;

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
    pub(super) id: RomId,
    pub(super) markdown: String,
    /// The ROM hash.
    pub(super) hash: Digest,
    pub(super) front: FrontMatter,
    /// The length in bytes of each turn's role and content. A history that came as Markdown has none.
    pub(super) boundaries: Option<Vec<u64>>,
    pub(super) warnings: Vec<Warning>,
}

impl History {
    /// Writes a history. Its turns read back exactly, whatever text they hold.
    ///
    /// # Errors
    /// *Invalid* if there is no turn, a role is blank, or an option cannot stand in the front matter. *Limit* past
    /// 256 MiB, or 1 MiB of front matter.
    pub fn from_turns(id: &RomId, turns: &[Turn], options: &HistoryOptions) -> Result<Self> {
        Self::from_texts(id, turns.iter().map(Turn::text), options)
    }

    /// As [`from_turns`](Self::from_turns), for borrowed turns. The line ends in their contents must already be LFs.
    pub(crate) fn from_texts<'a>(
        id: &RomId,
        turns: impl Iterator<Item = TurnText<'a>> + Clone,
        options: &HistoryOptions,
    ) -> Result<Self> {
        let each_turn = |visit: &mut dyn FnMut(TurnText<'_>)| {
            for turn in turns.clone() {
                visit(turn.trimmed());
            }
            Ok(Vec::new())
        };
        write::history(id, each_turn, options)
    }

    /// Checks Markdown that AIKernel or romdb signed. The text is kept exactly, except for a leading byte order mark.
    ///
    /// # Errors
    /// *Corrupt* if the text does not match its embedded hash. *Invalid* if the front matter is malformed or has
    /// another id or `source_kind`. *Limit* past 256 MiB, or 1 MiB or 64 levels of front matter.
    pub fn from_markdown(id: &RomId, markdown: impl Into<String>) -> Result<Self> {
        let mut markdown = markdown.into();
        if markdown.starts_with('\u{feff}') {
            markdown.remove(0);
        }
        read::history(id, markdown)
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
        let text = text::decode("the history", bytes).map_err(|error| RomKind::History.with_aikernel_code(error))?;
        if text.trim_start().starts_with('[') {
            return write::history(id, |visit| records::each_turn(&text, options.generated_at, visit), options);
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
        read::history(id, text.into_owned())
    }

    /// Checks a stored history, and that the turn boundaries from its ledger leaf fit its text.
    pub(crate) fn from_stored(id: &RomId, bytes: Vec<u8>, boundaries: Option<&[u64]>) -> Result<Self> {
        Self::from_parts(id, bytes, boundaries.map(<[u64]>::to_vec))
    }

    /// As [`from_stored`](Self::from_stored), for what [`into_parts`](Self::into_parts) gives. Nothing is copied.
    pub(crate) fn from_parts(id: &RomId, bytes: Vec<u8>, boundaries: Option<Vec<u64>>) -> Result<Self> {
        let markdown = String::from_utf8(bytes).map_err(|_| refused("the history is not UTF-8"))?;
        let history = Self { boundaries, ..read::history(id, markdown)? };
        if let Some(boundaries) = &history.boundaries {
            history.cut(boundaries, |_| Some(()))?;
        }
        Ok(history)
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

    /// The warnings about the records and options that the history was written from. One is given for a record's key
    /// that is not saved, and for an id, entity type or version with which AIKernel could not load the history. A
    /// history that was loaded has no warnings.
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
        // Only a warning about a record points into the caller's input, and only such a warning has a JSON path.
        let location = warning.location();
        Err(if location.path.is_some() { error.with_location(location.clone()) } else { error })
    }

    /// Whether the history came as Markdown, so that [`turns`](Self::turns) must find the turns by their headings. A
    /// message that quotes a whole heading with the next turn's number then reads as two turns.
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

    /// As [`turns`](Self::turns), but lends each turn to `visit` instead of copying it.
    pub(crate) fn each_turn(&self, visit: &mut dyn FnMut(TurnText<'_>)) -> Result<()> {
        let Some(boundaries) = &self.boundaries else {
            let text = without_crlf(&self.markdown);
            let body = ["\n\n", &with_lf_only(FrontMatter::split(&text)?.1)].concat();
            for turn in Heading::ROM.split(&body) {
                visit(turn.trimmed());
            }
            return Ok(());
        };
        self.cut(boundaries, |CutTurn { role, stamp, content }| {
            visit(TurnText { role, content, timestamp: stamp.parse().ok()? });
            Some(())
        })
    }

    /// Visits the turns that `boundaries` mark. *Corrupt* if they do not fit the text, or if `visit` returns `None`.
    fn cut<'a>(&'a self, boundaries: &[u64], visit: impl FnMut(CutTurn<'a>) -> Option<()>) -> Result<()> {
        let body = self.markdown.split_once("\n---\n").map(|(_, body)| body);
        body.and_then(|body| body::cut(body, boundaries, visit))
            .ok_or_else(|| Error::corrupt(format!("the turn boundaries recorded for {} do not fit its text", self.id)))
    }

    /// The fields of the front matter that say which conversation this is, as options that hold only those fields.
    pub(crate) fn identity_fields(&self) -> HistoryOptions {
        let mut fields = HistoryOptions::new();
        for key in ["source", "source_id", PARENT_KEY, "title", "started_at"] {
            if let Some(text) = self.field(key) {
                fields = fields.field(key, text);
            }
        }
        fields
    }

    /// The id, the bytes to store and the boundaries for the leaf.
    pub(crate) fn into_parts(self) -> (RomId, Vec<u8>, Option<Vec<u64>>) {
        (self.id, self.markdown.into_bytes(), self.boundaries)
    }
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
