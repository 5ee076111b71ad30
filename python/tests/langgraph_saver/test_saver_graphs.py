"""Real graphs behave as they do with LangGraph's own savers."""

import operator
import random
from typing import Annotated, TypedDict

import pytest
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage
from langgraph.channels.delta import DeltaChannel
from langgraph.channels.transcript import TranscriptChannel
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import END, START, StateGraph
from langgraph.types import Command, Send, interrupt
from saver_support import config, extend, log_graph, noise, talk

from romdb.langgraph import RomdbSaver


class State(TypedDict):
    log: Annotated[list, operator.add]
    delta: Annotated[list, DeltaChannel(extend, snapshot_frequency=7)]
    answer: str


class Question(TypedDict):
    answer: str


def busy_graph(saver):
    """Fans out, and then waits for an answer in a subgraph."""
    asking = StateGraph(Question).add_node("ask", lambda _: {"answer": interrupt("well?")}).add_edge(START, "ask")
    builder = StateGraph(State).add_node("work", lambda item: {"log": [noise(item)], "delta": [item]})
    builder.add_node("asking", asking.compile()).add_node("note", lambda state: {"delta": [state["answer"]]})
    builder.add_conditional_edges(START, lambda state: [Send("work", len(state["log"]) + n) for n in range(3)])
    return builder.add_edge("work", "asking").add_edge("asking", "note").compile(checkpointer=saver)


def outline(snapshot):
    return snapshot.values, snapshot.next, snapshot.metadata["step"], [each.value for each in snapshot.interrupts]


def act(graph, chance, step):
    """Does one of the things that an application does with a thread."""
    state, durability = graph.get_state(config()), chance.choice(["sync", "async", "exit"])
    history, action = list(graph.get_state_history(config())), chance.random()
    past = [each.config for each in history if each.metadata["step"] >= 0]
    if past and action < 0.15:
        graph.update_state(chance.choice(past), {"log": [step], "delta": [step]}, as_node="note")
    elif past and action < 0.3:
        graph.invoke(None, chance.choice(past), durability=durability)
    elif past and action < 0.35:
        graph.update_state(config(), None, as_node=chance.choice(["__copy__", END]))
    elif state.interrupts:
        graph.invoke(Command(resume=f"answer {step}"), config(), durability=durability)
    else:
        graph.invoke({"log": [step], "delta": [step]}, config(), durability=durability)


@pytest.mark.parametrize("seed", range(4))
def test_forks_interrupts_and_subgraphs_give_the_history_of_in_memory_saver(archive, saver, seed):
    graphs = [busy_graph(saver), busy_graph(InMemorySaver())]
    for graph in graphs:
        chance = random.Random(seed)
        for step in range(14):
            act(graph, chance, step)
    saver.copy_thread("t", "copy")
    expected = list(map(outline, graphs[1].get_state_history(config())))
    for thread in ("t", "copy"):
        assert list(map(outline, busy_graph(RomdbSaver(archive)).get_state_history(config(thread)))) == expected


@pytest.mark.parametrize("seed", range(4))
def test_pruning_after_every_run_changes_no_state(saver, seed):
    chance, graphs = random.Random(seed), [busy_graph(saver), busy_graph(InMemorySaver())]
    for step in range(12):
        durability, copies = chance.choice(["sync", "async", "exit"]), chance.random() < 0.2
        for graph in graphs:
            waits = graph.get_state(config()).interrupts
            graph.invoke(Command(resume=str(step)) if waits else {"log": [step]}, config(), durability=durability)
        saver.prune(["t"])
        for graph in graphs if copies else ():
            graph.update_state(config(), None, as_node="__copy__")
        assert outline(graphs[0].get_state(config())) == outline(graphs[1].get_state(config()))


def test_forks_whose_versions_collide_keep_their_own_values(saver):
    graph = log_graph(saver)
    said = talk(graph, "a")
    base = graph.get_state(config()).config
    forks = [graph.update_state(base, {"log": [noise(side)]}, as_node="answer") for side in "lr"]
    assert saver.get(forks[0])["channel_versions"] == saver.get(forks[1])["channel_versions"]
    for side, fork in zip("lr", forks, strict=True):
        assert graph.invoke({"log": ["b"]}, fork)["log"] == [*said, noise(side), "b", "re:b"]


class Chat(TypedDict):
    messages: Annotated[list, TranscriptChannel]


@pytest.mark.parametrize("durability", ["sync", "async", "exit"])
def test_a_transcript_channel_gives_the_messages_that_it_does_with_in_memory_saver(saver, durability):
    def history(saver):
        builder = StateGraph(Chat).add_sequence(
            [
                ("answer", lambda state: {"messages": [AIMessage("draft", id=f"a{state['messages'][-1].id}")]}),
                ("wait", lambda _: {}),
                ("edit", lambda state: {"messages": [AIMessage("final", id=state["messages"][-1].id)]}),
                ("trim", lambda state: {"messages": [RemoveMessage(id=state["messages"][0].id)]}),
            ]
        )
        graph = builder.add_edge(START, "answer").compile(checkpointer=saver)
        for turn in range(3):
            graph.invoke({"messages": [HumanMessage("hello", id=f"h{turn}")]}, config(), durability=durability)
        return [snapshot.values for snapshot in graph.get_state_history(config())]

    found = history(saver)
    assert found == history(InMemorySaver())
    assert [message.id for message in found[0]["messages"]] == ["ah1", "h2", "ah2"]
