"""What an append must know of a transcript's earlier entries, and a cache of that with a bounded size."""

from __future__ import annotations

import threading
from collections import OrderedDict
from dataclasses import dataclass, field

from romdb.claude_agent_sdk._summary import Summary

# About 25 MB in all. An index without its uuids takes about as much memory as `_UUIDS_PER_INDEX` of them.
MOST_UUIDS = 200_000
_UUIDS_PER_INDEX = 50


@dataclass
class Index:
    """The uuids and the summary of a stream's first `end` events. It holds only while `erased` of them are erased."""

    erased: int
    end: int = 0
    uuids: set[str] = field(default_factory=set)
    summary: Summary = field(default_factory=Summary)

    @property
    def weight(self) -> int:
        """Its size in memory, counted in uuids."""
        return len(self.uuids) + _UUIDS_PER_INDEX


class IndexCache:
    """The indexes of the streams that were last written. An index is out of the cache while it is in use."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._indexes: OrderedDict[str, Index] = OrderedDict()
        self._weight = 0

    def take(self, stream: str) -> Index | None:
        """Remove the stream's index and return it."""
        with self._lock:
            return self._remove(stream)

    def put(self, stream: str, index: Index) -> None:
        """Keep `index`, however large it is, and drop the oldest others to make room."""
        with self._lock:
            self._remove(stream)
            while self._indexes and self._weight + index.weight > MOST_UUIDS:
                self._remove(next(iter(self._indexes)))
            self._indexes[stream] = index
            self._weight += index.weight

    def _remove(self, stream: str) -> Index | None:
        index = self._indexes.pop(stream, None)
        if index is not None:
            self._weight -= index.weight
        return index
