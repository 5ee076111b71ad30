//! Nested names, folders, large files and comparisons.

#[cfg(feature = "cli")]
mod commands;
#[cfg(feature = "cli")]
#[path = "../common/mod.rs"]
mod common;
mod diff;
#[cfg(feature = "cli")]
mod large;
mod names;
mod saving;
mod support;
mod writing;
