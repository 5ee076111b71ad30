//! AIKernel's replay log: its entries, their step ids and the log hash.
//!
//! The *replay log* lists what the interpreter did while it ran one plan. An *entry* is one step, call, loop
//! transition, suspension or resumption. Its *step id* hashes the entry's fields and the previous step id. The *log
//! hash* covers the number of entries and then every entry.
//!
//! The hashed text must equal AIKernel's byte for byte, and signed records hold log hashes, so that text can never
//! change. The log itself is not stored: executing the run's records again rebuilds it.

mod facts;
mod log;

pub use facts::LogEntry;
pub(crate) use facts::{Entry, LoopDecision, NodeText, ROM_KEYS, RomKeys};
pub(crate) use log::Log;
pub use log::LogHash;
