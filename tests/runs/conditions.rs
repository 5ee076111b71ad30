//! Calls that a `when` skips.

use romdb::{Capability, Effect, Host, Status};
use serde_json::json;

use crate::support::*;

fn host(bench: &Bench, when: &str) -> Host {
    bench.host(Effect::Pure).register("Count", bench.noted(Effect::Once).when(when.parse().unwrap()))
}

#[test]
fn a_skipped_call_is_recorded_and_the_value_passes_through() {
    let bench = Bench::new();
    let host = host(&bench, "int(input.n) < int(args.most)");
    let plan = save(&host, "p", [repeat(4, [call_with("Count", json!({"most": 2}))]), call("Echo")]);
    let run = host.run(plan).input([("n", "0")]).start().unwrap();
    assert_eq!((run.output(), &*bench.called()), (Some(&[("n", "2")].into()), "Count Count Echo"));
    assert_eq!(bench.events(&run), "started calling returned calling returned skipped skipped calling returned ended");
    bench.verify();
    let replay = host.replayer().replay(&bench.archive, bench.archive.dump(run.id()).unwrap().id()).unwrap();
    assert_eq!((replay.output(), replay.calls_repeated()), (run.output(), 1));
}

#[test]
fn a_condition_that_cannot_be_evaluated_neither_skips_the_call_nor_lets_it_through() {
    let bench = Bench::new();
    let host = host(&bench, "double(input.n) > 1.0");
    let plan = save(&host, "p", [call("Count"), call("Echo")]);
    for (input, words) in [(("m", "2"), "no member `n`"), (("n", "two"), "`double`"), (("n", "NaN"), "NaN")] {
        let run = host.run(&plan).input([input]).start().unwrap();
        assert_eq!(run.error_code(), Some("CONDITION_FAILED"));
        assert!(run.message().unwrap().contains(words), "{run:?}");
    }
    assert_eq!(bench.called(), "");
    bench.verify();
}

#[test]
fn a_run_keeps_the_condition_that_it_started_with() {
    let bench = Bench::new();
    let (never, always) = (host(&bench, "false"), host(&bench, "true"));
    let plan = save(&never, "p", [suspend(), call("Count")]);
    for (starter, resumer, calls) in [(&never, &always, ""), (&always, &never, "Count")] {
        let run = approve(resumer, &starter.run(&plan).start().unwrap());
        assert_eq!((run.status(), &*bench.called()), (&Status::Succeeded, calls));
    }
    bench.verify();
}

#[test]
fn rules_that_let_every_call_through_leave_the_log_hash_as_it_is() {
    let bench = Bench::new();
    let plain = bench.host(Effect::Once);
    let ruled = |it: Capability| it.when("true".parse().unwrap()).approval_when("false".parse().unwrap());
    let plan = save(&plain, "p", [repeat(2, [call("Count")])]);
    let hashes = [plain.clone().register("Count", ruled(bench.noted(Effect::Once))), plain]
        .map(|host| host.run(&plan).start().unwrap().log_hash().unwrap());
    assert_eq!((hashes[0], bench.calls().len()), (hashes[1], 4));
}
