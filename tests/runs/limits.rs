//! The step limit, the value limit, and the space that a run takes.

use romdb::{Effect, ErrorKind, Status, Value, limits};

use crate::support::*;

#[test]
fn the_step_limit_counts_called_plans_and_stops_before_a_call_that_would_not_fit() {
    let bench = Bench::new();
    let host = bench.host(Effect::Once);
    save(&host, "inner", [step("a"), step("b")]);
    let plan = save(&host, "p", [call("dsl://t/inner"), call("Count")]);

    let run = host.run(&plan).max_steps(3).start().unwrap();
    assert_eq!((run.error_code(), run.message()), (Some("STEP_LIMIT"), Some("the run reached its limit of 3 steps")));
    assert_eq!((run.log_hash().unwrap().count(), &*bench.called()), (1, ""));
    assert_eq!(host.run(&plan).max_steps(4).start().unwrap().status(), &Status::Succeeded);
    bench.verify();
}

#[test]
fn the_step_limit_ends_loops_that_would_take_for_ever_and_holds_across_a_gate() {
    let bench = Bench::new();
    let (host, most) = (bench.host(Effect::Once), i32::MAX as u32);
    let plan = save(&host, "p", [suspend(), repeat(most, [repeat(most, [])])]);
    let run = approve(&host, &host.run(plan).max_steps(20_000).start().unwrap());
    assert_eq!((run.error_code(), run.log_hash().unwrap().count()), (Some("STEP_LIMIT"), 20_000));
}

#[test]
fn a_value_past_the_limit_is_refused_as_input_and_fails_a_pure_call_as_output() {
    let bench = Bench::new();
    let huge = Value::from([("k", "x".repeat(limits::VALUE_BYTES))]);
    let output = huge.clone();
    let host = bench
        .host(Effect::Once)
        .register("Grow", romdb::Capability::new(move |_| Ok(output.clone())).effect(Effect::Pure));
    let plan = save(&host, "p", [call("Grow"), call("Echo")]);
    refused(host.run(&plan).input(huge).start(), ErrorKind::Limit, "the input is larger than the limit of 64 MiB");
    assert_eq!(bench.archive.runs().count(), 0);

    let run = host.run(&plan).start().unwrap();
    assert_eq!((run.error_code(), &*bench.called()), (Some("LIMIT_EXCEEDED"), ""));
    assert_eq!(run.message(), Some("Grow: its output is larger than the limit of 64 MiB"));
    assert!(bench.archive.stats().unwrap().runs.bytes < 10_000);
}

#[test]
fn a_megabyte_carried_through_a_thousand_calls_is_stored_once() {
    let bench = Bench::new();
    let host = bench.host(Effect::Once).capability("Fetch", |call| Ok(call.input().with("page", "x".repeat(1 << 20))));
    let plan = save(&host, "p", [call("Fetch"), repeat(1000, [call("Count")])]);
    let before = bench.archive.stats().unwrap();
    let run = host.run(plan).start().unwrap();
    let output = run.output().unwrap();
    assert_eq!((output.get("n"), output.get("page").map(str::len)), (Some("1000"), Some(1 << 20)));

    let after = bench.archive.stats().unwrap();
    let (records, growth) = (after.runs.bytes, after.file_bytes - before.file_bytes);
    assert!(records < 2 << 20 && growth < 10_000_000, "{records} bytes of records, {growth} of file");
}

#[test]
fn the_step_limit_also_bounds_the_text_that_the_log_has_to_hash() {
    let bench = Bench::new();
    let long = "x".repeat(8 << 20);
    let keys = Value::from([("dsl_rom_name", &*long)]);
    let host = bench.host(Effect::Pure).capability("Keys", move |_| Ok(keys.clone()));
    let bodies = [step(&long), call_with("Echo", serde_json::json!({"text": long})), call("Keys")];
    for (number, body) in bodies.into_iter().enumerate() {
        let run = host.run(save(&host, &number.to_string(), [repeat(40, [body])])).max_steps(100).start().unwrap();
        // The 33rd node takes the text past 256 MiB + 100 × 512 bytes, which leaves no room for its transition.
        assert_eq!((run.error_code(), run.log_hash().unwrap().count()), (Some("STEP_LIMIT"), 65));
        assert!(run.message().unwrap().contains("reached 268486656 bytes"), "{:?}", run.message());
    }
    assert_eq!(bench.calls().len(), 33);
}
