//! The Model Context Protocol (MCP), by which a language model's host calls tools. romdb takes three parts in it:
//!
//! - In `agent`, romdb is the server. An agent explores the archive and calls its operations through three tools.
//! - In `capability`, romdb is the client. A plan's call is made to a tool of another MCP server.
//! - In `proxy`, romdb stands between a client and a server. It records tool calls, and holds some at a gate.

mod agent;
pub(crate) mod capability;
mod framing;
mod json;
mod proxy;

pub use agent::McpServer;
pub use proxy::Proxy;
