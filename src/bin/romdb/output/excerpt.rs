//! The line of an input that an error or a warning is about, with a caret under the place.

use romdb::Location;

use super::{Text, style};

/// Characters shown on each side of the offending one, since a whole plan may be on one line.
const REACH: usize = 48;

/// A place in an input, ready to print.
pub(super) struct Excerpt {
    pub(super) location: Location,
    pub(super) lines: Vec<Text>,
}

/// Cuts excerpts from a text. Locations must come in ascending order. The text is then scanned only once, even for
/// thousands of warnings on one long line.
pub(super) struct Source<'a> {
    name: &'a str,
    /// The text from the start of line `line`.
    rest: &'a str,
    line: usize,
    /// A column in that line, counted in characters from 1.
    column: usize,
    /// The offset of that column in `rest`, in bytes.
    offset: usize,
}

impl<'a> Source<'a> {
    pub(super) fn new(name: &'a str, text: &'a str) -> Self {
        Self { name, rest: text, line: 1, column: 1, offset: 0 }
    }

    /// The text from the start of the location's line, split at the location.
    fn split_at(&mut self, location: &Location) -> Option<(&'a str, &'a str)> {
        while self.line < location.line {
            *self = Self { line: self.line + 1, ..Self::new(self.name, self.rest.split_once('\n')?.1) };
        }
        let mut after = self.rest[self.offset..].chars();
        if let Some(last) = location.column.checked_sub(self.column)?.checked_sub(1) {
            after.nth(last);
        }
        (self.column, self.offset) = (location.column, self.rest.len() - after.as_str().len());
        Some(self.rest.split_at(self.offset))
    }

    pub(super) fn excerpt(&mut self, location: &Location) -> Excerpt {
        let Location { line, column, path, .. } = location;
        let margin = " ".repeat(line.to_string().len());
        let path = path.as_ref().map(|path| format!(" ({path})")).unwrap_or_default();
        let mut lines = vec![style::accent(format!("{margin}--> ")) + format!("{}:{line}:{column}{path}", self.name)];
        if let Some((before, after)) = self.split_at(location) {
            let before = Text::from(near(before.chars().rev()).chars().rev().collect::<String>());
            let after = near(after.chars().take_while(|c| !matches!(c, '\r' | '\n')));
            let caret = " ".repeat(before.width());
            lines.push(style::accent(format!("{line} | ")) + before + after);
            lines.push(style::accent(format!("{margin} | ")) + caret + style::bad("^"));
        }
        Excerpt { location: location.clone(), lines }
    }
}

/// The first [`REACH`] characters, and an ellipsis if there are more. A tab becomes a space, so that the caret lines
/// up.
fn near(mut characters: impl Iterator<Item = char>) -> String {
    let mut near: String = characters.by_ref().take(REACH).map(|c| if c == '\t' { ' ' } else { c }).collect();
    near.extend(characters.next().map(|_| '…'));
    near
}
