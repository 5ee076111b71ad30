//! Resuming every run that can go on.

use romdb::{CallError, Capability, Effect, ErrorKind, Host, Pause, RunId, Status};

use crate::support::*;

/// Starts a run of `steps` with the id `name`, and drops its driver, which leaves the run interrupted.
fn interrupted(host: &Host, name: &str, steps: impl Into<Vec<serde_json::Value>>) -> RunId {
    host.run(save(host, name, steps)).id(name.parse().unwrap()).begin().unwrap().id().clone()
}

#[test]
fn approved_and_interrupted_runs_go_on_past_an_error_and_a_run_in_doubt() {
    let bench = Bench::new();
    let host = bench.host(Effect::Once);
    let lost = host.clone().register("Lost", Capability::new(|_| Err(CallError::unknown("no answer"))));
    let approved = host.resume(&interrupted(&host, "a", [suspend(), call("Echo")])).unwrap();
    bench.archive.approve(approved.gate().unwrap(), "").unwrap();
    interrupted(&lost, "b", [call("Lost")]);
    lost.resume(&interrupted(&lost, "c", [call("Lost")])).unwrap();
    host.resume(&interrupted(&host, "d", [suspend()])).unwrap();
    interrupted(&host, "e", [call("Count")]);

    let mut all = host.resume_all();
    let mut next = || all.next().unwrap().map(|run| (run.id().to_string(), run.status().clone()));
    assert_eq!(next().unwrap(), ("a".into(), Status::Succeeded));
    refused(next(), ErrorKind::Invalid, "cannot resume b");
    assert_eq!(next().unwrap(), ("c".into(), Status::InDoubt));
    assert_eq!(next().unwrap(), ("e".into(), Status::Succeeded));
    assert!(all.next().is_none() && !all.was_paused());
    assert_eq!(bench.called(), "Echo Count");
    bench.verify();
}

#[test]
fn a_pause_leaves_the_remaining_runs_untouched() {
    let (bench, pause) = (Bench::new(), Pause::new());
    let host = bench.host(Effect::Once).pause_on(&pause);
    interrupted(&host, "a", [call("Echo")]);
    let left = bench.archive.run(&interrupted(&host, "b", [call("Count")])).unwrap();

    let mut all = host.resume_all();
    let first = all.next_with(|driver| driver.drive().inspect(|_| pause.request())).unwrap().unwrap();
    assert_eq!(first.status(), &Status::Succeeded);
    assert!(all.next().is_none() && all.was_paused());
    assert_eq!((bench.archive.run(left.id()).unwrap(), &*bench.called()), (left, "Echo"));
}
