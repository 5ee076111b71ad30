//! Replay dumps: freezing a run, handing it over as a bundle, and re-executing it.

mod bundle;
mod freeze;
mod pack;
mod replay;
mod resolve;
mod stored;
#[cfg(test)]
mod tests;

pub use bundle::Bundle;
pub use replay::{Replay, ReplayStage, Replayer};
pub use resolve::DumpObject;
