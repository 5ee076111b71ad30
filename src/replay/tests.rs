//! Tests with false dumps and records that a trusted key has signed. The public API cannot write those.

use std::io::{Cursor, Write};

use zip::write::SimpleFileOptions;
use zip::{ZipArchive, ZipWriter};

use super::freeze::{Ending, Survey};
use super::resolve::find_object;
use super::{Bundle, ReplayStage, Replayer};
use crate::archive::{Archive, NewRom, NewSegment};
use crate::base::id::RunId;
use crate::format::dump::{Dump, Fields};
use crate::{Answer, Call, Digest, EraseOptions, ErrorKind, Host, Key, Role, VerifyOptions};

/// An archive with a run of two calls, and its dump.
fn dumped(folder: &tempfile::TempDir) -> (Archive, Dump) {
    let archive = Archive::create(folder.path().join("a.romdb"), Key::generate().unwrap()).unwrap();
    let host = Host::new(&archive).capability("Send", |call: &Call| Ok(call.input().clone()));
    let json = r#"{"type": "Pipeline", "steps": [
        {"type": "Loop", "maxIterations": 2, "body": [{"type": "CallCapability", "name": "Send"}]}]}"#;
    let run = host.run(host.save_plan(&"dsl://a/b".parse().unwrap(), json).unwrap().id()).start().unwrap();
    let dump = archive.load_dump(archive.dump(run.id()).unwrap().id()).unwrap();
    (archive, dump)
}

fn sign(archive: &Archive, dump: &Dump) {
    let rom = NewRom { run: Some(dump.run().clone()), ..NewRom::new(dump.id().clone(), dump.text().into()) };
    archive.save_one(|batch| batch.stage(rom)).unwrap();
}

#[test]
fn records_left_over_or_missing_are_a_divergence() {
    let folder = tempfile::tempdir().unwrap();
    let (archive, dump) = dumped(&folder);
    let last = archive.newest_segment(dump.run()).unwrap();
    let segments: Vec<_> = archive.segments(&last).map(Result::unwrap).collect();
    let text: String = segments.iter().map(|segment| str::from_utf8(&segment.bytes).unwrap()).collect();
    let (headers, records): (Vec<_>, Vec<_>) = text.split_inclusive('\n').partition(|line| line.contains("\"salt\""));
    let second = records[3..5].concat();
    let edits = [
        ("missing", (String::new(), "the plan makes call 2 to Send, but the record is {\"succeed\"")),
        ("left-over", (second.clone() + &second.replace(":2", ":3"), "the plan succeeds, but the record is {\"call\"")),
    ];
    for (name, (instead, words)) in edits {
        let (run, first): (RunId, _) = (name.parse().unwrap(), segments[0].leaf.clone());
        let bytes = (headers[0].to_owned() + &records.concat().replace(&second, &instead)).into_bytes();
        let (stage, plan, uses) = (last.leaf.stage, first.plan, first.uses);
        let segment = NewSegment { run: run.clone(), seq: 0, prev: None, stage, plan, uses, decider: None, bytes };
        let segment = archive.append_segment(segment).unwrap();
        assert_eq!(archive.dump(&run).unwrap_err().kind(), ErrorKind::Diverged);

        let survey = Survey::of(archive.verifier_key(), archive.first_leaf_hash(), archive.segments(&segment)).unwrap();
        let forged = survey.freeze(&survey.default_id().unwrap(), Ending::claimed_by(&dump)).unwrap().dump;
        sign(&archive, &forged);
        let error = Replayer::offline().replay(&archive, forged.id()).unwrap_err();
        assert_eq!((ReplayStage::of(&error), error.kind()), (Some(ReplayStage::ShadowExecution), ErrorKind::Diverged));
        assert!(error.message().contains(words), "{error:?}");
    }
}

#[test]
fn a_signed_dump_that_its_run_does_not_bear_out_fails_replay_and_deep_verification() {
    let folder = tempfile::tempdir().unwrap();
    let (archive, dump) = dumped(&folder);
    let (true_fields, other) = (|| dump.fields().clone(), Digest::of("other"));
    let lies = [
        ("seed", Fields { seed: 1, ..true_fields() }, ReplayStage::Integrity),
        ("policy_hash", Fields { policy_hash: other, ..true_fields() }, ReplayStage::Integrity),
        ("log_hash", Fields { log_hash: other, ..true_fields() }, ReplayStage::ShadowExecution),
        ("expression", Fields { expression: other, ..true_fields() }, ReplayStage::ShadowExecution),
    ];
    for (key, fields, stage) in lies {
        let forged = Dump::seal(Fields { id: format!("dump://false/{key}").parse().unwrap(), ..fields }).unwrap();
        sign(&archive, &forged);
        let error = Replayer::offline().replay(&archive, forged.id()).unwrap_err();
        assert_eq!(ReplayStage::of(&error), Some(stage), "{error:?}");
        assert!(error.message().contains(&format!("the dump has {key} ")), "{error:?}");
    }
    assert!(archive.verify().unwrap().is_ok());
    assert_eq!(archive.verify_with(&VerifyOptions::new().deep(true)).unwrap().faults().len(), 4);
}

#[test]
fn a_bundle_whose_own_proof_distrusts_a_decider_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let ((archive, _), reviewer) = (dumped(&folder), Key::generate().unwrap());
    archive.add_key("reviewer", reviewer.public_key(), &[Role::Approve]).unwrap();
    let (host, since) = (Host::new(&archive), archive.checkpoint().unwrap().size());
    let json = r#"{"type": "Pipeline", "steps": [{"type": "Suspend", "reason": "check"}]}"#;
    let run = host.run(host.save_plan(&"dsl://a/gate".parse().unwrap(), json).unwrap().id()).start().unwrap();
    // The root key commits the decision, so revoking the reviewer leaves every leaf's own signature trusted.
    let request = archive.gate(run.gate().unwrap()).unwrap();
    archive.submit(&request.sign(Answer::reject("no"), &reviewer).unwrap()).unwrap();
    let mut sound = Vec::new();
    archive.write_bundle(archive.dump(run.id()).unwrap().id(), &mut sound).unwrap();

    let replay_under_newest_proof = || {
        let (mut old, mut new) = (ZipArchive::new(Cursor::new(&sound)).unwrap(), ZipWriter::new(Cursor::new(vec![])));
        // The proof is the last member.
        for index in 0..old.len() - 1 {
            new.raw_copy_file(old.by_index(index).unwrap()).unwrap();
        }
        new.start_file("proof", SimpleFileOptions::default()).unwrap();
        let proof = archive.prove_leaves(since..archive.checkpoint().unwrap().size()).unwrap();
        new.write_all(&proof.to_bytes()).unwrap();
        Replayer::offline().replay_bundle(&Bundle::from_reader(new.finish().unwrap()).unwrap(), archive.verifier_key())
    };
    replay_under_newest_proof().unwrap();
    archive.revoke_key_since("reviewer", since).unwrap();
    let error = replay_under_newest_proof().unwrap_err();
    assert_eq!((ReplayStage::of(&error), error.kind()), (Some(ReplayStage::Integrity), ErrorKind::Untrusted));
}

#[test]
fn a_survey_tells_a_broken_link_from_a_status_that_cannot_follow() {
    let folder = tempfile::tempdir().unwrap();
    let (archive, dump) = dumped(&folder);
    let last = archive.newest_segment(dump.run()).unwrap();
    let segments = || archive.segments(&last).map(Result::unwrap);
    let refusal = |segments: Vec<_>| {
        let survey = Survey::of(archive.verifier_key(), archive.first_leaf_hash(), segments.into_iter().map(Ok));
        let error = survey.err().unwrap();
        assert_eq!(error.kind(), ErrorKind::Corrupt);
        error.message().to_owned()
    };
    let (run, next) = (dump.run(), last.leaf.seq + 1);
    let unlinked = |seq| format!("segment {seq} of run {run} is missing or out of its chain");
    assert_eq!(refusal(segments().skip(1).collect()), unlinked(0));
    assert_eq!(refusal(segments().chain(segments().last()).collect()), unlinked(next));

    let mut after_the_end = segments().last().unwrap();
    (after_the_end.leaf.seq, after_the_end.leaf.prev) = (next, Some(last.hash));
    let expected = format!("segment {next} of run {run} cannot follow the one before it");
    assert_eq!(refusal(segments().chain([after_the_end]).collect()), expected);
}

#[test]
fn the_object_of_a_run_that_the_caller_may_not_read_counts_as_absent() {
    let folder = tempfile::tempdir().unwrap();
    let archive = Archive::create(folder.path().join("a.romdb"), Key::generate().unwrap()).unwrap();
    let host = Host::new(&archive);
    let plan = host.save_plan(&"dsl://a/b".parse().unwrap(), r#"{"type": "Pipeline", "steps": []}"#).unwrap();
    let run = host.run(plan.id()).prompt("Be brief.").start().unwrap();
    archive.dump(run.id()).unwrap();

    let find = |may_read| find_object(&archive, Digest::of("Be brief."), |_| Ok(may_read)).map(drop);
    assert!(find(true).is_ok());
    assert_eq!(find(false).unwrap_err().kind(), ErrorKind::NotFound);
    let miss = find_object(&archive, Digest::of("never saved"), |run| panic!("{run} does not have it"));
    assert_eq!(miss.unwrap_err().kind(), ErrorKind::NotFound);

    archive.erase([run.id().clone()], &EraseOptions::new("asked to")).unwrap();
    assert_eq!(find(true).unwrap_err().kind(), ErrorKind::Erased);
    assert_eq!(find(false).unwrap_err().kind(), ErrorKind::NotFound);
}
