//! The front matter of a history that is written from turns.

use std::collections::BTreeMap;
use std::fmt::Write as _;

use sha2::{Digest as _, Sha256};

use super::canonical::utf16_order;
use super::front_matter::{FrontMatter, STRUCTURAL_KEYS, is_plain_key, stays_in_quotes};
use super::turn::TurnText;
use super::{SOURCE_KIND, bad_records};
use crate::base::digest::Digest;
use crate::base::error::Result;
use crate::base::id::RomId;
use crate::base::limits;
use crate::base::time::Timestamp;

/// What a history written from turns says about itself in its front matter.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct HistoryOptions {
    pub(super) generated_at: Option<Timestamp>,
    entity_type: String,
    version: String,
    tags: Vec<String>,
    extra: BTreeMap<String, String>,
}

impl Default for HistoryOptions {
    fn default() -> Self {
        Self {
            generated_at: None,
            entity_type: "conversation".into(),
            version: "1".into(),
            tags: vec!["chat".into(), "history".into()],
            extra: BTreeMap::new(),
        }
    }
}

impl HistoryOptions {
    /// AIKernel's defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets `generated_at`. The default is the last turn's timestamp, never the clock's time.
    pub fn generated_at(mut self, time: Timestamp) -> Self {
        self.generated_at = Some(time);
        self
    }

    /// Sets `entity_type`. The default is `conversation`.
    pub fn entity_type(mut self, entity_type: impl AsRef<str>) -> Self {
        self.entity_type = entity_type.as_ref().trim().into();
        self
    }

    /// Sets `version`. The default is `1`.
    pub fn version(mut self, version: impl AsRef<str>) -> Self {
        self.version = version.as_ref().trim().into();
        self
    }

    /// Replaces the security tags, which are `chat` and `history` by default. AIKernel's hash does not cover them.
    pub fn tags(mut self, tags: impl IntoIterator<Item: AsRef<str>>) -> Self {
        self.tags = tags.into_iter().map(|tag| tag.as_ref().trim().to_owned()).filter(|tag| !tag.is_empty()).collect();
        self.tags.sort_by(|left, right| utf16_order(left, right));
        self.tags.dedup();
        self
    }

    /// Adds a key of your own, such as `title`. A key is a letter followed by letters, digits and `_`. The text may be
    /// anything. AIKernel's hash covers both the key and the text.
    pub fn field(mut self, key: impl Into<String>, text: impl Into<String>) -> Self {
        self.extra.insert(key.into(), text.into());
        self
    }

    /// The text of a key that [`field`](Self::field) added.
    pub(crate) fn get(&self, key: &str) -> Option<&str> {
        self.extra.get(key).map(String::as_str)
    }

    /// A copy of the options without a key that [`field`](Self::field) added.
    pub(crate) fn without(&self, key: &str) -> Self {
        let mut options = self.clone();
        options.extra.remove(key);
        options
    }

    /// Begins the fingerprint of a history whose last turn has the time `last_turn`.
    pub(super) fn fingerprint(&self, last_turn: Option<Timestamp>) -> Fingerprint {
        let mut fingerprint = Fingerprint(Sha256::new());
        let generated_at = self.generated_at.or(last_turn).map(Timestamp::stamp).unwrap_or_default();
        let counts = format!("{} {}", self.tags.len(), self.extra.len());
        for text in [&self.entity_type, &self.version, &generated_at, &counts].into_iter().chain(&self.tags) {
            fingerprint.add_text(text);
        }
        for (key, text) in &self.extra {
            fingerprint.add_text(key);
            fingerprint.add_text(text);
        }
        fingerprint
    }

    /// Writes the front matter as far as the place of its hash's digits. Also returns the fields as AIKernel will read
    /// them.
    pub(super) fn write(&self, id: &RomId, last_turn: Timestamp) -> Result<(String, FrontMatter)> {
        let stamp = self.generated_at.unwrap_or(last_turn).stamp();
        let standard = [
            ("entity_type", self.entity_type.as_str()),
            ("version", &self.version),
            ("source_kind", SOURCE_KIND),
            ("generated_at", &stamp),
        ];
        let mut yaml = String::with_capacity(512);
        push_single_quoted(&mut yaml, "---\nrom_id: ", id.as_str());
        for (key, text) in standard {
            if text.is_empty() {
                return Err(bad_records(format!("the history's {key} is blank")));
            }
            if text.contains(['\0', '\n', '\r', '\u{85}']) {
                return Err(bad_records(format!("the history's {key} holds a line break or NUL")));
            }
            yaml.push_str(key);
            push_single_quoted(&mut yaml, ": ", text);
        }
        for (key, text) in &self.extra {
            if !is_plain_key(key) || STRUCTURAL_KEYS.contains(&&**key) || standard.iter().any(|(name, _)| name == key) {
                return Err(bad_records(format!("`{key:.80}` cannot be an extra key of a history"))
                    .with_help("use a letter, then letters, digits and `_`, and none of AIKernel's own keys"));
            }
            push_extra(&mut yaml, key, text);
        }
        yaml.push_str("security:\n  tags:\n");
        for tag in &self.tags {
            if tag.contains('\0') || !stays_in_quotes(tag) {
                return Err(bad_records(format!(
                    "the tag {tag:.80?} holds NUL or a line that would end the front matter"
                )));
            }
            push_single_quoted(&mut yaml, "    - ", tag);
        }
        yaml.push_str("signature:\n  hash: 'sha256:");
        // The limit leaves out the opening `---` line (4 bytes), and counts the hash and its closing quote (65 bytes).
        limits::check("the front matter", yaml.len() - 4 + 65, limits::FRONT_MATTER_BYTES)?;

        let mut fields: Vec<_> = standard.iter().map(|&(key, text)| (key.to_owned(), text.to_owned())).collect();
        fields.extend(self.extra.clone());
        fields.sort_by(|left, right| utf16_order(&left.0, &right.0));
        Ok((yaml, FrontMatter { id: id.to_string(), fields, ..FrontMatter::default() }))
    }

    /// The keys whose text AIKernel would read back wrongly. Its YAML parser takes U+2028 and U+2029 for line ends. It
    /// therefore drops the blanks around them, and ends the front matter at a `---` or `...` that follows one.
    pub(super) fn keys_that_aikernel_misreads(&self, id: &RomId) -> impl Iterator<Item = &'static str> {
        let is_misread = |text: &str| {
            let is_by_blank = |(at, separator): (usize, &str)| {
                text[..at].ends_with([' ', '\t']) || text[at + separator.len()..].starts_with([' ', '\t'])
            };
            text.match_indices(['\u{2028}', '\u{2029}']).any(is_by_blank) || !stays_in_quotes(text)
        };
        let texts = [("rom_id", id.as_str()), ("entity_type", &self.entity_type), ("version", &self.version)];
        texts.map(|(key, text)| is_misread(text).then_some(key)).into_iter().flatten()
    }

    /// Whether a tag has a line break. AIKernel writes the break unescaped, which does not always give valid YAML.
    pub(super) fn has_tag_of_several_lines(&self) -> bool {
        self.tags.iter().any(|tag| tag.contains(['\n', '\r', '\u{85}']))
    }
}

/// A hash of everything that a history holds but its id and signature. Ids are made from it, so it must never change.
pub(super) struct Fingerprint(Sha256);

impl Fingerprint {
    pub(super) fn add(&mut self, turn: TurnText<'_>) {
        for text in [turn.role, turn.content, &turn.timestamp.stamp()] {
            self.add_text(text);
        }
    }

    fn add_text(&mut self, text: &str) {
        self.0.update((text.len() as u64).to_le_bytes());
        self.0.update(text);
    }

    pub(super) fn finish(self) -> Digest {
        Digest::from_bytes(self.0.finalize().into())
    }
}

fn push_single_quoted(yaml: &mut String, before: &str, text: &str) {
    yaml.extend([before, "'"]);
    for piece in text.split_inclusive('\'') {
        yaml.extend([piece, if piece.ends_with('\'') { "'" } else { "" }]);
    }
    yaml.push_str("'\n");
}

/// Writes any text on one line, so that it reads back unchanged and cannot start another key.
fn push_extra(yaml: &mut String, key: &str, text: &str) {
    let unprintable =
        |c: char| c.is_control() || matches!(c, '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}');
    yaml.push_str(key);
    if !text.contains(unprintable) {
        return push_single_quoted(yaml, ": ", text);
    }
    yaml.push_str(": \"");
    for character in text.chars() {
        if unprintable(character) || matches!(character, '"' | '\\') {
            // Writing to a `String` cannot fail.
            let _ = write!(yaml, "\\u{:04X}", u32::from(character));
        } else {
            yaml.push(character);
        }
    }
    yaml.push_str("\"\n");
}
