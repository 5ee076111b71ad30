//! Executing a compiled plan, one operation at a time.

use std::sync::Arc;

use super::budget::{Budget, Full};
use super::frame::{Frame, Iteration, Transition};
use super::program::{Op, Program};
use crate::base::digest::Digest;
use crate::base::error::{Error, Result};
use crate::base::time::Timestamp;
use crate::format::plan::Linked;
use crate::format::record::{Failure, Patch, Pin, SUSPENDED, Value};
use crate::format::trace::{Entry, LogEntry, LogHash, LoopDecision, ROM_KEYS};

/// AIKernel's code for a value that breaks its rules.
pub(crate) const RUNTIME_ERROR: &str = "DSL_RUNTIME_ERROR";

/// What the machine must be given before it can go on.
#[derive(Clone, Debug)]
pub(crate) enum Awaiting {
    /// Nothing. The machine has reached the step at which it was asked to stop.
    Nothing,
    /// A capability's result, through [`Machine::answer`].
    Call { capability: Arc<str>, args: Value },
    /// The time, through [`Machine::read`].
    Clock,
    /// The approval of the gate with this reason, through [`Machine::resume`].
    Approval(Arc<str>),
    /// Nothing ever again: the run is over, with this outcome.
    Finish(Result<(), Failure>),
}

/// Why an operation could not be finished.
enum Halt {
    /// The run has met its step limit, and fails.
    StepLimit,
    /// The machine is in a state that the compiler and the interpreter rule out.
    Bug(&'static str),
}

const NO_CALLER: Halt = Halt::Bug("the interpreter is inside a plan that no operation called");

impl From<Full> for Halt {
    fn from(_: Full) -> Self {
        Self::StepLimit
    }
}

/// One execution of a plan.
///
/// A method that returns `Result` fails only for a bug in romdb, such as giving the machine what it is not awaiting.
pub(crate) struct Machine {
    pub(super) program: Program,
    pub(super) frame: Frame,
    /// The frames that wait for `frame`, outermost first.
    pub(super) callers: Vec<Frame>,
    value: Value,
    timeouts_from: Timestamp,
    budget: Budget,
    awaiting: Awaiting,
    /// The hashes that [`assume_inner`](Self::assume_inner) supplied for the next gate.
    assumed: Vec<LogHash>,
}

impl Machine {
    pub(crate) fn new(linked: &Linked, input: Value, timeouts_from: Timestamp, max_steps: u64) -> Result<Self> {
        let mut machine = Self {
            program: Program::compile(linked)?,
            frame: Frame::default(),
            callers: Vec::new(),
            value: input,
            timeouts_from,
            budget: Budget::new(max_steps),
            awaiting: Awaiting::Nothing,
            assumed: Vec::new(),
        };
        if machine.value.has_blank_key() {
            machine.guard(|machine| {
                machine.fail(Entry::BadInput, &Failure::new(RUNTIME_ERROR, "the input has a blank key"))
            })?;
        }
        Ok(machine)
    }

    /// The root plan, then the plans that it can call, sorted by id.
    pub(crate) fn pins(&self) -> Vec<Pin> {
        let mut pins: Vec<Pin> = self.program.routines.iter().map(|routine| routine.pin.clone()).collect();
        pins[1..].sort_by(|left, right| left.id.as_str().cmp(right.id.as_str()));
        pins
    }

    pub(crate) fn value(&self) -> &Value {
        &self.value
    }

    /// How many entries are logged so far, including those of called plans.
    pub(crate) fn steps(&self) -> u64 {
        self.budget.steps
    }

    /// The count and hash of the top-level log.
    pub(crate) fn log_hash(&mut self) -> LogHash {
        self.callers.first_mut().unwrap_or(&mut self.frame).log.hash(&self.program.node_texts)
    }

    /// Accepts a signed record's hash of the top-level log at that length, so that the log need not be hashed.
    pub(crate) fn assume(&mut self, hash: LogHash) {
        self.callers.first_mut().unwrap_or(&mut self.frame).log.assume(hash);
    }

    /// The logs of the called plans that have not returned, outermost first.
    pub(crate) fn inner_logs(&mut self) -> Vec<LogHash> {
        let frames = self.callers.iter_mut().chain([&mut self.frame]).skip(1);
        frames.map(|frame| frame.log.hash(&self.program.node_texts)).collect()
    }

    /// Accepts a signed record's hashes of the [inner logs](Self::inner_logs) at the next gate, so that those logs need
    /// not be hashed.
    pub(crate) fn assume_inner(&mut self, logs: &[LogHash]) {
        self.assumed = logs.to_vec();
    }

    /// Replaces the value. Following a recap needs this, because a recap's answers hold only the ROM keys of each
    /// change.
    pub(crate) fn restore_value(&mut self, value: Value) {
        self.value = value;
    }

    /// The top-level log, as [`Log::entries`](crate::format::trace::Log::entries) gives it.
    pub(crate) fn entries(&self, after: Option<(usize, Digest)>) -> impl Iterator<Item = LogEntry> + '_ {
        self.callers.first().unwrap_or(&self.frame).log.entries(&self.program.node_texts, after)
    }

    /// The args of the call at which the machine stands, even if that call has just opened a gate.
    pub(crate) fn call_args(&self) -> Option<&Value> {
        let Op::Call { args, .. } = self.program.ops[self.frame.at] else { return None };
        Some(&self.program.args[args as usize])
    }

    /// What the machine is awaiting now.
    pub(crate) fn awaiting(&self) -> &Awaiting {
        &self.awaiting
    }

    /// Runs until the machine awaits something, or has logged `steps` entries in all.
    pub(crate) fn advance(&mut self, steps: u64) -> Result<Awaiting> {
        self.guard(|machine| {
            while matches!(machine.awaiting, Awaiting::Nothing) && machine.budget.steps < steps {
                machine.execute()?;
            }
            Ok(())
        })?;
        Ok(self.awaiting.clone())
    }

    /// Gives the machine the result of the call that it awaits.
    pub(crate) fn answer(&mut self, result: Result<&Patch, &Failure>) -> Result<()> {
        let (Awaiting::Call { .. }, Op::Call { node_text, .. }) = (&self.awaiting, self.program.ops[self.frame.at])
        else {
            return Err(Error::internal("the interpreter was given a result while it awaited no call"));
        };
        self.awaiting = Awaiting::Nothing;
        self.guard(|machine| match result {
            Ok(patch) => {
                machine.value.apply(patch);
                machine.succeed(node_text)
            }
            Err(failure) => machine.fail(Entry::Call { node_text, keys: None }, failure),
        })
    }

    /// Gives the machine the clock reading that it awaits.
    pub(crate) fn read(&mut self, now: Timestamp) -> Result<()> {
        let (Awaiting::Clock, Some(current)) = (&self.awaiting, self.frame.loops.last_mut()) else {
            return Err(Error::internal("the interpreter was given the time while no loop awaited it"));
        };
        self.awaiting = Awaiting::Nothing;
        current.reading = Some(now);
        if current.timeout.is_none_or(|timeout| now.unix_ticks() - self.timeouts_from.unix_ticks() < timeout) {
            return Ok(());
        }
        let transition = Transition { iteration: current.number, decision: LoopDecision::Timeout, reading: Some(now) };
        self.frame.at = current.end + 1;
        self.frame.loops.pop();
        self.guard(|machine| Ok(machine.frame.log_transition(&mut machine.budget, transition, None)?))
    }

    /// Gives the machine the approval that it awaits, and applies `change` to the value. Timeouts count afresh, from
    /// `timeouts_from`.
    pub(crate) fn resume(&mut self, reason: &str, change: &Patch, timeouts_from: Timestamp) -> Result<()> {
        let Awaiting::Approval(_) = self.awaiting else {
            return Err(Error::internal("the interpreter was given an approval while it was at no gate"));
        };
        let reason = reason.into();
        self.awaiting = Awaiting::Nothing;
        self.timeouts_from = timeouts_from;
        self.value.apply(change);
        self.guard(|machine| {
            for frame in machine.callers.iter_mut().chain([&mut machine.frame]) {
                machine.budget.spend()?;
                let entry = frame.log.resume(&reason, &machine.program.node_texts);
                frame.log.push(entry, None, None);
            }
            Ok(())
        })
    }

    /// Does `work`, and fails the run if `work` meets the step limit.
    fn guard(&mut self, work: impl FnOnce(&mut Self) -> Result<(), Halt>) -> Result<()> {
        match work(self) {
            Ok(()) => {}
            Err(Halt::StepLimit) => self.awaiting = Awaiting::Finish(Err(self.budget.failure())),
            Err(Halt::Bug(what)) => return Err(Error::internal(what)),
        }
        Ok(())
    }

    fn execute(&mut self) -> Result<(), Halt> {
        let frame = &mut self.frame;
        match self.program.ops[frame.at] {
            Op::Step { node_text } => {
                self.budget.spend()?;
                self.budget.charge(self.program.node_texts[node_text as usize].bytes);
                frame.log.push(Entry::Step { node_text }, None, None);
                frame.at += 1;
            }
            Op::Call { node_text, args } => {
                // A call whose entry would not fit is never made.
                self.budget.check()?;
                let capability = self.program.node_texts[node_text as usize].name.clone();
                self.awaiting = Awaiting::Call { capability, args: self.program.args[args as usize].clone() };
            }
            Op::CallPlan { plan, .. } => {
                let routine = plan as usize;
                let callee = Frame { routine, at: self.program.routines[routine].entry, ..Frame::default() };
                self.callers.push(std::mem::replace(frame, callee));
            }
            Op::Suspend { node_text } => {
                frame.at += 1;
                let message = self.program.node_texts[node_text as usize].name.clone();
                self.fail(Entry::Suspend { node_text }, &Failure { code: SUSPENDED.into(), message })?;
            }
            Op::Loop { max: 0, end, .. } => {
                frame.log_transition(&mut self.budget, Transition::exhausted(0), None)?;
                frame.at = end as usize + 1;
            }
            Op::Loop { max, timeout, end } => {
                let (start, end) = (frame.at, end as usize);
                frame.loops.push(Iteration { start, end, number: 0, max, timeout, reading: None });
                frame.at += 1;
                if timeout.is_some() {
                    self.awaiting = Awaiting::Clock;
                }
            }
            Op::Next => self.close_iteration()?,
            Op::Return => self.leave_plan()?,
        }
        Ok(())
    }

    fn close_iteration(&mut self) -> Result<(), Halt> {
        let frame = &mut self.frame;
        frame.at += 1;
        let Some(done) = frame.loops.pop() else {
            return Err(Halt::Bug("the interpreter closed a loop that is not open"));
        };
        frame.log_transition(&mut self.budget, done.transition(), None)?;
        if done.number + 1 < done.max {
            frame.loops.push(Iteration { number: done.number + 1, ..done });
            frame.at = done.start + 1;
            if done.timeout.is_some() {
                self.awaiting = Awaiting::Clock;
            }
        } else if done.timeout.is_some() {
            frame.log_transition(&mut self.budget, Transition::exhausted(done.max), None)?;
        }
        Ok(())
    }

    /// Returns to the calling plan and writes the ROM keys into the value, or else ends the run.
    fn leave_plan(&mut self) -> Result<(), Halt> {
        let Some(caller) = self.callers.pop() else {
            self.awaiting = Awaiting::Finish(Ok(()));
            return Ok(());
        };
        let keys = std::mem::replace(&mut self.frame, caller).rom_keys(&self.program);
        for (key, text) in ROM_KEYS.into_iter().zip(keys.into_iter().flatten()) {
            if self.value.get(key) != Some(&text) {
                self.value.insert(key, text);
            }
        }
        let Op::CallPlan { node_text, .. } = self.program.ops[self.frame.at] else { return Err(NO_CALLER) };
        self.succeed(node_text)
    }

    /// Logs a successful call, with whichever ROM keys its result holds.
    fn succeed(&mut self, node_text: u32) -> Result<(), Halt> {
        self.budget.spend()?;
        let entry = self.frame.log.call(node_text, ROM_KEYS.map(|key| self.value.shared(key).cloned()));
        self.budget.charge(self.frame.log.text_bytes(entry, &self.program.node_texts));
        self.frame.log.push(entry, None, None);
        self.frame.at += 1;
        Ok(())
    }

    /// Logs `entry` as failed, and then logs the failure of every loop and call around it. The frames do not change, so
    /// a suspended run goes on inside the same iterations and calls.
    fn fail(&mut self, entry: Entry, failure: &Failure) -> Result<(), Halt> {
        let code = Some(&failure.code);
        let mut callee: Option<&mut Frame> = None;
        for frame in [&mut self.frame].into_iter().chain(self.callers.iter_mut().rev()) {
            self.budget.spend()?;
            let entry = match (callee, self.program.ops[frame.at]) {
                (Some(callee), Op::CallPlan { node_text, .. }) => {
                    frame.log.call(node_text, callee.rom_keys(&self.program))
                }
                (Some(_), _) => return Err(NO_CALLER),
                (None, _) => entry,
            };
            self.budget.charge(frame.log.text_bytes(entry, &self.program.node_texts));
            frame.log.push(entry, None, code);
            for depth in (0..frame.loops.len()).rev() {
                let open = frame.loops[depth];
                frame.log_transition(&mut self.budget, open.transition(), code)?;
            }
            if let Some(log) = self.assumed.pop() {
                frame.log.assume(log);
            }
            callee = Some(frame);
        }
        self.awaiting = match &*failure.code {
            SUSPENDED => Awaiting::Approval(failure.message.clone()),
            _ => Awaiting::Finish(Err(failure.clone())),
        };
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::error::ErrorKind;
    use crate::format::plan::Plan;

    #[test]
    fn giving_the_machine_what_it_does_not_await_is_reported_as_a_bug() {
        let plan = Plan::parse(r#"{"type": "Pipeline", "steps": [{"type": "Step", "name": "a"}]}"#).unwrap();
        let linked = Linked::new("dsl://t/p".parse().unwrap(), plan, |id| panic!("the plan calls {id}")).unwrap();
        let (now, patch) = (Timestamp::UNIX_EPOCH, Patch::default());
        let mut machine = Machine::new(&linked, Value::new(), now, 9).unwrap();
        for result in [machine.answer(Ok(&patch)), machine.read(now), machine.resume("", &patch, now)] {
            assert_eq!(result.unwrap_err().kind(), ErrorKind::Internal);
        }
        assert!(matches!(machine.advance(u64::MAX), Ok(Awaiting::Finish(Ok(())))));
    }
}
