"""Reading the stream of one thread and checkpoint namespace, from its end backwards.

Nothing says what an erased event held: it may have been a write for any checkpoint so far. So reading stops at the
newest erased event, and a checkpoint is whole only if `Record.seen` shows that no event up to there was about it.
"""

from __future__ import annotations

import bisect
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from langgraph.checkpoint.base import writes_sort_key

import romdb
from romdb._session_events import find_stream
from romdb.langgraph._cache import Cache
from romdb.langgraph._records import Blob, Checkpoint, History, Owner, Place, Record, Start, Writes, decode

_HEADER_CACHE_BYTES = 32 << 20
_BODY_CACHE_BYTES = 32 << 20
# About how many bytes of Python objects a byte of a header becomes.
_HEADER_GROWTH = 6


class StaleViewError(Exception):
    """Events were erased since the view was taken, as when the thread is pruned. The read must begin again."""


class _Header(NamedTuple):
    record: Record | Start
    saved_at: float


class EventCache:
    """Decoded events. Headers are kept apart from bodies, so that large states do not push out what a search needs.

    A key includes how many events of the stream are erased, so no entry is found again after an erasure by anyone.
    """

    def __init__(self) -> None:
        self.headers: Cache[_Header] = Cache(_HEADER_CACHE_BYTES)
        self.bodies: Cache[bytes] = Cache(_BODY_CACHE_BYTES)


@dataclass(slots=True)
class Entry:
    """The records that are about one checkpoint id. Writes may be stored before their checkpoint is."""

    id: str
    owner: Owner
    checkpoint: Checkpoint[Place] | None = None
    history: History[Place] | None = None
    writes: list[Writes[Place]] = field(default_factory=list)
    """Oldest first."""
    is_complete: bool = True
    """False if an erased event may have been about this id, or about a greater one."""

    def pending_writes(self) -> list[tuple[str, str, Place]]:
        """The writes that count, each as a task, a channel and a value, in the order that LangGraph applies them."""
        found: dict[tuple[str, int], tuple[tuple[str, str, int], tuple[str, str, Place]]] = {}
        for record in self.writes:
            for index, channel, value in record.writes:
                if index < 0 or (record.task, index) not in found:
                    order = writes_sort_key(record.path, record.task, index)
                    found[record.task, index] = (order, (record.task, channel, value))
        return [write for _, write in sorted(found.values(), key=lambda pair: pair[0])]

    def _add_earlier(self, record: Record) -> None:
        if isinstance(record.content, Writes):
            self.writes.insert(0, record.content)
        elif isinstance(record.content, Checkpoint):
            self.checkpoint = self.checkpoint or record.content
        else:
            self.history = self.history or record.content


class View:
    """A stream as it was at one moment. Any read may raise `StaleViewError`."""

    def __init__(self, reader: romdb.Reader, cache: EventCache, stream: str) -> None:
        self._reader, self._cache, self.stream = reader, cache, stream
        self.end, self.erased = self._measure()

    def is_stale(self) -> bool:
        """Whether events were erased since the view was taken."""
        return self._measure()[1] != self.erased

    def header(self, seq: int) -> Record | Start | None:
        """The header of an event. `None` if it is erased."""
        header = self._header(seq)
        return header.record if header else None

    def greatest_id(self) -> str | None:
        """What a record that is appended to this view has as `seen`."""
        last = self._newest()
        return last.greatest_id if isinstance(last, Record) else None

    def epoch(self) -> int:
        """What a record that is appended to this view has as `epoch`."""
        last = self._newest()
        return last.epoch if last else self.end

    def has_lost(self, checkpoint_id: str | None) -> bool:
        """Whether an erasure took any of that checkpoint, or with `None` of the latest. A rewrite is no such erasure.

        A checkpoint that is not stored, perhaps because it is still on its way, is judged by the one before it.
        """
        for entry in self.entries():
            if entry.checkpoint and (checkpoint_id is None or entry.id <= checkpoint_id):
                return not self.is_whole(entry)
        for seq in reversed(range(self.end)):
            header = self.header(seq)
            if not isinstance(header, Record) or header.seen is None:
                return header is None
        return False

    def entries(self) -> Iterator[Entry]:
        """The entries, greatest id first. Reads no further back than the entry that it gives needs."""
        if self._newest() is None:
            return
        waiting: dict[str, Entry] = {}
        ids: list[str] = []
        for seq in reversed(range(self.end)):
            record = self.header(seq)
            if not isinstance(record, Record):
                break
            checkpoint_id = record.content.id
            if checkpoint_id not in waiting:
                waiting[checkpoint_id] = Entry(checkpoint_id, record.owner)
                bisect.insort(ids, checkpoint_id)
            waiting[checkpoint_id]._add_earlier(record)
            while ids and (record.seen is None or ids[-1] > record.seen):
                yield waiting.pop(ids.pop())
            if record.seen is None:
                return
        for checkpoint_id in reversed(ids):
            waiting[checkpoint_id].is_complete = False
            yield waiting[checkpoint_id]

    def find(self, checkpoint_id: str | None) -> Entry | None:
        """The entry of that checkpoint, or with `None` that of the latest."""
        for entry in self.entries():
            if checkpoint_id is not None and entry.id < checkpoint_id:
                break
            if entry.checkpoint and checkpoint_id in (None, entry.id):
                return entry
        return None

    def is_whole(self, entry: Entry) -> bool:
        """Whether nothing of the entry is erased."""
        places = entry.checkpoint.channels.values() if entry.checkpoint else ()
        sources = {piece.seq for place in places for piece in place.pieces}
        return entry.is_complete and all(self._header(seq) for seq in sources)

    def saved_since(self, place: Place) -> float:
        """When the oldest piece of a value was committed, as `time.time` counts. 0 if a piece is erased."""
        headers = (self._header(piece.seq) for piece in place.pieces)
        return min((header.saved_at if header else 0 for header in headers), default=0)

    def blob(self, place: Place) -> Blob:
        """The serialized value that is stored at `place`."""
        parts = [memoryview(self._body(seq))[offset : offset + length] for seq, offset, length in place.pieces]
        return place.type, b"".join(parts)

    def remember(self, record: Record, event: bytes) -> None:
        """Saves the next step from reading an event that was just appended."""
        self._keep(record.seq, _Header(record, time.time()), event.partition(b"\n")[2], len(event))

    def erased_error(self, what: str) -> romdb.Error:
        """The error for a state that cannot be given, because `what` is gone."""
        return romdb.ErasedError(
            f"{what} was erased from {self.stream}, so the thread's state is incomplete: "
            "call delete_thread to begin the thread again"
        )

    def _newest(self) -> Record | Start | None:
        """The header of the last event, unless that is erased or is a straggler.

        A *straggler* is the only event left, and continues an epoch whose other events are erased. A writer may have
        appended it just after an erasure of the whole stream, so it counts as erased too.
        """
        last = self.header(self.end - 1) if self.end else None
        return None if isinstance(last, Record) and last.epoch < last.seq == self.erased else last

    def _measure(self) -> tuple[int, int]:
        info = find_stream(self._reader, self.stream)
        return (0, 0) if info is None else (info.next, info.erased)

    def _header(self, seq: int) -> _Header | None:
        if header := self._cache.headers.get((self.stream, self.erased, seq)):
            return header
        read = self._read(seq)
        return read[0] if read else None

    def _body(self, seq: int) -> bytes:
        if (body := self._cache.bodies.get((self.stream, self.erased, seq))) is not None:
            return body
        if read := self._read(seq):
            return read[1]
        raise self.erased_error(f"event {seq}")

    def _read(self, seq: int) -> tuple[_Header, bytes] | None:
        event = self._reader.event(self.stream, seq)
        data = event.data
        if data is None:
            if self.is_stale():
                raise StaleViewError
            return None
        record, body = decode(self.stream, seq, data)
        header = _Header(record, event.saved_at.timestamp())
        self._keep(seq, header, body, len(data))
        return header, body

    def _keep(self, seq: int, header: _Header, body: bytes, event_size: int) -> None:
        key = (self.stream, self.erased, seq)
        self._cache.headers.put(key, header, (event_size - len(body)) * _HEADER_GROWTH)
        self._cache.bodies.put(key, body, len(body))
