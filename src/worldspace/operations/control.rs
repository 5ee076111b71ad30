//! Starting and steering runs, and deciding their gates.

#![allow(clippy::too_many_arguments, reason = "an operation's arguments are named on the wire")]

use wip_interface::{OperationResult, interface};

use super::Target;
use super::proposals::Saved;
use super::runs::RunSummary;
use crate::base::digest::Digest;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::id::RunId;
use crate::base::limits;
use crate::format::plan::Linked;
use crate::format::record::{Answer, Decision, Gate, Party, Value, Verdict};
use crate::run::{RunDriver, Settlement, Settling, Status, claim, starter_of};
use crate::worldspace::Right;
use crate::worldspace::documents::{self, ValueText};
use crate::worldspace::values::{Outcome, attempt};

const DEFAULT_WAIT_MS: u64 = 1000;
const MAX_MATERIALS: usize = 256;

/// Running a plan.
#[interface]
pub trait Launch {
    /// Starts a run. If the answer says `running`, it goes on: call `inspect` on its entry.
    fn start(
        &self,
        /// The first value: an object of strings. Any other member becomes its JSON text, as written.
        input: Option<ValueText>,
        /// Makes starting safe to repeat: the same name, plan and input report the same run. The run's id is this
        /// with a suffix for the plan's namespace.
        run_id: Option<String>,
        /// Refuse unless the plan has this hash.
        expect: Option<String>,
        prompt: Option<String>,
        /// The ids of ROMs to pin, for the run's capabilities.
        materials: Option<Vec<String>>,
        provider: Option<String>,
        max_steps: Option<u64>,
        /// Labels for the run, each `key=value`. They take the right `label`, and stay for good.
        labels: Option<Vec<String>>,
        /// How long to wait for the run to stop: 1 second unless given, and at most 10.
        wait_ms: Option<u64>,
    ) -> OperationResult<Outcome<RunSummary>>;
}

/// Steering a run.
#[interface]
pub trait Control {
    /// Continues it if it is `approved` or `interrupted`, and waits as `start` does, also if it is `running`.
    fn resume(&self, wait_ms: Option<u64>) -> OperationResult<Outcome<RunSummary>>;

    /// Ends it for good.
    fn cancel(&self, reason: Option<String>) -> OperationResult<Outcome<RunSummary>>;

    /// Saves a replay dump of it, if it is finished or suspended.
    fn dump(&self) -> OperationResult<Outcome<Saved>>;
}

/// Deciding for a run.
#[interface]
pub trait Approval {
    /// Approves a gate, after which the run can be resumed.
    fn approve(
        &self,
        /// The gate that you looked at: `RUN:N`.
        gate: String,
        reason: Option<String>,
        /// Members to write over the run's value. A `null` removes its key. If the gate has an `approver`, the changed
        /// call gets a new gate, for a second person.
        input: Option<ValueText>,
    ) -> OperationResult<Outcome<RunSummary>>;

    /// Rejects a gate, which ends the run.
    fn reject(
        &self,
        /// The gate that you looked at: `RUN:N`.
        gate: String,
        reason: Option<String>,
    ) -> OperationResult<Outcome<RunSummary>>;

    /// Commits a decision that was signed elsewhere, with a key that has the role `approve`.
    fn submit(
        &self,
        /// The JSON of a decision that was signed on what `gate` gave.
        decision: String,
    ) -> OperationResult<Outcome<RunSummary>>;

    /// Settles a call that is in doubt and continues the run. Give one of the three ways; it also takes the right `run`.
    fn settle(
        &self,
        /// The `id` of the run's `call_in_doubt` that you looked into.
        call: String,
        /// Make the call again.
        retry: Option<bool>,
        /// The call happened, and this is its output. The next call that needs approval then gets a gate of its own.
        result: Option<ValueText>,
        /// Fail the call with this code.
        fail: Option<String>,
        /// Why. It is recorded with the run.
        reason: Option<String>,
        /// The run's `updated_at` when you looked. A retry keeps its call's id, so only this keeps two people from both
        /// retrying it.
        updated_at: Option<String>,
        wait_ms: Option<u64>,
    ) -> OperationResult<Outcome<RunSummary>>;
}

/// The id of a run that a subject calls `given`, for a plan in `namespace`.
///
/// All namespaces share one set of run ids, so a conflict would reveal a run in another namespace. Each namespace
/// therefore adds a suffix of its own. The suffix does not depend on the subject.
fn run_id_in(namespace: &str, given: &str) -> Result<RunId> {
    let suffix = format!(".{:.12}", Digest::of(namespace).to_hex());
    let name = given.strip_suffix(&suffix).unwrap_or(given);
    limits::check("`run_id`", name.len(), limits::NAME_BYTES - suffix.len())?;
    format!("{}{suffix}", name.parse::<RunId>()?).parse()
}

impl Target {
    /// Drives the run that `claim` gives in the background, and reports the run when it stops or the wait is over.
    fn drive(&self, claim: impl FnOnce() -> Result<RunDriver>, wait_ms: Option<u64>) -> Result<RunSummary> {
        let (seat, driver) = (self.view.space.drivers.seat()?, claim()?);
        let id = driver.id().clone();
        let stopped = seat.drive(driver, self.wait(wait_ms.unwrap_or(DEFAULT_WAIT_MS)))?;
        RunSummary::of(&stopped.map_or_else(|| self.view.archive().run(&id), Ok)?)
    }

    fn has_driver(&self) -> Result<bool> {
        Ok(*self.view.archive().run(self.run_id()?)?.status() == Status::Running)
    }

    /// Makes the error of a refused start safe to show. If the id belongs to a run that the subject may not see, the
    /// error would say how the two runs differ. That would reveal what the hidden run was given.
    fn conceal_hidden_run(&self, id: &RunId, error: Error) -> Error {
        let is_free = matches!(self.view.archive().segment(id, 0), Ok(None));
        if is_free || error.is_incidental() {
            return error;
        }
        match self.view.has_run(id) {
            Ok(true) => error,
            Ok(false) => Error::conflict(format!("the run id {id} is taken"))
                .with_help("run ids are used once; choose a new one"),
            Err(error) => error,
        }
    }

    /// Refuses a gate of another run. The subject's rights were checked only for the run that this operation addresses.
    fn require_own_gate(&self, gate: &Gate) -> Result<()> {
        let run = self.run_id()?;
        if gate.run() == run { Ok(()) } else { Err(Error::invalid(format!("{gate} is not a gate of run {run}"))) }
    }

    /// The run's starter, if `actor` is that same person. `None` also if this subject is the starter and has
    /// `approve_own`.
    ///
    /// [`Party::is_starter`] is also the rule by which a driver checks `approval = "other"`.
    fn starter_behind(&self, actor: &Party) -> Result<Option<Party>> {
        let (starter, subject) = (starter_of(self.view.archive(), self.run_id()?)?, &self.view.subject);
        let is_exempt = subject.approves_own && subject.name() == starter.name();
        Ok((actor.is_starter(&starter) && !is_exempt).then_some(starter))
    }

    /// Refuses an `action` that the server would sign for the run's starter.
    pub(super) fn require_other_starter(&self, action: &str) -> Result<()> {
        let (archive, subject) = (self.view.archive(), self.view.subject.name());
        let key_name = archive.keyring()?.name_of(&archive.public_key()).unwrap_or_default().to_owned();
        match self.starter_behind(&Party { key_name, subject: Some(subject.to_owned()) })? {
            None => Ok(()),
            Some(starter) if starter.name() == subject => Err(self
                .view
                .forbidden(format_args!("{action} a run that it started"))
                .with_help("ask another subject, or set `approve_own = true` for this one")),
            Some(starter) => Err(self
                .view
                .forbidden(format_args!(
                    "{action} a run that {} started, as the server's key has that name",
                    starter.name()
                ))
                .with_help("use a key with another name, and give no subject the name of the server's key")),
        }
    }

    /// Refuses a subject that may not settle the run's call.
    pub(super) fn require_settler(&self) -> Result<()> {
        if !self.view.subject.may(Right::Run) {
            return Err(self.view.forbidden("continue a run without the right `run`"));
        }
        // A retry repeats a call that someone else approved only once, and a result is taken on the settler's word.
        self.require_other_starter("settle a call of")
    }

    /// Refuses an approval that the run's starter signed, whichever subject delivers the approval.
    fn require_other_signer(&self, decision: &Decision) -> Result<()> {
        let archive = self.view.archive();
        // A decision under the server's own key is recorded as this subject's.
        if decision.key() == archive.public_key() {
            self.require_other_starter("approve")?;
        }
        let keyring = archive.keyring()?;
        // `Archive::submit` refuses a key that the archive does not know.
        let Some(key_name) = keyring.name_of(&decision.key()) else { return Ok(()) };
        let Some(starter) = self.starter_behind(&decision.party(key_name))? else { return Ok(()) };
        let starter = starter.name();
        Err(self
            .view
            .forbidden(format_args!("submit an approval by the key `{key_name}` for a run that {starter} started"))
            .with_help("ask someone else to approve it"))
    }

    fn decide(&self, gate: &str, answer: Answer) -> Result<RunSummary> {
        let gate = gate.parse()?;
        self.require_own_gate(&gate)?;
        RunSummary::of(&self.view.archive().decide(&gate, answer)?)
    }
}

impl Launch for Target {
    fn start(
        &self,
        input: Option<ValueText>,
        run_id: Option<String>,
        expect: Option<String>,
        prompt: Option<String>,
        materials: Option<Vec<String>>,
        provider: Option<String>,
        max_steps: Option<u64>,
        labels: Option<Vec<String>>,
        wait_ms: Option<u64>,
    ) -> OperationResult<Outcome<RunSummary>> {
        attempt(|| {
            let (view, plan) = (&self.view, self.rom()?.id());
            // The subject must be allowed to read every plan that this plan can call.
            Linked::new(plan.clone(), view.plan(plan)?, |callee| view.plan(callee))?;
            let max_steps = max_steps.unwrap_or(limits::DEFAULT_MAX_STEPS);
            if max_steps > limits::DEFAULT_MAX_STEPS {
                return Err(Error::limit(format!("`max_steps` is past the limit of {}", limits::DEFAULT_MAX_STEPS)));
            }
            let mut run = self.labelling(labels)?.run(plan).max_steps(max_steps);
            if let Some(input) = input {
                run = run.input(input.read("input", Value::from_json)?);
            }
            let id = run_id.map(|id| run_id_in(plan.namespace(), &id)).transpose()?;
            if let Some(id) = &id {
                run = run.id(id.clone());
            }
            if let Some(hash) = expect {
                run = run.expect(hash.parse()?);
            }
            let materials = materials.unwrap_or_default();
            if materials.len() > MAX_MATERIALS {
                return Err(Error::limit(format!("`materials` is past the limit of {MAX_MATERIALS} ROMs")));
            }
            for material in materials {
                let material = view.rom(&material.parse()?)?;
                if !view.shows_pin(material.id()) {
                    return Err(view.forbidden("pin a dump, which takes every namespace"));
                }
                run = run.material(material.id());
            }
            if let Some(prompt) = prompt {
                run = run.prompt(prompt);
            }
            if let Some(provider) = provider {
                run = run.provider(provider);
            }
            let begin = || match (run.begin(), &id) {
                (Err(error), Some(id)) => Err(self.conceal_hidden_run(id, error)),
                (begun, _) => begun,
            };
            self.drive(begin, wait_ms)
        })
    }
}

impl Control for Target {
    fn resume(&self, wait_ms: Option<u64>) -> OperationResult<Outcome<RunSummary>> {
        attempt(|| match self.drive(|| self.view.host.claim(self.run_id()?), wait_ms) {
            // A server that resumes runs by itself may have been quicker than the client that approved the run.
            Err(error) if error.kind() == ErrorKind::Busy && self.has_driver()? => {
                self.summary_once_stopped(wait_ms.unwrap_or(DEFAULT_WAIT_MS))
            }
            driven => driven,
        })
    }

    fn cancel(&self, reason: Option<String>) -> OperationResult<Outcome<RunSummary>> {
        attempt(|| RunSummary::of(&self.view.archive().cancel(self.run_id()?, reason.unwrap_or_default())?))
    }

    fn dump(&self) -> OperationResult<Outcome<Saved>> {
        attempt(|| Saved::of(&self.view.archive().dump(self.run_id()?)?))
    }
}

impl Approval for Target {
    fn approve(
        &self,
        gate: String,
        reason: Option<String>,
        input: Option<ValueText>,
    ) -> OperationResult<Outcome<RunSummary>> {
        attempt(|| {
            self.require_other_starter("approve")?;
            let reason = reason.unwrap_or_default();
            let answer = match input {
                Some(input) => input.read("input", |json| Answer::approve_with_json(reason, json))?,
                None => Answer::approve(reason),
            };
            self.decide(&gate, answer)
        })
    }

    fn reject(&self, gate: String, reason: Option<String>) -> OperationResult<Outcome<RunSummary>> {
        attempt(|| self.decide(&gate, Answer::reject(reason.unwrap_or_default())))
    }

    fn submit(&self, decision: String) -> OperationResult<Outcome<RunSummary>> {
        attempt(|| {
            let decision = documents::decision(decision)?;
            self.require_own_gate(decision.gate())?;
            if decision.verdict() == Verdict::Approved {
                self.require_other_signer(&decision)?;
            }
            RunSummary::of(&self.view.archive().submit(&decision)?)
        })
    }

    fn settle(
        &self,
        call: String,
        retry: Option<bool>,
        result: Option<ValueText>,
        fail: Option<String>,
        reason: Option<String>,
        updated_at: Option<String>,
        wait_ms: Option<u64>,
    ) -> OperationResult<Outcome<RunSummary>> {
        attempt(|| {
            self.require_settler()?;
            let settlement = match (retry.unwrap_or(false), result, fail) {
                (true, None, None) => Settlement::Retry,
                (false, Some(result), None) => {
                    Settlement::Result(result.read("result", |json| Value::new().with_json(json))?)
                }
                (false, None, Some(code)) => Settlement::Fail(code),
                _ => return Err(Error::invalid("give exactly one of `retry`, `result` and `fail`")),
            };
            let (reason, updated_at) = (reason.unwrap_or_default(), updated_at.map(|time| time.parse()).transpose()?);
            let settling = Settling { call_id: &call, settlement, reason, updated_at };
            self.drive(|| claim(&self.view.host, self.run_id()?, Some(settling)), wait_ms)
        })
    }
}
