"""Streams, batches, labels, holds and erasure."""

import threading
from datetime import datetime, timedelta, timezone

import pytest

import romdb

STREAM = "stream://support/ticket-17"


def data(events):
    return [event.data for event in events]


def test_events_come_back_exactly_in_any_range_and_direction(archive):
    events = [b"%d" % number for number in range(1000)]
    assert archive.append_all(STREAM, iter(events)) == romdb.Appended(STREAM, 0, 1000, 1000, 1000, True)
    assert data(archive.events(STREAM)) == events
    assert data(archive.events(STREAM, last=10)) == events[-10:]
    assert data(archive.events(STREAM, start=3, end=700, reverse=True)) == events[3:700][::-1]
    assert data(archive.events(STREAM, end=500, last=2)) == events[498:500]
    assert data(archive.events(STREAM, last=0)) == []


def test_text_and_buffers_are_stored_as_their_bytes(archive):
    before = datetime.now(timezone.utc)
    archive.acting_as("clerk").append_all(STREAM, ["grüß", bytearray(b"\xff"), memoryview(b"abc")[1:], b""])
    assert data(archive.events(STREAM)) == ["grüß".encode(), b"\xff", b"bc", b""]
    event = archive.event(STREAM, 0)
    assert (event.size, event.saved_by, event.signed_by) == (6, "clerk", "root")
    assert before <= event.saved_at == archive.stream_info(STREAM).first_at <= datetime.now(timezone.utc)


@pytest.mark.parametrize(
    ("method", "content"), [("append", 5), ("append", {"a": 1}), ("append_all", "abc"), ("append_all", {"a": "b"})]
)
def test_what_is_not_content_is_refused_and_not_converted(archive, method, content):
    with pytest.raises(TypeError):
        getattr(archive, method)(STREAM, content)
    assert list(archive.streams()) == []


def test_an_append_at_a_number_is_safe_to_repeat(archive):
    assert [archive.append(STREAM, b"a", at=0).created for _ in range(2)] == [True, False]
    with pytest.raises(romdb.ConflictError) as raised:
        archive.append(STREAM, b"b", at=0)
    assert (raised.value.cause, raised.value.detail) == ("next_event", 1)


def test_a_batch_is_stored_whole_or_not_at_all(archive):
    with pytest.raises(KeyError), archive.batch() as batch:
        batch.append(STREAM, b"lost")
        raise KeyError
    with pytest.raises(romdb.LimitError), archive.batch() as batch:
        batch.append(STREAM, b"lost")
        batch.append(STREAM, bytes((64 << 20) + 1))
    with archive.batch() as batch:
        batch.append_all(STREAM, [b"a", b"b"], at=0)
        batch.add_material("material://a/b", b"c")
        receipt = batch.commit()
    assert (receipt.appended[0].next, receipt.saved[0].size, data(archive.events(STREAM))) == (2, 1, [b"a", b"b"])
    with pytest.raises(romdb.InvalidError, match="already committed"):
        batch.append(STREAM, b"late")


def test_a_stream_that_does_not_exist_is_not_found_but_can_be_followed(archive):
    with pytest.raises(romdb.NotFoundError) as raised:
        list(archive.events(STREAM))
    assert raised.value.cause == "stream_not_found"
    followed = archive.follow(STREAM)
    threading.Timer(0.2, archive.append_all, [STREAM, [b"a", b"b"]]).start()
    assert [next(followed).data, next(followed).data] == [b"a", b"b"]
    assert data(archive.follow(STREAM, last=1, timeout=0)) == [b"b"]


def test_the_events_before_a_damaged_one_are_given_and_then_it_raises(archive):
    archive.compressing(False).append_all(STREAM, [b"first", b"second", b"to be damaged", b"last"])
    archive.append("stream://support/later", b"")
    with archive.path.open("r+b") as file:
        file.seek(file.read().index(b"to be damaged"))
        file.write(b"T")
    events = archive.events(STREAM)
    assert [next(events).data, next(events).data] == [b"first", b"second"]
    with pytest.raises(romdb.CorruptError):
        next(events)


def test_labels_in_any_form_find_and_erase_one_customer(archive):
    archive = archive.compressing(False)
    archive.labelling({"customer": 4711}).append(STREAM, b"secret words")
    archive.labelling("customer=815").append("stream://support/other", b"kept")
    archive.save_material("material://mail/letter", b"secret letter")
    assert [archive.label("material://mail/letter", ["customer=4711"]) for _ in range(2)] == [True, False]
    assert archive.labels(STREAM) == ["customer=4711"]
    assert set(archive.labelled({"customer": "4711"})) == {STREAM, "material://mail/letter"}
    assert [info.stream for info in archive.streams(labels="customer=4711")] == [STREAM]

    assert archive.erase_dry_run(labels={"customer": 4711}).dry_run
    assert b"secret" in archive.path.read_bytes()
    report = archive.erase(labels={"customer": 4711}, reason="request 114")
    assert (report.roms, report.events) == (["material://mail/letter"], [romdb.EventRange(STREAM, 0, 1)])
    assert b"secret" not in archive.path.read_bytes()
    assert data(archive.events(STREAM)) + data(archive.events("stream://support/other")) == [None, b"kept"]
    with pytest.raises(romdb.ErasedError):
        archive.load("material://mail/letter")
    assert archive.verify().ok


@pytest.mark.parametrize(
    ("targets", "options"),
    [
        ((), {}),
        ((), {"labels": {}}),
        ((STREAM,), {"labels": []}),
        (("",), {"older_than": "0s"}),
        ((None,), {"older_than": "0s"}),
        (([],), {"older_than": "0s"}),
        ((), {"labels": {"customer": None}}),
        ((), {"older_than": timedelta(days=-1)}),
        ((), {"older_than": 0}),
    ],
)
def test_an_empty_or_unset_argument_never_erases_everything(archive, targets, options):
    archive.append(STREAM, b"kept")
    with pytest.raises((ValueError, TypeError)):
        archive.erase(*targets, reason="a slip", **options)
    assert data(archive.events(STREAM)) == [b"kept"]


def test_erasure_goes_by_range_and_by_age(archive):
    archive.append_all(STREAM, [b"a", b"b", b"c"])
    archive.erase(romdb.EventRange(STREAM, 1, 2), reason="b")
    assert archive.erase("stream://support/", older_than=timedelta(days=90), reason="old").events == []
    assert data(archive.events(STREAM)) == [b"a", None, b"c"]
    archive.erase(older_than=timedelta(0), reason="all")
    assert archive.stream_info(STREAM).erased == 3


def test_shared_bytes_need_a_choice(archive):
    for name in "ab":
        archive.save_material(f"material://x/{name}", b"same")
    with pytest.raises(romdb.ConflictError) as raised:
        archive.erase("material://x/a", reason="r")
    assert raised.value.choice.other_names == ["material://x/b"]
    assert archive.erase("material://x/a", this_name=True, reason="r").kept_by == ["material://x/b"]


@pytest.mark.parametrize("target", [{"id": STREAM}, {"label": "case=9"}, {"least_age": "1d"}])
def test_a_hold_keeps_until_it_is_released(archive, target):
    archive.labelling({"case": 9}).append(STREAM, b"evidence")
    assert archive.hold(**target, reason="case 9")
    with pytest.raises(romdb.ConflictError) as raised:
        archive.erase(STREAM, reason="r")
    assert raised.value.code == "HELD"
    assert [left.id for left in archive.erase(labels="case=9", skip_held=True, reason="r").left] == [STREAM]
    [hold] = archive.holds()
    assert {name: getattr(hold, name) for name in target} == target
    assert archive.release(**target, reason="closed") == [hold]
    assert archive.erase(STREAM, reason="r").streams == [STREAM]


def test_listings_filter_by_time_and_refuse_a_time_with_no_zone(archive):
    archive.append(STREAM, b"")
    tomorrow = datetime.now(timezone(timedelta(hours=-5))) + timedelta(days=1)
    assert len(list(archive.streams(since="2020-01-01", until=tomorrow, by="root"))) == 1
    assert list(archive.streams(since=tomorrow)) == []
    with pytest.raises(ValueError, match="no time zone"):
        archive.streams(since=tomorrow.replace(tzinfo=None))
