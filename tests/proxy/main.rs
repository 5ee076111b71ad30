//! `romdb proxy`, through the real binary. Each test plays both the client and the server.

#![cfg(all(unix, feature = "cli", feature = "mcp"))]

#[path = "../common/mod.rs"]
mod common;

mod endings;
mod gates;
mod kills;
mod passing;
mod refusals;
mod rules;
mod support;
