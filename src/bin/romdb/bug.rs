//! Reporting romdb's own bugs, including panics, as errors of the kind `internal`.

use std::panic::{self, AssertUnwindSafe};

use parking_lot::Mutex;
use romdb::{Error, ErrorKind, Result};

/// The error for something that only a bug can cause.
pub fn error(what: impl Into<String>) -> Error {
    Error::new(ErrorKind::Internal, what).with_help("this is a bug; please report it")
}

/// Runs a command, and turns a panic that nothing else catches into an error.
///
/// No panic is printed as it happens. redb panics on a forged or format 1 page that is wrong, and the library reports that as damage.
pub fn catch_panic<T>(command: impl FnOnce() -> Result<T>) -> Result<T> {
    static LAST_PANIC: Mutex<String> = Mutex::new(String::new());
    panic::set_hook(Box::new(|panic| {
        // `serve` and `mcp` outlive a panic, so their log says where it was. The panic's text can quote content.
        tracing::error!(at = panic.location().map(tracing::field::display), "a thread panicked");
        *LAST_PANIC.lock() = panic.to_string();
    }));
    panic::catch_unwind(AssertUnwindSafe(command))
        .unwrap_or_else(|_| Err(error(format!("romdb {}", LAST_PANIC.lock()))))
}

#[cfg(test)]
mod tests {
    use std::process::ExitCode;

    use super::*;

    #[test]
    fn a_panic_is_an_internal_error_that_exits_with_1() {
        let caught = catch_panic::<()>(|| panic!("out of range"));
        drop(panic::take_hook());
        let error = caught.unwrap_err();
        assert_eq!((error.kind().as_str(), error.code()), ("internal", "INTERNAL_ERROR"));
        assert!(error.message().contains("out of range") && error.message().contains("bug.rs"), "{error}");
        assert_eq!(crate::exit::of(&error), ExitCode::from(1));
    }
}
