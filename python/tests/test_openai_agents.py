"""The session for the OpenAI Agents SDK, with the SDK's runner and wrappers and beside its `SQLiteSession`."""

import asyncio
import contextlib
import json
import random
import subprocess
import sys
import threading
import uuid
from types import SimpleNamespace

import pytest
from agents import Agent, Runner, SessionSettings, SQLiteSession, function_tool, set_tracing_disabled
from agents.extensions.memory import EncryptedSession
from agents.memory import OpenAIResponsesCompactionSession, Session
from agents.testing import ScriptedModel, assistant_message, function_call
from cryptography.fernet import InvalidToken

import romdb
from romdb.openai_agents import RomdbSession

set_tracing_disabled(True)

SUMMARY = {"type": "compaction", "id": "cmp_1", "encrypted_content": "all so far"}


def said(*texts):
    return [{"role": "user", "content": text} for text in texts]


def erase(archive, session, start, end):
    archive.erase(romdb.EventRange(session.stream, start, end), reason="test")


@function_tool
def order_status(order: str) -> str:
    """Look up an order."""
    return f"{order} is paid"


def agent_with_a_tool_call(*answers):
    steps = [[function_call("order_status", {"order": "A-17"}, call_id="call-1")]]
    model = ScriptedModel(steps + [[assistant_message(answer)] for answer in answers])
    return Agent(name="support", model=model, tools=[order_status])


def compacting(session, meanwhile=None, **options):
    """Wrap `session` for compaction by a mock service, which awaits `meanwhile` before it answers."""

    async def compact(**_request):
        if meanwhile:
            await meanwhile()
        return SimpleNamespace(output=[SUMMARY], usage=None)

    client = SimpleNamespace(responses=SimpleNamespace(compact=compact))
    return OpenAIResponsesCompactionSession("s", session, client=client, compaction_mode="input", **options)


@pytest.fixture
def session(archive):
    return RomdbSession("s", archive)


@pytest.fixture
def writer(archive, tmp_path):
    """The archive, opened with a key that may write and not erase."""
    key = romdb.Key.generate()
    archive.add_key("writer", key.public_key(), ["write"])
    with romdb.open(tmp_path / "test.romdb", key=key, trust=archive.verifier_key) as writer:
        yield writer


@pytest.fixture
def events_read(monkeypatch):
    """The numbers of the events that any archive has given."""
    numbers, events = [], romdb.Archive.events

    def counted(*args, **options):
        for event in events(*args, **options):
            numbers.append(event.seq)
            yield event

    monkeypatch.setattr(romdb.Archive, "events", counted)
    return numbers


async def test_the_runner_goes_on_through_a_new_handle_as_with_sqlite(tmp_path, key):
    ours, theirs = agent_with_a_tool_call("Paid.", "Yes.", "Bye."), agent_with_a_tool_call("Paid.", "Yes.", "Bye.")
    with contextlib.closing(SQLiteSession("s")) as sqlite:
        for text in ["Is A-17 paid?", "A refund?", "Thanks."]:
            with romdb.open(tmp_path / "runner.romdb", create=True, key=key) as archive:
                result = await Runner.run(ours, text, session=RomdbSession("s", archive))
                await Runner.run(theirs, text, session=sqlite)
                assert await RomdbSession("s", archive).get_items() == await sqlite.get_items()
                assert archive.verify().ok
    assert result.final_output == "Bye."
    assert [call.input for call in ours.model.calls] == [call.input for call in theirs.model.calls]
    assert "A-17 is paid" in json.dumps(ours.model.calls[-1].input)


async def test_a_streamed_run_is_saved(session):
    result = Runner.run_streamed(agent_with_a_tool_call("Paid."), "Is A-17 paid?", session=session)
    async for _ in result.stream_events():
        pass
    assert await session.get_items() == result.to_input_list()


@pytest.mark.parametrize("seed", range(4))
async def test_random_calls_give_what_sqlite_gives(archive, seed):
    chance = random.Random(seed)
    settings = [None, SessionSettings(limit=3), {"limit": 0}, {"limit": -1}][seed]
    ours = RomdbSession("s", archive, session_settings=settings)
    assert isinstance(ours, Session)
    with contextlib.closing(SQLiteSession("s", session_settings=settings)) as theirs:
        for _ in range(150):
            items = [
                chance.choice([None, {}, {"pop": 0}, *said("é\ud800", "x" * chance.randrange(40), "long " * 600)])
                for _ in range(chance.randrange(4))
            ]
            method, *args = chance.choices([["add_items", items], ["pop_item"], ["clear_session"]], [10, 10, 1])[0]
            assert await getattr(ours, method)(*args) == await getattr(theirs, method)(*args)
            for limit in [None, -1, chance.randrange(6)]:
                assert await ours.get_items(limit) == await theirs.get_items(limit)
    assert archive.verify().ok


async def test_the_stored_layout(archive, session):
    await session.add_items(said("Grüße"))
    await session.pop_item()
    push, pop = archive.events("stream://openai-agents/s")
    assert push.data.decode() == '{"item":{"role":"user","content":"Grüße"}}\n'
    assert (json.loads(pop.data)["pop"], list(json.loads(pop.data)), pop.size) == (0, ["pop", "nonce"], 64)
    assert len(list(archive.grep_all("Grüße"))) == 1


async def test_any_text_survives_at_any_size(session):
    items = said("\ud83d", "\\\udc00", "\0\n\u2028😀", *("x" * size for size in range(70)))
    await session.add_items(items)
    assert await session.get_items() == items


async def test_ids_and_namespaces_keep_sessions_apart(archive):
    sessions = [RomdbSession(id, archive) for id in ["a", "A", "a/b", "", "ann@example.com"]]
    sessions.append(RomdbSession("a", archive, namespace="support"))
    for number, session in enumerate(sessions):
        await session.add_items(said(str(number)))
    assert [await session.get_items() for session in sessions] == [said(str(number)) for number in range(6)]
    assert sessions[-1].stream == "stream://support/a"
    assert "example" not in sessions[-2].stream


async def test_items_that_are_not_json_add_nothing(session):
    with pytest.raises(TypeError):
        await session.add_items(said("fine", object()))
    assert await session.get_items() == []


@pytest.mark.parametrize("data", [b"\xff", b"[]", b'{"other":1}', b'{"pop":7}'.ljust(64), b'{"pop":-1}'.ljust(64)])
async def test_another_programs_event_is_an_error(archive, session, data):
    archive.append(session.stream, data)
    with pytest.raises(romdb.CorruptError, match="event 0 of stream://openai-agents/s"):
        await session.get_items()


async def test_a_limit_reads_only_the_end(session, events_read):
    await session.add_items(said(*map(str, range(300))))
    for _ in range(20):
        await session.pop_item()
    events_read.clear()
    assert await session.get_items(2) == said("278", "279")
    assert events_read == [319, 279, 278]


async def test_cleared_events_are_not_read_again(session, events_read):
    await session.add_items(said(*map(str, range(300))))
    await session.clear_session()
    await session.add_items(said("kept", "popped"))
    await session.pop_item()
    events_read.clear()
    assert await session.get_items() == said("kept")
    assert min(events_read) == 299


async def test_a_pop_that_loses_a_race_takes_the_next_item(archive, session, before_next_append):
    await session.add_items(said("a", "b"))
    rival = []
    before_next_append(lambda: rival.append(asyncio.run(RomdbSession("s", archive).pop_item())))
    assert [await session.pop_item(), *rival] == said("a", "b")


POPPER = """
import asyncio, sys, romdb
from romdb.openai_agents import RomdbSession

async def drain():
    while item := await session.pop_item():
        print(item["content"])

async def main():
    await asyncio.gather(drain(), drain(), drain())

session = RomdbSession("s", romdb.open("test.romdb", key="key.pem", busy_timeout=60))
print("ready", flush=True)
sys.stdin.read()
asyncio.run(main())
"""


def test_processes_and_threads_never_pop_the_same_item(session, key):
    key.save("key.pem")
    asyncio.run(session.add_items(said(*map(str, range(60)))))
    with contextlib.ExitStack() as running:
        options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        poppers = [running.enter_context(subprocess.Popen([sys.executable, "-c", POPPER], **options)) for _ in "ab"]
        assert [popper.stdout.readline() for popper in poppers] == ["ready\n"] * 2
        for popper in poppers:
            popper.stdin.close()
        assert sorted(int(line) for popper in poppers for line in popper.stdout) == list(range(60))


async def test_a_cancelled_write_ends_before_the_cancellation_and_the_loop_runs_meanwhile(session, before_next_append):
    began, may_go_on = threading.Event(), threading.Event()
    before_next_append(lambda: (began.set(), may_go_on.wait(60)))
    adding = asyncio.create_task(session.add_items(said("a", "b")))
    await asyncio.to_thread(began.wait, 60)
    for _ in range(3):
        adding.cancel()
        assert await session.get_items() == []
    assert not adding.done()
    may_go_on.set()
    with pytest.raises(asyncio.CancelledError):
        await adding
    assert await session.get_items() == said("a", "b")


async def test_clearing_takes_the_bytes_out_of_the_file_and_frees_the_id(archive, tmp_path):
    def stored():
        return b"".join(path.read_bytes() for path in tmp_path.glob("test.romdb*"))

    session = RomdbSession("s", archive.compressing(False))
    await session.clear_session()
    await session.add_items(said("secret kept", "secret popped"))
    await session.pop_item()
    assert b"secret kept" in stored() and b"secret popped" in stored()
    await session.clear_session()
    await session.clear_session()
    assert b"secret" not in stored()
    assert archive.verify().ok
    assert await session.pop_item() is None
    await session.add_items(said("again"))
    assert await session.get_items() == said("again")


async def test_clearing_without_the_role_says_so_and_changes_nothing(writer):
    session = RomdbSession("s", writer)
    await session.add_items(said("a"))
    before = writer.stream_info(session.stream)
    with pytest.raises(romdb.UntrustedError, match="erase"):
        await session.clear_session()
    assert writer.stream_info(session.stream) == before
    assert [await session.pop_item()] == said("a")


async def test_a_hold_keeps_the_session(archive, session):
    await session.add_items(said("a"))
    archive.hold(session.stream, reason="test")
    with pytest.raises(romdb.ConflictError):
        await session.clear_session()
    assert await session.get_items() == said("a")


async def test_erasure_by_label_and_by_age(archive):
    ann, bob = (RomdbSession(id, archive, labels={"customer": id}) for id in ["1", "2"])
    await ann.add_items(said("a"))
    await bob.add_items(said("b"))
    archive.erase(labels={"customer": "1"}, reason="test")
    assert (await ann.get_items(), await bob.get_items()) == ([], said("b"))
    archive.erase(older_than="0s", reason="test")
    assert await bob.get_items() == []


@pytest.mark.parametrize("seed", range(4))
async def test_erasing_any_events_takes_just_their_items_and_brings_no_popped_one_back(archive, session, seed):
    chance, expected = random.Random(seed), {}
    await session.add_items(said("first"))
    expected[0] = said("first")[0]
    for step in range(150):
        end = archive.stream_info(session.stream).next
        action = chance.choices(["add", "pop", "erase"], [5, 3, 2])[0]
        if action == "add":
            expected[end] = said(str(step).ljust(chance.randrange(22, 30)))[0]
            await session.add_items([expected[end]])
        elif action == "pop":
            assert await session.pop_item() == (expected.popitem()[1] if expected else None)
        else:
            stop = chance.randint(max(1, end - 8), end)
            start = chance.choices([0, max(0, stop - chance.randint(1, 3))], [1, 6])[0]
            erase(archive, session, start, stop)
            expected = {seq: item for seq, item in expected.items() if not start <= seq < stop}
        assert await session.get_items() == list(expected.values())
        assert await session.get_items(2) == list(expected.values())[-2:]


async def test_an_erased_item_among_popped_ones_does_not_hide_the_first(archive, session):
    await session.add_items(said("kept", "erased", "popped"))
    await session.pop_item()
    erase(archive, session, 1, 3)
    assert await session.get_items() == said("kept")


async def test_a_read_that_a_clearing_interrupts_gives_no_part_of_the_session(archive, session, monkeypatch):
    await session.add_items(said("a", "b", "c"))
    events = romdb.Archive.events

    def interrupted(*args, **options):
        monkeypatch.setattr(romdb.Archive, "events", events)
        yield next(events(*args, **options))
        erase(archive, session, 0, 3)
        yield from events(archive, session.stream, end=2, reverse=True)

    monkeypatch.setattr(romdb.Archive, "events", interrupted)
    assert await session.get_items() == []


async def test_encryption_wraps_the_session_and_a_wrong_key_pops_nothing(archive, session):
    encrypted = EncryptedSession("s", session, "the right key")
    await encrypted.add_items(said("secret one", "secret two"))
    assert list(archive.grep_all("secret one")) == []
    with pytest.raises(InvalidToken):
        await EncryptedSession("s", session, "a wrong key").pop_item()
    assert [await encrypted.pop_item()] == said("secret two")
    assert await encrypted.get_items() == said("secret one")


async def test_a_forced_compaction_erases_nothing_and_needs_no_role_to_erase(writer):
    session = RomdbSession("s", writer)
    await session.add_items(said("a", "b"))
    await compacting(session).run_compaction({"force": True})
    assert await session.get_items() == [SUMMARY]
    assert writer.stream_info(session.stream).erased == 0


@pytest.mark.parametrize("limit", [None, 2])
async def test_an_automatic_compaction_gives_what_it_gives_with_sqlite(writer, limit):
    settings = {"limit": limit}
    ours = RomdbSession("s", writer, session_settings=settings)
    with contextlib.closing(SQLiteSession("s", session_settings=settings)) as theirs:
        for session in [ours, theirs]:
            await session.add_items(said("a", "b", "c", "d"))
            wrapper = compacting(session, should_trigger_compaction=lambda _: True)
            await Runner.run(Agent(name="a", model=ScriptedModel([[assistant_message("Hi.")]])), "e", session=wrapper)
        assert await ours.get_items(99) == await theirs.get_items(99) == [*said(*"ab" if limit else ""), SUMMARY]


@pytest.mark.parametrize("change", ["add", "erase"])
async def test_an_automatic_compaction_gives_way_to_a_change_that_came_meanwhile(archive, session, change):
    after_change = []

    async def meanwhile():
        if change == "add":
            await RomdbSession("s", archive).add_items(said("late"))
        else:
            erase(archive, session, 0, 1)
        after_change.extend(await session.get_items())

    wrapper = compacting(session, meanwhile, should_trigger_compaction=lambda _: True)
    await Runner.run(Agent(name="a", model=ScriptedModel([[assistant_message("Hi.")]])), "a", session=wrapper)
    assert await session.get_items() == after_change != []


@pytest.mark.parametrize("encrypted", [False, True])
async def test_a_forced_compaction_stores_no_summary_of_what_was_erased_meanwhile(archive, encrypted):
    session = RomdbSession("s", archive, session_settings={"limit": 1})

    async def meanwhile():
        erase(archive, session, 0, 2 if encrypted else 1)

    wrapper = compacting(session, meanwhile)
    wrapper = EncryptedSession("s", wrapper, "a key") if encrypted else wrapper
    await wrapper.add_items(said("a", "b"))
    with pytest.raises(romdb.ErasedError, match="compact again"):
        await wrapper.run_compaction({"force": True})
    assert archive.stream_info(session.stream).next == 2


async def test_a_forced_compaction_works_after_an_earlier_erasure(archive, session):
    await session.add_items(said("a", "b"))
    await session.get_items()
    erase(archive, session, 0, 1)
    await compacting(session).run_compaction({"force": True})
    assert await session.get_items() == [SUMMARY]


@pytest.mark.parametrize("may_erase", [True, False])
async def test_a_summary_that_lands_just_after_an_erasure_is_taken_back(archive, writer, before_next_append, may_erase):
    session = RomdbSession("s", archive if may_erase else writer)
    await session.add_items(said("a", "b"))
    before_next_append(lambda: erase(archive, session, 0, 2))
    with pytest.raises(romdb.ErasedError, match="not kept" if may_erase else "may not erase"):
        await compacting(session).run_compaction({"force": True})
    assert await session.get_items() == []
    assert (archive.event(session.stream, 4).data is None) == may_erase


async def test_a_turn_that_an_erasure_overtook_is_not_compacted_from_the_servers_copy(archive, session):
    requests = []

    async def compact(**request):
        requests.append(request)
        return SimpleNamespace(output=[SUMMARY], usage=None)

    class Overtaken(ScriptedModel):
        async def get_response(self, *args, **options):
            erase(archive, session, 0, 1)
            return await super().get_response(*args, **options)

    await session.add_items(said("SECRET"))
    client = SimpleNamespace(responses=SimpleNamespace(compact=compact))
    wrapper = OpenAIResponsesCompactionSession("s", session, client=client, should_trigger_compaction=lambda _: True)
    await Runner.run(Agent(name="a", model=Overtaken([[assistant_message("Hi.")]])), "b", session=wrapper)
    [request] = requests
    assert "previous_response_id" not in request and "SECRET" not in str(request)


async def test_a_compaction_goes_through_a_subclass_that_changes_items(archive):
    class Marking(RomdbSession):
        async def add_items(self, items):
            await super().add_items([{**item, "marked": True} for item in items])

    session = Marking("s", archive)
    await session.add_items(said("a"))
    await compacting(session).run_compaction({"force": True})
    assert await session.get_items() == [{**SUMMARY, "marked": True}]


async def test_a_limit_behind_a_wrapper_sends_no_output_without_its_call(archive):
    agent = agent_with_a_tool_call("Paid.", "Bye.")
    session = RomdbSession("s", archive, session_settings={"limit": 2})
    for text in ["Is A-17 paid?", "Thanks."]:
        await Runner.run(agent, text, session=compacting(session, should_trigger_compaction=lambda _: False))
    assert [item.get("role") for item in agent.model.calls[-1].input] == ["assistant", "user"]


@pytest.mark.parametrize("items", [said("hi")[0], "hi", b"hi", None, ["hi"], [said("hi")], [*said("hi"), 7]])
async def test_what_is_not_a_list_of_items_is_refused(session, items):
    with pytest.raises(TypeError, match="item"):
        await session.add_items(items)
    assert await session.get_items() == []


def test_wrong_arguments_are_refused_at_once(archive):
    with pytest.raises(TypeError, match=r"romdb\.open"):
        RomdbSession("s", "a.romdb")
    with pytest.raises(TypeError, match="id comes first"):
        RomdbSession(archive, "s")
    with pytest.raises(TypeError, match="not a function"):
        RomdbSession("s", archive, labels=lambda _: {"customer": 1})
    with pytest.raises(TypeError, match="namespace"):
        RomdbSession("s", archive, namespace=None)


@pytest.mark.parametrize("session_id", [17, uuid.UUID(int=17)])
def test_a_number_or_a_uuid_is_taken_as_its_text(archive, session_id):
    session = RomdbSession(session_id, archive)
    assert (session.session_id, session.stream) == (str(session_id), f"stream://openai-agents/{session_id}")


def test_importing_without_the_sdk_names_the_extra():
    program = "import sys; sys.modules['agents'] = None; import romdb.openai_agents"
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=False)
    assert "romdb[openai-agents]" in result.stderr.splitlines()[-1]
