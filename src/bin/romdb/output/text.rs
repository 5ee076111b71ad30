//! A styled line of text that is safe to print on a terminal, whatever characters went into it.

use std::borrow::Cow;
use std::fmt::Write;
use std::ops::Add;

use anstyle::Style;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

/// Whether a terminal would act on `c` instead of showing it: controls, line separators and direction overrides.
pub(super) fn is_unsafe(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

pub(super) fn escape<E: std::fmt::Display>(text: &str, needs: fn(char) -> bool, escaped: fn(char) -> E) -> String {
    text.chars().fold(String::with_capacity(text.len()), |mut out, c| {
        _ = if needs(c) { write!(out, "{}", escaped(c)) } else { out.write_char(c) };
        out
    })
}

/// `text` on one line, with whatever a terminal would act on written as an escape such as `\n` or `\u{1b}`.
pub fn safe(text: &str) -> Cow<'_, str> {
    if text.contains(is_unsafe) { escape(text, is_unsafe, char::escape_default).into() } else { text.into() }
}

/// Styled pieces of one line. Make one from a string or with [`style`], and join them with `+`.
#[derive(Clone, Default)]
pub struct Text(Vec<(Style, String)>);

impl Text {
    fn styled(style: Style, text: &str) -> Self {
        Self(vec![(style, safe(text).into_owned())])
    }

    /// A line of a document, whose tabs stay tabs.
    pub fn preformatted(line: &str) -> Self {
        Self(vec![(Style::new(), escape(line, |c| c != '\t' && is_unsafe(c), char::escape_default))])
    }

    /// Terminal columns.
    pub fn width(&self) -> usize {
        self.0.iter().map(|(_, piece)| piece.width()).sum()
    }

    /// At most `width` columns, ending in an ellipsis if anything is cut.
    pub fn truncated(mut self, width: usize) -> Self {
        if self.width() <= width {
            return self;
        }
        let mut used = 1;
        for (_, piece) in &mut self.0 {
            piece.retain(|c| {
                used += c.width().unwrap_or(0);
                used <= width
            });
        }
        self + "…"
    }
}

impl From<&str> for Text {
    fn from(text: &str) -> Self {
        Self::styled(Style::new(), text)
    }
}

impl From<String> for Text {
    fn from(text: String) -> Self {
        text.as_str().into()
    }
}

impl<T: Into<Text>> Add<T> for Text {
    type Output = Self;

    fn add(mut self, more: T) -> Self {
        self.0.extend(more.into().0);
        self
    }
}

pub(super) fn render(lines: impl IntoIterator<Item = impl Into<Text>>, colour: bool) -> String {
    let mut out = String::new();
    for line in lines {
        for (style, piece) in line.into().0 {
            _ = if colour { write!(out, "{style}{piece}{style:#}") } else { out.write_str(&piece) };
        }
        out.push('\n');
    }
    out
}

/// The few looks that text can have.
pub mod style {
    use std::fmt::Display;

    use anstyle::{AnsiColor, Style};

    use super::Text;

    pub fn plain(text: impl Display) -> Text {
        text.to_string().into()
    }

    pub fn bold(text: impl Display) -> Text {
        Text::styled(Style::new().bold(), &text.to_string())
    }

    pub fn dim(text: impl Display) -> Text {
        Text::styled(Style::new().dimmed(), &text.to_string())
    }

    pub fn accent(text: impl Display) -> Text {
        Text::styled(AnsiColor::Cyan.on_default(), &text.to_string())
    }

    pub fn good(text: impl Display) -> Text {
        Text::styled(AnsiColor::Green.on_default().bold(), &text.to_string())
    }

    pub fn warning(text: impl Display) -> Text {
        Text::styled(AnsiColor::Yellow.on_default().bold(), &text.to_string())
    }

    pub fn bad(text: impl Display) -> Text {
        Text::styled(AnsiColor::Red.on_default().bold(), &text.to_string())
    }
}
