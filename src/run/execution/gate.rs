//! A run at a gate: what its approver is shown, and how long the gate stays open.

use super::Execution;
use crate::base::digest::Digest;
use crate::base::error::Result;
use crate::base::time::Timestamp;
use crate::format::record::{
    Approval, Ask, Decision, Format, Gate, GateRequest, GatedCall, Millis, Party, Policy, Verdict,
};
use crate::machine::{Awaiting, Upcoming};
use crate::run::call::call_id;
use crate::run::state::State;

/// The segment that ends with a gate's record.
#[derive(Clone, Copy)]
pub(in crate::run) struct Suspension<'a> {
    /// The origin of the segment's archive.
    pub(in crate::run) origin: &'a str,
    pub(in crate::run) leaf: Digest,
    pub(in crate::run) committed_at: Timestamp,
}

impl Execution {
    /// What an approver is shown at the gate where the run stands.
    pub(in crate::run) fn request(&self, suspension: Suspension<'_>) -> Result<GateRequest> {
        let (start, asked) = (self.start(), self.oversight.asked.as_deref());
        let (State::Suspended { .. }, Awaiting::Approval(reason), Some(plan)) =
            (&self.state, self.machine.awaiting(), start.plans.first())
        else {
            return Err(self.diverged("the run is not at a gate"));
        };
        let call = asked.map(|ask| self.gated_call(ask)).transpose()?;
        let upcoming = match &call {
            Some(call) => Upcoming::only(&call.capability, &call.args),
            None => self.machine.upcoming(),
        };
        let request = GateRequest {
            approver: asked.and_then(|ask| ask.approver.clone()),
            call,
            changed: self.oversight.changed.iter().filter_map(|(name, now)| start.change_to(name, now)).collect(),
            changed_now: Vec::new(),
            edited_by: self.oversight.editor_names(asked.and_then(|ask| ask.approver.as_ref()), &self.starter),
            expires_at: self.gate_timeout().map(|timeout| timeout.after(suspension.committed_at)),
            format: Format::Second,
            gate: Gate::new(self.frozen.run.clone(), self.gates),
            leaf: suspension.leaf,
            materials: start.materials.clone(),
            origin: suspension.origin.to_owned(),
            plan: plan.id.clone(),
            plan_digest: plan.digest,
            prompt: start.prompt.clone(),
            reason: reason.to_string(),
            signed_by: Some(self.starter.key_name.clone()),
            started_by: self.starter.name().to_owned(),
            unsigned: Default::default(),
            upcoming_args: upcoming.args,
            upcoming_args_omitted: upcoming.omitted,
            upcoming_calls: upcoming.calls,
            value: self.value().clone(),
        };
        Ok(if start.is_from_first_release() { request.without_signed_context() } else { request }.in_lowest_format())
    }

    fn gated_call(&self, ask: &Ask) -> Result<GatedCall> {
        let policy = self.policy(&ask.capability)?;
        let args = if policy.rules.args_are_input { Some(self.value()) } else { self.machine.call_args() };
        Ok(GatedCall {
            args: args.ok_or_else(|| self.diverged("its gate stands before no call"))?.clone(),
            capability: policy.name.clone(),
            id: call_id(self.frozen.first_leaf, &self.frozen.run, ask.number),
            served_by: ask.served_by.as_deref().unwrap_or(&policy.served_by).program().cloned(),
        })
    }

    /// Refuses a `verdict` on the open gate that `decider` may not give.
    pub(in crate::run) fn check_verdict(&self, decider: &Party, verdict: Verdict) -> Result<()> {
        self.oversight.check_decider(decider, verdict, &self.starter)
    }

    /// Refuses a decision on the open gate that `decider` may not make.
    pub(in crate::run) fn check_decider(&self, decision: &Decision, decider: &Party) -> Result<()> {
        self.check_verdict(decider, decision.verdict())?;
        if decision.verdict() == Verdict::Approved && decision.edits(self.value()) {
            self.oversight.check_editor(decider)?;
        }
        Ok(())
    }

    /// How long the gate at which the machine stands can be decided.
    pub(super) fn gate_timeout(&self) -> Option<Millis> {
        if let Some(ask) = &self.oversight.asked {
            return ask.timeout;
        }
        let timeout = |policy: &Policy| policy.rules.gate_timeout.filter(|_| policy.approval != Some(Approval::Each));
        // Most runs have no timeout, and are spared the walk through their plans.
        self.start().capabilities.iter().find_map(timeout)?;
        self.machine.upcoming().calls.iter().filter_map(|name| timeout(self.start().policy(name)?)).min()
    }
}
