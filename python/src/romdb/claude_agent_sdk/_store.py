"""The SDK's `SessionStore` protocol: which stream holds each transcript, and on which thread each call runs."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TypeVar

import romdb
from romdb._archive import require_archive
from romdb._extras import needs
from romdb._session_events import find_stream
from romdb._stream_names import hashed, stream_id
from romdb.claude_agent_sdk._compaction import Origins
from romdb.claude_agent_sdk._index import IndexCache
from romdb.claude_agent_sdk._lanes import Lanes
from romdb.claude_agent_sdk._transcript import Newest, Transcript

with needs("claude-agent-sdk"):
    # The SDK runs on asyncio and on Trio, through AnyIO.
    import anyio.to_thread
    from claude_agent_sdk import (
        SessionKey,
        SessionListSubkeysKey,
        SessionStore,
        SessionStoreEntry,
        SessionStoreListEntry,
        SessionSummaryEntry,
    )

_Result = TypeVar("_Result")


class RomdbSessionStore(SessionStore):
    """The transcripts of sessions and their subagents, each kept in one stream of `archive`.

        options = ClaudeAgentOptions(session_store=RomdbSessionStore(archive))

    Any number of stores, in any processes, may share an archive. A write is durable when it returns. One store's writes
    to a session are made in the order of the calls, and a write goes on if its caller is cancelled.

    Args:
        archive: The open archive. The store never closes it.
        namespace: The namespace of the streams.
        labels: Labels for every stream, or a function that gives the labels for the key of each append.
    """

    def __init__(
        self,
        archive: romdb.Archive,
        *,
        namespace: str = "claude-agent-sdk",
        labels: romdb.Labels | Callable[[SessionKey], romdb.Labels | None] | None = None,
    ) -> None:
        require_archive(archive)
        self._labels_for = labels if callable(labels) else None
        self._archive = archive if labels is None or callable(labels) else archive.labelling(labels)
        self._namespace = namespace
        self._indexes = IndexCache()
        self._origins = Origins()
        self._lanes = Lanes()
        # The SDK only logs a failed append, so a bad namespace is refused here.
        stream_id(namespace)

    def stream(self, key: SessionKey) -> str:
        """Return the id of the stream that holds the transcript of `key`."""
        subpath = key.get("subpath")
        if subpath is None:
            return self._main_stream(key)
        if not subpath:
            raise ValueError("a key's subpath is empty; leave it out to mean the main transcript")
        return stream_id(self._namespace, hashed(key["project_key"]), "subpaths", key["session_id"], subpath)

    async def append(self, key: SessionKey, entries: list[SessionStoreEntry]) -> None:
        """Add all of `entries` or none, leaving out each whose `uuid` the transcript has already."""
        stream = self.stream(key)
        # The write may outlast a cancelled call, whose caller is then free to reuse the arguments.
        key, entries = key.copy(), list(entries)
        if not entries:
            return
        if not all(isinstance(entry, dict) for entry in entries):
            raise TypeError("append() takes a list of entries, and each entry of a transcript must be a dict")
        labels = None if self._labels_for is None else self._labels_for(key)
        transcript = Transcript(self._archive if labels is None else self._archive.labelling(labels), stream)
        await self._write(key, lambda: transcript.append(key, entries, self._indexes, self._origins))

    async def load(self, key: SessionKey) -> list[SessionStoreEntry] | None:
        """Return the transcript's entries that are not erased, or None if there are none."""
        return await _in_thread(lambda: Transcript(self._archive, self.stream(key)).load(self._origins))

    async def list_sessions(self, project_key: str) -> list[SessionStoreListEntry]:
        """Return the id of each of the project's sessions, and when its newest entry was committed."""
        found = await _in_thread(lambda: list(self._newest_under(self._sessions(project_key))))
        return [{"session_id": newest.record["session_id"], "mtime": newest.mtime} for newest in found]

    async def list_session_summaries(self, project_key: str) -> list[SessionSummaryEntry]:
        """Return the summary of each of the project's sessions, made from the entries that are not erased."""

        def read() -> list[SessionSummaryEntry]:
            streams = self._archive.streams(self._sessions(project_key) + "/")
            kept = (Transcript(self._archive, info.stream) for info in streams if info.erased < info.next)
            return [summary for transcript in kept if (summary := transcript.summary()) is not None]

        return await _in_thread(read)

    async def list_subkeys(self, key: SessionListSubkeysKey) -> list[str]:
        """Return the subpaths under which the session has entries, such as those of its subagents."""
        found = await _in_thread(lambda: list(self._newest_under(self._subpaths(key))))
        return sorted(newest.record["subpath"] for newest in found)

    async def delete(self, key: SessionKey) -> None:
        """Erase a transcript from the archive's file, and with a main transcript all those of its subagents.

        The key can then be used again. If this fails, nothing is erased.

        Raises:
            romdb.UntrustedError: The archive's key lacks the role `erase`.
            romdb.ConflictError: A hold keeps one of the transcripts.
        """
        stream = self.stream(key)
        subpaths = self._subpaths(key) if key.get("subpath") is None else None

        def erase() -> None:
            self._archive.check_role("erase")
            streams = [] if find_stream(self._archive, stream) is None else [stream]
            if subpaths is not None:
                streams += [info.stream for info in self._archive.streams(subpaths + "/")]
            if streams:
                self._archive.erase(*streams, reason="the session was deleted")
            for erased in streams:
                self._indexes.take(erased)

        await self._write(key, erase)

    async def _write(self, key: SessionKey, write: Callable[[], None]) -> None:
        # A session and its subagents share a lane, so that a deletion takes every append that was called before it.
        await _in_thread(self._lanes.submit(self._main_stream(key), write).result)

    def _newest_under(self, parent: str) -> Iterator[Newest]:
        for info in self._archive.streams(parent + "/"):
            if (newest := Transcript(self._archive, info.stream).newest(info)) is not None:
                yield newest

    def _sessions(self, project_key: str) -> str:
        # A project's key is made from a path, which often has the user's name in it.
        return stream_id(self._namespace, hashed(project_key), "sessions")

    def _main_stream(self, key: SessionListSubkeysKey) -> str:
        return stream_id(self._namespace, hashed(key["project_key"]), "sessions", key["session_id"])

    def _subpaths(self, key: SessionListSubkeysKey) -> str:
        return stream_id(self._namespace, hashed(key["project_key"]), "subpaths", key["session_id"])


async def _in_thread(call: Callable[[], _Result]) -> _Result:
    # Abandoning the thread lets the SDK's timeouts end a wait for a busy archive.
    return await anyio.to_thread.run_sync(call, abandon_on_cancel=True)
