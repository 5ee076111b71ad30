"""The arguments that say what an erasure takes and what a hold keeps."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from romdb._arguments import Age, Filter, Labels, age_text, label_texts
from romdb._results import EventRange


class Erasure(NamedTuple):
    """An erasure, as the native module takes it."""

    ids: list[str]
    ranges: list[tuple[str, int, int]]
    conditions: Filter | None
    all_names: bool
    all_versions: bool
    this_name: bool
    skip_held: bool


def erasure_of(
    targets: Sequence[str | EventRange], labels: Labels | None, older_than: Age | None, *options: bool
) -> Erasure:
    """`options` are the last four fields of an `Erasure`."""
    texts = label_texts(labels)
    # Labels that turn out to be empty must not come to mean everything.
    if labels is not None and not texts:
        raise ValueError("labels is empty; give at least one, or leave it out")
    age = None if older_than is None else age_text(older_than)
    conditions = Filter(texts, older_than=age) if texts or age is not None else None
    if not targets and conditions is None:
        raise ValueError("say what to erase: give ids, labels or older_than")
    if not all(isinstance(target, str | EventRange) for target in targets):
        raise TypeError("each target is an id or an EventRange; unpack a list of them with *")
    ids = [target for target in targets if isinstance(target, str)]
    ranges = [(target.stream, target.start, target.end) for target in targets if isinstance(target, EventRange)]
    return Erasure(ids, ranges, conditions, *options)


def hold_target(id: str | None, label: Labels | None, least_age: Age | None) -> tuple[str, str]:
    """The kind of a hold's target, and its text."""
    given = [("label", text) for text in label_texts(label)]
    given += [] if id is None else [("id", id)]
    given += [] if least_age is None else [("least_age", age_text(least_age))]
    if len(given) != 1:
        raise ValueError("a hold is on exactly one id, one label or one least age")
    return given[0]
