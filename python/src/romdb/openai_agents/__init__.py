"""A session for the OpenAI Agents SDK, kept in a romdb archive. It needs the extra `openai-agents`."""

from romdb.openai_agents._session import RomdbSession

__all__ = ["RomdbSession"]
