//! Runs: execution, gates, recovery, capabilities and configuration.

#[cfg(all(unix, feature = "cli"))]
#[path = "../common/mod.rs"]
mod common;

mod call_gates;
mod cancellation;
mod conditions;
mod config;
mod conformance;
mod copies;
mod edits;
mod events;
mod expiry;
mod gates;
mod hosting;
mod interruptions;
mod limits;

mod recaps;
mod records;
mod recovery;
mod resume_all;
mod retries;
mod standing_approvals;
mod support;
mod values;

/// Through the real binary, with `sh` scripts as capabilities.
#[cfg(all(unix, feature = "cli"))]
mod processes {
    mod commands;
    mod decisions;
    mod example;
    mod lifecycle;
    mod serving;
    mod shop;
    mod signals;
    #[cfg(target_os = "linux")]
    mod surroundings;
    mod terminal;
}
