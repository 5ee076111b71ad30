//! The step limit: how many entries a run may log, and how much text they may hold.
//!
//! Hashing a log reads the text of every entry, in one pass that cannot be paused. A limit on entries alone would
//! therefore not bound the time that hashing takes.
//!
//! The constants here decide the outcome of stored runs, so they never change.

use crate::format::record::Failure;

const BASE_BYTES: u64 = 256 << 20;
const BYTES_PER_STEP: u64 = 512;

/// The step limit left no room for an entry.
pub(super) struct Full;

/// The entries and the bytes of text that a run has logged, those of called plans included.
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

    /// Checks that there is room for one more entry. The size of that entry's text does not matter, so a call that
    /// passes this check can always be logged.
    pub(super) fn check(&self) -> Result<(), Full> {
        if self.steps < self.max_steps && self.bytes < self.max_bytes { Ok(()) } else { Err(Full) }
    }

    /// Counts one entry, if there is room for it.
    pub(super) fn spend(&mut self) -> Result<(), Full> {
        self.check()?;
        self.steps += 1;
        Ok(())
    }

    /// Counts the text of the entry that [`spend`](Self::spend) has just counted.
    pub(super) fn charge(&mut self, bytes: u64) {
        self.bytes = self.bytes.saturating_add(bytes);
    }

    /// The failure with which a run ends when its budget is [`Full`].
    pub(super) fn failure(&self) -> Failure {
        let Self { max_steps, max_bytes, .. } = self;
        let message = match self.steps < *max_steps {
            true => format!(
                "the names and args in the run's log reached {max_bytes} bytes, \
                 the most for a limit of {max_steps} steps"
            ),
            false => format!("the run reached its limit of {max_steps} steps"),
        };
        Failure::new("STEP_LIMIT", &message)
    }
}
