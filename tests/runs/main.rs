//! Runs: execution, gates, recovery, capabilities and configuration.

#[cfg(all(unix, feature = "cli"))]
#[path = "../common/mod.rs"]
mod common;

mod config;
mod conformance;
mod gates;
mod hosting;
mod interruptions;
mod limits;
mod policy;
mod records;
mod recovery;
mod support;

/// Through the real binary, with `sh` scripts as capabilities.
#[cfg(all(unix, feature = "cli"))]
mod processes {
    mod commands;
    mod decisions;
    mod example;
    mod lifecycle;
    mod shop;
    mod signals;
    mod terminal;
}
