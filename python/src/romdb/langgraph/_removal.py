"""Removing threads, or some of their checkpoints, for good.

Later events share bytes with earlier ones, so an event cannot be erased alone. So a removal *rewrites* the stream.
One commit appends a start and a fresh copy of what stays. A second erases everything before the start. Readers see the
removal from the first commit on. If a kill comes between the two, the stream's next removal erases the rest.
"""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Callable, Collection, Iterator, Sequence

import romdb
from romdb.langgraph._copying import copy_entries
from romdb.langgraph._draft import Draft
from romdb.langgraph._records import Checkpoint, History, Place, Record, Start, Writes
from romdb.langgraph._store import Store
from romdb.langgraph._view import Entry, View

# A rewrite takes longer than a step's append, so a process that never pauses could outrun it for ever.
_ATTEMPTS = 100

Choice = Callable[[View], "list[Entry] | None"]
"""Gives the entries of a stream that stay, greatest id first. `None` if the stream has nothing to remove."""


def all_but_latest(view: View) -> list[Entry] | None:
    """The `Choice` that keeps the latest checkpoint, and the writes for checkpoints that are still on their way."""
    kept = []
    for entry in view.entries():
        kept.append(entry)
        if entry.checkpoint:
            break
    count = sum(len(entry.writes) + (entry.checkpoint is not None) for entry in kept)
    return kept if any(itertools.islice(_contents(view), count, None)) else None


def of_runs(runs: Collection[str], view: View) -> list[Entry] | None:
    """The `Choice` that removes the checkpoints of `runs`, and what they wrote at the checkpoints of other runs."""
    if not any(content.run in runs for content in _contents(view)):
        return None
    kept = [entry for entry in view.entries() if not (entry.checkpoint and entry.checkpoint.run in runs)]
    replayed: dict[str | None, set[str]] = {}
    for entry in kept:
        if entry.checkpoint:
            replayed.setdefault(entry.checkpoint.parent, set()).update(entry.checkpoint.delta)

    def stays(writes: Writes[Place]) -> bool:
        needed = replayed.get(writes.id, ())
        return writes.run not in runs or any(channel in needed for _, channel, _ in writes.writes)

    return [dataclasses.replace(entry, writes=list(filter(stays, entry.writes))) for entry in kept]


def delete(store: Store, threads: Sequence[str], reason: str) -> None:
    """Erases every event of `threads`, in one commit."""
    store.archive.check_role("erase")
    erased: set[str] = set()
    # A running graph may start a subgraph between the listing and the erasure. One that starts later stores nothing.
    for _ in range(2):
        if streams := {info.stream for thread in threads for info in store.streams(thread)} - erased:
            store.archive.erase(*sorted(streams), reason=reason)
            erased |= streams


def remove(store: Store, streams: Sequence[str], choose: Choice, reason: str) -> None:
    """Erases from each of `streams` what `choose` does not keep."""
    store.archive.check_role("erase")

    def is_due(view: View) -> bool:
        return choose(view) is not None or _unerased_start(view) is not None

    due = [stream for stream in streams if store.read(stream, is_due)]
    if not due:
        return
    # A hold must stop the removal before readers can see any of it.
    store.archive.erase_dry_run(*due)

    def choose_or_keep_all(view: View) -> list[Entry]:
        kept = choose(view)
        return list(view.entries()) if kept is None else kept

    try:
        _rewrite_and_erase(store, store.archive, due, choose, reason)
    except romdb.ConflictError as error:
        if error.cause != "events_repeated":
            raise
        # The start was too short to keep romdb from looking past it. Events that are not compressed repeat nothing.
        _rewrite_and_erase(store, store.archive.compressing(False), due, choose_or_keep_all, reason)


def _rewrite_and_erase(store: Store, archive: romdb.Archive, streams: list[str], choose: Choice, reason: str) -> None:
    def rewrite(view: View) -> Draft | None:
        kept = choose(view)
        if kept is None:
            return None
        # The rewrite removes the signs of an erasure that spoilt the state, so a new epoch must tell running graphs.
        epoch = view.end if view.has_lost(None) else view.epoch()
        return copy_entries(view, kept, Draft.starting_anew(view.end, epoch))

    void = []
    try:
        for stream in streams:
            _, draft = store.append(archive, stream, rewrite, _ATTEMPTS)
            if draft is not None:
                void.append(romdb.EventRange(stream, 0, _end_of_void(archive, stream, draft)))
            elif first := store.read(stream, _unerased_start):
                # Taking one start event too tells the rewriter, if it still runs, that the thread was not deleted.
                void.append(romdb.EventRange(stream, 0, first + 1))
    finally:
        if void:
            archive.erase(*void, reason=reason)


def _end_of_void(archive: romdb.Archive, stream: str, appended: Draft) -> int:
    """How many events go after a rewrite. If the thread was deleted just before, the rewrite must not bring it back."""
    last_old, first_new = appended.first - 1, appended.first
    was_deleted = archive.event(stream, last_old).data is None and archive.event(stream, first_new).data is not None
    return first_new + len(appended.events) if was_deleted else first_new


def _headers(view: View) -> Iterator[Record | Start | None]:
    """The headers back to the newest start, newest first. Unlike a reader, this goes on past erased events."""
    unerased = view.end - view.erased
    for seq in reversed(range(view.end)):
        if unerased == 0:
            return
        yield (header := view.header(seq))
        if isinstance(header, Start):
            return
        unerased -= header is not None


def _contents(view: View) -> Iterator[Checkpoint[Place] | Writes[Place]]:
    """The checkpoints and writes since the newest start, whether or not a reader can reach them."""
    for header in _headers(view):
        if isinstance(header, Record) and not isinstance(header.content, History):
            yield header.content


def _unerased_start(view: View) -> int | None:
    """Where the newest start is, if the events before it are not all erased."""
    erased_before = view.erased
    for header in _headers(view):
        if isinstance(header, Start) and erased_before < header.first:
            return header.first
        erased_before -= header is None
    return None
