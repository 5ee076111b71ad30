"""Runs and their gates. The fields are those of the library's JSON."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from datetime import date, datetime
from decimal import Decimal
from pathlib import PurePath
from typing import Any, Literal, NamedTuple, TypeAlias
from uuid import UUID

from romdb import _native
from romdb._arguments import Data, data_bytes
from romdb._decoding import decode, parse
from romdb._keys import Signer, signing
from romdb._reports import AsOf

Status: TypeAlias = Literal[
    "running", "suspended", "approved", "in_doubt", "interrupted", "succeeded", "failed", "rejected", "cancelled"
]
"""Where a run stands. The last four are final."""
Value: TypeAlias = Mapping[str, object]
"""A run's value, which maps text to text. A member that is `None` is left out, and any other is stored as its JSON."""


def value_json(value: Value) -> bytes:
    if not isinstance(value, Mapping):
        raise TypeError(f"a run's value is a mapping, not {type(value).__name__}")
    return json.dumps(dict(value), ensure_ascii=False, allow_nan=False, separators=(",", ":"), default=_text).encode()


def _text(member: object) -> str:
    """The text of a member that JSON has no form for."""
    if isinstance(member, date):
        return member.isoformat()
    if isinstance(member, Decimal | UUID | PurePath):
        return str(member)
    raise TypeError(f"a run's value cannot hold a {type(member).__name__}; convert it to text")


@dataclass(frozen=True)
class Failure:
    """Why a call or a run failed."""

    code: str
    message: str


@dataclass(frozen=True)
class CallInDoubt:
    """A call that may or may not have taken effect. Ask its service about `id`, and then call `Host.settle`.

    If the call waits because of `on_error="pause"`, it has certainly failed, and `error` says how.
    """

    capability: str
    id: str
    error: Failure | None = None


@dataclass(frozen=True)
class DecisionInfo:
    """Who decided a gate, and how."""

    gate: str
    decision: Literal["approved", "rejected"]
    by: str
    signed_by: str
    key: str
    at: datetime
    reason: str | None


@dataclass(frozen=True)
class Run:
    """A run of a plan, as it stood when it was read. `gate` is set while it waits for a decision."""

    id: str = field(metadata={"json": "run"})
    plan: str
    status: Status
    output: dict[str, str] | None
    error_code: str | None
    message: str | None
    gate: str | None
    gate_expires_at: datetime | None
    call_in_doubt: CallInDoubt | None
    replay_log_count: int | None
    replay_log_hash: str | None
    plan_digest: str
    called_plans: dict[str, str]
    materials: dict[str, str]
    started_at: datetime
    started_by: str
    signed_by: str
    updated_at: datetime
    ended_at: datetime | None
    decisions: list[DecisionInfo]
    erased: bool


@dataclass(frozen=True)
class ServedBy:
    """The program behind a capability, with the digest of each file that its command names.

    `tool` is the name of an MCP tool. In a `CapabilityChange`, a function has an empty `command`.
    """

    command: list[str]
    files: dict[str, str]
    folder: str
    tool: str | None = None


@dataclass(frozen=True)
class CapabilityChange:
    """A capability that is served by something other than when its run began."""

    capability: str
    now: ServedBy
    was: ServedBy


@dataclass(frozen=True)
class CallInfo:
    """The call that an event of a run is about. A call to a function has no `served_by`."""

    capability: str
    number: int
    id: str
    args: dict[str, str]
    input: dict[str, str]
    served_by: ServedBy | None
    changed: CapabilityChange | None


@dataclass(frozen=True)
class Progress:
    """One event of a run, such as `"calling"` or `"skipped"`. The event decides which of the last fields are set.

    `"retrying"` has the `attempt` that failed, its `error`, and the wait before the next attempt.
    """

    run: str
    time: datetime
    by: str
    signed_by: str
    steps: int
    event: str
    input: dict[str, str] | None = None
    call: CallInfo | None = None
    effect: str | None = None
    output: dict[str, str] | None = None
    error: Failure | None = None
    reason: str | None = None
    number: int | None = None
    decision: dict[str, Any] | None = None
    attempt: int | None = None
    wait_ms: int | None = None


@dataclass(frozen=True)
class Replay:
    """A replay that matched its dump. One that does not match raises `DivergedError`."""

    matched: bool
    mode: Literal["offline", "full"]
    stage: str | None
    dump: str
    run: str
    plan: str
    status: Status
    provider_id: str
    model_id: str
    outcome_hash: str
    output: dict[str, str] | None
    calls_repeated: int
    calls_from_record: int
    as_of: AsOf | None


class Answer(NamedTuple):
    """A decision, as the native module takes it."""

    approved: bool
    reason: str
    changes: bytes | None = None


def approval(reason: str, changes: Value | None) -> Answer:
    return Answer(True, reason, None if changes is None else value_json(changes))


@dataclass(frozen=True)
class UpcomingArgs:
    """The arguments of a call that an approval lets through."""

    capability: str
    args: dict[str, str]


@dataclass(frozen=True)
class GatedCall:
    """The one call that an approval covers. It will be made under this `id`, with the request's `value` as its input."""

    capability: str
    id: str
    args: dict[str, str]
    served_by: ServedBy | None = None


@dataclass(frozen=True)
class Pin:
    """A ROM that a run pinned at its start."""

    id: str
    digest: str


def _approver(member: Any) -> Any:
    return member["named"] if isinstance(member, dict) else member


@dataclass(frozen=True)
class GateRequest:
    """What an approver is asked. Show `upcoming_args` as well as `value`, since a capability gets both.

    An approver needs no access to the archive: send `to_json()`, and give the decision that comes back to
    `Archive.submit`.

    Attributes:
        call: The one call that an approval covers. A plan's own gate has none.
        approver: Who may approve, if not everyone with the role may: `"other"`, or a list of names.
        prompt: The run's prompt, which every call gets, as it gets the `materials`.
        edited_by: Who changed the value by hand, if no second person has approved that yet.
        changed: What the run's records show to have changed. `Host.changed_capabilities` looks at the present.
    """

    format: int
    gate: str
    leaf: str
    origin: str
    plan: str
    plan_digest: str
    reason: str
    started_by: str
    upcoming_args: list[UpcomingArgs]
    upcoming_args_omitted: int
    upcoming_calls: list[str]
    value: dict[str, str]
    signed_by: str | None = None
    call: GatedCall | None = None
    approver: Literal["other"] | list[str] | None = field(default=None, metadata={"decode": _approver})
    prompt: str | None = None
    materials: list[Pin] = field(default_factory=list)
    edited_by: list[str] = field(default_factory=list)
    changed: list[CapabilityChange] = field(default_factory=list)
    # A decision signs this text, which has one more decimal than a `datetime` can hold.
    _expires_at: str | None = field(default=None, metadata={"json": "expires_at"})

    @property
    def expires_at(self) -> datetime | None:
        """When the gate can no longer be decided."""
        return None if self._expires_at is None else decode(datetime, self._expires_at)

    @classmethod
    def from_json(cls, text: Data) -> GateRequest:
        """Reads what `to_json` or `romdb gate --json` wrote."""
        return parse(cls, _native.parse_gate_request(data_bytes(text)))

    def to_json(self) -> str:
        """The request, to send to an approver."""
        members = asdict(self)
        members["expires_at"] = members.pop("_expires_at")
        if isinstance(self.approver, list):
            members["approver"] = {"named": self.approver}
        return _native.parse_gate_request(json.dumps(members, ensure_ascii=False).encode())

    def approve(self, key: Signer, *, reason: str, changes: Value | None = None) -> str:
        """The JSON of an approval that `key` signs. `changes` is as for `Archive.approve`."""
        return _native.sign_decision(self.to_json().encode(), approval(reason, changes), signing(key))

    def reject(self, key: Signer, *, reason: str) -> str:
        """The JSON of a rejection that `key` signs."""
        return _native.sign_decision(self.to_json().encode(), Answer(False, reason), signing(key))
