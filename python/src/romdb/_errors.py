"""The exceptions: one class for each kind of error that the library has."""

from __future__ import annotations

import json
from typing import Any, ClassVar

from romdb._decoding import decode
from romdb._messages import printable
from romdb._results import EraseChoice, Location


class Error(Exception):
    """Anything that romdb refuses or cannot do. Match on the class, `cause` or `code`: the message may change."""

    kind: ClassVar[str]
    """The sort of failure, as the command line's JSON names it."""
    code: str = ""
    """A string for logs and other programs, which is AIKernel's where it has one."""
    cause: str | None = None
    """The particular reason, such as `"rom_not_found"`, where romdb knows one."""
    detail: Any = None
    """The value that some causes carry. For `"next_event"` it is the stream's next number."""
    help: str | None = None
    """What to do next."""
    location: Location | None = None
    """Where in a plan or another text the fault is."""
    choice: EraseChoice | None = None
    """The other names and versions, if an erasure was refused because it did not say whether they are meant."""

    def __str__(self) -> str:
        message = " ".join(map(str, self.args))
        return printable(f"{message}; {self.help}" if self.help else message)


class InvalidError(Error, ValueError):
    """An argument or a document is malformed."""

    kind = "invalid"


class ConflictError(Error):
    """The request contradicts what is stored: a name has other bytes, a gate is decided, or a hold is in the way."""

    kind = "conflict"


class NotFoundError(Error, LookupError):
    """There is no such ROM, stream, run or file. `cause` tells which."""

    kind = "not_found"


class ErasedError(Error):
    """The content was there, and has been erased."""

    kind = "erased"


class CorruptError(Error):
    """Bytes are damaged, or do not match their hash."""

    kind = "corrupt"


class UntrustedError(Error):
    """A key is unknown, revoked or lacks a role, or a signature does not verify."""

    kind = "untrusted"


class DivergedError(Error):
    """A replay took another course than its run, or two histories of an archive differ."""

    kind = "diverged"


class BusyError(Error):
    """Another process or thread holds a lock. It is worth trying again."""

    kind = "busy"


class LimitError(Error, ValueError):
    """The input is past a stated limit."""

    kind = "limit"


class UnsupportedVersionError(Error):
    """A later romdb wrote the file."""

    kind = "unsupported_version"


class IoError(Error, OSError):
    """The disk, the operating system or a signer failed."""

    kind = "io"


class InternalError(Error):
    """A bug in romdb. It says nothing about your data."""

    kind = "internal"


_CLASSES = {error_class.kind: error_class for error_class in Error.__subclasses__()}


def from_json(text: str) -> Error:
    """The exception for an error that the native module describes."""
    described = json.loads(text)
    error = _CLASSES[described["kind"]](described["message"])
    cause = described["cause"] or {}
    error.code, error.help = described["code"], described["help"]
    error.cause, error.detail = cause.get("name"), cause.get("detail")
    if described["location"]:
        error.location = decode(Location, described["location"])
    if described["choice"]:
        error.choice = decode(EraseChoice, described["choice"])
    if isinstance(error, OSError):
        error.errno = described["errno"]
    return error
