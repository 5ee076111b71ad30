//! AIKernel's replay log: its entries, their step ids and the log hash.

mod facts;
mod log;

pub use facts::LogEntry;
pub(crate) use facts::{Entry, ROM_KEYS, RomKeys, Subject, Turn};
pub(crate) use log::Log;
pub use log::LogHash;
