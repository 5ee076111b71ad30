//! Writing a history's Markdown from its turns, and signing it.

use super::front_matter::FrontMatter;
use super::turn::{TurnText, with_lf_only, without_crlf};
use super::{History, HistoryOptions, bad_records, body, canonical, require_history};
use crate::base::error::{Location, Result};
use crate::base::id::RomId;
use crate::base::limits;
use crate::format::plan::Warning;

/// The ROM hash has this many hex digits.
const HASH_DIGITS: usize = 64;
/// What follows those digits, and ends the front matter.
const CLOSING: &str = "'\n---\n";

/// Writes the history of the turns that `each_turn` gives to its visitor. `each_turn` returns any warnings about them.
///
/// `each_turn` is called twice, to measure and then to write, so that the turns need not all be in memory at once.
pub(super) fn history(
    id: &RomId,
    each_turn: impl Fn(&mut dyn FnMut(TurnText<'_>)) -> Result<Vec<Warning>>,
    options: &HistoryOptions,
) -> Result<History> {
    require_history(id)?;
    let (mut count, mut body_size, mut last_time) = (0, body::TITLE.len(), None);
    let (mut blank_role, mut ambiguous_role) = (None, None);
    let mut warnings = each_turn(&mut |turn| {
        count += 1;
        body_size += body::turn_size(turn, count);
        last_time = Some(turn.timestamp);
        blank_role = blank_role.or(turn.role.is_empty().then_some(count));
        // AIKernel hashes CR CR LF as two line ends when it writes a history, but as one when it reads it.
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
    let body_at = hash_at + HASH_DIGITS + CLOSING.len();
    let size = body_at + body_size;
    limits::check("the history", size, limits::ROM_BYTES)?;
    markdown.reserve_exact(size - hash_at);
    // The hash covers the body, so zeros hold its place until the body is written.
    markdown.extend(std::iter::repeat_n("00000000", HASH_DIGITS / 8).chain([CLOSING]));
    let mut body = body::Body::begin(&mut markdown, count);
    each_turn(&mut |turn| body.push(turn))?;
    let boundaries = body.boundaries;
    debug_assert_eq!(markdown.len(), size, "the two passes gave different turns");
    let hash = canonical::hash(&front, with_lf_only(&markdown[body_at..]).trim());
    markdown.replace_range(hash_at..hash_at + HASH_DIGITS, &hash.to_hex());
    // Whether YAML accepts a line break in a tag depends on what follows the break, so the text is read back.
    if options.has_tag_of_several_lines() {
        FrontMatter::split(&without_crlf(&markdown)).map_err(|error| error.with_context("a tag has a line break"))?;
    }
    warnings.extend(options.keys_that_aikernel_misreads(id).map(|key| misread(&markdown, key)));
    Ok(History { id: id.clone(), markdown, hash, front, boundaries: Some(boundaries), warnings })
}

/// The warning for a key of the front matter that AIKernel would read as other text.
fn misread(markdown: &str, key: &str) -> Warning {
    let message = format!(
        "AIKernel cannot load this history: its `{key}` holds U+2028 or U+2029 beside a space, \
         or before `--- ` or `... `"
    );
    let line = markdown.find(&format!("\n{key}: ")).map_or(0, |at| at + 1);
    Warning::new(message, Location::at(markdown, line, None))
}
