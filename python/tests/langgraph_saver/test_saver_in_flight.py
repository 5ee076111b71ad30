"""Erasures that come while a graph runs."""

import asyncio
import operator
import uuid
from typing import Annotated, TypedDict

import pytest
from langgraph.graph import START, StateGraph
from saver_support import Watched, config, ids, log_graph, log_of, noise, put, stored_bytes, talk

import romdb
from romdb.langgraph import RomdbSaver

STREAM = "stream://langgraph/t/main"
LABELS = {"customer": "4711"}
each_durability = pytest.mark.parametrize("durability", ["sync", "async", "exit"])


class State(TypedDict):
    log: Annotated[list, operator.add]


def busy_graph(saver, meanwhile):
    """Calls `meanwhile` in the turn "two". Then a subgraph and a node each repeat the whole state."""

    def wait(state):
        if state["log"][-1] == "two":
            meanwhile()
        return {"log": [f"waited after {state['log'][0]}"]}

    def repeat(state):
        return {"log": [f"heard {state['log'][0]}"]}

    inner = StateGraph(State).add_node(repeat).add_edge(START, "repeat").compile(checkpointer=True)
    builder = StateGraph(State).add_sequence([wait, ("inner", inner), repeat]).add_edge(START, "wait")
    return builder.compile(checkpointer=saver)


def refused():
    return pytest.raises(romdb.ErasedError, match="this run began has been erased")


@each_durability
@pytest.mark.parametrize("is_async", [False, True], ids=["invoke", "ainvoke"])
@pytest.mark.parametrize("how", ["label", "delete_thread"])
@pytest.mark.parametrize("thread", ["t", uuid.UUID(int=7)], ids=["text", "uuid"])
def test_a_run_stores_nothing_more_of_an_erased_state(archive, durability, is_async, how, thread):
    def erase():
        if how == "label":
            archive.erase(labels=LABELS, reason="test")
        else:
            RomdbSaver(archive).delete_thread(thread)

    graph = busy_graph(RomdbSaver(archive, labels=LABELS), erase)
    graph.invoke({"log": ["SECRET"]}, config(thread))
    with refused():
        if is_async:
            asyncio.run(graph.ainvoke({"log": ["two"]}, config(thread), durability=durability))
        else:
            graph.invoke({"log": ["two"]}, config(thread), durability=durability)
    assert stored_bytes(archive) == b""


def test_a_first_turn_is_stopped_too(archive, saver):
    with refused():
        busy_graph(saver, lambda: saver.delete_thread("t")).invoke({"log": ["two"]}, config(), durability="sync")
    assert stored_bytes(archive) == b""


@each_durability
@pytest.mark.parametrize("pruned", [False, True])
def test_the_id_can_be_used_again_while_the_old_run_goes_on(archive, saver, durability, pruned):
    def begin_again():
        saver.delete_thread("t")
        talk(log_graph(saver), ["new"])
        if pruned:
            saver.prune(["t"])

    graph = busy_graph(saver, begin_again)
    graph.invoke({"log": ["SECRET"]}, config())
    with refused():
        graph.invoke({"log": ["two"]}, config(), durability=durability)
    assert log_of(log_graph(saver)) == ["new", "re:new"]
    assert b"SECRET" not in stored_bytes(archive)


@each_durability
@pytest.mark.parametrize("removal", ["prune", "delete_for_runs"])
def test_a_rewrite_costs_a_running_graph_nothing(saver, durability, removal):
    graph = busy_graph(saver, lambda: saver.prune(["t"]) if removal == "prune" else saver.delete_for_runs(["r"]))
    of_run = {**config(), "metadata": {"run_id": "r"}}
    graph.invoke({"log": ["one"]}, of_run)
    assert graph.invoke({"log": ["two"]}, of_run, durability=durability)["log"] == log_of(graph)


@pytest.mark.parametrize("pruned", [False, True])
def test_a_run_does_not_restore_an_erased_part_of_its_state(archive, pruned):
    saver, secret = RomdbSaver(archive.compressing(False)), noise(0, 3000)

    def erase_secret():
        last = max(event.seq for event in archive.events(STREAM) if secret[1000:1100].encode() in event.data)
        archive.erase(romdb.EventRange(STREAM, 0, last + 1), reason="test")
        if pruned:
            saver.prune(["t"])

    talk(log_graph(saver), [secret])
    with refused():
        busy_graph(saver, erase_secret).invoke({"log": ["two"]}, config(), durability="sync")
    assert secret[1000:1100].encode() not in stored_bytes(archive)


def erase_before_next_append(archive, watched):
    watched.before["append_all"] = lambda: RomdbSaver(archive).delete_thread("t")


@pytest.mark.parametrize("durability", ["sync", "exit"])
def test_what_is_appended_just_after_an_erasure_is_erased_too(archive, durability):
    watched = Watched(archive)
    graph = busy_graph(RomdbSaver(watched), lambda: erase_before_next_append(archive, watched))
    talk(log_graph(RomdbSaver(archive)), ["SECRET"])
    with refused():
        graph.invoke({"log": ["two"]}, config(), durability=durability)
    assert stored_bytes(archive) == b""


def test_a_key_that_may_not_erase_hides_what_it_appended_just_after_an_erasure(archive, saver, tmp_path):
    key = romdb.Key.generate()
    archive.add_key("agent", key.public_key(), "write")
    put(saver, "1", {"x": "SECRET"})
    with romdb.open(tmp_path / "test.romdb", key=key, trust=archive.verifier_key) as writing:
        watched = Watched(writing)
        erase_before_next_append(archive, watched)
        with pytest.raises(romdb.ErasedError, match="repeat the erasure"):
            put(RomdbSaver(watched), "2", {"x": "SECRET"}, parent="1")
    assert ids(saver) == []
    saver.prune(["t"])
    assert b"SECRET" not in stored_bytes(archive)


def test_what_is_appended_just_after_an_erasure_is_never_loaded(archive, saver):
    talk(log_graph(saver), ["SECRET"])
    watched = Watched(archive)
    erase_before_next_append(archive, watched)
    watched.before["erase"] = lambda: talk(log_graph(saver), ["new"])
    with refused():
        talk(log_graph(RomdbSaver(watched)), ["two"])
    assert (log_of(log_graph(saver)), watched.before) == (["new", "re:new"], {})
    saver.prune(["t"])
    assert b"SECRET" not in stored_bytes(archive)


def test_a_new_run_is_not_stopped_by_what_the_old_one_appends_and_takes_back(archive, saver):
    put(saver, "1", {})
    saver.delete_thread("t")

    def straggle():
        archive.append(STREAM, "the old run's last step")
        archive.erase(STREAM, reason="test")

    watched = Watched(archive)
    watched.before["append_all"] = straggle
    assert talk(log_graph(RomdbSaver(watched)), ["new"]) == log_of(log_graph(saver))


def test_a_deletion_takes_a_subgraph_that_starts_just_before_it(archive, saver):
    put(saver, "1", {})
    watched = Watched(archive)
    watched.before["erase"] = lambda: put(saver, "2", {"x": "SECRET"}, ns="sub:1")
    RomdbSaver(watched).delete_thread("t")
    assert stored_bytes(archive) == b""


def test_a_copy_does_not_outlive_an_erasure_that_comes_just_before_it(archive, saver):
    put(saver, "1", {"x": "SECRET"})
    watched = Watched(archive)
    watched.before["labelling"] = lambda: archive.erase(STREAM, reason="test")
    with pytest.raises(romdb.ErasedError, match="while it was copied"):
        RomdbSaver(watched).copy_thread("t", "copy")
    assert stored_bytes(archive) == b""


@pytest.mark.parametrize("as_node", ["answer", "__copy__"])
def test_an_update_of_an_erased_state_is_refused(archive, as_node):
    class Overtaken(RomdbSaver):
        def get_tuple(self, config):
            found = super().get_tuple(config)
            self.delete_thread("t")
            return found

    talk(log_graph(RomdbSaver(archive)), ["SECRET"])
    with refused():
        log_graph(Overtaken(archive)).update_state(config(), {"log": ["x"]} if as_node == "answer" else None, as_node)
    assert stored_bytes(archive) == b""


def test_the_note_of_a_runs_origin_is_neither_stored_nor_left_in_the_callers_config(archive, saver):
    mine = {**config(), "metadata": {}}
    log_graph(saver).invoke({"log": ["a"]}, mine)
    saver.get_tuple(mine)
    assert mine == {**config(), "metadata": {}}
    assert b"__romdb" not in stored_bytes(archive)
