//! The public methods through which `Reader`, `Archive` and `Host` work with runs. Each only delegates.

use super::resume::Settling;
use super::{
    Config, Host, Progress, ResumeAll, Run, RunBuilder, RunDriver, RunLog, Runs, Settlement, cancel, gates, inspect,
    resume, serving, summarize,
};
use crate::archive::{Archive, Reader};
use crate::base::error::Result;
use crate::base::id::{RomRef, RunId};
use crate::format::record::{Answer, CapabilityChange, Decision, Gate, GateRequest};

impl Reader {
    /// A run's present state. [`Host::run`] starts a run.
    ///
    /// # Errors
    /// *Not found*; *corrupt* or *untrusted* if a record that is read, or its signer, fails a check.
    pub fn run(&self, id: &RunId) -> Result<Run> {
        summarize::current(self, self.newest_segment(id)?)
    }

    /// Lists runs in the order of their ids. Generated ids sort by when they were made.
    pub fn runs(&self) -> Runs {
        Runs::new(self)
    }

    /// A run's replay log as far as it is committed. No capability is called.
    ///
    /// # Errors
    /// *Not found*; *erased* if the run or one of its plans is erased; *corrupt*, *untrusted* or *diverged* if the
    /// run's records fail a check.
    pub fn run_log(&self, run: &RunId) -> Result<RunLog> {
        inspect::run_log(self, run)
    }

    /// Tells `each` what happened in a run, in order, with the values that went in and out.
    ///
    /// ```
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let archive = romdb::Archive::create(folder.path().join("agent.romdb"), romdb::Key::generate()?)?;
    /// # let host = romdb::Host::new(&archive);
    /// # let json = r#"{"type": "Pipeline", "steps": [{"type": "Suspend", "reason": "read the draft"}]}"#;
    /// # let plan = host.save_plan(&"dsl://agent/mail".parse()?, json)?;
    /// let run = host.acting_as("alice").run(plan.id()).start()?;
    /// let mut people = Vec::new();
    /// archive.timeline(run.id(), |progress| {
    ///     people.push(progress.by.to_owned());
    ///     Ok(())
    /// })?;
    /// assert_eq!(people[0], "alice");
    /// # Ok::<(), romdb::Error>(())
    /// ```
    ///
    /// # Errors
    /// As [`run_log`](Self::run_log), and the first error of `each`.
    pub fn timeline(&self, run: &RunId, each: impl FnMut(&Progress<'_>) -> Result<()>) -> Result<()> {
        inspect::timeline(self, run, each)
    }

    /// What is being approved at an open gate.
    ///
    /// ```
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let archive = romdb::Archive::create(folder.path().join("agent.romdb"), romdb::Key::generate()?)?;
    /// # let host = romdb::Host::new(&archive);
    /// # let json = r#"{"type": "Pipeline", "steps": [{"type": "Suspend", "reason": "read the draft"}]}"#;
    /// # let plan = host.save_plan(&"dsl://agent/mail".parse()?, json)?;
    /// let run = host.run(plan.id()).input([("to", "alice")]).start()?;
    /// let request = archive.gate(run.gate().unwrap())?;
    /// assert_eq!((request.reason(), request.value().get("to")), ("read the draft", Some("alice")));
    /// # Ok::<(), romdb::Error>(())
    /// ```
    ///
    /// # Errors
    /// *Not found* if the run has not reached the gate; *conflict* if the gate has expired, or is decided, with a message
    /// that says who decided what; otherwise as [`run_log`](Self::run_log).
    pub fn gate(&self, gate: &Gate) -> Result<GateRequest> {
        gates::request(self, gate)
    }
}

impl Archive {
    /// Approves a gate, so that [`Host::resume`] can continue the run.
    ///
    /// ```
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let archive = romdb::Archive::create(folder.path().join("agent.romdb"), romdb::Key::generate()?)?;
    /// # let host = romdb::Host::new(&archive);
    /// # let json = r#"{"type": "Pipeline", "steps": [{"type": "Suspend", "reason": "read the draft"}]}"#;
    /// # let plan = host.save_plan(&"dsl://agent/mail".parse()?, json)?;
    /// let run = host.run(plan.id()).start()?; // it stops at the plan's `Suspend`
    /// assert_eq!(archive.approve(run.gate().unwrap(), "reads well")?.status(), &romdb::Status::Approved);
    /// # Ok::<(), romdb::Error>(())
    /// ```
    ///
    /// # Errors
    /// As [`decide`](Self::decide).
    pub fn approve(&self, gate: &Gate, reason: impl Into<String>) -> Result<Run> {
        gates::decide(self, gate, Answer::approve(reason))
    }

    /// Rejects a gate, which ends the run.
    ///
    /// ```
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let archive = romdb::Archive::create(folder.path().join("agent.romdb"), romdb::Key::generate()?)?;
    /// # let host = romdb::Host::new(&archive);
    /// # let json = r#"{"type": "Pipeline", "steps": [{"type": "Suspend", "reason": "read the draft"}]}"#;
    /// # let plan = host.save_plan(&"dsl://agent/mail".parse()?, json)?;
    /// let run = host.run(plan.id()).start()?; // it stops at the plan's `Suspend`
    /// assert_eq!(archive.reject(run.gate().unwrap(), "too rude")?.status(), &romdb::Status::Rejected);
    /// # Ok::<(), romdb::Error>(())
    /// ```
    ///
    /// # Errors
    /// As [`decide`](Self::decide).
    pub fn reject(&self, gate: &Gate, reason: impl Into<String>) -> Result<Run> {
        gates::decide(self, gate, Answer::reject(reason))
    }

    /// Signs an answer with this handle's key and commits it. Of several answers to one gate, exactly one succeeds.
    ///
    /// ```
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let archive = romdb::Archive::create(folder.path().join("agent.romdb"), romdb::Key::generate()?)?;
    /// # let host = romdb::Host::new(&archive);
    /// # let json = r#"{"type": "Pipeline", "steps": [{"type": "Suspend", "reason": "read the draft"}]}"#;
    /// # let plan = host.save_plan(&"dsl://agent/mail".parse()?, json)?;
    /// let run = host.run(plan.id()).input([("amount", "480")]).start()?;
    /// archive.decide(run.gate().unwrap(), romdb::Answer::approve_with("only half", [("amount", "240")].into()))?;
    /// assert_eq!(host.resume(run.id())?.output().and_then(|output| output.get("amount")), Some("240"));
    /// # Ok::<(), romdb::Error>(())
    /// ```
    ///
    /// # Errors
    /// *Untrusted* unless the key has the `approve` role and the gate's [approver](GateRequest::approver) rule allows
    /// it; *not found* if the run has not reached the gate; *conflict* if the gate has expired, or is already decided,
    /// with a message that says who decided what; *invalid* or *limit* for a bad answer.
    pub fn decide(&self, gate: &Gate, answer: Answer) -> Result<Run> {
        gates::decide(self, gate, answer)
    }

    /// Commits a decision that was signed elsewhere, with [`GateRequest::sign`]. Any trusted key may commit one.
    ///
    /// # Errors
    /// *Untrusted* if the decision was altered, was made for another archive or on an altered request, or its signer
    /// lacks the `approve` role; otherwise as [`decide`](Self::decide).
    pub fn submit(&self, decision: &Decision) -> Result<Run> {
        gates::submit(self, decision)
    }

    /// Ends an unfinished run for good. Cancelling the run again changes nothing.
    ///
    /// If a driver has the run, the driver starts no further call except pure ones. A call in progress is not stopped.
    /// The driver records that call's result when the result comes, and the run stays cancelled. Until then a `once`
    /// call is [in doubt](Run::call_in_doubt). If no result comes, the call can be [settled](Host::settle).
    ///
    /// ```
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let archive = romdb::Archive::create(folder.path().join("agent.romdb"), romdb::Key::generate()?)?;
    /// # let host = romdb::Host::new(&archive);
    /// # let json = r#"{"type": "Pipeline", "steps": [{"type": "Suspend", "reason": "read the draft"}]}"#;
    /// # let plan = host.save_plan(&"dsl://agent/mail".parse()?, json)?;
    /// let run = host.run(plan.id()).start()?; // it stops at the plan's `Suspend`
    /// assert_eq!(archive.cancel(run.id(), "no longer needed")?.status(), &romdb::Status::Cancelled);
    /// # Ok::<(), romdb::Error>(())
    /// ```
    ///
    /// # Errors
    /// *Not found*; *conflict* if the run ended in another way; *untrusted* unless the key has the `write` role.
    pub fn cancel(&self, run: &RunId, reason: impl Into<String>) -> Result<Run> {
        cancel::cancel(self, run, reason.into())
    }
}

impl Config {
    /// As [`Host::changed_capabilities`], for a program that only reads the archive.
    ///
    /// # Errors
    /// As that method.
    pub fn changed_capabilities(&self, reader: &Reader, run: &RunId) -> Result<Vec<CapabilityChange>> {
        serving::changes(self.toolbox(), reader, run)
    }
}

impl Host {
    /// Prepares a run of a saved plan.
    pub fn run(&self, plan: impl Into<RomRef>) -> RunBuilder {
        RunBuilder::new(self, plan.into())
    }

    /// Continues an approved or interrupted run until it ends or stops again. No call whose result is recorded is made
    /// again. A run that is over, waits at a gate or is in doubt is reported as it stands. A run whose gate has expired
    /// is cancelled.
    ///
    /// ```
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let archive = romdb::Archive::create(folder.path().join("agent.romdb"), romdb::Key::generate()?)?;
    /// # let host = romdb::Host::new(&archive);
    /// # let json = r#"{"type": "Pipeline", "steps": [{"type": "Suspend", "reason": "read the draft"}]}"#;
    /// # let plan = host.save_plan(&"dsl://agent/mail".parse()?, json)?;
    /// use romdb::Status;
    ///
    /// let run = host.run(plan.id()).start()?; // it stops at the plan's `Suspend`
    /// assert!(matches!(host.resume(run.id())?.status(), Status::Suspended(_)));
    /// archive.approve(run.gate().unwrap(), "reads well")?;
    /// assert_eq!(host.resume(run.id())?.status(), &Status::Succeeded);
    /// # Ok::<(), romdb::Error>(())
    /// ```
    ///
    /// # Errors
    /// As [`claim`](Self::claim) and [`RunDriver::drive`].
    pub fn resume(&self, run: &RunId) -> Result<Run> {
        self.claim(run)?.drive()
    }

    /// [Resumes](Self::resume) every approved or interrupted run, one after another, as the iterator is advanced. It
    /// also cancels each run whose gate has expired. A service calls this when it starts, and now and then.
    ///
    /// A run that is in doubt is reported as it stands, so that someone can [settle](Self::settle) it. Erased runs are
    /// left out. Once a [pause](Self::pause_on) is requested, no further run is taken up.
    ///
    /// ```
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let archive = romdb::Archive::create(folder.path().join("agent.romdb"), romdb::Key::generate()?)?;
    /// # let host = romdb::Host::new(&archive);
    /// # let json = r#"{"type": "Pipeline", "steps": [{"type": "Suspend", "reason": "read the draft"}]}"#;
    /// # let plan = host.save_plan(&"dsl://agent/mail".parse()?, json)?;
    /// # let run = host.run(plan.id()).start()?;
    /// # archive.approve(run.gate().unwrap(), "looks right")?;
    /// for resumed in host.resume_all() {
    ///     match resumed {
    ///         Ok(run) => println!("{} is {}", run.id(), run.status()),
    ///         Err(error) => eprintln!("{error}"),
    ///     }
    /// }
    /// # assert!(archive.run(run.id())?.status().is_finished());
    /// # Ok::<(), romdb::Error>(())
    /// ```
    pub fn resume_all(&self) -> ResumeAll {
        ResumeAll::new(self)
    }

    /// The capabilities of a run that this host would now serve with something other than when the run began: another
    /// command or folder, or a changed file. Those that the host lacks are left out. For a run of a proxy, it
    /// looks at the files that the run recorded.
    ///
    /// # Errors
    /// *Not found*, *erased* or *corrupt* if the run's start cannot be read.
    pub fn changed_capabilities(&self, run: &RunId) -> Result<Vec<CapabilityChange>> {
        serving::changes(self.toolbox(), self.archive(), run)
    }

    /// Says what became of a call that is *in doubt*, and continues the run. A call is in doubt when nobody knows
    /// whether it took effect, as after a crash during the call. `call` is that call's [id](crate::CallInDoubt::id), so
    /// a settlement that is delivered twice cannot settle a later call.
    ///
    /// A cancelled run can have a call in doubt too. That call can be given a result or failed, and the run stays
    /// cancelled.
    ///
    /// ```
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let archive = romdb::Archive::create(folder.path().join("agent.romdb"), romdb::Key::generate()?)?;
    /// # let json = r#"{"type": "Pipeline", "steps": [{"type": "CallCapability", "name": "Send"}]}"#;
    /// # let plan = archive.save_plan(&"dsl://agent/mail".parse()?, json, &romdb::Catalog::new().capability("Send"))?;
    /// use romdb::{CallError, Host, Settlement, Status};
    ///
    /// let host = Host::new(&archive).capability("Send", |_| Err(CallError::unknown("the connection broke")));
    /// let run = host.run(plan.id()).start()?;
    /// let call = run.call_in_doubt().unwrap();
    ///
    /// // The mail server's log shows that the message went out.
    /// let run = host.settle(run.id(), &call.id, Settlement::Result([("sent", "yes")].into()))?;
    /// assert_eq!(run.status(), &Status::Succeeded);
    /// # Ok::<(), romdb::Error>(())
    /// ```
    ///
    /// # Errors
    /// As [`claim_settling`](Self::claim_settling) and [`RunDriver::drive`].
    pub fn settle(&self, run: &RunId, call: &str, settlement: Settlement) -> Result<Run> {
        self.claim_settling(run, call, settlement)?.drive()
    }

    /// Does the first half of [`resume`](Self::resume): makes every check and marks the run as running, but calls
    /// nothing.
    ///
    /// # Errors
    /// *Not found*; *busy* if another driver has the run, or a process of a dead driver is still alive; *diverged* if
    /// the locked provider no longer matches; *invalid* if a capability is missing; *corrupt* or *untrusted* if the
    /// records, their signers or the plans fail a check.
    pub fn claim(&self, run: &RunId) -> Result<RunDriver> {
        resume::claim(self, run, None)
    }

    /// Does the first half of [`settle`](Self::settle): makes every check and commits the settlement, but calls
    /// nothing.
    ///
    /// # Errors
    /// As [`claim`](Self::claim); *conflict* if `call` is not the call in doubt.
    pub fn claim_settling(&self, run: &RunId, call: &str, settlement: Settlement) -> Result<RunDriver> {
        resume::claim(self, run, Some(Settling { call_id: call, settlement, reason: String::new(), updated_at: None }))
    }
}
