"""Kills, and several processes and threads at once."""

import contextlib
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import saver_process
from saver_support import config, log_graph, log_of, noise, stored_bytes, talk

import romdb

needs_sigkill = pytest.mark.skipif(not hasattr(signal, "SIGKILL"), reason="needs SIGKILL")


@pytest.fixture
def start(archive, key, tmp_path):
    """Starts a process that has the archive open."""
    key.save(tmp_path / "key.pem")
    with contextlib.ExitStack() as stack:

        def start(*arguments):
            command = [sys.executable, saver_process.__file__, "test.romdb", "key.pem", *arguments]
            process = subprocess.Popen(command, cwd=tmp_path, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        yield start


@needs_sigkill
def test_a_graph_that_is_killed_at_an_interrupt_resumes_in_a_new_process(archive, start):
    asking = start("ask")
    assert (asking.communicate()[0], asking.returncode) == ("looked up\n", -signal.SIGKILL)
    assert start("resume").communicate()[0] == "approved: 40 for A-17\n"
    assert archive.verify().ok


@needs_sigkill
@pytest.mark.parametrize("removal", ["prune", "delete_for_runs"])
@pytest.mark.parametrize("killed_before", ["append_all", "erase"])
def test_a_killed_removal_loses_no_state_and_is_finished_by_the_next(archive, saver, start, removal, killed_before):
    graph = log_graph(saver, 100)
    said = talk(graph, [noise(0, 3000)], run_id="old", note="secret") + talk(graph, "a", run_id="new")
    assert start(removal, killed_before).wait() == -signal.SIGKILL
    assert log_of(graph) == said
    assert b"secret" in stored_bytes(archive)
    getattr(saver, removal)(["t"] if removal == "prune" else ["old"])
    assert log_of(graph) == said
    assert b"secret" not in stored_bytes(archive)
    assert archive.verify().ok


def test_processes_and_threads_that_write_one_thread_lose_nothing(saver, start):
    processes = [start("put", writer) for writer in "ab"]
    assert [process.stdout.readline() for process in processes] == ["ready\n"] * 2
    for process in processes:
        process.stdin.close()
    with ThreadPoolExecutor() as pool:
        list(pool.map(saver_process.put_many, [saver] * 2, "cd"))
    assert [process.wait() for process in processes] == [0, 0]
    found = [(each.checkpoint["channel_values"]["x"], each.pending_writes) for each in saver.list(config())]
    expected = [(noise(writer, 900 + 600 * n), [(writer, "x", n)]) for n in range(30) for writer in "abcd"]
    assert found == expected[::-1]


@pytest.mark.parametrize("snapshot_frequency", [0, 100])
def test_pruning_while_another_process_runs_the_graph_loses_nothing(archive, saver, start, snapshot_frequency):
    talking = start("talk", str(snapshot_frequency))
    assert talking.stdout.readline() == "ready\n"
    while talking.poll() is None:
        with contextlib.suppress(romdb.BusyError):
            saver.prune(["t"])
    assert talking.returncode == 0
    saver.prune(["t"])
    assert log_of(log_graph(saver, snapshot_frequency)) == [
        text for n in range(25) for text in (noise(n), f"re:{noise(n)}")
    ]
    assert archive.verify().ok
