"""The saver's arguments: the archive, and a function that gives labels."""

import pytest
from saver_support import config, log_graph, log_of, stored_bytes

import romdb
from romdb.langgraph import RomdbSaver

FUNCTIONS = {
    "KeyError": lambda config: {"customer": config["configurable"]["customer"]},
    "a value of None": lambda config: {"customer": config["configurable"].get("customer")},
    "no labels": lambda config: {name: value for name, value in config["configurable"].items() if name == "customer"},
}
each_function = pytest.mark.parametrize("labels", FUNCTIONS.values(), ids=FUNCTIONS)


def test_a_path_is_refused_at_once():
    with pytest.raises(TypeError, match=r"romdb\.open"):
        RomdbSaver("a.romdb")


@each_function
def test_time_travel_keeps_the_labels_that_a_snapshots_config_cannot_give(archive, labels):
    graph = log_graph(RomdbSaver(archive, labels=labels))
    graph.invoke({"log": ["a"]}, config(customer="4711"))
    latest, before_answer, _ = graph.get_state_history(config())
    assert graph.invoke(None, before_answer.config) == {"log": ["a", "re:a"]}
    graph.update_state(latest.config, {"log": ["b"]})
    assert log_of(graph) == ["a", "re:a", "b"]
    archive.erase(labels={"customer": "4711"}, reason="test")
    assert stored_bytes(archive) == b""


@each_function
@pytest.mark.parametrize("earlier", ["nothing", "unlabelled", "erased"])
def test_a_thread_is_not_stored_without_labels_of_its_own(archive, saver, labels, earlier):
    graph = log_graph(RomdbSaver(archive, labels=labels))
    if earlier == "unlabelled":
        log_graph(saver).invoke({"log": ["a"]}, config())
    elif earlier == "erased":
        graph.invoke({"log": ["a"]}, config(customer="4711"))
        saver.delete_thread("t")
    before = stored_bytes(archive)
    with pytest.raises(romdb.InvalidError, match="`labels` function"):
        graph.invoke({"log": ["b"]}, config())
    assert stored_bytes(archive) == before
