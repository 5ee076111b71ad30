//! The types of node, with their names and fields.

use super::nearest;

/// The `type` of a node.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Pipeline,
    Step,
    Call,
    Loop,
    LoopUntil,
    Suspend,
}

/// Canonical names, in the order of [`Kind`].
pub(super) const TYPES: [&str; 6] = ["Pipeline", "Step", "CallCapability", "Loop", "LoopUntil", "Suspend"];

impl Kind {
    /// The kind with this canonical name or alias.
    pub(super) fn named(name: &str) -> Option<Self> {
        Some(match name {
            "Pipeline" => Self::Pipeline,
            "Step" => Self::Step,
            "CallCapability" | "CapabilityCall" => Self::Call,
            "Loop" => Self::Loop,
            "LoopUntil" => Self::LoopUntil,
            "Suspend" | "SuspendForApproval" => Self::Suspend,
            _ => return None,
        })
    }

    pub(super) fn name(self) -> &'static str {
        TYPES[self as usize]
    }

    /// The fields that such a node may have. The parser finds their values by position in this list.
    pub(super) fn fields(self) -> &'static [&'static str] {
        match self {
            Self::Pipeline => &["type", "steps"],
            Self::Step => &["type", "name"],
            Self::Call => &["type", "name", "args"],
            Self::Loop => &["type", "maxIterations", "body"],
            Self::LoopUntil => &["type", "timeout", "maxIterations", "body"],
            Self::Suspend => &["type", "reason"],
        }
    }
}

/// The warning for a `key` that a node of this `kind` does not have.
pub(super) fn unknown_field(key: &str, kind: Kind) -> String {
    let advice = match nearest(key, kind.fields().iter().copied()) {
        Some(known) => format!("did you mean `{known}`?"),
        None => format!("its fields are `{}`", kind.fields().join("`, `")),
    };
    format!("a {} has no field `{key:.80}`; {advice}", kind.name())
}
