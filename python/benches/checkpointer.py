"""Runs one LangGraph chat thread with RomdbSaver and with SqliteSaver, and prints their times, sizes and ratios.

    python python/benches/checkpointer.py [--turns 150] [--rounds 5] [--folder FOLDER]

Each saver has its defaults and a new file. The rounds alternate, and the figures are medians. The messages are the
prose of Python's language reference, with no line used twice, so they compress as ordinary text does.
"""

import argparse
import gc
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any, NamedTuple

from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, MessagesState, StateGraph

import romdb
from romdb.langgraph import RomdbSaver

QUESTION_CHARACTERS = 400
ANSWER_CHARACTERS = 1600
CONFIG: RunnableConfig = {"configurable": {"thread_id": "chat"}}
KEY = romdb.Key.generate()

Opener = Callable[[Path], AbstractContextManager[BaseCheckpointSaver[Any]]]


class Figures(NamedTuple):
    """What one round measures."""

    thread_seconds: float
    megabytes: float
    reopen_and_load_ms: float
    list_all_seconds: float


@contextmanager
def open_romdb(path: Path) -> Iterator[BaseCheckpointSaver[Any]]:
    with romdb.open(path, create=True, key=KEY) as archive:
        yield RomdbSaver(archive)


def open_sqlite(path: Path) -> AbstractContextManager[BaseCheckpointSaver[Any]]:
    return SqliteSaver.from_conn_string(str(path))


def conversation(turns: int) -> list[tuple[str, str]]:
    """A question and an answer for each turn. Once the prose runs out, it is used again in reverse."""
    lines = dict.fromkeys(" ".join(line.split()) for topic in topics.values() for line in topic.splitlines())
    prose = " ".join(lines)
    step = QUESTION_CHARACTERS + ANSWER_CHARACTERS
    text = (prose + prose[::-1]) * (1 + turns * step // len(prose))
    starts = range(0, turns * step, step)
    return [(text[at : at + QUESTION_CHARACTERS], text[at + QUESTION_CHARACTERS : at + step]) for at in starts]


def measure(opener: Opener, turns: list[tuple[str, str]], parent: Path | None) -> Figures:
    """Runs the thread in a new file. Its time includes making and closing the file."""

    def answer(state: MessagesState) -> dict[str, Any]:
        return {"messages": [AIMessage(turns[len(state["messages"]) // 2][1])]}

    builder = StateGraph(MessagesState).add_node(answer).add_edge(START, "answer")
    gc.collect()
    with tempfile.TemporaryDirectory(dir=parent) as folder:
        path = Path(folder, "checkpoints")
        began = time.perf_counter()
        with opener(path) as saver:
            graph = builder.compile(checkpointer=saver)
            for question, _ in turns:
                graph.invoke({"messages": [HumanMessage(question)]}, CONFIG)
        written = time.perf_counter()
        with opener(path) as saver:
            latest = saver.get(CONFIG)
            loaded = time.perf_counter()
            count = sum(1 for _ in saver.list(CONFIG))
            listed = time.perf_counter()
        assert latest is not None and count == 3 * len(turns)
        assert [message.content for message in latest["channel_values"]["messages"]] == [*sum(turns, ())]
        size = sum(file.stat().st_size for file in Path(folder).iterdir())
    return Figures(written - began, size / 1e6, (loaded - written) * 1e3, listed - loaded)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--turns", type=int, default=150)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--folder", type=Path, help="where the files go, and so on which file system")
    options = parser.parse_args()

    turns = conversation(options.turns)
    rounds: dict[Opener, list[Figures]] = {open_romdb: [], open_sqlite: []}
    for opener in rounds:
        measure(opener, turns[:5], options.folder)
    for number in range(options.rounds):
        for opener in list(rounds)[:: -1 if number % 2 else 1]:
            rounds[opener].append(measure(opener, turns, options.folder))

    text_size = sum(len((question + answer).encode()) for question, answer in turns)
    print(f"{options.turns} turns, {text_size / 1e3:.0f} KB of text; medians of {options.rounds} rounds")
    print(f"{'':28}{'RomdbSaver':>12}{'SqliteSaver':>13}{'ratio':>8}")
    names = ("The thread, s", "The file, MB", "Opening and the latest, ms", "Listing every checkpoint, s")
    for column, name in enumerate(names):
        ours, theirs = (statistics.median(figures[column] for figures in rounds[opener]) for opener in rounds)
        print(f"{name:28}{ours:12.2f}{theirs:13.2f}{ours / theirs:8.3f}")


if __name__ == "__main__":
    main()
