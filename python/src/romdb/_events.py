"""Reading a stream's events."""

from __future__ import annotations

import time
from collections.abc import Iterator
from datetime import datetime, timedelta, timezone

from romdb import _native
from romdb._results import Event

_EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)
# Python sees Ctrl-C only between two waits.
_LONGEST_WAIT = timedelta(milliseconds=100)


def event_of(row: tuple[int, bytes | None, int, int, str, str]) -> Event:
    seq, data, size, microseconds, saved_by, signed_by = row
    return Event(seq, data, size, _EPOCH + timedelta(microseconds=microseconds), saved_by, signed_by)


def stored(events: _native.Events, *, reverse: bool = False) -> Iterator[Event]:
    """The events that are there now."""
    while page := events.page(reverse):
        yield from map(event_of, page)


def followed(events: _native.Events, timeout: float) -> Iterator[Event]:
    """The events that are there and those that come, until none has come for `timeout` seconds."""
    while True:
        yield from stored(events)
        deadline = time.monotonic() + timeout
        while not events.wait(_LONGEST_WAIT):
            if time.monotonic() >= deadline:
                return
