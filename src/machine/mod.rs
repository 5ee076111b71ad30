//! The interpreter. It advances a compiled plan until it needs a call, the clock or an approval, and does no I/O.

mod budget;
mod interpreter;
mod program;
mod upcoming;

pub(crate) use interpreter::{Machine, Need, RUNTIME_ERROR, SUSPENDED};
