"""Several appends and saves in one commit."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from romdb import _native
from romdb._arguments import Data, data_bytes, event_list
from romdb._decoding import parse
from romdb._results import BatchReceipt

if TYPE_CHECKING:
    from typing_extensions import Self


class Batch:
    """Events and materials that are stored together or not at all. Get one from `Archive.batch`.

    A `with` block commits the batch at its end, unless it raises. No lock is held until then.
    """

    def __init__(self, native: _native.Batch) -> None:
        self._native = native

    def append(self, stream: str, data: Data, *, at: int | None = None) -> None:
        """Adds an event, as `Archive.append` would."""
        self._native.append(stream, [data_bytes(data)], at)

    def append_all(self, stream: str, events: Iterable[Data], *, at: int | None = None) -> None:
        """Adds several events, as `Archive.append_all` would."""
        self._native.append(stream, event_list(events), at)

    def add_material(self, id: str, data: Data) -> None:
        """Adds a material, as `Archive.save_material` would."""
        self._native.add_material(id, data_bytes(data))

    def commit(self) -> BatchReceipt:
        """Stores everything now. Call it yourself if you want the receipts."""
        return parse(BatchReceipt, self._native.commit())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, exception_type: type[BaseException] | None, *_: object) -> None:
        if exception_type is not None:
            self._native.discard()
        elif self._native.is_open():
            self._native.commit()
