//! Errors and warnings, with the offending line where there is one.

use std::process::ExitCode;

use romdb::{EraseChoice, Error, Location, Warning};
use serde_json::json;

use super::{Output, Text, json_line, style};
use crate::exit;
use crate::input::Input;

/// Characters shown on each side of the offending one, since a whole plan may be on one line.
const REACH: usize = 48;

/// A place in an input, ready to print.
pub(super) struct Excerpt {
    location: Location,
    lines: Vec<Text>,
}

/// Cuts excerpts at ascending locations, in one pass over a text.
struct Source<'a> {
    name: &'a str,
    /// The text from the start of line `line`.
    rest: &'a str,
    line: usize,
    /// A column in that line, and its offset.
    column: (usize, usize),
}

impl<'a> Source<'a> {
    fn new(name: &'a str, text: &'a str) -> Self {
        Self { name, rest: text, line: 1, column: (1, 0) }
    }

    /// The text from the start of the location's line, split at the location.
    fn split_at(&mut self, location: &Location) -> Option<(&'a str, &'a str)> {
        while self.line < location.line {
            (self.rest, self.line, self.column) = (self.rest.split_once('\n')?.1, self.line + 1, (1, 0));
        }
        let (column, offset) = self.column;
        let mut after = self.rest[offset..].chars();
        if let Some(last) = location.column.checked_sub(column)?.checked_sub(1) {
            after.nth(last);
        }
        self.column = (location.column, self.rest.len() - after.as_str().len());
        Some(self.rest.split_at(self.column.1))
    }

    fn excerpt(&mut self, location: &Location) -> Excerpt {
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

/// The first characters, and an ellipsis for any more. A tab becomes a space, whose width is known.
fn near(mut characters: impl Iterator<Item = char>) -> String {
    let mut near: String = characters.by_ref().take(REACH).map(|c| if c == '\t' { ' ' } else { c }).collect();
    near.extend(characters.next().map(|_| '…'));
    near
}

impl Output {
    /// Notes that `error` is about `input`, so that it is printed with the offending line.
    pub fn blame(&self, input: &Input, error: Error) -> Error {
        if let (Some(location), Ok(text)) = (error.location(), input.text()) {
            let excerpt = Source::new(&input.name, &text).excerpt(location);
            *self.blamed.lock() = Some(excerpt);
        }
        error
    }

    /// Prints the warnings about a plan, each with its line of `text`.
    pub fn warnings(&self, name: &str, text: &str, warnings: &[Warning]) {
        let mut source = Source::new(name, text);
        self.tell(warnings.iter().flat_map(|warning| {
            let heading = style::warning("warning: ") + style::bold(warning.message());
            [heading].into_iter().chain(source.excerpt(warning.location()).lines)
        }));
    }

    /// Prints an error: for people, or as one line of JSON.
    pub fn error(&self, error: &Error) {
        let error = &super::advice::advised(error);
        if self.json {
            let mut fields =
                json!({ "kind": error.kind().as_str(), "code": error.code(), "message": format!("{error:#}") });
            error.help().into_iter().for_each(|help| fields["help"] = help.into());
            error.location().into_iter().for_each(|location| fields["location"] = json!(location));
            if let Some(choice) = EraseChoice::of(error) {
                fields["other_names"] = json!(choice.other_names);
                fields["other_versions"] = json!(choice.other_versions);
            }
            return self.json_error(&fields);
        }
        let blamed = self.blamed.lock().take();
        let excerpt = blamed.filter(|excerpt| Some(&excerpt.location) == error.location());
        let mut message = if excerpt.is_some() { error.message().to_owned() } else { error.to_string() };
        for cause in std::iter::successors(std::error::Error::source(error), |cause| cause.source()) {
            message = format!("{message}: {cause}");
        }
        let mut lines = vec![style::bad("error: ") + style::bold(message)];
        lines.extend(excerpt.into_iter().flat_map(|excerpt| excerpt.lines));
        lines.extend(error.help().map(|help| style::accent("  help: ") + help));
        self.tell(lines);
    }

    /// Prints the help, the version, or what is wrong with the arguments.
    pub fn usage(&self, error: &clap::Error) -> ExitCode {
        if !error.use_stderr() {
            _ = error.print();
            return ExitCode::SUCCESS;
        }
        let text = error.render().to_string();
        self.tell(text.lines().map(|line| match line.strip_prefix("error: ") {
            Some(message) => style::bad("error: ") + message,
            None => line.into(),
        }));
        if self.json {
            let message = text.split("\n\n").next().unwrap_or_default().trim_start_matches("error: ");
            self.json_error(&json!({ "kind": "usage", "code": "USAGE", "message": message }));
        }
        exit::USAGE.into()
    }

    fn json_error(&self, fields: &serde_json::Value) {
        self.tell(json_line(&json!({ "error": fields })).map(|line| line.trim_end().into()));
    }
}
