//! Telling whether a value only repeats text that is already shown.
//!
//! Programs often store a second copy of a message for their own display. A copy that adds nothing needs no marker.

use memchr::memmem;

use super::json::Json;

/// A value with more parts than this never counts as a copy, since each part costs a search of the message.
const PARTS: usize = 64;
/// Lines that Claude.ai's `text` has in place of a block. A comparison ignores them.
const PLACEHOLDERS: [&str; 2] = ["```", "This block is not supported on your current device yet."];

/// Whether `shown` has each line of each string in `copy`. White space does not count.
///
/// The cost grows with `shown`, so a caller that asks once for each block passes only that block's text.
pub(super) fn is_in(shown: &str, copy: Json<'_>) -> bool {
    let mut squeezed_shown = None;
    let (mut pending, mut parts) = (vec![copy.peek()], 0);
    while let Some(value) = pending.pop() {
        if value.is_object() {
            let entries = value.entries().filter(|(key, _)| !matches!(&**key, "type" | "filePath"));
            pending.extend(entries.map(|(_, value)| value).take(PARTS + 1));
        } else if value.is_list() {
            pending.extend(value.items().take(PARTS + 1));
        } else if let Some(text) = value.text()
            && memmem::find(shown.as_bytes(), text.trim().as_bytes()).is_none()
            && !has_lines(squeezed_shown.get_or_insert_with(|| squeezed(shown)), &text)
        {
            return false;
        }
        parts += 1;
        if parts > PARTS {
            return false;
        }
    }
    true
}

/// Whether `shown` has the lines of `text`, in their order. White space does not count.
pub(super) fn has_text(shown: &str, text: &str) -> bool {
    has_lines(&squeezed(shown), text)
}

/// As [`has_text`], where `shown` has no white space.
fn has_lines(shown: &[u8], text: &str) -> bool {
    let mut lines = text.lines().filter(|line| !PLACEHOLDERS.contains(&line.trim())).map(squeezed);
    lines.try_fold(shown, |rest, line| Some(&rest[memmem::find(rest, &line)? + line.len()..])).is_some()
}

/// `text` without its ASCII white space.
fn squeezed(text: &str) -> Vec<u8> {
    text.bytes().filter(|byte| !byte.is_ascii_whitespace()).collect()
}
