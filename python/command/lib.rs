//! The `romdb` command as a library. A wheel holds one compiled file, so the native module runs the command too.

#[path = "../../src/bin/romdb/main.rs"]
mod command;

// The command's modules find one another under `crate::`.
pub use command::*;
