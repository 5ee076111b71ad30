//! Where a run stands, as its records say. Executing a run and summing one up both take the answer from here.

use super::Status;
use crate::base::id::RunId;
use crate::base::status::StatusKind;
use crate::format::record::{Effect, Failure, Gate, Record};

/// Where a run stands after one of its records.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum State {
    Running,
    Interrupted,
    InDoubt,
    Suspended {
        gate: u64,
    },
    Approved,
    /// Cancelled while calls may have been under way. The results of those calls may still be recorded.
    Cancelled,
    /// Ended with this status. No record may follow.
    Over(Ended),
}

/// How a run ended for good.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Ended {
    Succeeded,
    Failed,
    Rejected,
    Cancelled,
}

impl State {
    /// The state that a segment's stage stands for. A stage does not say which gate it is at, so `gate` does.
    pub(super) fn at(stage: StatusKind, gate: u64) -> Self {
        match stage {
            StatusKind::Running => Self::Running,
            StatusKind::Interrupted => Self::Interrupted,
            StatusKind::InDoubt => Self::InDoubt,
            StatusKind::Suspended => Self::Suspended { gate },
            StatusKind::Approved => Self::Approved,
            StatusKind::Succeeded => Self::Over(Ended::Succeeded),
            StatusKind::Failed => Self::Over(Ended::Failed),
            StatusKind::Rejected => Self::Over(Ended::Rejected),
            StatusKind::Cancelled => Self::Over(Ended::Cancelled),
        }
    }

    /// The state to which `record` takes a run from this state. Whether the record may come here is not checked.
    pub(super) fn after(self, record: &Record) -> Self {
        match (self, record) {
            (_, Record::Gate { number, .. }) => Self::Suspended { gate: *number },
            (Self::Running | Self::Interrupted | Self::InDoubt, Record::Cancel { .. }) => Self::Cancelled,
            (Self::Cancelled, _) if record.stage() == StatusKind::Running => Self::Cancelled,
            _ => Self::at(record.stage(), 0),
        }
    }

    /// The state of a run that has no driver, and whose last record is `last`.
    pub(super) fn without_driver(last: &Record) -> Self {
        match Self::Running.after(last) {
            Self::Running if call_in_doubt(last).is_some() => Self::InDoubt,
            Self::Running => Self::Interrupted,
            state => state,
        }
    }

    /// The status that users see.
    pub(super) fn status(self, run: &RunId) -> Status {
        match self {
            Self::Running => Status::Running,
            Self::Interrupted => Status::Interrupted,
            Self::InDoubt => Status::InDoubt,
            Self::Suspended { gate } => Status::Suspended(Gate::new(run.clone(), gate)),
            Self::Approved => Status::Approved,
            Self::Over(Ended::Succeeded) => Status::Succeeded,
            Self::Over(Ended::Failed) => Status::Failed,
            Self::Over(Ended::Rejected) => Status::Rejected,
            Self::Cancelled | Self::Over(Ended::Cancelled) => Status::Cancelled,
        }
    }
}

/// A call that waits to be settled.
pub(super) struct UnansweredCall<'a> {
    pub(super) capability: &'a str,
    pub(super) number: u64,
    /// The call's failure. Without one, the call must not happen twice and no record gives its outcome.
    pub(super) error: Option<&'a Failure>,
}

/// The call that is in doubt if no driver writes a record after `last`.
pub(super) fn call_in_doubt(last: &Record) -> Option<UnansweredCall<'_>> {
    match last {
        Record::Call { capability, effect: Effect::Once, number, .. } => {
            Some(UnansweredCall { capability, number: *number, error: None })
        }
        Record::Doubt { capability, error, number, .. } => {
            Some(UnansweredCall { capability, number: *number, error: error.as_ref() })
        }
        _ => None,
    }
}
