"""Graphs, checkpoints and probes that the checkpointer's tests share."""

import operator
import random
from typing import Annotated, TypedDict

from langgraph.channels.delta import DeltaChannel
from langgraph.checkpoint.base import empty_checkpoint
from langgraph.graph import START, StateGraph

import romdb


def config(thread="t", ns="", checkpoint=None, **more):
    named = {"checkpoint_id": checkpoint} if checkpoint else {}
    return {"configurable": {"thread_id": thread, "checkpoint_ns": ns, **named, **more}}


def noise(seed, size=600):
    """Text that compression cannot hide from a search of the file."""
    return random.Random(seed).randbytes(size // 2).hex()


def put(saver, checkpoint_id, values, *, parent=None, thread="t", ns="", **metadata):
    """Stores a checkpoint in which every channel is new."""
    versions = dict.fromkeys(values, 1)
    checkpoint = {**empty_checkpoint(), "id": checkpoint_id, "channel_values": values, "channel_versions": versions}
    return saver.put(config(thread, ns, parent), checkpoint, metadata, versions)


def ids(saver, thread="t"):
    return [found.checkpoint["id"] for found in saver.list({"configurable": {"thread_id": thread}})]


def extend(log, batches):
    return [*log, *(item for batch in batches for item in batch)]


def log_graph(saver, snapshot_frequency=None):
    """Answers each item of `log` with `re:` and the item. With a frequency, `log` is a delta channel."""
    channel = DeltaChannel(extend, snapshot_frequency=snapshot_frequency) if snapshot_frequency else operator.add
    state = TypedDict("State", {"log": Annotated[list, channel]})  # noqa: UP013
    builder = StateGraph(state).add_node("answer", lambda state: {"log": [f"re:{state['log'][-1]}"]})
    return builder.add_edge(START, "answer").compile(checkpointer=saver)


def talk(graph, items, thread="t", **metadata):
    """Runs a turn for each item, and gives what that adds to `log`."""
    items = list(items)
    for item in items:
        graph.invoke({"log": [item]}, {**config(thread), "metadata": metadata}, durability="sync")
    return [text for item in items for text in (item, f"re:{item}")]


def log_of(graph, thread="t"):
    return graph.get_state(config(thread)).values.get("log", [])


def stored_bytes(archive):
    """Every event that is not erased, joined."""
    events = (event for info in archive.streams("stream://") for event in archive.events(info.stream))
    return b"".join(event.data or b"" for event in events)


class Watched:
    """An archive that counts the events read, and can run something just before a method is next called."""

    def __init__(self, archive: romdb.Archive):
        self._archive, self.events_read, self.before = archive, 0, {}

    @property
    def __class__(self):
        return romdb.Archive

    def __getattr__(self, name):
        self.events_read += name == "event"
        self.before.pop(name, lambda: None)()
        return getattr(self._archive, name)
