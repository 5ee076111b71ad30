//! The interpreter. It advances a compiled plan until the plan needs a call, the clock or an approval.
//!
//! A [`Machine`] holds one execution of a plan. It writes an *entry* in the replay log for each node that it executes,
//! and a *step* is one such entry. Whoever drives the machine gives it what it is [`Awaiting`].
//!
//! The machine does no I/O and reads no clock. Given the same answers it always does the same, so recovery and replays
//! can drive it from a run's records.

mod budget;
mod frame;
mod interpreter;
mod program;
mod upcoming;

pub(crate) use interpreter::{Awaiting, Machine, RUNTIME_ERROR};
pub(crate) use upcoming::Upcoming;
