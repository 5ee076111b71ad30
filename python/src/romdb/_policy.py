"""The settings that say when a call is skipped, approved or retried. They have the names of `romdb.toml`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Literal, NamedTuple, TypeAlias, TypedDict

from romdb._arguments import duration, text_list, wrong_type

Effect: TypeAlias = Literal["pure", "idempotent", "once"]
"""Whether a call may be made again: freely, with the same `Call.id`, or never."""
Approval: TypeAlias = Literal["each", "required", "other"]
"""With `"each"`, a run stops before each call, and an approval covers that one call. With `"required"`, the plan must
have an approved gate before the call. With `"other"`, whoever started the run may not be that gate's approver."""
Approver: TypeAlias = Literal["other"] | Sequence[str]
"""Who may approve one call: anyone but who started the run, or only the subjects or keys with these names."""
OnError: TypeAlias = Literal["fail", "pause"]
"""Whether a call that has failed for good fails its run, or leaves the run in doubt for `Host.settle`."""

_MOST_ATTEMPTS = 2**32 - 1


@dataclass(frozen=True)
class Retry:
    """How a call that fails is made again, under the same `Call.id`.

    A call whose outcome is unknown is made again too, unless its effect is `"once"`.

    Args:
        attempts: The most attempts, the first included.
        backoff: The wait before the second attempt, in seconds. Each later wait is twice as long, up to five minutes.
        codes: Retry only the failures that have one of these codes. With `None`, every failure is retried.
    """

    attempts: int
    backoff: float | timedelta = 1.0
    codes: Sequence[str] | None = None


class Settings(TypedDict, total=False):
    """The keywords of `Host.register`, which describes them, and of `Host.capability`."""

    effect: Effect
    when: str | None
    approval: Approval | None
    approval_when: str | None
    approver: Approver | None
    retry: Retry | None
    on_error: OnError
    gate_timeout: float | timedelta | None


class Policy(NamedTuple):
    """A capability's settings, as the native module takes them."""

    effect: str
    when: str | None
    approval: str | None
    approval_when: str | None
    approver: str | list[str] | None
    retry: tuple[int, timedelta, list[str] | None] | None
    on_error: str
    gate_timeout: timedelta | None


def policy_of(settings: Settings) -> Policy:
    for name in settings:
        if name not in Policy._fields:
            raise TypeError(f"a capability has no setting `{name}`; its settings are {', '.join(Policy._fields)}")
    return Policy(
        settings.get("effect", "once"),
        _expression(settings.get("when")),
        settings.get("approval"),
        _expression(settings.get("approval_when")),
        _approver_names(settings.get("approver")),
        _retry_fields(settings.get("retry")),
        settings.get("on_error", "fail"),
        _gate_duration(settings.get("gate_timeout")),
    )


def _expression(text: str | None) -> str | None:
    if not isinstance(text, str | None):
        raise wrong_type("the text of a CEL expression", text)
    return text


def _approver_names(approver: Approver | None) -> str | list[str] | None:
    return approver if approver is None or isinstance(approver, str) else text_list(approver)


def _retry_fields(retry: Retry | None) -> tuple[int, timedelta, list[str] | None] | None:
    if retry is None:
        return None
    if not isinstance(retry, Retry):
        raise wrong_type("a romdb.Retry", retry)
    if not isinstance(retry.attempts, int):
        raise wrong_type("a whole number of attempts", retry.attempts)
    if not 0 <= retry.attempts <= _MOST_ATTEMPTS:
        raise ValueError(f"`attempts` must be from 1 to {_MOST_ATTEMPTS}")
    return retry.attempts, duration(retry.backoff), None if retry.codes is None else text_list(retry.codes)


def _gate_duration(timeout: float | timedelta | None) -> timedelta | None:
    span = None if timeout is None else duration(timeout)
    if span == timedelta(0):
        raise ValueError("a `gate_timeout` of zero would expire every gate at once; for no timeout, give None")
    return span
