//! The names of imported conversations.
//!
//! An import saves a conversation as `history://NS/STEM-FINGERPRINT`. The *stem* comes from the conversation's id, or
//! from its file's name. The *fingerprint* is the start of a hash of its content. The id without its `-FINGERPRINT` is
//! the *series*, which stays the same as the conversation grows.

use super::options::Fingerprint;
use super::{EachTurn, HistoryOptions};
use crate::base::error::Result;
use crate::base::id::{RomId, RomKind};

/// Bytes of a source id or file stem that go into a name. This leaves room for the hash in any file system's names.
const STEM_BYTES: usize = 200;
/// Hex digits of the fingerprint that ends an imported conversation's name.
const FINGERPRINT_DIGITS: usize = 12;
/// What comes before a hash in the name of an original's stream. No id that is kept as it is has this character, so a name
/// with a hash is never an id.
pub(crate) const BEFORE_HASH: char = '~';

/// The name of an imported conversation, which changes whenever its content does.
pub(crate) fn imported_name(id_or_file_stem: &str, options: &HistoryOptions, turns: EachTurn<'_>) -> Result<String> {
    let mut last_time = None;
    turns(&mut |turn| last_time = Some(turn.timestamp))?;
    let mut fingerprint = options.fingerprint(last_time);
    turns(&mut |turn| fingerprint.add(turn.trimmed()))?;
    Ok(format!("{}-{}", stem(id_or_file_stem), digits(fingerprint)))
}

/// What names the stream of a conversation that has no id: `STEM~FINGERPRINT`.
pub(crate) fn stream_name_by_content(file_stem: &str, options: &HistoryOptions, turns: EachTurn<'_>) -> Result<String> {
    let name = imported_name(file_stem, options, turns)?;
    let (stem, fingerprint) = name.rsplit_once('-').unwrap_or_default();
    Ok(format!("{stem}{BEFORE_HASH}{fingerprint}"))
}

/// Whether `name` ends as [`stream_name_by_content`] makes it. The hash after a cleaned id has more digits.
pub(crate) fn is_stream_name_by_content(name: &str) -> bool {
    name.rsplit_once(BEFORE_HASH).is_some_and(|(_, hash)| hash.len() == FINGERPRINT_DIGITS)
}

/// The series of `id`, if `id` ends as an imported conversation's does.
pub(crate) fn series_of(id: &RomId) -> Option<&str> {
    split_name(id).map(|(series, _)| series)
}

/// The series and the fingerprint's digits, if `id` ends as an imported conversation's does.
pub(super) fn split_name(id: &RomId) -> Option<(&str, &str)> {
    let (series, digits) = id.as_str().rsplit_once('-')?;
    let is_hex = digits.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'));
    (is_hex && digits.len() == FINGERPRINT_DIGITS && id.kind() == RomKind::History).then_some((series, digits))
}

pub(super) fn digits(fingerprint: Fingerprint) -> String {
    format!("{:.FINGERPRINT_DIGITS$}", fingerprint.finish().to_hex())
}

/// Turns a text into one path segment that every common file system can hold, without characters that would disturb how
/// it is displayed.
pub(super) fn stem(text: &str) -> String {
    let unsafe_in_name = |c: char| {
        c.is_control() || r#"/\:*?"<>|"#.contains(c) || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    let text = text.trim();
    text[..text.floor_char_boundary(STEM_BYTES)].replace(unsafe_in_name, "_")
}
