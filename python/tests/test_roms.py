"""Materials, files, folders and histories."""

import hashlib
import io
import json
import os
import random
import zipfile
from datetime import datetime, timedelta, timezone
from pathlib import Path

import pytest

import romdb

ID = "material://docs/a"


def test_a_name_is_written_once_and_read_by_id_or_digest(archive):
    saved = archive.save_material(ID, "Refunds need an approval.")
    assert saved.digest == "sha256:" + hashlib.sha256(b"Refunds need an approval.").hexdigest()
    assert archive.load(saved.digest) == archive.load(ID, expect=saved.digest) == b"Refunds need an approval."
    assert not archive.save_material(ID, b"Refunds need an approval.").created
    with pytest.raises(romdb.ConflictError):
        archive.save_material(ID, b"other")
    absent = "sha256:" + "0" * 64
    with pytest.raises(romdb.CorruptError):
        archive.load(ID, expect=absent)
    assert [found.status for found in archive.look_up([saved.digest, absent])] == ["present", "absent"]
    assert list(archive.list("material://docs/")) == [archive.info(ID)]


def test_a_large_value_goes_in_and_out_through_binary_files(archive):
    content = random.Random(1).randbytes(9_000_000)
    Path("large").write_bytes(content)
    assert archive.save_from(ID, io.BytesIO(content)).digest == archive.save_file(f"{ID}2", Path("large")).digest
    with archive.open_rom(ID) as file:
        assert file.read(5) == content[:5]
        file.seek(-3_000_000, os.SEEK_END)
        assert (file.read(2_000_000), file.tell()) == (content[6_000_000:8_000_000], 8_000_000)
        file.seek(10_000_000)
        assert file.read() == b""
        file.seek(0)
        assert file.read() == content
    with pytest.raises(ValueError, match="closed"):
        file.read()


def test_a_rom_serves_other_libraries_as_a_file(archive):
    with zipfile.ZipFile("a.zip", "w") as made:
        made.writestr("inside.txt", "one\ntwo\n")
    archive.save_file(ID, "a.zip")
    assert zipfile.ZipFile(archive.open_rom(ID)).read("inside.txt") == b"one\ntwo\n"


def test_a_source_that_fails_raises_its_own_exception_and_saves_nothing(archive):
    class Failing(io.BytesIO):
        def read(self, size=-1):
            return super().read(size) or 1 / 0

    with pytest.raises(ZeroDivisionError):
        archive.save_from(ID, Failing(bytes(20_000_000)))
    with pytest.raises(TypeError):
        archive.save_from(ID, io.StringIO("text"))
    assert list(archive.list()) == []
    assert archive.verify().ok


def test_a_folder_goes_in_and_out_and_no_failure_passes_in_silence(archive, caplog):
    Path("in/deep").mkdir(parents=True)
    Path("in/deep/ü.txt").write_bytes(b"one")
    Path("in/b.txt").write_bytes(b"two")
    Path("in/link").symlink_to("b.txt")
    assert archive.save_folder("material://docs/", "in").created == 2
    assert "link" in caplog.text
    assert archive.write_folder("material://docs/", Path("out")).written == 2
    assert Path("out/deep/ü.txt").read_bytes() == b"one"

    Path("out/b.txt").write_bytes(b"changed")
    for transfer in (archive.save_folder, archive.write_folder):
        with pytest.raises(romdb.ConflictError, match=r"b\.txt"):
            transfer("material://docs/", "out")
        failures = []
        summary = transfer("material://docs/", "out", on_failure=failures.append)
        assert (summary.failed, summary.unchanged, [type(error) for error in failures]) == (1, 1, [romdb.ConflictError])


def test_a_history_keeps_its_turns_and_their_instants(archive):
    time = datetime(2026, 6, 4, 11, 30, 0, 120, timezone(timedelta(hours=2)))
    turns = [romdb.Turn("user", "Where is my order?", time), romdb.Turn("assistant", "On its way.", time)]
    saved = archive.save_history("history://chat/17", turns)
    history = archive.load_history("history://chat/17")
    assert (history.turns, history.rom_hash) == (turns, saved.rom_hash)
    assert not archive.save_history("history://chat/17", history.markdown).created


def test_an_import_keeps_the_original_and_can_be_searched(archive):
    message = {"role": "user", "content": "Where is my parcel?"}
    line = {"type": "user", "uuid": "u1", "sessionId": "s1", "timestamp": "2026-06-04T09:30:00Z", "message": message}
    Path("s1.jsonl").write_text(json.dumps({**line, "parentUuid": None}) + "\n")
    assert archive.import_from("s1.jsonl", namespace="coding").created == 1
    [info] = archive.list("history://coding/")
    assert archive.original(info.id) == Path("s1.jsonl").read_bytes()
    assert {hit.seq for hit in archive.grep_all("MY PARCEL?", ignore_case=True)} == {None, 0}
    assert [hit.id for hit in archive.grep_all("par.el", "history://", regex=True)] == [info.id]
