//! Values at their limits, and what is written over them at a gate.

use romdb::{Answer, Decision, Effect, ErrorKind, GateRequest, Status, Value, limits};
use serde_json::json;

use crate::support::*;

#[test]
fn a_request_whose_json_is_several_times_its_value_can_be_read_signed_and_submitted() {
    let bench = Bench::new();
    let host = bench.host(Effect::Once);
    let run = host.run(save(&host, "p", [suspend()])).input([("k", "\u{1}")]).start().unwrap();
    // Padding makes the JSON as large as 46 MB of escaped characters would, and is much faster to read.
    let padded = |mut json: Vec<u8>| {
        json.resize(limits::ROM_BYTES + 1, b' ');
        json
    };
    let request = GateRequest::from_json(&padded(bench.archive.gate(run.gate().unwrap()).unwrap().to_json().unwrap()));
    let decision = request.unwrap().sign(Answer::approve(""), &Bench::root()).unwrap();
    let decision = Decision::from_json(&padded(decision.to_json().unwrap())).unwrap();
    assert_eq!(bench.archive.submit(&decision).unwrap().status(), &Status::Approved);
}

#[test]
fn a_request_that_names_no_key_can_be_signed_and_one_that_names_another_is_refused() {
    let bench = Bench::new();
    let host = bench.host(Effect::Once);
    let run = host.run(save(&host, "p", [suspend()])).start().unwrap();
    let mut request = json!(bench.archive.gate(run.gate().unwrap()).unwrap());
    let submit = |request: &serde_json::Value| {
        let request = GateRequest::from_json(request.to_string().as_bytes()).unwrap();
        bench.archive.submit(&request.sign(Answer::approve(""), &Bench::root()).unwrap())
    };
    request["signed_by"] = json!("another");
    refused(submit(&request), ErrorKind::Untrusted, "was shown something other");
    request.as_object_mut().unwrap().remove("signed_by");
    assert_eq!(submit(&request).unwrap().status(), &Status::Approved);
    bench.verify();
}

#[test]
fn a_null_in_a_signed_decision_removes_its_key_and_is_covered_by_the_signature() {
    let bench = Bench::new();
    let host = bench.host(Effect::Once);
    let run = host.run(save(&host, "p", [suspend()])).input([("coupon", "SPRING"), ("order", "A-17")]).start().unwrap();
    let answer = Answer::approve_with_json("", br#"{"coupon": null, "amount": 10.10}"#).unwrap();
    let decision = bench.archive.gate(run.gate().unwrap()).unwrap().sign(answer, &Bench::root()).unwrap();
    let edited = Decision::from_json(json!(decision).to_string().replace("coupon", "order").as_bytes()).unwrap();
    refused(bench.archive.submit(&edited), ErrorKind::Untrusted, "signature");
    bench.archive.submit(&decision).unwrap();
    assert_eq!(host.resume(run.id()).unwrap().output(), Some(&[("amount", "10.10"), ("order", "A-17")].into()));
    bench.verify();
}

#[test]
fn an_approval_cannot_take_the_value_past_its_limit() {
    let bench = Bench::new();
    let (host, half) = (bench.host(Effect::Once), "x".repeat(limits::VALUE_BYTES / 2));
    let run = host.run(save(&host, "p", [suspend()])).input([("a", &*half)]).start().unwrap();
    let answer = Answer::approve_with("", Value::from([("b", half)]));
    refused(bench.archive.decide(run.gate().unwrap(), answer), ErrorKind::Limit, "the run's value");
}
