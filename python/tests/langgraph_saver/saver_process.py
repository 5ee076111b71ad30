"""The other process of the tests: `saver_process.py ARCHIVE KEY_FILE ROLE [ARGUMENT]`."""

import os
import signal
import sys
from typing import TypedDict

from langgraph.graph import START, StateGraph
from langgraph.types import Command, interrupt
from saver_support import Watched, config, log_graph, noise, put, talk

import romdb
from romdb.langgraph import RomdbSaver


class Refund(TypedDict, total=False):
    order: str
    amount: int
    outcome: str


def look_up(state):
    print("looked up", flush=True)
    return {"amount": 40}


def decide(state):
    return {"outcome": f"{interrupt('Refund?')}: {state['amount']} for {state['order']}"}


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def main(path, key_file, role, argument=None):
    archive = Watched(romdb.open(path, key=key_file))
    saver = RomdbSaver(archive)
    refunds = StateGraph(Refund).add_sequence([look_up, decide]).add_edge(START, "look_up").compile(checkpointer=saver)
    if role == "ask":
        refunds.invoke({"order": "A-17"}, config())
        die()
    elif role == "resume":
        print(refunds.invoke(Command(resume="approved"), config())["outcome"])
    elif role in ("prune", "delete_for_runs"):
        archive.before[argument] = die
        getattr(saver, role)(["t"] if role == "prune" else ["old"])
    elif role == "talk":
        print("ready", flush=True)
        talk(log_graph(saver, int(argument)), map(noise, range(25)))
    elif role == "put":
        print("ready", flush=True)
        sys.stdin.read()
        put_many(saver, argument)


def put_many(saver, writer):
    for number in range(30):
        at = put(
            saver, f"{number:02}{writer}", {"x": noise(writer, 900 + 600 * number)}, parent=f"{number - 1:02}{writer}"
        )
        saver.put_writes(at, [("x", number)], writer)


if __name__ == "__main__":
    main(*sys.argv[1:])
