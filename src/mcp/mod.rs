//! The Model Context Protocol (MCP), by which a language model's host calls tools. romdb speaks both sides:
//!
//! - In `agent`, romdb is the server. An agent explores the archive and calls its operations through three tools.
//! - In `capability`, romdb is the client. A plan's call is made to a tool of another MCP server.

mod agent;
pub(crate) mod capability;

pub use agent::McpServer;
