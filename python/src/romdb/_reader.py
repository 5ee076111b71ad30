"""Everything that only reads an archive."""

from __future__ import annotations

import builtins
import io
import math
from collections.abc import Callable, Iterable, Iterator
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

from romdb import _events, _native
from romdb._arguments import (
    Age,
    Data,
    Labels,
    StrPath,
    Time,
    data_bytes,
    duration,
    filter_of,
    label_texts,
    require_unsigned,
    text_list,
)
from romdb._decoding import parse, parse_each
from romdb._errors import Error
from romdb._reports import Stats, TrustedKey, VerifyReport
from romdb._results import (
    AnyHit,
    EraseReport,
    Event,
    EventRange,
    ExportSummary,
    History,
    Hold,
    Lookup,
    RomInfo,
    StreamInfo,
)
from romdb._retention import erasure_of
from romdb._rom_file import RomFile
from romdb._runs import GateRequest, Progress, Replay, Run, Status

if TYPE_CHECKING:
    from typing_extensions import Self


def raise_it(error: Error) -> NoReturn:
    """What happens by default to the error of one file among many."""
    raise error


class Reader:
    """An archive that is open for reading. Get one from `romdb.open_reader`. Threads may share it.

    A ROM is named by its id, such as `"material://docs/policy"`, or by its digest, as `"sha256:HEX"`. No bytes are given
    out unless they have the SHA-256 that the ledger names.

    Listings take the same filters: `labels` must all be there, `since` and `until` bound the time, and `by` is the
    name of a key or a subject.
    """

    def __init__(self, handle: _native.Handle, *, is_derived: bool = False) -> None:
        self._handle = handle
        self._is_derived = is_derived

    @property
    def path(self) -> Path:
        """The archive's file."""
        return self._handle.path()

    @property
    def verifier_key(self) -> str:
        """All that an outsider needs to check this archive and its proofs. It is no secret."""
        return self._handle.verifier_key()

    @property
    def is_pinned(self) -> bool:
        """Whether a key from outside the file says whose archive it is."""
        return self._handle.is_pinned()

    def close(self) -> None:
        """Closes the archive. Every write is durable without this.

        A handle from `labelling`, `acting_as` or `compressing` closes with the one that was opened, and not by itself.
        """
        if not self._is_derived:
            self._handle.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<romdb.{type(self).__name__} {str(self.path)!r}{' (closed)' if self._handle.is_closed() else ''}>"

    # Frameworks copy the settings that they are given. A handle never changes, so it is its own copy.
    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, _: object) -> Self:
        return self

    def __reduce__(self) -> NoReturn:
        raise TypeError("an open archive cannot be pickled; pass its path, and open that")

    # ROMs

    def load(self, rom: str, *, expect: str | None = None) -> bytes:
        """A ROM's bytes, once their SHA-256 and their signature are checked. Past 256 MiB, use `open_rom`.

        With `expect`, the ROM must also have that digest.
        """
        return self._handle.load(rom, expect)

    def open_rom(self, rom: str) -> io.BufferedReader:
        """A ROM of any size, as a binary file that can seek."""
        return io.BufferedReader(RomFile(self._handle.open_rom(rom)))

    def info(self, rom: str) -> RomInfo:
        """What the ledger says of a ROM, which may be erased."""
        return parse(RomInfo, self._handle.info(rom))

    def list(
        self,
        prefix: str = "",
        *,
        labels: Labels | None = None,
        since: Time | None = None,
        until: Time | None = None,
        by: str | None = None,
    ) -> Iterator[RomInfo]:
        """The ROMs whose ids begin with `prefix`, in the order of their ids."""
        return parse_each(RomInfo, self._handle.list(prefix, filter_of(labels, since, until, by)))

    def look_up(self, digests: Iterable[str]) -> Iterator[Lookup]:
        """Whether the archive has each digest."""
        return parse_each(Lookup, self._handle.look_up(text_list(digests)))

    def grep_all(
        self, pattern: str, prefix: str = "", *, regex: bool = False, ignore_case: bool = False
    ) -> Iterator[AnyHit]:
        """The lines that have `pattern`, in the ROMs, streams and runs whose ids begin with `prefix`."""
        return parse_each(AnyHit, self._handle.grep_all(pattern, prefix, regex, ignore_case))

    def write_folder(
        self, prefix: str, folder: StrPath, *, on_failure: Callable[[Error], object] = raise_it
    ) -> ExportSummary:
        """Writes the ROMs under `prefix` as files. No file is overwritten.

        The first file that fails raises its error. To go on with the others, give `on_failure`.
        """
        return parse(ExportSummary, self._handle.write_folder(prefix, folder, on_failure))

    def load_history(self, rom: str) -> History:
        """A chat history, with its turns."""
        return parse(History, self._handle.load_history(rom))

    def original(self, rom: str) -> bytes:
        """The source of an imported history, byte for byte."""
        return self._handle.original(rom)

    # Streams

    def events(
        self, stream: str, *, start: int = 0, end: int | None = None, last: int | None = None, reverse: bool = False
    ) -> Iterator[Event]:
        """A stream's events from number `start`, without number `end`. They are read as they are needed.

        `last` keeps only that many, from the end. `reverse` gives the newest first. Neither takes longer in a long
        stream. If the stream does not exist, iterating raises `NotFoundError`. Up to 256 events are read
        ahead, so an iterator may still give some that were erased after it began.
        """
        require_unsigned(start=start, end=end, last=last)
        return _events.stored(self._handle.events(stream, start, end, last, False), reverse=reverse)

    def follow(
        self, stream: str, *, start: int = 0, last: int | None = None, timeout: float | timedelta | None = None
    ) -> Iterator[Event]:
        """As `events`, and then waits for new ones, until none has come for `timeout` seconds.

        The stream need not exist yet.
        """
        require_unsigned(start=start, last=last)
        seconds = math.inf if timeout is None else duration(timeout).total_seconds()
        return _events.followed(self._handle.events(stream, start, None, last, True), seconds)

    def event(self, stream: str, seq: int) -> Event:
        """One event, which may be erased."""
        require_unsigned(seq=seq)
        return _events.event_of(self._handle.event(stream, seq))

    def streams(
        self,
        prefix: str = "",
        *,
        labels: Labels | None = None,
        since: Time | None = None,
        until: Time | None = None,
        by: str | None = None,
    ) -> Iterator[StreamInfo]:
        """The streams whose ids begin with `prefix`, in the order of their ids."""
        return parse_each(StreamInfo, self._handle.streams(prefix, filter_of(labels, since, until, by)))

    def stream_info(self, stream: str) -> StreamInfo:
        """A stream's length, labels and times."""
        return parse(StreamInfo, self._handle.stream_info(stream))

    # Retention

    def labels(self, id: str) -> builtins.list[str]:
        """The labels of a ROM, a run or a stream, each as `"key=value"`."""
        return parse(list[str], self._handle.labels(id))

    def labelled(self, label: Labels) -> builtins.list[str]:
        """The ids of the ROMs, runs and streams that have one label."""
        texts = label_texts(label)
        if len(texts) != 1:
            raise ValueError(f"labelled() takes one label, not {len(texts)}")
        return parse(list[str], self._handle.labelled(texts[0]))

    def holds(self) -> builtins.list[Hold]:
        """The holds that are in force."""
        return parse(list[Hold], self._handle.holds())

    def erase_dry_run(
        self,
        *targets: str | EventRange,
        labels: Labels | None = None,
        older_than: Age | None = None,
        all_names: bool = False,
        all_versions: bool = False,
        this_name: bool = False,
        skip_held: bool = False,
    ) -> EraseReport:
        """What `Archive.erase` would take, or its refusal. Nothing changes."""
        erasure = erasure_of(targets, labels, older_than, all_names, all_versions, this_name, skip_held)
        return parse(EraseReport, self._handle.erase_dry_run(erasure))

    # Runs

    def run(self, run: str) -> Run:
        """The run that has this id. `Host.run` starts one."""
        return parse(Run, self._handle.run(run))

    def runs(
        self,
        *,
        status: Status | None = None,
        plan: str | None = None,
        labels: Labels | None = None,
        since: Time | None = None,
        until: Time | None = None,
        by: str | None = None,
    ) -> Iterator[Run]:
        """The runs, or only those with a status or of a plan."""
        return parse_each(Run, self._handle.runs(status, plan, filter_of(labels, since, until, by)))

    def timeline(self, run: str) -> builtins.list[Progress]:
        """What happened in a run, with times, people, arguments and values."""
        return [parse(Progress, event) for event in self._handle.timeline(run)]

    def gate(self, gate: str) -> GateRequest:
        """What an approver needs to decide the gate that `Run.gate` names."""
        return parse(GateRequest, self._handle.gate(gate))

    def replay(self, dump: str) -> Replay:
        """Executes a dumped run again from its records alone. `Host.replay` also calls the pure capabilities."""
        return parse(Replay, self._handle.replay(dump))

    # Audits

    def verify(
        self,
        *,
        deep: bool = False,
        since: Data | None = None,
        threads: int = 0,
        progress: Callable[[int, int], object] | None = None,
    ) -> VerifyReport:
        """Checks every byte, signature and index row. Damage is in the report, and does not raise. Ctrl-C stops it.

        Args:
            deep: Also parses every plan and history, and executes every run again from its records.
            since: A `checkpoint` that was kept from earlier, which the archive must extend.
            threads: How many threads scan. The default is one for each core.
            progress: Is told, on the calling thread, how many leaves are checked and how many there are.
        """
        kept = None if since is None else data_bytes(since)
        return parse(VerifyReport, self._handle.verify(deep, kept, threads, progress))

    def checkpoint(self) -> str:
        """A few signed lines that stand for everything so far. Kept elsewhere, they show up an older or forged file."""
        return self._handle.checkpoint()

    def prove(self, rom: str) -> str:
        """The proof of a ROM, for `romdb.check_proof`."""
        return self._handle.prove(rom)

    def prove_event(self, stream: str, seq: int) -> str:
        """The proof of one event, for `romdb.check_event_proof`. It shows nothing of the other events."""
        return self._handle.prove_event(stream, seq)

    def prove_prefix(self, prefix: str) -> str:
        """One proof of all the ROMs under `prefix`, for `romdb.check_prefix_proof`."""
        return self._handle.prove_prefix(prefix)

    def prove_since(self, checkpoint: Data) -> str:
        """The proof that the ledger has only grown since `checkpoint`, for `romdb.check_consistency_proof`."""
        return self._handle.prove_since(data_bytes(checkpoint))

    def keys(self) -> builtins.list[TrustedKey]:
        """The keys that the root has added, revoked ones too."""
        return parse(list[TrustedKey], self._handle.keys())

    def stats(self) -> Stats:
        """How much the archive holds of each kind."""
        return parse(Stats, self._handle.stats())

    def backup(self, path: StrPath) -> VerifyReport:
        """Writes a verified copy to a new file, while writers go on."""
        return parse(VerifyReport, self._handle.backup(path))
