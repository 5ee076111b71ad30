//! `romdb serve` and `romdb mcp`.

#[cfg(all(feature = "cli", any(feature = "server", feature = "mcp")))]
#[path = "../common/mod.rs"]
mod common;

#[cfg(all(feature = "cli", feature = "mcp"))]
mod agent;
#[cfg(all(feature = "cli", feature = "server"))]
mod command;
#[cfg(all(feature = "cli", feature = "server", target_os = "linux"))]
mod memory;

#[cfg(feature = "server")]
mod auditing;
#[cfg(feature = "server")]
mod browsing;
#[cfg(feature = "server")]
mod console;
#[cfg(feature = "server")]
mod erasure;
#[cfg(feature = "server")]
mod failures;
#[cfg(feature = "server")]
mod folders;
#[cfg(feature = "server")]
mod labels;
#[cfg(feature = "server")]
mod namespaces;
#[cfg(feature = "server")]
mod newest;
#[cfg(feature = "server")]
mod policy;
#[cfg(feature = "server")]
mod reading;
#[cfg(feature = "server")]
mod requests;
#[cfg(feature = "server")]
mod resuming;
#[cfg(feature = "server")]
mod rights;
#[cfg(feature = "server")]
mod runs;
#[cfg(feature = "server")]
mod story;
#[cfg(feature = "server")]
mod streams;
#[cfg(feature = "server")]
mod support;
#[cfg(feature = "server")]
mod trust;
#[cfg(feature = "server")]
mod wire;

/// The signals that stop a server in good order. Outside Linux, a hang-up does so only at a terminal.
#[cfg(all(unix, feature = "cli", any(feature = "server", feature = "mcp")))]
fn stop_signals() -> Vec<rustix::process::Signal> {
    use rustix::process::Signal;
    // If the tests run under `nohup`, a child would inherit the ignored SIGHUP. A handler is not inherited, so
    // installing one gives the child the default.
    signal_hook::flag::register_conditional_default(Signal::HUP.as_raw(), std::sync::Arc::new(true.into())).unwrap();
    [Signal::TERM, Signal::INT].into_iter().chain(cfg!(target_os = "linux").then_some(Signal::HUP)).collect()
}
