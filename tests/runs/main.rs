//! Runs: execution, gates, recovery, capabilities and configuration.

#[cfg(all(unix, feature = "cli"))]
#[path = "../common/mod.rs"]
mod common;

mod cancellation;
mod config;
mod conformance;
mod copies;
mod events;
mod gates;
mod hosting;
mod interruptions;
mod limits;
mod policy;
mod recaps;
mod records;
mod recovery;
mod resume_all;
mod support;
mod values;

/// Through the real binary, with `sh` scripts as capabilities.
#[cfg(all(unix, feature = "cli"))]
mod processes {
    mod commands;
    mod decisions;
    mod example;
    mod lifecycle;
    mod shop;
    mod signals;
    #[cfg(target_os = "linux")]
    mod surroundings;
    mod terminal;
}
