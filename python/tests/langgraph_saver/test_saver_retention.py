"""Labels, and erasures that do not go through the saver."""

import time

import pytest
from saver_support import config, ids, log_graph, log_of, noise, put, stored_bytes, talk

import romdb
from romdb.langgraph import RomdbSaver, _writing

STREAM = "stream://langgraph/t/main"


def labels_of(archive, saver, thread):
    return [sorted(archive.stream_info(stream).labels) for stream in saver.streams(thread)]


def test_erasing_a_customer_takes_their_threads_and_copies_only(archive):
    saver = RomdbSaver(archive, labels=lambda config: {"customer": config["metadata"]["customer"]})
    graph = log_graph(saver)
    talk(graph, ["secret"], "ann", customer="4711")
    said = talk(graph, ["hello"], "bob", customer="815")
    saver.copy_thread("ann", "copy")
    archive.erase(labels={"customer": "4711"}, reason="request 1")
    assert [log_of(graph, thread) for thread in ("ann", "copy", "bob")] == [[], [], said]
    assert b"secret" not in stored_bytes(archive)


def test_later_labels_reach_new_subgraphs_and_copies(archive):
    saver = RomdbSaver(archive, labels={"app": "shop"})
    put(saver, "1", {})
    archive.label(STREAM, {"customer": "4711"})
    put(saver, "2", {}, ns="sub:1")
    RomdbSaver(archive).copy_thread("t", "copy")
    assert labels_of(archive, saver, "t") == labels_of(archive, saver, "copy") == [["app=shop", "customer=4711"]] * 2


@pytest.mark.parametrize("snapshot_frequency", [None, 3])
@pytest.mark.parametrize("oldest_too", [True, False], ids=["oldest events", "one event"])
def test_any_erasure_leaves_a_whole_checkpoint_or_none_or_an_error(archive, snapshot_frequency, oldest_too):
    # Without compression no event repeats another, so romdb allows every erasure.
    saver = RomdbSaver(archive.compressing(False))
    graph, outcomes = log_graph(saver, snapshot_frequency), set()

    def state(at):
        found = saver.get_tuple(at)
        return found and (found, graph.get_state(at).values)

    for seq in range(20):
        thread = f"t{seq}"
        talk(graph, map(noise, range(4)), thread)
        listed = list(saver.list(config(thread)))
        asked = [config(thread), *(found.config for found in listed)]
        expected = list(map(state, asked))
        [stream] = saver.streams(thread)
        archive.erase(romdb.EventRange(stream, 0 if oldest_too else seq, seq + 1), reason="test")
        assert all(found in listed for found in saver.list(config(thread)))
        for at, whole in zip(asked, expected, strict=True):
            try:
                found = state(at)
            except romdb.ErasedError as error:
                assert "delete_thread" in str(error)
                outcomes.add("error")
            else:
                assert found in (None, whole)
                outcomes.add("whole" if found else "none")
    assert outcomes == {"whole", "none", "error"}


def test_a_checkpoint_whose_early_write_is_erased_is_not_passed_off_as_whole(archive, saver):
    saver.put_writes(config(checkpoint="1"), [("x", 1)], "task")
    put(saver, "1", {})
    saver.put_writes(config(checkpoint="1"), [("x", 2)], "other task")
    archive.erase(romdb.EventRange(STREAM, 0, 1), reason="test")
    with pytest.raises(romdb.ErasedError):
        saver.get(config())
    saver.delete_thread("t")
    assert saver.get(put(saver, "1", {"x": 2}))["channel_values"] == {"x": 2}


def test_a_paused_listing_gives_nothing_that_was_erased_meanwhile(archive, saver):
    talk(log_graph(saver), "ab")
    listing = saver.list(config())
    next(listing)
    archive.erase(STREAM, reason="test")
    assert list(listing) == []


def test_an_erasure_by_age_ends_an_idle_thread_but_not_one_in_use(archive, monkeypatch):
    saver = RomdbSaver(archive.compressing(False))
    graph = log_graph(saver)
    said = talk(graph, map(noise, range(3)))
    talk(graph, map(noise, range(3)), "idle")
    time.sleep(2)
    archive.erase("stream://langgraph/idle/", older_than="1s", reason="kept for a second")
    assert log_of(graph, "idle") == []
    monkeypatch.setattr(_writing, "LONGEST_SHARING_SECONDS", 1.5)
    cut = archive.stream_info(STREAM).next
    said += talk(graph, map(noise, range(3, 5)))
    # The events that an erasure by age takes, named so that a slow machine cannot change them.
    archive.erase(romdb.EventRange(STREAM, 0, cut), reason="kept for a day")
    assert log_of(graph) == said
    assert len(ids(saver)) == 6


def test_an_older_checkpoint_never_takes_the_place_of_a_spoilt_one(archive):
    saver = RomdbSaver(archive.compressing(False))
    put(saver, "1", {"x": noise(1)}, run_id="r")
    put(saver, "3", {"x": noise(1)}, parent="1")
    put(saver, "2", {"x": "a fork"}, parent="1")
    archive.erase(romdb.EventRange(STREAM, 0, 1), reason="test")
    for call in (lambda: saver.get(config()), lambda: saver.copy_thread("t", "copy")):
        with pytest.raises(romdb.ErasedError):
            call()
    saver.prune(["t"])
    assert saver.get(config()) is None


def test_removals_reach_the_events_before_an_erased_one(archive, saver):
    put(saver, "1", {"x": "secret"}, run_id="old")
    put(saver, "2", {})
    put(saver, "3", {})
    archive.erase(romdb.EventRange(STREAM, 1, 2), reason="test")
    saver.delete_for_runs(["old"])
    assert ids(saver) == ["3"]
    assert b"secret" not in stored_bytes(archive)
