"""Making typed results from the library's JSON, as the annotations of their dataclasses direct."""

from __future__ import annotations

import dataclasses
import functools
import json
import types
import typing
from collections.abc import Callable, Iterator
from datetime import datetime, timezone
from typing import Any, TypeVar

from romdb import _native

T = TypeVar("T")


def parse(result_type: type[T], text: str) -> T:
    """The `result_type` that the JSON `text` describes."""
    return decode(result_type, json.loads(text))


def parse_each(result_type: type[T], items: _native.Items) -> Iterator[T]:
    """Each item of a listing, which is read as it is needed."""
    while page := items.page():
        for text in page:
            yield parse(result_type, text)


def decode(result_type: type[T], value: Any) -> T:
    """As `parse`, for JSON that is already loaded."""
    result: T = _converter(typing.cast(typing.Hashable, result_type))(value)
    return result


@functools.cache
def _converter(annotation: Any) -> Callable[[Any], Any]:
    origin = typing.get_origin(annotation)
    if origin is list:
        convert_item = _converter(typing.get_args(annotation)[0])
        return lambda items: [convert_item(item) for item in items]
    if origin in (types.UnionType, typing.Union):
        # The only unions are of the form `T | None`.
        convert = _converter(typing.get_args(annotation)[0])
        return lambda value: None if value is None else convert(value)
    if annotation is datetime:
        return _time
    if dataclasses.is_dataclass(annotation):
        return _dataclass_converter(annotation)
    return lambda value: value


def _dataclass_converter(result_type: Any) -> Callable[[dict[str, Any]], Any]:
    """A field's metadata may give its name in the `"json"`, and a function to `"decode"` it."""
    hints = typing.get_type_hints(result_type)
    members = {
        field.metadata.get("json", field.name): (
            field.name,
            field.metadata.get("decode") or _converter(hints[field.name]),
        )
        for field in dataclasses.fields(result_type)
    }
    return lambda value: result_type(**{members[key][0]: members[key][1](member) for key, member in value.items()})


def _time(text: str) -> datetime:
    # The library writes up to seven decimals and a `Z`, neither of which Python 3.10 reads.
    seconds, _, decimals = text.removesuffix("Z").partition(".")
    return datetime.fromisoformat(seconds).replace(microsecond=int(decimals[:6].ljust(6, "0")), tzinfo=timezone.utc)
