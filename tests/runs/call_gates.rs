//! Gates that stand before one call.

use romdb::{Answer, Approval, Approver, Capability, Effect, ErrorKind, GateRequest, Host, Key, Role, Status};
use serde_json::json;

use crate::support::*;

fn host(bench: &Bench, rules: impl FnOnce(Capability) -> Capability) -> Host {
    bench.host(Effect::Once).register("Refund", rules(bench.noted(Effect::Once)))
}

fn each(capability: Capability) -> Capability {
    capability.approval(Approval::Each)
}

#[test]
fn an_approval_covers_the_one_call_that_its_gate_shows() {
    let bench = Bench::new();
    let host = host(&bench, each);
    let refund = call_with("Refund", json!({"currency": "EUR"}));
    let inner = save(&host, "inner", [repeat(2, [call("Count"), refund])]);
    let mut run = host.run(save(&host, "p", [call(inner.as_str())])).start().unwrap();
    for count in ["1", "2"] {
        let request = bench.archive.gate(run.gate().unwrap()).unwrap();
        let shown = request.call().unwrap();
        assert_eq!((request.value().get("n"), request.upcoming_calls()), (Some(count), &["Refund".to_owned()][..]));
        assert!(bench.called().ends_with("Count"));
        run = approve(&host, &run);
        let made = bench.calls().into_iter().rfind(|call| call.capability() == "Refund").unwrap();
        assert_eq!((&shown.id, &shown.args, request.value()), (&made.id(), made.args(), made.input()));
    }
    assert_eq!((run.status(), &*bench.called()), (&Status::Succeeded, "Count Refund Count Refund"));
    bench.verify();
    host.replayer().replay(&bench.archive, bench.archive.dump(run.id()).unwrap().id()).unwrap();
}

#[test]
fn a_small_call_passes_and_any_other_waits() {
    let bench = Bench::new();
    let host = host(&bench, |it| it.approval_when("double(input.amount) > 100.0".parse().unwrap()));
    let plan = save(&host, "p", [call("Refund")]);
    let start = |amount: &str| host.run(&plan).input([("amount", amount)]).start().unwrap();
    assert_eq!(start("100").status(), &Status::Succeeded);
    for (amount, words) in [("100.01", "> 100.0"), ("1,000", "cannot be evaluated"), ("NaN", "cannot be evaluated")] {
        let run = start(amount);
        assert!(run.gate().is_some() && run.message().unwrap().contains(words), "{run:?}");
        host.replayer().replay(&bench.archive, bench.archive.dump(run.id()).unwrap().id()).unwrap();
        assert_eq!(bench.archive.reject(run.gate().unwrap(), "no").unwrap().status(), &Status::Rejected);
    }
    assert_eq!(bench.called(), "Refund");
    bench.verify();
}

#[test]
fn a_decision_by_the_wrong_person_is_refused_and_leaves_the_gate_open() {
    let bench = Bench::new();
    let (alice, bob) = (bench.member("alice", Role::Approve), bench.member("bob", Role::Approve));
    let other = host(&bench, |it| it.approver(Approver::Other));
    let plan = save(&other, "p", [call("Refund")]);
    let run = other.run(&plan).start().unwrap();
    let error = refused(bench.archive.approve(run.gate().unwrap(), ""), ErrorKind::Untrusted, "root started the run");
    assert_eq!(error.code(), "WRONG_APPROVER");
    let signed = bench.archive.gate(run.gate().unwrap()).unwrap().sign(Answer::approve(""), &Bench::root()).unwrap();
    refused(bob.submit(&signed), ErrorKind::Untrusted, "root started the run");
    bob.approve(run.gate().unwrap(), "").unwrap();
    assert_eq!(other.resume(run.id()).unwrap().status(), &Status::Succeeded);
    // A starter may withdraw the call.
    bench.archive.reject(other.run(&plan).start().unwrap().gate().unwrap(), "").unwrap();

    let named = host(&bench, |it| it.approver(Approver::named(["alice", "carol"])));
    for approver in [alice, bench.archive.acting_as("carol")] {
        let run = named.run(&plan).start().unwrap();
        refused(bob.approve(run.gate().unwrap(), ""), ErrorKind::Untrusted, "only alice or carol");
        refused(bench.archive.reject(run.gate().unwrap(), ""), ErrorKind::Untrusted, "only alice or carol");
        approver.approve(run.gate().unwrap(), "").unwrap();
        assert_eq!(named.resume(run.id()).unwrap().status(), &Status::Succeeded);
    }
    bench.verify();
}

#[test]
fn a_call_s_gate_and_a_plan_s_gate_do_not_stand_in_for_each_other() {
    let bench = Bench::new();
    let reviewer = bench.member("reviewer", Role::Approve);
    let host = host(&bench, each).register("Echo", bench.noted(Effect::Once).approval(Approval::Other));
    // Twenty gates take the run past two recaps, which must remember who approved the first.
    let plan = save(&host, "p", [suspend(), repeat(20, [call("Refund")]), call("Echo")]);
    for (first, rest, code) in
        [(&reviewer, &bench.archive, None), (&bench.archive, &reviewer, Some("APPROVAL_REQUIRED"))]
    {
        let mut run = host.run(&plan).start().unwrap();
        while let Some(gate) = run.gate() {
            let request = bench.archive.gate(gate).unwrap();
            assert_eq!(request.call().is_some(), gate.number() > 1);
            if gate.number() == 1 { first } else { rest }.approve(gate, "").unwrap();
            run = host.resume(run.id()).unwrap();
            let made = bench.calls().into_iter().rfind(|call| call.capability() == "Refund");
            assert!(request.call().is_none_or(|call| call.id == made.unwrap().id()));
        }
        assert_eq!((run.error_code(), run.decisions().len()), (code, 21));
    }
    bench.verify();
}

#[test]
fn a_rule_binds_a_run_whether_the_host_added_or_dropped_it_since_the_start() {
    let bench = Bench::new();
    let (lax, strict) = (host(&bench, |it| it), host(&bench, each));
    let plan = save(&lax, "p", [call("Refund")]);
    for (starter, resumer) in [(&lax, &strict), (&strict, &lax)] {
        let (before, id) = (bench.calls().len(), starter.run(&plan).begin().unwrap().id().clone());
        let run = resumer.resume(&id).unwrap();
        assert_eq!(bench.calls().len(), before);
        assert_eq!((approve(resumer, &run).status(), bench.calls().len()), (&Status::Succeeded, before + 1));
    }
    bench.verify();
}

#[test]
fn rules_that_would_be_ignored_or_never_met_refuse_the_start() {
    let bench = Bench::new();
    let plan = save(&host(&bench, |it| it), "p", [suspend(), call("Refund")]);
    let ignored = host(&bench, |it| it.approver(Approver::Other).approval(Approval::Required));
    refused(ignored.run(&plan).start(), ErrorKind::Invalid, "need the approval `each`");
    let nobody = host(&bench, |it| it.approver(Approver::Named(Vec::new())));
    refused(nobody.run(&plan).start(), ErrorKind::Invalid, "at least one name");
    let never = host(&bench, |it| it.retry(romdb::Retry::attempts(2).codes([""; 0])));
    refused(never.run(&plan).start(), ErrorKind::Invalid, "at least one error code");
}

#[test]
fn a_decision_signs_the_prompt_and_the_materials_that_its_gate_shows() {
    let bench = Bench::new();
    let (host, key) = (host(&bench, each), Key::generate().unwrap());
    bench.archive.add_key("reviewer", key.public_key(), &[Role::Approve]).unwrap();
    let terms = bench.archive.save_material(&"material://t/terms".parse().unwrap(), "30 days").unwrap();
    let run = host.run(save(&host, "p", [suspend()])).prompt("be generous").material(terms.id()).start().unwrap();
    let request = bench.archive.gate(run.gate().unwrap()).unwrap();
    assert_eq!(request.prompt(), Some("be generous"));
    assert_eq!(request.materials().collect::<Vec<_>>(), [(terms.id(), terms.digest())]);

    let mut stripped = json!(request);
    stripped.as_object_mut().unwrap().retain(|member, _| member != "prompt" && member != "materials");
    stripped["format"] = json!(1);
    let sign = |json: &[u8]| GateRequest::from_json(json).unwrap().sign(Answer::approve(""), &key).unwrap();
    refused(
        bench.archive.submit(&sign(stripped.to_string().as_bytes())),
        ErrorKind::Untrusted,
        "shown something other",
    );
    bench.archive.submit(&sign(&request.to_json().unwrap())).unwrap();
    assert_eq!(host.resume(run.id()).unwrap().status(), &Status::Succeeded);
    bench.verify();
}
