//! Durable runs: starting, driving, deciding, recovering and reading them.
//!
//! # Terms
//!
//! - A *run* is one execution of a saved plan. A *capability* is a function or program that the plan can call.
//! - A *record* states one fact that the plan does not determine, such as a call's result. A *segment* holds the
//!   records of one commit, and has one leaf in the ledger. A segment's *stage* is the run's status after it.
//! - A *driver* advances a run and writes its records. A *stop* is the record with which a driver lets go of the run.
//! - A *gate* is a stop that waits for a signed *decision*. A *recap* in a gate's record sums up the run so far.
//! - A capability's *policy* says when it is skipped, waits at a gate of its own, or is retried.
//! - A call is *in doubt* if it must not happen twice and its outcome is unknown. A person then *settles* it.
//!
//! # Invariants
//!
//! - The plan and the records together determine a run. Drivers and readers apply records with the same code, in
//!   `execution`.
//! - A call that is not pure is committed before it is made, and its result is committed before the next call.
//! - Each segment names the one before it, so of two writers only one can add the next segment. The locks only
//!   prevent wasted or overlapping work.
//!
//! `api` has the public methods of `Reader`, `Archive` and `Host`, and is the place to start reading.

mod admission;
mod api;
mod call;
mod calling;
mod cancel;
mod capability;
mod clock;
mod command;
mod config;
mod config_source;
mod driver;
mod execution;
mod expiry;
mod gates;
mod host;
mod inspect;
mod itinerary;
mod journal;
mod listing;
mod liveness;
mod lock;
mod material;
mod party;
mod process;
mod progress;
mod provider;
mod proxied;
mod recaps;
mod reexecute;
mod restore;
mod resume;
mod resume_all;
mod serving;
mod start;
mod state;
mod stopwatch;
mod summarize;
mod summary;
mod tool_rule;
mod value_sources;
mod wait;

pub(crate) use capability::Output;
pub(crate) use command::MaterialContent;
pub(crate) use config_source::{ConfigSource, suggest};
pub(crate) use host::Toolbox;
pub(crate) use party::starter_of;
pub(crate) use process::{Process, Program};
pub(crate) use proxied::PROXY_NAMESPACE;
pub(crate) use reexecute::{Reexecuted, Reexecution};
pub(crate) use restore::{reexecute, reexecution};
pub(crate) use resume::{Settling, claim};
pub(crate) use summary::RunDescription;
pub(crate) use tool_rule::ToolRule;
pub(crate) use wait::wait_until;
#[cfg(feature = "server")]
pub(crate) use {expiry::expire_gate, gates::check_verdict, inspect::call_in_doubt, resume_all::Need};

pub use call::Call;
pub use capability::{CallError, Capability};
pub use clock::Clock;
pub use config::Config;
pub use driver::RunDriver;
pub use host::Host;
pub use inspect::RunLog;
pub use listing::Runs;
pub use material::Material;
pub use progress::{Progress, RunEvent};
pub use provider::Provider;
pub use resume::Settlement;
pub use resume_all::ResumeAll;
pub use start::RunBuilder;
pub use summary::{CallInDoubt, DecisionInfo, Run, Status};
