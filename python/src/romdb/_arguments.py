"""The types that arguments may have, and the forms in which the native module takes them."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Iterable, Mapping
from datetime import date, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypeAlias
from uuid import UUID

if TYPE_CHECKING:
    from _typeshed import SupportsRead

StrPath: TypeAlias = str | os.PathLike[str]
"""A path, as text or as a `Path`."""
Data: TypeAlias = bytes | bytearray | memoryview | str
"""Content. Text is stored as UTF-8."""
Labels: TypeAlias = Mapping[str, str | int | UUID] | Iterable[str] | str
"""Labels, as `{"customer": 4711}`, `["customer=4711"]` or `"customer=4711"`."""
Time: TypeAlias = datetime | date | str
"""A `datetime` with a time zone, or text in RFC 3339. Where a span of time is given, a date will do too."""
Age: TypeAlias = timedelta | str
"""A `timedelta`, or text such as `"90d"`."""
Trust: TypeAlias = str | os.PathLike[str]
"""An archive's verifier key, or the `Path` of a file that holds it. Text may name that file as `"@FILE"`."""

# Far more than a verifier key has. The rest of a wrong file is not read.
_MOST_TRUST_BYTES = 1 << 16


class Filter(NamedTuple):
    """What a listing or an erasure keeps."""

    labels: list[str]
    since: str | None = None
    until: str | None = None
    by: str | None = None
    older_than: str | None = None


def filter_of(labels: Labels | None, since: Time | None, until: Time | None, by: str | None) -> Filter:
    if not isinstance(by, str | None):
        raise wrong_type("the name of a key or a subject", by)
    return Filter(label_texts(labels), time_text(since), time_text(until), by)


def data_bytes(data: Data) -> bytes:
    if isinstance(data, str):
        return data.encode()
    if not isinstance(data, Data):
        raise wrong_type("bytes or a str", data)
    return bytes(data)


def wrong_type(expected: str, given: object) -> TypeError:
    return TypeError(f"expected {expected}, and got a {type(given).__name__}")


def read_method(file: SupportsRead[bytes]) -> Callable[[int], bytes]:
    if not hasattr(file, "read"):
        raise wrong_type('a binary file, as open(path, "rb") gives', file)
    return file.read


def require_unsigned(**numbers: int | None) -> None:
    for name, number in numbers.items():
        if number is not None and number < 0:
            raise ValueError(f"{name} cannot be negative; events are numbered from 0, and last= counts from the end")


def duration(seconds: float | timedelta) -> timedelta:
    if isinstance(seconds, str):
        raise wrong_type("a number of seconds or a timedelta", seconds)
    span = seconds if isinstance(seconds, timedelta) else timedelta(seconds=seconds)
    if span < timedelta(0):
        raise ValueError("a timeout or a wait cannot be negative")
    return span


def event_list(events: Iterable[Data]) -> list[bytes]:
    if isinstance(events, Data | Mapping):
        raise wrong_type("a list of events", events)
    return [data_bytes(event) for event in events]


def text_list(texts: Iterable[str] | str) -> list[str]:
    """One text is one item, and not a sequence of characters."""
    listed = [texts] if isinstance(texts, str) else list(texts)
    for text in listed:
        if not isinstance(text, str):
            raise wrong_type("a str", text)
    return listed


def label_texts(labels: Labels | None) -> list[str]:
    if isinstance(labels, Mapping):
        return [_label_text(key, value) for key, value in labels.items()]
    return [] if labels is None else text_list(labels)


def _label_text(key: object, value: object) -> str:
    # A label stays for good, so a variable that is `None` must not become `customer=None`.
    if not isinstance(key, str) or not isinstance(value, str | int | UUID):
        raise TypeError(f"a label has a str as its key and a str, int or UUID as its value, not {key!r}: {value!r}")
    if "=" in key:
        raise ValueError(f"the key of a label cannot have `=`, as {key!r} does")
    return key + "=" + (value if isinstance(value, str) else format(value))


def time_text(time: Time | None) -> str | None:
    if time is None or isinstance(time, str):
        return time
    if not isinstance(time, date):
        raise wrong_type("a datetime", time)
    if isinstance(time, datetime) and time.utcoffset() is None:
        raise ValueError(f"{time} has no time zone; for local time, call its astimezone()")
    return time.isoformat()


def age_text(age: Age) -> str:
    if not isinstance(age, Age):
        raise wrong_type('a timedelta, or an age such as "90d"', age)
    # Rounding up erases nothing early.
    return f"{math.ceil(age.total_seconds())}s" if isinstance(age, timedelta) else age


def trust_bytes(trust: Trust) -> bytes:
    if isinstance(trust, str) and not trust.startswith("@"):
        return trust.encode()
    with Path(trust[1:] if isinstance(trust, str) else trust).open("rb") as file:
        return file.read(_MOST_TRUST_BYTES)
