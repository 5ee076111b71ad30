//! The `romdb` command, for the script that the wheel installs.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use pyo3::prelude::*;
use romdb_command::Invocation;

/// Runs the command, and gives its exit code.
#[pyfunction]
pub fn run_command(py: Python<'_>, program: PathBuf, arguments: Vec<OsString>) -> u8 {
    let code = py.detach(|| romdb_command::run(Invocation { program: Some(program), arguments }));
    // An `ExitCode` can be compared, but does not give its number.
    (0..=u8::MAX).find(|number| ExitCode::from(*number) == code).unwrap_or(1)
}
