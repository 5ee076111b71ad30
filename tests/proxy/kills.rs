//! Killing the proxy never makes an approved call twice.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use romdb::Archive;
use serde_json::Value;

use crate::common::Scratch;
use crate::support::{STREAM, Wire, call, refund, result, run_of};

const KILLS: u32 = 48;

/// The gate of a call during which the proxy was killed.
fn killed_during_call(scratch: &Scratch) -> String {
    let mut wire = Wire::gating(scratch, "0s");
    let gate = wire.meets_gate(&refund(1));
    scratch.ok(&["approve", &gate]);
    wire.passes(&refund(2));
    wire.kill();
    gate
}

#[test]
fn a_call_in_doubt_is_not_made_again_until_a_person_settles_it_and_approves_anew() {
    let scratch = Scratch::new();
    let gate = killed_during_call(&scratch);
    let (run, mut wire) = (run_of(&gate), Wire::gating(&scratch, "0s"));
    assert!(scratch.run(&["resume", "--all"]).exits(3).stderr.contains(run));
    for _ in 0..2 {
        wire.client_sends(refund(1));
        let text = wire.tool_error();
        assert!(text.contains("in doubt") && text.contains(&gate), "{text}");
    }
    let hint = scratch.run(&["resume", run]).exits(3).stderr;
    assert!(hint.contains("--result") && !hint.contains("--retry"), "{hint}");
    assert!(scratch.run(&["resume", run, "--retry"]).exits(5).stderr.contains("only its agent"));

    scratch.run(&["resume", run, "--fail", "NOT_MADE"]).exits(1);
    wire.client_sends(refund(1));
    assert!(wire.tool_error().contains("NOT_MADE"));
    assert_ne!(wire.meets_gate(&refund(1)), gate);
    wire.server_got_nothing();
    scratch.ok(&["verify", "--deep"]);
}

#[test]
fn a_call_in_doubt_gets_no_new_gate_in_another_environment() {
    let scratch = Scratch::new();
    let gate = killed_during_call(&scratch);
    let mut wire = Wire::with_variables(&scratch, &[("BOOTED_AGAIN", "yes")]);
    wire.client_sends(refund(1));
    let text = wire.tool_error();
    assert!(text.contains("in doubt") && text.contains(&gate), "{text}");
    wire.meets_gate(&call(2, "refund", "{}"));

    scratch.run(&["resume", run_of(&gate), "--fail", "NOT_MADE"]).exits(1);
    wire.meets_gate(&refund(1));
    wire.server_got_nothing();
}

#[test]
fn a_changed_environment_and_then_the_first_are_told_that_a_call_in_doubt_did_happen() {
    let scratch = Scratch::new();
    let gate = killed_during_call(&scratch);
    scratch.ok(&["resume", run_of(&gate), "--result", r#"{"receipt": "r-7"}"#]);

    for variables in [&[("BOOTED_AGAIN", "yes")][..], &[]] {
        let mut wire = Wire::with_variables(&scratch, variables);
        wire.client_sends(refund(1));
        let text = wire.tool_error();
        assert!(text.contains("did take effect") && text.contains("r-7") && text.contains(&gate), "{text}");
        assert_eq!(text.contains("other environment variables"), !variables.is_empty(), "{text}");
        assert_ne!(wire.meets_gate(&refund(2)), gate);
        wire.server_got_nothing();
    }
}

#[test]
fn the_agent_is_told_that_a_call_in_doubt_did_happen() {
    let scratch = Scratch::new();
    let gate = killed_during_call(&scratch);
    scratch.ok(&["resume", run_of(&gate), "--result", r#"{"receipt": "R-1"}"#]);
    let mut wire = Wire::gating(&scratch, "0s");
    wire.client_sends(refund(1));
    let text = wire.tool_error();
    assert!(text.contains("did take effect") && text.contains("R-1"), "{text}");
    wire.server_got_nothing();
    scratch.ok(&["verify", "--deep"]);
}

/// Sends `line`, and kills the proxy `after` that long. Returns how often the server got the call, and whether the
/// client got the result.
fn call_and_kill(mut wire: Wire, line: &str, after: Duration) -> (usize, bool) {
    wire.client_sends(line);
    let began = Instant::now();
    let was_heard = wire.server_may_get(after).is_some();
    if was_heard && began.elapsed() < after {
        wire.server_sends(result(1));
    }
    std::thread::sleep(after.saturating_sub(began.elapsed()));
    let [heard, returned] = wire.kill();
    (usize::from(was_heard) + heard.len(), !returned.is_empty())
}

#[test]
fn a_kill_at_any_point_leaves_at_most_one_call_for_an_approval() {
    let scratch = Scratch::new();
    let mut wire = Wire::gating(&scratch, "0s");
    let archive = Archive::open(scratch.db(), scratch.key()).unwrap();
    let approve = |gate: &str| archive.approve(&gate.parse().unwrap(), "").unwrap();
    approve(&wire.meets_gate(&refund(1)));
    let began = Instant::now();
    wire.passes(&refund(1));
    wire.returns(&result(1));
    // Each kill comes at a random time within `reach`, which shrinks whenever a call was over first.
    let (whole_call, mut random) = (began.elapsed(), fastrand::Rng::with_seed(1));
    let (mut reach, mut outcomes) = (whole_call * 2, BTreeMap::new());

    for round in 0..KILLS {
        let line = call(1, "refund", &format!("{{\"round\":{round}}}"));
        let gate = wire.meets_gate(&line);
        let run = approve(&gate);
        let after = reach.mul_f64(if round == 0 { 0.0 } else { random.f64() });
        let (mut calls, was_returned) = call_and_kill(wire, &line, after);
        reach = reach.mul_f64(if was_returned { 0.8 } else { 1.1 });

        let found = archive.run(run.id()).unwrap().status().as_str();
        let latest = archive.events(&STREAM.parse().unwrap()).keep_last(2).map(Result::unwrap);
        let latest: Vec<(u64, Value)> =
            latest.map(|event| (event.seq(), serde_json::from_slice(event.bytes().unwrap()).unwrap())).collect();
        let call = latest.iter().find(|(_, event)| event["event"] == "call" && event["run"] == run.id().as_str());
        assert!(calls == 0 || call.is_some(), "round {round}: a call was made with no record");
        let has_result = call.is_some_and(|(seq, _)| latest.iter().any(|(_, event)| event["call"] == *seq));
        assert!(!was_returned || (has_result && found == "succeeded"), "round {round}: a result has no record");

        wire = Wire::gating(&scratch, "0s");
        if matches!(found, "approved" | "interrupted") {
            wire.passes(&line);
            wire.returns(&result(1));
            calls += 1;
        }
        wire.client_sends(&line);
        assert!(wire.tool_error().contains(if found == "in_doubt" { "in doubt" } else { "no decision came" }));
        wire.server_got_nothing();
        assert!(calls == 1 || (calls == 0 && found == "in_doubt"), "round {round}: {calls} calls when {found}");
        *outcomes.entry((found, calls)).or_insert(0) += 1;
    }
    println!("kills by the status that they left, and by the calls made in the end: {outcomes:?}");
    assert!(outcomes.len() > 1, "every kill came at the same stage: {outcomes:?}");
    scratch.ok(&["verify", "--deep"]);
}
