"""The SDK's `Session` protocol, over an `ItemStack`."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Iterable, Mapping
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, TypeVar
from uuid import UUID

import romdb
from romdb._archive import require_archive
from romdb._extras import needs
from romdb._stream_names import stream_id
from romdb.openai_agents._stack import ItemStack, Top, compaction_error

with needs("openai-agents"):
    from agents import TResponseInputItem
    from agents.memory import (
        SessionABC,
        SessionSettings,
        await_session_mutation,
        coerce_session_settings,
        resolve_session_limit,
    )

if TYPE_CHECKING:
    from agents.memory.session import _CompactionSnapshot

_Result = TypeVar("_Result")

# The stream, and its count of erased events, at each of this task's last two reads. A forced compaction reads the
# history, has it summarized, reads it again for a rollback, and then replaces it without saying what it had read.
_last_reads: ContextVar[tuple[tuple[str, int], ...]] = ContextVar("romdb_last_reads", default=())


class RomdbSession(SessionABC):
    """The history of one conversation, kept in one stream of `archive`.

        session = RomdbSession("ticket-17", archive, labels={"customer": "4711"})
        await Runner.run(agent, "May I have a refund?", session=session)

    Any number of sessions, in any processes, may have the same id. A write is durable when it returns. A write that is
    cancelled is finished before the cancellation is raised.

    Args:
        session_id: Any text, or an int or a UUID, which is taken as its text. A plain id stays readable in the
            stream's id for good, and any other is hashed.
        archive: The open archive. The session never closes it.
        namespace: The namespace of the stream.
        labels: Labels for the stream, by which it can be found and erased.
        session_settings: The SDK's settings, whose `limit` is the default of `get_items`.
    """

    def __init__(
        self,
        session_id: str | int | UUID,
        archive: romdb.Archive,
        *,
        namespace: str = "openai-agents",
        labels: romdb.Labels | None = None,
        session_settings: SessionSettings | dict[str, Any] | None = None,
    ) -> None:
        if not isinstance(session_id, str | int | UUID):
            raise TypeError(f"a session's id comes first, and is a str, int or UUID, not a {type(session_id).__name__}")
        require_archive(archive)
        if callable(labels):
            raise TypeError('a session has one stream, so give its labels, such as {"customer": 4711}, not a function')
        self.session_id = session_id if isinstance(session_id, str) else str(session_id)
        self.session_settings = coerce_session_settings({} if session_settings is None else session_settings)
        writer = archive if labels is None else archive.labelling(labels)
        self._stack = ItemStack(writer, stream_id(namespace, self.session_id))

    @property
    def stream(self) -> str:
        """The id of the stream that holds the session."""
        return self._stack.stream

    async def get_items(self, limit: int | None = None) -> list[TResponseInputItem]:
        """Return the newest `limit` items, oldest first. A negative limit gives all, as in `SQLiteSession`."""
        limit = resolve_session_limit(limit, self.session_settings)
        self._report_limit(limit)
        top = await asyncio.to_thread(self._stack.top, None if limit is None or limit < 0 else limit)
        if limit != 0:
            _last_reads.set((*_last_reads.get()[-1:], (self.stream, top.erased)))
        return list(top.items.values())

    async def add_items(self, items: list[TResponseInputItem]) -> None:
        """Add all of `items`, or none if it fails."""
        checked = _item_list(items)
        await _write(lambda: self._stack.push(checked))

    async def pop_item(self) -> TResponseInputItem | None:
        """Take the newest item out of the history and return it. The item's event stays, and a pop is recorded."""
        return await self._pop_item_with_validation()

    async def clear_session(self) -> None:
        """Erase the session from the archive's file, popped items included. Its id can then be used again.

        Raises:
            romdb.UntrustedError: The archive's key lacks the role `erase`.
            romdb.ConflictError: A hold keeps the session.
        """
        await _write(lambda: self._stack.erase("the session was cleared"))

    # The SDK's wrappers look for the private members below, which its own sessions have. An SDK that stops looking for
    # them falls back on the four methods above.

    _windowed_get_items = get_items
    _validatable_pop = pop_item

    def _report_limit(self, limit: int | None) -> None:
        """Tell the runner of a limit that a wrapper hides, so that it drops a tool's output whose call is cut off."""
        take_window = getattr(self, "_take_history_window", None)
        if take_window is not None and (window := take_window()) is not None:
            window.limit = limit

    async def _pop_item_with_validation(
        self, validate: Callable[[TResponseInputItem], None] | None = None
    ) -> TResponseInputItem | None:
        """Pop unless `validate` raises. This keeps an `EncryptedSession` with a wrong key from popping everything."""

        def approve(top: Top) -> bool:
            if validate is not None:
                for item in top.items.values():
                    validate(item)
            return True

        popped = await _write(lambda: self._stack.replace(1, [], approve))
        return None if popped is None else next(iter(popped.items.values()), None)

    async def _atomic_replace_items(self, items: list[TResponseInputItem]) -> bool:
        """Replace the history for a forced compaction, which would otherwise erase it and then add `items`."""
        erased_at_reads = {erased for stream, erased in _last_reads.get() if stream == self.stream}

        def approve(top: Top) -> bool:
            if erased_at_reads - {top.erased}:
                raise compaction_error(self.stream, "is not stored: compact again")
            return True

        if self._has_own_storage():
            approve(await asyncio.to_thread(self._stack.top, 1))
            return False
        await _write(lambda: self._stack.replace(None, items, approve))
        return True

    async def _get_compaction_snapshot(self, limit: int, **_options: object) -> _CompactionSnapshot | None:
        """Give an automatic compaction the newest items, and a way to replace them unless they change meanwhile."""
        from agents.memory.session import _CompactionSnapshot

        if self._has_own_storage():
            return None
        newest = await asyncio.to_thread(self._stack.top, limit + 1)
        found = newest.items
        # `limit` is one more than the model saw. If it saw erased items, the server's copy of the turn has them too.
        # A history that is not complete is summarized from the stored items alone.
        is_complete = len(found) <= limit and not (newest.erased and len(found) < limit - 1)
        numbers = list(found)[max(0, len(found) - limit) :]

        async def replace_suffix(start: int, items: list[TResponseInputItem]) -> bool:
            suffix = numbers[start:]
            if not suffix:
                return False
            popped = await _write(lambda: self._stack.replace(len(suffix), items, lambda top: [*top.items] == suffix))
            return popped is not None

        return _CompactionSnapshot([found[seq] for seq in numbers], is_complete, replace_suffix)

    def _has_own_storage(self) -> bool:
        """Whether a subclass changes how items are read or added, which a compaction must not bypass."""
        own = type(self)
        return own.get_items is not RomdbSession.get_items or own.add_items is not RomdbSession.add_items


def _item_list(items: object) -> list[object]:
    # One item and one text can be iterated too, and would be stored as their keys and their letters.
    if isinstance(items, str | bytes | Mapping) or not isinstance(items, Iterable):
        raise TypeError(f"add_items() takes a list of items, not a {type(items).__name__}; put one item in a list")
    listed = list(items)
    for item in listed:
        if item is not None and not isinstance(item, dict):
            raise TypeError(
                f'an item is a dict, such as {{"role": "user", "content": "Hi"}}, not a {type(item).__name__}'
            )
    return listed


async def _write(write: Callable[[], _Result]) -> _Result:
    # The runner looks at the session right after a cancellation, so no write may still be under way by then.
    return await await_session_mutation(asyncio.to_thread(write))
