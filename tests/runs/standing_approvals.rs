//! Capabilities that require the approval of one of the plan's own gates.

use romdb::{Approval, Effect, ErrorKind, Host, Role, Status};

use crate::support::*;

fn guarded(bench: &Bench, approval: Approval) -> Host {
    Host::new(&bench.archive).register("Refund", bench.noted(Effect::Once).approval(approval))
}

#[test]
fn a_plan_that_can_reach_one_without_a_gate_is_neither_saved_nor_run() {
    let bench = Bench::new();
    let (lax, strict) =
        (Host::new(&bench.archive).register("Refund", bench.noted(Effect::Once)), guarded(&bench, Approval::Required));
    save(&lax, "refund", [call("Refund")]);
    save(&lax, "indirect", [call("dsl://t/refund")]);
    let cases = [
        vec![call("Refund"), suspend()],
        vec![call("dsl://t/indirect")],
        vec![until(60.0, 1, [suspend()]), call("Refund")],
        vec![repeat(0, [suspend()]), call("Refund")],
        vec![repeat(2, [call("Refund"), suspend()])],
    ];
    for (number, steps) in cases.into_iter().enumerate() {
        let saved = strict.save_plan(&"dsl://t/refused".parse().unwrap(), plan(steps.clone()).to_string());
        assert_eq!(refused(saved, ErrorKind::Invalid, "Refund").code(), "APPROVAL_REQUIRED");
        let started = strict.run(save(&lax, &number.to_string(), steps)).start();
        assert_eq!(refused(started, ErrorKind::Invalid, "Refund").code(), "APPROVAL_REQUIRED");
    }
    assert_eq!((bench.called(), bench.archive.runs().count()), (String::new(), 0));

    let run = strict.run(save(&strict, "gated", [repeat(1, [suspend()]), call("dsl://t/indirect")])).start().unwrap();
    assert_eq!((approve(&strict, &run).status(), &*bench.called()), (&Status::Succeeded, "Refund"));
}

#[test]
fn a_requirement_added_after_the_start_fails_the_call() {
    let bench = Bench::new();
    let lax = Host::new(&bench.archive).register("Refund", bench.noted(Effect::Once));
    let id = lax.run(save(&lax, "p", [call("Refund")])).begin().unwrap().id().clone();
    let run = guarded(&bench, Approval::Required).resume(&id).unwrap();
    assert_eq!((run.error_code(), &*bench.called()), (Some("APPROVAL_REQUIRED"), ""));
    bench.verify();
}

#[test]
fn approval_by_another_is_not_met_by_whoever_started_the_run() {
    let bench = Bench::new();
    let (host, reviewer) = (guarded(&bench, Approval::Other), bench.member("reviewer", Role::Approve));
    let plan = save(&host, "p", [suspend(), call("Refund")]);
    let (clerk, clerks_key) = (host.acting_as("clerk"), bench.member("clerk", Role::Approve));
    let cases = [
        (&host, bench.archive.clone(), Some("APPROVAL_REQUIRED")),
        (&clerk, bench.archive.acting_as("clerk"), Some("APPROVAL_REQUIRED")),
        (&clerk, reviewer.acting_as("clerk"), Some("APPROVAL_REQUIRED")),
        (&clerk, clerks_key.acting_as("manager"), Some("APPROVAL_REQUIRED")),
        (&clerk, clerks_key, Some("APPROVAL_REQUIRED")),
        (&host, reviewer.acting_as("root"), Some("APPROVAL_REQUIRED")),
        (&host, reviewer, None),
        (&clerk, bench.archive.acting_as("manager"), None),
    ];
    // The run froze the requirement, so a host that has dropped it since is still bound.
    let lax = Host::new(&bench.archive).register("Refund", bench.noted(Effect::Once));
    for (starter, decider, code) in cases {
        let run = starter.run(&plan).start().unwrap();
        decider.approve(run.gate().unwrap(), "").unwrap();
        assert_eq!(lax.resume(run.id()).unwrap().error_code(), code);
    }
    assert_eq!(bench.called(), "Refund Refund");
    bench.verify();
}
