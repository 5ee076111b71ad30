"""The stored format, and what reading and keeping it costs."""

import gc
import json
import runpy
import tracemalloc
from pathlib import Path

import pytest
from langgraph.checkpoint.base import empty_checkpoint
from saver_support import Watched, config, log_graph, log_of, noise, put, talk

import romdb
from romdb.langgraph import RomdbSaver, _view

STREAM = "stream://langgraph/t/main"
OWNER = '"epoch":0,"thread":"t","ns":""'
# Archives hold these bytes for good. Add to the list for a new version, and never change it.
VERSION_1 = [
    '{"v":1,"kind":"start","epoch":0,"first":0,"nonce":"00"}\n',
    (
        f'{{"v":1,"kind":"history",{OWNER},"seen":null,"id":"1","seeds":{{"d":["json",[1,0,3]]}},'
        '"writes":{"d":[["early",["json",[1,3,3]]]]}}\n[1][2]'
    ),
    (
        f'{{"v":1,"kind":"checkpoint",{OWNER},"seen":"1","id":"2","parent":"1","run":null,"versions":{{"x":1,"d":1}},'
        '"delta":["d"],"rest":["json",[2,0,10]],"metadata":["json",[2,10,2]],"channels":{"x":["bytes",[2,12,5]]}}\n'
        '{"id":"2"}{}hello'
    ),
    (
        f'{{"v":1,"kind":"writes",{OWNER},"seen":"2","id":"2","run":"r","task":"late","path":"p",'
        '"writes":[[0,"d",["json",[3,0,3]]],[1,"x",["null"]]]}\n[3]'
    ),
    (
        f'{{"v":1,"kind":"checkpoint",{OWNER},"seen":"2","id":"3","parent":"2","run":"r","versions":{{"x":2,"d":2}},'
        '"delta":["d"],"rest":["json",[4,0,10]],"metadata":["json",[4,10,2]],'
        '"channels":{"x":["bytes",[2,12,4],[4,12,2]]}}\n{"id":"3"}{}\n!'
    ),
]


def test_version_1_is_read(archive, saver):
    archive.append_all(STREAM, [event.encode() for event in VERSION_1])
    latest, first = saver.list(None)
    values, versions = {"x": b"hell\n!"}, {"x": 2, "d": 2}
    assert latest.checkpoint == {"id": "3", "channel_values": values, "channel_versions": versions}
    assert (latest.parent_config, first.pending_writes) == (first.config, [("late", "d", [3]), ("late", "x", None)])
    history = {"seed": [1], "writes": [("early", "d", [2]), ("late", "d", [3])]}
    assert saver.get_delta_channel_history(config=config(), channels=["d"]) == {"d": history}


def test_what_is_written_has_the_members_of_version_1(archive, saver):
    def members(events):
        return {tuple(json.loads(event.partition(b"\n")[0])) for event in events if event}

    talk(log_graph(saver, 100), "a")
    saver.prune(["t"])
    talk(log_graph(saver, 100), "b")
    assert members(event.data for event in archive.events(STREAM)) == members(map(str.encode, VERSION_1))


@pytest.mark.parametrize(
    ("event", "error", "advice"),
    [
        (b'{"v":2}\n', romdb.UnsupportedVersionError, "upgrade"),
        (b"user: hello", romdb.InvalidError, "namespace"),
        (b'{"v":1,"kind":"writes"}\n', romdb.InvalidError, "namespace"),
        (b"[]", romdb.InvalidError, "namespace"),
    ],
)
def test_an_event_of_another_layout_is_refused(archive, saver, event, error, advice):
    archive.append(STREAM, event)
    for call in (lambda: saver.get(config()), lambda: put(saver, "1", {})):
        with pytest.raises(error, match=advice):
            call()


def test_the_benchmarks_thread_takes_at_most_2_mb(tmp_path):
    bench = runpy.run_path(str(Path(__file__).parents[2] / "benches" / "checkpointer.py"))
    assert bench["measure"](bench["open_romdb"], bench["conversation"](150), tmp_path).megabytes <= 2


def test_a_new_saver_reads_few_events_for_the_latest_checkpoint(archive, saver):
    said = talk(log_graph(saver), map(noise, range(100)))
    watched = Watched(archive)
    assert log_of(log_graph(RomdbSaver(watched))) == said
    assert archive.stream_info(STREAM).next == 500
    assert watched.events_read <= 25


def test_a_delta_channel_reads_each_event_at_most_twice_even_with_a_small_cache(archive, saver, monkeypatch):
    said = talk(log_graph(saver, 1000), map(str, range(40)))
    monkeypatch.setattr(_view, "_HEADER_CACHE_BYTES", 20_000)
    monkeypatch.setattr(_view, "_BODY_CACHE_BYTES", 0)
    watched = Watched(archive)
    assert log_of(log_graph(RomdbSaver(watched), 1000)) == said
    assert watched.events_read <= 2 * archive.stream_info(STREAM).next


def test_a_channel_that_does_not_change_is_stored_once(archive, saver):
    state = {"channel_values": {"document": noise(0, 50_000)}, "channel_versions": {"document": 1}}
    at = config()
    for _ in range(20):
        at = saver.put(at, {**empty_checkpoint(), **state}, {}, {})
    assert saver.get(at)["channel_values"] == state["channel_values"]
    assert sum(len(event.data) for event in archive.events(STREAM)) < 65_000


def test_memory_does_not_grow_with_the_number_of_threads(archive, monkeypatch):
    monkeypatch.setattr(_view, "_HEADER_CACHE_BYTES", 50_000)
    monkeypatch.setattr(_view, "_BODY_CACHE_BYTES", 50_000)
    saver = RomdbSaver(archive)

    def memory_after(threads):
        for thread in threads:
            saver.put_writes(put(saver, "1", {"x": noise(thread)}, thread=thread), [("x", 1)], "task")
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    try:
        before = memory_after(range(60))
        assert memory_after(range(60, 260)) - before < 20_000
    finally:
        tracemalloc.stop()
