//! Plans: parsing, compilation and display.

mod analysis;
mod catalog;
mod json;
mod link;
mod locate;
mod node;
mod pairs;
mod parse;
mod plan;
mod render;
mod timeout;

pub use analysis::PlanReport;
pub use catalog::Catalog;
pub(crate) use link::Linked;
pub(crate) use node::{Callee, Node};
pub(crate) use pairs::Args;
pub use plan::{Plan, Warning};

use crate::base::error::Error;

/// A fault in a plan's syntax or shape.
fn malformed(message: impl Into<String>) -> Error {
    Error::invalid(message).with_code("INVALID_DSL")
}

/// A fault in a plan that is well formed.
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
