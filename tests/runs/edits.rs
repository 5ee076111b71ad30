//! Nobody approves their own change to a run's value.

use romdb::{
    Answer, Approval, Approver, Archive, CallError, Capability, Effect, ErrorKind, Host, Role, Run, Settlement, Status,
};

use crate::support::*;

struct Office {
    bench: Bench,
    host: Host,
    alice: Archive,
    bob: Archive,
}

impl Office {
    fn new(rules: impl FnOnce(Capability) -> Capability) -> Self {
        let bench = Bench::new();
        let lost = Capability::new(|_| Err(CallError::unknown("the connection was lost")));
        let host = bench.host(Effect::Once).register("Refund", rules(bench.noted(Effect::Once))).register("Lost", lost);
        Self { alice: bench.member("alice", Role::Approve), bob: bench.member("bob", Role::Approve), bench, host }
    }

    fn start(&self, steps: impl Into<Vec<serde_json::Value>>) -> Run {
        self.host.run(save(&self.host, "p", steps)).input([("amount", "12.5")]).start().unwrap()
    }

    /// Has `approver` approve with this amount, and resumes the run.
    fn approve(&self, approver: &Archive, run: &Run, amount: &str) -> Run {
        approver.decide(run.gate().unwrap(), Answer::approve_with("", [("amount", amount)].into())).unwrap();
        self.host.resume(run.id()).unwrap()
    }

    #[track_caller]
    fn refuses(&self, approver: &Archive, run: &Run, words: &str) {
        refused(approver.approve(run.gate().unwrap(), ""), ErrorKind::Untrusted, words);
    }

    /// The amounts paid so far.
    fn paid(&self) -> Vec<String> {
        self.bench.verify();
        let refunds = self.bench.calls().into_iter().filter(|call| call.capability() == "Refund");
        refunds.map(|call| call.input().get("amount").unwrap().to_owned()).collect()
    }
}

#[test]
fn an_edit_at_a_plan_s_gate_needs_a_second_person_for_a_call_that_needs_one() {
    let office = Office::new(|it| it.approval(Approval::Other));
    let run =
        office.approve(&office.alice, &office.start([suspend(), call("Echo"), call("Refund"), call("Refund")]), "9999");
    let request = office.bench.archive.gate(run.gate().unwrap()).unwrap();
    assert_eq!((request.edited_by(), &*office.bench.called()), (&["alice".to_owned()][..], "Echo"));
    office.refuses(&office.alice, &run, "alice changed the run's value");
    office.refuses(&office.bench.archive, &run, "root started the run");
    assert_eq!(office.approve(&office.bob, &run, "9999").status(), &Status::Succeeded);
    assert_eq!(office.paid(), ["9999", "9999"]);
}

#[test]
fn each_edit_at_a_call_s_gate_opens_a_new_one_even_if_it_makes_the_call_small() {
    let office =
        Office::new(|it| it.approver(Approver::Other).approval_when("double(input.amount) > 10.0".parse().unwrap()));
    let mut run = office.start([call("Refund")]);
    // Ten edits take the run past a recap, which must remember the editor.
    for amount in (0..10).rev() {
        let editor = [&office.alice, &office.bob][amount % 2];
        run = office.approve(editor, &run, &amount.to_string());
        office.refuses(editor, &run, "changed the run's value");
    }
    assert!(office.paid().is_empty());
    assert_eq!(office.approve(&office.bob, &run, "0").status(), &Status::Succeeded);
    assert_eq!(office.paid(), ["0"]);
}

#[test]
fn an_edit_is_not_cleared_by_its_editor_or_by_the_gate_of_a_laxer_call() {
    let office = Office::new(|it| it.approver(Approver::named(["alice", "bob"])));
    let lax = office.bench.noted(Effect::Once).approval(Approval::Each);
    let office = Office { host: office.host.clone().register("Echo", lax), ..office };
    let run =
        office.approve(&office.alice, &office.start([suspend(), suspend(), call("Echo"), call("Refund")]), "9999");
    let run = office.approve(&office.bob, &office.approve(&office.alice, &run, "9999"), "9999");
    office.refuses(&office.alice, &run, "alice changed the run's value");
}

#[test]
fn an_edit_is_cleared_only_by_someone_who_may_approve_the_call() {
    for approver in [Approver::Other, Approver::named(["alice", "bob"])] {
        for is_cleared in [false, true] {
            let office = Office::new(|it| it.approver(approver.clone()));
            let run = office.approve(&office.alice, &office.start([suspend(), suspend(), call("Refund")]), "9999");
            let run = office.approve(if is_cleared { &office.bob } else { &office.bench.archive }, &run, "9999");
            assert_eq!(office.alice.approve(run.gate().unwrap(), "").is_ok(), is_cleared, "{approver}");
        }
    }
}

#[test]
fn an_edit_cannot_skip_a_call_without_a_second_person() {
    let office = Office::new(|it| it.approver(Approver::Other).when("input.amount != '0'".parse().unwrap()));
    let run = office.approve(&office.alice, &office.start([call("Refund")]), "0");
    office.refuses(&office.alice, &run, "alice changed the run's value");
    assert_eq!(office.approve(&office.bob, &run, "0").status(), &Status::Succeeded);
    assert!(office.paid().is_empty());
}

#[test]
fn an_edit_needs_nobody_else_where_anyone_may_approve() {
    for approval in [Approval::Required, Approval::Each] {
        let office = Office::new(|it| it.approval(approval));
        let gate = (approval == Approval::Required).then(suspend);
        let run = office.start(gate.into_iter().chain([call("Refund")]).collect::<Vec<_>>());
        assert_eq!(office.approve(&office.alice, &run, "20").status(), &Status::Succeeded);
        assert_eq!(office.paid(), ["20"]);
    }
}

#[test]
fn an_edit_that_nobody_could_approve_is_refused() {
    let office = Office::new(|it| it.approver(Approver::named(["alice"])));
    let run = office.start([call("Refund")]);
    let edit = Answer::approve_with_json("", br#"{"amount": null}"#).unwrap();
    refused(office.alice.decide(run.gate().unwrap(), edit), ErrorKind::Invalid, "needs a second approver");
    assert_eq!(office.approve(&office.alice, &run, "12.5").status(), &Status::Succeeded);
}

#[test]
fn after_a_made_up_result_the_next_call_that_needs_approval_gets_a_gate() {
    for approval in [Approval::Required, Approval::Other] {
        let office = Office::new(|it| it.approval(approval));
        let run = office.start([suspend(), call("Lost"), call("Echo"), call("Refund"), call("Refund")]);
        let run = office.approve(&office.alice, &run, "12.5");
        let (doubted, result) = (&run.call_in_doubt().unwrap().id, Settlement::Result([("amount", "9999")].into()));
        let run = office.host.acting_as("bob").settle(run.id(), doubted, result).unwrap();
        assert!(run.message().unwrap().contains("bob changed the value") && office.bench.called() == "Echo", "{run:?}");
        if approval == Approval::Other {
            office.refuses(&office.bob, &run, "bob changed the run's value");
        }
        assert_eq!(office.approve(&office.alice, &run, "9999").status(), &Status::Succeeded);
        assert_eq!(office.paid(), ["9999", "9999"]);
    }
}
