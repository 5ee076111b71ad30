//! What a host gives its capabilities, and how it watches, names, lists and cancels runs.

use std::sync::{Arc, Mutex, mpsc};

use romdb::{
    CallError, Capability, Effect, Environment, EraseOptions, ErrorKind, Host, Pause, Progress, Provider, RomId,
    RunEvent, RunId, Status, StatusKind,
};
use serde_json::json;

use crate::support::*;

fn word(progress: &Progress<'_>) -> String {
    match progress.event {
        RunEvent::Calling { call, effect, .. } => format!("{}({effect})", call.capability()),
        RunEvent::Returned { result: Ok(value), .. } => format!("{value:?}"),
        event => format!("{event:?}").chars().take_while(char::is_ascii_alphabetic).collect(),
    }
}

/// A host whose `Slow` tells the receiver that it was called, and returns when the sender says so.
fn slow(bench: &Bench) -> (Host, mpsc::Receiver<()>, mpsc::Sender<()>) {
    let ((enter, entered), (release, released)) = (mpsc::channel(), mpsc::channel());
    let released = Mutex::new(released);
    let host = bench.host(Effect::Once).capability("Slow", move |call| {
        enter.send(())?;
        released.lock().unwrap().recv()?;
        Ok(call.input().with("slow", "done"))
    });
    (host, entered, release)
}

#[test]
fn a_pure_capability_that_panics_or_answers_wrongly_fails_the_run_and_not_the_host() {
    let bench = Bench::new();
    let host = (bench.host(Effect::Pure))
        .register("Panic", Capability::new(|_| panic!("out of {}", "paper")).effect(Effect::Pure))
        .capability("Parse", |call| Ok(call.input().with("n", "x".parse::<u8>()?.to_string())))
        .capability("NoCode", |_| Err(CallError::new(" ", "no luck")));
    let cases = [
        ("Panic", "UNHANDLED_EXCEPTION", "Panic panicked: out of paper"),
        ("BadKey", "DSL_RUNTIME_ERROR", "the output of BadKey has a blank key"),
        ("Parse", "CAPABILITY_FAILED", "invalid digit found in string"),
        ("NoCode", "CAPABILITY_FAILED", "no luck"),
    ];
    for (name, code, message) in cases {
        let run = host.run(save(&host, name, [call(name), call("Count")])).start().unwrap();
        assert_eq!((run.status(), run.error_code(), run.message()), (&Status::Failed, Some(code), Some(message)));
    }
    assert_eq!(host.run(save(&host, "fine", [call("Echo")])).start().unwrap().status(), &Status::Succeeded);
    assert_eq!(bench.called(), "BadKey Echo");
    bench.verify();
}

#[test]
fn a_watcher_sees_what_the_timeline_tells_later() {
    let bench = Bench::new();
    let seen = Arc::new(Mutex::new(Vec::new()));
    let (sink, archive) = (seen.clone(), bench.archive.clone());
    let host = bench.host(Effect::Idempotent).watch(move |progress| {
        let status = archive.run(progress.run).unwrap().status().as_str();
        sink.lock().unwrap().push((word(progress), progress.steps, status));
    });
    let run = approve(&host, &host.run(save(&host, "p", [step("s"), call("Count"), suspend()])).start().unwrap());
    let expected = [
        ("Started", 0, "running"),
        ("Count(idempotent)", 1, "running"),
        (r#"{"n": "1"}"#, 2, "running"),
        ("Suspended", 3, "suspended"),
        ("Resumed", 4, "running"),
        ("Ended", 4, "succeeded"),
    ];
    assert_eq!(*seen.lock().unwrap(), expected.map(|(word, steps, status)| (word.to_owned(), steps, status)));

    let mut told = Vec::new();
    let tell = |progress: &Progress<'_>| {
        told.push(word(progress));
        Ok(())
    };
    bench.archive.timeline(run.id(), tell).unwrap();
    assert_eq!(told.remove(4), "Decided");
    assert_eq!(told, expected.map(|(word, ..)| word));
}

#[test]
fn a_pause_from_another_thread_finishes_the_call_and_makes_no_other() {
    let bench = Bench::new();
    let ((host, entered, release), pause) = (slow(&bench), Pause::new());
    let driver = host.clone().pause_on(&pause).run(save(&host, "p", [call("Slow"), call("Count")])).begin().unwrap();
    let id = driver.id().clone();
    let driving = std::thread::spawn(move || driver.drive().unwrap());
    entered.recv().unwrap();
    assert_eq!(bench.archive.run(&id).unwrap().status(), &Status::Running);
    refused(host.resume(&id), ErrorKind::Busy, "being driven");
    pause.request();
    release.send(()).unwrap();
    assert_eq!((driving.join().unwrap().status(), &*bench.called()), (&Status::Interrupted, ""));

    // A second call to `Slow` would fail.
    drop(release);
    assert_eq!(host.resume(&id).unwrap().output(), Some(&[("n", "1"), ("slow", "done")].into()));
    bench.verify();
}

#[test]
fn a_long_stretch_without_calls_can_be_watched_and_paused() {
    let bench = Bench::new();
    let (host, pause) = (bench.host(Effect::Once), Pause::new());
    let plan = save(&host, "p", [repeat(10_000, [step("s")])]);
    let pausing = host.clone().pause_on(&pause).watch(move |progress| {
        if matches!(progress.event, RunEvent::Stepping) {
            pause.request();
        }
    });
    let run = pausing.run(&plan).start().unwrap();
    assert_eq!(run.status(), &Status::Interrupted);
    assert!((1..20_000).contains(&run.log_hash().unwrap().count()));
    assert_eq!(host.resume(run.id()).unwrap().log_hash(), host.run(&plan).start().unwrap().log_hash());
}

#[test]
fn any_unfinished_run_can_be_cancelled_for_good_and_no_other() {
    let bench = Bench::new();
    let host = bench.host(Effect::Once).capability("Lost", |_| Err(CallError::unknown("no reply")));
    let (gated, lost) = (save(&host, "gated", [suspend(), call("Echo")]), save(&host, "lost", [call("Lost")]));
    let suspended = host.run(&gated).start().unwrap();
    let approved = bench.archive.approve(host.run(&gated).start().unwrap().gate().unwrap(), "").unwrap();
    let crashed = host.run(&gated).begin().unwrap().id().clone();
    for before in [suspended.clone(), approved, host.run(lost).start().unwrap(), bench.archive.run(&crashed).unwrap()] {
        bench.archive.cancel(before.id(), "first").unwrap();
        assert_eq!(bench.archive.cancel(before.id(), "second").unwrap().message(), Some("first"));
        let run = host.resume(before.id()).unwrap();
        assert_eq!(run.status(), &Status::Cancelled);
        assert_eq!((run.log_hash(), run.decisions()), (before.log_hash(), before.decisions()));
    }
    refused(bench.archive.approve(suspended.gate().unwrap(), ""), ErrorKind::Conflict, "cancelled");
    let done = host.run(save(&host, "empty", [])).start().unwrap();
    refused(bench.archive.cancel(done.id(), ""), ErrorKind::Conflict, "already over");
    assert_eq!(bench.called(), "");
    bench.verify();
}

#[test]
fn threads_that_start_one_id_at_once_make_one_run() {
    let bench = Bench::new();
    let host = bench.host(Effect::Once);
    let run = host.run(save(&host, "p", [call("Count")])).id("order-17".parse().unwrap());
    std::thread::scope(|scope| (0..4).for_each(|_| _ = scope.spawn(|| run.clone().start().unwrap())));
    assert_eq!((bench.archive.runs().count(), &*bench.called()), (1, "Count"));
    refused(run.clone().prompt("other").start(), ErrorKind::Conflict, "another prompt");
    refused(run.material("dsl://t/p".parse::<RomId>().unwrap()).start(), ErrorKind::Conflict, "other materials");
}

#[test]
fn calls_after_a_resume_get_what_the_run_froze() {
    let bench = Bench::new();
    let local = || Provider::new("local", "small").probe(|| Ok("weights-1".into()));
    let host = bench.host(Effect::Once).environment(Environment::new().with_seed(42)).provider(local());
    let material = bench.archive.save_material(&"material://t/m".parse().unwrap(), "policy").unwrap();
    let plan = save(&host, "p", [suspend(), call_with("Echo", json!({"top": 3}))]);
    let run = host.run(plan).prompt("be brief").material(material.id()).start().unwrap();
    bench.archive.approve(run.gate().unwrap(), "").unwrap();

    let later = bench.host(Effect::Once).provider(Provider::new("remote", "large"));
    refused(later.resume(run.id()), ErrorKind::Diverged, "not configured");
    let retrained = later.clone().provider(local().probe(|| Ok("weights-2".into())));
    refused(retrained.resume(run.id()), ErrorKind::Diverged, "weights-2");
    refused(Host::new(&bench.archive).resume(run.id()), ErrorKind::Invalid, "`Echo`");
    assert_eq!(later.provider(local()).resume(run.id()).unwrap().status(), &Status::Succeeded);

    let call = &bench.calls()[0];
    assert_eq!((call.environment().seed(), call.environment().provider().model_id()), (42, "small"));
    assert_eq!((call.prompt(), call.args().get("top")), (Some("be brief"), Some("3")));
    assert_eq!(call.materials()[0].bytes(), b"policy");
}

#[test]
fn call_ids_differ_between_calls_runs_and_archives() {
    let mut ids = std::collections::BTreeSet::new();
    for bench in [Bench::new(), Bench::new()] {
        let host = bench.host(Effect::Pure);
        let plan = save(&host, "p", [repeat(2, [call("Echo")])]);
        for id in ["a", "b"] {
            host.run(&plan).id(id.parse().unwrap()).start().unwrap();
        }
        ids.extend(bench.calls().iter().map(romdb::Call::id));
    }
    assert_eq!(ids.len(), 8);
}

#[test]
fn runs_are_listed_by_status_and_plan_and_an_erased_one_keeps_its_deciders() {
    let bench = Bench::new();
    let host = bench.host(Effect::Once);
    let (gated, empty) = (save(&host, "gated", [suspend()]), save(&host, "empty", []));
    let [a, b, _] = [("a", &gated), ("b", &gated), ("c", &empty)]
        .map(|(id, plan)| host.run(plan).id(id.parse().unwrap()).input([("k", "v")]).start().unwrap());
    approve(&host, &b);
    let ids = |runs: romdb::Runs| runs.map(|run| run.unwrap().id().to_string()).collect::<String>();
    assert_eq!(ids(bench.archive.runs().with_status(StatusKind::Succeeded)), "bc");
    assert_eq!(ids(bench.archive.runs().of_plan(&gated).after(a.id())), "b");
    refused("done".parse::<StatusKind>(), ErrorKind::Invalid, "not a status");
    refused(bench.archive.run(&"d".parse::<RunId>().unwrap()), ErrorKind::NotFound, "no run d");

    bench.archive.erase([b.id().clone()], &EraseOptions::new("on request")).unwrap();
    let erased = bench.archive.run(b.id()).unwrap();
    assert_eq!((erased.is_erased(), erased.status(), erased.output()), (true, &Status::Succeeded, None));
    assert_eq!((&*erased.decisions()[0].by, &erased.decisions()[0].reason), ("root", &None));
    assert_eq!(bench.archive.run_log(b.id()).unwrap_err().kind(), ErrorKind::Erased);
}
