"""What verification, proofs and upkeep give back. The fields are those of the library's JSON."""

from __future__ import annotations

from dataclasses import dataclass, field
from datetime import datetime

from romdb._results import HoldTarget, Role


@dataclass(frozen=True)
class Finding:
    """One thing that is wrong with an archive, and the ids that it affects."""

    kind: str
    ledger_index: int | None
    message: str
    affects: list[str]


@dataclass(frozen=True)
class Changes:
    """What an archive has gained and lost since a checkpoint."""

    roms: list[str]
    runs: list[str]
    streams: list[str]
    erased: list[str]
    held: list[HoldTarget]
    released: list[HoldTarget]
    keys_added: list[str]
    keys_revoked: list[str]


@dataclass(frozen=True)
class VerifyReport:
    """The outcome of a verification. It is true only if `ok` is. `distrusted` is what a stolen key signed."""

    ok: bool
    pinned: bool
    deep: bool
    roms: int
    runs: int
    streams: int
    events: int
    bytes: int
    checkpoint: str | None = field(repr=False)
    faults: list[Finding]
    distrusted: list[Finding]
    unfinished_erasures: list[str] = field(default_factory=list)
    changes: Changes | None = None

    def __bool__(self) -> bool:
        return self.ok


@dataclass(frozen=True)
class RepairReport:
    """The outcome of a repair. It is true only if no `faults` remain."""

    repaired: list[Finding]
    restored: list[str]
    faults: list[Finding]
    replaced: bool
    hard_links: int

    def __bool__(self) -> bool:
        return not self.faults


@dataclass(frozen=True)
class Compaction:
    """The file's size on disk before and after. Its other `hard_links` now name the old file."""

    bytes_before: int
    bytes_after: int
    hard_links: int


@dataclass(frozen=True)
class Usage:
    """How much there is of one kind. `bytes` counts shared content once, and `stored_bytes` is that, compressed."""

    count: int
    erased: int
    plain_bytes: int
    bytes: int
    stored_bytes: int


@dataclass(frozen=True)
class Stats:
    """What an archive holds."""

    format: int
    plans: Usage
    histories: Usage
    materials: Usage
    dumps: Usage
    runs: Usage
    streams: int
    events: Usage
    leaves: Usage
    commits: int
    file_bytes: int
    disk_bytes: int


@dataclass(frozen=True)
class TrustedKey:
    """A key that the root has added. `added` and `revoked` are indexes in the ledger."""

    name: str
    key: str
    roles: list[Role]
    added: int
    revoked: int | None = None


@dataclass(frozen=True)
class AsOf:
    """The point in the ledger up to which a proof holds. A later revocation would not show in the proof."""

    checkpoint: str
    key: str
    root_signed_size: int
    signed_by: str


@dataclass(frozen=True)
class ProvenRom:
    """What the proof of a ROM shows. Compare `id` with the one that you expect."""

    id: str
    digest: str
    size: int
    index: int
    saved_at: datetime
    saved_by: str
    key: str
    key_name: str
    as_of: AsOf


@dataclass(frozen=True)
class ProvenEvent:
    """What the proof of an event shows. Compare `stream` and `seq` with those that you expect."""

    stream: str
    seq: int
    size: int
    index: int
    saved_at: datetime
    saved_by: str
    key: str
    key_name: str
    as_of: AsOf


@dataclass(frozen=True)
class ProvenFile:
    """One ROM in the proof of a prefix. `path` is its file's place in the folder."""

    path: str
    id: str
    digest: str
    size: int
    saved_at: datetime
    saved_by: str
    signed_by: str
    erased: bool


@dataclass(frozen=True)
class ProvenPrefix:
    """What the proof of a prefix shows. Compare `prefix` with the one that you expect."""

    prefix: str
    files: list[ProvenFile]
    as_of: AsOf
