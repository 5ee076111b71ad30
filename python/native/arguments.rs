//! Arguments that the library parses from text.

use std::str::FromStr;

use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::pybacked::{PyBackedBytes, PyBackedStr};
use romdb::{Error, Filter, Result, Timestamp, VerifierKey};

use crate::call::exception;

/// A `T` that Python gives as a `str`.
pub struct Parsed<T>(pub T);

impl<T: FromStr<Err = Error>> FromPyObject<'_, '_> for Parsed<T> {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        object.extract::<PyBackedStr>()?.parse().map(Self).map_err(|error| exception(object.py(), &error))
    }
}

pub fn unwrapped<T>(parsed: impl IntoIterator<Item = Parsed<T>>) -> impl Iterator<Item = T> {
    parsed.into_iter().map(|parsed| parsed.0)
}

/// What `romdb._arguments.Filter` holds.
#[derive(FromPyObject)]
pub struct Conditions {
    labels: Vec<String>,
    since: Option<String>,
    until: Option<String>,
    by: Option<String>,
    older_than: Option<String>,
}

impl Conditions {
    pub fn filter(self) -> Result<Filter> {
        let filter =
            self.labels.iter().try_fold(Filter::new(), |filter, label| label.parse().map(|it| filter.label(it)))?;
        let filter =
            self.older_than.as_deref().map(str::parse).transpose()?.into_iter().fold(filter, Filter::older_than);
        let filter = self.by.into_iter().fold(filter, Filter::by);
        let filter =
            self.since.as_deref().map(Timestamp::start_of).transpose()?.into_iter().fold(filter, Filter::since);
        Ok(self.until.as_deref().map(Timestamp::end_of).transpose()?.into_iter().fold(filter, Filter::until))
    }
}

/// A verifier key, from its text or from the bytes of a file that holds it.
pub fn verifier_key(bytes: &[u8]) -> Result<VerifierKey> {
    romdb::decode_text("the verifier key", bytes)?.parse()
}

/// The bytes that the Python function `what` returned.
pub fn bytes_from(what: &str, returned: &Bound<'_, PyAny>) -> PyResult<PyBackedBytes> {
    returned.extract().or_else(|_| {
        Err(PyTypeError::new_err(format!("{what} must give bytes, and gave a {}", returned.get_type().name()?)))
    })
}
