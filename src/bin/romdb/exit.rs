//! Exit codes, which scripts rely on.

use std::process::ExitCode;

use romdb::{Error, ErrorKind};

/// A run failed or was rejected or cancelled; an I/O error; a bug in romdb; anything else.
pub const FAILED: u8 = 1;
/// Wrong usage.
pub const USAGE: u8 = 2;
/// A run is suspended, in doubt or interrupted.
pub const UNFINISHED: u8 = 3;
/// Damage, a hash or signature that does not match, an untrusted key, a diverged replay, a fork.
pub const UNTRUSTED: u8 = 4;
/// The input is invalid, past a limit, in conflict with what is stored, or only partly imported.
pub const REFUSED: u8 = 5;
/// Not found, or erased.
pub const NOT_FOUND: u8 = 6;
/// Another process holds a lock.
pub const BUSY: u8 = 7;

/// The exit code for a command that ends in `error`.
pub fn of(error: &Error) -> ExitCode {
    ExitCode::from(match error.kind() {
        ErrorKind::Corrupt | ErrorKind::Untrusted | ErrorKind::Diverged => UNTRUSTED,
        ErrorKind::Invalid | ErrorKind::Limit | ErrorKind::Conflict | ErrorKind::UnsupportedVersion => REFUSED,
        ErrorKind::NotFound | ErrorKind::Erased => NOT_FOUND,
        ErrorKind::Busy => BUSY,
        _ => FAILED,
    })
}
