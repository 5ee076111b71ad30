//! The states of a run, as the ledger, dumps and listings name them.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::base::error::{Error, Result};

/// Which [`Status`](crate::Status) a run has, without the gate of a suspended one.
///
/// ```
/// let kind: romdb::StatusKind = "in_doubt".parse()?;
/// assert_eq!(kind, romdb::Status::InDoubt.kind());
/// assert!(!kind.is_finished());
/// # Ok::<(), romdb::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum StatusKind {
    /// A driver, in a process that is still alive, is advancing the run.
    Running,
    /// The run was paused, or its driver died at a point from which the run can safely be resumed.
    Interrupted,
    /// The run waits at a gate for someone to approve or reject it.
    Suspended,
    /// The run's gate is approved, and the run waits to be resumed.
    Approved,
    /// A call that must not happen twice has an unknown outcome.
    InDoubt,
    /// The run reached the end of its plan.
    Succeeded,
    /// A call failed, or the run reached its limit of steps.
    Failed,
    /// A gate was rejected.
    Rejected,
    /// Someone ended the run.
    Cancelled,
}

impl StatusKind {
    pub(crate) const ALL: [Self; 9] = [
        Self::Running,
        Self::Interrupted,
        Self::Suspended,
        Self::Approved,
        Self::InDoubt,
        Self::Succeeded,
        Self::Failed,
        Self::Rejected,
        Self::Cancelled,
    ];

    /// The status's stable name, such as `in_doubt`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Running => "running",
            Self::Interrupted => "interrupted",
            Self::Suspended => "suspended",
            Self::Approved => "approved",
            Self::InDoubt => "in_doubt",
            Self::Succeeded => "succeeded",
            Self::Failed => "failed",
            Self::Rejected => "rejected",
            Self::Cancelled => "cancelled",
        }
    }

    /// Whether the run is over for good.
    pub fn is_finished(self) -> bool {
        matches!(self, Self::Succeeded | Self::Failed | Self::Rejected | Self::Cancelled)
    }

    /// Whether a run's segment with this status may be followed by a segment with the status `next`.
    ///
    /// A finished run gets no more segments, with one exception: a cancelled run still records the result of a call
    /// that was in progress.
    pub(crate) fn may_precede(self, next: Self) -> bool {
        !self.is_finished() || (self, next) == (Self::Cancelled, Self::Cancelled)
    }

    /// Whether a segment with this status holds a gate's decision.
    pub(crate) fn is_decision(self) -> bool {
        matches!(self, Self::Approved | Self::Rejected)
    }
}

impl fmt::Display for StatusKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

/// Reads a name in any letter case, with `_`, `-` or a space between its words.
impl FromStr for StatusKind {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let spelt = name.trim().to_lowercase().replace(['-', ' '], "_");
        Self::ALL.into_iter().find(|kind| kind.as_str() == spelt).ok_or_else(|| {
            Error::invalid(format!("`{name:.80}` is not a status"))
                .with_help(format!("use {}", Self::ALL.map(Self::as_str).join(", ")))
        })
    }
}
