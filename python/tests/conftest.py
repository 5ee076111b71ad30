"""Fixtures. No test sees the key, the archive or the settings of whoever runs it."""

import os

import pytest

import romdb


@pytest.fixture(autouse=True)
def own_surroundings(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith("ROMDB_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def key():
    return romdb.Key.generate()


@pytest.fixture
def archive(tmp_path, key):
    with romdb.open(tmp_path / "test.romdb", create=True, key=key) as archive:
        yield archive


@pytest.fixture
def before_next_append(monkeypatch):
    """Takes an action, and runs it just before any archive's next `append_all`."""

    def schedule(action):
        append_all = romdb.Archive.append_all

        def delayed(*args, **options):
            monkeypatch.setattr(romdb.Archive, "append_all", append_all)
            action()
            return append_all(*args, **options)

        monkeypatch.setattr(romdb.Archive, "append_all", delayed)

    return schedule
