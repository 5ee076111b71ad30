//! Plans in AIKernel's JSON language: parsing, checking and showing them. `docs/plans.md` describes the language.
//!
//! A plan is a tree of *nodes*. A call node names a *callee*: either a *capability*, which the host provides, or
//! another saved plan. A `Suspend` node stops a run at a *gate*, where someone must approve it. A plan passes three
//! steps:
//!
//! 1. Parsing gives a [`Plan`], which is well formed but has not looked up the names that it calls.
//! 2. Linking gives a [`Linked`], which holds every plan that can be called, with no cycle and within the depth limit.
//! 3. Checking against a [`Catalog`] shows that each capability exists, and that gates guard those that need approval.
//!
//! A plan's text is never rewritten, because its digest identifies it. The checks are made in AIKernel's order, so that
//! romdb and AIKernel give the same error code for a plan with several faults.

mod analysis;
mod catalog;
mod document;
mod fault;
mod json;
mod kind;
mod link;
mod locate;
mod node;
mod pairs;
mod parse;
mod render;
mod timeout;
mod warning;

pub use analysis::PlanReport;
pub use catalog::Catalog;
pub use document::Plan;
pub(crate) use link::Linked;
pub(crate) use node::{Callee, Node};
pub(crate) use pairs::Args;
#[cfg(feature = "server")]
pub(crate) use render::label;
pub use warning::Warning;

use crate::base::error::Error;

/// A fault in a plan's syntax or shape.
fn malformed(message: impl Into<String>) -> Error {
    Error::invalid(message).with_code("INVALID_DSL")
}

/// A fault in a plan whose syntax and shape are right, such as a negative bound or an unknown callee.
fn uncompilable(message: impl Into<String>) -> Error {
    Error::invalid(message).with_code("DSL_COMPILE_ERROR")
}

/// The candidate that `name` is most likely a misspelling of.
pub(crate) fn nearest<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    // Edit distance is quadratic, and nobody mistypes a name this long.
    if name.len() > crate::base::limits::NAME_BYTES {
        return None;
    }
    let name = name.trim().to_lowercase();
    let scored = candidates.into_iter().map(|known| (strsim::osa_distance(&name, &known.to_lowercase()), known));
    let close = |&(distance, known): &(usize, &str)| {
        distance <= known.len().div_ceil(3) || name.len() >= 3 && known.to_lowercase().starts_with(&name)
    };
    scored.filter(close).min().map(|(_, known)| known)
}
