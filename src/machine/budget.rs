//! The step limit: how many entries a run may log, and how much text they may hold.
//!
//! A log's hash goes over each entry's text in one pass that cannot be paused, so counting entries alone would not
//! bound its time. These numbers decide the outcome of stored runs, and never change.

use crate::format::record::Failure;

const BASE_BYTES: u64 = 256 << 20;
const BYTES_PER_STEP: u64 = 512;

/// The step limit left no room for an entry.
pub(super) struct Full;

/// Counts over every frame.
pub(super) struct Budget {
    pub(super) steps: u64,
    max_steps: u64,
    bytes: u64,
    max_bytes: u64,
}

impl Budget {
    pub(super) fn new(max_steps: u64) -> Self {
        let max_bytes = max_steps.saturating_mul(BYTES_PER_STEP).saturating_add(BASE_BYTES);
        Self { steps: 0, max_steps, bytes: 0, max_bytes }
    }

    /// Whether there is room for one more entry, whatever its text. A call that is made can thus always be logged.
    pub(super) fn check(&self) -> Result<(), Full> {
        if self.steps < self.max_steps && self.bytes < self.max_bytes { Ok(()) } else { Err(Full) }
    }

    pub(super) fn spend(&mut self) -> Result<(), Full> {
        self.check()?;
        self.steps += 1;
        Ok(())
    }

    /// Counts the text of the entry that was just paid for.
    pub(super) fn charge(&mut self, bytes: u64) {
        self.bytes = self.bytes.saturating_add(bytes);
    }

    /// How a run that is [`Full`] ends.
    pub(super) fn failure(&self) -> Failure {
        let Self { max_steps, max_bytes, .. } = self;
        let message = match self.steps < *max_steps {
            true => format!(
                "the names and args in the run's log reached {max_bytes} bytes, the most for a limit of {max_steps} steps"
            ),
            false => format!("the run reached its limit of {max_steps} steps"),
        };
        Failure::new("STEP_LIMIT", &message)
    }
}
