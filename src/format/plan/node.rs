//! A plan's syntax tree.

use smol_str::SmolStr;

use super::Args;
use crate::base::id::RomId;

/// One node of a plan.
///
/// A large plan is mostly nodes, and its shortest have 26 bytes of text. So a node is small, and holds a short name itself.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Node {
    Pipeline {
        steps: Vec<Node>,
    },
    Step {
        name: SmolStr,
    },
    Call {
        callee: Callee,
        args: Args,
    },
    Loop {
        max_iterations: u32,
        body: Vec<Node>,
    },
    /// `timeout_ticks` is in units of 100 ns, and is never negative.
    LoopUntil {
        timeout_ticks: i64,
        max_iterations: u32,
        body: Vec<Node>,
    },
    Suspend {
        reason: SmolStr,
    },
}

impl Node {
    /// The steps of a pipeline or the body of a loop; none for any other node.
    pub(crate) fn children(&self) -> &[Node] {
        match self {
            Self::Pipeline { steps: nodes } | Self::Loop { body: nodes, .. } | Self::LoopUntil { body: nodes, .. } => {
                nodes
            }
            Self::Step { .. } | Self::Call { .. } | Self::Suspend { .. } => &[],
        }
    }
}

/// What a `CallCapability` node names.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Callee {
    Capability(SmolStr),
    /// A saved plan, whose id is exactly the name in the node.
    Plan(Box<RomId>),
}

impl Callee {
    /// The name as the plan spells it.
    pub(crate) fn name(&self) -> &str {
        match self {
            Self::Capability(name) => name,
            Self::Plan(id) => id.as_str(),
        }
    }
}
