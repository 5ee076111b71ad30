//! Durable runs: starting, driving, deciding, recovering and reading them.

mod call;
mod cancel;
mod capability;
mod command;
mod config;
mod config_source;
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

pub(crate) use capability::Output;
pub(crate) use command::MaterialContent;
pub(crate) use config_source::{ConfigSource, suggest};
pub(crate) use host::Toolbox;
pub(crate) use lock::wait_until;
pub(crate) use process::{Process, Program};
pub(crate) use reexecute::{Reexecuted, Reexecution};

pub use call::{Call, Material};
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
