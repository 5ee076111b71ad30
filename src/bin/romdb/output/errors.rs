//! Errors and warnings, with the offending line where there is one.

use std::process::ExitCode;

use clap::error::{ContextKind, ContextValue};
use romdb::{EraseChoice, Error, Warning};
use serde_json::json;

use super::excerpt::Source;
use super::{Output, json_line, quote, style};
use crate::exit;
use crate::input::Input;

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
            if let Some(cause) = error.known_cause() {
                fields["cause"] = json!(cause);
            }
            if let Some(help) = error.help() {
                fields["help"] = help.into();
            }
            if let Some(location) = error.location() {
                fields["location"] = json!(location);
            }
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
        if let Some(excerpt) = excerpt {
            lines.extend(excerpt.lines);
        }
        if let Some(help) = error.help() {
            lines.push(style::accent("  help: ") + help);
        }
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
        if let Some(ContextValue::String(stray)) = error.get(ContextKind::InvalidArg)
            && error.kind() == clap::error::ErrorKind::UnknownArgument
            && stray.ends_with(".romdb")
        {
            self.note(format_args!("to choose the archive, write `--db {}`", quote(stray)));
        }
        if self.json {
            let message = text.split("\n\n").next().unwrap_or_default().trim_start_matches("error: ");
            self.json_error(&json!({ "kind": "usage", "code": "USAGE", "message": message }));
        }
        exit::USAGE.into()
    }

    fn json_error(&self, fields: &serde_json::Value) {
        if let Ok(line) = json_line(&json!({ "error": fields })) {
            self.tell([line.trim_end().into()]);
        }
    }
}
