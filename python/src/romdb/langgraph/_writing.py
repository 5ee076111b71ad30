"""Appending a graph's checkpoints and writes, while other processes write and erase."""

from __future__ import annotations

import functools
import time
from collections.abc import Callable

from langchain_core.runnables import RunnableConfig

import romdb
from romdb._arguments import label_texts
from romdb._session_events import find_stream
from romdb.langgraph._convert import NewCheckpoint, checkpoint_id_of, owner_of
from romdb.langgraph._draft import Draft
from romdb.langgraph._origin import Origin, checkpoint_reached, erased_error, note_append, origins_of
from romdb.langgraph._records import Blob, Owner, Writes
from romdb.langgraph._sharing import Stored
from romdb.langgraph._store import Store
from romdb.langgraph._view import View

# No checkpoint shares bytes with an older event. So an erasure by age spoils only checkpoints that are nearly as old.
LONGEST_SHARING_SECONDS = 86_400

LabelsFor = Callable[[RunnableConfig], romdb.Labels]


class Writer:
    """Stores the steps of running graphs through `archive`, unless their state has been erased."""

    def __init__(self, store: Store, archive: romdb.Archive, labels_for: LabelsFor | None) -> None:
        self._store, self._archive, self._labels_for = store, archive, labels_for

    def put(self, config: RunnableConfig, new: NewCheckpoint) -> None:
        """Appends a checkpoint."""
        owner = owner_of(config)

        def drafting(view: View) -> Draft:
            entry = view.find(new.parent) if new.parent else None
            placed = entry.checkpoint if entry and view.is_whole(entry) else None
            parent = placed.map(view.blob) if placed else None
            earlier = {}
            if placed and parent:
                oldest = time.time() - LONGEST_SHARING_SECONDS
                for name, place in placed.channels.items():
                    if view.saved_since(place) >= oldest:
                        earlier[name] = Stored(parent.channels[name][1], place.pieces)
            draft = Draft(view.end, view.greatest_id(), view.epoch())
            draft.add_checkpoint(owner, new.record(view, parent), earlier)
            return draft

        self._append(config, drafting, is_fork=new.is_fork)

    def put_writes(self, config: RunnableConfig, writes: Writes[Blob]) -> None:
        """Appends a task's writes."""

        def drafting(view: View) -> Draft:
            draft = Draft(view.end, view.greatest_id(), view.epoch())
            draft.add(owner_of(config), writes)
            return draft

        self._append(config, drafting)

    def _append(self, config: RunnableConfig, drafting: Callable[[View], Draft], is_fork: bool = False) -> None:
        owner, reached = owner_of(config), checkpoint_id_of(config)
        stream = self._store.stream(owner)

        def erased_around() -> str | None:
            return self._first_erased(config, [origin for origin in origins_of(config) if origin.owner != owner])

        def checked_drafting(view: View) -> Draft:
            own = next((origin for origin in origins_of(config) if origin.owner == owner), None)
            # LangGraph copies a checkpoint with a config that has no origin. A copy needs a state to be made from.
            if own.is_erased(view, reached) if own else is_fork and view.has_lost(None):
                raise erased_error(stream)
            return drafting(view)

        if erased_stream := erased_around():
            raise erased_error(erased_stream)
        view, draft = self._store.append(self._labelled(config), stream, checked_drafting)
        note_append(config, view)
        # An erasure does not move the end of a stream, so it can come just before the append succeeds.
        is_overtaken = view.is_stale() and self._store.read(stream, functools.partial(_overtook, view, reached))
        if erased_stream := stream if is_overtaken else erased_around():
            if self._store.take_back(stream, view.end):
                raise erased_error(erased_stream)
            raise erased_error(
                erased_stream,
                f"the run ends; its last step reached {stream} just after the erasure, and is hidden, "
                "but the saver may not erase it: repeat the erasure, or prune the thread",
            )
        if draft and draft.last_record:
            view.remember(draft.last_record, draft.events[-1])

    def _first_erased(self, config: RunnableConfig, origins: list[Origin]) -> str | None:
        """The stream of the first of `origins` that is erased."""
        for origin in origins:
            stream = self._store.stream(origin.owner)
            is_erased = functools.partial(origin.is_erased, checkpoint_id=checkpoint_reached(config, origin.ns))
            if self._store.read(stream, is_erased):
                return stream
        return None

    def _labelled(self, config: RunnableConfig) -> romdb.Archive:
        """The handle that gives a write its labels."""
        owner, archive = owner_of(config), self._archive
        if self._labels_for:
            archive = archive.labelling(self._labels_from(self._labels_for, config))
        # A label that was put on a thread later, or that a copy took over, covers its new subgraphs too.
        if owner.ns and (main := self._main_stream(owner)):
            archive = archive.labelling(main.labels)
        return archive

    def _labels_from(self, labels_for: LabelsFor, config: RunnableConfig) -> list[str]:
        """The function's labels. A snapshot's config has no custom keys, so a labelled thread goes on without them."""
        cause = None
        try:
            if labels := label_texts(labels_for(config)):
                return labels
        except (KeyError, TypeError) as error:
            cause = error
        owner = owner_of(config)
        main = self._main_stream(owner)
        # The labels of an erased thread are those of an earlier conversation.
        if main and main.labels and main.erased < main.next:
            return []
        if erased_stream := self._first_erased(config, origins_of(config)):
            raise erased_error(erased_stream)
        raise romdb.InvalidError(
            f"the saver's `labels` function {f'raised {cause!r}' if cause else 'gave no label'} for the thread "
            f"{owner.thread!r}, which is not stored without labels: put what the function needs into the config"
        ) from cause

    def _main_stream(self, owner: Owner) -> romdb.StreamInfo | None:
        return find_stream(self._archive, self._store.stream(Owner(owner.thread, "")))


def _overtook(drafted: View, reached: str | None, now: View) -> bool:
    """Whether an erasure since the view `drafted` took the state on which the event after that view was built."""
    if now.epoch() != drafted.epoch():
        return True
    # An event that is erased within its epoch was rewritten, as by `prune`.
    if now.header(drafted.end) is None:
        return False
    had_state = drafted.epoch() < drafted.end
    return had_state and (now.header(drafted.end - 1) is None or (reached is not None and now.has_lost(reached)))
