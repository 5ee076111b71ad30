"""The checkpointer's public class: LangGraph's interface, over the streams of an archive."""

from __future__ import annotations

import asyncio
import builtins
import functools
import heapq
import itertools
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import (
    BaseCheckpointSaver,
    ChannelVersions,
    Checkpoint,
    CheckpointMetadata,
    CheckpointTuple,
    DeltaChannelHistory,
)
from langgraph.checkpoint.serde.base import SerializerProtocol

import romdb
from romdb._archive import require_archive
from romdb.langgraph import _copying, _removal
from romdb.langgraph._convert import NewCheckpoint, checkpoint_id_of, config_for, load_tuple, new_writes, owner_of
from romdb.langgraph._history import Index, replays
from romdb.langgraph._origin import Origin, note_origin
from romdb.langgraph._store import Store
from romdb.langgraph._view import Entry, StaleViewError, View
from romdb.langgraph._writing import Writer


class RomdbSaver(BaseCheckpointSaver[int]):
    """Keeps a graph's checkpoints in an archive, for `invoke` and `ainvoke` alike.

    Any number of threads and processes may use one archive, and one LangGraph thread, at once.

    Args:
        archive: Where the checkpoints go. The saver does not close it.
        namespace: The streams are under `stream://NAMESPACE/`. Nothing else may write there.
        labels: Labels for every thread's streams, or a function that gives them for the config of each write.
            A thread that has labels goes on if the config lacks what the function needs, as a snapshot's config does.
        serde: LangGraph's serializer, if not the default one.
    """

    def __init__(
        self,
        archive: romdb.Archive,
        *,
        namespace: str = "langgraph",
        labels: romdb.Labels | Callable[[RunnableConfig], romdb.Labels] | None = None,
        serde: SerializerProtocol | None = None,
    ) -> None:
        super().__init__(serde=serde)
        require_archive(archive)
        self._archive = archive if labels is None or callable(labels) else archive.labelling(labels)
        self._store = Store(archive, namespace)
        self._writer = Writer(self._store, self._archive, labels if callable(labels) else None)

    def streams(self, thread_id: object) -> builtins.list[str]:
        """The ids of a thread's streams: one for the graph, and one for each checkpoint namespace of its subgraphs."""
        return [info.stream for info in self._store.streams(str(thread_id))]

    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        """The checkpoint that `config` names, or else the thread's latest. `None` if there is none.

        Raises:
            romdb.ErasedError: If an erasure from outside the saver took only a part of the checkpoint.
        """

        owner = owner_of(config)

        def reading(view: View) -> tuple[Origin, CheckpointTuple | None]:
            origin, entry = Origin.of(owner, view), view.find(checkpoint_id_of(config))
            if entry is None:
                return origin, None
            if not view.is_whole(entry):
                raise view.erased_error(f"a part of checkpoint {entry.id}")
            return origin, load_tuple(self.serde, view, entry, config["configurable"]["thread_id"])

        origin, found = self._store.read(self._store.stream(owner), reading)
        note_origin(config, origin)
        return found

    def list(
        self,
        config: RunnableConfig | None,
        *,
        filter: dict[str, Any] | None = None,
        before: RunnableConfig | None = None,
        limit: int | None = None,
    ) -> Iterator[CheckpointTuple]:
        """The whole checkpoints that match, newest first. They are read as they are asked for."""
        return itertools.islice(self._list(config, filter, before), None if limit is None else max(limit, 0))

    def put(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        """Stores a checkpoint durably, and gives the config that names it.

        Raises:
            romdb.ErasedError: If the state from which the run began has been erased since.
        """
        owner = owner_of(config)
        new = NewCheckpoint(self.serde, config, checkpoint, metadata, new_versions)
        self._writer.put(config, new)
        return config_for(config["configurable"]["thread_id"], owner.ns, new.id)

    def put_writes(
        self, config: RunnableConfig, writes: Sequence[tuple[str, Any]], task_id: str, task_path: str = ""
    ) -> None:
        """Stores a task's writes durably, as pending at the checkpoint that `config` names. Raises as `put`."""
        if writes:
            record = new_writes(self.serde, config, writes, task_id, task_path)
            self._writer.put_writes(config, record)

    def delete_thread(self, thread_id: str) -> None:
        """Erases a thread from the file. Its id can be used again.

        Raises:
            romdb.UntrustedError: If the key lacks the role `erase`. Nothing has changed.
            romdb.ConflictError: If a hold keeps the thread. Nothing has changed.
        """
        _removal.delete(self._store, [str(thread_id)], "LangGraph delete_thread")

    def delete_for_runs(self, run_ids: Sequence[str]) -> None:
        """Erases the checkpoints and writes whose metadata has one of these `run_id`s. Reads every thread.

        The checkpoints that stay keep their whole state, with what the runs added to it. Raises as `delete_thread`.
        """
        if runs := set(_as_texts(run_ids)):
            streams = [info.stream for info in self._store.streams(None)]
            choose = functools.partial(_removal.of_runs, runs)
            _removal.remove(self._store, streams, choose, "LangGraph delete_for_runs")

    def copy_thread(self, source_thread_id: str, target_thread_id: str) -> None:
        """Copies a thread's checkpoints, writes and labels, all or none.

        Raises:
            romdb.ConflictError: If the target has checkpoints.
            romdb.ErasedError: If the source is erased meanwhile.
        """
        _copying.copy_thread(self._store, self._archive, str(source_thread_id), str(target_thread_id))

    def prune(self, thread_ids: Sequence[str], *, strategy: str = "keep_latest") -> None:
        """Erases all but the latest checkpoint of each checkpoint namespace, or with the strategy `"delete"` all.

        A `DeltaChannel` keeps its value. Raises as `delete_thread`.
        """
        if strategy not in ("keep_latest", "delete"):
            raise ValueError(f"the strategy must be 'keep_latest' or 'delete', not {strategy!r}")
        if not (threads := _as_texts(thread_ids)):
            return
        if strategy == "delete":
            _removal.delete(self._store, threads, "LangGraph prune")
        else:
            streams = [stream for thread in threads for stream in self.streams(thread)]
            _removal.remove(self._store, streams, _removal.all_but_latest, "LangGraph prune")

    def get_delta_channel_history(
        self, *, config: RunnableConfig, channels: Sequence[str]
    ) -> Mapping[str, DeltaChannelHistory]:
        """What each `DeltaChannel` is rebuilt from, in one pass over the ancestors.

        Raises:
            romdb.ErasedError: If a part of that is gone, so that the channel would come out wrong.
        """
        checkpoint_id = checkpoint_id_of(config)

        def reading(view: View) -> dict[str, DeltaChannelHistory]:
            index = Index(view)
            entry = index.get(checkpoint_id) if checkpoint_id else view.find(None)
            if entry is None or entry.checkpoint is None:
                # LangGraph asks only about a checkpoint that it has just loaded.
                if checkpoint_id and view.end:
                    raise view.erased_error(f"checkpoint {checkpoint_id}")
                return {channel: {"writes": []} for channel in channels}
            found = replays(view, index, entry.checkpoint, channels)
            histories: dict[str, DeltaChannelHistory] = {}
            for channel in channels:
                if channel not in found:
                    raise view.erased_error(f"a part of the history of the channel {channel!r}")
                seed, writes = found[channel]
                histories[channel] = {
                    "writes": [(task, channel, self.serde.loads_typed(view.blob(place))) for task, place in writes]
                }
                if seed is not None:
                    histories[channel]["seed"] = self.serde.loads_typed(view.blob(seed))
            return histories

        return self._store.read(self._store.stream(owner_of(config)), reading) if channels else {}

    def get_next_version(self, current: Any, channel: None) -> Any:
        """Counts from 1. A thread that was moved here from another saver keeps that saver's text versions."""
        if isinstance(current, str):
            return f"{int(current.partition('.')[0]) + 1:032}"
        return 1 if current is None else current + 1

    async def astreams(self, thread_id: object) -> builtins.list[str]:
        """As `streams`, in a worker thread."""
        return await asyncio.to_thread(self.streams, thread_id)

    async def aget_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        """As `get_tuple`, in a worker thread."""
        return await asyncio.to_thread(self.get_tuple, config)

    async def alist(
        self,
        config: RunnableConfig | None,
        *,
        filter: dict[str, Any] | None = None,
        before: RunnableConfig | None = None,
        limit: int | None = None,
    ) -> AsyncIterator[CheckpointTuple]:
        """As `list`, in a worker thread."""
        checkpoints = self.list(config, filter=filter, before=before, limit=limit)
        while (checkpoint := await asyncio.to_thread(next, checkpoints, None)) is not None:
            yield checkpoint

    async def aput(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        """As `put`, in a worker thread."""
        return await asyncio.to_thread(self.put, config, checkpoint, metadata, new_versions)

    async def aput_writes(
        self, config: RunnableConfig, writes: Sequence[tuple[str, Any]], task_id: str, task_path: str = ""
    ) -> None:
        """As `put_writes`, in a worker thread."""
        await asyncio.to_thread(self.put_writes, config, writes, task_id, task_path)

    async def adelete_thread(self, thread_id: str) -> None:
        """As `delete_thread`, in a worker thread."""
        await asyncio.to_thread(self.delete_thread, thread_id)

    async def adelete_for_runs(self, run_ids: Sequence[str]) -> None:
        """As `delete_for_runs`, in a worker thread."""
        await asyncio.to_thread(self.delete_for_runs, run_ids)

    async def acopy_thread(self, source_thread_id: str, target_thread_id: str) -> None:
        """As `copy_thread`, in a worker thread."""
        await asyncio.to_thread(self.copy_thread, source_thread_id, target_thread_id)

    async def aprune(self, thread_ids: Sequence[str], *, strategy: str = "keep_latest") -> None:
        """As `prune`, in a worker thread."""
        await asyncio.to_thread(self.prune, thread_ids, strategy=strategy)

    async def aget_delta_channel_history(
        self, *, config: RunnableConfig, channels: Sequence[str]
    ) -> Mapping[str, DeltaChannelHistory]:
        """As `get_delta_channel_history`, in a worker thread."""
        return await asyncio.to_thread(self.get_delta_channel_history, config=config, channels=channels)

    def _list(
        self, config: RunnableConfig | None, metadata: dict[str, Any] | None, before: RunnableConfig | None
    ) -> Iterator[CheckpointTuple]:
        configurable = config.get("configurable", {}) if config else {}
        thread_id, wanted_id = configurable.get("thread_id"), checkpoint_id_of(config)
        if config and thread_id is not None and configurable.get("checkpoint_ns") is not None:
            streams = [self._store.stream(owner_of(config))]
        else:
            streams = [info.stream for info in self._store.streams(None if thread_id is None else str(thread_id))]

        def load(view: View, entry: Entry | None) -> CheckpointTuple | None:
            if entry is None or not view.is_whole(entry):
                return None
            return load_tuple(self.serde, view, entry, entry.owner.thread if thread_id is None else thread_id, metadata)

        def load_again(checkpoint_id: str, view: View) -> CheckpointTuple | None:
            return load(view, view.find(checkpoint_id))

        listings = [self._store.entries(stream, checkpoint_id_of(before)) for stream in streams]
        for entry, view in heapq.merge(*listings, key=lambda listed: listed[0].id, reverse=True):
            if wanted_id is not None and entry.id < wanted_id:
                return
            if wanted_id not in (None, entry.id):
                continue
            try:
                checkpoint = load(view, entry)
                # The caller may have paused for any time, and the cache must not outlive an erasure.
                is_stale = checkpoint is not None and view.is_stale()
            except StaleViewError:
                is_stale = True
            if is_stale:
                checkpoint = self._store.read(view.stream, functools.partial(load_again, entry.id))
            if checkpoint is not None:
                yield checkpoint


def _as_texts(ids: Sequence[object]) -> list[str]:
    # One text is a sequence too, and each of its letters could be the id of something that must not be erased.
    if isinstance(ids, (str, bytes)):
        raise TypeError(f"expected a list of ids, such as [{ids!r}]")
    return list(dict.fromkeys(map(str, ids)))
