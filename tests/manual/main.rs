//! The README and the pages under `docs/` say what is so.

#[cfg(all(unix, feature = "cli"))]
#[path = "../common/mod.rs"]
mod common;

mod links;
#[cfg(all(unix, feature = "cli"))]
mod walk_through;

const README: &str = include_str!("../../README.md");
