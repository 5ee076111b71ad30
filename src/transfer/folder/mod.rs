//! Folders of ordinary files, whose paths are the names of materials under a prefix.
//!
//! - [`walk`] lists a folder in the order in which an archive lists a prefix.
//! - [`file`] opens and hashes one of its files.
//! - [`own`] recognises the archive's own files among them.

mod file;
mod own;
mod walk;

pub(crate) use file::{Fingerprint, OpenFile};
pub(crate) use own::OwnFiles;
pub(crate) use walk::{Entry, Found, Omission, Walk};
