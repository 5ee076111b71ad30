"""Collecting what a `DeltaChannel` is rebuilt from: its last stored value, and the writes of the ancestors since."""

from __future__ import annotations

from collections.abc import Collection
from typing import NamedTuple

from romdb.langgraph._records import Checkpoint, Place
from romdb.langgraph._view import Entry, View


class Replay(NamedTuple):
    """A channel's value at some ancestor, if it had one, and the later writes, oldest first, as a task and a value."""

    seed: Place | None
    writes: list[tuple[str, Place]]


class Index:
    """Finds entries by id. However many are asked for, it reads each record once, and only as far back as it must."""

    def __init__(self, view: View) -> None:
        self._unread = view.entries()
        self._read: dict[str, Entry] = {}
        self._least: str | None = None

    def get(self, checkpoint_id: str) -> Entry | None:
        """The entry with this id."""
        while (self._least is None or self._least > checkpoint_id) and (entry := next(self._unread, None)):
            self._read[entry.id], self._least = entry, entry.id
        return self._read.get(checkpoint_id)


def replays(view: View, index: Index, checkpoint: Checkpoint[Place], channels: Collection[str]) -> dict[str, Replay]:
    """How to rebuild each of `channels` at `checkpoint`. Leaves out a channel of whose history a part is gone."""
    newest_first: dict[str, list[tuple[str, Place]]] = {channel: [] for channel in channels}
    found: dict[str, Replay] = {}
    visited = {checkpoint.id}

    def finish(channel: str, seed: Place | None) -> None:
        found[channel] = Replay(seed, newest_first.pop(channel)[::-1])

    while newest_first and checkpoint.parent is not None and checkpoint.parent not in visited:
        visited.add(checkpoint.parent)
        parent = index.get(checkpoint.parent)
        if parent is None or parent.checkpoint is None or not view.is_whole(parent):
            history = parent.history if parent and parent.is_complete else None
            for channel in list(newest_first):
                if history and channel in history.writes:
                    newest_first[channel] += reversed(history.writes[channel])
                    finish(channel, history.seeds.get(channel))
                elif channel not in checkpoint.versions:
                    # Nothing had written the channel yet, so the missing ancestors add nothing.
                    finish(channel, None)
            return found
        checkpoint = parent.checkpoint
        for task, channel, value in reversed(parent.pending_writes()):
            if channel in newest_first:
                newest_first[channel].append((task, value))
        for channel in newest_first.keys() & checkpoint.channels.keys():
            finish(channel, checkpoint.channels[channel])
    for channel in list(newest_first):
        finish(channel, None)
    return found
