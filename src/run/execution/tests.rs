//! Records that no honest driver writes. Deep verification applies each record in the same way.

use std::sync::Arc;

use super::Execution;
use crate::archive::Archive;
use crate::base::error::ErrorKind;
use crate::base::key::Key;
use crate::format::record::{
    Answer, Approver, Ask, Decision, Effect, Failure, Gate, Party, Patch, Record, Retry, Source,
};
use crate::run::recaps::Belief;
use crate::run::restore::restore;
use crate::run::{Capability, Host};

/// A run that has started, and whose next step is a call to a capability with these `rules`.
fn started(rules: impl FnOnce(Capability) -> Capability) -> Execution {
    let folder = tempfile::tempdir().unwrap();
    let archive = Archive::create(folder.path().join("archive.romdb"), Key::generate().unwrap()).unwrap();
    let host = Host::new(&archive).register("Pay", rules(Capability::new(|call| Ok(call.input().clone()))));
    let json = r#"{"type": "Pipeline", "steps": [{"type": "CallCapability", "name": "Pay"}]}"#;
    let plan = host.save_plan(&"dsl://t/p".parse().unwrap(), json).unwrap();
    let id = host.run(plan.id()).input([("amount", "500")]).begin().unwrap().id().clone();
    restore(&archive, &archive.newest_segment(&id).unwrap(), Belief::Nobody, None).unwrap()
}

fn attempt() -> Record {
    Record::Call { capability: "Pay".into(), effect: Effect::Once, number: 1, served_by: None }
}

fn ask(approver: Option<Approver>) -> Record {
    let (capability, reason) = ("Pay".into(), "why".into());
    Record::Ask(Arc::new(Ask { approver, capability, number: 1, reason, served_by: None, timeout: None }))
}

/// Applies `records`, of which only the last diverges.
#[track_caller]
fn diverges(mut execution: Execution, records: &[Record], words: &str) {
    let (last, earlier) = records.split_last().unwrap();
    for record in earlier {
        execution.apply(record, 1).unwrap();
    }
    let error = execution.apply(last, 1).unwrap_err();
    assert!(error.kind() == ErrorKind::Diverged && error.message().contains(words), "{error}");
}

/// Opens a gate under the rule `approver`, and returns the record of `answer`, which `name` is about to give.
fn decision(execution: &mut Execution, approver: Option<Approver>, name: &str, answer: Answer) -> Record {
    execution.apply(&ask(approver), 1).unwrap();
    let awaiting = execution.machine.advance(u64::MAX).unwrap();
    let gate = execution.stop(awaiting).unwrap();
    execution.apply(&gate, 1).unwrap();
    execution.note_person(Party { key_name: name.into(), subject: None });
    let (gate, leaf) = (Gate::new(execution.frozen.run.clone(), 1), execution.frozen.first_leaf);
    Record::Decision(Box::new(Decision::sign("o", &gate, leaf, answer, None, None, &Key::generate().unwrap()).unwrap()))
}

#[test]
fn conditions_are_evaluated_again() {
    let is_large = || "int(input.amount) > 100".parse().unwrap();
    let skip = || Record::Result { error: None, number: 1, patch: Patch::default(), source: Source::Skipped };
    diverges(started(|it| it.when(is_large())), &[skip()], "the plan makes call 1");
    diverges(started(|it| it.when("has(input.card)".parse().unwrap())), &[attempt()], "its `when` is false");
    for record in [attempt(), skip()] {
        diverges(started(|it| it.when("input.card == ''".parse().unwrap())), &[record], "Pay");
    }
    diverges(started(|it| it.approval_when(is_large())), &[attempt()], "it needs approval");
}

#[test]
fn a_gate_cannot_be_made_laxer_than_the_frozen_rule() {
    let (strict, origin) = (|| started(|it| it.approver(Approver::Other)), crate::Timestamp::UNIX_EPOCH);
    let mut execution = strict();
    let own = decision(&mut execution, Some(Approver::Other), "root", Answer::approve(""));
    diverges(execution, &[own], "root started the run");

    let mut execution = strict();
    let lax = decision(&mut execution, None, "root", Answer::approve(""));
    diverges(execution, &[lax, Record::Resume { origin }, attempt()], "it needs approval");

    for (next, words) in [(attempt(), "alice changed the value"), (ask(None), "not as its policy says")] {
        let (mut execution, edit) = (strict(), Answer::approve_with("", [("amount", "9999")].into()));
        let edit = decision(&mut execution, Some(Approver::Other), "alice", edit);
        diverges(execution, &[edit, Record::Resume { origin }, next], words);
    }
    diverges(started(|it| it.gate_timeout(std::time::Duration::ZERO)), &[ask(None)], "not as its policy says");
}

#[test]
fn a_call_cannot_be_retried_against_the_frozen_rule() {
    let retry = |code, unknown| Record::Retry { error: Failure::new(code, ""), number: 1, unknown };
    let twice = || started(|it| it.retry(Retry::attempts(2).codes(["503"])));
    diverges(started(|it| it), &[attempt(), retry("503", false)], "retried against");
    diverges(twice(), &[attempt(), retry("404", false)], "retried against");
    diverges(twice(), &[attempt(), retry("503", true)], "retried against");
    diverges(twice(), &[attempt(), retry("503", false), attempt(), retry("503", false)], "retried against");
}
