"""Choosing which bytes of a channel's new value to leave in the earlier events that have them already.

romdb would store a repeated state compactly too, but only after hashing and compressing all of it. Naming the earlier
bytes makes the cost of an append follow what was added. These choices are no part of the format.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from romdb.langgraph._records import Piece

# Fewer bytes than this are copied, since a piece costs its reader one more event.
_LEAST_PIECE_BYTES = 512
# A serialized list begins with its length, so the search for what is shared begins after that.
_HEAD_BYTES = 16
# Long enough to reach past what all serialized messages begin with.
_PROBE_BYTES = 256
# A piece is copied once the value from there on is this many times as long. So a value of n bytes has O(log n) pieces,
# and each byte is copied O(log n) times.
_MERGE_RATIO = 8


class Stored(NamedTuple):
    """The bytes of a value, and the pieces that hold them."""

    data: bytes
    pieces: Sequence[Piece]


def split(new: bytes, old: Stored | None) -> Sequence[bytes | Piece]:
    """`new` as pieces of `old`, and bytes that must be stored."""
    if old is None or len(new) < _LEAST_PIECE_BYTES:
        return [new]
    if new == old.data:
        return old.pieces
    start = old.data.find(new[_HEAD_BYTES : _HEAD_BYTES + _PROBE_BYTES])
    if start < 0:
        return [new]
    length = _common_length(memoryview(new)[_HEAD_BYTES:], old.data, start)
    kept: list[Piece] = []
    end = _HEAD_BYTES
    for piece in _slice(old.pieces, start, start + length):
        if piece.length < _LEAST_PIECE_BYTES or piece.length * _MERGE_RATIO <= len(new) - end:
            break
        kept.append(piece)
        end += piece.length
    return [new[:_HEAD_BYTES], *kept, new[end:]] if kept else [new]


def _common_length(new: memoryview, old: bytes, start: int) -> int:
    """How many bytes at the beginning of `new` are in `old` at `start`."""
    low, high = 0, min(len(new), len(old) - start)
    while low < high:
        middle = (low + high + 1) // 2
        if old.startswith(new[low:middle], start + low):
            low = middle
        else:
            high = middle - 1
    return low


def _slice(pieces: Sequence[Piece], start: int, end: int) -> list[Piece]:
    """The pieces for the bytes `start..end` of a value."""
    sliced, position = [], 0
    for seq, offset, length in pieces:
        low, high = max(start - position, 0), min(end - position, length)
        if low < high:
            sliced.append(Piece(seq, offset + low, high - low))
        position += length
    return sliced
