//! Dumps as ROMs: saving, listing, importing, erasing and revoking.

use romdb::ReplayStage::{Integrity, Unfreezing};
use romdb::{
    Archive, Catalog, EraseOptions, EraseTarget, ErrorKind, Host, ImportOptions, Key, OpenOptions, Replayer, Role,
    VerifyOptions,
};

use crate::support::*;

#[test]
fn dumping_the_same_state_twice_gives_the_same_bytes() {
    let bench = Bench::new();
    let (bundle, checkpoint) = (bench.bundle(), bench.archive.checkpoint().unwrap());
    assert!(!bench.archive.dump(bench.run.id()).unwrap().created());
    assert_eq!((bench.bundle(), bench.archive.checkpoint().unwrap()), (bundle, checkpoint));

    bench.start("later", [call("Send")]);
    let again = bench.archive.acting_as("auditor").dump(bench.run.id()).unwrap();
    assert_eq!((again.id(), again.digest()), (bench.dump.id(), bench.dump.digest()));
    let renamed = bench.archive.dump_as(bench.run.id(), &id("dump://audit/q3")).unwrap();
    assert_eq!(bench.archive.load_dump(renamed.digest()).unwrap().outcome_hash(), bench.dump.outcome_hash());
}

#[test]
fn a_dump_at_a_gate_still_replays_after_the_run_goes_on() {
    let bench = Bench::new();
    let run = bench.start("gated", [call("Sample"), suspend(), call("Sample")]);
    let early = bench.archive.dump(run.id()).unwrap();
    bench.archive.approve(run.gate().unwrap(), "fine").unwrap();
    let unstopped = bench.archive.dump(run.id()).unwrap_err();
    assert_eq!(unstopped.kind(), ErrorKind::Conflict);
    says(&unstopped, "is approved");
    bench.host.resume(run.id()).unwrap();
    assert_eq!(bench.archive.dump_as(run.id(), early.id()).unwrap_err().kind(), ErrorKind::Conflict);
    let late = bench.archive.dump(run.id()).unwrap();

    for (dump, calls) in [(&early, 1), (&late, 2)] {
        assert_eq!(bench.host.replayer().replay(&bench.archive, dump.id()).unwrap().calls_repeated(), calls);
        assert_eq!(bench.replay_zip(bench.bundle_of(dump.id()).unwrap()).unwrap().calls_repeated(), calls);
    }
    let page = |after, limit| -> Vec<_> {
        bench.archive.dumps_of(run.id(), after, limit).unwrap().iter().map(|info| info.digest()).collect()
    };
    assert_eq!(page(None, 9), [early.digest(), late.digest()]);
    assert_eq!([page(None, 1), page(Some(early.id()), 1)], [[early.digest()], [late.digest()]]);
}

#[test]
fn a_dump_is_saved_only_if_its_run_bears_it_out() {
    let bench = Bench::new();
    let (copy, text) = (id("dump://a/copy"), bench.dump.text());
    says(&bench.archive.save_dump(&copy, text).unwrap_err(), "the dump's own id is");
    let text = text.replace(bench.dump.id().as_str(), copy.as_str());
    let error = bench.archive.save_dump(&copy, reseal(&text.replace("seed: 42", "seed: 43"))).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Corrupt);
    says(&error, "has seed 43, but run r1 gives 42");
    let unknown = reseal(&text.replace("run: \"r1\"", "run: \"r2\""));
    assert_eq!(bench.archive.save_dump(&copy, unknown).unwrap_err().kind(), ErrorKind::NotFound);
    assert!(bench.archive.save_dump(&copy, text).unwrap().created());
}

#[test]
fn imports_take_a_dump_only_where_its_references_are() {
    let bench = Bench::new();
    let path = |name: &str| bench.folder.path().join(name);
    let options = ImportOptions::new().catalog(Catalog::new().capabilities(["Sample", "Fetch", "Send"]));
    let (mut twins, later) = (Vec::new(), id("dump://audit/later"));
    for name in ["by-tree", "by-archive"] {
        assert!(bench.archive.backup(path(name)).unwrap().is_ok());
        twins.push(Archive::open(path(name), Key::from_seed(&[1; 32])).unwrap());
    }
    bench.archive.dump_as(bench.run.id(), &later).unwrap();
    assert_eq!(bench.archive.export(path("tree"), "", |_| Ok(())).unwrap().failed, 0);
    let by_tree = |into: &Archive| into.import(path("tree"), &options, |_| Ok(())).unwrap();
    let by_archive = |into: &Archive| into.import_archive(&bench.archive, &options, |_| Ok(())).unwrap();

    for (twin, summary) in twins.iter().zip([by_tree(&twins[0]), by_archive(&twins[1])]) {
        assert_eq!((summary.created, summary.skipped, summary.failed), (1, 0, 0));
        Replayer::offline().replay(twin, &later).unwrap();
    }
    assert!(twins[1].info(&later).unwrap().provenance().is_some());
    let stranger = Archive::create(path("stranger"), Key::from_seed(&[3; 32])).unwrap();
    for summary in [by_tree(&stranger), by_archive(&stranger)] {
        assert_eq!((summary.skipped, summary.failed, stranger.list("dump://").count()), (2, 0, 0));
    }
}

#[test]
fn an_erased_reference_stops_a_replay_and_spares_earlier_bundles() {
    let rom = |name| EraseTarget::from(id(name));
    let run = EraseTarget::from("r1".parse::<romdb::RunId>().unwrap());
    for (target, stage) in
        [(rom("material://docs/policy"), Unfreezing), (rom("dsl://agent/think"), Unfreezing), (run, Integrity)]
    {
        let bench = Bench::new();
        let earlier = bench.bundle();
        bench.archive.erase([target], &EraseOptions::new("asked to")).unwrap();
        for replayer in [bench.host.replayer(), Replayer::offline()] {
            says(&refused(bench.replay(&replayer), stage, ErrorKind::Erased), "asked to");
        }
        assert_eq!(bench.bundle_of(bench.dump.id()).unwrap_err().kind(), ErrorKind::Erased);
        assert_eq!(bench.archive.dump(bench.run.id()).unwrap_err().kind(), ErrorKind::Erased);
        assert_eq!(bench.archive.load_dump(bench.dump.id()).unwrap(), bench.dump);
        assert!(bench.archive.verify_with(&VerifyOptions::new().deep(true)).unwrap().is_ok());
        bench.replay_zip(earlier).unwrap();
    }
}

#[test]
fn a_dump_holds_none_of_the_runs_content() {
    let bench = Bench::new();
    for content in [PROMPT, MATERIAL, "question", bench.run.output().unwrap().get("answer").unwrap()] {
        assert!(!bench.dump.text().contains(content), "{content}");
    }
}

#[test]
fn a_run_whose_starter_or_approver_is_distrusted_is_neither_replayed_nor_bundled() {
    for stolen in ["build-bot", "reviewer"] {
        let bench = Bench::new();
        let handle = |name, seed, role| {
            let key = Key::from_seed(&[seed; 32]);
            bench.archive.add_key(name, key.public_key(), &[role]).unwrap();
            OpenOptions::new().trust(bench.archive.verifier_key().clone()).open(bench.archive.path(), key).unwrap()
        };
        let (bot, reviewer) = (Host::new(&handle("build-bot", 2, Role::Write)), handle("reviewer", 3, Role::Approve));
        let since = bench.archive.checkpoint().unwrap().size();
        let run = bot.run(bench.host.save_plan(&id("dsl://a/gate"), plan([suspend()])).unwrap().id()).start().unwrap();
        reviewer.approve(run.gate().unwrap(), "fine").unwrap();
        let dump = bench.archive.dump(bot.resume(run.id()).unwrap().id()).unwrap();
        bench.replay_zip(bench.bundle_of(dump.id()).unwrap()).unwrap();

        bench.archive.revoke_key_since(stolen, since).unwrap();
        refused(Replayer::offline().replay(&bench.archive, dump.id()), Integrity, ErrorKind::Untrusted);
        assert_eq!(bench.bundle_of(dump.id()).unwrap_err().kind(), ErrorKind::Untrusted);
    }
}
