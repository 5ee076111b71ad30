import pytest

from romdb.langgraph import RomdbSaver


@pytest.fixture
def saver(archive):
    return RomdbSaver(archive)
