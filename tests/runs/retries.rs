//! Calls that are made again after a failure, or wait for a person.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use romdb::{
    Approval, CallError, Capability, Effect, ErrorKind, Host, OnError, Pause, Retry, Run, RunEvent, Settlement, Status,
};

use crate::support::*;

/// A capability that fails as it is told to, and then succeeds.
#[derive(Clone, Default)]
struct Flaky {
    failures: Arc<Mutex<VecDeque<&'static str>>>,
    ids: Arc<Mutex<Vec<String>>>,
}

impl Flaky {
    /// Each failure is a code, or `lost` for an unknown outcome.
    fn failing(failures: &[&'static str]) -> Self {
        Self { failures: Arc::new(Mutex::new(failures.iter().copied().collect())), ..Self::default() }
    }

    fn host(&self, bench: &Bench, rules: impl FnOnce(Capability) -> Capability) -> Host {
        let this = self.clone();
        let capability = Capability::new(move |call| {
            this.ids.lock().unwrap().push(call.id());
            match this.failures.lock().unwrap().pop_front() {
                None => Ok(call.input().with("found", "yes")),
                Some("lost") => Err(CallError::unknown("no answer")),
                Some(code) => Err(CallError::new(code, "not now")),
            }
        });
        Host::new(&bench.archive).register("LookUp", rules(capability))
    }

    fn attempts(&self) -> usize {
        self.ids.lock().unwrap().len()
    }
}

fn thrice() -> Retry {
    Retry::attempts(3).backoff(Duration::ZERO)
}

fn start(host: &Host) -> Run {
    host.run(save(host, "p", [call("LookUp")])).start().unwrap()
}

fn settle(host: &Host, run: &Run, settlement: Settlement) -> Run {
    host.settle(run.id(), &run.call_in_doubt().unwrap().id, settlement).unwrap()
}

#[test]
fn a_call_is_retried_as_far_as_its_policy_and_its_effect_allow() {
    let bench = Bench::new();
    let whole = start(&Flaky::default().host(&bench, |it| it));
    let cases = [
        (&["503", "500"][..], Effect::Once, thrice(), 3, "succeeded"),
        (&["503", "503", "503"], Effect::Once, thrice(), 3, "failed"),
        (&["503", "404"], Effect::Pure, thrice().codes(["503"]), 2, "failed"),
        (&["503", "lost"], Effect::Once, thrice(), 2, "in_doubt"),
        (&["lost", "503"], Effect::Idempotent, thrice().codes(["503"]), 3, "succeeded"),
        (&["lost", "lost", "lost"], Effect::Idempotent, thrice(), 3, "interrupted"),
        (&["lost"], Effect::Pure, thrice(), 2, "succeeded"),
        (&["SUSPENDED"], Effect::Once, thrice(), 1, "suspended"),
    ];
    for (failures, effect, retry, attempts, status) in cases {
        let flaky = Flaky::failing(failures);
        let run = start(&flaky.host(&bench, |it| it.effect(effect).retry(retry)));
        assert_eq!((flaky.attempts(), run.status().as_str()), (attempts, status), "{failures:?}");
        assert!(flaky.ids.lock().unwrap().windows(2).all(|pair| pair[0] == pair[1]));
        assert_eq!(bench.events(&run).matches("retrying").count(), attempts - 1);
        assert!(status != "succeeded" || run.log_hash() == whole.log_hash());
    }
    bench.verify();
}

#[test]
fn waits_double_and_a_pause_or_a_crash_in_one_forgets_no_attempt() {
    let bench = Bench::new();
    for crashes in [false, true] {
        let (flaky, waits) = (Flaky::failing(&["503"; 9]), Arc::new(Mutex::new(Vec::new())));
        let host = flaky.host(&bench, |it| it.retry(Retry::attempts(4).backoff(Duration::from_secs(100))));
        let id = host.run(save(&host, "p", [call("LookUp")])).begin().unwrap().id().clone();
        for attempt in 1..=4 {
            let (pause, waits) = (Pause::new(), waits.clone());
            let impatient = host.clone().pause_on(&pause).watch(move |progress| {
                if let RunEvent::Retrying { wait, .. } = progress.event {
                    waits.lock().unwrap().push(wait.as_secs());
                    if crashes { crash() } else { pause.request() }
                }
            });
            survive(|| impatient.resume(&id).unwrap());
            let status = if attempt < 4 { Status::Interrupted } else { Status::Failed };
            assert_eq!((flaky.attempts(), bench.archive.run(&id).unwrap().status()), (attempt, &status));
        }
        assert_eq!(*waits.lock().unwrap(), [100, 200, 300]);
    }
    bench.verify();
}

#[test]
fn a_cancellation_ends_the_wait() {
    let (bench, flaky, (sender, waiting)) = (Bench::new(), Flaky::failing(&["503"]), std::sync::mpsc::channel());
    let host = flaky.host(&bench, |it| it.retry(thrice().backoff(Duration::from_secs(3600)))).watch(move |progress| {
        if let RunEvent::Retrying { call, .. } = progress.event {
            sender.send(call.run().clone()).unwrap();
        }
    });
    let driver = std::thread::spawn(move || start(&host));
    let run = bench.archive.cancel(&waiting.recv().unwrap(), "enough").unwrap();
    driver.join().unwrap();
    assert_eq!((run.status(), run.call_in_doubt(), flaky.attempts()), (&Status::Cancelled, None, 1));
    bench.verify();
}

#[test]
fn a_failure_that_comes_after_a_cancellation_is_recorded_and_not_retried() {
    let bench = Bench::new();
    for rules in [|it: Capability| it.retry(thrice()), |it: Capability| it.on_error(OnError::Pause)] {
        let archive = bench.archive.clone();
        let cancelled = Capability::new(move |call| {
            archive.cancel(call.run(), "enough")?;
            Err(CallError::new("503", "not now"))
        });
        let run = start(&Host::new(&bench.archive).register("LookUp", rules(cancelled)));
        assert_eq!((run.call_in_doubt(), &*bench.events(&run)), (None, "started calling cancelled returned"));
    }
    bench.verify();
}

#[test]
fn one_approval_covers_the_retries_of_its_call() {
    let (bench, flaky) = (Bench::new(), Flaky::failing(&["503", "503"]));
    let host = flaky.host(&bench, |it| it.approval(Approval::Each).retry(thrice()));
    assert_eq!((approve(&host, &start(&host)).status(), flaky.attempts()), (&Status::Succeeded, 3));
    bench.verify();
}

#[test]
fn a_failed_call_can_wait_to_be_retried_given_a_result_or_failed() {
    let bench = Bench::new();
    let cases = [
        (Settlement::Retry, 6, Some("yes"), None),
        (Settlement::Result([("found", "by hand")].into()), 3, Some("by hand"), None),
        (Settlement::Fail("GIVEN_UP".into()), 3, None, Some("GIVEN_UP")),
    ];
    for (settlement, attempts, found, code) in cases {
        // A person's retry has the call's own effect and all its attempts, so the lost answer is retried too.
        let flaky = Flaky::failing(&["503", "503", "500", "lost", "503"]);
        let host = flaky.host(&bench, |it| it.effect(Effect::Idempotent).retry(thrice()).on_error(OnError::Pause));
        let run = start(&host);
        assert_eq!(run.call_in_doubt().unwrap().error.as_ref().unwrap().code(), "500");
        assert_eq!((host.resume(run.id()).unwrap().status(), flaky.attempts()), (&Status::InDoubt, 3));
        let run = settle(&host, &run, settlement);
        let outcome = (flaky.attempts(), run.output().and_then(|output| output.get("found")), run.error_code());
        assert_eq!(outcome, (attempts, found, code));
    }

    let run = start(&Flaky::failing(&["500"]).host(&bench, |it| it.on_error(OnError::Pause)));
    assert_eq!(bench.archive.cancel(run.id(), "").unwrap().call_in_doubt(), None);
    bench.verify();
}

#[test]
fn a_replay_retries_a_pure_call_that_succeeded_in_the_run() {
    let (bench, pure) = (Bench::new(), |it: Capability| it.effect(Effect::Pure).retry(thrice()));
    let dump = bench.archive.dump(start(&Flaky::failing(&["503"]).host(&bench, pure)).id()).unwrap();
    let replay = |failures| Flaky::failing(failures).host(&bench, pure).replayer().replay(&bench.archive, dump.id());
    for failures in [&[][..], &["503", "lost"]] {
        assert_eq!(replay(failures).unwrap().calls_repeated(), 1);
    }
    refused(replay(&["503"; 3]), ErrorKind::Diverged, "503");
}
