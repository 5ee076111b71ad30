//! Suspending, deciding and resuming, through the library.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use romdb::{
    Answer, CallError, Decision, Effect, ErrorKind, Gate, GateRequest, Key, Role, Run, Status, Value, Verdict,
};
use serde_json::json;

use crate::support::*;

/// The top-level log, with one word for each entry: the entry's kind, a loop's iteration, and `!` if the entry failed.
fn shape(bench: &Bench, run: &Run) -> String {
    let word = |entry: romdb::LogEntry| {
        let iteration = entry.metadata.get("loop_iteration").map_or("", String::as_str);
        format!("{}{iteration}{}", entry.kind, if entry.success { "" } else { "!" })
    };
    bench.archive.run_log(run.id()).unwrap().entries().map(word).collect::<Vec<_>>().join(" ")
}

#[test]
fn a_loop_of_three_over_a_call_and_a_gate_takes_three_approvals_and_makes_three_calls() {
    let bench = Bench::new();
    let host = bench.host(Effect::Once);
    let mut run = host.run(save(&host, "p", [repeat(3, [call("Count"), suspend()])])).start().unwrap();
    for number in 1..=3 {
        assert_eq!((run.gate().unwrap().number(), bench.calls().len() as u64), (number, number));
        run = approve(&host, &run);
    }
    assert_eq!((run.output(), run.decisions().len()), (Some(&Value::from([("n", "3")])), 3));
    assert_eq!(bench.called(), "Count Count Count");
    let iteration = |n| format!("execute suspend! loop{n}! resume loop{n}");
    assert_eq!(shape(&bench, &run), [0, 1, 2].map(iteration).join(" "));
    bench.verify();
}

#[test]
fn a_suspension_two_plans_deep_continues_inside_the_innermost() {
    let bench = Bench::new();
    let host = bench.host(Effect::Once);
    save(&host, "inner", [call("Observe"), suspend(), call("Decide")]);
    save(&host, "middle", [call("Count"), call("dsl://t/inner"), call("ExecutePlan")]);
    let run = host.run(save(&host, "outer", [call("dsl://t/middle"), call("Echo")])).start().unwrap();
    assert_eq!(bench.called(), "Count Observe");
    assert_eq!(bench.archive.gate(run.gate().unwrap()).unwrap().upcoming_calls(), ["Decide", "ExecutePlan", "Echo"]);

    let run = approve(&host, &run);
    assert_eq!(bench.called(), "Count Observe Decide ExecutePlan Echo");
    assert_eq!(shape(&bench, &run), "execute! resume execute execute");
    // The innermost log is call, suspend, resume, call; the middle one also has its call twice.
    assert_eq!(bench.calls()[3].input().get("dsl_rom_replay_log_count"), Some("4"));
    assert_eq!(run.output().unwrap().get("dsl_rom_replay_log_count"), Some("5"));
    bench.verify();
}

#[test]
fn an_approval_for_the_first_gate_does_not_open_the_second() {
    let bench = Bench::new();
    let host = bench.host(Effect::Once);
    let run = host.run(save(&host, "p", [suspend(), suspend(), call("Echo")])).start().unwrap();
    let (first, second) = (run.gate().unwrap(), format!("{}:2", run.id()).parse::<Gate>().unwrap());
    refused(bench.archive.approve(&second, ""), ErrorKind::NotFound, "has not reached gate 2");
    approve(&host, &run);

    let error = refused(bench.archive.approve(first, "again"), ErrorKind::Conflict, "already approved by root");
    assert_eq!(error.code(), "ALREADY_DECIDED");
    assert_eq!(host.resume(run.id()).unwrap().status(), &Status::Suspended(second));
    assert_eq!(bench.called(), "");
}

#[test]
fn a_rejection_ends_the_run_and_adds_no_entry() {
    let bench = Bench::new();
    let host = bench.host(Effect::Once);
    let suspended = host.run(save(&host, "p", [suspend(), call("Echo")])).start().unwrap();
    bench.member("reviewer", Role::Approve).reject(suspended.gate().unwrap(), "wrong customer").unwrap();

    let run = host.resume(suspended.id()).unwrap();
    assert_eq!((run.status(), run.log_hash()), (&Status::Rejected, suspended.log_hash()));
    let decision = &run.decisions()[0];
    assert_eq!((decision.verdict, &*decision.by), (Verdict::Rejected, "reviewer"));
    assert_eq!((decision.reason.as_deref(), run.ended_at()), (Some("wrong customer"), Some(decision.at)));
    assert_eq!(bench.called(), "");
    bench.verify();
}

#[test]
fn an_approval_can_write_over_the_value() {
    let bench = Bench::new();
    let (host, long) = (bench.host(Effect::Once), "x".repeat(1000));
    let plan = save(&host, "p", [suspend(), call("Echo")]);
    let run = host.run(plan).input([("amount", "100"), ("to", "A-17")]).start().unwrap();
    let gate = run.gate().unwrap();
    refused(bench.archive.decide(gate, Answer::approve_with("", [(" ", "x")].into())), ErrorKind::Invalid, "blank key");
    bench.archive.decide(gate, Answer::approve_with("", [("amount", "10"), ("note", &long)].into())).unwrap();

    let expected = Value::from([("amount", "10"), ("note", &long), ("to", "A-17")]);
    assert_eq!(host.resume(run.id()).unwrap().output(), Some(&expected));
    assert_eq!(bench.calls()[0].input(), &expected);
    bench.verify();
}

#[test]
fn deciding_takes_the_approve_role_and_driving_the_write_role() {
    let bench = Bench::new();
    let (writer, reviewer) = (bench.member("build-bot", Role::Write), bench.member("reviewer", Role::Approve));
    let [writer, reviewer] = [writer, reviewer].map(|archive| romdb::Host::new(&archive));
    let plan = save(&writer, "p", [suspend()]);
    refused(reviewer.run(&plan).start(), ErrorKind::Untrusted, "write");
    let run = writer.run(&plan).start().unwrap();
    refused(writer.archive().approve(run.gate().unwrap(), ""), ErrorKind::Untrusted, "approve");
    reviewer.archive().approve(run.gate().unwrap(), "").unwrap();
    refused(reviewer.resume(run.id()), ErrorKind::Untrusted, "write");
    refused(reviewer.archive().cancel(run.id(), ""), ErrorKind::Untrusted, "write");
    let run = writer.resume(run.id()).unwrap();
    assert_eq!((run.status(), run.started_by()), (&Status::Succeeded, "build-bot"));
}

#[test]
fn an_approval_is_not_acted_on_once_its_key_is_reported_stolen() {
    let bench = Bench::new();
    let (host, reviewer) = (bench.host(Effect::Once), bench.member("reviewer", Role::Approve));
    let run = host.run(save(&host, "p", [suspend(), call("Echo")])).start().unwrap();
    let theft = bench.archive.checkpoint().unwrap().size();
    reviewer.approve(run.gate().unwrap(), "").unwrap();
    bench.archive.revoke_key_since("reviewer", theft).unwrap();
    refused(host.resume(run.id()), ErrorKind::Untrusted, "reviewer");
    assert_eq!(bench.called(), "");
}

#[test]
fn a_capability_that_suspends_is_called_again_under_a_new_id() {
    let bench = Bench::new();
    let asked = AtomicBool::new(false);
    let host = bench.host(Effect::Once).capability("Ask", move |call| match asked.swap(true, Ordering::Relaxed) {
        false => Err(CallError::new("SUSPENDED", call.id())),
        true => Ok(call.input().with("id", call.id())),
    });
    let run = host.run(save(&host, "p", [call("Ask")])).start().unwrap();
    let request = bench.archive.gate(run.gate().unwrap()).unwrap();
    assert_eq!(request.upcoming_calls(), ["Ask"]);
    let run = approve(&host, &run);
    let (first, second) = (request.reason(), run.output().unwrap().get("id").unwrap());
    assert!(first.len() == 64 && second.len() == 64 && first != second, "{first} {second}");
    bench.verify();
}

#[test]
fn time_spent_at_a_gate_does_not_count_towards_a_timeout() {
    let bench = Bench::new();
    let host = bench.host(Effect::Once);
    // Readings are a minute apart. If timeouts did not count afresh after each approval, the third iteration would be
    // past 90 seconds.
    let plan = save(&host, "p", [until(90.0, 4, [call("Count"), suspend()])]);
    let start = "2026-06-04T00:00:00Z".parse().unwrap();
    let mut run = host.run(plan).fixed_clock(start, Duration::from_secs(60)).start().unwrap();
    while run.gate().is_some() {
        run = approve(&host, &run);
    }
    assert_eq!(run.output().unwrap().get("n"), Some("4"));
    let log = bench.archive.run_log(run.id()).unwrap();
    let minutes: String = log.entries().filter_map(|it| it.metadata.get("loop_timestamp")?.chars().nth(15)).collect();
    assert_eq!(minutes, "00112233");
}

#[test]
fn upcoming_calls_end_at_the_next_gate_that_is_sure_to_come() {
    let bench = Bench::new();
    let host = bench.host(Effect::Once);
    let cases = [
        (vec![suspend(), call("Echo"), call("Echo"), suspend(), call("Count")], "Echo"),
        (vec![repeat(2, [call("Observe"), suspend(), call("Decide")]), call("Echo")], "Decide Observe"),
        (vec![repeat(1, [call("Observe"), suspend(), call("Decide")]), call("Echo")], "Decide Echo"),
        (vec![suspend(), until(9.0, 1, [suspend(), call("Count")]), call("Echo")], "Echo"),
        (vec![suspend(), repeat(0, [call("Count")])], ""),
    ];
    for (number, (steps, expected)) in cases.into_iter().enumerate() {
        let run = host.run(save(&host, &number.to_string(), steps)).start().unwrap();
        assert_eq!(bench.archive.gate(run.gate().unwrap()).unwrap().upcoming_calls().join(" "), expected);
    }
}

#[test]
fn a_decision_or_request_that_was_edited_on_its_way_is_refused() {
    let bench = Bench::new();
    let host = bench.host(Effect::Once);
    let run = host.run(save(&host, "p", [suspend()])).input([("amount", "9000")]).start().unwrap();
    let request = bench.archive.gate(run.gate().unwrap()).unwrap();
    let decision = request.sign(Answer::reject("too much"), &Bench::root()).unwrap();

    for (from, to) in [("rejected", "approved"), ("too much", "fine")] {
        let edited = Decision::from_json(json!(decision).to_string().replace(from, to).as_bytes()).unwrap();
        refused(bench.archive.submit(&edited), ErrorKind::Untrusted, "signature");
    }
    let edited = json!(request).to_string().replace(r#""9000""#, r#""9""#);
    let misled = GateRequest::from_json(edited.as_bytes()).unwrap().sign(Answer::approve(""), &Bench::root()).unwrap();
    refused(bench.archive.submit(&misled), ErrorKind::Untrusted, "was shown something other");
    let unknown = request.sign(Answer::approve(""), &Key::generate().unwrap()).unwrap();
    refused(bench.archive.submit(&unknown), ErrorKind::Untrusted, "key");
    assert_eq!(bench.archive.submit(&decision).unwrap().status(), &Status::Rejected);
    bench.verify();
}

#[test]
fn a_request_shows_the_starter_and_each_distinct_set_of_args_and_the_signature_covers_them() {
    let bench = Bench::new();
    let host = bench.host(Effect::Once).acting_as("clerk");
    let set = |amount| call_with("Set", json!({"amount": amount}));
    save(&host, "inner", [set("7"), set("9000")]);
    let plan = save(&host, "p", [set("1"), suspend(), set("9000"), call("Echo"), call("dsl://t/inner")]);
    let run = host.run(plan).start().unwrap();
    let request = bench.archive.gate(run.gate().unwrap()).unwrap();
    assert_eq!((request.started_by(), request.upcoming_args_omitted()), ("clerk", 0));
    let pair = |name, args| json!({"capability": name, "args": args});
    let pairs = [pair("Set", json!({"amount": "9000"})), pair("Echo", json!({})), pair("Set", json!({"amount": "7"}))];
    assert_eq!(json!(request.upcoming_args()), json!(pairs));

    for (from, to) in [(r#""9000""#, r#""9""#), ("clerk", "manager")] {
        let edited = GateRequest::from_json(json!(request).to_string().replace(from, to).as_bytes()).unwrap();
        let misled = edited.sign(Answer::approve(""), &Bench::root()).unwrap();
        refused(bench.archive.submit(&misled), ErrorKind::Untrusted, "was shown something other");
    }
}

#[test]
fn a_request_counts_the_args_that_do_not_fit() {
    let bench = Bench::new();
    let host = bench.host(Effect::Once);
    let mut steps = vec![suspend(), call_with("Echo", json!({"text": "x".repeat(1 << 20)}))];
    steps.extend((0..1002).map(|n| call_with("Set", json!({"n": n.to_string()}))));
    let run = host.run(save(&host, "p", steps)).start().unwrap();
    let request = bench.archive.gate(run.gate().unwrap()).unwrap();
    assert_eq!(request.upcoming_calls(), ["Echo", "Set"]);
    assert_eq!((request.upcoming_args().len(), request.upcoming_args_omitted()), (1000, 3));
    assert_eq!(request.upcoming_args()[999].args.get("n"), Some("999"));
}

#[test]
fn a_request_or_decision_in_a_later_format_is_an_unsupported_version() {
    let bench = Bench::new();
    let host = bench.host(Effect::Once);
    let run = host.run(save(&host, "p", [suspend()])).start().unwrap();
    let request = bench.archive.gate(run.gate().unwrap()).unwrap();
    let decision = request.sign(Answer::approve(""), &Bench::root()).unwrap();
    let later = |json: serde_json::Value| json.to_string().replace(r#""format":1"#, r#""added":[],"format":3"#);
    refused(GateRequest::from_json(later(json!(request)).as_bytes()), ErrorKind::UnsupportedVersion, "format 3");
    refused(Decision::from_json(later(json!(decision)).as_bytes()), ErrorKind::UnsupportedVersion, "format 3");
}
