"""The stored form of a transcript: a stream with one event for each entry.

    {"session_id":ID,"subpath":PATH,"entry":ENTRY,"nonce":"HEX","summary":{"from":[SEQ,...],"erased":COUNT}}

Every event has the ids, because the stream's id may be a hash and any event may be erased. Only a subagent's events
have `subpath`. The first event of an append has `nonce`, which tells it from another writer's equal event.

No summary is stored, since it would outlive the entries that it quotes. Instead, the last event of an append to a main
transcript has `summary`: the events whose entries fold to the summary, for as long as COUNT events are erased.
"""

from __future__ import annotations

import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta, timezone
from typing import TYPE_CHECKING, Any

import romdb
from romdb._messages import logger
from romdb._session_events import decode, encode, find_stream, read_between_erasures, try_append, try_take_back
from romdb.claude_agent_sdk._compaction import Origins, begins_conversation, is_summary
from romdb.claude_agent_sdk._index import Index, IndexCache
from romdb.claude_agent_sdk._summary import fold

if TYPE_CHECKING:
    from claude_agent_sdk import SessionKey, SessionStoreEntry, SessionSummaryEntry

_EPOCH = datetime.fromtimestamp(0, timezone.utc)


@dataclass(frozen=True)
class Newest:
    """The newest event of a transcript that is not erased."""

    record: dict[str, Any]
    mtime: int
    """When the event was committed, in milliseconds since the Unix epoch."""


class Transcript:
    """The entries of one session or subagent. Every method blocks."""

    def __init__(self, archive: romdb.Archive, stream: str) -> None:
        self._archive = archive
        self._stream = stream

    def load(self, origins: Origins) -> list[SessionStoreEntry] | None:
        """Return the entries that are not erased, or None if there are none."""
        read = read_between_erasures(self._archive, self._stream, lambda info: (info.erased, self._kept_events(info)))
        erased, events = read or (0, [])
        if events:
            origins.note(self._stream, erased, anew=True)
        return [self._entry(event) for event in events] if events else None

    def newest(self, info: romdb.StreamInfo) -> Newest | None:
        """Return the newest event that is not erased, if there is one."""
        if info.erased < info.next:
            for event in self._archive.events(self._stream, end=info.next, reverse=True):
                if event.data is not None:
                    return Newest(self._record(event), (event.saved_at - _EPOCH) // timedelta(milliseconds=1))
        return None

    def summary(self) -> SessionSummaryEntry | None:
        """Return the summary of the entries that are not erased, or None if there are none."""
        return read_between_erasures(self._archive, self._stream, self._read_summary)

    def append(
        self, key: SessionKey, entries: Sequence[SessionStoreEntry], cache: IndexCache, origins: Origins
    ) -> None:
        """Append, in one commit, the entries that have no uuid or a new one, but no summary of erased entries."""
        index = cache.take(self._stream)
        while True:
            index = self._caught_up(index)
            new = _unseen(entries, index.uuids)
            erased_at_origin = origins.note(self._stream, index.erased, anew=any(map(begins_conversation, new)))
            if erased_at_origin != index.erased and any(map(is_summary, new)):
                logger.warning("a part of %s was erased while its agent ran, so its summary is left out", self._stream)
                new = [entry for entry in new if not is_summary(entry)]
            if not new or try_append(self._archive, self._stream, self._events(key, new, index), at=index.end):
                break
        summaries = [seq for seq, entry in enumerate(new, index.end) if is_summary(entry)]
        # An erasure does not move the end of a stream, so it can come just before the append succeeds.
        if summaries and self._archive.stream_info(self._stream).erased != index.erased:
            self._take_back(summaries)
        # The next append reads these events back, like any other writer's. So an index holds only what is stored.
        cache.put(self._stream, index)

    def _take_back(self, summaries: Sequence[int]) -> None:
        for seq in summaries:
            event = romdb.EventRange(self._stream, seq, seq + 1)
            if self._archive.event(self._stream, seq).data is not None and not try_take_back(self._archive, event):
                logger.warning(
                    "event %d of %s sums up entries that had just been erased: erase it too", seq, self._stream
                )

    def _caught_up(self, index: Index | None) -> Index:
        """Return an index of the whole stream, reading only the new events unless some were erased since `index`."""
        info = find_stream(self._archive, self._stream)
        if info is None:
            return Index(erased=0)
        if index is None or index.erased != info.erased:
            index, events = Index(info.erased), self._kept_events(info)
        else:
            events = list(self._archive.events(self._stream, start=index.end, end=info.next))
        for event in events:
            if event.data is not None:
                entry = self._entry(event)
                if uuid := _uuid(entry):
                    index.uuids.add(uuid)
                index.summary = index.summary.after(event.seq, entry)
        index.end = info.next
        return index

    def _events(self, key: SessionKey, entries: Sequence[SessionStoreEntry], index: Index) -> list[bytes]:
        ids = {"session_id": key["session_id"]}
        if (subpath := key.get("subpath")) is not None:
            ids["subpath"] = subpath
        records: list[dict[str, object]] = [{**ids, "entry": entry} for entry in entries]
        records[0]["nonce"] = secrets.token_hex(8)
        if subpath is None and (sources := self._summary_sources(entries, index)) is not None:
            records[-1]["summary"] = {"from": sources, "erased": index.erased}
        return [encode(record) for record in records]

    def _summary_sources(self, new: Sequence[SessionStoreEntry], index: Index) -> list[int] | None:
        """Return the events that give the summary once `new` is appended, or None if no few events do."""
        summary = index.summary
        for seq, entry in enumerate(new, index.end):
            summary = summary.after(seq, entry)
        # The fold belongs to the SDK, and a later one may depend on every entry. So the sources are tried out.
        stored = self._entries_at([seq for seq in summary.sources if seq < index.end])
        staged = [new[seq - index.end] for seq in summary.sources if seq >= index.end]
        return summary.sources if fold(stored + staged) == summary.data else None

    def _read_summary(self, info: romdb.StreamInfo) -> SessionSummaryEntry | None:
        newest = self.newest(info)
        if newest is None:
            return None
        sources = newest.record.get("summary")
        if sources is not None and sources["erased"] == info.erased:
            data = fold(self._entries_at(sources["from"]))
        else:
            data = fold(map(self._entry, self._kept_events(info)))
        return {"session_id": newest.record["session_id"], "mtime": newest.mtime, "data": data}

    def _kept_events(self, info: romdb.StreamInfo) -> list[romdb.Event]:
        # A deletion, or an erasure by age, takes the first events. Those are read only if some later one is erased.
        events = list(self._archive.events(self._stream, start=info.erased, end=info.next))
        if any(event.data is None for event in events):
            events[:0] = self._archive.events(self._stream, end=info.erased)
        return [event for event in events if event.data is not None]

    def _entries_at(self, numbers: Sequence[int]) -> list[SessionStoreEntry]:
        events = (self._archive.event(self._stream, seq) for seq in numbers)
        return [self._entry(event) for event in events if event.data is not None]

    def _record(self, event: romdb.Event) -> dict[str, Any]:
        return decode(self._stream, event, {"session_id": str, "entry": dict})

    def _entry(self, event: romdb.Event) -> SessionStoreEntry:
        entry: SessionStoreEntry = self._record(event)["entry"]
        return entry


def _uuid(entry: SessionStoreEntry) -> str | None:
    uuid: object = entry.get("uuid")
    return uuid if isinstance(uuid, str) and uuid else None


def _unseen(entries: Sequence[SessionStoreEntry], stored: set[str]) -> list[SessionStoreEntry]:
    """Return `entries` without those whose uuid is in `stored` or in an earlier one of them."""
    unseen, seen = [], set()
    for entry in entries:
        uuid = _uuid(entry)
        if uuid is None or (uuid not in stored and uuid not in seen):
            unseen.append(entry)
            seen.add(uuid)
    return unseen
