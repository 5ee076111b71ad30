"""Whatever is passed to whichever function, it returns or raises an ordinary exception, and the archive stays sound."""

import inspect
import io
import random
from collections.abc import Iterator
from datetime import datetime, timedelta, timezone
from pathlib import Path

import pytest

import romdb

STREAM, MATERIAL, PLAN = "stream://a/b", "material://a/b", "dsl://a/b"
NUMBERS = [0, 1, -1, 2**31, 2**63, 2**64 - 1, 2**70, 1.5, 1e300, float("nan")]
TEXTS = [
    "",
    " ",
    "\0",
    "\udc80",
    "é" * 5000,
    "=",
    "a=b",
    "0s",
    "sha256:",
    "sha256:" + "0" * 64,
    "{",
    "{}",
    "r1",
    "r1:1",
]
IDS = [STREAM, MATERIAL, PLAN, "material://a/", "stream://", "history://a/b", "material://a/x/y"]
TIMES = [datetime.min.replace(tzinfo=timezone.max), datetime.max.replace(tzinfo=timezone.min), timedelta.max]
OTHERS = [None, True, b"", b"\xff" * 32, [], [None], [0], ["a=b"], {}, {"a": "b"}, {1: 2}, object(), Path("x"), dict]
VALUES = [*NUMBERS, *TEXTS, *IDS * 2, *TIMES, *OTHERS, io.BytesIO(), romdb.EventRange(STREAM, 2**64 - 1, 0)]
# These would end the test, or wait for ever.
LEFT_OUT = {"close", "follow", "pause"}


def functions(archive, host):
    for owner in (romdb, romdb.Key, archive, archive.batch(), host):
        for name, member in inspect.getmembers(owner, inspect.isroutine):
            if not name.startswith("_") and name not in LEFT_OUT:
                yield member


def arguments(function, draw):
    positional, keywords = [], {}
    for parameter in inspect.signature(function).parameters.values():
        if parameter.kind is not parameter.KEYWORD_ONLY:
            positional.append(draw.choice(VALUES))
        elif parameter.default is parameter.empty or draw.random() < 0.25:
            keywords[parameter.name] = draw.choice(VALUES)
    return positional, keywords


@pytest.mark.parametrize("seed", range(3))
def test_no_argument_causes_a_panic_or_damage(archive, seed):
    draw, host, returned = random.Random(seed), romdb.Host(archive), 0
    archive.append(STREAM, b"event")
    archive.save_material(MATERIAL, b"material")
    host.save_plan(PLAN, {"type": "Pipeline", "steps": [{"type": "Suspend", "reason": "r"}]})
    host.run(PLAN, id="r1")
    for function in functions(archive, host):
        for _ in range(100 if inspect.signature(function).parameters else 1):
            positional, keywords = arguments(function, draw)
            try:
                result = function(*positional, **keywords)
                if isinstance(result, Iterator):
                    list(result)
                returned += 1
            except (romdb.Error, TypeError, ValueError, OverflowError, OSError, AttributeError) as error:
                assert not isinstance(error, romdb.InternalError), (function, positional, keywords)
    assert returned > 100
    assert archive.verify(deep=True).faults == []


@pytest.mark.parametrize(
    ("slip", "words"),
    [
        (lambda archive: archive.erase_dry_run(older_than=90), '"90d"'),
        (lambda archive: archive.list(since=2026), "a datetime"),
        (lambda archive: archive.list(labels=[5]), "a str"),
        (lambda archive: archive.append(STREAM, {"a": 1}), "bytes or a str, and got a dict"),
        (lambda archive: archive.save_from(MATERIAL, "file.txt"), "a binary file"),
        (lambda archive: archive.save_from(MATERIAL, io.StringIO("text")), "a binary file"),
        (lambda archive: archive.save_history("history://a/b", [{"role": "user"}]), "romdb.Turn"),
        (lambda archive: archive.events(STREAM, start=-2), "last="),
        (lambda archive: archive.follow(STREAM, timeout=timedelta(-1)), "negative"),
        (lambda archive: romdb.Host(archive.path), "romdb.open"),
        (lambda archive: romdb.open(":memory:", create=True), "always a file"),
    ],
)
def test_a_common_slip_gets_a_message_that_names_it(archive, slip, words):
    with pytest.raises((TypeError, ValueError), match=words):
        slip(archive)
