"""Signers that are written in Python."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import romdb

STREAM = "stream://support/ticket-17"


class Service:
    """Stands for the client of a key service."""

    def __init__(self):
        self.key = romdb.Key.generate()
        self.answer = self.key.sign

    def public_key(self):
        return bytes.fromhex(self.key.public_key().removeprefix("ed25519:"))

    def sign(self, message):
        return self.answer(message)


@pytest.fixture
def service():
    return Service()


@pytest.fixture
def archive(service):
    return romdb.open("a.romdb", create=True, key=service)


def test_threads_share_the_commits_of_a_slow_signer_without_a_deadlock(archive, service):
    signing_threads = []

    def slowly(message):
        signing_threads.append(threading.current_thread())
        time.sleep(0.005)
        return service.key.sign(message)

    service.answer = slowly
    with ThreadPoolExecutor(8) as pool:
        numbers = sorted(pool.map(lambda _: archive.append(STREAM, b"x").first, range(200)))
    assert numbers == list(range(200))
    # A caller who waited with the GIL would leave nobody to join the next commit.
    assert len(signing_threads) < 200
    assert romdb.open_reader("a.romdb", key=service.key).verify().ok


@pytest.mark.parametrize(
    ("answer", "error", "cause"),
    [
        (lambda message: 1 / 0, romdb.IoError, ZeroDivisionError),
        (lambda message: b"short", romdb.IoError, ValueError),
        (lambda message: None, romdb.IoError, TypeError),
        (lambda message: bytes(64), romdb.UntrustedError, type(None)),
    ],
)
def test_a_signer_that_fails_stores_nothing_and_may_recover(archive, service, answer, error, cause):
    service.answer = answer
    with pytest.raises(error, match="signer") as raised:
        archive.append(STREAM, b"lost")
    assert isinstance(raised.value.__cause__, cause)
    service.answer = service.key.sign
    assert archive.append(STREAM, b"kept").first == 0
    assert archive.verify().ok


def test_ctrl_c_in_a_signer_stays_a_keyboard_interrupt(archive, service):
    def interrupted(message):
        raise KeyboardInterrupt

    service.answer = interrupted
    with pytest.raises(KeyboardInterrupt):
        archive.append(STREAM, b"lost")
    assert list(archive.streams()) == []


def test_a_signer_that_writes_to_its_own_archive_gets_an_error_and_does_not_hang(service):
    archive = romdb.open("a.romdb", create=True, key=service, busy_timeout=0.1)
    service.answer = lambda message: archive.append(STREAM, b"audit")
    with pytest.raises(romdb.IoError) as raised:
        archive.append(STREAM, b"lost")
    assert isinstance(raised.value.__cause__, romdb.BusyError)
