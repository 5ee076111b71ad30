//! `romdb serve` and `romdb mcp`.

#[cfg(all(feature = "cli", any(feature = "server", feature = "mcp")))]
#[path = "../common/mod.rs"]
mod common;

#[cfg(all(feature = "cli", feature = "mcp"))]
mod agent;
#[cfg(all(feature = "cli", feature = "server"))]
mod command;

#[cfg(feature = "server")]
mod namespaces;
#[cfg(feature = "server")]
mod reading;
#[cfg(feature = "server")]
mod requests;
#[cfg(feature = "server")]
mod rights;
#[cfg(feature = "server")]
mod runs;
#[cfg(feature = "server")]
mod story;
#[cfg(feature = "server")]
mod support;
#[cfg(feature = "server")]
mod wire;
