//! The records of a run, each one line of a segment.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::policy::is_default;
use super::{
    Approval, Ask, CapabilityChange, Decision, Effect, Environment, Event, Format, Millis, Patch, Policy, Recap,
    ServedBy, Value, Verdict,
};
use crate::base::digest::Digest;
use crate::base::id::RomId;
use crate::base::key::PublicKey;
use crate::base::status::StatusKind;
use crate::base::time::Timestamp;
use crate::format::trace::LogHash;

/// The largest integer that every JSON reader keeps exact.
pub(crate) const MAX_INTEGER: u64 = (1 << 53) - 1;
/// The code with which a `Suspend` node, or a capability, stops a run at a gate.
pub(crate) const SUSPENDED: &str = "SUSPENDED";

/// A fact about a run that the run's plan does not determine.
///
/// A `log` is the top-level replay log at that point. `steps` counts log entries, including those of called plans.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub(crate) enum Record {
    Start(Arc<Start>),
    /// A reading for a `LoopUntil`.
    Clock(Timestamp),
    /// An attempt at call `number` begins. A retry has the same number.
    Call {
        capability: Arc<str>,
        effect: Effect,
        number: u64,
        /// What serves the call, if that is not what the start names.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        served_by: Option<Arc<ServedBy>>,
    },
    Ask(Arc<Ask>),
    /// An attempt at call `number` failed, or its outcome is `unknown`, and the policy allows another.
    Retry {
        error: Failure,
        number: u64,
        #[serde(default, skip_serializing_if = "is_default")]
        unknown: bool,
    },
    /// The result of call `number`: the call failed with `error`, or else changed the value by `patch`.
    Result {
        #[serde(default, skip_serializing_if = "Option::is_none")]
        error: Option<Failure>,
        number: u64,
        patch: Patch,
        source: Source,
    },
    /// The driver stopped, and another driver may continue the run.
    Pause {
        log: LogHash,
        reason: String,
        steps: u64,
    },
    /// Nobody knows whether call `number`, which must not happen twice, has happened. Or the call failed with
    /// `error`, and the policy leaves it to a person.
    Doubt {
        capability: Arc<str>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        error: Option<Failure>,
        log: LogHash,
        number: u64,
        reason: String,
    },
    /// Why a person settles the call in doubt as the next record does.
    Settle {
        reason: String,
    },
    /// A driver takes up a run that was interrupted or in doubt.
    Recover {},
    /// The run stopped at gate `number`, and waits for a decision.
    Gate {
        /// The number of the one call that the gate stands before. A plan's own gate has none.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        call: Option<u64>,
        /// The logs of the called plans that the gate is inside, outermost first.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        inner: Vec<LogHash>,
        log: LogHash,
        number: u64,
        reason: Arc<str>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        recap: Option<Arc<Recap>>,
        /// How long after its commit the gate can be decided.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        timeout: Option<Millis>,
    },
    Decision(Box<Decision>),
    /// A driver takes up an approved run. Timeouts count from `origin`.
    Resume {
        origin: Timestamp,
    },
    Succeed {
        log: LogHash,
        output: Output,
    },
    Fail {
        error: Failure,
        log: LogHash,
    },
    /// Someone ended the run. If a call's result is recorded after the cancellation, a copy of this record follows that
    /// result.
    Cancel {
        #[serde(default, skip_serializing_if = "Option::is_none")]
        log: Option<LogHash>,
        reason: String,
    },
}

impl Record {
    /// The stage of a segment that ends with this record. Within a segment, only a record whose stage is `Running` may
    /// have another record after it.
    pub(crate) fn stage(&self) -> StatusKind {
        match self {
            Self::Start(_) | Self::Clock(_) | Self::Call { .. } | Self::Result { .. } => StatusKind::Running,
            Self::Ask(_) | Self::Retry { .. } | Self::Settle { .. } | Self::Recover {} | Self::Resume { .. } => {
                StatusKind::Running
            }
            Self::Pause { .. } => StatusKind::Interrupted,
            Self::Doubt { .. } => StatusKind::InDoubt,
            Self::Gate { .. } => StatusKind::Suspended,
            Self::Decision(decision) if decision.verdict() == Verdict::Approved => StatusKind::Approved,
            Self::Decision(_) => StatusKind::Rejected,
            Self::Succeed { .. } => StatusKind::Succeeded,
            Self::Fail { .. } => StatusKind::Failed,
            Self::Cancel { .. } => StatusKind::Cancelled,
        }
    }

    /// The lowest format that has this record and all its members.
    pub(super) fn format(&self) -> Format {
        let is_later_policy = |policy: &Policy| {
            policy.approval == Some(Approval::Each) || !is_default(&policy.rules) || !is_default(&policy.served_by)
        };
        let is_later_recap = |recap: &Recap| {
            !is_default(&recap.oversight) || recap.legs.iter().any(|leg| leg.events.contains(&Event::Asked {}))
        };
        Format::second_if(match self {
            Self::Start(start) => start.capabilities.iter().any(is_later_policy),
            Self::Call { served_by, .. } => served_by.is_some(),
            Self::Ask(_) | Self::Retry { .. } | Self::Settle { .. } => true,
            Self::Result { source, .. } => *source == Source::Skipped,
            Self::Doubt { error, .. } => error.is_some(),
            Self::Gate { call, recap, timeout, .. } => {
                call.is_some() || timeout.is_some() || recap.as_deref().is_some_and(is_later_recap)
            }
            Self::Decision(decision) => return decision.format(),
            _ => false,
        })
    }

    /// The top-level log as it stood, if the record gives it.
    pub(crate) fn log(&self) -> Option<LogHash> {
        match *self {
            Self::Pause { log, .. } | Self::Doubt { log, .. } | Self::Gate { log, .. } => Some(log),
            Self::Succeed { log, .. } | Self::Fail { log, .. } => Some(log),
            Self::Cancel { log, .. } => log,
            _ => None,
        }
    }
}

/// Shows the beginning of the record's JSON, for messages.
impl fmt::Display for Record {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.400}", serde_json::to_string(self).map_err(|_| fmt::Error)?)
    }
}

/// Everything that a run freezes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Start {
    /// Each capability that the plans name, sorted by name.
    pub(crate) capabilities: Vec<Policy>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) clock: Option<FixedClock>,
    pub(crate) environment: Environment,
    pub(crate) input: Value,
    pub(crate) materials: Vec<Pin>,
    pub(crate) max_steps: u64,
    /// The time from which `LoopUntil` timeouts count, until the first approval.
    pub(crate) origin: Timestamp,
    /// The run's plan, then every plan that it can call, sorted by id.
    pub(crate) plans: Vec<Pin>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) prompt: Option<String>,
    pub(crate) trust: Trust,
    /// The version of romdb that started the run.
    pub(crate) version: String,
}

impl Start {
    pub(crate) fn policy(&self, capability: &str) -> Option<&Policy> {
        let found = self.capabilities.binary_search_by(|policy| policy.name.as_str().cmp(capability));
        self.capabilities.get(found.ok()?)
    }

    /// The change, if `capability` is `now` served by something else. romdb 0.1 did not note what served a capability.
    pub(crate) fn change_to(&self, capability: &str, now: &ServedBy) -> Option<CapabilityChange> {
        let was = &self.policy(capability).filter(|_| !self.is_from_first_release())?.served_by;
        (was != now).then(|| CapabilityChange { capability: capability.to_owned(), now: now.clone(), was: was.clone() })
    }

    /// Whether romdb 0.1 started the run. Such a run keeps that release's rules, under which an approval also covers
    /// a value that someone changes by hand.
    pub(crate) fn is_from_first_release(&self) -> bool {
        self.version == "0.1.0"
    }

    /// The digests that the first segment's leaf lists: the plans, then the materials.
    pub(crate) fn uses(&self) -> Vec<Digest> {
        self.plans.iter().chain(&self.materials).map(|pin| pin.digest).collect()
    }
}

/// A clock whose reading k is `start` + k × `tick` × 100 ns.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct FixedClock {
    pub(crate) start: Timestamp,
    pub(crate) tick: u64,
}

impl FixedClock {
    pub(crate) fn reading(self, number: u64) -> Timestamp {
        self.start.saturating_add_ticks(i128::from(self.tick).saturating_mul(number.into()))
    }
}

/// A ROM that a run uses.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Pin {
    pub(crate) digest: Digest,
    pub(crate) id: RomId,
}

/// On whose authority a run started.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Trust {
    /// Always `trusted`. A run never starts unless the root key vouches for its plans and materials.
    pub(crate) decision: String,
    /// The key that started the run.
    pub(crate) key: PublicKey,
    /// That key's id in the archive's checkpoints, in hex.
    pub(crate) key_id: String,
    pub(crate) root: PublicKey,
}

/// Who gave a call's result.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Source {
    Capability,
    /// Someone settled a call in doubt.
    Person,
    /// The call was never made, because it lacked its approval or its `when` could not be evaluated.
    Policy,
    /// The call was never made, because its `when` was false. The value passes through.
    Skipped,
}

/// A run's value, stated as a change to the run's input. A long text is not repeated: `from` says where that text is
/// stored.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Output {
    /// Pairs of a key and a segment's number. The key's text is the last text that the segment wrote under that key.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) from: Vec<(Arc<str>, u64)>,
    pub(crate) patch: Patch,
}

/// Why a call or a run failed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Failure {
    pub(crate) code: Arc<str>,
    pub(crate) message: Arc<str>,
}

impl Failure {
    /// A capability chooses both texts, so each is cut to [`NOTE_BYTES`](crate::base::limits::NOTE_BYTES).
    pub(crate) fn new(code: &str, message: &str) -> Self {
        let cut = |text: &str| text[..text.floor_char_boundary(crate::base::limits::NOTE_BYTES)].into();
        Self { code: cut(code), message: cut(message) }
    }

    pub(crate) fn opens_gate(&self) -> bool {
        &*self.code == SUSPENDED
    }

    /// A code for programs, such as `STEP_LIMIT`.
    pub fn code(&self) -> &str {
        &self.code
    }

    /// A message for people. Escape it before it reaches a terminal.
    pub fn message(&self) -> &str {
        &self.message
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.code, self.message)
    }
}
