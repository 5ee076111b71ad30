//! Calling a Python function from Rust, in a way that survives the interpreter's exit.
//!
//! Before Python 3.14, a daemon thread that wants the GIL while the interpreter shuts down is ended with `pthread_exit`.
//! That unwinds its stack, and unwinding through PyO3 or the library aborts the process. So such a thread stops here
//! for good, as it would in Python 3.14. PyO3 does the same where it takes the GIL itself, but not around a call.

#![expect(unsafe_code, reason = "PyO3 declares this function of Python's as one that never unwinds")]

use pyo3::ffi::PyObject;
use pyo3::prelude::*;
use pyo3::types::PyTuple;

unsafe extern "C-unwind" {
    fn PyObject_CallObject(function: *mut PyObject, arguments: *mut PyObject) -> *mut PyObject;
}

struct SleepForEver;

impl Drop for SleepForEver {
    fn drop(&mut self) {
        loop {
            std::thread::park();
        }
    }
}

/// Calls `function`. All Python code that the module runs goes through here.
pub fn invoke<'py>(
    function: &Bound<'py, PyAny>,
    arguments: impl IntoPyObject<'py, Output = Bound<'py, PyTuple>, Error = PyErr>,
) -> PyResult<Bound<'py, PyAny>> {
    let arguments = arguments.into_pyobject(function.py())?;
    let if_unwound = SleepForEver;
    // SAFETY: this thread has the GIL, both objects are alive, and `arguments` is a tuple.
    let result = unsafe { PyObject_CallObject(function.as_ptr(), arguments.as_ptr()) };
    std::mem::forget(if_unwound);
    // SAFETY: the call gives a new reference, or null with an exception set.
    unsafe { Bound::from_owned_ptr_or_err(function.py(), result) }
}
