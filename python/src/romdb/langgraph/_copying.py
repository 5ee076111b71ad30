"""Copying checkpoints, to another thread or to the end of their own stream. A copy shares nothing with its source."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import NamedTuple

import romdb
from romdb.langgraph._draft import Draft
from romdb.langgraph._history import Index, replays
from romdb.langgraph._origin import Origin
from romdb.langgraph._records import Checkpoint, History, Owner, Place
from romdb.langgraph._sharing import Stored
from romdb.langgraph._store import Store
from romdb.langgraph._view import Entry, StaleViewError, View


class _Copy(NamedTuple):
    stream: str
    draft: Draft
    source: str
    origin: Origin


def copy_thread(store: Store, archive: romdb.Archive, source: str, target: str) -> None:
    """Copies a thread to one that has no checkpoint, in one commit through `archive`."""

    def refuse_if_used(view: View) -> int:
        if view.find(None):
            raise romdb.ConflictError(
                f"{view.stream} has checkpoints already: copy to another thread, or call delete_thread first"
            )
        return view.end

    ends = {info.stream: store.read(info.stream, refuse_if_used) for info in store.streams(target)}

    def draft_copy(view: View) -> _Copy | None:
        entries = list(view.entries())
        if not entries:
            return None
        if (latest := view.find(None)) and not view.is_whole(latest):
            raise view.erased_error("a part of the latest checkpoint")
        stream = store.stream(Owner(target, entries[0].owner.ns))
        draft = Draft.starting_anew(ends[stream], ends[stream]) if stream in ends else Draft(0, None, 0)
        copy_entries(view, entries, draft, target)
        # The cache may have served all of that, and an erasure by label cannot reach a copy that is not stored yet.
        if view.is_stale():
            raise StaleViewError
        return _Copy(stream, draft, view.stream, Origin.of(entries[0].owner, view))

    sources = store.streams(source)
    copies = [copy for info in sources if (copy := store.read(info.stream, draft_copy)) and copy.draft.events]
    if copies:
        for info in sources:
            archive = archive.labelling(info.labels)
        with archive.batch() as batch:
            for copy in copies:
                batch.append_all(copy.stream, copy.draft.events, at=copy.draft.first)
    if any(store.read(copy.source, functools.partial(copy.origin.is_erased, checkpoint_id=None)) for copy in copies):
        taken_back = [store.take_back(copy.stream, copy.draft.first) for copy in copies]
        outcome = "is erased too" if all(taken_back) else "is hidden, but the saver may not erase it: erase it too"
        raise romdb.ErasedError(f"the thread {source!r} was erased while it was copied, so the copy {outcome}")


def copy_entries(view: View, kept: Sequence[Entry], draft: Draft, thread: str | None = None) -> Draft:
    """Adds copies of the entries `kept` to `draft`, for their own thread or for `thread`."""
    latest = next((entry for entry in kept if entry.checkpoint), None)
    if latest is not None and not view.is_whole(latest):
        # An older checkpoint must not pass for the state of the thread.
        return draft
    kept = [entry for entry in kept if view.is_whole(entry)]
    if not kept:
        return draft
    histories = _histories(view, [entry.checkpoint for entry in kept if entry.checkpoint])
    owner = kept[0].owner if thread is None else kept[0].owner._replace(thread=thread)
    values: dict[str, Stored] = {}
    for entry in reversed(kept):
        if entry.checkpoint:
            if entry.checkpoint.parent in histories:
                draft.add(owner, histories.pop(entry.checkpoint.parent).map(view.blob))
            values = draft.add_checkpoint(owner, entry.checkpoint.map(view.blob), values)
        for writes in entry.writes:
            draft.add(owner, writes.map(view.blob))
    return draft


def _histories(view: View, kept: Sequence[Checkpoint[Place]]) -> dict[str | None, History[Place]]:
    """For each parent that goes, what its children in `kept` need of it to rebuild their delta channels."""
    ids = {checkpoint.id for checkpoint in kept}
    seeds: dict[str, dict[str, Place]] = {}
    writes: dict[str, dict[str, list[tuple[str, Place]]]] = {}
    index = Index(view)
    for child in kept:
        if child.parent is not None and child.parent not in ids:
            channels = [name for name in child.delta if name in child.versions and name not in child.channels]
            for channel, replay in replays(view, index, child, channels).items():
                writes.setdefault(child.parent, {})[channel] = replay.writes
                if replay.seed is not None:
                    seeds.setdefault(child.parent, {})[channel] = replay.seed
    return {parent: History(parent, seeds.get(parent, {}), writes[parent]) for parent in writes}
