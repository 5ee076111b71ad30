//! The parser's errors. Each holds a byte offset, which becomes a line and column only if the error is reported.

use super::json::{Raw, TooDeep};
use super::malformed;
use crate::base::error::Error;
use crate::base::limits;

/// An error and the offset that it is about.
pub(super) struct Fault {
    pub(super) at: usize,
    pub(super) error: Error,
}

pub(super) fn fault(at: usize, message: impl Into<String>) -> Fault {
    Fault { at, error: malformed(message) }
}

impl Fault {
    pub(super) fn with_help(self, help: impl Into<String>) -> Self {
        Self { error: self.error.with_help(help), ..self }
    }
}

impl From<TooDeep> for Fault {
    fn from(TooDeep(at): TooDeep) -> Self {
        let message = format!("the plan is nested deeper than the limit of {} levels", limits::NESTING);
        let error = Error::limit(message).with_code("INVALID_DSL");
        Self { at, error }.with_help("save the inner part as a plan of its own, and call it")
    }
}

pub(super) fn wrong_type(field: &str, expected: &str, found: Raw<'_>) -> Fault {
    fault(found.at, format!("`{field}` must be {expected}, not {}", found.describe()))
}

pub(super) fn repeated(key: &str, at: usize) -> Fault {
    fault(at, format!("the key `{key:.80}` is repeated")).with_help("keep one: JSON readers disagree on which counts")
}
