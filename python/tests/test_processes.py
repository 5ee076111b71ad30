"""Ctrl-C, `fork`, the end of the interpreter, and the `romdb` command."""

import json
import multiprocessing
import os
import signal
import subprocess
import sys
import sysconfig
import threading
from pathlib import Path

import pytest

import romdb

STREAM = "stream://support/ticket-17"
COMMAND = str(Path(sysconfig.get_path("scripts")) / "romdb")
FORKING = multiprocessing.get_context("fork")


def press_ctrl_c(*_):
    os.kill(os.getpid(), signal.SIGINT)


@pytest.fixture(autouse=True)
def ctrl_c_raises():
    # A test runner that was started in the background ignores the signal, and so would its children.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def bytes_read():
    return int(Path("/proc/self/io").read_text().split()[1])


def test_ctrl_c_stops_a_verification_before_it_has_read_the_file(archive):
    # Each event is one megabyte to read, and sixty to hash.
    event = os.urandom(1 << 20) + bytes(59 << 20)
    for number in range(60):
        archive.append(f"stream://large/{number}", event)
    before = bytes_read()
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.02, press_ctrl_c).start()
        archive.verify(threads=1)
    assert bytes_read() - before < 60 << 20


@pytest.mark.parametrize(
    ("method", "id", "path"), [("save_file", "material://a/b", "in/large"), ("save_folder", "material://a/", "in")]
)
def test_ctrl_c_stops_saving_a_large_file(archive, method, id, path):
    Path("in").mkdir()
    with Path("in/large").open("wb") as sparse:
        sparse.truncate(16 << 30)
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.1, press_ctrl_c).start()
        getattr(archive.compressing(True), method)(id, path)
    assert list(archive.list()) == []
    assert archive.verify().ok


def test_ctrl_c_stops_following_a_stream(archive):
    threading.Timer(0.1, press_ctrl_c).start()
    with pytest.raises(KeyboardInterrupt):
        next(archive.follow(STREAM))


def test_ctrl_c_in_a_call_leaves_the_run_in_doubt_and_reaches_the_caller(archive):
    host = romdb.Host(archive)
    host.register("Pay", lambda call: press_ctrl_c() or threading.Event().wait(60))
    host.save_plan("dsl://a/b", {"type": "Pipeline", "steps": [{"type": "CallCapability", "name": "Pay"}]})
    with pytest.raises(KeyboardInterrupt):
        host.run("dsl://a/b", id="r1")
    assert archive.run("r1").status == "in_doubt"


def test_ctrl_c_ends_the_wait_before_a_retry_and_leaves_the_run_resumable(archive):
    def fail_once(call):
        if not attempts:
            attempts.append(call.id)
            raise romdb.CallError("503", "try later")

    def watch(progress):
        if progress.event == "retrying":
            threading.Timer(0.1, press_ctrl_c).start()

    attempts, host = [], romdb.Host(archive, watch=watch)
    host.register("Pay", fail_once, retry=romdb.Retry(2, backoff=3600))
    host.save_plan("dsl://a/b", {"type": "Pipeline", "steps": [{"type": "CallCapability", "name": "Pay"}]})
    with pytest.raises(KeyboardInterrupt):
        host.run("dsl://a/b", id="r1")
    assert archive.run("r1").status == "interrupted"
    assert host.resume("r1").status == "succeeded"


def in_children(count, work):
    children = [FORKING.Process(target=work, args=(number,)) for number in range(count)]
    for child in children:
        child.start()
    for child in children:
        child.join(60)
        child.kill()
    return [child.exitcode for child in children]


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_forked_children_write_through_an_inherited_handle_while_the_parent_is_writing(archive):
    labelled, stop, written = archive.labelling({"team": "a"}), threading.Event(), []

    def keep_writing():
        while not stop.is_set():
            written.append(archive.append(STREAM, b"parent").first)

    def work(child):
        os.chdir("/")
        for number in range(50):
            labelled.append(STREAM, f"{child}-{number}")
        archive.close()

    thread = threading.Thread(target=keep_writing)
    thread.start()
    codes = in_children(6, work)
    stop.set()
    thread.join()
    assert codes == [0] * 6
    events = [event.data for event in archive.events(STREAM)]
    assert (len(events), len(set(events))) == (300 + len(written), 301)
    assert archive.labels(STREAM) == ["team=a"]
    assert archive.verify().ok


def test_what_was_begun_before_a_fork_raises_in_the_child_and_goes_on_in_the_parent(archive):
    archive.append(STREAM, b"first")
    archive.save_material("material://a/b", bytes(5_000_000))
    events, file, batch = archive.events(STREAM), archive.open_rom("material://a/b"), archive.batch()
    batch.append(STREAM, b"second")

    def work(_):
        for use in (lambda: next(events), file.read, batch.commit):
            with pytest.raises(romdb.Error) as raised:
                use()
            assert raised.value.cause == "inherited_handle"

    assert in_children(1, work) == [0]
    assert (next(events).data, len(file.read()), batch.commit().appended[0].first) == (b"first", 5_000_000, 1)
    assert archive.verify().ok


@pytest.mark.parametrize("work", ["append", "verify", "run", "save"])
def test_the_interpreter_ends_cleanly_while_daemon_threads_are_in_its_callbacks(work):
    program = f"""
import romdb, threading, time
key, started = romdb.Key.generate(), threading.Event()
key.save("key.pem")
def linger(*_):
    started.set()
    while True:
        time.sleep(0.0001)
class Slow:
    public_key, sign, read = key.public_key, linger, linger
archive = romdb.open("a.romdb", create=True, key=key)
host = romdb.Host(archive)
host.register("F", linger)
host.save_plan("dsl://a/b", '{{"type": "Pipeline", "steps": [{{"type": "CallCapability", "name": "F"}}]}}')
append = lambda: romdb.open("a.romdb", key=Slow()).append("stream://a/b", b"x")
verify = lambda: archive.verify(progress=linger)
run = lambda: host.run("dsl://a/b")
save = lambda: archive.save_from("material://a/b", Slow())
class LastToGo:
    # This runs once the shutdown has begun, and lets the other thread ask for the GIL.
    def __del__(self, sleep=time.sleep):
        sleep(0.1)
time.last = LastToGo()
threading.Thread(target={work}, daemon=True).start()
started.wait()
"""
    ended = subprocess.run([sys.executable, "-c", program], capture_output=True, timeout=60, check=False)
    assert (ended.returncode, ended.stderr) == (0, b"")
    assert romdb.open("a.romdb", key="key.pem").verify().ok


def command(*arguments, **options):
    return subprocess.run([COMMAND, *arguments], capture_output=True, check=False, **options)


def test_the_command_shares_the_key_and_the_archive_and_keeps_its_exit_codes():
    archive = romdb.open("archive.romdb", create=True)
    assert command("append", STREAM, input=b"\xff\n").returncode == 0
    assert archive.event(STREAM, 0).data == b"\xff\n"
    assert command("--version").stdout.decode().split() == ["romdb", romdb.__version__]
    assert [command(*it).returncode for it in (["verify"], ["nonsense"], ["get", "material://a/b"])] == [0, 2, 6]
    assert command("demo").returncode == 0


def test_a_hook_is_told_to_run_the_command_and_not_python():
    settings = json.loads(command("hook", "--settings", "claude-code", "--json").stdout)
    assert settings["hooks"]["Stop"][0]["hooks"][0]["command"].startswith(f"{COMMAND} hook ")


def test_ctrl_c_ends_the_command():
    romdb.open("archive.romdb", create=True).append(STREAM, b"there\n")
    with subprocess.Popen([COMMAND, "events", STREAM, "--follow"], stdout=subprocess.PIPE) as following:
        assert b"there" in following.stdout.readline()
        following.send_signal(signal.SIGINT)
        assert following.wait(60) in (0, -signal.SIGINT)
