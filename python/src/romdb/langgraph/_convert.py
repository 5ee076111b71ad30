"""Turning LangGraph's checkpoints into records, and records into LangGraph's checkpoints."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, cast

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint import base
from langgraph.checkpoint.serde import types
from langgraph.checkpoint.serde.base import SerializerProtocol

from romdb.langgraph._records import Blob, Checkpoint, Owner, Place, Writes
from romdb.langgraph._view import Entry, View

# These are in beta. If a release drops one, no value is an instance of the empty tuple.
_DELTA_SNAPSHOT: Any = getattr(types, "_DeltaSnapshot", ())
_TRANSCRIPT_WRITE: Any = getattr(types, "_TranscriptWrite", ())


def owner_of(config: RunnableConfig) -> Owner:
    """The thread and checkpoint namespace that `config` names. Thread ids that print alike are one thread."""
    configurable = config["configurable"]
    return Owner(str(configurable["thread_id"]), configurable.get("checkpoint_ns") or "")


def checkpoint_id_of(config: RunnableConfig | None) -> str | None:
    """The checkpoint that `config` names, if any."""
    checkpoint_id = config.get("configurable", {}).get("checkpoint_id") if config else None
    return str(checkpoint_id) if checkpoint_id else None


def config_for(thread_id: object, ns: str, checkpoint_id: str) -> RunnableConfig:
    """The config that names a checkpoint."""
    return {"configurable": {"thread_id": thread_id, "checkpoint_ns": ns, "checkpoint_id": checkpoint_id}}


class NewCheckpoint:
    """The arguments of a `put`. A channel is serialized at most once, and not at all if the parent has its value."""

    def __init__(
        self,
        serde: SerializerProtocol,
        config: RunnableConfig,
        checkpoint: base.Checkpoint,
        metadata: base.CheckpointMetadata,
        new_versions: base.ChannelVersions,
    ) -> None:
        self.id, self.parent = checkpoint["id"], checkpoint_id_of(config)
        self.is_fork = metadata.get("source") == "fork"
        self._serde = serde
        self._values, self._versions = dict(checkpoint["channel_values"]), dict(checkpoint["channel_versions"])
        metadata = base.get_checkpoint_metadata(config, metadata)
        self._run = _run_of(metadata)
        self._delta = {name for name, value in self._values.items() if isinstance(value, _DELTA_SNAPSHOT)}
        self._delta.update(metadata.get("counters_since_delta_snapshot") or ())
        rest = {key: value for key, value in checkpoint.items() if key not in ("channel_values", "channel_versions")}
        self._rest, self._metadata = serde.dumps_typed(rest), serde.dumps_typed(metadata)
        self._blobs = {
            name: serde.dumps_typed(value)
            for name, value in self._values.items()
            if name in new_versions and not isinstance(value, _TRANSCRIPT_WRITE)
        }

    def record(self, view: View, parent: Checkpoint[Blob] | None) -> Checkpoint[Blob]:
        """The record, given the parent if that is stored."""
        channels = {name: self._blob(view, name, parent) for name in self._values}
        delta = sorted(self._delta.union(parent.delta if parent else ()))
        return Checkpoint(self.id, self.parent, self._run, self._versions, delta, self._rest, self._metadata, channels)

    def _blob(self, view: View, name: str, parent: Checkpoint[Blob] | None) -> Blob:
        if name not in self._blobs:
            value, version = self._values[name], self._versions.get(name)
            earlier = parent.channels.get(name) if parent else None
            # Forks reuse versions, so a version identifies a value only between a parent and its child.
            if parent and earlier and version is not None and parent.versions.get(name) == version:
                return earlier
            if isinstance(value, _TRANSCRIPT_WRITE):
                value = self._messages(view, value, earlier)
            self._blobs[name] = self._serde.dumps_typed(value)
        return self._blobs[name]

    def _messages(self, view: View, write: Any, earlier: Blob | None) -> list[Any]:
        """The list that a `TranscriptChannel` holds after `write`, which has only what follows the parent's messages.

        A `TranscriptChannel` that loads a plain list goes on as `add_messages` does. So no transcript is ever stored.
        """
        shared = self._serde.loads_typed(earlier)[: write.base] if earlier and write.base else []
        if len(shared) != write.base:
            raise view.erased_error(f"the parent of checkpoint {self.id}")
        return [*shared, *(entry.value for entry in write.entries)]


def new_writes(
    serde: SerializerProtocol, config: RunnableConfig, writes: Sequence[tuple[str, Any]], task: str, path: str
) -> Writes[Blob]:
    """The record for the arguments of a `put_writes`."""
    indexed = [
        (base.WRITES_IDX_MAP.get(channel, index), channel, serde.dumps_typed(value))
        for index, (channel, value) in enumerate(writes)
    ]
    run = _run_of(base.get_checkpoint_metadata(config, {}))
    return Writes(str(config["configurable"]["checkpoint_id"]), run, task, path, indexed)


def load_tuple(
    serde: SerializerProtocol,
    view: View,
    entry: Entry,
    thread_id: object,
    wanted_metadata: Mapping[str, Any] | None = None,
) -> base.CheckpointTuple | None:
    """The checkpoint of `entry`. `None` if it has none, or if its metadata lacks something of `wanted_metadata`."""

    def load(place: Place) -> Any:
        return serde.loads_typed(view.blob(place))

    if (stored := entry.checkpoint) is None:
        return None
    metadata = load(stored.metadata)
    if wanted_metadata and any(metadata.get(key) != value for key, value in wanted_metadata.items()):
        return None
    values = {name: load(place) for name, place in stored.channels.items()}
    checkpoint = {**load(stored.rest), "channel_versions": dict(stored.versions), "channel_values": values}
    return base.CheckpointTuple(
        config=config_for(thread_id, entry.owner.ns, stored.id),
        checkpoint=cast("base.Checkpoint", checkpoint),
        metadata=metadata,
        parent_config=None if stored.parent is None else config_for(thread_id, entry.owner.ns, stored.parent),
        pending_writes=[(task, channel, load(place)) for task, channel, place in entry.pending_writes()],
    )


def _run_of(metadata: base.CheckpointMetadata) -> str | None:
    run = metadata.get("run_id")
    return None if run is None else str(run)
