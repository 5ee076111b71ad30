"""Everything that writes to an archive, apart from driving runs."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

from romdb._arguments import (
    Age,
    Data,
    Labels,
    StrPath,
    Time,
    data_bytes,
    event_list,
    label_texts,
    read_method,
    text_list,
    time_text,
    wrong_type,
)
from romdb._batch import Batch
from romdb._decoding import parse
from romdb._errors import Error
from romdb._keys import public_key_text
from romdb._reader import Reader, raise_it
from romdb._reports import Compaction
from romdb._results import Appended, EraseReport, EventRange, Hold, ImportSummary, Role, Saved, Turn
from romdb._retention import erasure_of, hold_target
from romdb._runs import Answer, Run, Value, approval

if TYPE_CHECKING:
    from _typeshed import SupportsRead


class Archive(Reader):
    """An archive that is open for reading and writing. Get one from `romdb.open`. Threads may share it.

    Every write is signed, and is on disk when its call returns. A name is written once: saving the same bytes again
    changes nothing, and other bytes raise `ConflictError`.
    """

    # Handles

    def labelling(self, labels: Labels) -> Archive:
        """A handle that gives `labels` to every ROM, stream and run that it writes, in the same commit.

        A label stays in the ledger for good, so use an opaque id and never a name or an address.
        """
        return Archive(self._handle.derive(label_texts(labels), None, None), is_derived=True)

    def acting_as(self, subject: str) -> Archive:
        """A handle whose writes record the user for whom they are made."""
        return Archive(self._handle.derive([], subject, None), is_derived=True)

    def compressing(self, compress: bool) -> Archive:
        """A handle that compresses everything, or nothing. By default, streams, folders and imports are compressed."""
        return Archive(self._handle.derive([], None, compress), is_derived=True)

    # Streams

    def append(self, stream: str, data: Data, *, at: int | None = None) -> Appended:
        """Appends one event of up to 64 MiB. The first event makes the stream.

        `at` is the number that the event must get, which makes the call safe to repeat. The same bytes at that number
        change nothing. Anything else raises `ConflictError`, whose `detail` is the stream's next number.
        """
        return parse(Appended, self._handle.append(stream, [data_bytes(data)], at))

    def append_all(self, stream: str, events: Iterable[Data], *, at: int | None = None) -> Appended:
        """Appends several events, all or none. `at` is the number of the first."""
        return parse(Appended, self._handle.append(stream, event_list(events), at))

    def batch(self) -> Batch:
        """Collects events of several streams, and materials, for one commit."""
        return Batch(self._handle.batch())

    # ROMs

    def save_material(self, id: str, data: Data) -> Saved:
        """Saves up to 256 MiB under a `material://` id. `save_file` and `save_from` take up to 1 TiB."""
        return parse(Saved, self._handle.save_material(id, data_bytes(data)))

    def save_file(self, id: str, path: StrPath) -> Saved:
        """Saves a file as a material, in little memory."""
        return parse(Saved, self._handle.save_file(id, path))

    def save_from(self, id: str, file: SupportsRead[bytes]) -> Saved:
        """Saves the rest of a binary file object as a material, in little memory."""
        return parse(Saved, self._handle.save_from(id, read_method(file)))

    def save_folder(
        self, prefix: str, folder: StrPath, *, on_failure: Callable[[Error], object] = raise_it
    ) -> ImportSummary:
        """Saves each file of a folder under a prefix, such as `"material://docs/2026/"`.

        The first file that fails raises its error, and what is saved by then stays. To go on with the other files, give
        `on_failure`. What is skipped, such as a link, is logged as a warning.
        """
        return parse(ImportSummary, self._handle.save_folder(prefix, folder, on_failure))

    def save_history(self, id: str, history: Iterable[Turn] | Data, *, generated_at: Time | None = None) -> Saved:
        """Saves a chat under a `history://` id: its turns, or a history's Markdown or JSON."""
        time = time_text(generated_at)
        if isinstance(history, Data):
            return parse(Saved, self._handle.save_history(id, data_bytes(history), time))
        turns = [_turn_row(turn) for turn in history]
        return parse(Saved, self._handle.save_turns(id, turns, time))

    def import_from(
        self, path: StrPath, *, namespace: str | None = None, on_failure: Callable[[Error], object] = raise_it
    ) -> ImportSummary:
        """Imports a chat export, a coding agent's transcripts or a folder of ROMs. Failures are as in `save_folder`."""
        return parse(ImportSummary, self._handle.import_from(path, namespace, on_failure))

    # Retention

    def label(self, id: str, labels: Labels) -> bool:
        """Gives labels to a ROM, a run or a stream that exists. False if it had them all."""
        return self._handle.label(id, label_texts(labels))

    def erase(
        self,
        *targets: str | EventRange,
        reason: str,
        labels: Labels | None = None,
        older_than: Age | None = None,
        all_names: bool = False,
        all_versions: bool = False,
        this_name: bool = False,
        skip_held: bool = False,
    ) -> EraseReport:
        """Removes content from the file for good. Names, labels and hashes stay. The key needs the role `erase`.

        Args:
            targets: Ids of ROMs, finished runs and streams, and ranges of events. With `labels` or `older_than`, they
                are the ids and prefixes in which to look, and the default is the whole archive.
            reason: Why. It stays in the ledger for good.
            labels: Erases whatever has all of these.
            older_than: Erases whatever is at least this old.
            all_names: Also erases the other names that have the same bytes.
            all_versions: Also erases the other versions of a conversation.
            this_name: Leaves those other names and versions. If there are any, one of these three is needed.
            skip_held: With `labels` or `older_than`, erases what is not held. Otherwise one hold stops everything.
        """
        erasure = erasure_of(targets, labels, older_than, all_names, all_versions, this_name, skip_held)
        return parse(EraseReport, self._handle.erase(erasure, reason))

    def hold(
        self, id: str | None = None, *, label: Labels | None = None, least_age: Age | None = None, reason: str
    ) -> bool:
        """Keeps an id, whatever has a label, or whatever is younger than an age from being erased.

        It needs the root key. False if that hold was there already.
        """
        return self._handle.hold(*hold_target(id, label, least_age), reason)

    def release(
        self, id: str | None = None, *, label: Labels | None = None, least_age: Age | None = None, reason: str
    ) -> list[Hold]:
        """Ends the holds that `hold` placed with the same target, and gives them."""
        return parse(list[Hold], self._handle.release(*hold_target(id, label, least_age), reason))

    def acknowledge(self, indexes: Iterable[int], *, reason: str) -> None:
        """Accepts, as the root, the improper erasures that `verify` found at these indexes of the ledger."""
        self._handle.acknowledge(list(indexes), reason)

    def compact(self) -> Compaction:
        """Replaces the file with a verified copy that has no unused space. No other handle may have it open."""
        return parse(Compaction, self._handle.compact())

    # Runs

    def approve(self, gate: str, *, reason: str, changes: Value | None = None) -> Run:
        """Approves a gate. The run goes on when a host resumes it.

        `changes` is written over the run's value, and a member that is `None` removes its key.
        """
        return parse(Run, self._handle.decide(gate, approval(reason, changes)))

    def reject(self, gate: str, *, reason: str) -> Run:
        """Rejects a gate, which ends its run."""
        return parse(Run, self._handle.decide(gate, Answer(False, reason)))

    def submit(self, decision: Data) -> Run:
        """Records a decision that an approver signed elsewhere, with `GateRequest.approve` or `reject`."""
        return parse(Run, self._handle.submit(data_bytes(decision)))

    def cancel(self, run: str, *, reason: str) -> Run:
        """Ends a run that has not ended."""
        return parse(Run, self._handle.cancel(run, reason))

    def dump(self, run: str) -> Saved:
        """Freezes a finished or suspended run as a `dump://` ROM, which can be replayed."""
        return parse(Saved, self._handle.dump(run))

    # Keys

    def public_key(self) -> str:
        """The key that this handle signs with."""
        return self._handle.public_key()

    def check_role(self, role: Role) -> None:
        """Raises `UntrustedError` unless this handle's key has `role`."""
        self._handle.check_role(role)

    def add_key(self, name: str, public_key: str | bytes, roles: Iterable[Role] | Role) -> None:
        """Lets another key sign from now on. It needs the root key."""
        self._handle.add_key(name, public_key_text(public_key), text_list(roles))

    def revoke_key(self, name: str, *, since: int | None = None) -> None:
        """Distrusts a key from now on. For a stolen key, `since` is the ledger index from which its work is distrusted."""
        self._handle.revoke_key(name, since)


def require_archive(archive: Archive) -> Archive:
    """`archive`, unless it is something else, such as a path."""
    if not isinstance(archive, Archive):
        raise TypeError(f"this needs an Archive, as romdb.open(path) gives, and not a {type(archive).__name__}")
    return archive


def _turn_row(turn: Turn) -> tuple[str, str, str | None]:
    if not isinstance(turn, Turn):
        raise wrong_type("a romdb.Turn", turn)
    return turn.role, turn.content, time_text(turn.timestamp)
