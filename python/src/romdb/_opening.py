"""Opening an archive, with the key and the trust that the command line would use."""

from __future__ import annotations

import os
from datetime import timedelta

from romdb import _native
from romdb._archive import Archive
from romdb._arguments import StrPath, Trust, duration, trust_bytes
from romdb._decoding import parse
from romdb._errors import NotFoundError
from romdb._keys import Signer, signing
from romdb._reader import Reader
from romdb._reports import RepairReport


def open(
    path: StrPath,
    *,
    create: bool = False,
    key: Signer | StrPath | None = None,
    trust: Trust | None = None,
    origin: str | None = None,
    busy_timeout: float | timedelta | None = None,
) -> Archive:
    """Opens an archive for reading and writing. Other processes may have it open too.

    Args:
        path: The archive's file.
        create: Creates the archive if there is none, with `key` as its root.
        key: A `Key`, a `Signer` or the path of a PEM file. The default is the file that `ROMDB_KEY` names, or else
            `romdb/key.pem` in your config folder. That one is made with your first archive.
        trust: The archive's verifier key, which is needed if `key` is not its root. The default is `ROMDB_TRUST`.
        origin: The name of a new archive, in place of a random one.
        busy_timeout: How many seconds to wait for a lock before raising `BusyError`. The default is 10.
    """
    if path == ":memory:":
        raise ValueError("an archive is always a file; for a throwaway one, use a temporary folder")
    try:
        return Archive(_opening(key, trust, busy_timeout).open(path, create, origin))
    except NotFoundError as error:
        if not create and not os.path.exists(path):
            error.help = "to make a new archive, pass create=True"
        raise


def open_reader(
    path: StrPath,
    *,
    trust: Trust | None = None,
    key: Signer | StrPath | None = None,
    unpinned: bool = False,
    busy_timeout: float | timedelta | None = None,
) -> Reader:
    """Opens an archive for reading. That needs no secret, and changes no byte of the file.

    `trust` says whose archive it is. Without it, `key` must be the archive's root. Both are found as `open` finds them.
    `unpinned` allows reading an archive that neither vouches for, although it may be forged.
    """
    return Reader(_opening(key, trust, busy_timeout).open_reader(path, unpinned))


def repair(
    path: StrPath, *, copy: StrPath | None = None, trust: Trust | None = None, key: Signer | StrPath | None = None
) -> RepairReport:
    """Makes an archive's index anew, and restores damaged bytes from the backup `copy`. No handle may have it open."""
    return parse(RepairReport, _opening(key, trust, None).repair(path, copy))


def _opening(
    key: Signer | StrPath | None, trust: Trust | None, busy_timeout: float | timedelta | None
) -> _native.Opening:
    key = _variable("ROMDB_KEY") if key is None else key
    trust = _variable("ROMDB_TRUST") if trust is None else trust
    trusted = None if trust is None else trust_bytes(trust)
    timeout = None if busy_timeout is None else duration(busy_timeout)
    if isinstance(key, str) and "PRIVATE KEY-----" in key:
        # The error for a missing file would quote the secret.
        raise ValueError("the key is given as PEM text where a path belongs; pass key=romdb.Key.from_pem(text)")
    if key is None or isinstance(key, str | os.PathLike):
        return _native.Opening(None, key, trusted, timeout)
    return _native.Opening(signing(key), None, trusted, timeout)


def _variable(name: str) -> str | None:
    value = os.environ.get(name)
    if value == "":
        raise ValueError(f"{name} is set, but empty")
    return value
