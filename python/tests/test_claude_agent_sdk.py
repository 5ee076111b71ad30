"""The store for the Claude Agent SDK, with the SDK's suite and helpers and beside its `InMemorySessionStore`."""

import asyncio
import contextlib
import itertools
import json
import random
import subprocess
import sys
import threading
import uuid
from pathlib import Path

import claude_agent_sdk as sdk
import pytest
from claude_agent_sdk.testing import run_session_store_conformance

import romdb
from romdb.claude_agent_sdk import RomdbSessionStore, _index, _summary

KEY = {"project_key": "-home-ann-shop", "session_id": "s"}
SUBAGENT = {**KEY, "subpath": "subagents/agent-1"}


def prompt(text, **members):
    return {"type": "user", "uuid": text, "message": {"role": "user", "content": text}, **members}


def prompts(*texts):
    return [prompt(str(text)) for text in texts]


def conversation(session_id, *texts):
    """Linked entries, from the user and the assistant in turn."""
    entries, parent = [], None
    for role, text in zip(itertools.cycle(["user", "assistant"]), texts):
        entry = {"type": role, "uuid": str(uuid.uuid4()), "parentUuid": parent, "sessionId": session_id}
        entries.append({**entry, "timestamp": "2026-01-01T00:00:00Z", "message": {"role": role, "content": text}})
        parent = entry["uuid"]
    return entries


def random_entry(chance, uuid):
    text = chance.choice(["a", "Grüße", "\ud800", "", "<command-name>/help</command-name>"]) + chance.choice("xyz")
    entry = chance.choice(
        [
            prompt(text),
            prompt(text, isMeta=True, cwd=text, gitBranch=text, timestamp=f"2026-01-0{chance.randint(1, 9)}T00:00:00Z"),
            {"type": "assistant", "isSidechain": chance.random() < 0.5},
            {"type": "tag", "tag": chance.choice([text, ""])},
            {"type": "title", chance.choice(["customTitle", "aiTitle", "lastPrompt", "summary"]): text},
        ]
    )
    entry.pop("uuid", None)
    return {**entry, "uuid": uuid} if chance.random() < 0.7 else entry


async def summaries(store, project_key=KEY["project_key"]):
    return {summary["session_id"]: summary["data"] for summary in await store.list_session_summaries(project_key)}


@pytest.fixture
def store(archive):
    return RomdbSessionStore(archive)


@pytest.fixture
def events_read(monkeypatch):
    """The numbers of the events that any archive has given."""
    numbers, events, event = [], romdb.Archive.events, romdb.Archive.event

    def counted(*args, **options):
        for event in events(*args, **options):
            numbers.append(event.seq)
            yield event

    def counted_one(archive, stream, seq):
        numbers.append(seq)
        return event(archive, stream, seq)

    monkeypatch.setattr(romdb.Archive, "events", counted)
    monkeypatch.setattr(romdb.Archive, "event", counted_one)
    return numbers


async def test_the_sdks_conformance_suite_with_every_optional_method(archive):
    namespaces = (f"contract-{number}" for number in itertools.count())
    await run_session_store_conformance(lambda: RomdbSessionStore(archive, namespace=next(namespaces)))
    # The suite silently skips a method that a store only inherits.
    assert {"list_sessions", "list_session_summaries", "delete", "list_subkeys"} <= set(vars(RomdbSessionStore))
    assert archive.verify().ok


async def test_the_sdks_helpers_import_list_rename_fork_and_delete(store, tmp_path, monkeypatch):
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(tmp_path / "claude"))
    session_id = str(uuid.uuid4())
    project = tmp_path / "claude" / "projects" / sdk.project_key_for_directory()
    for name, texts in [(session_id, ["A refund?", "Yes."]), (f"{session_id}/subagents/agent-a1", ["Look.", "Paid."])]:
        path = project / f"{name}.jsonl"
        path.parent.mkdir(parents=True)
        path.write_text("".join(json.dumps(entry) + "\n" for entry in conversation(session_id, *texts)))
    for _ in range(2):
        await sdk.import_session_to_store(session_id, store)

    def texts(messages):
        return [message.message["content"] for message in messages]

    assert texts(await sdk.get_session_messages_from_store(store, session_id)) == ["A refund?", "Yes."]
    assert await sdk.list_subagents_from_store(store, session_id) == ["a1"]
    assert texts(await sdk.get_subagent_messages_from_store(store, session_id, "a1")) == ["Look.", "Paid."]

    await sdk.rename_session_via_store(store, session_id, "Refund")
    await sdk.tag_session_via_store(store, session_id, "done")
    [listed] = await sdk.list_sessions_from_store(store)
    assert (listed.session_id, listed.summary, listed.tag) == (session_id, "Refund", "done")
    assert listed.first_prompt == (await sdk.get_session_info_from_store(store, session_id)).first_prompt == "A refund?"

    fork = (await sdk.fork_session_via_store(store, session_id)).session_id
    await sdk.delete_session_via_store(store, session_id)
    assert [listed.session_id for listed in await sdk.list_sessions_from_store(store)] == [fork]
    assert texts(await sdk.get_session_messages_from_store(store, fork)) == ["A refund?", "Yes."]
    assert await sdk.list_subagents_from_store(store, session_id) == []


@pytest.mark.parametrize("seed", range(4))
async def test_random_calls_through_two_stores_give_what_the_sdks_store_gives(archive, seed):
    chance, theirs = random.Random(seed), sdk.InMemorySessionStore()
    stores = [RomdbSessionStore(archive), RomdbSessionStore(archive)]
    for step in range(120):
        main = {"project_key": chance.choice("pq"), "session_id": chance.choice(["s", "s2", "ann@example.com"])}
        key = main | chance.choice([{}, {}, {}, {"subpath": "subagents/agent-1"}, {"subpath": "notes"}])
        entries = [random_entry(chance, f"{step}-{number}") for number in range(chance.randint(1, 4))]
        method, *args = chance.choices([["append", key, entries], ["delete", key]], [9, 1])[0]
        await getattr(chance.choice(stores), method)(*args)
        await getattr(theirs, method)(*args)

        ours, project = chance.choice(stores), key["project_key"]
        assert await ours.load(key) == await theirs.load(key)
        assert await ours.list_subkeys(main) == sorted(await theirs.list_subkeys(main))
        assert await summaries(ours, project) == await summaries(theirs, project)
        mtimes = {listed["session_id"]: listed["mtime"] for listed in await ours.list_sessions(project)}
        assert set(mtimes) == {listed["session_id"] for listed in await theirs.list_sessions(project)}
        assert mtimes == {each["session_id"]: each["mtime"] for each in await ours.list_session_summaries(project)}
    assert archive.verify().ok


async def test_the_stored_layout(archive, store):
    await store.append(KEY, [{"type": "x", "customTitle": "Grüße"}, {"type": "y"}])
    await store.append(SUBAGENT, [{"type": "z"}])
    project = "stream://claude-agent-sdk/3d7864f9b474c444b77060c774e50f0b"
    assert store.stream(KEY) == f"{project}/sessions/s"
    assert store.stream(SUBAGENT) == f"{project}/subpaths/s/~130edce3d0bf5120269e88856a9b76ef"
    first, second, third = (
        json.loads(event.data) for key in [KEY, SUBAGENT] for event in archive.events(store.stream(key))
    )
    assert first.pop("nonce") != third.pop("nonce")
    assert first == {"session_id": "s", "entry": {"type": "x", "customTitle": "Grüße"}}
    assert second == {"session_id": "s", "entry": {"type": "y"}, "summary": {"from": [0], "erased": 0}}
    assert third == {"session_id": "s", "subpath": "subagents/agent-1", "entry": {"type": "z"}}
    assert len(list(archive.grep_all("Grüße"))) == 1


async def test_keys_whose_parts_join_to_the_same_text_stay_apart(store):
    parts = [("a/b", "c"), ("a", "b/c"), ("a", "b", "c"), ("a", ""), ("", "\ud800")]
    keys = [dict(zip(["project_key", "session_id", "subpath"], key, strict=False)) for key in parts]
    for number, key in enumerate(keys):
        await store.append(key, prompts(number))
    assert [await store.load(key) for key in keys] == [prompts(number) for number in range(5)]
    assert [listed["session_id"] for listed in await store.list_sessions("")] == ["\ud800"]


async def test_bad_arguments_are_refused_and_store_nothing(archive, store):
    with pytest.raises(ValueError, match="namespace"):
        RomdbSessionStore(archive, namespace="a/b")
    with pytest.raises(ValueError, match="subpath"):
        await store.delete({**KEY, "subpath": ""})
    with pytest.raises(TypeError):
        await store.append(KEY, [prompt("a"), prompt("b", extra=object())])
    with pytest.raises(TypeError, match="entry"):
        await store.append(SUBAGENT, ["text"])
    await store.append(KEY, [])
    assert list(archive.streams()) == []
    await store.append(KEY, prompts("a"))
    assert await store.load(KEY) == prompts("a")


async def test_a_uuid_is_stored_once_also_after_a_restart(tmp_path, key):
    tag = {"type": "tag", "tag": "t"}
    for batch in [[*prompts(*"aba"), tag, tag], [prompt("b", changed=True), prompt("c"), tag], prompts("c")]:
        with romdb.open(tmp_path / "restart.romdb", create=True, key=key) as archive:
            await RomdbSessionStore(archive).append(KEY, batch)
            loaded = await RomdbSessionStore(archive).load(KEY)
    assert loaded == [*prompts(*"ab"), tag, tag, prompt("c"), tag]


async def test_an_append_that_loses_a_race_repeats_no_uuid_and_drops_no_other_entry(archive, store, before_next_append):
    batch = [{"type": "tag", "tag": "t"}, prompt("a")]
    before_next_append(lambda: asyncio.run(RomdbSessionStore(archive).append(KEY, batch)))
    await store.append(KEY, batch)
    assert await store.load(KEY) == [*batch, batch[0]]


APPENDER = """
import asyncio, sys, romdb
from romdb.claude_agent_sdk import RomdbSessionStore

async def main():
    for number in range(30):
        entries = [{"type": "shared", "uuid": str(number)}, {"type": "own"}]
        await store.append({"project_key": "-home-ann-shop", "session_id": "s"}, entries)

store = RomdbSessionStore(romdb.open("test.romdb", key="key.pem", busy_timeout=60))
print("ready", flush=True)
sys.stdin.read()
asyncio.run(main())
"""


def test_processes_that_append_the_same_uuids_store_each_once(store, key):
    key.save("key.pem")
    with contextlib.ExitStack() as running:
        options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        writers = [running.enter_context(subprocess.Popen([sys.executable, "-c", APPENDER], **options)) for _ in "ab"]
        assert [writer.stdout.readline() for writer in writers] == ["ready\n"] * 2
        for writer in writers:
            writer.stdin.close()
    entries = asyncio.run(store.load(KEY))
    assert [entry["uuid"] for entry in entries if "uuid" in entry] == [str(number) for number in range(30)]
    assert entries.count({"type": "own"}) == 60


async def test_appends_and_listings_do_not_read_the_whole_session(archive, store, events_read):
    await store.append(KEY, [prompt(str(number), lastPrompt=str(number)) for number in range(300)])
    await store.append(KEY, prompts("a"))
    events_read.clear()
    await store.append(KEY, prompts("b", 7))
    assert set(events_read) == {0, 299, 300}
    events_read.clear()
    fresh = RomdbSessionStore(archive)
    assert (await summaries(fresh))["s"]["last_prompt"] == "299"
    assert len(await fresh.list_sessions(KEY["project_key"])) == 1
    assert set(events_read) == {0, 299, 301}


async def test_a_fold_that_depends_on_every_entry_is_still_right(store, monkeypatch):
    def counting(before, _key, entries):
        return {"data": {"count": (before["data"].get("count", 0) if before else 0) + len(entries)}}

    monkeypatch.setattr(_summary, "fold_session_summary", counting)
    await store.append(KEY, prompts(*"abc"))
    assert await summaries(store) == {"s": {"count": 3}}


async def test_memory_is_bounded_and_a_forgotten_session_still_stores_a_uuid_once(store, monkeypatch):
    monkeypatch.setattr(_index, "MOST_UUIDS", 200)
    for number in range(20):
        await store.append({**KEY, "session_id": str(number)}, prompts("a"))
    assert len(store._indexes._indexes) <= 4
    for thread in threading.enumerate():
        if thread.name == "romdb-session-store":
            thread.join()
    assert store._lanes._waiting == {}
    await store.append({**KEY, "session_id": "0"}, prompts(*"ab"))
    assert await store.load({**KEY, "session_id": "0"}) == prompts(*"ab")


async def test_writes_are_made_in_the_order_of_the_calls(store):
    appends = [store.append(KEY, prompts(number)) for number in range(60)]
    await asyncio.gather(*appends[:10], store.append(SUBAGENT, prompts("a")), store.delete(KEY), *appends[10:])
    assert await store.load(KEY) == prompts(*range(10, 60))
    assert await store.load(SUBAGENT) is None


async def test_a_cancelled_append_lands_in_its_turn_and_the_loop_runs_meanwhile(store, before_next_append):
    began, may_go_on = threading.Event(), threading.Event()
    before_next_append(lambda: (began.set(), may_go_on.wait(60)))
    appends = [asyncio.create_task(store.append(KEY, prompts(text))) for text in "ab"]
    await asyncio.to_thread(began.wait, 60)
    for append in appends:
        append.cancel()
        with pytest.raises(asyncio.CancelledError):
            await append
    await store.append({**KEY, "session_id": "other"}, prompts("x"))
    assert await store.load(KEY) is None
    may_go_on.set()
    await store.append(KEY, prompts("c"))
    assert await store.load(KEY) == prompts(*"abc")


async def test_deleting_takes_the_bytes_out_of_the_file_and_frees_the_key(archive):
    def stored():
        return b"".join(path.read_bytes() for path in Path().glob("test.romdb*"))

    store = RomdbSessionStore(archive.compressing(False))
    await store.append(KEY, [prompt("secret prompt", customTitle="secret title")])
    await store.append(SUBAGENT, prompts("secret task"))
    assert b"secret title" in stored() and b"secret task" in stored()
    await store.delete(KEY)
    await store.delete(KEY)
    assert b"secret" not in stored() and b"home-ann" not in stored()
    assert archive.verify().ok
    await store.append(KEY, prompts("secret prompt"))
    assert await store.load(KEY) == prompts("secret prompt")
    assert "custom_title" not in (await summaries(store))["s"]


async def test_deleting_without_the_role_says_so_and_changes_nothing(archive):
    key = romdb.Key.generate()
    archive.add_key("writer", key.public_key(), ["write"])
    with romdb.open("test.romdb", key=key, trust=archive.verifier_key) as writer:
        store = RomdbSessionStore(writer)
        await store.append(KEY, prompts("a"))
        before = list(writer.streams())
        with pytest.raises(romdb.UntrustedError, match="erase"):
            await store.delete(KEY)
        assert list(writer.streams()) == before


async def test_a_hold_on_a_subagent_keeps_the_whole_session(archive, store):
    for key in [KEY, SUBAGENT]:
        await store.append(key, prompts("a"))
    archive.hold(store.stream(SUBAGENT), reason="test")
    with pytest.raises(romdb.ConflictError):
        await store.delete(KEY)
    assert await store.load(KEY) == await store.load(SUBAGENT) == prompts("a")


async def test_erasure_by_label_and_by_age(archive):
    store = RomdbSessionStore(archive, labels=lambda key: {"customer": key["session_id"]})
    other = {**KEY, "session_id": "t"}
    for key in [KEY, SUBAGENT, other] * 2:
        await store.append(key, prompts("a"))
    archive.erase(labels={"customer": "s"}, reason="test")
    assert (await store.load(KEY), await store.list_subkeys(KEY), list(await summaries(store))) == (None, [], ["t"])
    archive.erase(older_than="0s", reason="test")
    assert await store.list_sessions(KEY["project_key"]) == []
    await store.append(other, prompts("a"))
    assert await store.load(other) == prompts("a")


async def test_fixed_labels_are_on_every_stream(archive):
    store = RomdbSessionStore(archive, namespace="support", labels={"customer": "4711"})
    for key in [KEY, SUBAGENT]:
        await store.append(key, prompts("a"))
    labelled = archive.streams("stream://support/", labels={"customer": "4711"})
    assert [info.stream for info in labelled] == [store.stream(KEY), store.stream(SUBAGENT)]


async def test_erasing_the_oldest_entry_leaves_its_text_nowhere(archive, store):
    key = {**KEY, "session_id": "ann@example.com"}
    for text in ["secret", "second", "third"]:
        await store.append(key, prompts(text))
    archive.erase(romdb.EventRange(store.stream(key), 0, 1), reason="test")
    assert list(archive.grep_all("secret")) == []
    assert (await summaries(store))["ann@example.com"]["first_prompt"] == "second"


@pytest.mark.parametrize("seed", range(4))
async def test_after_any_erasure_the_store_is_as_if_it_had_only_the_other_entries(archive, store, seed):
    chance, kept, end = random.Random(seed), {}, 0
    for _ in range(100):
        if end and chance.random() < 0.25:
            stop = chance.randint(max(1, end - 8), end)
            start = chance.choices([0, max(0, stop - chance.randint(1, 3))], [1, 3])[0]
            archive.erase(romdb.EventRange(store.stream(KEY), start, stop), reason="test")
            kept = {seq: entry for seq, entry in kept.items() if not start <= seq < stop}
        else:
            entry = random_entry(chance, str(chance.randrange(12)))
            await store.append(KEY, [entry])
            if "uuid" not in entry or all(entry["uuid"] != other.get("uuid") for other in kept.values()):
                kept[end], end = entry, end + 1
        entries = list(kept.values())
        assert await store.load(KEY) == (entries or None)
        assert await summaries(store) == ({"s": sdk.fold_session_summary(None, KEY, entries)["data"]} if kept else {})


def test_importing_without_the_sdk_names_the_extra():
    program = "import sys; sys.modules['claude_agent_sdk'] = None; import romdb.claude_agent_sdk"
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=False)
    assert "romdb[claude-agent-sdk]" in result.stderr.splitlines()[-1]


def test_a_path_is_refused_at_once():
    with pytest.raises(TypeError, match=r"romdb\.open"):
        RomdbSessionStore("a.romdb")


async def test_entries_from_a_generator_are_stored(store):
    await store.append(KEY, iter(prompts(*"ab")))
    assert await store.load(KEY) == prompts(*"ab")


@pytest.mark.parametrize("just_before", [False, True], ids=["earlier", "just before the append"])
async def test_a_summary_of_erased_entries_is_not_kept(archive, store, before_next_append, just_before):
    def erase_all():
        archive.erase(store.stream(KEY), reason="test")

    await store.append(KEY, [prompt("secret", parentUuid=None)])
    if just_before:
        before_next_append(erase_all)
    else:
        erase_all()
    boundary = {"type": "system", "subtype": "compact_boundary", "parentUuid": None}
    await store.append(KEY, [boundary, prompt("a secret was told", isCompactSummary=True), prompt("b")])
    assert await store.load(KEY) == [boundary, prompt("b")]


@pytest.mark.parametrize("how", ["resumed", "begun anew"])
async def test_a_conversation_that_starts_after_an_erasure_keeps_its_summary(archive, store, how):
    await store.append(KEY, prompts(*"ab"))
    archive.erase(romdb.EventRange(store.stream(KEY), 0, 1), reason="test")
    await (store.load(KEY) if how == "resumed" else store.append(KEY, [prompt("c", parentUuid=None)]))
    summary = prompt("so far", isCompactSummary=True)
    await store.append(KEY, [summary])
    assert (await store.load(KEY))[-1] == summary
