"""Plans with Python functions as capabilities: gates, failures and recovery."""

import json
import subprocess
import sys
from decimal import Decimal
from pathlib import Path

import pytest

import romdb

PLAN = "dsl://shop/refund"
GATE = {"type": "Suspend", "reason": "a second look"}


def call(name, **args):
    return {"type": "CallCapability", "name": name, "args": args}


def host_of(archive, steps, effect="once", **functions):
    host = romdb.Host(archive)
    for name, function in functions.items():
        host.register(name, function, effect=effect)
    host.save_plan(PLAN, {"type": "Pipeline", "steps": steps})
    return host


def raising(error):
    def capability(call):
        raise error

    return capability


def test_a_run_waits_at_its_gate_and_its_capability_gets_everything(archive):
    calls, events = [], []
    host = romdb.Host(archive, watch=events.append)

    @host.capability("Refund", approval="required")
    def refund(call):
        calls.append(call)
        return {**call.input, "paid": Decimal("12.50"), "lines": ["ü", 1], "error": None}

    plan = host.save_plan(PLAN, {"type": "Pipeline", "steps": [GATE, call("Refund", to="card")]})
    archive.save_material("material://shop/policy", b"policy")
    given = {"order": "A-17", "note": "x"}
    options = {"prompt": "be kind", "materials": ["material://shop/policy"], "labels": {"customer": 4711}}
    run = host.run(PLAN, given, id="r1", expect=plan.digest, **options)
    request = archive.gate(run.gate)
    assert (run.status, calls, request.value) == ("suspended", [], given)
    assert request.upcoming_args == [romdb.UpcomingArgs("Refund", {"to": "card"})]
    assert [run.id for run in archive.runs(status="suspended", plan=PLAN, labels="customer=4711")] == ["r1"]

    assert archive.approve(run.gate, reason="fine", changes={"note": None}).status == "approved"
    run = host.resume("r1")
    assert run == archive.run("r1")
    assert (run.output, run.decisions[0].reason) == ({"order": "A-17", "paid": "12.50", "lines": '["ü",1]'}, "fine")
    [made] = calls
    assert (made.run, made.args, made.prompt, made.materials[0].data) == ("r1", {"to": "card"}, "be kind", b"policy")
    timeline = archive.timeline("r1")
    assert [it.event for it in timeline] == [
        "started",
        "suspended",
        "decided",
        "resumed",
        "calling",
        "returned",
        "ended",
    ]
    assert [it.event for it in events] == [it.event for it in timeline if it.event != "decided"]
    assert archive.replay(archive.dump("r1").id).output == run.output
    assert archive.verify(deep=True).ok


def test_a_gate_is_decided_once_here_or_elsewhere(archive):
    host, reviewer = host_of(archive, [GATE]), romdb.Key.generate()
    archive.add_key("reviewer", reviewer.public_key(), "approve")
    sent = [romdb.GateRequest.from_json(archive.gate(host.run(PLAN).gate).to_json()) for _ in range(2)]
    assert archive.submit(sent[0].approve(reviewer, reason="yes")).decisions[0].by == "reviewer"
    assert archive.submit(sent[1].reject(reviewer, reason="no")).status == "rejected"
    with pytest.raises(romdb.ConflictError):
        archive.approve(sent[1].gate, reason="too late")
    assert archive.reject(host.run(PLAN).gate, reason="no").status == "rejected"
    assert archive.cancel(host.run(PLAN).id, reason="enough").status == "cancelled"


@pytest.mark.parametrize(
    ("function", "effect", "status", "code"),
    [
        (lambda call: None, "once", "succeeded", None),
        (raising(romdb.CallError("DECLINED", "no funds")), "once", "failed", "DECLINED"),
        (raising(romdb.CallError("SUSPENDED", "ask first")), "once", "suspended", "SUSPENDED"),
        (raising(romdb.UnknownOutcome("timed out")), "once", "in_doubt", None),
        (raising(romdb.UnknownOutcome("timed out")), "pure", "interrupted", None),
        (raising(RuntimeError("\udc80")), "once", "in_doubt", None),
        (raising(RuntimeError("oops")), "idempotent", "interrupted", None),
        (raising(RuntimeError("oops")), "pure", "failed", "UNHANDLED_EXCEPTION"),
        (lambda call: "no mapping", "once", "in_doubt", None),
        (lambda call: {"a": object()}, "pure", "failed", "UNHANDLED_EXCEPTION"),
        (lambda call: {"a": "\udc80"}, "pure", "failed", "UNHANDLED_EXCEPTION"),
    ],
)
def test_how_a_capability_ends_decides_the_runs_status(archive, function, effect, status, code):
    run = host_of(archive, [call("Pay")], effect, Pay=function).run(PLAN, {"a": "b"})
    assert run.status == status
    assert code is None or run.error_code == code
    assert archive.timeline(run.id)[0].input == {"a": "b"}
    assert archive.verify(deep=True).ok


@pytest.mark.parametrize(
    ("settlement", "status", "calls"),
    [({"result": {}}, "succeeded", 1), ({"fail": "declined"}, "failed", 1), ({"retry": True}, "in_doubt", 2)],
)
def test_a_call_in_doubt_is_settled_by_a_person(archive, caplog, settlement, status, calls):
    made = []
    host = host_of(archive, [call("Pay")], Pay=lambda call: made.append(call.id) or 1 / 0)
    run = host.run(PLAN)
    assert "ZeroDivisionError" in caplog.text
    assert (run.call_in_doubt.id, host.resume_all()) == (made[0], [run])
    with pytest.raises(ValueError, match="exactly one"):
        host.settle(run.id, made[0])
    assert (host.settle(run.id, made[0], **settlement).status, len(made)) == (status, calls)


@pytest.mark.parametrize(("effect", "status", "made"), [("once", "in_doubt", []), ("idempotent", "succeeded", ["Pay"])])
def test_after_a_kill_no_finished_call_is_made_again(effect, status, made):
    steps = [call("Look"), call("Pay")]
    program = f"""
import os, romdb
host = romdb.Host(romdb.open("a.romdb", create=True))
host.register("Look", lambda call: {{"found": "yes"}}, effect={effect!r})
host.register("Pay", lambda call: os.kill(os.getpid(), 9), effect={effect!r})
host.save_plan({PLAN!r}, {{"type": "Pipeline", "steps": {steps}}})
host.run({PLAN!r})
"""
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == -9
    calls, archive = [], romdb.open("a.romdb")

    def note(call):
        calls.append(call.capability)

    [run] = host_of(archive, steps, effect, Look=note, Pay=note).resume_all()
    assert (run.status, calls) == (status, made)
    assert archive.verify(deep=True).ok


def test_a_run_that_cannot_be_resumed_holds_up_no_other_and_is_reported(archive):
    full = host_of(archive, [GATE, call("Pay")], Pay=lambda call: None)
    full.save_plan("dsl://shop/plain", {"type": "Pipeline", "steps": [GATE]})
    for plan, name in [(PLAN, "a"), ("dsl://shop/plain", "b")]:
        archive.approve(full.run(plan, id=name).gate, reason="yes")
    with pytest.raises(romdb.Error, match="Pay"):
        romdb.Host(archive).resume_all()
    assert [archive.run(name).status for name in "ab"] == ["approved", "succeeded"]


def test_a_pause_or_a_watcher_that_raises_stops_the_run_between_calls(archive):
    host = host_of(archive, [call("Pay"), call("Pay")], Pay=lambda call: host.pause())
    assert host.run(PLAN, id="paused").status == "interrupted"
    watched = romdb.Host(archive, watch=lambda progress: progress.event == "returned" and 1 / 0)
    watched.register("Pay", lambda call: None)
    with pytest.raises(ZeroDivisionError):
        watched.run(PLAN, id="watched")
    calls = []
    assert [run.status for run in host_of(archive, [call("Pay")] * 2, Pay=calls.append).resume_all()] == [
        "succeeded"
    ] * 2
    assert [made.number for made in calls] == [2, 2]


def test_a_replay_calls_pure_capabilities_and_notices_a_change(archive):
    answers = iter("aab")
    host = host_of(archive, [call("Look")], "pure", Look=lambda call: {"found": next(answers)})
    dump = archive.dump(host.run(PLAN).id)
    assert host.replay(dump.id).calls_repeated == 1
    with pytest.raises(romdb.DivergedError):
        host.replay(dump.id)


def test_the_programs_of_a_configuration_stand_beside_functions(archive):
    Path("romdb.toml").write_text("[capability.Say]\ncommand = ['printf', 'hi']\nstdout = 'said'\n")
    host = romdb.Host(archive, config=Path("romdb.toml"))
    host.save_plan(PLAN, json.dumps({"type": "Pipeline", "steps": [call("Say")]}))
    assert host.run(PLAN).output == {"said": "hi"}


def test_mistakes_in_a_host_are_refused_before_anything_runs(archive):
    async def asynchronous(call):
        return {}

    host = romdb.Host(archive)
    with pytest.raises(TypeError, match="async"):
        host.register("A", asynchronous)
    with pytest.raises(romdb.InvalidError, match="idempotent"):
        host.register("A", print, effect="twice")
    with pytest.raises(romdb.InvalidError, match="Unknown") as raised:
        host.save_plan(PLAN, {"type": "Pipeline", "steps": [call("Unknown")]})
    assert raised.value.location.line == 1


def test_resuming_all_leaves_a_run_to_the_driver_that_has_it(archive):
    resumed = []
    host = host_of(archive, [call("Pay")], Pay=lambda call: resumed.extend(host.resume_all()))
    assert (host.run(PLAN).status, resumed) == ("succeeded", [])
