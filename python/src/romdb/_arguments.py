"""The types that arguments may have, and the forms in which the native module takes them."""

from __future__ import annotations

import math
import os
from collections.abc import Iterable, Mapping
from datetime import datetime, timedelta
from pathlib import Path
from typing import NamedTuple, TypeAlias
from uuid import UUID

StrPath: TypeAlias = str | os.PathLike[str]
"""A path, as text or as a `Path`."""
Data: TypeAlias = bytes | bytearray | memoryview | str
"""Content. Text is stored as UTF-8."""
Labels: TypeAlias = Mapping[str, str | int | UUID] | Iterable[str] | str
"""Labels, as `{"customer": 4711}`, `["customer=4711"]` or `"customer=4711"`."""
Time: TypeAlias = datetime | str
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
    return Filter(label_texts(labels), time_text(since), time_text(until), by)


def data_bytes(data: Data) -> bytes:
    if isinstance(data, str):
        return data.encode()
    # `bytes(5)` would be five zeros, so only what has a buffer is converted.
    return data if isinstance(data, bytes) else memoryview(data).tobytes()


def event_list(events: Iterable[Data]) -> list[bytes]:
    if isinstance(events, Data):
        raise TypeError("append_all() takes several events; put this one in a list, or use append()")
    return [data_bytes(event) for event in events]


def text_list(texts: Iterable[str] | str) -> list[str]:
    """One text is one item, and not a sequence of characters."""
    return [texts] if isinstance(texts, str) else list(texts)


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
    if not isinstance(time, datetime):
        return time
    if time.utcoffset() is None:
        raise ValueError(f"{time} has no time zone; for local time, call its astimezone()")
    return time.isoformat()


def age_text(age: Age) -> str:
    # Rounding up erases nothing early.
    return f"{math.ceil(age.total_seconds())}s" if isinstance(age, timedelta) else age


def trust_bytes(trust: Trust) -> bytes:
    if isinstance(trust, str) and not trust.startswith("@"):
        return trust.encode()
    with Path(trust[1:] if isinstance(trust, str) else trust).open("rb") as file:
        return file.read(_MOST_TRUST_BYTES)
