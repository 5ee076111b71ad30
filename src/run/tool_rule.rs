//! A host's rule for one tool of an MCP server, by which a proxy decides which calls wait at a gate.

use std::collections::BTreeMap;

use super::{Capability, party};
use crate::archive::Archive;
use crate::base::error::{Error, Result};
use crate::format::record::{Approval, Approver, Rules, Value};

#[derive(Clone, Debug)]
pub(crate) struct ToolRule {
    pub(crate) tool: String,
    /// Only `approval_when`, `approver` and `gate_timeout` count.
    rules: Rules,
    /// For the rule of a capability: each argument that a plan's call takes from the run's value, and its key there.
    from_value: Option<BTreeMap<String, String>>,
}

impl ToolRule {
    /// Every call needs an approval, which anyone with the role may give.
    pub(crate) fn always(tool: String) -> Self {
        Self { tool, rules: Rules::default(), from_value: None }
    }

    /// The approval that `capability` asks for, if any, as a rule for `tool`.
    pub(crate) fn of(
        tool: String,
        capability: &Capability,
        from_value: Option<BTreeMap<String, String>>,
    ) -> Option<Self> {
        let mut rules = capability.rules.clone();
        if capability.approval? == Approval::Other {
            rules.approver = Some(Approver::Other);
        }
        Some(Self { tool, rules, from_value })
    }

    /// Whether a call with these arguments needs approval. It does if the condition cannot be evaluated.
    pub(crate) fn needs_approval(&self, arguments: &Value) -> bool {
        self.evaluate(arguments) != Some(false)
    }

    fn evaluate(&self, arguments: &Value) -> Option<bool> {
        // A capability's `input` is a run's value. Only the keys that become arguments are known here, and an agent
        // must not supply the others by adding arguments of those names.
        let input = self.from_value.as_ref().map(|from_value| {
            from_value.iter().filter_map(|(argument, key)| Some((key.as_str(), arguments.get(argument)?))).collect()
        });
        self.rules.approval_when.as_ref()?.holds(arguments, input.as_ref().unwrap_or(arguments)).ok()
    }

    /// Makes `capability` wait at a gate that meets all of `rules`, in a run that has `arguments` as its input and that
    /// `archive` starts.
    pub(crate) fn gate(
        rules: &[Self],
        arguments: &Value,
        archive: &Archive,
        capability: Capability,
    ) -> Result<Capability> {
        let mut capability = capability.approval(Approval::Each);
        // A condition that holds goes into the run, so that the gate says why it is there.
        let reason = rules.iter().find(|rule| rule.from_value.is_none() && rule.evaluate(arguments) == Some(true));
        capability.rules = Rules {
            approval_when: reason.and_then(|rule| rule.rules.approval_when.clone()),
            approver: strictest_approver(rules, archive)?,
            args_are_input: true,
            gate_timeout: rules.iter().filter_map(|rule| rule.rules.gate_timeout).min(),
            ..Rules::default()
        };
        Ok(capability)
    }
}

/// Those whom every one of `rules` allows to approve.
fn strictest_approver(rules: &[ToolRule], archive: &Archive) -> Result<Option<Approver>> {
    let (mut names, mut needs_other) = (None::<Vec<String>>, false);
    for approver in rules.iter().filter_map(|rule| rule.rules.approver.as_ref()) {
        match approver {
            Approver::Other => needs_other = true,
            Approver::Named(own) => names.get_or_insert_with(|| own.clone()).retain(|name| own.contains(name)),
        }
    }
    let Some(mut names) = names else { return Ok(needs_other.then_some(Approver::Other)) };
    if needs_other {
        let starter = party::writer(archive)?;
        names.retain(|name| name != starter.name() && *name != starter.key_name);
    }
    if names.is_empty() {
        return Err(Error::invalid("the rules for this tool have no approver in common"));
    }
    Ok(Some(Approver::Named(names)))
}
