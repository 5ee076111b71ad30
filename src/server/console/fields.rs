//! The fields of a query or a form, and links that carry them.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::str::FromStr;

use crate::base::error::{Error, Result};

/// Named texts. A field that is left blank counts as not given.
#[derive(Clone, Default)]
pub(super) struct Fields(BTreeMap<String, String>);

impl Fields {
    pub(super) fn parse(encoded: &[u8]) -> Self {
        Self(form_urlencoded::parse(encoded).into_owned().filter(|(_, text)| !text.trim().is_empty()).collect())
    }

    pub(super) fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    pub(super) fn owned(&self, name: &str) -> Option<String> {
        self.0.get(name).cloned()
    }

    /// Reads an optional field with `parse`. An error names the field.
    pub(super) fn read<T>(&self, name: &str, parse: impl FnOnce(&str) -> Result<T>) -> Result<Option<T>> {
        self.get(name).map(|text| parse(text).map_err(|error| error.with_context(name))).transpose()
    }

    pub(super) fn require<T: FromStr<Err = Error>>(&self, name: &str) -> Result<T> {
        self.read(name, str::parse)?.ok_or_else(|| Error::invalid(format!("the field `{name}` is missing")))
    }

    pub(super) fn number(&self, name: &str) -> Result<Option<u64>> {
        self.read(name, |text| text.trim().parse().map_err(|_| Error::invalid("it must be a whole number")))
    }

    /// These fields with one more, or one replaced.
    pub(super) fn with(mut self, name: &str, text: impl Display) -> Self {
        self.0.insert(name.to_owned(), text.to_string());
        self
    }

    pub(super) fn without(mut self, name: &str) -> Self {
        self.0.remove(name);
        self
    }

    /// The address of the page at `path` with these fields.
    pub(super) fn link(&self, path: &str) -> String {
        let query = form_urlencoded::Serializer::new(String::new()).extend_pairs(&self.0).finish();
        if query.is_empty() { path.to_owned() } else { format!("{path}?{query}") }
    }
}

/// The address of the page at `path` with one field. An id goes in the query, where a browser tidies no `..` away.
pub(super) fn link(path: &str, name: &str, text: impl Display) -> String {
    Fields::default().with(name, text).link(path)
}
