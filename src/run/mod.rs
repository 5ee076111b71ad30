//! Durable runs: starting, driving, deciding, recovering and reading them.

mod call;
mod cancel;
mod capability;
mod command;
mod config;
mod control;
mod driver;
mod execution;
mod gates;
mod host;
mod inspect;
mod itinerary;
mod journal;
mod listing;
mod lock;
mod process;
mod provider;
mod recaps;
mod reexecute;
mod resume;
mod start;
mod stopwatch;
mod summarize;
mod summary;

#[cfg(feature = "server")]
pub(crate) use config::Source as ConfigSource;
#[cfg(feature = "mcp")]
pub(crate) use {command::MaterialContent, config::McpTool, lock::wait_until, process::Process, process::Program};
pub(crate) use {host::Toolbox, reexecute::Reexecuted, reexecute::Reexecution};

pub use call::{Call, Material};
#[cfg(feature = "mcp")]
pub(crate) use capability::Output;
pub use capability::{CallError, Capability};
pub use config::Config;
pub use control::{Clock, Pause, Progress, RunEvent};
pub use driver::RunDriver;
pub use host::Host;
pub use inspect::RunLog;
pub use listing::Runs;
pub use provider::Provider;
pub use resume::Settlement;
pub use start::RunBuilder;
pub use summary::{CallInDoubt, DecisionInfo, Run, Status};
