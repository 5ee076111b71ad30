//! Plans: parsing, compilation and display.

mod node;

pub(crate) use node::{Callee, Node};
