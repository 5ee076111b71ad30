//! The state of one plan within an execution: its position, its open loops and its log.

use std::sync::Arc;

use super::budget::{Budget, Full};
use super::program::Program;
use crate::base::time::Timestamp;
use crate::format::trace::{Entry, Log, LoopDecision, RomKeys};

/// A plan being executed. Frames live on the heap, so the depth of plans and loops takes no stack.
#[derive(Default)]
pub(super) struct Frame {
    pub(super) routine: usize,
    /// The position of the next operation. During a call, the position stays at that call until the call succeeds.
    pub(super) at: usize,
    /// The open loops, outermost first.
    pub(super) loops: Vec<Iteration>,
    pub(super) log: Log,
}

/// The current iteration of an open loop.
#[derive(Clone, Copy)]
pub(super) struct Iteration {
    /// The positions of the loop's first and last operations.
    pub(super) start: usize,
    pub(super) end: usize,
    /// Which iteration this is, from 0.
    pub(super) number: u32,
    pub(super) max: u32,
    pub(super) timeout: Option<i64>,
    /// The clock reading with which this iteration began, if the loop has a timeout.
    pub(super) reading: Option<Timestamp>,
}

/// What a loop logs when an iteration or the whole loop ends.
pub(super) struct Transition {
    pub(super) iteration: u32,
    pub(super) decision: LoopDecision,
    pub(super) reading: Option<Timestamp>,
}

impl Transition {
    /// The end of a loop that has made all of its `max` iterations.
    pub(super) fn exhausted(max: u32) -> Self {
        Self { iteration: max, decision: LoopDecision::MaxIterations, reading: None }
    }
}

impl Iteration {
    /// The transition that closes this iteration.
    pub(super) fn transition(&self) -> Transition {
        let decision = if self.number + 1 == self.max { LoopDecision::MaxIterations } else { LoopDecision::Continue };
        Transition { iteration: self.number, decision, reading: self.reading }
    }
}

impl Frame {
    /// Logs a transition. `code` is that of the failure which ends the iteration, if a failure does.
    pub(super) fn log_transition(
        &mut self,
        budget: &mut Budget,
        transition: Transition,
        code: Option<&Arc<str>>,
    ) -> Result<(), Full> {
        let Transition { iteration, decision, reading } = transition;
        budget.spend()?;
        self.log.push(Entry::Transition { iteration, decision, timed: reading.is_some() }, reading, code);
        Ok(())
    }

    /// The ROM keys that describe this frame's plan and its log so far.
    pub(super) fn rom_keys(&mut self, program: &Program) -> RomKeys {
        let log = self.log.hash(&program.node_texts);
        let mut keys = program.routines[self.routine].keys.clone();
        keys[5] = Some(itoa::Buffer::new().format(log.count()).into());
        keys[6] = Some(log.to_string().into());
        keys
    }
}
