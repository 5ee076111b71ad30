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
mod record;
mod trace;

mod machine;

mod import;
mod run;

pub use digest::Digest;
pub use error::{Error, ErrorKind, Location, Result};
pub use id::{RomId, RomKind, RomRef, RunId};
pub use key::{Key, PublicKey, Signer, VerifierKey};
pub use time::Timestamp;
pub use {dsl::*, history::*, import::*, machine::*, record::*, run::*, trace::*};
