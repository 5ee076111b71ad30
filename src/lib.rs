//! One signed file for an AI agent's immutable plans, histories and runs.

mod digest;
mod error;
mod files;
mod id;
mod key;
pub mod limits;
mod text;
mod time;

mod dsl;
mod history;
mod leaf;
mod record;
mod tlog;
mod trace;
mod trust;

mod machine;

mod store;

mod archive;

mod audit;
mod import;
mod run;

#[cfg(feature = "mcp")]
mod mcp;

pub use digest::Digest;
pub use error::{Error, ErrorKind, Location, Result};
pub use id::{RomId, RomKind, RomRef, RunId};
pub use key::{Key, PublicKey, Signer, VerifierKey};
pub use leaf::{Provenance, Role, TrustedKey};
pub use time::Timestamp;
pub use tlog::Checkpoint;
pub use {archive::*, audit::*};
pub use {dsl::*, history::*, import::*, machine::*, record::*, run::*, trace::*};
