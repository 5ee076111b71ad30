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
mod manifest;
mod record;
mod tlog;
mod trace;
mod trust;

mod machine;

mod store;

mod archive;

mod audit;
mod dump;
mod import;
mod proof;
mod run;

#[cfg(feature = "mcp")]
mod mcp;
#[cfg(feature = "s3")]
mod remote;
#[cfg(any(feature = "server", feature = "mcp"))]
mod wip;

pub use digest::Digest;
pub use error::{Error, ErrorKind, Location, Result};
pub use history::Turn;
pub use id::{RomId, RomKind, RomRef, RunId};
pub use key::{Key, PublicKey, Signer, VerifierKey};
pub use leaf::{Provenance, Role, TrustedKey};
#[cfg(feature = "mcp")]
pub use mcp::*;
#[cfg(feature = "s3")]
pub use remote::*;
pub use time::Timestamp;
pub use tlog::Checkpoint;
#[cfg(any(feature = "server", feature = "mcp"))]
pub use wip::{Right, Subject};
#[cfg(feature = "server")]
pub use wip::{Server, ServerConfig, Token};
pub use {archive::*, audit::*};
pub use {dsl::*, history::*, import::*, machine::*, record::*, run::*, trace::*};
pub use {dump::*, manifest::*, proof::*};

#[cfg(fuzzing)]
pub mod fuzzing;
#[cfg(all(test, not(fuzzing)))]
mod fuzzing;
