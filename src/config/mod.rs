//! Reading `romdb.toml`, the file that declares a host's capabilities, environment and providers.
//!
//! A capability in the file is a program (from `run`) or an MCP tool (from `mcp`), so this folder comes after both.
//! The result is a [`Config`](crate::Config), which lower folders use without knowing how it was read.
//!
//! Reading a file starts no program. Every fault in the text is reported with its line and column.

mod api;
mod policy;
mod tables;
mod tool;
