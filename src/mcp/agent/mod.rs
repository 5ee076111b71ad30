//! A WIP client for agents, served over MCP.
