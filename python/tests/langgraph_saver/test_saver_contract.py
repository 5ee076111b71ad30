"""The saver does what LangGraph expects of any checkpointer."""

import asyncio
import dataclasses
import random
import subprocess
import sys
import threading
import uuid

import pytest
from langgraph.checkpoint.base import empty_checkpoint
from langgraph.checkpoint.conformance import checkpointer_test, validate
from langgraph.checkpoint.serde.encrypted import EncryptedSerializer
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.checkpoint.serde.types import ERROR, INTERRUPT, RESUME
from langgraph.checkpoint.sqlite import SqliteSaver
from saver_support import Watched, config, ids, log_graph, log_of, noise, put, stored_bytes, talk

import romdb
from romdb.langgraph import RomdbSaver


async def test_all_81_conformance_tests_pass(archive):
    @checkpointer_test(name="RomdbSaver")
    async def factory():
        yield RomdbSaver(archive, namespace=uuid.uuid4().hex)

    results = (await validate(factory)).results.values()
    assert [failure for result in results for failure in result.failures] == []
    assert sum(result.tests_passed for result in results) == 81
    assert sum(result.tests_skipped for result in results) == 0


def changed(chance, text):
    """`text` as a step of a graph might leave it: longer, trimmed, edited, replaced or the same."""
    at, new = chance.randint(0, len(text)), noise(chance.random(), chance.choice([2, 40, 700, 3000]))
    return chance.choice([text + new] * 5 + [text[at:] + new, text[:at], text[:at] + new + text[at:], new, text])


@pytest.mark.parametrize("seed", range(6))
def test_random_calls_give_what_sqlite_saver_gives(archive, seed):
    chance = random.Random(seed)
    savers = [RomdbSaver(archive), RomdbSaver(archive)]
    unused_ids = [f"{number:04}" for number in range(400)]

    def some_config(model, thread, ns):
        stored = [found.checkpoint["id"] for found in model.list(config(thread, ns), limit=6)]
        return config(thread, ns, chance.choice([*stored[:1] * 6, *stored, *unused_ids[:2]]))

    with SqliteSaver.from_conn_string(":memory:") as model:
        for _ in range(300):
            saver, thread, ns = chance.choice(savers), chance.choice(["a", "a", "b@c"]), chance.choice(["", "", "s:1"])
            at, action = some_config(model, thread, ns), chance.random()
            if action < 0.45:
                # Ids come slightly out of order, as from processes whose clocks differ.
                checkpoint = {**(model.get(at) or empty_checkpoint()), "id": unused_ids.pop(chance.randrange(3))}
                values, versions = checkpoint["channel_values"], checkpoint["channel_versions"]
                new = {name: versions.get(name, 0) + 1 for name in chance.sample("xyz", chance.randrange(3))}
                values.update({name: changed(chance, values.get(name, "")) for name in new})
                versions.update(new)
                metadata = {"step": chance.randrange(3)}
                assert saver.put(at, checkpoint, metadata, new) == model.put(at, checkpoint, metadata, new)
            elif action < 0.8:
                channels = chance.choice([["x", "y"], ["y"], [ERROR], [INTERRUPT, RESUME]])
                writes, task = [(channel, chance.random()) for channel in channels], chance.choice("123")
                for each in (saver, model):
                    each.put_writes(at, writes, task, f"path{-int(task) % 3}")
            elif action < 0.81:
                for each in (saver, model):
                    each.delete_thread(thread)
            else:
                scope = chance.choice([None, {"configurable": {"thread_id": thread}}, config(thread, ns), at])
                options = {"before": at, "limit": chance.randrange(5), "filter": {"step": 1}}
                options = dict(chance.sample(sorted(options.items()), chance.randrange(4)))
                assert list(saver.list(scope, **options)) == list(model.list(scope, **options))
            for asked in (config(thread, ns), at):
                assert chance.choice(savers).get_tuple(asked) == model.get_tuple(asked)
        assert list(RomdbSaver(archive).list(None)) == list(model.list(None))


def test_only_special_writes_replace_earlier_ones(saver):
    at = put(saver, "1", {})
    saver.put_writes(at, [("x", "first"), (INTERRUPT, "first")], "task")
    saver.put_writes(at, [("x", "second"), (INTERRUPT, "second")], "task")
    assert saver.get_tuple(at).pending_writes == [("task", INTERRUPT, "second"), ("task", "x", "first")]


def test_a_checkpoint_that_is_put_again_replaces_the_first_and_keeps_its_writes(saver):
    saver.put_writes(put(saver, "1", {"x": "first"}), [("x", 1)], "task")
    put(saver, "1", {"x": "second"})
    [found] = saver.list(None)
    assert (found.checkpoint["channel_values"], found.pending_writes) == ({"x": "second"}, [("task", "x", 1)])


@pytest.mark.parametrize(("thread", "other"), [(17, "017"), (uuid.UUID(int=5), 5), ("", "/"), ("a", "a/main")])
def test_any_thread_id_works_and_names_one_thread(saver, thread, other):
    graph = log_graph(saver)
    said, other_said = talk(graph, "ab", thread), talk(graph, "c", other)
    assert log_of(graph, thread) == said
    saver.delete_thread(thread)
    assert (log_of(graph, thread), log_of(graph, other)) == ([], other_said)


def test_personal_thread_ids_stay_out_of_the_ledger(saver):
    put(saver, "1", {}, thread="ann@example.com", ns="mail:ann@example.com")
    assert "ann" not in "".join(saver.streams("ann@example.com"))
    assert [found.config for found in saver.list(None)] == [config("ann@example.com", "mail:ann@example.com", "1")]


def test_savers_with_other_namespaces_are_apart(archive):
    one, two = RomdbSaver(archive, namespace="app"), RomdbSaver(archive, namespace="app2")
    put(two, "1", {}, run_id="run")
    one.delete_for_runs(["run"])
    assert (list(one.list(None)), ids(two), two.streams("t")) == ([], ["1"], ["stream://app2/t/main"])


@dataclasses.dataclass
class Order:
    number: int


def test_a_copy_with_an_allowlist_shares_the_threads_but_not_the_serializer(archive):
    strict = RomdbSaver(archive, serde=JsonPlusSerializer(allowed_msgpack_modules=None))
    allowing = strict.with_allowlist([(Order.__module__, "Order")])
    put(allowing, "1", {"order": Order(7)})
    assert allowing.get(config())["channel_values"] == {"order": Order(7)}
    strict.copy_thread("t", "copy")
    assert strict.get(config())["channel_values"] != {"order": Order(7)}
    assert allowing.get(config("copy"))["channel_values"] == {"order": Order(7)}


class ToyCipher:
    def encrypt(self, plaintext):
        nonce = random.randbytes(8)
        return "toy", nonce + self.decrypt("toy", nonce + plaintext)

    def decrypt(self, ciphername, ciphertext):
        pad = random.Random(ciphertext[:8]).randbytes(len(ciphertext) - 8)
        return bytes(a ^ b for a, b in zip(ciphertext[8:], pad, strict=True))


@pytest.mark.parametrize("snapshot_frequency", [None, 3])
def test_an_encrypting_serializer_covers_values_writes_and_metadata(archive, snapshot_frequency):
    graph = log_graph(RomdbSaver(archive, serde=EncryptedSerializer(ToyCipher())), snapshot_frequency)
    said = talk(graph, ["secret 1", "secret 2"], note="secret 3")
    RomdbSaver(archive).prune(["t"])
    assert log_of(graph) == said
    assert b"secret" not in stored_bytes(archive)


def test_changing_a_loaded_checkpoint_does_not_change_the_next_one_loaded(saver):
    put(saver, "1", {"x": [1]})
    loaded = saver.get(config())
    loaded["channel_values"]["x"].append(2)
    loaded["channel_versions"]["x"] = 2
    again = saver.get(config())
    assert (again["channel_values"], again["channel_versions"]) == ({"x": [1]}, {"x": 1})


def test_a_thread_moved_from_sqlite_saver_goes_on(saver):
    with SqliteSaver.from_conn_string(":memory:") as old:
        said = talk(log_graph(old), "ab")
        latest = old.get_tuple(config())
    saver.put(config(), latest.checkpoint, latest.metadata, {})
    said += talk(log_graph(saver), "cd")
    assert log_of(log_graph(saver)) == said


async def test_no_async_method_uses_the_archive_on_the_event_loop(archive):
    users = set()

    class Spy(Watched):
        def __getattr__(self, name):
            users.add(threading.get_ident())
            return super().__getattr__(name)

    saver = RomdbSaver(Spy(archive))
    graph = log_graph(saver, 100)
    await asyncio.gather(*(graph.ainvoke({"log": ["a"]}, config(thread)) for thread in "tuv"))
    assert len([found async for found in saver.alist(None)]) == 9
    await saver.acopy_thread("t", "copy")
    await saver.aprune(["copy"])
    await saver.adelete_for_runs(["run"])
    await saver.adelete_thread("t")
    assert await saver.astreams("copy") == ["stream://langgraph/copy/main"]
    assert (await graph.aget_state(config("copy"))).values == {"log": ["a", "re:a"]}
    assert users and threading.get_ident() not in users


def test_a_state_past_64_mib_is_refused_although_most_of_it_is_stored(saver):
    put(saver, "1", {"x": bytes(40 << 20)})
    with pytest.raises(romdb.LimitError):
        put(saver, "2", {"x": bytes(65 << 20)}, parent="1")
    assert ids(saver) == ["1"]


def test_importing_without_langgraph_says_what_to_install():
    program = "import sys; sys.modules['langgraph'] = None; import romdb.langgraph"
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=False)
    error = done.stderr.splitlines()[-1]
    assert error.startswith("ImportError") and "pip install 'romdb[langgraph]'" in error
