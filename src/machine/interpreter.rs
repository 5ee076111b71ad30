//! One execution of a program: its frames, loops, value and logs.

use std::sync::Arc;

use super::budget::{Budget, Full};
use super::program::{Op, Program};
use crate::base::digest::Digest;
use crate::base::error::Result;
use crate::base::time::Timestamp;
use crate::format::plan::Linked;
use crate::format::record::{Failure, Patch, Pin, Value};
use crate::format::trace::{Entry, Log, LogEntry, LogHash, ROM_KEYS, RomKeys, Turn};

/// The code with which a `Suspend` node, or a capability, stops a run at a gate.
pub(crate) const SUSPENDED: &str = "SUSPENDED";
/// AIKernel's code for a value that breaks its rules.
pub(crate) const RUNTIME_ERROR: &str = "DSL_RUNTIME_ERROR";

/// Why the machine cannot advance on its own.
#[derive(Clone, Debug)]
pub(crate) enum Need {
    /// Nothing: it reached the step at which it was asked to stop.
    Nothing,
    /// [`Machine::answer`] with a capability's result.
    Call { capability: Arc<str>, args: Value },
    /// [`Machine::read`] with the time.
    Clock,
    /// [`Machine::resume`], once the gate with this reason is approved.
    Approval(Arc<str>),
    /// The run is over.
    Finish(Result<(), Failure>),
}

/// A plan being executed. Frames live on the heap, so the depth of plans and loops takes no stack.
#[derive(Default)]
pub(super) struct Frame {
    routine: usize,
    /// The next operation. It stays on a call until the call has succeeded.
    pub(super) at: usize,
    pub(super) loops: Vec<Iteration>,
    log: Log,
}

#[derive(Clone, Copy)]
pub(super) struct Iteration {
    /// The positions of the loop's first and last operations.
    pub(super) start: usize,
    pub(super) end: usize,
    pub(super) number: u32,
    pub(super) max: u32,
    pub(super) timeout: Option<i64>,
    reading: Option<Timestamp>,
}

impl Iteration {
    fn turn(&self) -> Turn {
        if self.number + 1 == self.max { Turn::MaxIterations } else { Turn::Continue }
    }
}

impl Frame {
    fn transition(
        &mut self,
        budget: &mut Budget,
        (iteration, turn, reading): (u32, Turn, Option<Timestamp>),
        code: Option<&Arc<str>>,
    ) -> Result<(), Full> {
        budget.spend()?;
        self.log.push(Entry::Transition { iteration, turn, timed: reading.is_some() }, reading, code);
        Ok(())
    }

    /// The ROM keys that describe this frame's plan and its log so far.
    fn rom_keys(&mut self, program: &Program) -> RomKeys {
        let log = self.log.hash(&program.subjects);
        let mut keys = program.routines[self.routine].keys.clone();
        keys[5] = Some(itoa::Buffer::new().format(log.count()).into());
        keys[6] = Some(log.to_string().into());
        keys
    }
}

/// Executes a plan. Given the same answers it always does the same, so recovery and replays drive it from records.
pub(crate) struct Machine {
    pub(super) program: Program,
    pub(super) frame: Frame,
    /// The frames that wait for `frame`, outermost first.
    pub(super) callers: Vec<Frame>,
    value: Value,
    origin: Timestamp,
    budget: Budget,
    need: Need,
    /// What [`inner_logs`](Self::inner_logs) is taken to be at the next gate.
    assumed: Vec<LogHash>,
}

impl Machine {
    pub(crate) fn new(linked: &Linked, input: Value, origin: Timestamp, max_steps: u64) -> Result<Self> {
        let mut machine = Self {
            program: Program::compile(linked)?,
            frame: Frame::default(),
            callers: Vec::new(),
            value: input,
            origin,
            budget: Budget::new(max_steps),
            need: Need::Nothing,
            assumed: Vec::new(),
        };
        if machine.value.has_blank_key() {
            machine.guard(|machine| {
                machine.fail(Entry::BadInput, &Failure::new(RUNTIME_ERROR, "the input has a blank key"))
            });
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

    /// The entries logged so far, by called plans too.
    pub(crate) fn steps(&self) -> u64 {
        self.budget.steps
    }

    /// The count and hash of the top-level log.
    pub(crate) fn log_hash(&mut self) -> LogHash {
        self.callers.first_mut().unwrap_or(&mut self.frame).log.hash(&self.program.subjects)
    }

    /// Takes a signed record's word for the top-level log's hash at that length.
    pub(crate) fn assume(&mut self, hash: LogHash) {
        self.callers.first_mut().unwrap_or(&mut self.frame).log.assume(hash);
    }

    /// The logs of the called plans that have not returned, outermost first.
    pub(crate) fn inner_logs(&mut self) -> Vec<LogHash> {
        let frames = self.callers.iter_mut().chain([&mut self.frame]).skip(1);
        frames.map(|frame| frame.log.hash(&self.program.subjects)).collect()
    }

    /// Takes a signed record's word for the [inner logs](Self::inner_logs) at the next gate.
    pub(crate) fn assume_inner(&mut self, logs: &[LogHash]) {
        self.assumed = logs.to_vec();
    }

    /// Replaces the value, after answers that held only the ROM keys of each change.
    pub(crate) fn restore_value(&mut self, value: Value) {
        self.value = value;
    }

    /// The top-level log, as [`Log::entries`] gives it.
    pub(crate) fn entries(&self, after: Option<(usize, Digest)>) -> impl Iterator<Item = LogEntry> + '_ {
        self.callers.first().unwrap_or(&self.frame).log.entries(&self.program.subjects, after)
    }

    /// Runs until it needs something, or has logged `steps` entries in all.
    pub(crate) fn advance(&mut self, steps: u64) -> Need {
        self.guard(|machine| {
            while matches!(machine.need, Need::Nothing) && machine.budget.steps < steps {
                machine.execute()?;
            }
            Ok(())
        });
        self.need.clone()
    }

    /// Meets [`Need::Call`].
    pub(crate) fn answer(&mut self, result: Result<&Patch, &Failure>) {
        let Op::Call { subject, .. } = self.program.ops[self.frame.at] else { return };
        self.need = Need::Nothing;
        self.guard(|machine| match result {
            Ok(patch) => {
                machine.value.apply(patch);
                machine.succeed(subject)
            }
            Err(failure) => machine.fail(Entry::Call { subject, keys: None }, failure),
        });
    }

    /// Meets [`Need::Clock`].
    pub(crate) fn read(&mut self, now: Timestamp) {
        let Some(current) = self.frame.loops.last_mut() else { return };
        self.need = Need::Nothing;
        current.reading = Some(now);
        if current.timeout.is_some_and(|timeout| now.unix_ticks() - self.origin.unix_ticks() >= timeout) {
            let transition = (current.number, Turn::Timeout, Some(now));
            self.frame.at = current.end + 1;
            self.frame.loops.pop();
            self.guard(|machine| machine.frame.transition(&mut machine.budget, transition, None));
        }
    }

    /// Meets [`Need::Approval`], applying `change` to the value. Timeouts count from `origin` from now on.
    pub(crate) fn resume(&mut self, reason: &str, change: &Patch, origin: Timestamp) {
        let reason = reason.into();
        self.need = Need::Nothing;
        self.origin = origin;
        self.value.apply(change);
        self.guard(|machine| {
            machine.callers.iter_mut().chain([&mut machine.frame]).try_for_each(|frame| {
                machine.budget.spend()?;
                let entry = frame.log.resume(&reason, &machine.program.subjects);
                frame.log.push(entry, None, None);
                Ok(())
            })
        });
    }

    /// Ends the run if `work` meets the step limit.
    fn guard(&mut self, work: impl FnOnce(&mut Self) -> Result<(), Full>) {
        if work(self).is_err() {
            self.need = Need::Finish(Err(self.budget.failure()));
        }
    }

    fn execute(&mut self) -> Result<(), Full> {
        let frame = &mut self.frame;
        match self.program.ops[frame.at] {
            Op::Step { subject } => {
                self.budget.spend()?;
                self.budget.charge(self.program.subjects[subject as usize].bytes);
                frame.log.push(Entry::Step { subject }, None, None);
                frame.at += 1;
            }
            Op::Call { subject, args } => {
                // A call whose entry would not fit is never made.
                self.budget.check()?;
                let capability = self.program.subjects[subject as usize].name.clone();
                self.need = Need::Call { capability, args: self.program.args[args as usize].clone() };
            }
            Op::CallPlan { plan, .. } => {
                let routine = plan as usize;
                let callee = Frame { routine, at: self.program.routines[routine].entry, ..Frame::default() };
                self.callers.push(std::mem::replace(frame, callee));
            }
            Op::Suspend { subject } => {
                frame.at += 1;
                let message = self.program.subjects[subject as usize].name.clone();
                self.fail(Entry::Suspend { subject }, &Failure { code: SUSPENDED.into(), message })?;
            }
            Op::Loop { max: 0, end, .. } => {
                frame.transition(&mut self.budget, (0, Turn::MaxIterations, None), None)?;
                frame.at = end as usize + 1;
            }
            Op::Loop { max, timeout, end } => {
                let (start, end) = (frame.at, end as usize);
                frame.loops.push(Iteration { start, end, number: 0, max, timeout, reading: None });
                frame.at += 1;
                if timeout.is_some() {
                    self.need = Need::Clock;
                }
            }
            Op::Next => self.close_iteration()?,
            Op::Return => self.leave_plan()?,
        }
        Ok(())
    }

    fn close_iteration(&mut self) -> Result<(), Full> {
        let frame = &mut self.frame;
        frame.at += 1;
        let Some(done) = frame.loops.pop() else { return Ok(()) };
        frame.transition(&mut self.budget, (done.number, done.turn(), done.reading), None)?;
        if done.number + 1 < done.max {
            frame.loops.push(Iteration { number: done.number + 1, ..done });
            frame.at = done.start + 1;
            if done.timeout.is_some() {
                self.need = Need::Clock;
            }
        } else if done.timeout.is_some() {
            frame.transition(&mut self.budget, (done.max, Turn::MaxIterations, None), None)?;
        }
        Ok(())
    }

    fn leave_plan(&mut self) -> Result<(), Full> {
        let Some(caller) = self.callers.pop() else {
            self.need = Need::Finish(Ok(()));
            return Ok(());
        };
        let keys = std::mem::replace(&mut self.frame, caller).rom_keys(&self.program);
        for (key, text) in ROM_KEYS.into_iter().zip(keys.into_iter().flatten()) {
            if self.value.get(key) != Some(&text) {
                self.value.insert(key, text);
            }
        }
        let Op::CallPlan { subject, .. } = self.program.ops[self.frame.at] else { return Ok(()) };
        self.succeed(subject)
    }

    /// Logs a successful call, with whichever ROM keys its result holds.
    fn succeed(&mut self, subject: u32) -> Result<(), Full> {
        self.budget.spend()?;
        let entry = self.frame.log.call(subject, ROM_KEYS.map(|key| self.value.shared(key).cloned()));
        self.budget.charge(self.frame.log.text_bytes(entry, &self.program.subjects));
        self.frame.log.push(entry, None, None);
        self.frame.at += 1;
        Ok(())
    }

    /// Logs `entry` as failed, and then the failure of every loop and call around it. The frames stay as they are, so
    /// a suspended run goes on inside the same iterations and calls.
    fn fail(&mut self, entry: Entry, failure: &Failure) -> Result<(), Full> {
        let code = Some(&failure.code);
        let mut callee: Option<&mut Frame> = None;
        for frame in [&mut self.frame].into_iter().chain(self.callers.iter_mut().rev()) {
            self.budget.spend()?;
            let entry = match (callee, self.program.ops[frame.at]) {
                (Some(callee), Op::CallPlan { subject, .. }) => frame.log.call(subject, callee.rom_keys(&self.program)),
                _ => entry,
            };
            self.budget.charge(frame.log.text_bytes(entry, &self.program.subjects));
            frame.log.push(entry, None, code);
            for depth in (0..frame.loops.len()).rev() {
                let open = frame.loops[depth];
                frame.transition(&mut self.budget, (open.number, open.turn(), open.reading), code)?;
            }
            if let Some(log) = self.assumed.pop() {
                frame.log.assume(log);
            }
            callee = Some(frame);
        }
        self.need = match &*failure.code {
            SUSPENDED => Need::Approval(failure.message.clone()),
            _ => Need::Finish(Err(failure.clone())),
        };
        Ok(())
    }
}
