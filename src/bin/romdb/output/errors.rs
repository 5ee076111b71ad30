//! Errors and warnings, with the offending line where there is one.

use std::process::ExitCode;
use std::sync::PoisonError;

use romdb::{Error, Location, Warning};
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

impl Excerpt {
    fn new(name: &str, text: &str, location: &Location) -> Self {
        let Location { line: number, column, path, .. } = location;
        let margin = " ".repeat(number.to_string().len());
        let path = path.as_ref().map(|path| format!(" ({path})")).unwrap_or_default();
        let mut lines = vec![style::accent(format!("{margin}--> ")) + format!("{name}:{number}:{column}{path}")];
        if let Some(line) = text.lines().nth(number.saturating_sub(1)) {
            let offset = |characters| line.char_indices().nth(characters).map_or(line.len(), |(at, _)| at);
            let [from, at, to] =
                [column.saturating_sub(1 + REACH), column.saturating_sub(1), column + REACH].map(offset);
            let cut = |is_cut| if is_cut { "…" } else { "" };
            let before = Text::from(cut(from > 0)) + line[from..at].replace('\t', " ");
            let caret = " ".repeat(before.width());
            let after = line[at..to].replace('\t', " ");
            lines.push(style::accent(format!("{number} | ")) + before + after + cut(to < line.len()));
            lines.push(style::accent(format!("{margin} | ")) + caret + style::bad("^"));
        }
        Self { location: location.clone(), lines }
    }
}

impl Output {
    /// Notes that `error` is about `input`, so that it is printed with the offending line.
    pub fn blame(&self, input: &Input, error: Error) -> Error {
        if let (Some(location), Ok(text)) = (error.location(), input.text()) {
            let excerpt = Excerpt::new(&input.name, &text, location);
            *self.blamed.lock().unwrap_or_else(PoisonError::into_inner) = Some(excerpt);
        }
        error
    }

    /// Prints the warnings about a plan, each with its line of `text`.
    pub fn warnings(&self, name: &str, text: &str, warnings: &[Warning]) {
        self.tell(warnings.iter().flat_map(|warning| {
            let heading = style::warning("warning: ") + style::bold(warning.message());
            [heading].into_iter().chain(Excerpt::new(name, text, warning.location()).lines)
        }));
    }

    /// Prints an error: for people, or as one line of JSON.
    pub fn error(&self, error: &Error) {
        if self.json {
            let mut fields =
                json!({ "kind": error.kind().as_str(), "code": error.code(), "message": format!("{error:#}") });
            error.help().into_iter().for_each(|help| fields["help"] = help.into());
            error.location().into_iter().for_each(|location| fields["location"] = json!(location));
            return self.json_error(&fields);
        }
        let blamed = self.blamed.lock().unwrap_or_else(PoisonError::into_inner).take();
        let excerpt = blamed.filter(|excerpt| Some(&excerpt.location) == error.location());
        let mut message = if excerpt.is_some() { error.message().to_owned() } else { error.to_string() };
        for cause in std::iter::successors(std::error::Error::source(error), |cause| cause.source()) {
            message = format!("{message}: {cause}");
        }
        // Lines after the first are indented, so that quoted text cannot pass for a message of its own.
        let mut message = message.lines();
        let mut lines = vec![style::bad("error: ") + style::bold(message.next().unwrap_or_default())];
        lines.extend(message.map(|line| Text::from("  ") + line.strip_prefix("  ").unwrap_or(line)));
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
