//! Runs: execution, gates, recovery, capabilities and configuration.

mod conformance;
mod support;
