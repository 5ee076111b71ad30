//! The README and the pages under `docs/` say what is so.

#[path = "../common/mod.rs"]
mod common;

mod links;
#[cfg(unix)]
mod walk_through;

const README: &str = include_str!("../../README.md");
