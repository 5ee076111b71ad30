//! The four stages of a replay, and how an error tells which stage refused it.

use std::fmt;

use crate::base::error::{Error, Result};

/// A stage of a replay. Each begins only once those before it have passed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ReplayStage {
    /// Every hash and signature is checked, from the dump and all that it refers to up to the root key.
    Integrity,
    /// The provider that the run locked must be configured and unchanged. Each capability that the run called as pure
    /// must exist and still be pure. An offline replay skips this stage.
    Environment,
    /// The plans and materials are loaded, and the plans compiled.
    Unfreezing,
    /// The run is executed again and must give the dump's outcome hash.
    ShadowExecution,
}

impl ReplayStage {
    /// The stages, in order.
    const ALL: &[Self] = &[Self::Integrity, Self::Environment, Self::Unfreezing, Self::ShadowExecution];

    /// The stage that refused a replay with `error`. The error's code names the stage too, as in `REPLAY_INTEGRITY`.
    pub fn of(error: &Error) -> Option<Self> {
        Self::ALL.iter().copied().find(|stage| stage.code() == error.code())
    }

    fn name(self) -> &'static str {
        match self {
            Self::Integrity => "integrity",
            Self::Environment => "environment",
            Self::Unfreezing => "unfreezing",
            Self::ShadowExecution => "shadow execution",
        }
    }

    fn code(self) -> &'static str {
        match self {
            Self::Integrity => "REPLAY_INTEGRITY",
            Self::Environment => "REPLAY_ENVIRONMENT",
            Self::Unfreezing => "REPLAY_UNFREEZING",
            Self::ShadowExecution => "REPLAY_SHADOW_EXECUTION",
        }
    }

    /// Does `work` as this stage, and marks any error as this stage's refusal. An I/O error, a held lock or a bug says
    /// nothing about the dump, so those errors are not marked.
    pub(super) fn run<T>(self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        work().map_err(|error| {
            if error.is_incidental() {
                error
            } else {
                error.with_context(format_args!("refused at the {self} stage")).with_code(self.code())
            }
        })
    }
}

impl fmt::Display for ReplayStage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
