"""Deleting, pruning and copying through the saver."""

import random

import pytest
from saver_support import Watched, config, ids, log_graph, log_of, noise, put, stored_bytes, talk

import romdb
from romdb.langgraph import RomdbSaver, _draft

REMOVALS = {
    "delete_thread": lambda saver: saver.delete_thread("t"),
    "delete_for_runs": lambda saver: saver.delete_for_runs(["old"]),
    "prune": lambda saver: saver.prune(["t"]),
    "prune all": lambda saver: saver.prune(["t"], strategy="delete"),
}
each_removal = pytest.mark.parametrize("remove", REMOVALS.values(), ids=REMOVALS)
REWRITES = ["prune", "delete_for_runs"]
each_rewrite = pytest.mark.parametrize("remove", [REMOVALS[name] for name in REWRITES], ids=REWRITES)
each_channel = pytest.mark.parametrize("snapshot_frequency", [None, 3, 100])

# Random bytes are stored as they are, even in a compressed event.
SECRET = random.Random(0).randbytes(3000)
SHARED = random.Random(1).randbytes(20_000)


def put_secret_and_successor(saver):
    """The second checkpoint of each namespace has most of the first one's bytes, but not the secret."""
    for ns in ("", "sub:1"):
        at = put(saver, "1", {"x": SHARED + SECRET}, ns=ns, run_id="old")
        saver.put_writes(at, [("x", SECRET)], "task")
        put(saver, "2", {"x": SHARED, "renamed": SHARED}, parent="1", ns=ns, run_id="new")


def file_has_secret(tmp_path):
    return SECRET[1000:1064] in (tmp_path / "test.romdb").read_bytes()


@each_removal
def test_what_is_removed_leaves_the_file_and_the_thread_can_go_on(archive, saver, tmp_path, remove):
    put_secret_and_successor(saver)
    put(saver, "1", {"x": "other"}, thread="t2")
    assert file_has_secret(tmp_path)
    remove(saver)
    assert not file_has_secret(tmp_path)
    assert SECRET[1000:1064] not in stored_bytes(archive)
    assert archive.verify().ok
    assert "1" not in ids(saver) and ids(saver, "t2") == ["1"]
    put(saver, "3", {"x": SHARED + b"more"}, parent="2")
    assert RomdbSaver(archive).get(config())["channel_values"] == {"x": SHARED + b"more"}


@each_removal
def test_a_key_without_the_role_is_told_so_and_changes_nothing(archive, tmp_path, remove):
    key = romdb.Key.generate()
    archive.add_key("agent", key.public_key(), "write")
    with romdb.open(tmp_path / "test.romdb", key=key, trust=archive.verifier_key) as writing:
        saver = RomdbSaver(writing)
        put_secret_and_successor(saver)
        before = list(archive.streams("stream://"))
        with pytest.raises(romdb.UntrustedError, match="erase"):
            remove(saver)
    assert list(archive.streams("stream://")) == before


@each_removal
def test_a_hold_on_one_stream_stops_the_removal_from_all(archive, saver, remove):
    put_secret_and_successor(saver)
    archive.hold(saver.streams("t")[-1], reason="case 9")
    before = list(archive.streams("stream://"))
    with pytest.raises(romdb.ConflictError):
        remove(saver)
    assert list(archive.streams("stream://")) == before


@each_rewrite
def test_a_checkpoint_put_just_before_the_rewrite_survives(archive, saver, tmp_path, remove):
    put_secret_and_successor(saver)
    watched = Watched(archive)
    watched.before["append_all"] = lambda: put(saver, "3", {"x": SHARED + b"3"}, parent="2")
    remove(RomdbSaver(watched))
    assert saver.get(config())["channel_values"] == {"x": SHARED + b"3"}
    assert not file_has_secret(tmp_path)


@each_rewrite
@pytest.mark.parametrize("start_events", [_draft.START_EVENTS, 1], ids=["a whole start", "too short a start"])
def test_a_like_checkpoint_put_just_before_the_erasure_does_not_stop_it(
    archive, saver, tmp_path, monkeypatch, remove, start_events
):
    monkeypatch.setattr(_draft, "START_EVENTS", start_events)
    put(saver, "1", {"x": SHARED + SECRET}, run_id="old")
    put(saver, "2", {}, parent="1", run_id="old")
    watched = Watched(archive)
    watched.before["erase"] = lambda: put(saver, "3", {"x": SHARED}, parent="2")
    remove(RomdbSaver(watched))
    assert saver.get(config())["channel_values"] == {"x": SHARED}
    assert not file_has_secret(tmp_path)


@each_rewrite
@pytest.mark.parametrize("reads_first", range(4))
def test_a_read_that_a_rewrite_overtakes_still_gives_the_checkpoint(archive, saver, remove, reads_first):
    put_secret_and_successor(saver)
    for task in "abc":
        saver.put_writes(config(checkpoint="2"), [("x", task)], task)
    expected, watched = saver.get_tuple(config()), Watched(archive)

    def overtake():
        if watched.events_read > reads_first:
            remove(saver)
        else:
            watched.before["event"] = overtake

    watched.before["event"] = overtake
    assert RomdbSaver(watched).get_tuple(config()) == expected
    assert ids(saver) == ["2", "2"]


@each_rewrite
def test_a_rewrite_does_not_bring_back_a_thread_that_is_deleted_meanwhile(archive, saver, remove):
    put(saver, "1", {}, run_id="old")
    put(saver, "2", {"x": "secret"}, parent="1")
    watched = Watched(archive)
    watched.before["append_all"] = lambda: saver.delete_thread("t")
    remove(RomdbSaver(watched))
    assert (ids(saver), stored_bytes(archive)) == ([], b"")


@each_rewrite
def test_a_rewrite_that_another_process_finishes_keeps_the_thread(archive, saver, remove):
    put(saver, "1", {}, run_id="old")
    put(saver, "2", {}, parent="1")
    watched = Watched(archive)
    watched.before["append_all"] = lambda: watched.before.update(event=lambda: remove(saver))
    remove(RomdbSaver(watched))
    assert (ids(saver), watched.before) == (["2"], {})


def test_a_rewrite_that_is_always_outrun_gives_up_and_loses_nothing(archive, saver):
    watched, numbers = Watched(archive), iter(range(1000, 2000))

    def outrun():
        put(saver, str(next(numbers)), {})
        watched.before["append_all"] = outrun

    outrun()
    outrun()
    with pytest.raises(romdb.BusyError, match="try again"):
        RomdbSaver(watched).prune(["t"])
    assert len(ids(saver)) == next(numbers) - 1000


def test_a_listing_keeps_its_place_across_a_rewrite(saver):
    for number in range(1, 6):
        put(saver, str(number), {"x": number}, run_id=f"run {number}")
    listing = saver.list(config())
    assert next(listing).checkpoint["id"] == "5"
    saver.delete_for_runs(["run 3"])
    assert [found.checkpoint["id"] for found in listing] == ["4", "2", "1"]


def test_prune_keeps_writes_whose_checkpoint_is_still_on_its_way(saver):
    put(saver, "1", {})
    put(saver, "2", {}, parent="1")
    saver.put_writes(config(checkpoint="3"), [("x", 1)], "task")
    saver.prune(["t"])
    assert saver.get_tuple(put(saver, "3", {}, parent="2")).pending_writes == [("task", "x", 1)]


@each_channel
def test_prune_leaves_one_checkpoint_with_the_whole_state(archive, saver, snapshot_frequency):
    graph, said = log_graph(saver, snapshot_frequency), []
    for turn in range(4):
        said += talk(graph, [noise(turn), f"short {turn}"])
        saver.prune(["t"])
        assert len(ids(saver)) == 1
        assert log_of(log_graph(RomdbSaver(archive), snapshot_frequency)) == said


@each_channel
def test_a_removal_that_has_nothing_to_do_writes_nothing(archive, saver, snapshot_frequency):
    talk(log_graph(saver, snapshot_frequency), "ab")
    saver.prune(["t"])
    before = list(archive.streams("stream://"))
    saver.prune(["t"])
    saver.delete_for_runs(["unknown"])
    assert list(archive.streams("stream://")) == before


@each_channel
@pytest.mark.parametrize("runs", ["0", "1", "3", "02", "0123"])
def test_deleting_runs_leaves_the_state_of_every_other_checkpoint(saver, snapshot_frequency, runs):
    graph = log_graph(saver, snapshot_frequency)
    for run in "0123":
        talk(graph, [noise(run)], run_id=run)

    def history():
        return [(each.metadata["run_id"], each.values) for each in graph.get_state_history(config())]

    expected = [(run, values) for run, values in history() if run not in runs]
    saver.delete_for_runs(list(runs))
    assert history() == expected


def test_deleting_a_run_takes_what_it_wrote_at_another_runs_checkpoint(archive, saver):
    at = put(saver, "1", {}, run_id="asking")
    saver.put_writes({**at, "metadata": {"run_id": "asking"}}, [("__interrupt__", "password?")], "task")
    saver.put_writes({**at, "metadata": {"run_id": "answering"}}, [("__resume__", "swordfish")], "task")
    saver.delete_for_runs(["answering"])
    assert saver.get_tuple(at).pending_writes == [("task", "__interrupt__", "password?")]
    assert b"swordfish" not in stored_bytes(archive)


def test_a_deleted_runs_write_stays_if_a_delta_channel_still_needs_it(saver):
    at = put(saver, "1", {}, run_id="first")
    saver.put_writes({**at, "metadata": {"run_id": "crashed"}}, [("log", ["a"])], "task")
    child = put(saver, "2", {}, parent="1", run_id="last", counters_since_delta_snapshot={"log": (1, 1)})
    saver.delete_for_runs(["crashed"])
    assert saver.get_delta_channel_history(config=child, channels=["log"]) == {
        "log": {"writes": [("task", "log", ["a"])]}
    }


def test_wrong_arguments_remove_nothing(saver):
    put(saver, "1", {}, run_id="r")
    with pytest.raises(TypeError, match="list"):
        saver.prune("thread", strategy="delete")
    with pytest.raises(TypeError, match="list"):
        saver.delete_for_runs("run")
    with pytest.raises(ValueError, match="keep_latest"):
        saver.prune(["t"], strategy="oldest")
    assert ids(saver) == ["1"]


@each_channel
def test_a_copy_outlives_its_source(saver, snapshot_frequency):
    graph = log_graph(saver, snapshot_frequency)
    said = talk(graph, map(noise, range(3)))
    saver.prune(["t"])
    said += talk(graph, "a")
    saver.copy_thread("t", "copy")
    saver.delete_thread("t")
    said += talk(graph, "b", "copy")
    assert log_of(graph, "copy") == said


def test_a_copy_is_refused_until_the_target_is_deleted(saver):
    put(saver, "1", {})
    put(saver, "2", {}, thread="copy")
    with pytest.raises(romdb.ConflictError, match="delete_thread"):
        saver.copy_thread("t", "copy")
    saver.delete_thread("copy")
    saver.copy_thread("t", "copy")
    assert ids(saver, "copy") == ["1"]
