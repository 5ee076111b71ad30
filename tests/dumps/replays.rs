//! The environment and shadow execution stages.

use std::io::Cursor;

use romdb::ReplayStage::{Environment as Locking, Integrity, ShadowExecution};
use romdb::{
    Bundle, Call, CallError, Capability, Effect, Environment, ErrorKind, Host, OpenOptions, Provider, Replayer, Value,
};

use crate::support::*;

fn pure(function: impl Fn(&Call) -> Result<Value, CallError> + Send + Sync + 'static) -> Capability {
    Capability::new(function).effect(Effect::Pure)
}

#[test]
fn the_same_dump_replays_to_the_same_result_every_time() {
    let bench = Bench::new();
    for _ in 0..2 {
        for replay in [bench.replay(&bench.host.replayer()).unwrap(), bench.replay_zip(bench.bundle()).unwrap()] {
            assert_eq!((replay.outcome_hash(), replay.output()), (bench.dump.outcome_hash(), bench.run.output()));
        }
    }
}

#[test]
fn only_pure_capabilities_are_called_again() {
    let bench = Bench::new();
    let replay = bench.replay(&bench.host.replayer()).unwrap();
    assert_eq!((replay.calls_repeated(), replay.calls_from_record(), replay.is_offline()), (1, 2, false));
    assert_eq!(bench.calls(), ["Sample"]);

    // The others need not exist, and declaring one pure afterwards does not get it called.
    let replayer = Replayer::new().provider(provider("weights 1")).register("Sample", pure(sample));
    bench.replay(&replayer.register("Send", pure(|_| Err(CallError::new("CALLED", ""))))).unwrap();
}

#[test]
fn calls_get_the_runs_environment_whatever_the_host_has_now() {
    let bench = Bench::new();
    let host = bench.host.clone().environment(Environment::new().with_seed(7).with_parameter("temperature", "2"));
    assert_eq!(bench.replay(&host.replayer()).unwrap().calls_repeated(), 1);
}

#[test]
fn the_locked_provider_is_forced_whatever_the_default_is_now() {
    let bench = Bench::new();
    let newer = Provider::new("newer", "tiny-2").probe(|| Err(CallError::new("PROBED", "the default was probed")));
    let host = Host::new(&bench.archive).provider(newer).provider(provider("weights 1"));
    let routed = pure(|call| match call.environment().provider().model_id() {
        "tiny-1" => sample(call),
        other => Err(CallError::new("ROUTED", other)),
    });
    assert_eq!(bench.replay(&host.register("Sample", routed).replayer()).unwrap().calls_repeated(), 1);
}

#[test]
fn a_provider_that_differs_in_any_locked_field_aborts_before_any_call() {
    let bench = Bench::new();
    let same_weights = |provider: Provider| provider.probe(|| Ok("weights 1".into()));
    for (changed, words) in [
        (same_weights(described("tiny-2", "fp16", "8192")), r#"model_id was "tiny-1" and is now "tiny-2""#),
        (same_weights(described("tiny-1", "int8", "8192")), r#"quantization_profile was "fp16" and is now "int8""#),
        (same_weights(described("tiny-1", "fp16", "4096")), "capacity_snapshot was"),
    ] {
        says(&refused(bench.replay(&bench.host.replayer().provider(changed)), Locking, ErrorKind::Diverged), words);
    }
    assert!(bench.calls().is_empty());
}

#[test]
fn changed_weights_or_a_failed_probe_block_the_replay() {
    let bench = Bench::new();
    for (changed, words) in [
        (provider("weights 2"), r#"was "weights 1" and is now "weights 2""#),
        (described("tiny-1", "fp16", "8192"), "is now absent"),
        (provider("").probe(|| Err(CallError::new("GONE", "no such file"))), "no such file"),
    ] {
        says(&refused(bench.replay(&bench.host.replayer().provider(changed)), Locking, ErrorKind::Diverged), words);
    }
    assert!(bench.calls().is_empty());
}

#[test]
fn a_missing_provider_stops_the_replay_with_no_fallback() {
    let bench = Bench::new();
    let twin = Provider::new("twin", "tiny-1").quantization_profile("fp16").capacity("context_tokens", "8192");
    let replayer = Replayer::new().provider(twin.probe(|| Ok("weights 1".into()))).register("Sample", pure(sample));
    says(&refused(bench.replay(&replayer), Locking, ErrorKind::Diverged), "local, which is not configured");
}

#[test]
fn a_run_is_not_resumed_under_a_changed_provider() {
    let bench = Bench::new();
    let run = bench.start("gated", [suspend(), call("Send")]);
    bench.archive.approve(run.gate().unwrap(), "fine").unwrap();
    let error = bench.host.clone().provider(provider("weights 2")).resume(run.id()).unwrap_err();
    assert_eq!((error.code(), bench.calls().len()), ("PROVIDER_MISMATCH", 0));
}

#[test]
fn a_capability_that_is_gone_or_no_longer_pure_is_not_called() {
    let bench = Bench::new();
    let gone = Replayer::new().provider(provider("weights 1"));
    says(&refused(bench.replay(&gone), Locking, ErrorKind::Diverged), "needs the capability `Sample`");
    let stricter = gone.register("Sample", Capability::new(sample));
    says(&refused(bench.replay(&stricter), Locking, ErrorKind::Diverged), "is now `once`");
}

#[test]
fn a_divergence_names_the_first_differing_step_and_both_values() {
    let bench = Bench::new();
    let counter = |skew: u64| {
        pure(move |call| Ok(call.input().with("n", (call.number() + skew * (call.number() / 3)).to_string())))
    };
    let host = bench.host.clone().register("Count", counter(0));
    let saved = host.save_plan(&id("dsl://a/count"), plan(vec![call("Count"); 4])).unwrap();
    let dump = bench.archive.dump(host.run(saved.id()).start().unwrap().id()).unwrap();
    for (changed, words) in [
        (counter(10), r#"step 3: call 3 to Count gave `n` as "3" in the run and as "13" now"#),
        (pure(|_| Err(CallError::new("DOWN", "no power"))), "and the failure DOWN: no power now"),
    ] {
        let replayed = host.replayer().register("Count", changed).replay(&bench.archive, dump.id());
        says(&refused(replayed, ShadowExecution, ErrorKind::Diverged), words);
    }
}

#[test]
fn an_offline_replay_probes_and_calls_nothing() {
    let bench = Bench::new();
    let bundle = Bundle::from_reader(Cursor::new(bench.bundle())).unwrap();
    let equipped = Replayer::offline().provider(provider("weights 2")).register("Sample", pure(|_| Ok(Value::new())));
    for replayer in [Replayer::offline(), equipped] {
        let replay = replayer.replay_bundle(&bundle, bench.archive.verifier_key()).unwrap();
        assert_eq!((replay.is_offline(), replay.calls_repeated(), replay.calls_from_record()), (true, 0, 3));
        assert_eq!(replay.output(), bench.run.output());
    }
}

#[test]
fn an_unpinned_archive_is_not_replayed() {
    let bench = Bench::new();
    let unpinned = OpenOptions::new().open_reader(bench.archive.path()).unwrap();
    refused(Replayer::offline().replay(&unpinned, bench.dump.id()), Integrity, ErrorKind::Untrusted);
}

#[test]
fn runs_that_stop_in_any_way_are_dumped_and_replayed() {
    let mut bench = Bench::new();
    bench.host = bench.host.register("Fail", pure(|_| Err(CallError::new("NO", "on purpose"))));
    let gated = || bench.start("gated", [call("Sample"), suspend(), call("Send")]);
    let runs = [
        bench.start("failing", [call("Fail")]),
        bench.host.run(id("dsl://agent/main")).max_steps(1).start().unwrap(),
        gated(),
        bench.archive.reject(gated().gate().unwrap(), "no").unwrap(),
        bench.archive.cancel(gated().id(), "late").unwrap(),
    ];
    for (run, status) in runs.iter().zip(["failed", "failed", "suspended", "rejected", "cancelled"]) {
        let replay = bench.replay_zip(bench.bundle_of(bench.archive.dump(run.id()).unwrap().id()).unwrap()).unwrap();
        assert_eq!((replay.dump().status().as_str(), replay.output()), (status, None));
    }
}

#[test]
fn a_bundle_gives_again_the_request_that_was_signed_with_the_name_of_the_starting_key() {
    let (bench, key) = (Bench::new(), romdb::Key::generate().unwrap());
    bench.archive.add_key("build-bot", key.public_key(), &[romdb::Role::Write]).unwrap();
    let options = romdb::OpenOptions::new().trust(bench.archive.verifier_key().clone());
    let host = romdb::Host::new(&options.open(bench.archive.path(), key).unwrap());
    let saved = host.save_plan(&id("dsl://more/gated"), plan([suspend()])).unwrap();
    let run = host.run(saved.id()).start().unwrap();
    let request = bench.archive.gate(run.gate().unwrap()).unwrap();
    assert_eq!(request.started_by(), "build-bot");
    let decision = request.sign(romdb::Answer::approve(""), &romdb::Key::from_seed(&[1; 32])).unwrap();
    bench.archive.submit(&decision).unwrap();
    host.resume(run.id()).unwrap();

    let mut zip = std::io::Cursor::new(Vec::new());
    bench.archive.write_bundle(bench.archive.dump(run.id()).unwrap().id(), &mut zip).unwrap();
    let bundle = romdb::Bundle::from_reader(zip).unwrap();
    romdb::Replayer::offline().replay_bundle(&bundle, bench.archive.verifier_key()).unwrap();
}

#[test]
fn a_replay_serializes_with_the_description_of_its_dump() {
    let bench = Bench::new();
    let replay = romdb::Replayer::offline().replay(&bench.archive, bench.dump.id()).unwrap();
    let expected = serde_json::json!({
        "matched": true, "mode": "offline", "stage": null, "dump": bench.dump.id(), "as_of": null,
        "output": bench.run.output(), "calls_repeated": 0, "calls_from_record": 3,
        "run": "r1", "plan": "dsl://agent/main", "status": "succeeded", "outcome_hash": bench.dump.outcome_hash(),
        "provider_id": bench.dump.provider_id(), "model_id": bench.dump.model_id(),
    });
    assert_eq!(serde_json::json!(replay), expected);
}
