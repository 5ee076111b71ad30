"""A session's summary, and which of the session's entries it is made from."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from romdb._extras import needs

with needs("claude-agent-sdk"):
    from claude_agent_sdk import SessionKey, SessionStoreEntry, SessionSummaryEntry, fold_session_summary

# The SDK's fold only copies the key into the part of its result that is not kept.
_ANY_KEY: SessionKey = {"project_key": "", "session_id": ""}
_ABSENT = object()


def fold(entries: Iterable[SessionStoreEntry], data: dict[str, Any] | None = None) -> dict[str, Any]:
    """Return the SDK's summary data of `entries`, which follow the entries that gave `data`."""
    before: SessionSummaryEntry | None = None if data is None else {"session_id": "", "mtime": 0, "data": data}
    return fold_session_summary(before, _ANY_KEY, list(entries))["data"]


@dataclass(frozen=True)
class Summary:
    """The summary of the entries so far."""

    data: dict[str, Any] = field(default_factory=dict)
    """The SDK's data, which is opaque."""
    changed_by: dict[str, int] = field(default_factory=dict)
    """For each member that `data` has or has had, the number of the last event that changed it."""

    def after(self, seq: int, entry: SessionStoreEntry) -> Summary:
        """Return the summary with `entry`, which is in event `seq`, folded in."""
        data = fold([entry], self.data)
        if data == self.data:
            return self
        changed = [name for name in {*data, *self.data} if data.get(name, _ABSENT) != self.data.get(name, _ABSENT)]
        return Summary(data, self.changed_by | dict.fromkeys(changed, seq))

    @property
    def sources(self) -> list[int]:
        """The numbers of the few events whose entries should fold to the same data as all the entries do."""
        return sorted(set(self.changed_by.values()))
