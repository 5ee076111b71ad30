"""What the adapters share: streams of events, in JSON for the SDKs, that other processes may append to or erase."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import romdb

_Result = TypeVar("_Result")


def encode(record: Mapping[str, object]) -> bytes:
    """Return `record` as one line of JSON, with text outside ASCII left searchable."""
    line = json.dumps(record, ensure_ascii=False, separators=(",", ":")) + "\n"
    # UTF-8 refuses only surrogates, and Python's escape for a surrogate is JSON's too.
    return line.encode("utf-8", "backslashreplace")


def decode(stream: str, event: romdb.Event, members: Mapping[str, type]) -> dict[str, Any]:
    """Return the JSON object of an event that is not erased, which must have `members` of those types."""
    try:
        record = json.loads(event.data or b"")
    except ValueError:
        record = None
    if isinstance(record, dict) and all(name in record and isinstance(record[name], members[name]) for name in members):
        return record
    raise romdb.CorruptError(
        f"event {event.seq} of {stream} is not an event of this kind of session; "
        "if another program uses the stream, give the sessions a namespace of their own"
    )


def find_stream(archive: romdb.Reader, stream: str) -> romdb.StreamInfo | None:
    """Return what the ledger says about `stream`, or None if the stream has never had an event."""
    try:
        return archive.stream_info(stream)
    except romdb.NotFoundError as error:
        if error.cause != "stream_not_found":
            raise
        return None


def read_between_erasures(
    archive: romdb.Archive, stream: str, read: Callable[[romdb.StreamInfo], _Result]
) -> _Result | None:
    """Return what `read` finds in `stream`, or None if there is no such stream.

    A long read takes several transactions. It is repeated if an erasure came between them, since it could otherwise
    give a part of a session that was erased as a whole.
    """
    info = find_stream(archive, stream)
    while info is not None:
        result = read(info)
        erased_before, info = info.erased, archive.stream_info(stream)
        if info.erased == erased_before:
            return result
    return None


def try_append(archive: romdb.Archive, stream: str, events: Sequence[bytes], *, at: int) -> bool:
    """Append `events` if the stream still ends at `at`, and return whether it did.

    Equal bytes at one number count as one event. Writers that must be told apart put a nonce into their first event.
    """
    try:
        archive.append_all(stream, events, at=at)
    except romdb.ConflictError as error:
        if error.cause != "next_event":
            raise
        return False
    return True


def try_take_back(archive: romdb.Archive, events: romdb.EventRange) -> bool:
    """Erase events that repeat what was erased just before their append. Return False if the key or a hold forbids it."""
    try:
        archive.erase(events, reason="these events repeat what had just been erased")
    except (romdb.UntrustedError, romdb.ConflictError):
        return False
    return True
