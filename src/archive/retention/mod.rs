//! What must be kept, and what may go: labels, holds, and the erasures that went against them.
//!
//! A *label* groups ROMs, runs and streams. A *hold* keeps an id, or whatever has a label, from being erased. The *least
//! age* is a hold on whatever is younger. An erasure is *improper* if it broke a hold or a stolen key signed it.
//!
//! Invariants:
//! - Only the root key places and releases holds. A label that a stolen key signed counts for nothing.
//! - One function, `Ledger::obstacle`, judges an erasure both before it is made and when it is verified.

mod holds;
mod improper;
mod labels;
mod obstacles;

pub use holds::Hold;
pub(crate) use holds::Holds;
use obstacles::Moment;

use crate::base::error::{Error, Result};
use crate::base::limits;

/// Refuses a reason that is blank or too long. `what` is what needs it, such as "a hold".
pub(crate) fn check_reason(what: &str, reason: &str) -> Result<()> {
    limits::check("the reason", reason.len(), limits::NOTE_BYTES)?;
    if reason.trim().is_empty() { Err(Error::invalid(format!("{what} needs a reason"))) } else { Ok(()) }
}
