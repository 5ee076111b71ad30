//! Labels, by which related ROMs, runs and streams are found together.

use std::fmt;
use std::str::FromStr;

use crate::base::error::{Error, Result};
use crate::base::limits;
use crate::base::text::as_string;

/// A `key=value` on a ROM, a run or a stream, such as `customer=4711`.
///
/// A label is in the ledger for good, even once its subject is erased. So it should hold an opaque id, and no personal
/// data. Case matters, and white space around the key and the value is dropped.
///
/// ```
/// let label: romdb::Label = "customer = 4711".parse()?;
/// assert_eq!((label.key(), label.value(), label.as_str()), ("customer", "4711", "customer=4711"));
/// assert!("customer=".parse::<romdb::Label>().is_err());
/// # Ok::<(), romdb::Error>(())
/// ```
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Label(String);

const HELP: &str = "a label looks like customer=4711";

impl Label {
    /// Makes a label.
    ///
    /// # Errors
    /// *Invalid* unless the key is letters, digits and `._-/:`, and the value is some text with no control character.
    /// *Limit* past [`limits::LABEL_BYTES`].
    pub fn new(key: &str, value: &str) -> Result<Self> {
        let (key, value) = (key.trim(), value.trim());
        limits::check("the label", key.len() + 1 + value.len(), limits::LABEL_BYTES)?;
        let fault = if key.is_empty() {
            "has no key"
        } else if !key.chars().all(|it| it.is_alphanumeric() || "._-/:".contains(it)) {
            "has more than letters, digits and `._-/:` in its key"
        } else if value.is_empty() {
            "has no value"
        } else if value.contains(char::is_control) {
            "has a control character"
        } else {
            return Ok(Self([key, "=", value].concat()));
        };
        Err(Error::invalid(format!("the label `{key}={value}` {fault}")).with_help(HELP))
    }

    /// The part before the first `=`.
    pub fn key(&self) -> &str {
        self.0.split_once('=').unwrap_or_default().0
    }

    /// The part after the first `=`.
    pub fn value(&self) -> &str {
        self.0.split_once('=').unwrap_or_default().1
    }

    /// The label as text.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for Label {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let not_a_label = || Error::invalid(format!("`{text:.80}` is not a label")).with_help(HELP);
        text.split_once('=').ok_or_else(not_a_label).and_then(|(key, value)| Self::new(key, value))
    }
}

impl fmt::Display for Label {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

as_string!(Label);
