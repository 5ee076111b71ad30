"""The streams of one saver: their names, consistent reads, and appends that other writers cannot upset."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Callable, Iterator
from typing import TypeVar

import romdb
from romdb._session_events import try_append, try_take_back
from romdb._stream_names import stream_id
from romdb.langgraph._draft import Draft
from romdb.langgraph._records import Owner
from romdb.langgraph._view import Entry, EventCache, StaleViewError, View

T = TypeVar("T")


class Store:
    """The streams under `stream://NAMESPACE/`. Shallow copies of a saver share one store."""

    def __init__(self, archive: romdb.Archive, namespace: str) -> None:
        self.archive, self._namespace = archive, namespace
        self._prefix = stream_id(namespace, "thread").removesuffix("thread")
        self._cache = EventCache()
        self._locks: weakref.WeakValueDictionary[str, threading.Lock] = weakref.WeakValueDictionary()
        self._locks_lock = threading.Lock()

    def stream(self, owner: Owner) -> str:
        """The id of the stream of a thread and checkpoint namespace."""
        parts = ("sub", owner.ns) if owner.ns else ("main",)
        return stream_id(self._namespace, owner.thread, *parts)

    def streams(self, thread: str | None) -> list[romdb.StreamInfo]:
        """The streams of a thread, or with `None` those of all threads."""
        prefix = self._prefix if thread is None else stream_id(self._namespace, thread) + "/"
        return list(self.archive.streams(prefix))

    def view(self, stream: str) -> View:
        """The stream as it is now."""
        return View(self.archive, self._cache, stream)

    def read(self, stream: str, reading: Callable[[View], T]) -> T:
        """What `reading` makes of the stream. It is called again if an erasure gets in its way."""
        while True:
            try:
                return reading(self.view(stream))
            except StaleViewError:
                continue

    def entries(self, stream: str, before: str | None) -> Iterator[tuple[Entry, View]]:
        """The entries whose ids are less than `before`, greatest first. Keeps its place if the stream is rewritten."""
        while True:
            view = self.view(stream)
            try:
                for entry in view.entries():
                    if before is None or entry.id < before:
                        before = entry.id
                        yield entry, view
            except StaleViewError:
                continue
            return

    def append(
        self,
        archive: romdb.Archive,
        stream: str,
        drafting: Callable[[View], Draft | None],
        attempts: int | None = None,
    ) -> tuple[View, Draft | None]:
        """Appends, through `archive`, the draft that `drafting` makes for the stream as it is.

        If another process appends first, a new draft is made: without limit, or up to `attempts` in all.
        """
        # The lock only saves this process's threads from drafting in vain.
        with self._lock(stream):
            while True:
                view, draft = self.read(stream, lambda view: (view, drafting(view)))
                if draft is None or try_append(archive, stream, draft.events, at=draft.first):
                    return view, draft
                if attempts is not None and (attempts := attempts - 1) == 0:
                    raise romdb.BusyError(
                        f"another process keeps writing to {stream}: try again when the thread is idle"
                    )

    def take_back(self, stream: str, first: int) -> bool:
        """Erases the event `first` and the rest of its epoch, which have a state that was erased just before.

        Gives False if the key or a hold forbids that. The events are then void, and the next removal erases them.
        """

        def rest_of_epoch(view: View) -> tuple[int, int] | None:
            if (header := view.header(first)) is None:
                return None
            others = (seq for seq in range(first, view.end) if (later := view.header(seq)) and later.epoch > first)
            return header.epoch, next(others, view.end)

        if (found := self.read(stream, rest_of_epoch)) is None:
            return True
        epoch, end = found
        if try_take_back(self.archive, romdb.EventRange(stream, first, end)):
            return True

        def voiding(view: View) -> Draft | None:
            return Draft.starting_anew(view.end, view.end) if view.epoch() == epoch else None

        self.append(self.archive, stream, voiding)
        return False

    def _lock(self, stream: str) -> threading.Lock:
        with self._locks_lock:
            return self._locks.setdefault(stream, threading.Lock())
