//! What can be known of a linked plan without running it: what it calls, its most steps, and whether gates guard it.

use std::collections::BTreeSet;

use super::node::{Callee, Node};
use super::{Catalog, Linked};
use crate::base::error::{Error, Result};
use crate::base::id::RomId;

/// What a plan that passed its checks can do, counting the plans that it calls.
///
/// It serializes as `capabilities`, `called_plans`, `most_steps` and `most_gates`.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
pub struct PlanReport {
    capabilities: Vec<String>,
    called_plans: Vec<RomId>,
    most_steps: u64,
    most_gates: u64,
}

impl PlanReport {
    pub(super) fn of(linked: &Linked) -> Self {
        let plans = linked.called().map(|(_, plan)| plan).chain([linked.root()]);
        let capabilities: BTreeSet<_> = plans.flat_map(|plan| plan.capabilities()).collect();
        let mut called_plans: Vec<_> = linked.called().map(|(id, _)| id.clone()).collect();
        called_plans.sort();
        let Most { steps: most_steps, gates: most_gates } = summarize(linked, most);
        Self {
            capabilities: capabilities.into_iter().map(str::to_owned).collect(),
            called_plans,
            most_steps,
            most_gates,
        }
    }

    /// Every capability named, sorted.
    pub fn capabilities(&self) -> &[String] {
        &self.capabilities
    }

    /// Every plan called, directly or not, sorted.
    pub fn called_plans(&self) -> &[RomId] {
        &self.called_plans
    }

    /// The number of log entries in a run in which every call succeeds, every gate is approved and no loop times out.
    /// The entries of called plans are included. The count saturates at `u64::MAX`.
    pub fn most_steps(&self) -> u64 {
        self.most_steps
    }

    /// How many times such a run stops at a `Suspend`.
    pub fn most_gates(&self) -> u64 {
        self.most_gates
    }
}

/// Gives the summary of a called plan.
type Summaries<'s, T> = &'s dyn Fn(&RomId) -> T;

/// Summarises each plan once, callees first, and gives the root's summary.
fn summarize<'a, T: Copy + Default>(linked: &'a Linked, summary: impl Fn(&'a Node, Summaries<'_, T>) -> T) -> T {
    let mut done = Vec::with_capacity(linked.called().len());
    let of = |node, done: &[T]| {
        summary(node, &|id| {
            let summary = linked.position(id).and_then(|at| done.get(at));
            debug_assert!(summary.is_some(), "{id} is not linked before its caller");
            summary.copied().unwrap_or_default()
        })
    };
    for (_, plan) in linked.called() {
        done.push(of(plan.root(), &done));
    }
    of(linked.root().root(), &done)
}

/// The most log entries and gates that running a node can give.
#[derive(Clone, Copy, Default)]
struct Most {
    steps: u64,
    gates: u64,
}

impl Most {
    fn plus(self, steps: u64, gates: u64) -> Self {
        Self { steps: self.steps.saturating_add(steps), gates: self.gates.saturating_add(gates) }
    }

    /// The counts for a loop that runs this body `times` times. The loop logs one entry for each iteration, and another
    /// for each suspension in the body.
    fn repeated(self, times: u32) -> Self {
        let Self { steps, gates } = self.plus(self.gates, 0).plus(1, 0);
        Self { steps: steps.saturating_mul(times.into()), gates: gates.saturating_mul(times.into()) }
    }
}

fn most(node: &Node, called: Summaries<'_, Most>) -> Most {
    let children = node.children().iter().map(|child| most(child, called));
    let inner = children.fold(Most::default(), |sum, child| sum.plus(child.steps, child.gates));
    match node {
        Node::Pipeline { .. } => inner,
        Node::Step { .. } | Node::Call { callee: Callee::Capability(_), .. } | Node::Loop { max_iterations: 0, .. } => {
            Most { steps: 1, gates: 0 }
        }
        Node::Suspend { .. } => Most { steps: 2, gates: 1 },
        Node::Call { callee: Callee::Plan(id), .. } => {
            // For each suspension inside, the caller logs a failed call and a resume.
            let callee = called(id);
            callee.plus(callee.gates.saturating_mul(2), 0).plus(1, 0)
        }
        Node::Loop { max_iterations, .. } => inner.repeated(*max_iterations),
        Node::LoopUntil { max_iterations, .. } => inner.repeated(*max_iterations).plus(1, 0),
    }
}

/// What a run meets first on the paths through a node: a gate, or a *guarded* capability, which requires approval.
#[derive(Clone, Copy, Default)]
enum First<'a> {
    /// No path reaches a guarded capability before a gate, but some path passes no gate.
    #[default]
    Neither,
    /// Every path passes a gate before any guarded capability.
    Gate,
    /// Some path reaches the guarded `capability` before any gate. `call` is the call in this plan that leads there.
    Unguarded { capability: &'a str, call: &'a Callee },
}

fn first<'a>(node: &'a Node, catalog: &Catalog, called: Summaries<'_, First<'a>>) -> First<'a> {
    let inner = || {
        let mut children = node.children().iter().map(|child| first(child, catalog, called));
        children.find(|first| !matches!(first, First::Neither)).unwrap_or_default()
    };
    match node {
        Node::Suspend { .. } => First::Gate,
        Node::Call { callee: call @ Callee::Capability(capability), .. } if catalog.requires_approval(capability) => {
            First::Unguarded { capability, call }
        }
        Node::Call { callee: call @ Callee::Plan(id), .. } => match called(id) {
            First::Unguarded { capability, .. } => First::Unguarded { capability, call },
            other => other,
        },
        Node::Step { .. }
        | Node::Call { .. }
        | Node::Loop { max_iterations: 0, .. }
        | Node::LoopUntil { max_iterations: 0, .. } => First::Neither,
        Node::Pipeline { .. } | Node::Loop { .. } => inner(),
        // The timeout may pass before the first iteration, so a gate inside guards nothing after the loop.
        Node::LoopUntil { .. } => match inner() {
            First::Gate => First::Neither,
            other => other,
        },
    }
}

/// Refuses a plan that can reach a capability that requires approval without passing a `Suspend`.
pub(super) fn require_gates(linked: &Linked, catalog: &Catalog) -> Result<()> {
    let First::Unguarded { capability, call } = summarize(linked, |node, called| first(node, catalog, called)) else {
        return Ok(());
    };
    let through = if let Callee::Plan(id) = call { format!(" through {id}") } else { String::new() };
    let message = format!("`{capability}` requires approval, but can be reached{through} without passing a Suspend");
    let error = Error::invalid(message)
        .with_code("APPROVAL_REQUIRED")
        .with_help("put a Suspend before this call; one in an earlier loop that may not run does not count");
    Err(linked.root().blame(call, error))
}
