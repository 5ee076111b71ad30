//! Reporting faults in a `romdb.toml` with their place. The readers of the host's tables and the server's share this.

use std::ops::Range;
use std::path::Path;
use std::time::Duration;

use toml::Spanned;

use crate::base::error::{Error, Location};
use crate::format::plan::nearest;

/// The text of a `romdb.toml`.
pub(crate) struct ConfigSource<'a> {
    pub(crate) text: &'a str,
    /// The folder in which the file's programs run.
    pub(crate) folder: &'a Path,
}

impl ConfigSource<'_> {
    /// Reads a timeout, such as `"30s"`.
    pub(crate) fn duration(&self, value: &Spanned<toml::Value>) -> Result<Duration, Error> {
        self.duration_from(Duration::from_nanos(1), value)
    }

    /// Reads a length of time that is at least `least`. A day has 24 hours.
    pub(crate) fn duration_from(&self, least: Duration, value: &Spanned<toml::Value>) -> Result<Duration, Error> {
        let span = value.get_ref().as_str().and_then(|text| text.trim().parse::<jiff::Span>().ok());
        let parsed = span.and_then(|span| span.to_duration(jiff::SpanRelativeTo::days_are_24_hours()).ok());
        parsed.and_then(|duration| Duration::try_from(duration).ok()).filter(|it| *it >= least).ok_or_else(|| {
            let what = if least.is_zero() {
                "a wait is a string with a unit"
            } else {
                "a timeout is a string with a unit, and more than zero"
            };
            self.fault(value.span(), what.into()).with_help(r#"write "500ms", "30s", "5m", "1h 30m" or "2d""#)
        })
    }

    /// Turns an error of the TOML parser into a fault. The parser's errors have no kinds, so their wording chooses the
    /// help. Nothing else depends on that wording.
    pub(crate) fn refused(&self, error: &toml::de::Error) -> Error {
        let message = error.message();
        let fault = self.fault(error.span().unwrap_or_default(), format!("{message:.300}"));
        match message {
            "invalid type: map, expected a sequence" => fault.with_help("begin each provider with [[provider]]"),
            _ if message.starts_with("invalid type: integer") && message.ends_with("any valid TOML value") => {
                fault.with_help("TOML has no integer past 64 bits; put it in quotes")
            }
            _ if message.starts_with("unknown field") => {
                // serde quotes the given name and then each known name.
                let mut names = message.split('`').skip(1).step_by(2);
                suggest(fault, names.next().and_then(|given| nearest(given, names)))
            }
            _ => fault,
        }
    }

    /// An error about the bytes `span` of the text.
    pub(crate) fn fault(&self, span: Range<usize>, message: String) -> Error {
        Error::invalid(message).with_code("INVALID_CONFIG").with_location(Location::at(self.text, span.start, None))
    }
}

/// Adds "did you mean" to `fault`, if there is a name to suggest.
pub(crate) fn suggest(fault: Error, name: Option<&str>) -> Error {
    match name {
        Some(name) => fault.with_help(format!("did you mean `{name}`?")),
        None => fault,
    }
}
