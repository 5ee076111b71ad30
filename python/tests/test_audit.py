"""Verification, proofs, keys and upkeep."""

import itertools
from pathlib import Path

import pytest

import romdb

ID, STREAM = "material://docs/policy", "stream://support/ticket-17"


def test_verification_counts_reports_progress_and_lists_changes(archive):
    kept, told = archive.checkpoint(), []
    archive.save_material(ID, b"policy")
    archive.append(STREAM, b"event")
    archive.hold(STREAM, reason="case 9")
    report = archive.verify(deep=True, since=kept, progress=lambda *reached: told.append(reached))
    assert report and (report.roms, report.events, report.changes.roms) == (1, 1, [ID])
    assert report.changes.held == [romdb.HoldTarget(id=STREAM)]
    assert told[-1] == (archive.stats().leaves.count,) * 2


def test_damage_makes_a_report_false_and_a_backup_mends_it(archive, key):
    archive.save_material(ID, b"Refunds need an approval.")
    archive.append(STREAM, b"later")
    assert archive.backup("backup.romdb").ok
    archive.close()
    archive.path.write_bytes(archive.path.read_bytes().replace(b"need an", b"need no"))
    with romdb.open_reader(archive.path, key=key) as reader:
        report = reader.verify()
    assert not report
    assert [(fault.kind, fault.affects) for fault in report.faults] == [("content", [ID])]
    assert not romdb.repair(archive.path, key=key)
    assert romdb.repair(archive.path, copy="backup.romdb", key=key).restored == [ID]
    assert romdb.open(archive.path, key=key).verify()


def test_each_proof_holds_for_its_content_and_its_key_and_for_no_other(archive):
    kept = archive.checkpoint()
    archive.save_material(ID, b"policy")
    archive.append(STREAM, b"event")
    archive.write_folder("material://docs/", "folder")
    Path("empty").mkdir()
    trust, stranger = archive.verifier_key, romdb.open("other.romdb", create=True)
    cases = [
        (romdb.check_proof, archive.prove(ID), b"policy", b"forged"),
        (romdb.check_event_proof, archive.prove_event(STREAM, 0), b"event", b"forged"),
        (romdb.check_prefix_proof, archive.prove_prefix("material://docs/"), "folder", "empty"),
        (romdb.check_consistency_proof, archive.prove_since(kept), kept, stranger.checkpoint()),
    ]
    rom, event, prefix, as_of = (check(proof, right, trust=trust) for check, proof, right, _ in cases)
    assert (rom.id, event.stream, prefix.files[0].path, as_of.signed_by) == (ID, STREAM, "policy", "root")
    for check, proof, right, wrong in cases:
        with pytest.raises((romdb.CorruptError, romdb.UntrustedError, romdb.DivergedError)):
            check(proof, wrong, trust=trust)
        with pytest.raises(romdb.UntrustedError):
            check(proof, right, trust=stranger.verifier_key)
    for (check, _, right, _), (right_check, proof, _, _) in itertools.permutations(cases, 2):
        with pytest.raises(romdb.InvalidError, match=rf" {right_check.__name__}\(\)"):
            check(proof, right, trust=trust)
    assert romdb.check_proof(archive.prove(ID), archive.open_rom(ID), trust=trust) == rom


def test_a_key_does_only_what_its_roles_allow_and_a_stolen_ones_work_is_distrusted(archive):
    key = romdb.Key.generate()
    archive.add_key("service", key.public_key(), ["write"])
    service = romdb.open(archive.path, key=key, trust=archive.verifier_key)
    service.append(STREAM, b"event")
    service.save_material(ID, b"forged")
    service.check_role("write")
    for refused in (lambda: service.check_role("erase"), lambda: service.erase(STREAM, reason="r")):
        with pytest.raises(romdb.UntrustedError, match="erase"):
            refused()
    archive.revoke_key("service", since=archive.keys()[0].added + 1)
    assert archive.keys()[0].revoked is not None
    assert {id for finding in archive.verify().distrusted for id in finding.affects} == {STREAM, ID}
    with pytest.raises(romdb.UntrustedError):
        archive.load(ID)


def test_the_root_acknowledges_an_erasure_by_a_stolen_key(archive):
    key = romdb.Key.generate()
    archive.add_key("janitor", key.public_key(), "erase")
    archive.append(STREAM, b"event")
    romdb.open(archive.path, key=key, trust=archive.verifier_key).erase(STREAM, reason="theft")
    archive.revoke_key("janitor", since=archive.keys()[0].added + 1)
    [fault] = archive.verify().faults
    archive.acknowledge([fault.ledger_index], reason="known")
    assert archive.verify().faults == []


@pytest.mark.parametrize(
    "check", [romdb.check_proof, romdb.check_event_proof, romdb.check_prefix_proof, romdb.check_consistency_proof]
)
def test_a_proof_past_the_limit_is_refused_as_too_large(archive, check):
    with pytest.raises(romdb.LimitError):
        check(b"x" * ((64 << 20) + 1), "content", trust=archive.verifier_key)
