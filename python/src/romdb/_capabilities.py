"""Python functions as the capabilities that plans call."""

from __future__ import annotations

import inspect
import json
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

from romdb._messages import logger
from romdb._policy import Policy
from romdb._runs import Value, value_json


@dataclass(frozen=True)
class Material:
    """A ROM that the run pinned at its start."""

    id: str
    digest: str
    data: bytes = field(repr=False)


@dataclass(frozen=True)
class Call:
    """What a capability is given. `input` is the run's value, and `args` are the plan's arguments for this call.

    `id` stays the same if the call is made again, so pass it to a service as the idempotency key.
    """

    id: str
    run: str
    capability: str
    number: int
    args: dict[str, str]
    input: dict[str, str]
    prompt: str | None
    materials: list[Material]
    environment: dict[str, Any]


Capability: TypeAlias = Callable[[Call], Value | None]
"""Returns the run's whole next value, or `None` to leave it as it is."""


class CallError(Exception):
    """Raise this in a capability when the call has certainly failed. Unless it is retried, the run fails with `code`.

    With the code `"SUSPENDED"` the run stops at a gate instead, and the call is made anew once that is approved.
    """

    def __init__(self, code: str, message: str) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message


class UnknownOutcome(Exception):
    """Raise this in a capability when the call may or may not have taken effect, as after a timeout."""


class Registered(NamedTuple):
    """A capability, as the native module takes it. `function` gives the call's ending, its text, and a failure's code."""

    name: str
    function: Callable[..., tuple[str, str, str]]
    policy: Policy


def registered(name: str, function: Capability, policy: Policy) -> Registered:
    if not callable(function):
        raise TypeError(f"the capability {name} is a {type(function).__name__}, and not a function")
    if inspect.iscoroutinefunction(function):
        raise TypeError(f"the capability {name} is async; wrap it in a plain function that calls asyncio.run()")

    def invoke(*fields: Any) -> tuple[str, str, str]:
        *plain, materials, environment = fields
        plain += [[Material(*material) for material in materials], json.loads(environment)]
        call = Call(*plain)
        before = dict(call.input)
        try:
            output = function(call)
        except CallError as error:
            return "failed", _storable(error.message), _storable(error.code)
        except UnknownOutcome as error:
            return "unknown", _storable(error), ""
        except Exception as error:  # noqa: BLE001 - it is logged, and becomes the call's outcome
            # The run's record has only the last line of the traceback.
            logger.exception("the capability %s raised in run %s", name, call.run)
            return "raised", _storable(f"{name} raised {type(error).__name__}: {error}"), ""
        try:
            return "returned", value_json(before if output is None else output).decode(), ""
        except (TypeError, ValueError) as error:
            return "raised", _storable(f"{name} returned a value that cannot be stored: {error}"), ""

    return Registered(name, invoke, policy)


def _storable(text: object) -> str:
    """A message may have lone surrogates, as from a file name, which UTF-8 cannot hold."""
    return str(text).encode(errors="backslashreplace").decode()
