"""Laying out records as the next events of a stream."""

from __future__ import annotations

import secrets
from collections.abc import Mapping

from romdb.langgraph._records import (
    Blob,
    Checkpoint,
    Content,
    History,
    Owner,
    Piece,
    Place,
    Record,
    Writes,
    encode,
    encode_start,
)
from romdb.langgraph._sharing import Stored, split

# romdb may store an event against one of the 16 before it, which then cannot be erased alone. This many small events
# keep all that follows independent of all before, so that a rewrite can be compressed. It is no part of the format.
START_EVENTS = 16
# The most that an event holds. A larger state shares nothing, so that romdb refuses it now and not at a later step.
_MOST_STATE_BYTES = 64 << 20


class Draft:
    """Events that are right only if the first gets the number `first`, and the greatest id before it is `seen`."""

    def __init__(self, first: int, seen: str | None, epoch: int) -> None:
        self.first, self._seen, self._epoch = first, seen, epoch
        self.events: list[bytes] = []
        self.last_record: Record | None = None
        self._body: list[bytes] = []
        self._body_size = 0

    @classmethod
    def starting_anew(cls, first: int, epoch: int) -> Draft:
        """A draft that makes void whatever the stream has before `first`."""
        draft = cls(first, None, epoch)
        draft.events += [encode_start(first, epoch, secrets.token_hex(8))] * START_EVENTS
        return draft

    def add(self, owner: Owner, content: Writes[Blob] | History[Blob]) -> None:
        """Adds a record that holds all its values itself."""
        self._finish(owner, content.map(self._place))

    def add_checkpoint(
        self, owner: Owner, checkpoint: Checkpoint[Blob], earlier: Mapping[str, Stored]
    ) -> dict[str, Stored]:
        """Adds a checkpoint whose channels may share bytes with their `earlier` values. Gives the new values."""
        if sum(len(data) for _, data in checkpoint.channels.values()) > _MOST_STATE_BYTES:
            earlier = {}
        channels = {name: self._place(blob, earlier.get(name)) for name, blob in checkpoint.channels.items()}
        self._finish(owner, checkpoint.map(self._place, channels))
        return {name: Stored(data, channels[name].pieces) for name, (_, data) in checkpoint.channels.items()}

    @property
    def _seq(self) -> int:
        return self.first + len(self.events)

    def _place(self, blob: Blob, earlier: Stored | None = None) -> Place:
        pieces = []
        for part in split(blob[1], earlier):
            if isinstance(part, Piece):
                pieces.append(part)
            elif part:
                pieces.append(Piece(self._seq, self._body_size, len(part)))
                self._body.append(part)
                self._body_size += len(part)
        return Place(blob[0], pieces)

    def _finish(self, owner: Owner, content: Content[Place]) -> None:
        self.last_record = Record(self._seq, owner, self._epoch, self._seen, content)
        self.events.append(encode(self.last_record, self._body))
        self._seen, self._body, self._body_size = self.last_record.greatest_id, [], 0
