"""Telling when a compaction's summary may be made from entries that have been erased.

The Claude program holds a conversation in memory, and hands the store its summary as one more entry.
"""

from __future__ import annotations

import threading
from collections import OrderedDict
from collections.abc import Mapping

MOST_TRANSCRIPTS = 10_000


def is_summary(entry: Mapping[str, object]) -> bool:
    """Whether `entry` retells earlier entries."""
    return bool(entry.get("isCompactSummary")) or entry.get("type") == "summary"


def begins_conversation(entry: Mapping[str, object]) -> bool:
    """Whether `entry` follows no other. A compaction's boundary has no parent either, but is a system entry."""
    return entry.get("parentUuid", "") is None and entry.get("type") != "system" and not is_summary(entry)


class Origins:
    """For each transcript that was used lately, how many events were erased when its conversation began or resumed."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._erased: OrderedDict[str, int] = OrderedDict()

    def note(self, stream: str, erased: int, *, anew: bool) -> int:
        """Return the stream's count, which becomes `erased` if the conversation starts `anew` or is not known."""
        with self._lock:
            known = self._erased.pop(stream, erased)
            self._erased[stream] = erased if anew else known
            if len(self._erased) > MOST_TRANSCRIPTS:
                self._erased.popitem(last=False)
            return self._erased[stream]
