//! A capability that requires approval is reached only through a gate.

use romdb::{Catalog, Plan};

use crate::{GATE, STEP, archive, call, id, pipeline, repeat, until};

fn guarded() -> Catalog {
    Catalog::new().require_approval("Refund")
}

#[test]
fn a_gate_that_every_way_passes_guards_the_call() {
    let refund = &call("Refund");
    let plans = [
        pipeline(&[GATE, STEP, refund]),
        pipeline(&[&pipeline(&[GATE]), &repeat(2, &[refund])]),
        pipeline(&[&repeat(1, &[GATE]), refund]),
        pipeline(&[&until("1", 5, &[GATE, refund])]),
        pipeline(&[&repeat(0, &[refund]), &until("1", 0, &[refund])]),
    ];
    for plan in plans {
        assert_eq!(Plan::parse(&plan).unwrap().check(&guarded()).unwrap().capabilities(), ["Refund"], "{plan}");
    }
}

#[test]
fn a_way_around_the_gate_is_refused_at_the_call() {
    let refund = &call("Refund");
    let plans = [
        (pipeline(&[refund, GATE]), "$.steps[0].name"),
        (pipeline(&[&repeat(3, &[refund, GATE])]), "$.steps[0].body[0].name"),
        (pipeline(&[&repeat(0, &[GATE]), refund]), "$.steps[1].name"),
        (pipeline(&[&until("3600", 5, &[GATE, refund]), refund]), "$.steps[1].name"),
        (pipeline(&[&repeat(2, &[&until("3600", 5, &[GATE])]), refund]), "$.steps[1].name"),
        (pipeline(&[&until("0", 1, &[refund])]), "$.steps[0].body[0].name"),
    ];
    for (plan, path) in plans {
        let error = Plan::parse(&plan).unwrap().check(&guarded()).unwrap_err();
        assert_eq!((error.code(), error.location().unwrap().path.as_deref()), ("APPROVAL_REQUIRED", Some(path)));
    }
}

#[test]
fn gates_and_calls_are_followed_through_called_plans() {
    let ((_folder, archive), lax) = (archive(), Catalog::new().capability("Refund"));
    archive.save_plan(&id("pay"), pipeline(&[&call("Refund")]), &lax).unwrap();
    archive.save_plan(&id("wrap"), pipeline(&[&call("dsl://t/pay")]), &lax).unwrap();
    archive.save_plan(&id("ask"), pipeline(&[GATE]), &lax).unwrap();
    archive.save_plan(&id("may-ask"), pipeline(&[&until("1", 1, &[GATE])]), &lax).unwrap();

    let save = |name, first: &str| archive.save_plan(&id(name), pipeline(&[first, &call("dsl://t/wrap")]), &guarded());
    save("own-gate", GATE).unwrap();
    save("called-gate", &call("dsl://t/ask")).unwrap();
    for first in [STEP, &call("dsl://t/may-ask")] {
        assert_eq!(
            save("ungated", first).unwrap_err().message(),
            "`Refund` requires approval, but can be reached through dsl://t/wrap without passing a Suspend"
        );
    }
}

#[test]
fn naming_a_capability_again_does_not_lift_its_requirement() {
    let plan = Plan::parse(pipeline(&[&call("Refund")])).unwrap();
    assert_eq!(plan.check(&guarded().capability("Refund")).unwrap_err().code(), "APPROVAL_REQUIRED");
}
