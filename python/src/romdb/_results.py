"""What calls about ROMs, streams, retention and audits give back. The fields are those of the library's JSON."""

from __future__ import annotations

from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal, TypeAlias

Role: TypeAlias = Literal["write", "approve", "erase"]
"""What a key may do."""


@dataclass(frozen=True)
class Location:
    """A place in a text, counted from 1. `path` is the place in its JSON."""

    line: int
    column: int
    path: str | None


# ROMs


@dataclass(frozen=True)
class Saved:
    """The receipt of a save. `created` is false if the name already had these bytes."""

    id: str
    path: str
    digest: str
    rom_hash: str
    size: int
    created: bool
    mended: bool = False


@dataclass(frozen=True)
class RomInfo:
    """What the ledger says of a ROM. `saved_by` is the word of the key that `signed_by` names."""

    id: str
    path: str
    digest: str
    rom_hash: str
    size: int
    saved_at: datetime
    saved_by: str
    signed_by: str
    erased: bool
    trusted: bool


@dataclass(frozen=True)
class Lookup:
    """Whether the archive has a digest, and under which names."""

    digest: str
    status: Literal["present", "absent", "erased", "untrusted"]
    ids: list[str]
    trusted: bool


@dataclass(frozen=True)
class AnyHit:
    """A line that matches a search. In a stream it has the event's `seq`, and in a run the `segment` of its records."""

    id: str
    line: int
    text: str
    trusted: bool
    seq: int | None = None
    segment: int | None = None


@dataclass(frozen=True)
class Turn:
    """One message of a history. `timestamp` needs a time zone."""

    role: str
    content: str
    timestamp: datetime


@dataclass(frozen=True)
class History:
    """A chat history. If `turns_are_inferred`, its Markdown came from elsewhere, and the turns were read from that."""

    id: str
    title: str | None
    rom_hash: str
    markdown: str = field(repr=False)
    turns: list[Turn]
    turns_are_inferred: bool


@dataclass(frozen=True)
class Dropped:
    """What imported histories leave out. Their originals have all of it."""

    branches: int
    files: int
    not_shown: int


@dataclass(frozen=True)
class ImportSummary:
    """How many items of an import or a folder had each outcome."""

    created: int
    unchanged: int
    streams: int
    skipped: int
    failed: int
    dropped: Dropped


@dataclass(frozen=True)
class ExportSummary:
    """How many files of a folder had each outcome. `files` counts the written and the unchanged."""

    files: int
    written: int
    unchanged: int
    erased: int
    failed: int


# Streams


@dataclass(frozen=True, slots=True)
class Event:
    """One entry of a stream. `data` is `None` once it is erased, and `saved_at` is the time of its commit."""

    seq: int
    data: bytes | None
    size: int
    saved_at: datetime
    saved_by: str
    signed_by: str


@dataclass(frozen=True)
class Appended:
    """The receipt of an append: `count` events from number `first`, of which `added` are new."""

    stream: str
    first: int
    count: int
    added: int
    next: int
    created: bool


@dataclass(frozen=True)
class BatchReceipt:
    """The receipts of a batch, in the order of its calls."""

    saved: list[Saved]
    appended: list[Appended]


@dataclass(frozen=True)
class StreamInfo:
    """A stream. `next` is the number that its next event gets, and `erased` counts its erased events."""

    stream: str
    next: int
    erased: int
    labels: list[str]
    first_at: datetime
    last_at: datetime
    saved_by: str
    signed_by: str


@dataclass(frozen=True)
class EventRange:
    """The events of `stream` from number `start`, without number `end`."""

    stream: str
    start: int
    end: int


# Retention


@dataclass(frozen=True)
class HoldTarget:
    """What a hold keeps. One of the three is set."""

    id: str | None = None
    label: str | None = None
    least_age: str | None = None


@dataclass(frozen=True, kw_only=True)
class Hold(HoldTarget):
    """A hold that is in force. `index` is that of its leaf in the ledger."""

    reason: str
    placed_at: datetime
    placed_by: str
    index: int


@dataclass(frozen=True)
class Leftover:
    """Something that matches an erasure, but has to stay for now."""

    id: str
    reason: str


@dataclass(frozen=True)
class HardLinks:
    """Other names of a file that an upgrade replaced. They still hold the erased content."""

    count: int
    paths: list[str]
    file_system: str
    inode: int


@dataclass(frozen=True)
class EraseChoice:
    """What else an erasure might mean. Say so with `all_names`, `all_versions` or `this_name`."""

    other_names: list[str]
    other_versions: list[str]
    may_be_different_chats: bool


@dataclass(frozen=True)
class EraseReport:
    """What an erasure took, and what may still hold copies. The manual's page on erasure explains each list."""

    dry_run: bool
    roms: list[str]
    shared: list[str]
    subagents: list[str]
    runs: list[str]
    streams: list[str]
    events: list[EventRange]
    left: list[Leftover]
    used_by: list[str]
    conversations: list[str]
    already_erased: list[str]
    kept_by: list[str]
    kept_streams: list[str]
    possible_subagents: list[str]
    broken_plans: list[str]
    mirrors: list[str]
    mirrors_unknown: str | None
    downloads: str | None
    hard_links: HardLinks | None
    not_examined: list[str] = field(default_factory=list)
