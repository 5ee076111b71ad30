"""Opening, closing, and finding the key and the trust."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import romdb

STREAM = "stream://support/ticket-17"


def test_the_first_archive_makes_the_users_key_and_says_so(tmp_path, caplog):
    with romdb.open("a.romdb", create=True) as archive:
        archive.append(STREAM, b"hello")
    key_file = tmp_path / "config/romdb/key.pem"
    assert f"made your key, {key_file}" in caplog.text
    assert romdb.open("a.romdb").public_key() == romdb.Key.load(key_file).public_key()
    assert romdb.open_reader(Path("a.romdb")).event(STREAM, 0).data == b"hello"


def test_a_missing_archive_is_not_created_unasked_and_no_key_is_made(tmp_path):
    with pytest.raises(romdb.NotFoundError, match=r"a\.romdb") as raised:
        romdb.open("a.romdb")
    assert raised.value.cause == "file_not_found"
    assert list(tmp_path.iterdir()) == []


def test_no_key_is_made_for_an_archive_that_exists(archive, tmp_path):
    with pytest.raises(romdb.UntrustedError, match="ROMDB_KEY"):
        romdb.open(archive.path, create=True)
    assert not (tmp_path / "config").exists()


def test_the_environment_names_the_key_and_the_trust(archive, monkeypatch):
    service = romdb.Key.generate()
    service.save("service.pem")
    archive.add_key("service", service.public_key(), "write")
    monkeypatch.setenv("ROMDB_KEY", "service.pem")
    with pytest.raises(romdb.UntrustedError, match="not the root"):
        romdb.open(archive.path)

    Path("verifier.key").write_text(archive.verifier_key + "\r\n", encoding="utf-16")
    monkeypatch.setenv("ROMDB_TRUST", "@verifier.key")
    romdb.open(archive.path).append(STREAM, b"")
    assert archive.event(STREAM, 0).signed_by == "service"
    with pytest.raises(romdb.NotFoundError):
        romdb.open("other.romdb", create=True)


def test_a_named_key_has_to_exist_and_an_empty_variable_is_refused(monkeypatch):
    with pytest.raises(romdb.NotFoundError, match=r"lost\.pem"):
        romdb.open("a.romdb", create=True, key="lost.pem")
    monkeypatch.setenv("ROMDB_KEY", "")
    with pytest.raises(ValueError, match="ROMDB_KEY is set, but empty"):
        romdb.open("a.romdb", create=True)


def test_a_secret_in_place_of_a_path_is_not_quoted(key):
    key.save("key.pem")
    pem = Path("key.pem").read_text()
    with pytest.raises(ValueError, match="from_pem") as raised:
        romdb.open("a.romdb", create=True, key=pem)
    assert pem.splitlines()[1] not in str(raised.value)
    assert romdb.Key.from_pem(pem).public_key() == key.public_key()


def test_an_archive_that_nothing_pins_gives_content_only_on_request(archive):
    archive.save_material("material://a/b", b"x")
    with pytest.raises(romdb.UntrustedError):
        romdb.open_reader(archive.path).load("material://a/b")
    reader = romdb.open_reader(archive.path, unpinned=True)
    assert (reader.is_pinned, reader.load("material://a/b")) == (False, b"x")
    assert romdb.open_reader(archive.path, trust=archive.verifier_key).is_pinned


def test_threads_that_create_one_archive_at_once_all_get_it():
    with ThreadPoolExecutor(8) as pool:
        keys = set(pool.map(lambda _: romdb.open("a.romdb", create=True).verifier_key, range(8)))
    assert len(keys) == 1


def test_closing_lets_go_of_the_file_for_every_derived_handle(archive, key):
    labelled = archive.labelling({"a": "b"})
    other = romdb.open(archive.path, key=key, busy_timeout=0.05)
    with pytest.raises(romdb.BusyError):
        other.compact()
    with labelled:
        pass
    labelled.append(STREAM, b"still open")
    archive.close()
    archive.close()
    with pytest.raises(romdb.InvalidError, match="closed"):
        labelled.append(STREAM, b"")
    assert other.compact().bytes_after > 0


def test_an_archive_is_not_pickled_but_its_errors_are(archive):
    assert copy.copy(archive) is copy.deepcopy({"settings": archive})["settings"] is archive
    with pytest.raises(TypeError, match="pass its path"):
        pickle.dumps(archive)
    with pytest.raises(romdb.ConflictError) as raised:
        archive.append(STREAM, b"", at=3)
    error = pickle.loads(pickle.dumps(raised.value))
    assert (type(error), error.cause, error.detail) == (romdb.ConflictError, "next_event", 0)
    assert str(error) == str(raised.value)


def test_each_error_kind_of_the_library_has_a_class():
    listing = (Path(__file__).parents[2] / "api/library.txt").read_text().splitlines()
    kinds = {line.rpartition("::")[2] for line in listing if line.startswith("pub romdb::ErrorKind::")}
    assert {f"{kind}Error" for kind in kinds} == {subclass.__name__ for subclass in romdb.Error.__subclasses__()}


def test_an_io_error_is_an_os_error_with_its_number(archive):
    Path("file").touch()
    with pytest.raises(OSError, match="Not a directory") as raised:
        archive.backup("file/backup.romdb")
    assert isinstance(raised.value, romdb.IoError)
    assert raised.value.errno == 20


def test_a_name_cannot_control_the_terminal_through_an_error_or_a_warning(archive, caplog):
    Path("folder").mkdir()
    Path("folder/file").touch()
    Path("folder/\x1b[2J\u202e").symlink_to("file")
    archive.save_folder("material://a/", "folder")
    with pytest.raises(romdb.NotFoundError) as raised:
        archive.save_file("material://a/b", "\x1b[2J\u202e")
    for text in (str(raised.value), caplog.messages[0]):
        assert text.isprintable() and "[2J" in text


def test_the_package_shows_only_what_it_exports():
    adapters = {"langgraph", "openai_agents", "claude_agent_sdk"}
    assert {name for name in dir(romdb) if not name.startswith("_")} - adapters == set(romdb.__all__)


def test_a_missing_archive_says_how_to_create_one():
    with pytest.raises(romdb.NotFoundError, match="create=True"):
        romdb.open("missing.romdb")
