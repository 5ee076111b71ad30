//! Starting and steering runs, and deciding their gates.

#![allow(clippy::too_many_arguments, reason = "an operation's arguments are named on the wire")]

use wip_interface::{OperationResult, interface};

use super::Target;
use super::proposals::Saved;
use super::runs::RunSummary;
use crate::base::digest::Digest;
use crate::base::error::{Error, Result};
use crate::base::id::RunId;
use crate::base::limits;
use crate::format::plan::Linked;
use crate::format::record::{Answer, Decision, Gate, Value, Verdict};
use crate::run::{RunDriver, Settlement};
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
        /// How long to wait for the run to stop: 1 second unless given, and at most 10.
        wait_ms: Option<u64>,
    ) -> OperationResult<Outcome<RunSummary>>;
}

/// Steering a run.
#[interface]
pub trait Control {
    /// Continues it if it is `approved` or `interrupted`, and waits as `start` does.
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
        /// Members to write over the run's value. A `null` removes its key.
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
        /// The text that `romdb approve --request` or `romdb reject --request` wrote.
        decision: String,
    ) -> OperationResult<Outcome<RunSummary>>;

    /// Settles a call that is in doubt and continues the run. Give one of the three ways; it also takes the right `run`.
    fn settle(
        &self,
        /// The `id` of the run's `call_in_doubt` that you looked into.
        call: String,
        /// Make the call again.
        retry: Option<bool>,
        /// The call happened, and this is its output.
        result: Option<ValueText>,
        /// Fail the call with this code.
        fail: Option<String>,
        wait_ms: Option<u64>,
    ) -> OperationResult<Outcome<RunSummary>>;
}

/// Run ids are shared by all, so a conflict would tell of a run in another namespace. Each namespace therefore has ids
/// of its own, which are the same whoever asks.
fn run_id_in(namespace: &str, given: &str) -> Result<RunId> {
    let suffix = format!(".{:.12}", Digest::of(namespace).to_hex());
    let name = given.strip_suffix(&suffix).unwrap_or(given);
    limits::check("`run_id`", name.len(), limits::NAME_BYTES - suffix.len())?;
    format!("{}{suffix}", name.parse::<RunId>()?).parse()
}

impl Target {
    fn drive(&self, claim: impl FnOnce() -> Result<RunDriver>, wait_ms: Option<u64>) -> Result<RunSummary> {
        let (seat, driver) = (self.view.space.drivers.seat()?, claim()?);
        let id = driver.id().clone();
        let stopped = seat.drive(driver, self.wait(wait_ms.unwrap_or(DEFAULT_WAIT_MS)))?;
        RunSummary::of(&stopped.map_or_else(|| self.view.archive().run(&id), Ok)?)
    }

    /// How a start differs from the run that has its id would tell what a hidden run was given.
    fn veiled_clash(&self, id: &RunId, error: Error) -> Error {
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

    /// A gate names its run, which must be the object that the subject was allowed to reach.
    fn require_own_gate(&self, gate: &Gate) -> Result<()> {
        let run = self.run_id()?;
        if gate.run() == run { Ok(()) } else { Err(Error::invalid(format!("{gate} is not a gate of run {run}"))) }
    }

    fn require_other_starter(&self, action: &str) -> Result<()> {
        let (run, subject) = (self.view.archive().run(self.run_id()?)?, &self.view.subject);
        if subject.approves_own || run.started_by() != subject.name() {
            return Ok(());
        }
        Err(self
            .view
            .forbidden(format_args!("{action} a run that it started"))
            .with_help("ask another subject, or set `approve_own = true` for this one"))
    }

    /// A key that is named after the starting subject is that subject's, whoever delivers its approval.
    fn require_other_signer(&self, decision: &Decision) -> Result<()> {
        let (archive, subject) = (self.view.archive(), &self.view.subject);
        // A decision under the server's own key is recorded as this subject's.
        if decision.key() == archive.public_key() {
            self.require_other_starter("approve")?;
        }
        let Some(starter) = archive.numbered_segment(self.run_id()?, 0)?.leaf.by else { return Ok(()) };
        let is_allowed = subject.approves_own && subject.name() == starter;
        if is_allowed || archive.keyring()?.name_of(&decision.key()) != Some(&starter) {
            return Ok(());
        }
        Err(self
            .view
            .forbidden(format_args!("submit an approval by the key `{starter}` for a run that {starter} started"))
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
        wait_ms: Option<u64>,
    ) -> OperationResult<Outcome<RunSummary>> {
        attempt(|| {
            let (view, plan) = (&self.view, self.rom()?.id());
            // A plan is no way into a namespace that the subject may not read.
            Linked::new(plan.clone(), view.plan(plan)?, |callee| view.plan(callee))?;
            let max_steps = max_steps.unwrap_or(limits::DEFAULT_MAX_STEPS);
            if max_steps > limits::DEFAULT_MAX_STEPS {
                return Err(Error::limit(format!("`max_steps` is past the limit of {}", limits::DEFAULT_MAX_STEPS)));
            }
            let mut run = view.host.run(plan).max_steps(max_steps);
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
            run = prompt.into_iter().fold(run, |run, prompt| run.prompt(prompt));
            run = provider.into_iter().fold(run, |run, provider| run.provider(provider));
            self.drive(
                || run.begin().map_err(|error| id.iter().fold(error, |error, id| self.veiled_clash(id, error))),
                wait_ms,
            )
        })
    }
}

impl Control for Target {
    fn resume(&self, wait_ms: Option<u64>) -> OperationResult<Outcome<RunSummary>> {
        attempt(|| self.drive(|| self.view.host.claim(self.run_id()?), wait_ms))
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
        wait_ms: Option<u64>,
    ) -> OperationResult<Outcome<RunSummary>> {
        attempt(|| {
            if !self.view.subject.may(Right::Run) {
                return Err(self.view.forbidden("continue a run without the right `run`"));
            }
            // A result replaces the value that someone else approved.
            self.require_other_starter("settle a call of")?;
            let settlement = match (retry.unwrap_or(false), result, fail) {
                (true, None, None) => Settlement::Retry,
                (false, Some(result), None) => {
                    Settlement::Result(result.read("result", |json| Value::new().with_json(json))?)
                }
                (false, None, Some(code)) => Settlement::Fail(code),
                _ => return Err(Error::invalid("give exactly one of `retry`, `result` and `fail`")),
            };
            self.drive(|| self.view.host.claim_settling(self.run_id()?, &call, settlement), wait_ms)
        })
    }
}
