"""A LangGraph checkpointer that keeps its threads in a romdb archive.

    graph = builder.compile(checkpointer=RomdbSaver(archive))

docs/langgraph.md describes its use and the stored layout.
"""

from romdb import _extras

with _extras.needs("langgraph"):
    from romdb.langgraph._saver import RomdbSaver

__all__ = ["RomdbSaver"]
