"""The state from which a run began, and whether an erasure has taken that state since.

A running graph holds its thread's state in memory, and would store all of it again after an erasure. LangGraph gives a
saver no id for a run, and checkpoint ids cannot replace one: writes and subgraphs name checkpoints that are not stored
yet. But a run loads its state with its own copy of the config. It passes that copy's metadata to each write, and hands
it down to its subgraphs. So loading leaves a note in the metadata.
"""

from __future__ import annotations

from collections.abc import Mapping, MutableMapping
from typing import Any, NamedTuple

from langchain_core.runnables import RunnableConfig

import romdb
from romdb.langgraph._convert import checkpoint_id_of, owner_of
from romdb.langgraph._records import Owner
from romdb.langgraph._view import View

# LangGraph stores no metadata whose key begins with two underscores.
_NOTE = "__romdb_origin"
# LangGraph's copy of a config has all of these. A config that lacks one is the caller's own, and is left as it is.
_COPY_MEMBERS = {"callbacks", "metadata", "recursion_limit", "tags"}


class Origin(NamedTuple):
    """A stream as it was when a run loaded its state."""

    thread: str
    ns: str
    epoch: int | None
    """None while the run has neither found nor stored anything, and so has nothing to lose."""
    erased: int

    @classmethod
    def of(cls, owner: Owner, view: View) -> Origin:
        """The origin of a run that loads from `view`."""
        epoch = view.epoch()
        return cls(*owner, epoch if epoch < view.end else None, view.erased)

    @property
    def owner(self) -> Owner:
        """Whose stream it is."""
        return Owner(self.thread, self.ns)

    def is_erased(self, view: View, checkpoint_id: str | None) -> bool:
        """Whether an erasure has since taken the state of the run, which has reached `checkpoint_id`."""
        if self.epoch is None:
            return False
        return view.epoch() != self.epoch or (view.erased != self.erased and view.has_lost(checkpoint_id))


def note_origin(config: RunnableConfig, origin: Origin) -> None:
    """Notes in a run's config what the run has loaded. A subgraph keeps the origins of the graphs around it."""
    if config.keys() >= _COPY_MEMBERS and isinstance(config["metadata"], MutableMapping):
        notes = _notes(config) if origin.ns else []
        if all(Origin(*note).ns != origin.ns for note in notes):
            config["metadata"][_NOTE] = [*notes, list(origin)]


def note_append(config: RunnableConfig, view: View) -> None:
    """Ties a run that began from nothing to the epoch of its first event, which was appended to `view`."""
    for note in _notes(config):
        origin = Origin(*note)
        if origin.epoch is None and origin.owner == owner_of(config):
            # The note is changed in place, since the run's subgraphs share it.
            note[:] = origin._replace(epoch=view.epoch(), erased=view.erased)


def origins_of(config: RunnableConfig) -> list[Origin]:
    """The origins of the run that has `config`, outermost graph first."""
    return [Origin(*note) for note in _notes(config)]


def checkpoint_reached(config: RunnableConfig, ns: str) -> str | None:
    """The checkpoint that the run has reached in its own namespace, or in that of a graph around it."""
    if ns == owner_of(config).ns:
        return checkpoint_id_of(config)
    around: Mapping[str, str] = config["configurable"].get("checkpoint_map") or {}
    return around.get(ns)


def erased_error(stream: str, outcome: str = "nothing more of the run is stored") -> romdb.ErasedError:
    """The error for a run whose state is erased."""
    return romdb.ErasedError(f"the state from which this run began has been erased from {stream}, so {outcome}")


def _notes(config: RunnableConfig) -> list[list[Any]]:
    thread = owner_of(config).thread
    return [note for note in (config.get("metadata") or {}).get(_NOTE, ()) if Origin(*note).thread == thread]
