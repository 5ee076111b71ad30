//! The name of a gate.

use std::fmt;
use std::str::FromStr;

use crate::base::error::{Error, ErrorCause, Result};
use crate::base::id::RunId;
use crate::base::text;

/// A run's Nth suspension, written `RUN:N` and counted from 1.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Gate {
    run: RunId,
    number: u64,
}

impl Gate {
    pub(crate) fn new(run: RunId, number: u64) -> Self {
        Self { run, number }
    }

    /// The run that stops here.
    pub fn run(&self) -> &RunId {
        &self.run
    }

    /// Which of the run's suspensions this is.
    pub fn number(&self) -> u64 {
        self.number
    }
}

impl fmt::Display for Gate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{}:{}", self.run, self.number))
    }
}

impl FromStr for Gate {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text.trim().rsplit_once(':').map(|(run, number)| (run, number.parse())) {
            Some((run, Ok(number @ 1..))) => Ok(Self { run: run.parse()?, number }),
            _ => Err(Error::invalid(format!("`{text:.80}` is not a gate")).with_cause(ErrorCause::MalformedGate)),
        }
    }
}

text::as_string!(Gate);
