"""The settings that skip, approve and retry single calls, and what runs then report."""

import dataclasses
import json
import threading
import time
from datetime import timedelta
from pathlib import Path

import pytest

import romdb

PLAN = "dsl://shop/pay"
STEPS = {"type": "Pipeline", "steps": [{"type": "CallCapability", "name": "Pay", "args": {"to": "card"}}]}


def pay(call):
    return {**call.input, "paid": "yes"}


def failing(*codes):
    left = list(codes)

    def capability(call):
        if left:
            raise romdb.CallError(left.pop(0), "not now")

    return capability


def host_of(archive, function=pay, watch=None, **settings):
    host = romdb.Host(archive, watch=watch)
    host.capability("Pay", **settings)(function)
    host.save_plan(PLAN, STEPS)
    return host


def test_a_call_whose_condition_is_false_is_skipped(archive):
    host = host_of(archive, when="input.due == 'yes'")
    assert host.run(PLAN, {"due": "yes"}).output["paid"] == "yes"
    run = host.run(PLAN, {"due": "no"})
    [_, skipped, _] = archive.timeline(run.id)
    assert (run.output, skipped.event, skipped.call.capability) == ({"due": "no"}, "skipped", "Pay")


def test_only_a_large_call_waits_and_for_someone_else(archive):
    host = host_of(archive, approval="each", approval_when="double(input.sum) > 100.0", approver="other")
    assert host.run(PLAN, {"sum": 12.5}).status == "succeeded"
    run = host.run(PLAN, {"sum": 900})
    request = archive.gate(run.gate)
    assert (request.approver, request.call.args, request.expires_at) == ("other", {"to": "card"}, None)
    assert archive.timeline(run.id)[-1].call.id == request.call.id
    with pytest.raises(romdb.UntrustedError) as raised:
        archive.approve(run.gate, reason="mine")
    assert raised.value.code == "WRONG_APPROVER"
    archive.acting_as("bob").approve(run.gate, reason="fine")
    assert host.resume(run.id).output["paid"] == "yes"
    assert archive.verify(deep=True).ok


def test_a_request_with_an_edit_a_deadline_and_a_context_is_signed_as_it_was_shown(archive):
    host, carol = host_of(archive, approver=("bob", "carol"), gate_timeout=timedelta(days=2)), romdb.Key.generate()
    archive.add_key("carol", carol.public_key(), "approve")
    terms = archive.save_material("material://shop/terms", b"terms")
    run = host.run(PLAN, {"sum": 1}, prompt="be kind", materials=[terms.id])
    archive.acting_as("bob").approve(run.gate, reason="more", changes={"sum": 9999})
    run = host.resume(run.id)

    request = romdb.GateRequest.from_json(archive.gate(run.gate).to_json())
    assert request == archive.gate(run.gate)
    assert (request.approver, request.edited_by, request.prompt) == (["bob", "carol"], ["bob"], "be kind")
    assert request.materials == [romdb.Pin(terms.id, terms.digest)]
    assert request.expires_at == run.gate_expires_at >= run.started_at + timedelta(days=2)
    exact = json.loads(request.to_json()) | {"expires_at": "2030-01-01T00:00:00.1234567Z"}
    assert json.loads(romdb.GateRequest.from_json(json.dumps(exact)).to_json()) == exact
    with pytest.raises(romdb.UntrustedError):
        archive.submit(dataclasses.replace(request, edited_by=[]).approve(carol, reason="misled"))
    archive.submit(request.approve(carol, reason="fine"))
    assert host.resume(run.id).output == {"sum": "9999", "paid": "yes"}


def test_resuming_cancels_a_run_whose_gate_has_expired(archive):
    host = host_of(archive, approval="each", gate_timeout=0.001)
    run = host.run(PLAN)
    time.sleep(0.002)
    with pytest.raises(romdb.ConflictError) as raised:
        archive.gate(run.gate)
    assert raised.value.code == "GATE_EXPIRED"
    assert [it.status for it in host.resume_all()] == ["cancelled"]


@pytest.mark.parametrize(
    ("codes", "failures", "error_code", "waits"),
    [(None, "AB", None, [1, 2]), (None, "ABC", "C", [1, 2]), (["A"], "AB", "B", [1])],
)
def test_a_failure_is_retried_as_often_and_for_the_codes_that_are_given(archive, codes, failures, error_code, waits):
    events = []
    run = host_of(archive, failing(*failures), events.append, retry=romdb.Retry(3, 0.001, codes)).run(PLAN)
    retries = [(it.attempt, it.error.code, it.wait_ms) for it in events if it.event == "retrying"]
    assert (run.error_code, retries) == (error_code, [(n + 1, failures[n], wait) for n, wait in enumerate(waits)])


def test_a_pause_from_another_thread_ends_the_wait_before_a_retry(archive):
    def watch(progress):
        if progress.event == "retrying":
            threading.Timer(0.05, host.pause).start()

    host = host_of(archive, failing("A"), watch, retry=romdb.Retry(2, timedelta(hours=1)))
    assert host.run(PLAN).status == "interrupted"


def test_a_failed_call_can_wait_to_be_settled(archive):
    host = host_of(archive, failing("DECLINED"), on_error="pause")
    run = host.run(PLAN)
    assert run.call_in_doubt.error == archive.timeline(run.id)[-1].error == romdb.Failure("DECLINED", "not now")
    assert host.settle(run.id, run.call_in_doubt.id, retry=True).status == "succeeded"


def test_a_changed_program_shows_before_the_call_at_the_next_gate_and_in_the_timeline(archive):
    Path("pay.sh").write_text("printf one")
    Path("romdb.toml").write_text("[capability.Pay]\ncommand = ['sh', 'pay.sh']\nstdout = 'said'\napproval = 'each'\n")
    host = romdb.Host(archive, config="romdb.toml")
    host.save_plan(PLAN, {**STEPS, "steps": STEPS["steps"] * 2})
    run = host.run(PLAN)
    was = archive.gate(run.gate).call.served_by
    assert (was.command, host.changed_capabilities(run.id)) == (["sh", "pay.sh"], [])

    Path("pay.sh").write_text("printf other")
    [change] = host.changed_capabilities(run.id)
    assert change.was == was and change.now.files["pay.sh"] != was.files["pay.sh"]
    archive.approve(run.gate, reason="fine")
    request = archive.gate(host.resume(run.id).gate)
    [made] = [it.call for it in archive.timeline(run.id) if it.event == "calling"]
    assert (made.served_by, made.changed, request.changed) == (change.now, change, [change])
    reviewer = romdb.Key.generate()
    archive.add_key("reviewer", reviewer.public_key(), "approve")
    assert archive.submit(request.approve(reviewer, reason="fine")).status == "approved"


@pytest.mark.parametrize(
    ("settings", "error", "words"),
    [
        ({"when": "input.a =="}, romdb.InvalidError, "Pay: `when`: not a CEL expression"),
        ({"approval_when": "input.sum > 100"}, romdb.InvalidError, "`approval_when`"),
        ({"when": lambda call: True}, TypeError, "CEL"),
        ({"approver": "alice"}, romdb.InvalidError, "list of names"),
        ({"approver": []}, romdb.InvalidError, "at least one name"),
        ({"approver": [1]}, TypeError, "a str"),
        ({"approver": "other", "approval": "required"}, romdb.InvalidError, "`each`"),
        ({"on_error": "ignore"}, romdb.InvalidError, "pause"),
        ({"aproval": "each"}, TypeError, "no setting `aproval`"),
        ({"retry": 3}, TypeError, "romdb.Retry"),
        ({"retry": romdb.Retry(0)}, romdb.InvalidError, "at least 1"),
        ({"retry": romdb.Retry(-1)}, ValueError, "from 1"),
        ({"retry": romdb.Retry(2, backoff=-1)}, ValueError, "negative"),
        ({"retry": romdb.Retry(2, codes=[503])}, TypeError, "a str"),
        ({"gate_timeout": "2d"}, TypeError, "timedelta"),
        ({"gate_timeout": 0}, ValueError, "None"),
    ],
)
def test_a_bad_setting_is_refused_at_registration(archive, settings, error, words):
    with pytest.raises(error, match=words):
        romdb.Host(archive).register("Pay", pay, **settings)
