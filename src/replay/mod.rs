//! Freezing a run as a dump, handing it over as a bundle, and executing it again.
//!
//! - A *dump* is a ROM that describes a finished or suspended run: its environment, and the digests of all that it read
//!   and wrote. `format/dump` defines its text.
//! - An *object* is any content that a dump names by digest. Plans and materials are ROMs. The other objects, such as
//!   the input and the three JSON *buffers* of AIKernel's specification, are derived from the run's records on demand.
//! - A *bundle* is a zip of a dump, its objects, and a proof that leads to the archive's root key.
//! - A *replay* executes the run again, from an archive or a bundle, and must arrive at the same dump.
//!
//! A dump follows from its id and its run's signed segments alone. Making a dump and checking one are therefore the
//! same derivation, in `freeze`. A replay writes nothing, and calls only pure capabilities.

mod api;
mod bundle;
mod bundled_run;
mod freeze;
mod layout;
mod outcome;
mod pack;
mod replayer;
mod resolve;
mod source;
mod stage;
mod stored;
#[cfg(test)]
mod tests;

pub use bundle::Bundle;
pub use bundled_run::BundledRun;
pub use outcome::Replay;
pub use replayer::Replayer;
pub use resolve::DumpObject;
#[cfg(any(feature = "server", feature = "mcp"))]
pub(crate) use resolve::find_object;
pub use stage::ReplayStage;
pub(crate) use stored::{add_dump, check_dump};
