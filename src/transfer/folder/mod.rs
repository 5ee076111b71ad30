//! Folders of ordinary files, whose paths are the names of materials under a prefix.
//!
//! - [`walk`] lists a folder in the order in which an archive lists a prefix.
//! - [`file`] opens and hashes one of its files.
#![allow(dead_code, unused_imports, reason = "its users follow")]

mod file;
mod walk;

pub(crate) use file::{Fingerprint, fingerprint};
pub(crate) use walk::{Entry, Found, Omission, Walk};
