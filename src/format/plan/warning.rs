//! A warning about a plan or a history.

use std::fmt;

use crate::base::error::Location;

/// Something in a plan or a history that is accepted, but that its author is unlikely to have meant.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
pub struct Warning {
    message: String,
    #[serde(flatten)]
    location: Location,
}

impl Warning {
    pub(crate) fn new(message: String, location: Location) -> Self {
        Self { message, location }
    }

    /// What is suspect. It can quote the input, so escape it before it reaches a terminal.
    pub fn message(&self) -> &str {
        &self.message
    }

    /// Where in the input it is.
    pub fn location(&self) -> &Location {
        &self.location
    }
}

impl fmt::Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.location, self.message)
    }
}
