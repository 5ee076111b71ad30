"""Appending a graph's checkpoints and writes, while other processes write and erase."""

from __future__ import annotations

import time
from collections.abc import Callable

import romdb
from romdb.langgraph._cache import Cache
from romdb.langgraph._convert import NewCheckpoint
from romdb.langgraph._draft import Draft
from romdb.langgraph._history import Index
from romdb.langgraph._records import Blob, Owner, Writes
from romdb.langgraph._sharing import Stored
from romdb.langgraph._store import Store
from romdb.langgraph._view import View

# No checkpoint shares bytes with an older event. So an erasure by age spoils only checkpoints that are nearly as old.
LONGEST_SHARING_SECONDS = 86_400
_EARLY_WRITES_CACHE_BYTES = 1 << 20


class Writer:
    """Stores the steps of running graphs."""

    def __init__(self, store: Store) -> None:
        self._store = store
        # LangGraph saves in the background, so a write may be stored before its checkpoint. This has the stream and id
        # of each such checkpoint, since a stream that is erased in between keeps no trace of the write.
        self._awaited: Cache[bool] = Cache(_EARLY_WRITES_CACHE_BYTES)

    def put(self, archive: romdb.Archive, owner: Owner, new: NewCheckpoint) -> None:
        """Appends a checkpoint through `archive`."""
        stream = self._store.stream(owner)

        def drafting(view: View) -> Draft:
            if view.erased and self._awaited.get((stream, new.id)) and not _has_writes(view, new.id):
                raise view.erased_error(f"a write for checkpoint {new.id}")
            entry = view.find(new.parent) if new.parent else None
            placed = entry.checkpoint if entry and view.is_whole(entry) else None
            parent = placed.map(view.blob) if placed else None
            earlier = {}
            if placed and parent:
                oldest = time.time() - LONGEST_SHARING_SECONDS
                for name, place in placed.channels.items():
                    if view.saved_since(place) >= oldest:
                        earlier[name] = Stored(parent.channels[name][1], place.pieces)
            draft = Draft(view.end, view.greatest_id())
            draft.add_checkpoint(owner, new.record(view, parent), earlier)
            return draft

        # An erasure does not move the end of a stream, so it can take shared bytes just before the append succeeds.
        try:
            while self._append(archive, owner, stream, drafting).is_stale():
                pass
        finally:
            self._awaited.pop((stream, new.id))

    def put_writes(self, archive: romdb.Archive, owner: Owner, writes: Writes[Blob]) -> None:
        """Appends a task's writes through `archive`."""
        stream = self._store.stream(owner)

        def drafting(view: View) -> Draft:
            seen = view.greatest_id()
            if seen is None or writes.id > seen:
                self._awaited.put((stream, writes.id), True)
            draft = Draft(view.end, seen)
            draft.add(owner, writes)
            return draft

        self._append(archive, owner, stream, drafting)

    def _append(self, archive: romdb.Archive, owner: Owner, stream: str, drafting: Callable[[View], Draft]) -> View:
        if owner.ns:
            archive = self._with_labels_of_main_stream(archive, owner)
        view, draft = self._store.append(archive, stream, drafting)
        if draft and draft.last_record:
            view.remember(draft.last_record, draft.events[-1])
        return view

    def _with_labels_of_main_stream(self, archive: romdb.Archive, owner: Owner) -> romdb.Archive:
        """Makes a label that was put on a thread later, or that a copy took over, cover its new subgraphs too."""
        try:
            return archive.labelling(archive.stream_info(self._store.stream(Owner(owner.thread, ""))).labels)
        except romdb.NotFoundError as error:
            if error.cause != "stream_not_found":
                raise
            return archive


def _has_writes(view: View, checkpoint_id: str) -> bool:
    entry = Index(view).get(checkpoint_id)
    return entry is not None and bool(entry.writes)
