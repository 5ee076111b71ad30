//! A host's rules for calling one capability, as a run freezes them.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Approval, Effect, Failure, MAX_INTEGER, Party, ServedBy};
use crate::base::error::{Error, Result};
use crate::base::time::{TICKS_PER_SECOND, Timestamp};
use crate::format::condition::StoredCondition;

/// The wait between attempts stops doubling at this length.
const LONGEST_BACKOFF: Duration = Duration::from_secs(300);

/// A capability as it was when the run started.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Policy {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) approval: Option<Approval>,
    pub(crate) effect: Effect,
    pub(crate) name: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) rules: Rules,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) served_by: ServedBy,
}

/// The settings of a capability beside its effect and the kind of its approval.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Rules {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) approval_when: Option<StoredCondition>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) approver: Option<Approver>,
    /// Whether conditions and gates take the run's value for the call's args. A call that the proxy stopped has its
    /// arguments there, because a plan is shared by many calls.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) args_are_input: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) gate_timeout: Option<Millis>,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) on_error: OnError,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) retry: Option<Retry>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) when: Option<StoredCondition>,
}

impl Rules {
    /// Refuses settings that would have no effect under `approval`, or could never be met.
    pub(crate) fn check(&self, approval: Option<Approval>) -> Result<()> {
        if approval != Some(Approval::Each) && (self.approval_when.is_some() || self.approver.is_some()) {
            return Err(Error::invalid("`approval_when` and `approver` need the approval `each`"));
        }
        match (&self.approver, &self.retry) {
            (Some(Approver::Named(names)), _) if names.is_empty() || names.iter().any(|it| it.trim().is_empty()) => {
                Err(Error::invalid("`approver` must list at least one name, and no blank one"))
            }
            (_, Some(retry)) if retry.attempts == 0 => {
                Err(Error::invalid("`attempts` counts the first, so it is at least 1"))
            }
            (_, Some(retry)) if retry.codes.as_ref().is_some_and(Vec::is_empty) => {
                Err(Error::invalid("`codes` must list at least one error code"))
            }
            _ => Ok(()),
        }
    }
}

pub(super) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// Who may approve the gate of one call. Whoever last changed the run's value by hand may not.
///
/// It serializes as `"other"`, or as `{"named": [...]}`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Approver {
    /// Anyone but who started the run.
    Other,
    /// Only these subjects or keys. Nobody else may reject the gate either.
    Named(Vec<String>),
}

impl Approver {
    /// Only these subjects or keys.
    pub fn named(names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self::Named(names.into_iter().map(Into::into).collect())
    }

    /// Whether `party` is left out of a list of names.
    pub(crate) fn omits(&self, party: &Party) -> bool {
        matches!(self, Self::Named(names) if !names.iter().any(|name| name == party.name()))
    }
}

impl fmt::Display for Approver {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Other => f.pad("someone other than who started the run"),
            Self::Named(names) => f.pad(&names.join(" or ")),
        }
    }
}

/// What becomes of a run when a call has failed, and is not retried.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum OnError {
    /// The run fails.
    #[default]
    Fail,
    /// The run is in doubt until someone [settles](crate::Host::settle) the call.
    Pause,
}

/// How a call that fails is made again, under the same call id.
///
/// A call whose outcome is unknown is made again too, unless its effect is [`Once`](Effect::Once).
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Retry {
    attempts: u32,
    backoff: Millis,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    codes: Option<Vec<String>>,
}

impl Retry {
    /// At most this many attempts, the first included. Every failure is retried, after a second at first.
    pub fn attempts(attempts: u32) -> Self {
        Self { attempts, backoff: Duration::from_secs(1).into(), codes: None }
    }

    /// Sets the wait before the second attempt. Each later wait is twice as long, up to five minutes.
    #[must_use]
    pub fn backoff(mut self, backoff: Duration) -> Self {
        self.backoff = backoff.into();
        self
    }

    /// Retries only the failures that have one of these codes.
    #[must_use]
    pub fn codes(mut self, codes: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.codes = Some(codes.into_iter().map(Into::into).collect());
        self
    }

    /// Whether attempt number `attempt`, from 1, is followed by another. `failure` is `None` if its outcome is unknown.
    pub(crate) fn follows(&self, attempt: u32, failure: Option<&Failure>) -> bool {
        let is_listed =
            |failure: &Failure| self.codes.as_ref().is_none_or(|codes| codes.iter().any(|it| it == failure.code()));
        attempt < self.attempts && failure.is_none_or(|failure| !failure.opens_gate() && is_listed(failure))
    }

    /// How long to wait after attempt number `attempt`.
    pub(crate) fn wait_after(&self, attempt: u32) -> Duration {
        let first = Duration::from(self.backoff);
        first.saturating_mul(2_u32.saturating_pow(attempt.saturating_sub(1))).min(LONGEST_BACKOFF.max(first))
    }
}

/// A length of time, stored as a whole number of milliseconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Millis(u64);

impl Millis {
    /// The instant that is this long after `time`.
    pub(crate) fn after(self, time: Timestamp) -> Timestamp {
        time.saturating_add_ticks(i128::from(self.0) * i128::from(TICKS_PER_SECOND / 1000))
    }
}

impl From<Duration> for Millis {
    fn from(duration: Duration) -> Self {
        Self(u64::try_from(duration.as_millis()).unwrap_or(u64::MAX).min(MAX_INTEGER))
    }
}

impl From<Millis> for Duration {
    fn from(millis: Millis) -> Self {
        Self::from_millis(millis.0)
    }
}
