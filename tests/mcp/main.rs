//! MCP tools as capabilities, through the real binary and a server written in `sh`.

#![cfg(all(unix, feature = "cli", feature = "mcp"))]

#[path = "../common/mod.rs"]
mod common;

mod lines;
mod outcomes;
mod requests;
mod results;
mod sessions;
mod support;
