"""A cache of bounded size."""

from __future__ import annotations

import threading
from collections import OrderedDict
from collections.abc import Hashable
from typing import Generic, TypeVar

T = TypeVar("T")

# About what Python needs for an entry and its key.
_ENTRY_BYTES = 400


class Cache(Generic[T]):
    """Keeps the values that were used last, up to `most_bytes`. Threads may share it."""

    def __init__(self, most_bytes: int) -> None:
        self._free = self._most_bytes = most_bytes
        self._entries: OrderedDict[Hashable, tuple[T, int]] = OrderedDict()
        self._lock = threading.Lock()

    def get(self, key: Hashable) -> T | None:
        """The value, if it is still kept."""
        with self._lock:
            entry = self._entries.get(key)
            if entry is None:
                return None
            self._entries.move_to_end(key)
            return entry[0]

    def put(self, key: Hashable, value: T, size: int = 0) -> None:
        """Keeps `value`, which takes `size` bytes, unless that is more than the whole cache has."""
        size += _ENTRY_BYTES
        with self._lock:
            self._remove(key)
            if size <= self._most_bytes:
                while self._free < size:
                    self._remove(next(iter(self._entries)))
                self._entries[key] = (value, size)
                self._free -= size

    def _remove(self, key: Hashable) -> T | None:
        value, size = self._entries.pop(key, (None, 0))
        self._free += size
        return value
