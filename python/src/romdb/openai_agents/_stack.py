"""The stored form of a session: a stack of items, kept as a stream of pushes and pops.

    {"item":ITEM}                 pushes an item
    {"pop":SEQ,"nonce":"HEX"}     pops the top item, which event SEQ pushed

An erased event keeps only its size. A pop has exactly `POP_BYTES` bytes and a push never does, so an erased pop still
hides its item. An erased item keeps its place in the stack, and gets a pop of its own when an item under it is popped.
Pushes and pops therefore pair up like brackets, whatever is erased.
"""

from __future__ import annotations

import secrets
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NoReturn

import romdb
from romdb._session_events import decode, encode, find_stream, read_between_erasures, try_append, try_take_back

POP_BYTES = 64


@dataclass
class Top:
    """The top of a stack, as one read found it."""

    end: int = 0
    """The number of the stream's next event."""
    items: dict[int, Any] = field(default_factory=dict)
    """The items by the numbers of their events, oldest first."""
    places: list[int] = field(default_factory=list)
    """The numbers of those events and of the erased items above the oldest of them, newest first."""
    erased: int = 0
    """How many events of the stream are erased."""


class ItemStack:
    """The items of one session. It holds no state, so any number of them may share a stream. Every method blocks."""

    def __init__(self, archive: romdb.Archive, stream: str) -> None:
        self._archive = archive
        self.stream = stream

    def top(self, count: int | None) -> Top:
        """Return the newest `count` items, or all of them."""
        if count == 0:
            return Top()
        return read_between_erasures(self._archive, self.stream, lambda info: self._read_top(info, count)) or Top()

    def push(self, items: Iterable[object]) -> None:
        """Add all the items in one commit."""
        if events := _pushes(items):
            self._archive.append_all(self.stream, events)

    def replace(self, count: int | None, items: Iterable[object], approve: Callable[[Top], bool]) -> Top | None:
        """Pop the newest `count` items and push `items` in one commit. Return what was popped.

        `approve` sees what would be popped. If it declines, nothing changes and the result is None.

        Raises:
            romdb.ErasedError: What `items` replace was erased just before the commit, so they are taken back.
        """
        pushes = _pushes(items)
        while approve(top := self.top(count)):
            events = [*map(_pop, top.places), *pushes]
            if not events or try_append(self._archive, self.stream, events, at=top.end):
                if pushes and self._lost_items(top):
                    self._take_back(range(top.end + len(top.places), top.end + len(events)))
                return top
        return None

    def erase(self, reason: str) -> None:
        """Erase every event, including the popped items."""
        self._archive.check_role("erase")
        if find_stream(self._archive, self.stream) is not None:
            self._archive.erase(self.stream, reason=reason)

    def _lost_items(self, top: Top) -> bool:
        """Whether any of the items was erased since they were read. An erasure does not move the end of a stream."""
        if self._archive.stream_info(self.stream).erased == top.erased:
            return False
        return any(self._archive.event(self.stream, seq).data is None for seq in top.items)

    def _take_back(self, pushes: range) -> NoReturn:
        events = romdb.EventRange(self.stream, pushes.start, pushes.stop)
        if self._archive.event(self.stream, pushes.start).data is None or try_take_back(self._archive, events):
            raise compaction_error(self.stream, "is not kept")
        self.replace(len(pushes), [], lambda top: [*top.items] == [*pushes])
        raise compaction_error(self.stream, f"must go too, but this key may not erase it: erase {events}")

    def _read_top(self, info: romdb.StreamInfo, count: int | None) -> Top:
        places: list[int] = []
        items: list[tuple[int, Any]] = []
        for seq, item in self._unpopped(info):
            places.append(seq)
            if item is not None:
                items.append((seq, item))
                if len(items) == count:
                    break
        oldest = items[-1][0] if items else info.next
        return Top(info.next, dict(reversed(items)), [seq for seq in places if seq >= oldest], info.erased)

    def _unpopped(self, info: romdb.StreamInfo) -> Iterator[tuple[int, Any]]:
        """Yield the number and the item of each push that is not popped, newest first. An erased item is None."""
        erased_pops = 0
        for event in self._outside_pops(info):
            if event.data is None and event.size == POP_BYTES:
                erased_pops += 1
            elif erased_pops:
                erased_pops -= 1
            else:
                yield event.seq, None if event.data is None else decode(self.stream, event, {"item": object})["item"]

    def _outside_pops(self, info: romdb.StreamInfo) -> Iterator[romdb.Event]:
        """Yield the events newest first, without each readable pop and all the events back to its item."""
        end = info.next
        skipped: list[range] = []
        met_erased = False
        while end > 0:
            for event in self._archive.events(self.stream, end=end, reverse=True):
                if event.data is None and not met_erased:
                    met_erased = True
                    # After a clearing the erased events are the first ones, and there may be very many.
                    if event.seq + 1 == info.erased and not any(map(self._has_erased, skipped)):
                        return
                if event.data is not None and event.size == POP_BYTES:
                    end = self._popped_by(event)
                    skipped.append(range(end, event.seq))
                    break
                yield event
            else:
                return

    def _popped_by(self, event: romdb.Event) -> int:
        seq: int = decode(self.stream, event, {"pop": int})["pop"]
        if not 0 <= seq < event.seq:
            raise romdb.CorruptError(f"event {event.seq} of {self.stream} pops {seq}, which is no earlier event")
        return seq

    def _has_erased(self, numbers: range) -> bool:
        events = self._archive.events(self.stream, start=numbers.start, end=numbers.stop)
        return any(event.data is None for event in events)


def compaction_error(stream: str, outcome: str) -> romdb.ErasedError:
    """The error for a summary of items that are erased."""
    return romdb.ErasedError(f"a part of {stream} was erased during its compaction, so the summary {outcome}")


def _pushes(items: Iterable[object]) -> list[bytes]:
    # The SDK's own sessions never give a null item back.
    events = (encode({"item": item}) for item in items if item is not None)
    return [event[:-1] + b" \n" if len(event) == POP_BYTES else event for event in events]


def _pop(seq: int) -> bytes:
    digits = POP_BYTES - len(encode({"pop": seq, "nonce": ""}))
    return encode({"pop": seq, "nonce": secrets.token_hex(digits)[:digits]})
