//! The Model Context Protocol.

mod agent;
pub(crate) mod capability;

pub use agent::McpServer;
