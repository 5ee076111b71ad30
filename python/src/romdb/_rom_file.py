"""A ROM as a binary file."""

from __future__ import annotations

import io
import operator
import os
import sys
from typing import TYPE_CHECKING

from romdb import _native

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer


class RomFile(io.RawIOBase):
    """Reads and seeks in a ROM. No byte is given before it has been checked."""

    def __init__(self, native: _native.RomFile) -> None:
        self._native: _native.RomFile | None = native
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def readinto(self, buffer: WriteableBuffer, /) -> int:
        view = memoryview(buffer).cast("B")
        data = self._read(len(view))
        view[: len(data)] = data
        return len(data)

    def readall(self) -> bytes:
        return b"".join(iter(lambda: self._read(sys.maxsize), b""))

    def seek(self, offset: int, whence: int = os.SEEK_SET, /) -> int:
        origins = {os.SEEK_SET: 0, os.SEEK_CUR: self._position, os.SEEK_END: self._open().size()}
        if whence not in origins or origins[whence] + offset < 0:
            raise ValueError(f"cannot seek to {offset} with whence={whence}")
        self._position = origins[whence] + operator.index(offset)
        return self._position

    def close(self) -> None:
        # This lets go of the archive's file.
        self._native = None
        super().close()

    def _read(self, size: int) -> bytes:
        data = self._open().read(self._position, size)
        self._position += len(data)
        return data

    def _open(self) -> _native.RomFile:
        if self._native is None:
            raise ValueError("I/O operation on closed file")
        return self._native
