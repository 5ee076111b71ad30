//! Calling the library without the GIL, calling Python back from there, and turning errors into exceptions.

use std::error::Error as StdError;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread::ThreadId;
use std::{fmt, io};

use pyo3::prelude::*;
use romdb::{EraseChoice, Error, ErrorKind, Result};
use serde::Serialize;

use crate::invoke::invoke;

/// Runs `work` without the GIL. Its error, or a panic, becomes one of the package's exceptions.
pub fn released<T: Send>(py: Python<'_>, work: impl FnOnce() -> Result<T> + Send) -> PyResult<T> {
    py.detach(|| without_panic(work)).map_err(|error| exception(py, &error))
}

/// As [`released`], for a result that leaves as JSON.
pub fn released_json<T: Serialize>(py: Python<'_>, work: impl FnOnce() -> Result<T> + Send) -> PyResult<String> {
    released(py, || json(&work()?))
}

pub fn json(value: &impl Serialize) -> Result<String> {
    serde_json::to_string(value).map_err(|error| bug(&error.to_string()))
}

pub fn without_panic<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| Err(bug("it panicked")))
}

pub fn bug(what: &str) -> Error {
    Error::new(ErrorKind::Internal, format!("romdb has a bug: {what}")).with_help("please report it")
}

/// Locks `mutex`, whose value is whole even after a panic.
pub fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Runs Python code from inside the library. If it raises, or Ctrl-C has been pressed, the library gets an error, and
/// [`released`] then raises that same exception.
pub fn call_back<T>(body: impl FnOnce(Python<'_>) -> PyResult<T>) -> Result<T> {
    attached(|py| py.check_signals().and_then(|()| body(py)).map_err(passing_through))
}

/// Runs `body` with the GIL, unless the interpreter is shutting down.
pub fn attached<T>(body: impl FnOnce(Python<'_>) -> Result<T>) -> Result<T> {
    Python::try_attach(body).unwrap_or_else(|| Err(Error::new(ErrorKind::Io, "Python is shutting down")))
}

/// An error that carries `exception` through the library.
pub fn passing_through(exception: PyErr) -> Error {
    let raised = Raised { exception, thread: std::thread::current().id() };
    Error::new(ErrorKind::Io, "Python code raised an exception").with_source(raised)
}

/// Logs a warning under the name `romdb`.
pub fn warn(message: String) {
    // A logger that fails is no reason to fail the call.
    Python::try_attach(|py| invoke(&py.import("romdb._messages")?.getattr("warn")?, (message,)).map(drop));
}

#[derive(Debug)]
struct Raised {
    exception: PyErr,
    /// Threads share commits, and with them errors. Only the thread that raised the exception gets it back.
    thread: ThreadId,
}

impl fmt::Display for Raised {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("see its traceback")
    }
}

impl StdError for Raised {}

/// An exception that becomes the `__cause__` of the one for the library's error.
#[derive(Debug)]
pub struct Cause(pub PyErr);

// Showing an exception runs Python code, which only `invoke` may do.
impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("see the exception that is this one's cause")
    }
}

impl StdError for Cause {}

/// The exception for `error`.
pub fn exception(py: Python<'_>, error: &Error) -> PyErr {
    let raised = source_of_type::<Raised>(error).filter(|raised| raised.thread == std::thread::current().id());
    if let Some(raised) = raised {
        return raised.exception.clone_ref(py);
    }
    let described = serde_json::json!({
        "kind": error.kind(),
        "code": error.code(),
        "message": format!("{error:#}"),
        "help": error.help(),
        "cause": error.known_cause(),
        "location": error.location(),
        "choice": EraseChoice::of(error),
        "errno": source_of_type::<io::Error>(error).and_then(io::Error::raw_os_error),
    });
    let made =
        py.import("romdb._errors").and_then(|errors| invoke(&errors.getattr("from_json")?, (described.to_string(),)));
    let exception = made.map_or_else(|failure| failure, PyErr::from_value);
    if let Some(Cause(cause)) = source_of_type(error) {
        exception.set_cause(py, Some(cause.clone_ref(py)));
    }
    exception
}

fn source_of_type<T: StdError + 'static>(error: &Error) -> Option<&T> {
    let mut next = error.source();
    while let Some(source) = next {
        if let Some(found) = source.downcast_ref() {
            return Some(found);
        }
        // The `source` of an I/O error skips the error that it wraps.
        let wrapped = source.downcast_ref::<io::Error>().and_then(io::Error::get_ref);
        next = wrapped.map(|inner| inner as &dyn StdError).or_else(|| source.source());
    }
    None
}
