"""A session store for the Claude Agent SDK, kept in a romdb archive. It needs the extra `claude-agent-sdk`."""

from romdb.claude_agent_sdk._store import RomdbSessionStore

__all__ = ["RomdbSessionStore"]
