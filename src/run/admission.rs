//! Whether a call may be made: the rules that drivers obey, and that re-execution checks.

use super::Capability;
use crate::format::condition::Condition;
use crate::format::record::{Approval, Approver, Failure, Oversight, Party, Policy, Rules, Value};

/// What the policy says about a call that has no result yet.
pub(super) enum Admission {
    Allow,
    /// Its `when` is false.
    Skip,
    /// It needs a gate of its own. `why` ends the sentence "NAME needs approval".
    Ask {
        approver: Option<Approver>,
        why: String,
    },
    /// It fails without being made.
    Refuse(Failure),
}

/// A call, and all that decides whether it may be made.
pub(super) struct Candidate<'a> {
    pub(super) policy: &'a Policy,
    /// The capability as a driver's host declares it now. An approval that the host has added since the run began
    /// counts too. Re-execution has no host, so it checks only what the run froze.
    pub(super) declared: Option<&'a Capability>,
    pub(super) args: &'a Value,
    pub(super) input: &'a Value,
    pub(super) oversight: &'a Oversight,
    pub(super) starter: &'a Party,
}

impl Candidate<'_> {
    pub(super) fn admit(&self) -> Admission {
        // A second person sees an edit at the call's gate, whatever it has made of the call's conditions.
        if let Some(asked) = self.oversight.asked.as_ref().filter(|_| !self.oversight.is_approved) {
            return self.ask_again(asked.approver.clone());
        }
        let name = &self.policy.name;
        if let Some(when) = &self.policy.rules.when {
            match self.evaluate(when, &self.policy.rules) {
                Ok(true) => {}
                Ok(false) => return Admission::Skip,
                Err(cause) => {
                    let message = format!("`when` of {name} cannot be evaluated: {cause}");
                    return Admission::Refuse(Failure::new("CONDITION_FAILED", &message));
                }
            }
        }
        let approvals = [self.policy.approval, self.declared.and_then(|declared| declared.approval)];
        let standing = approvals.into_iter().flatten().filter(Approval::is_standing).max();
        match (standing, &self.oversight.standing) {
            (Some(_), None) => unapproved(name, "an approval, and no gate was approved before it"),
            (Some(Approval::Other), Some(approver)) if approver.is_starter(self.starter) => {
                unapproved(name, "approval by someone other than who started the run")
            }
            _ => self.ask_for_each().or_else(|| self.ask_after_change(standing?)).unwrap_or(Admission::Allow),
        }
    }

    /// The gate that the call's own rule asks for, unless that gate is approved already.
    fn ask_for_each(&self) -> Option<Admission> {
        let asked = self.oversight.asked.as_deref();
        let rules = match (self.policy.approval, self.declared) {
            (Some(Approval::Each), _) => &self.policy.rules,
            (_, Some(declared)) if declared.approval == Some(Approval::Each) => &declared.rules,
            _ => return None,
        };
        if asked.is_some_and(|asked| rules.approver.is_none() || asked.approver == rules.approver) {
            return None;
        }
        let why = match rules.approval_when.as_deref().map(|when| (when, self.evaluate(when, rules))) {
            None => String::new(),
            Some((_, Ok(false))) => return None,
            Some((when, Ok(true))) => format!(", because {}", when.to_string().trim()),
            Some((_, Err(cause))) => format!(", because its `approval_when` cannot be evaluated: {cause}"),
        };
        Some(Admission::Ask { approver: rules.approver.clone(), why })
    }

    /// The gate that the call needs because its `standing` approval was given to another value.
    fn ask_after_change(&self, standing: Approval) -> Option<Admission> {
        let is_unreviewed = self.oversight.editors(Some(&Approver::Other), self.starter).next().is_some();
        if standing == Approval::Other && is_unreviewed {
            return Some(self.ask_again(Some(Approver::Other)));
        }
        self.oversight.is_settled.then(|| self.ask_again(None))
    }

    fn ask_again(&self, approver: Option<Approver>) -> Admission {
        let editors = self.oversight.editor_names(approver.as_ref(), self.starter).join(" and ");
        Admission::Ask { approver, why: format!(" again, because {editors} changed the value") }
    }

    fn evaluate(&self, condition: &Condition, rules: &Rules) -> Result<bool, String> {
        condition.holds(if rules.args_are_input { self.input } else { self.args }, self.input)
    }
}

/// The refusal of a call to `name` that lacks what it `needs`.
pub(super) fn unapproved(name: &str, needs: &str) -> Admission {
    Admission::Refuse(Failure::new("APPROVAL_REQUIRED", &format!("{name} needs {needs}")))
}
