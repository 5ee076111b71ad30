//! MCP tools as capabilities.
