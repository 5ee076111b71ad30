"""The stored format: what an event of a thread holds, and its bytes.

An event is one line of JSON, the *header*, and then a *body* of serialized values. docs/langgraph.md specifies it.
Archives keep these bytes for ever, so a change needs a new `VERSION`, and every earlier one must stay readable.

The records are generic in how they hold a value: as its bytes (`Blob`), or as where those are stored (`Place`).
"""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeAlias, TypeVar

import romdb

VERSION = 1

V = TypeVar("V")
W = TypeVar("W")

Blob: TypeAlias = tuple[str, bytes]
"""A serialized value: the serializer's name for its type, and its bytes."""


class Piece(NamedTuple):
    """A range of the body of the event numbered `seq`."""

    seq: int
    offset: int
    length: int


class Place(NamedTuple):
    """Where a value is stored. Its bytes are those of the pieces, joined."""

    type: str
    pieces: Sequence[Piece]


@dataclass(frozen=True, slots=True)
class Checkpoint(Generic[V]):
    """A checkpoint. `rest` is LangGraph's checkpoint without its channels' values and versions."""

    id: str
    parent: str | None
    run: str | None
    versions: Mapping[str, str | int | float]
    delta: Sequence[str]
    """The channels that are known to be rebuilt from the writes of ancestors."""
    rest: V
    metadata: V
    channels: Mapping[str, V]

    def map(self, convert: Callable[[V], W], channels: Mapping[str, W] | None = None) -> Checkpoint[W]:
        """The checkpoint with every value converted, or with `channels` in the place of its own."""
        rest, metadata = convert(self.rest), convert(self.metadata)
        if channels is None:
            channels = {name: convert(value) for name, value in self.channels.items()}
        return Checkpoint(self.id, self.parent, self.run, self.versions, self.delta, rest, metadata, channels)


@dataclass(frozen=True, slots=True)
class Writes(Generic[V]):
    """What one task wrote after the checkpoint `id`. Each write is an index, a channel and a value."""

    id: str
    run: str | None
    task: str
    path: str
    writes: Sequence[tuple[int, str, V]]

    def map(self, convert: Callable[[V], W]) -> Writes[W]:
        """The record with every value converted."""
        writes = [(index, channel, convert(value)) for index, channel, value in self.writes]
        return Writes(self.id, self.run, self.task, self.path, writes)


@dataclass(frozen=True, slots=True)
class History(Generic[V]):
    """Stands in for the removed checkpoint `id` and its ancestors, when a child rebuilds a delta channel.

    `writes` has each channel's writes, oldest first, as a task and a value. They apply to the channel's seed, if any.
    """

    id: str
    seeds: Mapping[str, V]
    writes: Mapping[str, Sequence[tuple[str, V]]]

    def map(self, convert: Callable[[V], W]) -> History[W]:
        """The record with every value converted."""
        seeds = {channel: convert(seed) for channel, seed in self.seeds.items()}
        writes = {name: [(task, convert(value)) for task, value in writes] for name, writes in self.writes.items()}
        return History(self.id, seeds, writes)


Content: TypeAlias = Checkpoint[V] | Writes[V] | History[V]


class Owner(NamedTuple):
    """Whose stream an event is in. A stream's id may hold only hashes of these."""

    thread: str
    ns: str


@dataclass(frozen=True, slots=True)
class Record:
    """The header of an event that is about a checkpoint."""

    seq: int
    owner: Owner
    epoch: int
    """Changes when an erasure takes the stream's newest event, and so its state. A rewrite keeps it."""
    seen: str | None
    """The greatest checkpoint id of the earlier records. A search for a greater one need not look further back."""
    content: Content[Place]

    @property
    def greatest_id(self) -> str:
        """What the next record has as `seen`."""
        return max(self.seen or "", self.content.id)


@dataclass(frozen=True, slots=True)
class Start:
    """The header of an event that begins a stream anew. The events before number `first` are to be erased."""

    first: int
    epoch: int


def encode_start(first: int, epoch: int, nonce: str) -> bytes:
    """The event for a `Start`. romdb takes equal events at one number for one, so `nonce` tells two writers apart."""
    return _line({"v": VERSION, "kind": "start", "epoch": epoch, "first": first, "nonce": nonce})


def encode(record: Record, body: Sequence[bytes]) -> bytes:
    """The event for `record`, with the parts of `body` joined."""
    content = record.content.map(lambda place: [place.type, *place.pieces])
    header = {"v": VERSION, "kind": _KINDS[type(content)], "epoch": record.epoch}
    header.update(record.owner._asdict(), seen=record.seen)
    # The names of the records' fields are the header's members.
    header.update((name, getattr(content, name)) for name in content.__dataclass_fields__)
    return b"".join([_line(header), *body])


def decode(stream: str, seq: int, event: bytes) -> tuple[Record | Start, bytes]:
    """The header and the body of an event."""
    line, _, body = event.partition(b"\n")
    try:
        header = json.loads(line)
        if header["v"] > VERSION:
            raise romdb.UnsupportedVersionError(
                f"event {seq} of {stream} has version {header['v']} of the checkpointer's layout: upgrade romdb"
            )
        if header["kind"] == "start":
            return Start(header["first"], header["epoch"]), body
        kind = {name: kind for kind, name in _KINDS.items()}[header["kind"]]
        content = kind(*(header[name] for name in kind.__dataclass_fields__)).map(_place)
        return Record(seq, Owner(header["thread"], header["ns"]), header["epoch"], header["seen"], content), body
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise romdb.InvalidError(
            f"event {seq} of {stream} was not written by RomdbSaver: give the saver a namespace of its own"
        ) from error


_KINDS: dict[Any, str] = {Checkpoint: "checkpoint", Writes: "writes", History: "history"}


def _place(value: list[Any]) -> Place:
    return Place(value[0], [Piece(*piece) for piece in value[1:]])


def _line(header: Mapping[str, object]) -> bytes:
    return json.dumps(header, ensure_ascii=False, separators=(",", ":")).encode() + b"\n"
